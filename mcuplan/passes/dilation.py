"""Restores the dilated convolutions that converters write as SPACE_TO_BATCH_ND, convolution, BATCH_TO_SPACE_ND."""

from dataclasses import replace
from functools import partial
from typing import TypeVar

from mcuplan.ir.graph import Graph, Operator
from mcuplan.ops.convolution import Conv2D, DepthwiseConv2D
from mcuplan.ops.space_batch import BatchToSpace, SpaceToBatch
from mcuplan.passes.rewriting import Writers, reshape, writer_of_bytes

Item = TypeVar("Item")


def restore_dilation(graph: Graph) -> Graph:
    return graph.rewritten(partial(_dilated, writers=graph.writers()))


def _dilated(merge: Operator, writers: Writers) -> list[Operator] | None:
    """What replaces this operator, if it is the BATCH_TO_SPACE_ND that ends such a convolution."""
    if not isinstance(merge, BatchToSpace):
        return None
    convolution = writer_of_bytes(merge.input, writers)
    if not isinstance(convolution, Conv2D | DepthwiseConv2D) or not _commutes_with_blocks(convolution):
        return None
    split = writer_of_bytes(convolution.input, writers)
    if not isinstance(split, SpaceToBatch) or split.blocks != merge.blocks or split.is_stateful:
        return None

    def as_image(axes: tuple[Item, ...], unit: Item) -> tuple[Item, ...]:
        """Extends a list with one item for each axis of a time series to the four axes of the convolution's image."""
        at = 1 if convolution.input.shape[1] == 1 else 2
        return (*axes[:at], unit, *axes[at:]) if len(axes) == 3 else axes

    borders = tuple(
        (pad[0] - crop[0], pad[1] - crop[1]) for pad, crop in zip(split.amounts, merge.amounts, strict=True)
    )
    if (
        as_image(split.output.shape, 1) != convolution.input.shape
        or as_image(merge.input.shape, 1) != convolution.output.shape
        or split.output.quantization != convolution.input.quantization
        or min(map(min, borders)) < 0
    ):
        return None

    image = replace(convolution.input, shape=as_image(split.input.shape, 1), origin=None)
    result = replace(convolution.output, shape=as_image(merge.output.shape, 1), origin=None)
    _, dilation_h, dilation_w, _ = as_image((1, *split.blocks, 1), 1)
    _, border_h, border_w, _ = as_image(borders, (0, 0))
    dilated = replace(
        convolution,
        inputs=(image, *convolution.inputs[1:]),
        outputs=(result,),
        dilation_h_factor=dilation_h,
        dilation_w_factor=dilation_w,
        extra_padding=(border_h, border_w),
    )
    return [reshape(split.input, image, split), dilated, reshape(result, merge.output, merge)]


def _commutes_with_blocks(convolution: Conv2D | DepthwiseConv2D) -> bool:
    dense = all(axis.stride == axis.dilation == 1 and not axis.is_padded for axis in convolution.axes())
    # A hybrid convolution quantises each batch on its own, so its rounding depends on the blocks.
    return dense and convolution.variant != "hybrid" and not convolution.is_stateful
