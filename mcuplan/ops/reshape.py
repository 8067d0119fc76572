"""Operators that give the same bytes another shape."""

import math
from collections.abc import Iterator, Sequence

from mcuplan.errors import InvalidModelError
from mcuplan.ir.candidate import Context, Copy
from mcuplan.ir.graph import OMITTED, Array, Shape
from mcuplan.ops.movement import TYPES, Movement, axis_of, given_shape, single_axis
from mcuplan.ops.registry import register, valid_only_if

RESHAPABLE = (*TYPES, "uint32", "uint64", "complex64")


class Reshaping(Movement):
    def fold(self) -> Sequence[Array] | None:
        return [self.input.value.reshape(self.output_shapes()[0])] if self.input.is_constant else None

    def lower(self, context: Context) -> Iterator[Copy]:
        yield Copy(self.input, self.output)


@register("RESHAPE", types=RESHAPABLE)
class Reshape(Reshaping):
    new_shape: tuple[int, ...] = ()

    optional_inputs = 1

    @property
    def requested_shape(self) -> Shape:
        operand = self.inputs[1]
        if operand is not OMITTED and len(operand.shape) == 1:
            return given_shape(operand, self.output)
        if self.new_shape == (0,) and self.input.count == 1:  # How old converters wrote a scalar.
            return ()
        return self.new_shape or self.output.shape

    def output_shapes(self) -> Sequence[Shape]:
        requested = shape = self.requested_shape
        if requested.count(-1) == 1:
            missing = self.input.count // max(1, -math.prod(requested))  # The -1 makes the product negative.
            shape = tuple(missing if size == -1 else size for size in requested)
        if min(shape, default=0) < 0 or math.prod(shape) != self.input.count:
            raise InvalidModelError(f"shape {list(self.input.shape)} cannot become {list(requested)}")
        return [shape]


@register("SQUEEZE", types=RESHAPABLE)
class Squeeze(Reshaping):
    squeeze_dims: tuple[int, ...] = ()

    @property
    def axes(self) -> set[int]:
        named = {axis_of(axis, len(self.input.shape)) for axis in self.squeeze_dims}
        return named or {axis for axis, size in enumerate(self.input.shape) if size == 1}

    @valid_only_if
    def axes_have_length_one(self) -> bool:
        """Every axis that is removed has length 1."""
        return all(self.input.shape[axis] == 1 for axis in self.axes)

    def output_shapes(self) -> Sequence[Shape]:
        return [tuple(size for axis, size in enumerate(self.input.shape) if axis not in self.axes)]


@register("EXPAND_DIMS", types=RESHAPABLE)
class ExpandDims(Reshaping):
    required_inputs = 2

    def output_shapes(self) -> Sequence[Shape]:
        shape = self.input.shape
        axis = single_axis(self.inputs[1], len(shape) + 1)
        return [(*shape[:axis], 1, *shape[axis:])]
