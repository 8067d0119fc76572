"""Folds batch normalisations, biases and activations into the layers next to them.

A batch normalisation arrives as a MUL and an ADD of constants. Reshapes and transposes, here called views, may lie
between it and the layer.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from mcuplan.ir.graph import OMITTED, Array, Graph, Operator, Tensor, constant
from mcuplan.ops.activations import BOUNDS, Relu
from mcuplan.ops.arithmetic import BinaryArithmetic
from mcuplan.ops.convolution import Conv2D, DepthwiseConv2D
from mcuplan.ops.dense import BatchMatMul, FullyConnected
from mcuplan.ops.pooling import PoolOperator
from mcuplan.ops.quantized import CLAMPS, Activation, Fused
from mcuplan.ops.rearrange import Transpose
from mcuplan.ops.reshape import Reshaping
from mcuplan.ops.weighted import Weighted
from mcuplan.passes.channel_bounds import reads_padding
from mcuplan.passes.derived import reshaped, transposed
from mcuplan.passes.rewriting import private_tensors
from mcuplan.passes.shuffles import inverse

_ACTIVATIONS = {bounds: activation for activation, bounds in CLAMPS.items()}
_LARGEST_TENSOR = 1 << 24
"""Following a constant through transposes takes an array of the tensor's size, so larger tensors are left alone."""


class Affine(NamedTuple):
    """The function `input * scale + shift`. Both constants are float64, and broadcast to the input's shape."""

    input: Tensor
    scale: Array
    shift: Array


def affine_of(operator: Operator) -> Affine | None:
    """What float arithmetic with a constant computes, before any fused activation."""
    if not isinstance(operator, BinaryArithmetic) or operator.variant != "float32":
        return None
    if operator.keeps_last_bit or operator.keeps_infinity:
        return None
    is_reversed = operator.input.is_constant
    input, other = operator.inputs[::-1] if is_reversed else operator.inputs
    if not other.is_constant or input.is_constant or input.variable or input.shape != operator.output.shape:
        return None
    if not 0 < input.count <= _LARGEST_TENSOR or (is_reversed and operator.kind == "DIV"):
        return None
    value, one, zero = other.value.astype(np.float64), np.array(1.0), np.array(0.0)
    with np.errstate(all="ignore"):
        scale, shift = {
            "ADD": (one, value),
            "SUB": (-one, value) if is_reversed else (one, -value),
            "MUL": (value, zero),
            "DIV": (1 / value, zero),
        }[operator.kind]
    return Affine(input, scale, shift) if np.isfinite(scale).all() and np.isfinite(shift).all() else None


def fold_into_layers(graph: Graph) -> Graph:
    folder = _Folder(graph)
    for operator in graph.operators:
        folder.fold_backwards(operator)
    # What could not go into the layer before it, because of an activation, may still go into the layer behind it.
    for position in range(len(folder.operators)):
        while folder.fold_forwards(position):
            pass
    return replace(graph, operators=tuple(folder.operators)).without_dead_code()


class _Folder:
    def __init__(self, graph: Graph) -> None:
        self.operators: list[Operator] = []
        self._positions: dict[Tensor, int] = {}
        """Where in `operators` each tensor is written."""
        self._private = private_tensors(graph)
        self._weight_readers = Counter(each.weights for each in graph.walk() if isinstance(each, Weighted))

    def fold_backwards(self, operator: Operator) -> None:
        """Appends the operator, unless the layer that computes its input can do its work."""
        affine = affine_of(operator)
        chain = self._chain(affine.input if affine else operator.input) if affine or isinstance(operator, Relu) else []
        steps, layer = [self.operators[position] for position in chain], None
        if steps and isinstance(operator, Relu):
            layer = _activated(steps[0], operator)
        elif steps and isinstance(steps[0], Weighted) and isinstance(operator, Fused) and affine:
            layer = self._scaled_output(steps[0], steps[1:], affine, operator.fused_activation_function)
        if layer is None:
            self._put(len(self.operators), operator)
            return
        # The views now move the folded operator's result, so their tensors are derived from that.
        result = operator.output
        for position, view in zip(chain[:0:-1], steps[:0:-1], strict=True):
            if isinstance(view, Transpose):
                source = transposed(result, inverse(view.axes))
            else:
                source = reshaped(result, view.input.shape)
            self._put(position, replace(view, inputs=(source, *view.inputs[1:]), outputs=(result,)))
            self._private.add(result := source)
        self._put(chain[0], replace(layer, outputs=(result,)))

    def fold_forwards(self, position: int) -> bool:
        """Lets the layer at this position read the input of the arithmetic before it, which becomes dead code."""
        layer = self.operators[position]
        if not isinstance(layer, Conv2D | DepthwiseConv2D | FullyConnected) or not self._can_scale(layer):
            return False
        if not (chain := self._chain(layer.input)):
            return False
        first, *views = (self.operators[each] for each in chain)
        if not (affine := affine_of(first)) or not _has_no_activation(first) or not self._is_rounded(affine.input):
            return False
        if (changed := _scaled_input(layer, views, affine)) is None:
            return False
        source = affine.input
        for each, view in zip(chain[1:], views, strict=True):
            moved = Tensor(view.output.name, source.type, view.output.shape)
            self._put(each, replace(view, inputs=(source, *view.inputs[1:]), outputs=(moved,)))
            self._private.add(source := moved)
        self._put(position, replace(changed, inputs=(source, *changed.inputs[1:])))
        return True

    def _put(self, position: int, operator: Operator) -> None:
        self.operators[position : position + 1] = [operator]
        self._positions |= dict.fromkeys(operator.outputs, position)

    def _chain(self, tensor: Tensor) -> list[int]:
        """The positions of the operator that computes the tensor, and of the views behind it. It is empty if anything
        else reads their results."""
        chain = []
        while tensor in self._private and tensor in self._positions:
            chain.append(self._positions[tensor])
            writer = self.operators[chain[-1]]
            if not isinstance(writer, Reshaping | Transpose) or writer.input.quantization != tensor.quantization:
                return chain[::-1]
            tensor = writer.input
        return []

    def _is_rounded(self, tensor: Tensor) -> bool:
        """Whether a layer computed it. A raw input is exact, and subtracting its mean after the sum would lose that."""
        while tensor in self._positions:
            writer = self.operators[self._positions[tensor]]
            if not ((affine := affine_of(writer)) or isinstance(writer, Reshaping | Transpose)):
                return isinstance(writer, Fused)
            tensor = affine.input if affine else writer.input
        return False

    def _can_scale(self, layer: Weighted) -> bool:
        """Weights that another layer reads too would then be stored twice."""
        is_own = layer.weights.is_constant and self._weight_readers[layer.weights] < 2
        return layer.variant == "float32" and is_own and layer.bias.is_constant and not layer.keeps_last_bit

    def _scaled_output(
        self, layer: Weighted, views: Sequence[Operator], affine: Affine, activation: Activation
    ) -> Operator | None:
        if isinstance(layer, BatchMatMul) or not _has_no_activation(layer) or not layer.bias.is_constant:
            return None
        channels = layer.output.shape[-1]
        scale, shift = (for_each_channel(_before(views, each, affine.input), channels) for each in affine[1:])
        if scale is None or shift is None or layer.keeps_last_bit:
            return None
        weights = None
        if (scale != 1).any():
            if not self._can_scale(layer):
                return None
            weights = np.moveaxis(
                np.moveaxis(layer.weights.value, layer.channel_axis, -1) * scale, -1, layer.channel_axis
            )
        return _with_parameters(
            replace(layer, fused_activation_function=activation), weights, _bias(layer) * scale + shift
        )


