"""Operators that reorder or repeat all the elements of their input."""

import math
from collections.abc import Sequence

from mcuplan.ir.graph import Shape
from mcuplan.ops.movement import TYPES, axis_of, integers
from mcuplan.ops.registry import register, supported_only_if, valid_only_if
from mcuplan.ops.strided import Strided, View


@register("TRANSPOSE", types=TYPES)
class Transpose(Strided):
    required_inputs = 2

    @property
    def axes(self) -> list[int]:
        return [axis_of(axis, len(self.input.shape)) for axis in integers(self.inputs[1])]

    @valid_only_if
    def is_permutation(self) -> bool:
        """The permutation names every axis once."""
        return sorted(self.axes) == list(range(len(self.input.shape)))

    def views(self) -> Sequence[View]:
        return [View.of(self.input.shape).transposed(self.axes)]


@register("REVERSE_V2", types=TYPES)
class Reverse(Strided):
    required_inputs = 2

    @supported_only_if
    def axes_are_constant(self) -> bool:
        """The axes are constant."""
        return self.inputs[1].is_constant

    def views(self) -> Sequence[View]:
        shape = self.input.shape
        axes = {axis_of(axis, len(shape)) for axis in integers(self.inputs[1])}
        return [View.of(shape).sliced(range(size)[:: -1 if axis in axes else 1] for axis, size in enumerate(shape))]


@register("TILE", types=TYPES)
class Tile(Strided):
    required_inputs = 2

    @property
    def multiples(self) -> Shape:
        return integers(self.inputs[1])

    @valid_only_if
    def has_a_multiple_per_axis(self) -> bool:
        """There is one multiple for each axis, and none is negative."""
        return len(self.multiples) == len(self.input.shape) and min(self.multiples, default=0) >= 0

    def output_shapes(self) -> Sequence[Shape]:
        return [tuple(map(math.prod, zip(self.multiples, self.input.shape, strict=True)))]

    def views(self) -> Sequence[View]:
        whole = View.of(self.input.shape)
        # Each axis gets another in front of it that counts the repeats. Its stride of 0 reads the same elements again.
        sizes = tuple(size for pair in zip(self.multiples, whole.sizes, strict=True) for size in pair)
        return [View(sizes, tuple(step for stride in whole.strides for step in (0, stride)))]


@register("BROADCAST_TO", types=TYPES)
class BroadcastTo(Strided):
    required_inputs = 2

    @valid_only_if
    def can_broadcast(self) -> bool:
        """Counted from the last, each axis of the input has the requested length or length 1."""
        shape, requested = self.input.shape, integers(self.inputs[1])
        fits = all(size in (1, wanted) for size, wanted in zip(shape[::-1], requested[::-1], strict=False))
        return fits and len(shape) <= len(requested) and min(requested, default=0) >= 0

    def views(self) -> Sequence[View]:
        requested = integers(self.inputs[1])
        whole = View.of((1,) * (len(requested) - len(self.input.shape)) + self.input.shape)
        strides = (0 if size == 1 else stride for size, stride in zip(whole.sizes, whole.strides, strict=True))
        return [View(requested, tuple(strides))]


@register("SPACE_TO_DEPTH", types=TYPES)
class SpaceToDepth(Strided):
    block_size: int = 0

    @valid_only_if
    def blocks_divide_the_image(self) -> bool:
        """The input has rank 4, and the block size divides its height and width."""
        shape, block = self.input.shape, self.block_size
        return len(shape) == 4 and block > 0 and shape[1] % block == shape[2] % block == 0

    def output_shapes(self) -> Sequence[Shape]:
        (batch, height, width, depth), block = self.input.shape, self.block_size
        return [(batch, height // block, width // block, depth * block * block)]

    def views(self) -> Sequence[View]:
        (batch, height, width, depth), block = self.input.shape, self.block_size
        return [View.of((batch, height // block, block, width // block, block * depth)).transposed((0, 1, 3, 2, 4))]


@register("DEPTH_TO_SPACE", types=TYPES)
class DepthToSpace(Strided):
    block_size: int = 0

    @valid_only_if
    def blocks_divide_the_depth(self) -> bool:
        """The input has rank 4, and the square of the block size divides its depth."""
        return len(self.input.shape) == 4 and self.block_size > 0 and self.input.shape[3] % self.block_size**2 == 0

    def output_shapes(self) -> Sequence[Shape]:
        (batch, height, width, depth), block = self.input.shape, self.block_size
        return [(batch, height * block, width * block, depth // block**2)]

    def views(self) -> Sequence[View]:
        (batch, height, width, depth), block = self.input.shape, self.block_size
        return [View.of((batch, height, width, block, depth // block)).transposed((0, 1, 3, 2, 4))]
