"""Conv and ConvTranspose."""

import math
from collections.abc import Sequence
from typing import Any

from mcuplan.errors import InvalidModelError
from mcuplan.formats.onnx.builder import Builder
from mcuplan.formats.onnx.constants import int32
from mcuplan.formats.onnx.registry import refuse, translates
from mcuplan.formats.onnx.windows import Sizes, Slide, as_image, from_image, slides_of, sliding
from mcuplan.ir.graph import Tensor
from mcuplan.ops.windows import Padding


def _convolved(b: Builder, image: Tensor, weights: Tensor, bias: Tensor | None, slides: Sequence[Slide]) -> Tensor:
    """The weights are ONNX's: [outputs, inputs of a group, the window's axes]."""
    (channels, depth), filters = weights.shape[:2], as_image(b, weights)
    if len(slides) == 3:
        refuse(depth != image.shape[-1], "a grouped convolution over three axes")
        kind, filters = "CONV_3D", b.move_axis(filters, 0, -1)
    elif depth == 1 and image.shape[-1] > 1:
        kind, filters = "DEPTHWISE_CONV_2D", b.transpose(filters, (3, 1, 2, 0))
    else:
        kind = "CONV_2D"
    return sliding(b, kind, image, [filters, bias] if bias else [filters], slides, channels)


@translates("Conv", ignores="kernel_shape")
def convolution(
    b: Builder, x: Tensor, weights: Tensor, bias: Tensor | None = None, *, group: int = 1, **window: Any
) -> Tensor:
    if x.shape[1] != group * weights.shape[1]:
        raise InvalidModelError(f"its input has {x.shape[1]} channels, and its weights need {group * weights.shape[1]}")
    slides = slides_of(x.shape[2:], weights.shape[2:], **window)
    return from_image(b, _convolved(b, as_image(b, x), weights, bias, slides), len(x.shape))


@translates("ConvTranspose", ignores="kernel_shape")
def transposed_convolution(
    b: Builder,
    x: Tensor,
    weights: Tensor,
    bias: Tensor | None = None,
    *,
    auto_pad: str = "NOTSET",
    group: int = 1,
    output_padding: Sizes = (),
    output_shape: Sizes = (),
    **window: Any,
) -> Tensor:
    """It is described by the slides of the ordinary convolution that would lead from its output to its input."""
    rank, image, slides = len(x.shape) - 2, as_image(b, x), []
    given = slides_of(x.shape[2:], weights.shape[2:], auto_pad=auto_pad, **window)
    for i, slide in enumerate(given):
        reach = (slide.size - 1) * slide.stride + slide.extent
        full, before = reach + (output_padding[i] if output_padding else 0), slide.pads[0]
        size = full - sum(slide.pads)
        if output_shape or auto_pad.startswith("SAME"):
            size = output_shape[i - rank] if output_shape else slide.size * slide.stride
            before = (max(full - size, 0) + (auto_pad != "SAME_UPPER")) // 2
        slides.append(Slide(size, slide.taps, slide.stride, slide.dilation, (before, reach - before - size)))
    is_plain = group == 1 and rank < 3 and all(each.dilation == 1 and each.pads[0] >= 0 for each in slides)
    if is_plain and any(slide.stride > 1 for slide in slides):
        return from_image(b, _spread(b, image, weights, bias, [Slide(1)] * (2 - rank) + slides), len(x.shape))

    # Otherwise it is an ordinary convolution with mirrored weights, on the input with zeros between its pixels.
    ordinary = []
    for axis, slide in enumerate(slides, len(image.shape) - 1 - rank):
        if slide.stride > 1:
            outer, length, inner = image.shape[:axis], image.shape[axis], image.shape[axis + 1 :]
            runs = b.reshape(image, (math.prod(outer) * length, 1, math.prod(inner)))
            image = b.reshape(b.pad(runs, [(0, 0), (0, slide.stride - 1), (0, 0)]), (*outer, -1, *inner))
        amounts = slide.extent - 1 - slide.pads[0], slide.extent - slide.stride - slide.pads[1]
        ordinary.append(Slide(image.shape[axis], slide.taps, 1, slide.dilation, amounts))
    inputs, outputs, *taps = weights.shape
    swapped = b.transpose(b.reshape(weights, (group, inputs // group, outputs, -1)), (0, 2, 1, 3))
    mirrored = b.reshape(b.slice(swapped, {3: range(math.prod(taps))[::-1]}), (group * outputs, -1, *taps))
    return from_image(b, _convolved(b, image, mirrored, bias, ordinary), len(x.shape))


def _spread(b: Builder, image: Tensor, weights: Tensor, bias: Tensor | None, slides: Sequence[Slide]) -> Tensor:
    """Emits a TRANSPOSE_CONV. Padding that is not SAME is computed too, and then cut off."""
    is_same = all(each.is_same for each in slides)
    cuts = [range(each.size) if is_same else range(each.pads[0], each.pads[0] + each.size) for each in slides]
    sizes = [cut.stop + (0 if is_same else max(each.pads[1], 0)) for cut, each in zip(cuts, slides, strict=True)]
    shape, filters = (image.shape[0], *sizes, weights.shape[1]), as_image(b, b.move_axis(weights, 0, 1))
    options = {"stride_h": slides[0].stride, "stride_w": slides[1].stride}
    operands = [int32(shape), filters, image, *([bias] if bias else [])]
    y = b.emit("TRANSPOSE_CONV", operands, shape, image.type, None, padding=Padding(not is_same), **options)
    return b.slice(y, dict(enumerate(cuts, 1)))
