"""Convolutions and dense layers, seen alike as products of matrices.

A *patch* is the inputs under a filter at one output pixel. Patches are [group, pixel, depth] and filters are
[group, channel, depth], where a depthwise layer has one group for each input channel. All arrays of activations here
have a first axis of samples.
"""

from collections import Counter
from typing import TypeGuard

import numpy as np

from mcuplan.ir.graph import Array, Graph, Operator, Tensor
from mcuplan.ops.convolution import Conv2D, Convolution, DepthwiseConv2D, TransposeConv
from mcuplan.ops.dense import FullyConnected
from mcuplan.ops.lstm import Lstm
from mcuplan.ops.weighted import Weighted
from mcuplan.ops.windows import Windowed

_PATCH_VALUES = 1 << 19
"""How many values of patches are copied at a time. So few stay in the processor's cache."""


def has_filters(operator: Operator) -> TypeGuard[Weighted]:
    """Whether it is a float convolution or dense layer whose weights and bias are constants."""
    if not isinstance(operator, Convolution | FullyConnected):
        return False
    return operator.variant == "float32" and operator.weights.is_constant and operator.bias.is_constant


def weights_of(operator: Operator) -> tuple[Tensor, ...]:
    """The constants that are rounded as weights."""
    if isinstance(operator, Lstm) and operator.variant == "float32":
        return operator.weights
    return (operator.weights,) if has_filters(operator) else ()


def weight_uses(graph: Graph) -> Counter[Tensor]:
    """How many operators read each tensor of weights, in the order of their first use."""
    return Counter(weights for operator in graph.walk() for weights in weights_of(operator))


def group_count(layer: Operator) -> int:
    if isinstance(layer, DepthwiseConv2D):
        return layer.input.shape[-1]
    return layer.groups if isinstance(layer, Conv2D) else 1


def as_filters(layer: Operator, weights: Array) -> Array:
    """The weights, given in the file's layout, as [group, channel, depth]."""
    by_channel = np.moveaxis(weights, -1, 0) if isinstance(layer, DepthwiseConv2D) else weights
    return by_channel.reshape(group_count(layer), len(by_channel) // group_count(layer), -1)


def as_weights(layer: Operator, filters: Array, like: Tensor) -> Array:
    """The opposite of `as_filters`."""
    by_channel = filters.reshape(-1, filters.shape[-1])
    return (by_channel.T if isinstance(layer, DepthwiseConv2D) else by_channel).reshape(like.shape)


def windows(operator: Windowed, values: Array, padding: float = 0.0) -> Array:
    """A view of the input as [image, output row, output column, tap row, tap column, channel]."""
    images = values.reshape(-1, *operator.input.shape[1:])
    y, x = operator.axes()
    # A transposed convolution is an ordinary one with reversed taps, over an input with zeros between its pixels.
    is_transposed = isinstance(operator, TransposeConv)
    places, sizes, strides = [], [], []
    for axis in y, x:
        start, spacing, stride = (
            (axis.taps - 1 - axis.padding, axis.stride, 1) if is_transposed else (axis.padding, 1, axis.stride)
        )
        places.append(slice(start, start + (axis.input - 1) * spacing + 1, spacing))
        sizes.append(max(places[-1].stop, (axis.output - 1) * stride + axis.extent))
        strides.append(stride)
    padded = images
    if tuple(sizes) != images.shape[1:3]:
        padded = np.full((len(images), *sizes, images.shape[3]), padding, images.dtype)
        padded[:, places[0], places[1]] = images
    image, row, column, channel = padded.strides
    view = np.lib.stride_tricks.as_strided(
        padded,
        (len(images), y.output, x.output, y.taps, x.taps, images.shape[3]),
        (image, row * strides[0], column * strides[1], row * y.dilation, column * x.dilation, channel),
        writeable=False,
    )
    return view[:, :, :, ::-1, ::-1] if is_transposed else view


def patches_at(layer: Weighted, values: Array, pixels: Array) -> Array:
    """The patches of these output pixels, which are numbered through all the samples."""
    view = _windows_of(layer, values)
    return _as_patches(view[np.unravel_index(pixels, view.shape[:3])], group_count(layer))


def pixel_count(layer: Weighted, values: Array) -> int:
    return len(values) * layer.output.count // layer.output.shape[-1]


def products(layer: Weighted, values: Array, weights: Array) -> Array:
    """The layer's output, before its bias and its activation."""
    view, filters = _windows_of(layer, values), as_filters(layer, weights)
    groups, channels, _ = filters.shape
    result = np.empty((*view.shape[:3], groups * channels), np.float32)
    step = max(1, _PATCH_VALUES // view[0].size)
    for start in range(0, len(view), step):
        some, sums = view[start : start + step], result[start : start + step]
        if isinstance(layer, DepthwiseConv2D) and channels == 1:
            np.einsum("nyxijc,ijc->nyxc", some, weights[0], out=sums)
        else:
            by_group = _as_patches(some.reshape(-1, *view.shape[3:]), groups) @ filters.mT
            sums[:] = by_group.transpose(1, 0, 2).reshape(sums.shape)
    return result.reshape(len(values), *layer.output.shape)


def _windows_of(layer: Weighted, values: Array) -> Array:
    if isinstance(layer, Windowed):
        return windows(layer, values)
    return values.reshape(-1, 1, 1, 1, 1, layer.weights.shape[1])


def _as_patches(taps: Array, groups: int) -> Array:
    """Turns [pixel, tap row, tap column, channel] into [group, pixel, depth]."""
    by_group = taps.reshape(len(taps), -1, groups, taps.shape[-1] // groups).transpose(2, 0, 1, 3)
    return by_group.reshape(groups, len(taps), -1)
