"""Convolutions and pools. Each is put between transposes to and from channels last, which a pass then cancels."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from mcuplan.errors import InvalidModelError
from mcuplan.formats.onnx.builder import Builder, Pair
from mcuplan.formats.onnx.constants import extreme, int32
from mcuplan.formats.onnx.registry import refuse, translates
from mcuplan.integers import ceil_div
from mcuplan.ir.graph import Tensor
from mcuplan.ops.windows import Padding

Sizes = Sequence[int]


@dataclass(frozen=True)
class Slide:
    """How a window moves along one axis."""

    size: int
    taps: int = 1
    stride: int = 1
    dilation: int = 1
    pads: Pair = (0, 0)

    @property
    def extent(self) -> int:
        return (self.taps - 1) * self.dilation + 1

    @property
    def output(self) -> int:
        return (self.size + sum(self.pads) - self.extent) // self.stride + 1

    @property
    def same_padding(self) -> int:
        """How much padding, on both sides together, gives one output for each stride."""
        return max((ceil_div(self.size, self.stride) - 1) * self.stride + self.extent - self.size, 0)

    @property
    def is_same(self) -> bool:
        """Whether TFLite's SAME padding gives the same windows."""
        return (self.output, self.pads[0]) == (ceil_div(self.size, self.stride), self.same_padding // 2)

    def padded(self, before: int, after: int) -> Self:
        return type(self)(self.size, self.taps, self.stride, self.dilation, (before, after))


def slides_of(sizes: Sizes, taps: Sizes, strides: Sizes, dilations: Sizes, pads: Sizes, auto_pad: str) -> list[Slide]:
    rank = len(sizes)
    refuse(not 1 <= rank <= 3, f"a window of {rank} axes")
    refuse(auto_pad not in ("NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER"), f"the padding {auto_pad!r}")
    pads, slides = (pads if auto_pad == "NOTSET" else ()) or [0] * 2 * rank, []
    steps = zip(sizes, taps, strides or [1] * rank, dilations or [1] * rank, pads[:rank], pads[rank:], strict=True)
    for size, length, stride, dilation, before, after in steps:
        if min(length, stride, dilation) < 1:
            raise InvalidModelError("its window's sizes, strides and dilations must be positive")
        slide = Slide(size, length, stride, dilation)
        if auto_pad.startswith("SAME"):
            before = (slide.same_padding + (auto_pad == "SAME_LOWER")) // 2
            after = slide.same_padding - before
        slides.append(slide.padded(before, after))
    return slides


def _as_image(b: Builder, x: Tensor) -> Tensor:
    """Channels last, and with a height of 1 for a time series."""
    x = b.move_axis(x, 1, -1)
    return b.reshape(x, (x.shape[0], 1, *x.shape[1:])) if len(x.shape) == 3 else x


def _from_image(b: Builder, y: Tensor, rank: int) -> Tensor:
    return b.move_axis(b.reshape(y, (y.shape[0], *y.shape[2:])) if rank == 3 else y, -1, 1)


def _sliding(
    b: Builder,
    kind: str,
    image: Tensor,
    operands: Sequence[Tensor],
    slides: Sequence[Slide],
    channels: int,
    filler: Tensor | None = None,
    **options: Any,
) -> Tensor:
    """A TFLite operator with a window. It pads by itself where it can, unless a mean is to count a `filler`."""
    slides = [Slide(1), *slides] if len(slides) == 1 else slides
    if min(slide.output for slide in slides) < 1:
        raise InvalidModelError(f"its window is larger than its input of {[slide.size for slide in slides]}")
    amounts = [(0, 0), *(slide.pads for slide in slides), (0, 0)]
    is_same = any(map(any, amounts)) and all(each.is_same for each in slides) and not (filler and "AVERAGE" in kind)
    image = image if is_same else b.pad(image, amounts, filler)
    for name, slide in zip("dhw"[-len(slides) :], slides, strict=True):
        options |= {f"stride_{name}": slide.stride, f"dilation_{name}_factor": slide.dilation}
    shape = image.shape[0], *(slide.output for slide in slides), channels
    return b.move(kind, image, operands, shape, padding=Padding.SAME if is_same else Padding.VALID, **options)


def _convolved(b: Builder, image: Tensor, weights: Tensor, bias: Tensor | None, slides: Sequence[Slide]) -> Tensor:
    """The weights are ONNX's: [outputs, inputs of a group, the window's axes]."""
    (channels, depth), filters = weights.shape[:2], _as_image(b, weights)
    if len(slides) == 3:
        refuse(depth != image.shape[-1], "a grouped convolution over three axes")
        kind, filters = "CONV_3D", b.move_axis(filters, 0, -1)
    elif depth == 1 and image.shape[-1] > 1:
        kind, filters = "DEPTHWISE_CONV_2D", b.transpose(filters, (3, 1, 2, 0))
    else:
        kind = "CONV_2D"
    return _sliding(b, kind, image, [filters, bias] if bias else [filters], slides, channels)


@translates("Conv", ignores="kernel_shape")
def convolution(
    b: Builder,
    x: Tensor,
    weights: Tensor,
    bias: Tensor | None = None,
    *,
    auto_pad: str = "NOTSET",
    dilations: Sizes = (),
    group: int = 1,
    pads: Sizes = (),
    strides: Sizes = (),
) -> Tensor:
    if x.shape[1] != group * weights.shape[1]:
        raise InvalidModelError(f"its input has {x.shape[1]} channels, and its weights need {group * weights.shape[1]}")
    slides = slides_of(x.shape[2:], weights.shape[2:], strides, dilations, pads, auto_pad)
    return _from_image(b, _convolved(b, _as_image(b, x), weights, bias, slides), len(x.shape))


@translates("ConvTranspose", ignores="kernel_shape")
def transposed_convolution(
    b: Builder,
    x: Tensor,
    weights: Tensor,
    bias: Tensor | None = None,
    *,
    auto_pad: str = "NOTSET",
    dilations: Sizes = (),
    group: int = 1,
    output_padding: Sizes = (),
    output_shape: Sizes = (),
    pads: Sizes = (),
    strides: Sizes = (),
) -> Tensor:
    """It is described by the slides of the ordinary convolution that would lead from its output to its input."""
    rank, image, slides = len(x.shape) - 2, _as_image(b, x), []
    given = slides_of(x.shape[2:], weights.shape[2:], strides, dilations, pads, auto_pad)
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
        return _from_image(b, _spread(b, image, weights, bias, [Slide(1)] * (2 - rank) + slides), len(x.shape))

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
    return _from_image(b, _convolved(b, image, mirrored, bias, ordinary), len(x.shape))


def _spread(b: Builder, image: Tensor, weights: Tensor, bias: Tensor | None, slides: Sequence[Slide]) -> Tensor:
    """TRANSPOSE_CONV. Padding that is not SAME is computed too, and then cut off."""
    is_same = all(each.is_same for each in slides)
    cuts = [range(each.size) if is_same else range(each.pads[0], each.pads[0] + each.size) for each in slides]
    sizes = [cut.stop + (0 if is_same else max(each.pads[1], 0)) for cut, each in zip(cuts, slides, strict=True)]
    shape, filters = (image.shape[0], *sizes, weights.shape[1]), _as_image(b, b.move_axis(weights, 0, 1))
    options = {"stride_h": slides[0].stride, "stride_w": slides[1].stride}
    operands = [int32(shape), filters, image, *([bias] if bias else [])]
    y = b.emit("TRANSPOSE_CONV", operands, shape, image.type, None, padding=Padding(not is_same), **options)
    return b.slice(y, dict(enumerate(cuts, 1)))


@translates("MaxPool", ignores="storage_order", keeps_scales=True)
@translates("AveragePool")
def pool(
    b: Builder,
    x: Tensor,
    *,
    kernel_shape: Sizes,
    auto_pad: str = "NOTSET",
    ceil_mode: int = 0,
    count_include_pad: int = 0,
    dilations: Sizes = (),
    pads: Sizes = (),
    strides: Sizes = (),
) -> Tensor:
    slides = slides_of(x.shape[2:], kernel_shape, strides, dilations, pads, auto_pad)
    refuse(any(slide.extent > slide.taps for slide in slides), "a dilated pool")
    is_maximum, rounds_up = b.node.op_type == "MaxPool", bool(ceil_mode) and auto_pad == "NOTSET"
    if len(slides) < 3:
        return _from_image(
            b, _pooled(b, _as_image(b, x), slides, is_maximum, rounds_up, count_include_pad), len(x.shape)
        )
    # A pool over three axes is one over the last two, and then one over the first.
    batch, depth, *plane, channels = (image := _as_image(b, x)).shape
    y = _pooled(b, b.reshape(image, (-1, *plane, channels)), slides[1:], is_maximum, rounds_up, count_include_pad)
    z = _pooled(b, b.reshape(y, (batch, 1, depth, -1)), slides[:1], is_maximum, rounds_up, count_include_pad)
    return b.move_axis(b.reshape(z, (batch, -1, *y.shape[1:])), -1, 1)


def _pooled(
    b: Builder, image: Tensor, given: Sequence[Slide], is_maximum: bool, rounds_up: bool, counts_padding: int
) -> Tensor:
    given = [Slide(1), *given] if len(given) == 1 else given
    slides = [_rounded_up(slide) for slide in given] if rounds_up else given
    window: dict[str, Any] = {"filter_height": slides[0].taps, "filter_width": slides[1].taps}
    if is_maximum:
        return _sliding(
            b, "MAX_POOL_2D", image, [], slides, image.shape[-1], b.constant(extreme(image.type, -1)), **window
        )
    if not counts_padding and all(slide.is_same for slide in slides):
        return _sliding(b, "AVERAGE_POOL_2D", image, [], slides, image.shape[-1], **window)
    y = _sliding(b, "AVERAGE_POOL_2D", image, [], slides, image.shape[-1], b.constant(0, image.type), **window)
    # That mean counts all the zeros around the image, and these factors take out those that must not count.
    factors = np.ones(())
    for own, slide in zip(given, slides, strict=True):
        b.reserve("int64", (factors.size, slide.output))
        starts = np.arange(slide.output) * slide.stride - slide.pads[0]
        low, high = (-own.pads[0], own.size + own.pads[1]) if counts_padding else (0, own.size)
        counted = np.minimum(starts + slide.taps, high) - np.maximum(starts, low)
        factors = np.multiply.outer(factors, slide.taps / counted.clip(1))
    return y if (factors == 1).all() else b.apply("MUL", y, factors[..., None])


def _rounded_up(slide: Slide) -> Slide:
    """With the padding for one more window, if the last one leaves something over and that would start in the input."""
    before, after = slide.pads
    missing = -(slide.size + before + after - slide.extent) % slide.stride
    return slide.padded(before, after + missing) if slide.output * slide.stride < slide.size + before else slide


@translates("LpPool")
def norm_pool(
    b: Builder,
    x: Tensor,
    *,
    kernel_shape: Sizes,
    auto_pad: str = "NOTSET",
    p: int = 2,
    pads: Sizes = (),
    strides: Sizes = (),
) -> Tensor:
    refuse(p < 1, f"the norm of order {p}")
    powers = b.apply("POW", b.apply("ABS", x), p)
    mean = pool(
        b, powers, kernel_shape=kernel_shape, auto_pad=auto_pad, count_include_pad=1, pads=pads, strides=strides
    )
    return b.apply("POW", b.apply("MUL", mean, math.prod(kernel_shape)), 1 / p)


@translates("GlobalAveragePool GlobalMaxPool")
def global_pool(b: Builder, x: Tensor) -> Tensor:
    return b.reduce("REDUCE_MAX" if b.node.op_type == "GlobalMaxPool" else "MEAN", x, range(2, len(x.shape)))
