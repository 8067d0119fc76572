"""A user's own operator that `--custom-spec` describes. It may have state, scratch, shapes and decoded options."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any

from mcuplan import limits
from mcuplan.errors import UsageError, naming
from mcuplan.integers import ceil_div
from mcuplan.ir.arguments import Argument, Code, Read, Scratch, Write
from mcuplan.ir.candidate import Candidate, Context
from mcuplan.ir.graph import Quantization, Shape, Tensor
from mcuplan.ops.custom import Custom
from mcuplan.ops.custom_spec import OPTION_TYPES, CustomSpec, Expression, Size
from mcuplan.ops.flexbuffer import decoded_options

_ALIGNMENT = 8
"""The state and the scratch are aligned to this many bytes, so that the user can keep any C type in them."""
_LONGEST_STRING = 200


@dataclass(frozen=True)
class Operand:
    """What a spec's expressions and the user's function may know of a tensor."""

    type: str
    shape: Shape
    count: int
    bytes: int
    quantization: Quantization | None

    @classmethod
    def of(cls, tensor: Tensor) -> "Operand":
        return cls(tensor.type, tensor.shape, tensor.count, tensor.bytes, tensor.quantization)


class Specified(Custom):
    spec: CustomSpec

    @property
    def open_outputs(self) -> list[Tensor]:
        return super().open_outputs if self.spec.output_shapes is None else []

    def options(self) -> dict[str, Any]:
        """The value of each option that the spec lists, from the file or else by default."""
        listed = self.spec.options
        types = {name: OPTION_TYPES[option.type] for name, option in listed.items()}
        stored = decoded_options(self.settings, types, [name for name in listed if listed[name].default is None])
        values = {name: stored.get(name, option.default) for name, option in listed.items()}
        for name, value in values.items():
            if isinstance(value, str):
                limits.require(f"the length of its option {name}", len(value), _LONGEST_STRING)
        return values

    def output_shapes(self) -> Sequence[Shape]:
        if (shapes := self.spec.output_shapes) is None:
            return super().output_shapes()
        names = self._names()
        with naming(f"output_shapes of {self.name!r}"):
            if len(shapes) != len(self.outputs):
                raise UsageError(f"there are {len(shapes)}, but the operator has {len(self.outputs)} outputs")
            return [
                shape.numbers(names, is_shape=True)
                if isinstance(shape, Expression)
                else tuple(_number(size, names) for size in shape)
                for shape in shapes
            ]

    def bytes_of(self, key: str, size: Size) -> int:
        with naming(f"{key} of {self.name!r}"):
            count = _number(size, self._names() | {"outputs": list(map(Operand.of, self.outputs))})
            limits.require("the size", count, limits.TENSOR_BYTES)
        return count

    @property
    def state_bytes(self) -> int:
        return self.bytes_of("state_bytes", self.spec.state_bytes)

    @property
    def scratch_bytes(self) -> int:
        return self.bytes_of("scratch_bytes", self.spec.scratch_bytes)

    def info(self) -> Code:
        """The constant struct through which the user's functions learn all this."""
        options = self.options()
        return Code(
            "custom.info",
            name=f"info_for_{self.function}",
            function=self.function,
            sides=tuple(tuple(map(Operand.of, side)) for side in (self.inputs, self.outputs)),
            sizes=(self.state_bytes, self.scratch_bytes),
            raw=self.settings,
            decoded=tuple((name, option.type, options[name]) for name, option in self.spec.options.items()),
        )

    def lower(self, context: Context) -> Iterator[Candidate]:
        arguments: dict[str, Argument] = {
            **{f"input_{i}": Read(tensor) for i, tensor in enumerate(self.inputs)},
            **{f"output_{i}": Write(tensor) for i, tensor in enumerate(self.outputs)},
        }
        if self.state_bytes:
            words = ceil_div(self.state_bytes, _ALIGNMENT)
            arguments["state"] = Write(Tensor(f"{self.name} state", "int64", (words,), variable=True))
        if self.scratch_bytes:
            arguments["scratch"] = Scratch(self.scratch_bytes, alignment=_ALIGNMENT)
        kernel = Code(
            "custom.call_with_info",
            name=f"call_{self.function}",
            function=self.function,
            info=self.info(),
            parameters=tuple(arguments),
        )
        yield Candidate(kernel, arguments, fallible=True)

    def _names(self) -> dict[str, object]:
        """What the expressions in the spec may refer to."""
        return {"inputs": list(map(Operand.of, self.inputs)), "options": SimpleNamespace(**self.options())}


def _number(size: Size, names: Mapping[str, object]) -> int:
    return size if isinstance(size, int) else size.numbers(names, is_shape=False)[0]
