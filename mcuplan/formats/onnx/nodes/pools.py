"""Pools over a window, and over a whole image."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from mcuplan.formats.onnx.builder import Builder
from mcuplan.formats.onnx.constants import extreme
from mcuplan.formats.onnx.registry import refuse, translates
from mcuplan.formats.onnx.windows import Sizes, Slide, as_image, from_image, slides_of, sliding
from mcuplan.ir.graph import Tensor


@translates("MaxPool", ignores="storage_order", keeps_scales=True)
@translates("AveragePool")
def pool(
    b: Builder, x: Tensor, *, kernel_shape: Sizes, ceil_mode: int = 0, count_include_pad: int = 0, **window: Any
) -> Tensor:
    slides = slides_of(x.shape[2:], kernel_shape, **window)
    refuse(any(slide.extent > slide.taps for slide in slides), "a dilated pool")
    is_maximum = b.node.op_type == "MaxPool"
    rounds_up = bool(ceil_mode) and window.get("auto_pad", "NOTSET") == "NOTSET"
    if len(slides) < 3:
        return from_image(b, _pooled(b, as_image(b, x), slides, is_maximum, rounds_up, count_include_pad), len(x.shape))
    # A pool over three axes is one over the last two, and then one over the first.
    batch, depth, *plane, channels = (image := as_image(b, x)).shape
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
        return sliding(
            b, "MAX_POOL_2D", image, [], slides, image.shape[-1], b.constant(extreme(image.type, -1)), **window
        )
    if not counts_padding and all(slide.is_same for slide in slides):
        return sliding(b, "AVERAGE_POOL_2D", image, [], slides, image.shape[-1], **window)
    y = sliding(b, "AVERAGE_POOL_2D", image, [], slides, image.shape[-1], b.constant(0, image.type), **window)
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
    """Pads for one more window, if the last one leaves something over and the new one would start in the input."""
    before, after = slide.pads
    missing = -(slide.size + before + after - slide.extent) % slide.stride
    return slide.padded(before, after + missing) if slide.output * slide.stride < slide.size + before else slide


@translates("LpPool")
def norm_pool(b: Builder, x: Tensor, *, kernel_shape: Sizes, ceil_mode: int = 0, p: int = 2, **window: Any) -> Tensor:
    refuse(ceil_mode, "its attribute 'ceil_mode'")
    refuse(p < 1, f"the norm of order {p}")
    mean = pool(b, b.apply("POW", b.apply("ABS", x), p), kernel_shape=kernel_shape, count_include_pad=1, **window)
    return b.apply("POW", b.apply("MUL", mean, math.prod(kernel_shape)), 1 / p)


@translates("GlobalAveragePool GlobalMaxPool")
def global_pool(b: Builder, x: Tensor) -> Tensor:
    return b.reduce("REDUCE_MAX" if b.node.op_type == "GlobalMaxPool" else "MEAN", x, range(2, len(x.shape)))
