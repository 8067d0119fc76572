"""Turns the float operators between DEQUANTIZE and QUANTIZE into integer ones.

The operators are visited in order. A tensor may get a *twin*: an integer tensor that holds the same real values.

- A DEQUANTIZE's output has its input as the twin.
- An operator that only moves or selects elements works on its input's twin.
- One that computes needs a grid for its result, and takes that of the QUANTIZE which follows. Moves and clamps may lie
  between the two, since rounding before or after those gives the same integers.

Each replaced tensor is then defined from its twin, and is dead code unless something still needs it as it was.
"""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from mcuplan.errors import UnsupportedModelError
from mcuplan.formats.onnx.builder import Builder
from mcuplan.formats.onnx.constants import Dequantized, int32, single_value
from mcuplan.formats.onnx.emitter import Node
from mcuplan.formats.onnx.grids import Grid, grid_of_constant, has_a_grid, symmetric_weights
from mcuplan.formats.onnx.registry import refuse
from mcuplan.ir.graph import OMITTED, Array, Graph, Operator, Quantization, Tensor, Untranslated, constant
from mcuplan.ops.activations import BOUNDS
from mcuplan.ops.pooling import Pool
from mcuplan.ops.weighted import Weighted

_MOVES = {
    *"RESHAPE TRANSPOSE SLICE STRIDED_SLICE SPLIT_V GATHER GATHER_ND TILE BROADCAST_TO PAD PADV2 MIRROR_PAD".split(),
    *"DEPTH_TO_SPACE SPACE_TO_DEPTH RESIZE_NEAREST_NEIGHBOR MAX_POOL_2D REDUCE_MAX REDUCE_MIN".split(),
}
_RESCALING = {"ADD": 2, "SUB": 2, "MUL": 2, "PRELU": 2, "BATCH_MATMUL": 2, "MEAN": 1, "SUM": 1}
"""Operators that take any grid for each operand and for the result, with the number of those operands."""


def with_integer_operators(graph: Graph) -> Graph:
    if not any(operator.kind in ("QUANTIZE", "DEQUANTIZE") for operator in graph.operators):
        return graph
    with np.errstate(all="ignore"):
        return _Twins(_with_labelled_inputs(graph)).graph()


def _with_labelled_inputs(graph: Graph) -> Graph:
    """An integer input that is only dequantised gets that scale itself, so that the generated header gives it."""
    readers, labelled = graph.readers(), {}
    for tensor in graph.inputs:
        labels = {each.output.quantization if each.kind == "RESHAPE" else None for each in readers.get(tensor, [])}
        if len(labels) == 1 and (label := labels.pop()) and len(label.scales) == 1:
            labelled[tensor] = replace(tensor, quantization=label)
    return graph.substituted(labelled)


def _clamp_bounds(operator: Operator) -> tuple[float, float] | None:
    """For an operator that clamps its last input."""
    if operator.kind in ("MAXIMUM", "MINIMUM") and not operator.input.shape:
        bound = single_value(operator.input)
        return None if math.isnan(bound) else (bound, math.inf) if operator.kind == "MAXIMUM" else (-math.inf, bound)
    return BOUNDS.get(operator.kind)


