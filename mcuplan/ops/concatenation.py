"""Operators that join tensors along one axis."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import accumulate

import numpy as np

from mcuplan.ir.arguments import Argument, Code, Read, RowCount, Write
from mcuplan.ir.candidate import Candidate, Context, Copy, Lowered
from mcuplan.ir.cost import Cost
from mcuplan.ir.graph import Array, Shape, Tensor
from mcuplan.ir.problems import ElementwiseMap
from mcuplan.ops.movement import TYPES, Movement, axis_of, copying_cost, copying_work
from mcuplan.ops.quantized import Activation, round_away
from mcuplan.ops.registry import register, supported_only_if, valid_only_if
from mcuplan.ops.strided import View

MOST_INPUTS_OF_ONE_CALL = 8
"""Each input is an argument on the C stack, so more than this many are copied by one call each."""


def join(parts: Sequence[Tensor], axis: int, output: Tensor) -> Iterator[Lowered]:
    parts = [part for part in parts if part.count]
    runs = math.prod(output.shape[:axis])
    alignment = math.gcd(*(part.bytes // runs for part in parts))
    if runs == 1 or len(parts) == 1:
        for part, stop in zip(parts, accumulate(part.bytes for part in parts), strict=True):
            yield Copy(part, output, target_offset=stop - part.bytes)
    elif len(parts) <= MOST_INPUTS_OF_ONE_CALL:
        kernel = Code("concatenation.interleave", widths=tuple(part.bytes // runs for part in parts))
        arguments: dict[str, Argument] = {f"input{i}": Read(part, "rows") for i, part in enumerate(parts)}
        arguments |= {"output": Write(output, "rows"), "turns": RowCount(runs // output.rows)}
        work = Counter[str]()
        for part in parts:
            work += copying_work(part.bytes, part.bytes // runs, by="inline memcpy", alignment=alignment)
        yield Candidate(kernel, arguments, rows=output.rows, cost=Cost(work=work, code_bytes=120))
    else:
        whole, widths = View.of((runs, output.count // runs)), [part.count // runs for part in parts]
        for part, width, stop in zip(parts, widths, accumulate(widths), strict=True):
            parameters, block = whole.narrowed(1, stop - width, width).block(output)
            arguments = {"input": Read(part), "output": Write(output), "block": block}
            cost = copying_cost(part.bytes, part.bytes // runs, alignment=alignment)
            yield Candidate(Code("strided.scatter", **parameters), arguments, cost=cost)


class Joining(Movement):
    axis: int = 0

    optional_inputs = None

    @valid_only_if
    def inputs_have_one_type(self) -> bool:
        """All inputs have the same type."""
        return all(part.type == self.input.type for part in self.inputs)


@register("PACK", types=TYPES)
class Pack(Joining):
    @property
    def new_axis(self) -> int:
        return axis_of(self.axis, len(self.input.shape) + 1)

    @valid_only_if
    def inputs_have_one_shape(self) -> bool:
        """All inputs have the same shape."""
        return all(part.shape == self.input.shape for part in self.inputs)

    def output_shapes(self) -> Sequence[Shape]:
        return [(*self.input.shape[: self.new_axis], len(self.inputs), *self.input.shape[self.new_axis :])]

    def evaluate(self) -> Sequence[Array]:
        return [np.stack([part.value for part in self.inputs], self.new_axis)]

    def lower(self, context: Context) -> Iterator[Lowered]:
        return join(self.inputs, self.new_axis, self.output)


@register("CONCATENATION", types=TYPES)
class Concatenation(Joining):
    fused_activation_function: Activation = Activation.NONE

    @property
    def joined_axis(self) -> int:
        return axis_of(self.axis, max(1, len(self.input.shape)))  # LiteRT joins scalars into a vector.

    @valid_only_if
    def other_axes_match(self) -> bool:
        """The inputs differ in shape only along the axis."""
        axis = self.joined_axis
        return len({(len(part.shape), part.shape[:axis], part.shape[axis + 1 :]) for part in self.inputs}) == 1

    @supported_only_if
    def has_no_activation(self) -> bool:
        """There is no fused activation."""
        return self.fused_activation_function == Activation.NONE

    @supported_only_if
    def only_uint8_is_rescaled(self) -> bool:
        """int8 inputs have the output's quantisation, and a uint8 output that differs from an input has a scale."""
        may_differ = self.variant != "int8" and (self.variant != "uint8" or self.output.scale > 0)
        return may_differ or not any(map(self.differs, self.inputs))

    def differs(self, part: Tensor) -> bool:
        return (part.scale, part.zero_point) != (self.output.scale, self.output.zero_point)

    def rescaling(self, part: Tensor) -> Array | None:
        """What each stored value of this input becomes, in LiteRT's float32 arithmetic. None if it stays."""
        if self.variant != "uint8" or not self.differs(part):
            return None
        with np.errstate(all="ignore"):
            scale = np.float32(part.scale) * (1 / np.float32(self.output.scale))
            steps = np.nan_to_num(np.arange(256, dtype=np.float32) * scale + np.float32(-part.zero_point) * scale)
        return np.array([min(max(round_away(x) + self.output.zero_point, 0), 255) for x in steps.tolist()], np.uint8)

    def output_shapes(self) -> Sequence[Shape]:
        shape, axis = self.input.shape, self.joined_axis
        return [(*shape[:axis], sum((part.shape or (1,))[axis] for part in self.inputs), *shape[axis + 1 :])]

    def evaluate(self) -> Sequence[Array]:
        values = (x.value if (table := self.rescaling(x)) is None else table[x.value] for x in self.inputs)
        return [np.concatenate([np.atleast_1d(value) for value in values], self.joined_axis)]

    def lower(self, context: Context) -> Iterator[Lowered]:
        parts = list(self.inputs)
        for index, part in enumerate(self.inputs):
            if part.count and (table := self.rescaling(part)) is not None:
                parts[index] = Tensor(f"{part.name} rescaled", part.type, part.shape, self.output.quantization)
                yield ElementwiseMap.of_table(table, part, parts[index])
        yield from join(parts, self.joined_axis, self.output)