def _has_no_activation(operator: Operator) -> bool:
    return isinstance(operator, Fused) and operator.fused_activation_function is Activation.NONE


def _activated(layer: Operator, relu: Relu) -> Operator | None:
    """The layer with the activation fused. That is exact, provided that an integer activation does not rescale."""
    if not isinstance(layer, Weighted | BinaryArithmetic | PoolOperator) or isinstance(layer, BatchMatMul):
        return None
    (low, high), (new_low, new_high) = CLAMPS[layer.fused_activation_function], BOUNDS[relu.kind]
    activation = _ACTIVATIONS.get((max(low, new_low), min(high, new_high)))
    if activation is None or relu.input.quantization != relu.output.quantization:
        return None
    return replace(layer, fused_activation_function=activation)


def _scaled_input(layer: Weighted, views: Sequence[Operator], affine: Affine) -> Weighted | None:
    depth = layer.weights.shape[1] if isinstance(layer, FullyConnected) else layer.input.shape[-1]
    scale, shift = (for_each_channel(_behind(views, each, affine.input), depth) for each in affine[1:])
    # Padding would get the shift too, once that is part of the bias.
    if scale is None or shift is None or (shift.any() and reads_padding(layer)):
        return None
    filters = np.moveaxis(layer.weights.value, layer.channel_axis, 0)
    group_depth = 1 if isinstance(layer, DepthwiseConv2D) else filters.shape[-1]
    groups = depth // group_depth
    grouped = filters.reshape(groups, len(filters) // groups, -1, group_depth)
    scaled, shifted = (grouped * each.reshape(groups, 1, 1, -1) for each in (scale, shift))
    weights = np.moveaxis(scaled.reshape(filters.shape), 0, layer.channel_axis)
    return _with_parameters(layer, weights, _bias(layer) + shifted.sum(axis=(2, 3)).ravel())


def _before(views: Sequence[Operator], values: Array, tensor: Tensor) -> Array:
    """Values for each element of the views' result, in the order that the elements had before the views."""
    values = np.broadcast_to(values, tensor.shape)
    for view in reversed(views):
        values = (
            values.transpose(inverse(view.axes)) if isinstance(view, Transpose) else values.reshape(view.input.shape)
        )
    return values


def _behind(views: Sequence[Operator], values: Array, tensor: Tensor) -> Array:
    """Values for each element of the views' input, in the order that the views give the elements."""
    values = np.broadcast_to(values, tensor.shape)
    for view in views:
        values = values.transpose(view.axes) if isinstance(view, Transpose) else values.reshape(view.output.shape)
    return values


def for_each_channel(values: Array, channels: int) -> Array | None:
    """One value for each channel, or None unless every pixel has the same values."""
    pixels = values.reshape(-1, channels)
    return np.array(pixels[0]) if (pixels == pixels[0]).all() else None


def _bias(layer: Weighted) -> Array:
    return np.zeros(()) if layer.bias is OMITTED else layer.bias.value.ravel()


def _with_parameters(layer: Weighted, weights: Array | None, bias: Array) -> Weighted | None:
    """The layer with another bias, and maybe other weights. None if they are beyond the range of float32."""
    inputs, changes = list(layer.inputs), {-1: (f"bias of {layer.output.name}", bias)}
    changes |= {} if weights is None else {1: (layer.weights.name, weights)}
    for position, (name, values) in changes.items():
        with np.errstate(over="ignore"):
            inputs[position] = constant(name, np.ascontiguousarray(values, np.float32))
        if not np.isfinite(inputs[position].value).all():
            return None
    return replace(layer, inputs=tuple(inputs))
