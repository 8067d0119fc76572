"""Operators that cut a tensor into several along one axis."""

from collections.abc import Sequence
from itertools import accumulate

from mcuplan.ir.graph import Shape, Tensor
from mcuplan.ops.movement import TYPES, axis_of, integers, single_axis
from mcuplan.ops.registry import register, valid_only_if
from mcuplan.ops.strided import Strided, View


class Splitting(Strided):
    output_count = None

    @property
    def split_axis(self) -> int:
        raise NotImplementedError

    @property
    def length(self) -> int:
        return self.source.shape[self.split_axis]

    @property
    def sizes(self) -> Sequence[int]:
        return [self.length // len(self.outputs) for _ in self.outputs]

    @valid_only_if
    def parts_add_up(self) -> bool:
        """There is one output for each part, and the parts add up to the length of the axis."""
        return len(self.sizes) == len(self.outputs) > 0 and min(self.sizes) >= 0 and sum(self.sizes) == self.length

    def views(self) -> Sequence[View]:
        whole, axis, sizes = View.of(self.source.shape), self.split_axis, self.sizes
        return [whole.narrowed(axis, stop - size, size) for size, stop in zip(sizes, accumulate(sizes), strict=True)]


@register("SPLIT", types=TYPES)
class Split(Splitting):
    required_inputs = 2

    @property
    def source(self) -> Tensor:
        return self.inputs[1]

    @property
    def split_axis(self) -> int:
        return single_axis(self.inputs[0], len(self.source.shape))


@register("SPLIT_V", types=TYPES)
class SplitBySizes(Splitting):
    required_inputs = 3

    @property
    def split_axis(self) -> int:
        return single_axis(self.inputs[2], len(self.input.shape))

    @property
    def sizes(self) -> Sequence[int]:
        sizes = list(integers(self.inputs[1]))
        if -1 in sizes:  # That part takes all that the others leave.
            sizes[sizes.index(-1)] += self.length - sum(sizes)
        return sizes


@register("UNPACK", types=TYPES)
class Unpack(Splitting):
    axis: int = 0

    @property
    def split_axis(self) -> int:
        return axis_of(self.axis, len(self.input.shape))

    @property
    def sizes(self) -> Sequence[int]:
        return [1] * len(self.outputs)

    def output_shapes(self) -> Sequence[Shape]:
        shape, axis = self.input.shape, self.split_axis
        return [shape[:axis] + shape[axis + 1 :]] * len(self.outputs)
