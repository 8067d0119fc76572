"""Lets convolutions and pools read past the edges of an image, so that its padded copy is never made."""

from dataclasses import replace
from functools import partial

from mcuplan.ir.graph import Graph, Operator, Shape, Tensor
from mcuplan.ops.padding import Pad
from mcuplan.ops.windows import Pair, Windowed
from mcuplan.passes.rewriting import Writers, reshape, writer_of_bytes


def absorb_padding(graph: Graph) -> Graph:
    """Shapes must be known."""
    return graph.rewritten(partial(_absorbed, writers=graph.writers()))


def _absorbed(operator: Operator, writers: Writers) -> list[Operator]:
    """What replaces the operator, or nothing if it must stay."""
    if not isinstance(operator, Windowed):
        return []
    padded = operator.input
    pad = writer_of_bytes(padded, writers)
    if not isinstance(pad, Pad) or not _adds_only(pad, operator.neutral_value):
        return []
    widths = _image_widths(pad, padded.shape)
    if widths is None:
        return []
    shape = tuple(size - sum(pair) for size, pair in zip(padded.shape, widths, strict=True))
    y, x = ((old[0] + new[0], old[1] + new[1]) for old, new in zip(operator.extra_padding, widths[1:3], strict=True))
    is_ready = (pad.input.shape, pad.input.quantization) == (shape, padded.quantization)
    image = pad.input if is_ready else Tensor(padded.name, padded.type, shape, padded.quantization)
    widened = replace(operator, inputs=(image, *operator.inputs[1:]), extra_padding=(y, x))
    return [widened] if is_ready else [reshape(pad.input, image), widened]


def _adds_only(pad: Pad, value: float | None) -> bool:
    """Whether it pads with that value, and its input is neither empty nor a variable that may change later."""
    return (
        pad.filler.is_constant and pad.filler.value.item() == value and pad.input.count > 0 and not pad.input.variable
    )


def _image_widths(pad: Pad, shape: Shape) -> list[Pair] | None:
    """The padding of each axis of an image, if the PAD's output differs from it only in axes of length 1 and only
    its height and width are padded."""
    if [size for size in shape if size != 1] != [size for size in pad.output.shape if size != 1]:
        return None
    of_long_axes = (pair for pair, size in zip(pad.amounts, pad.output.shape, strict=True) if size != 1)
    widths = [(0, 0) if size == 1 else next(of_long_axes) for size in shape]
    return widths if widths[0] == widths[3] == (0, 0) else None
