"""Bounds each channel of each tensor, whatever the model's inputs. A channel whose bounds meet is constant.

A channel is one index of the last axis. The bounds are stored values, held as float64.
"""

from dataclasses import replace
from typing import NamedTuple, TypeGuard

import numpy as np

from mcuplan.ir.graph import OMITTED, Array, Graph, Operator, Tensor
from mcuplan.ops.convolution import Conv2D, DepthwiseConv2D
from mcuplan.ops.dense import FullyConnected
from mcuplan.ops.elementwise import Elementwise
from mcuplan.ops.pooling import PoolOperator
from mcuplan.ops.reduction import Total
from mcuplan.ops.reshape import Reshaping
from mcuplan.ops.resize import ResizeNearest
from mcuplan.ops.scalings import is_quantized
from mcuplan.ops.weighted import Weighted
from mcuplan.ops.windows import Windowed
from mcuplan.passes.rewriting import is_plain_elementwise


class Bounds(NamedTuple):
    low: Array
    high: Array

    @property
    def is_constant(self) -> Array:
        return np.asarray(self.low == self.high)


def channels_of(tensor: Tensor) -> int:
    return tensor.shape[-1] if tensor.shape else 1


def mixes_channels(operator: Operator) -> TypeGuard[Weighted]:
    """Whether each output channel is a filter of its own over all input channels, with constant weights."""
    return (
        isinstance(operator, Conv2D | FullyConnected)
        and _has_fixed_filters(operator)
        and channels_of(operator.input) == operator.weights.shape[-1]
    )


def filters_each_channel(operator: Operator) -> TypeGuard[DepthwiseConv2D]:
    return (
        isinstance(operator, DepthwiseConv2D)
        and _has_fixed_filters(operator)
        and channels_of(operator.input) == channels_of(operator.output)
    )


def _has_fixed_filters(operator: Weighted) -> bool:
    # A hybrid layer scales its input by the range of all channels, so each channel counts even if its weights are 0.
    return operator.variant != "hybrid" and operator.weights.is_constant and operator.bias.is_constant


def reads_padding(operator: Operator) -> bool:
    return isinstance(operator, Windowed) and any(axis.is_padded for axis in operator.axes())


def centred_weights(operator: Weighted) -> Array:
    """The weights less their zero point, as [output channel, tap, input channel]. Depthwise has one input channel."""
    filters = np.moveaxis(operator.weights.value, operator.channel_axis, 0).astype(np.float64)
    depth = 1 if isinstance(operator, DepthwiseConv2D) else filters.shape[-1]
    return np.asarray(filters.reshape(len(filters), -1, depth) - operator.weight_zero_point)


def bound_channels(graph: Graph) -> dict[Tensor, Bounds]:
    """The bounds of the computed tensors. Those about which nothing is known are left out."""
    known: dict[Tensor, Bounds] = {}
    for operator in graph.operators:
        if len(operator.outputs) == 1 and operator.output.count:
            with np.errstate(all="ignore"):
                if bounds := _of_output(operator, known):
                    known[operator.output] = bounds
    return known


def _of_output(operator: Operator, known: dict[Tensor, Bounds]) -> Bounds | None:
    if mixes_channels(operator) or filters_each_channel(operator):
        return _of_filters(operator, known.get(operator.input) or _of_type(operator.input))
    if is_plain_elementwise(operator):
        return _of_formula(operator, known)
    if not operator.inputs or operator.input not in known:
        return None
    low, high = known[operator.input]
    count = channels_of(operator.output)
    match operator:
        case Reshaping() | ResizeNearest() if count % len(low) == 0:
            return Bounds(np.resize(low, count), np.resize(high, count))
        case PoolOperator() if operator.kind != "L2_POOL_2D" and not np.any(operator.extra_padding):
            return Bounds(low.clip(*operator.output_range), high.clip(*operator.output_range))
        case Total() if operator.kind == "MEAN" and len(operator.input.shape) - 1 not in operator.axes:
            return _of_mean(operator, low, high)
    return None


