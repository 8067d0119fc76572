"""Convolutions and dense layers of a quantised file. One with a quantised input and weights never stays in float."""

from typing import NamedTuple

import numpy as np

from mcuplan.formats.onnx.constants import Dequantized, dequantized
from mcuplan.formats.onnx.grids import symmetric_weights
from mcuplan.formats.onnx.registry import refuse
from mcuplan.formats.onnx.twins import Twins
from mcuplan.ir.graph import OMITTED, Array, Operator, Quantization, Tensor, constant
from mcuplan.ir.grids import Grid
from mcuplan.ops.weighted import Weighted


class _Folded(NamedTuple):
    """A layer together with some of the operators behind it."""

    weights: Tensor
    bias: Array
    output: Tensor
    operators: tuple[Operator, ...] = ()


def integer_layer(twins: Twins, layer: Weighted) -> list[Tensor]:
    given = twins.of(layer.input)
    if not given or not (isinstance(layer.weights, Dequantized) or twins.of(layer.weights)):
        return []
    refuse(not layer.bias.is_constant, "a bias that is known only at run time")
    folded = _folded(twins, layer)
    weights = symmetric_weights(folded.weights, layer.channel_axis) or twins.of(folded.weights)
    refuse(not weights or weights.type == "int16", "any form of weights but 8 bits, symmetric or with one scale,")
    assert weights
    # Only TFLite's uint8 operators take weights with a zero point.
    type = "uint8" if Grid.of(weights).as_type("int8").zero_point and given.type != "int16" else "int8"
    x, weights, target = twins.as_type(type, given), twins.as_type(type, weights), twins.targets[folded.output]
    grid = target and target.as_type(type)
    if not grid or grid.type != x.type:
        refuse(type == "uint8", "a layer with asymmetric weights whose output is not quantised to 8 bits")
        x = x if x.type == "int16" else twins.on(Grid("int16", x.scale, 0), x)
        grid = grid if grid and grid.type == "int16" else _wide_grid(folded, layer.channel_axis, Grid.of(given))
    is_lopsided = x.type == "int16" and (x.zero_point or grid.zero_point or weights.zero_point)
    refuse(is_lopsided, "a zero point other than 0 with 16-bit activations")
    operands = [{layer.input: x, layer.weights: weights}.get(each, each) for each in layer.inputs[:-1]]
    result = twins.redo(layer, [*operands, _integer_bias(folded.bias, x, weights)], grid)
    twins.absorbed.update(folded.operators)
    return result


def _folded(twins: Twins, layer: Weighted) -> _Folded:
    """Takes in the constants for each channel that follow before any rounding: a bias, or a batch normalisation."""
    count, tensor = layer.output.shape[-1], layer.output
    bias = np.zeros(count) if layer.bias is OMITTED else layer.bias.value.astype(np.float64)
    folded = _Folded(layer.weights, bias, tensor)
    channels = np.broadcast_to(np.arange(count, dtype=np.int32), tensor.shape)
    while (reader := twins.only_reader(tensor)) and reader.output.count == tensor.count:
        operands, tensor = [each.value for each in reader.inputs if each.is_constant], reader.output
        if reader.kind in ("RESHAPE", "TRANSPOSE") and not tensor.quantization:
            channels = channels.reshape(tensor.shape) if reader.kind == "RESHAPE" else channels.transpose(*operands)
            continue
        if reader.kind not in ("ADD", "MUL") or not operands or tensor.shape != channels.shape:
            break
        values = np.zeros(count)
        values[channels] = operands[0]
        weights = _scaled(folded.weights, values, layer.channel_axis) if reader.kind == "MUL" else folded.weights
        if not weights or (values[channels] != operands[0]).any():
            break
        bias = folded.bias * values if reader.kind == "MUL" else folded.bias + values
        folded = _Folded(weights, bias, tensor, (*folded.operators, reader))
    return folded


def _scaled(weights: Tensor, factors: Array, axis: int) -> Tensor | None:
    """The same integers with other scales, negated where the factor is negative. None if 8 bits cannot hold that."""
    if not isinstance(weights, Dequantized):
        return None
    factors = factors.reshape(-1, *[1] * (len(weights.shape) - axis - 1))
    centred = (weights.stored.astype(np.int64) - weights.zero_points) * np.sign(factors).astype(np.int64)
    scales = (weights.scales * np.where(factors == 0, 1, np.abs(factors))).astype(np.float32)
    scaled = dequantized(weights.name, centred, scales, np.array(0))
    return scaled if symmetric_weights(scaled, axis) else None


def _wide_grid(layer: _Folded, axis: int, of_input: Grid) -> Grid:
    """The grid for a result that the file leaves in float. Its 16 bits hold the largest sum that is possible."""
    refuse(not layer.weights.is_constant, "a float result of weights that are known only at run time")
    sums = np.abs(np.moveaxis(layer.weights.value, axis, 0)).reshape(len(layer.bias), -1).sum(1)
    largest = (sums * max(map(abs, of_input.span)) + np.abs(layer.bias)).max()
    return Grid("int16", float(np.float32(largest / 32767)) or of_input.scale, 0)


def _integer_bias(bias: Array, x: Tensor, weights: Tensor) -> Tensor:
    assert weights.quantization
    scales = np.float32(x.scale) * np.array(weights.quantization.scales, np.float32)
    steps, type = np.rint(bias / scales), "int64" if x.type == "int16" else "int32"
    refuse(not np.abs(steps).max() <= 2**31, "a bias of more than 2^31 steps")
    return constant("bias", steps.clip(-(2**31), 2**31 - 1).astype(type), Quantization.symmetric(scales))