class _Twins:
    def __init__(self, graph: Graph) -> None:
        self._graph, self._readers, self._outputs = graph, graph.readers(), set(graph.outputs)
        self._b = Builder()
        self._twins: dict[Tensor, Tensor] = {}
        self._targets: dict[Tensor, Grid | None] = {}
        """The grid to which each float tensor is rounded before anything computes with it, if there is one."""
        for operator in reversed(graph.operators):
            self._targets |= {tensor: self._target(tensor) for tensor in operator.outputs}

    def graph(self) -> Graph:
        b = self._b
        for operator in self._graph.operators:
            if any(tensor in self._twins for tensor in operator.outputs):
                continue  # The operator before it has done its work too.
            b.node = Node(outputs=tuple(t.name for t in operator.outputs), label=operator.node, origin=operator.origin)
            try:
                twins = self._integer_results(operator)
            except UnsupportedModelError as error:
                fields: dict[str, Any] = {
                    "inputs": operator.inputs,
                    "outputs": operator.outputs,
                    "origin": operator.origin,
                }
                operator, twins = Untranslated(kind="ONNX", reason=f"{operator}: {error}", **fields), {}
            if not twins:
                b.append(operator)
            for tensor, twin in twins.items():
                self._twins[tensor] = twin
                kind = {twin.type: "RESHAPE", "float32": "DEQUANTIZE"}.get(tensor.type, "QUANTIZE")
                b.add(kind, [twin, int32(twin.shape)] if kind == "RESHAPE" else [twin], [tensor])
        graph = replace(self._graph, operators=tuple(b.operators)).without_dead_code()
        written = graph.writers()
        gone = [each for each in reversed(self._twins) if each.origin and each.quantization and each not in written]
        heirs = {self._twins[each]: each for each in gone if not self._twins[each].origin}
        return graph.substituted({t: replace(t, name=old.name, origin=old.origin) for t, old in heirs.items()})

    def _target(self, tensor: Tensor) -> Grid | None:
        def wanted_by(reader: Operator) -> Grid | None:
            if reader.kind == "QUANTIZE":
                return Grid.of(reader.output).as_type("int8") if has_a_grid(reader.output) else None
            passes_it_on = (reader.kind in _MOVES and reader.input is tensor) or _clamp_bounds(reader)
            return self._targets[reader.output] if passes_it_on and len(reader.outputs) == 1 else None

        grids = set(map(wanted_by, self._readers.get(tensor, [])))
        return grids.pop() if len(grids) == 1 and tensor not in self._outputs else None

    def _twin(self, tensor: Tensor) -> Tensor | None:
        if tensor not in self._twins and (grid := grid_of_constant(tensor)):
            return grid.as_type("int8").nearest(tensor.name, tensor.value)
        return self._twins.get(tensor, tensor if has_a_grid(tensor) else None)

    def _on(self, grid: Grid, x: Tensor) -> Tensor:
        if Grid.of(x) == grid:
            return x
        if x.is_constant:
            return grid.nearest(x.name, (x.value.astype(np.float64) - x.zero_point) * x.scale)
        return self._b.emit("QUANTIZE", [x], x.shape, grid.type, grid.quantization)

    def _as(self, type: str, x: Tensor) -> Tensor:
        return self._on(Grid.of(x).as_type(type), x)

    def _redone(self, operator: Operator, inputs: Sequence[Tensor], grid: Grid) -> list[Tensor]:
        """The same operator with its first inputs replaced, and its results on this grid."""
        outputs = [self._b.tensor(grid.type, each.shape, grid.quantization) for each in operator.outputs]
        self._b.append(replace(operator, inputs=(*inputs, *operator.inputs[len(inputs) :]), outputs=tuple(outputs)))
        return outputs

    def _integer_results(self, operator: Operator) -> dict[Tensor, Tensor]:
        """Emits what replaces an operator, and returns its outputs' twins. With none, the operator stays."""
        if not operator.inputs or isinstance(operator, Untranslated):
            return {}
        if isinstance(operator, Weighted) and operator.kind != "BATCH_MATMUL":
            return self._layer(operator)
        x, target = self._twin(operator.input), self._targets[operator.output]
        if x and operator.kind == "AVERAGE_POOL_2D" and (product := self._followed_by("MUL", operator)):
            return self._weighted_mean(operator, x, *product)
        if operator.kind == "QUANTIZE" and has_a_grid(operator.output):
            grid = Grid.of(operator.output).as_type(x.type if x else "int8")
            results = [self._on(grid, x or operator.input)]
        elif operator.kind == "DEQUANTIZE" and x:
            results = [x]
        elif operator.kind in _MOVES and x and operator.output.quantization == operator.input.quantization:
            results = self._moved(operator, x)
        elif (bounds := _clamp_bounds(operator)) and operator.output.type == "float32":
            results = self._clamped(operator, bounds, target)
        else:
            results = self._computed(operator, target) if target else []
        return dict(zip(operator.outputs, results, strict=False))

    def _moved(self, operator: Operator, x: Tensor) -> list[Tensor]:
        grid, source = Grid.of(x), operator.input
        if operator.kind != "PADV2":
            return self._redone(operator, [x], grid)
        filler = (single_value(operator.inputs[2]) - source.zero_point) * (source.scale or 1)
        for_maxima = all(reader.kind == "MAX_POOL_2D" for reader in self._readers.get(operator.output, [operator]))
        is_on_target = self._targets[operator.output] == grid.as_type("int8") and not math.isnan(filler)
        if not (source.quantization or is_on_target or (for_maxima and filler == -math.inf)):
            return []
        return self._redone(operator, [x, operator.inputs[1], grid.nearest("filler", filler)], grid)

    def _clamped(self, operator: Operator, bounds: tuple[float, float], target: Grid | None) -> list[Tensor]:
        x = self._twin(operator.inputs[-1])
        if not x or (operator.kind != "RELU" and Grid.of(x).as_type("int8") != target):  # Only 0 is on every grid.
            return []
        grid = Grid.of(x)
        if np.array_equal(grid.nearest("", np.array(bounds)).value, grid.nearest("", np.array(grid.bounds)).value):
            return [x]
        return self._redone(operator, [*(grid.nearest("bound", each.value) for each in operator.inputs[:-1]), x], grid)

    def _computed(self, operator: Operator, target: Grid) -> list[Tensor]:
        """Functions of one tensor are left in float here, since a pass makes an exact table of each."""
        kind, b = operator.kind, self._b
        operands = operator.inputs if kind == "CONCATENATION" else operator.inputs[: _RESCALING.get(kind, 1)]
        twins = [self._twin(each) or _addend(kind, each, target) for each in operands]
        inputs = [each for each in twins if each]
        if len(inputs) < len(twins) or any(each.dtype.itemsize != np.dtype(target.type).itemsize for each in inputs):
            return []
        if target.type == "int16" and any((target.zero_point, *(each.zero_point for each in inputs))):
            return []
        if kind == "CONCATENATION":
            return self._redone(operator, [self._on(target, each) for each in inputs], target)
        if kind in _RESCALING:
            return self._redone(operator, [self._as("int8", each) for each in inputs], target)
        x = inputs[0]
        if kind == "SOFTMAX" and target.type == "int8":
            usual = Grid("int8", 2**-8, -128)  # Any other grid is reached from 16 bits, so as to lose nothing.
            grid = usual if target == usual or x.shape[-1] >= 2**12 else Grid("int16", 2**-16, -32768)
            return [self._on(target, *self._redone(operator, [self._as("int8", x)], grid))]
        if kind not in ("AVERAGE_POOL_2D", "RESIZE_BILINEAR"):
            return []
        if Grid.of(x).as_type("int8") == target:
            return self._redone(operator, [x], Grid.of(x))
        if isinstance(operator, Pool) and operator.taps == x.shape[1:3] and operator.output.shape[1:3] == (1, 1):
            inputs, shape = [self._as("int8", x), int32([1, 2])], operator.output.shape
            return [b.emit("MEAN", inputs, shape, target.type, target.quantization, keep_dims=True)]
        # These two keep their input's grid, which in 8 bits may be much coarser than the target.
        fine = Grid("int16", x.scale / 128, 0) if target.type == "int8" else Grid.of(x)
        return [self._on(target, *self._redone(operator, [self._on(fine, x)], fine))]

    def _layer(self, layer: Weighted) -> dict[Tensor, Tensor]:
        """A convolution or a dense layer. One whose input and weights are quantised never stays in float."""
        x, weights = self._twin(layer.input), self._twin(layer.weights)
        if not x or not (weights or isinstance(layer.weights, Dequantized)):
            return {}
        if isinstance(layer.weights, Dequantized):
            weights = symmetric_weights(layer.weights, layer.channel_axis) or weights
        refuse(not weights or weights.type == "int16", "any form of weights but 8 bits, symmetric or with one scale,")
        refuse(not layer.bias.is_constant, "a bias that is known only at run time")
        assert weights
        output, bias = self._with_bias(layer)
        target = self._targets[output]
        is_unsigned = bool(Grid.of(weights).as_type("int8").zero_point) and x.type != "int16"
        x, weights = (self._as("uint8" if is_unsigned else "int8", each) for each in (x, weights))
        grid = target and target.as_type(x.type)
        if not grid or grid.type != x.type:
            refuse(is_unsigned, "a layer with asymmetric weights whose output is not quantised to 8 bits")
            x = x if x.type == "int16" else self._on(Grid("int16", x.scale, 0), x)
            grid = grid if grid and grid.type == "int16" else _wide_grid(layer, x, self._twin(layer.input), bias)
        is_lopsided = x.type == "int16" and (x.zero_point or grid.zero_point or weights.zero_point)
        refuse(is_lopsided, "a zero point other than 0 with 16-bit activations")
        inputs = {layer.input: x, layer.weights: weights}
        operands = [inputs.get(each, each) for each in layer.inputs[:-1]]
        return {output: self._redone(layer, [*operands, _integer_bias(bias, x, weights)], grid)[0]}

    def _with_bias(self, layer: Weighted) -> tuple[Tensor, Array]:
        """The layer's output and its real bias. Exporters add that of a MatMul in a node of its own."""
        bias = np.zeros(layer.output.shape[-1]) if layer.bias is OMITTED else layer.bias.value.astype(np.float64)
        adder, term = self._followed_by("ADD", layer) or (None, OMITTED)
        if adder and term.shape[-1:] == (term.count,) == bias.shape:
            return adder.output, bias + term.value.ravel()
        return layer.output, bias

    def _followed_by(self, kind: str, operator: Operator) -> tuple[Operator, Tensor] | None:
        """The only reader of an operator's result and its constant operand, if it has one and is of this kind."""
        readers = self._readers.get(operator.output, [])
        if len(readers) != 1 or readers[0].kind != kind or operator.output in self._outputs:
            return None
        keeps_shape = readers[0].output.shape == operator.output.shape
        return next(((readers[0], each) for each in readers[0].inputs if each.is_constant and keeps_shape), None)

    def _weighted_mean(self, pool: Operator, x: Tensor, product: Operator, factors: Tensor) -> dict[Tensor, Tensor]:
        """A pool whose padding does not count is followed by a factor for each pixel. Both work in 16 bits."""
        target, largest = self._targets[product.output], float(np.abs(factors.value).max())
        if not target or "int16" in (x.type, target.type) or not 0 < largest < math.inf:
            return {}
        fine = Grid("int16", x.scale / 128, 0)
        operands = self._redone(pool, [self._on(fine, x)], fine)
        operands.append(Grid("int16", largest / 32767, 0).nearest(factors.name, factors.value))
        (result,) = self._redone(product, operands, Grid("int16", target.scale / 128, 0))
        return {product.output: self._on(target, result)}


