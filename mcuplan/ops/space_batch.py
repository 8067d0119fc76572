"""SPACE_TO_BATCH_ND and BATCH_TO_SPACE_ND, where they are not the two ends of a dilated convolution."""

import math
from collections.abc import Iterator, Sequence

import numpy as np

from mcuplan.ir.candidate import Context, Lowered
from mcuplan.ir.graph import Array, Shape, Tensor
from mcuplan.ops.movement import TYPES, Movement, integers
from mcuplan.ops.padding import Amounts, amounts_of, pad, padded_shape, zero_of
from mcuplan.ops.registry import register, valid_only_if
from mcuplan.ops.strided import View, strided_copy


class Blocking(Movement):
    """Each takes two steps, with the tensor `uncropped` between them: a pad or a crop, and a transposition."""

    required_inputs = 3

    @property
    def blocks(self) -> Shape:
        return integers(self.inputs[1])

    @property
    def amounts(self) -> Amounts:
        """The padding or cropping of every axis."""
        return [(0, 0), *amounts_of(self.inputs[2]), (0, 0)]

    @valid_only_if
    def has_a_block_per_axis(self) -> bool:
        """Each axis but the first and last has a positive block size, and two amounts that are not negative."""
        counts_match = self.inputs[2].count == 2 * len(self.blocks) == 2 * (len(self.input.shape) - 2)
        return counts_match and min(self.blocks, default=0) > 0 and min(map(min, self.amounts)) >= 0

    def uncropped(self, shape: Shape) -> Tensor:
        return Tensor(f"{self.output.name} with its border", self.output.type, shape, self.output.quantization)


@register("SPACE_TO_BATCH_ND", types=TYPES)
class SpaceToBatch(Blocking):
    @property
    def padded(self) -> Shape:
        return padded_shape(self.input.shape, self.amounts)

    @valid_only_if
    def blocks_divide_the_space(self) -> bool:
        """Each block size divides the padded length of its axis."""
        return not any(size % block for size, block in zip(self.padded[1:-1], self.blocks, strict=True))

    def output_shapes(self) -> Sequence[Shape]:
        batch, *space, depth = self.padded
        sizes = (size // block for size, block in zip(space, self.blocks, strict=True))
        return [(batch * math.prod(self.blocks), *sizes, depth)]

    def view(self) -> View:
        """Splits each spatial axis into blocks, and moves the indices within a block in front of the batch."""
        pairs = zip(self.output_shapes()[0][1:-1], self.blocks, strict=True)
        split = (self.padded[0], *(size for pair in pairs for size in pair), self.padded[-1])
        return View.of(split).transposed([*range(2, len(split), 2), 0, *range(1, len(split), 2)])

    def evaluate(self) -> Sequence[Array]:
        padded = np.pad(self.input.value, self.amounts, constant_values=zero_of(self.output).value.item())
        return [self.view().take(padded).reshape(self.output_shapes()[0])]

    def lower(self, context: Context) -> Iterator[Lowered]:
        padded = self.uncropped(self.padded)
        yield pad(self.input, self.amounts, zero_of(self.output), padded, context)
        yield strided_copy(padded, self.view(), self.output, context)


@register("BATCH_TO_SPACE_ND", types=TYPES)
class BatchToSpace(Blocking):
    @property
    def merged(self) -> Shape:
        batch, *space, depth = self.input.shape
        return batch // math.prod(self.blocks), *map(math.prod, zip(space, self.blocks, strict=True)), depth

    @valid_only_if
    def blocks_divide_the_batch(self) -> bool:
        """The product of the block sizes divides the batch, and no more is cropped than there is."""
        fits = all(sum(pair) <= size for pair, size in zip(self.amounts, self.merged, strict=True))
        return fits and self.input.shape[0] % math.prod(self.blocks) == 0

    def views(self) -> tuple[View, View]:
        """The view of the input that is the merged tensor, and the view of that which is the output."""
        axes = len(self.blocks)
        split = View.of((*self.blocks, self.merged[0], *self.input.shape[1:]))
        order = [axes, *(axis for block in range(axes) for axis in (axes + 1 + block, block)), 2 * axes + 1]
        kept = (range(before, size - after) for (before, after), size in zip(self.amounts, self.merged, strict=True))
        return split.transposed(order), View.of(self.merged).sliced(kept)

    def output_shapes(self) -> Sequence[Shape]:
        return [self.views()[1].sizes]

    def evaluate(self) -> Sequence[Array]:
        merge, crop = self.views()
        return [crop.take(merge.take(self.input.value)).reshape(crop.sizes)]

    def lower(self, context: Context) -> Iterator[Lowered]:
        (merge, crop), merged = self.views(), self.uncropped(self.merged)
        yield strided_copy(self.input, merge, merged, context)
        yield strided_copy(merged, crop, self.output, context)