def _of_type(tensor: Tensor) -> Bounds:
    limits = np.finfo(tensor.dtype) if tensor.dtype.kind == "f" else np.iinfo(tensor.dtype)
    return Bounds(*(np.full(channels_of(tensor), float(limit)) for limit in (limits.min, limits.max)))


def _of_filters(operator: Weighted, input: Bounds) -> Bounds:
    zero = operator.input.zero_point if operator.is_quantized else 0
    low, high = input.low - zero, input.high - zero
    if reads_padding(operator):  # Near the border, a tap meets zero instead of the channel.
        low, high = np.minimum(low, 0), np.maximum(high, 0)
    if isinstance(operator, DepthwiseConv2D):
        low, high = low[:, None], high[:, None]
    weights = centred_weights(operator)
    # A sum is lowest where positive weights meet the lowest inputs and negative ones the highest, and vice versa.
    positive, negative = weights.clip(min=0).sum(axis=1), weights.clip(max=0).sum(axis=1)
    bias = 0 if operator.bias is OMITTED else operator.bias.value.ravel()
    sums = Bounds(*((positive * a + negative * b).sum(axis=1) + bias for a, b in [(low, high), (high, low)]))
    low, high = _requantized(sums, operator.multipliers, operator.output, 1) if operator.is_quantized else sums
    return Bounds(low.clip(*operator.output_range), high.clip(*operator.output_range))


def _of_mean(mean: Total, low: Array, high: Array) -> Bounds | None:
    if mean.input.type == "float32":
        return Bounds(low, high)
    if not (is_quantized(mean.input) and mean.depth):
        return None
    sums = Bounds(*((bound - mean.input.zero_point) * mean.depth for bound in (low, high)))
    low, high = _requantized(sums, np.array(mean.input.scale / mean.output.scale / mean.depth), mean.output, 2)
    return Bounds(low.clip(*_of_type(mean.output)), high.clip(*_of_type(mean.output)))


def _requantized(sums: Bounds, multipliers: Array, output: Tensor, slack: int) -> Bounds:
    """Bounds on the requantised sums, wide enough for every way in which the references round.

    They keep at least 15 bits of the multiplier, and the first of two roundings moves the result by at most
    `slack` times the multiplier. Sums that could overflow 32 bits may come out as anything.
    """
    low, high = sums.low * multipliers, sums.high * multipliers
    low, high = (x + sign * (np.abs(x) / 2**14 + slack * multipliers + 2**-20) for x, sign in [(low, -1), (high, 1)])
    largest = np.maximum(np.abs(sums.low), np.abs(sums.high))
    is_safe = (largest < 2**31) & (largest * multipliers < 2**29)
    return Bounds(
        np.where(is_safe, np.round(low) + output.zero_point, -np.inf),
        np.where(is_safe, np.round(high) + output.zero_point, np.inf),
    )


def _of_formula(operator: Elementwise, known: dict[Tensor, Bounds]) -> Bounds | None:
    """Folds the operator on the channels in which all its operands are constant."""
    count = channels_of(operator.output)
    is_constant, operands = np.full(count, True), []
    for tensor in operator.inputs:
        if tensor.is_constant and tensor.count == channels_of(tensor):
            values = tensor.value.ravel()
        elif tensor in known:
            is_constant &= known[tensor].is_constant
            values = known[tensor].low.astype(tensor.dtype)
        else:
            return None
        operands.append(Tensor(tensor.name, tensor.type, values.shape, tensor.quantization, values))
    if not is_constant.any() or operator.output.dtype.kind not in "iuf" or operator.output.type.endswith("64"):
        return None
    folded = replace(operator, inputs=tuple(operands), outputs=(replace(operator.output, shape=(count,)),)).fold()
    if folded is None:
        return None
    return Bounds(*(np.where(is_constant & np.isfinite(folded[0]), folded[0], x) for x in _of_type(operator.output)))