def _addend(kind: str, tensor: Tensor, target: Grid) -> Tensor | None:
    """A float constant that is added, on a grid at least as fine as the sum's."""
    if kind not in ("ADD", "SUB") or not tensor.is_constant or tensor.count < 2:
        return None
    scale = float(np.abs(tensor.value).max()) / np.iinfo(target.type).max
    return Grid(target.type, scale, 0).nearest(tensor.name, tensor.value) if 0 < scale <= target.scale else None


def _wide_grid(layer: Weighted, x: Tensor, given: Tensor | None, bias: Array) -> Grid:
    """For a result that the file leaves in float: 16 bits that hold the largest sum that is possible."""
    refuse(not layer.weights.is_constant, "a float result of weights that are known only at run time")
    assert given
    sums = np.abs(np.moveaxis(layer.weights.value, layer.channel_axis, 0)).reshape(len(bias), -1).sum(1)
    largest = (sums * max(map(abs, Grid.of(given).bounds)) + np.abs(bias)).max()
    return Grid("int16", float(np.float32(largest / 32767)) or x.scale, 0)


def _integer_bias(bias: Array, x: Tensor, weights: Tensor) -> Tensor:
    assert weights.quantization
    scales = np.float32(x.scale) * np.array(weights.quantization.scales, np.float32)
    steps, type = np.rint(bias / scales), "int64" if x.type == "int16" else "int32"
    refuse(not np.abs(steps).max() <= 2**31, "a bias of more than 2^31 steps")
    quantization = Quantization(tuple(scales.tolist()), (0,) * len(scales))
    return constant("bias", steps.clip(-(2**31), 2**31 - 1).astype(type), quantization)
