"""Chooses the entry point and the outputs that the user asked for."""

import difflib
import warnings
from collections import Counter
from collections.abc import Mapping, Sequence, Set
from dataclasses import replace

from mcuplan.errors import InvalidModelError, ModelWarning, UsageError
from mcuplan.ir.graph import Graph, Model, Origin, Signature, Tensor


def signature_of(model: Model, key: str | None) -> Signature:
    """The signature of that key; by default that of the first subgraph, as in the interpreters."""
    if key is None:
        return next((each for each in model.signatures if each.subgraph == 0), Signature("", 0, {}, {}))
    for signature in model.signatures:
        if signature.key == key:
            return signature
    known = ", ".join(repr(signature.key) for signature in model.signatures) or "none"
    raise UsageError(f"there is no signature {key!r}; the model has {known}")


def warn_of_other_signatures(model: Model) -> None:
    """Says which signature the default is, if the user had a choice."""
    taken = signature_of(model, None)
    if others := [repr(each.key) for each in model.signatures if each is not taken]:
        which = f"signature {taken.key!r}" if taken.key else "the first subgraph"
        message = f"{model.path}: {which} was taken; --signature can choose or add {', '.join(others)}"
        warnings.warn(message, ModelWarning, stacklevel=1)


def declared_graphs(model: Model, signatures: Sequence[Signature], outputs: Sequence[str]) -> list[Graph]:
    """Each signature's graph, cut at those of the `outputs` that it has. One that has none of them stays whole."""
    graphs = [model.graphs[signature.subgraph] for signature in signatures]
    cuts: list[list[str]] = [[] for _ in graphs]
    for name in outputs:
        owners = [
            cut
            for cut, graph, signature in zip(cuts, graphs, signatures, strict=True)
            if name in signature.outputs or tensors_called(name, [*graph.inputs, *graph.writers()])
        ]
        for cut in owners or cuts:  # If no graph has the name, `cut_at` explains that.
            cut.append(name)
    return list(map(cut_at, graphs, cuts, signatures))


def cut_at(graph: Graph, names: Sequence[str], signature: Signature) -> Graph:
    if not names:
        if not graph.outputs:
            raise InvalidModelError("the model has no outputs")
        return graph
    tensors = [*graph.inputs, *graph.writers()]
    aliases = {name: graph.outputs[position] for name, position in signature.outputs.items()}
    return replace(graph, outputs=tuple(aliases.get(name) or find_tensor(name, tensors) for name in names))


def tensors_called(name: str, tensors: Sequence[Tensor]) -> list[Tensor]:
    """A tensor goes by its name, or by its index in the file as in "#12", which tells apart those of one name."""
    return [t for t in dict.fromkeys(tensors) if t.name == name or (t.origin and name == f"#{t.origin[1]}")]


def positions_by_name(tensors: Sequence[Tensor], labels: Mapping[str, int]) -> dict[str, int]:
    """An input or an output goes by its tensor's name, by its label in the signature, or by its position."""
    return {t.name: i for i, t in enumerate(tensors)} | dict(labels) | {str(i): i for i in range(len(tensors))}


def find_tensor(name: str, tensors: Sequence[Tensor]) -> Tensor:
    found = tensors_called(name, tensors)
    if len(found) > 1:
        choices = ", ".join(f"#{tensor.origin[1]}" for tensor in found if tensor.origin)
        raise UsageError(f"several tensors are called {name!r}: choose by index, among {choices}")
    if not found:
        close = difflib.get_close_matches(name, [tensor.name for tensor in tensors], n=1)
        hint = f"; did you mean {close[0]!r}?" if close else ""
        raise UsageError(f"no input or computed tensor is called {name!r}{hint}")
    return found[0]


def cut_before(graph: Graph, origins: Set[Origin]) -> tuple[Tensor, ...]:
    """The outputs of a graph without these operators and all that follows from them; none if nothing would be left.

    They are the old outputs that remain, and all that the removed part reads other than weights, so that the user's
    own code can take over from there.
    """
    lost: set[Tensor] = set()
    varying = set(graph.inputs)
    handed_over: list[Tensor] = []
    for operator in graph.operators:
        if not (origins.isdisjoint(each.origin for each in operator.walk()) and lost.isdisjoint(operator.inputs)):
            lost.update(operator.outputs)
            handed_over += [tensor for tensor in operator.inputs if tensor in varying]
        elif operator.is_stateful or not operator.inputs or not varying.isdisjoint(operator.inputs):
            varying.update(operator.outputs)
    outputs = tuple(dict.fromkeys(tensor for tensor in (*graph.outputs, *handed_over) if tensor in varying))
    return () if set(outputs) <= set(graph.inputs) else outputs


def flags_for_outputs(outputs: Sequence[Tensor], graph: Graph, signature: Signature) -> str:
    """`--outputs` flags to paste into a shell. A tensor goes by its index if its name is ambiguous or hard to quote."""
    uses = Counter([*signature.outputs, *(tensor.name for tensor in (*graph.inputs, *graph.writers()))])

    def spelling(tensor: Tensor) -> str:
        name = tensor.name
        is_own_alias = name in signature.outputs and graph.outputs[signature.outputs[name] :][:1] == (tensor,)
        is_plain = uses[name] - is_own_alias == 1 and name.isprintable() and "'" not in name and name[0] not in "#-"
        return name if is_plain or not tensor.origin else f"#{tensor.origin[1]}"

    return " ".join(f"--outputs '{spelling(tensor)}'" for tensor in outputs)
