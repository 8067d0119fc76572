"""The functions through which firmware reaches a model: one run for each signature, and its inputs and outputs."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from mcuplan.ir.graph import Tensor
from mcuplan.names import Namespace, identifier
from mcuplan.plans import Address, EntryPoint, Plan


@dataclass(frozen=True)
class Port:
    """An input or an output."""

    name: str
    """Its accessor after the prefix, such as "input_0", or "train_input_0" where there are several signatures."""
    title: str
    tensor: Tensor
    is_output: bool
    is_streamed: bool
    address: Address
    table_index: int
    """Its row in the generated table of tensors."""
    aliases: Sequence[str]
    """Further names of its accessor, made of its names in the signature, such as "in_image"."""


@dataclass(frozen=True)
class Entry:
    """One signature, as the header presents it."""

    key: str
    word: str
    """What sets its C names apart, as in `net_run_train` and `net_train_input_0`. Empty for a lone signature."""
    inputs: Sequence[Port]
    outputs: Sequence[Port]
    layers: range

    @property
    def suffix(self) -> str:
        return f"_{self.word}" if self.word else ""

    @property
    def ports(self) -> list[Port]:
        return [*self.inputs, *self.outputs]


def describe_entries(plan: Plan, symbols: Namespace) -> list[Entry]:
    words = Namespace()
    first_input, first_output = 0, len(plan.inputs)

    def ports(side: str, tensors: Sequence[Tensor], names: Mapping[str, int], stem: str, first: int) -> Iterator[Port]:
        aliases = [(symbols.claim(stem + _alias(side, name, at)), at) for name, at in names.items()]
        for position, tensor in enumerate(tensors):
            yield Port(
                name=symbols.reserve(f"{stem}{side}put_{position}"),
                title=f"{side.capitalize()}put {position}",
                tensor=tensor,
                is_output=side == "out",
                is_streamed=tensor is plan.streamed,
                address=plan.address(tensor),
                table_index=first + position,
                aliases=[alias for alias, at in aliases if at == position],
            )

    def entry(point: EntryPoint) -> Entry:
        word = words.claim(identifier(point.signature.key, "signature")) if len(plan.entry_points) > 1 else ""
        stem = f"{word}_" if word else ""
        inputs = list(ports("in", point.inputs, point.signature.inputs, stem, first_input))
        outputs = list(ports("out", point.outputs, point.signature.outputs, stem, first_output))
        return Entry(point.signature.key, word, inputs, outputs, point.layers)

    entries = []
    for point in plan.entry_points:
        entries.append(entry(point))
        first_input, first_output = first_input + len(point.inputs), first_output + len(point.outputs)
    return entries


def _alias(side: str, name: str, position: int) -> str:
    """An accessor's other name, such as "in_image". If the name has no ASCII letter or digit, it is like "in_0"."""
    alias = identifier(f"{side}_{name}", side)
    return f"{side}_{position}" if alias == side else alias
