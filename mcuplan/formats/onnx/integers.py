"""Turns the float operators between DEQUANTIZE and QUANTIZE into integer ones.

The operators are visited in order, and their outputs get integer twins.

- A DEQUANTIZE's output has its input as the twin.
- An operator that only moves or selects elements works on its input's twin.
- One that computes needs a grid for its result, and takes that of the QUANTIZE which follows.

Each replaced tensor is then defined from its twin, and is dead code unless something still needs it as it was.
"""

import math
from dataclasses import replace

import numpy as np

from mcuplan.errors import UnsupportedModelError
from mcuplan.formats.onnx.constants import int32, single_value
from mcuplan.formats.onnx.emitter import Node
from mcuplan.formats.onnx.grids import has_a_grid
from mcuplan.formats.onnx.integer_layers import integer_layer
from mcuplan.formats.onnx.twins import MOVES, Twins, clamp_bounds
from mcuplan.ir.graph import Graph, Operator, Tensor
from mcuplan.ir.grids import Grid
from mcuplan.ops.pooling import PoolOperator
from mcuplan.ops.weighted import Weighted

_RESCALING = {"ADD": 2, "SUB": 2, "MUL": 2, "PRELU": 2, "BATCH_MATMUL": 2, "MEAN": 1, "SUM": 1}
"""Operators that take any grid for each operand and for the result, with the number of those operands."""


def with_integer_operators(graph: Graph) -> Graph:
    if not any(operator.kind in ("QUANTIZE", "DEQUANTIZE") for operator in graph.operators):
        return graph
    graph = _with_labelled_inputs(graph)
    twins = Twins(graph)
    b = twins.builder
    for operator in graph.operators:
        b.node = Node(outputs=tuple(t.name for t in operator.outputs), label=operator.node, origin=operator.origin)
        try:
            results = _integer_results(twins, operator)
        except UnsupportedModelError as error:
            b.refuse(operator.inputs, operator.outputs, f"{operator}: {error}")
            continue
        if not results:
            b.append(operator)
        for tensor, twin in zip(operator.outputs, results, strict=False):
            twins.found[tensor] = twin
            kind = {twin.type: "RESHAPE", "float32": "DEQUANTIZE"}.get(tensor.type, "QUANTIZE")
            b.add(kind, [twin, int32(twin.shape)] if kind == "RESHAPE" else [twin], [tensor])
    graph = replace(graph, operators=tuple(b.operators)).without_dead_code()
    # A twin takes over the name of an integer tensor that is gone.
    written = graph.writers()
    gone = [each for each in reversed(twins.found) if each.origin and each.quantization and each not in written]
    heirs = {twins.found[each]: each for each in gone if not twins.found[each].origin}
    return graph.substituted({t: replace(t, name=old.name, origin=old.origin) for t, old in heirs.items()})


def _with_labelled_inputs(graph: Graph) -> Graph:
    """An integer input that is only dequantised gets that scale itself, so that the generated header gives it."""
    readers, labelled = graph.readers(), {}
    for tensor in graph.inputs:
        labels = {each.output.quantization if each.kind == "RESHAPE" else None for each in readers.get(tensor, [])}
        if len(labels) == 1 and (label := labels.pop()) and len(label.scales) == 1:
            labelled[tensor] = replace(tensor, quantization=label)
    return graph.substituted(labelled)


def _integer_results(twins: Twins, operator: Operator) -> list[Tensor]:
    """Emits what replaces an operator, and returns its outputs' twins. With none, the operator stays."""
    if not operator.inputs or not operator.outputs:
        return []
    if operator in twins.absorbed:
        return [twins.found[each] for each in operator.inputs if not each.is_constant]
    if isinstance(operator, Weighted) and operator.kind != "BATCH_MATMUL":
        return integer_layer(twins, operator)
    x, target = twins.of(operator.input), twins.targets[operator.output]
    if operator.kind == "QUANTIZE" and has_a_grid(operator.output):
        return [twins.on(Grid.of(operator.output).as_type(x.type if x else "int8"), x or operator.input)]
    if x and operator.kind == "DEQUANTIZE":
        return [x]
    if x and operator.kind in MOVES and operator.output.quantization == operator.input.quantization:
        return _moved(twins, operator, x)
    if x and operator.kind in ("AVERAGE_POOL_2D", "RESIZE_BILINEAR"):
        return _averaged(twins, operator, x, target) if target else _averaged_and_corrected(twins, operator, x)
    if (bounds := clamp_bounds(operator)) and operator.output.type == "float32":
        return _clamped(twins, operator, bounds, target)
    return _computed(twins, operator, target) if target else []


def _moved(twins: Twins, operator: Operator, x: Tensor) -> list[Tensor]:
    grid, source = Grid.of(x), operator.input
    if operator.kind != "PADV2":
        return twins.redo(operator, [x], grid)
    filler = (single_value(operator.inputs[2]) - source.zero_point) * (source.scale or 1)
    is_for_maxima = filler == -math.inf and (twins.only_reader(operator.output) or operator).kind == "MAX_POOL_2D"
    is_on_target = twins.targets[operator.output] == grid.as_type("int8") and not math.isnan(filler)
    if not (source.quantization or is_on_target or is_for_maxima):
        return []
    return twins.redo(operator, [x, operator.inputs[1], grid.nearest("filler", filler)], grid)


def _clamped(twins: Twins, operator: Operator, bounds: tuple[float, float], target: Grid | None) -> list[Tensor]:
    x = twins.of(operator.inputs[-1])
    if not x or (operator.kind != "RELU" and Grid.of(x).as_type("int8") != target):  # Only 0 is on every grid.
        return []
    grid = Grid.of(x)
    if np.array_equal(grid.stored(np.array(bounds)), grid.stored(np.array(grid.span))):
        return [x]
    return twins.redo(operator, [*(grid.nearest("bound", each.value) for each in operator.inputs[:-1]), x], grid)


def _computed(twins: Twins, operator: Operator, target: Grid) -> list[Tensor]:
    """Functions of one tensor are left in float here, since a pass makes an exact table of each."""
    kind = operator.kind
    operands = operator.inputs if kind == "CONCATENATION" else operator.inputs[: _RESCALING.get(kind, 1)]
    inputs = [twin for each in operands if (twin := twins.of(each) or _addend(kind, each, target))]
    if len(inputs) < len(operands) or any((each.type == "int16") != (target.type == "int16") for each in inputs):
        return []
    if target.type == "int16" and any((target.zero_point, *(each.zero_point for each in inputs))):
        return []
    if kind == "CONCATENATION":
        return twins.redo(operator, [twins.on(target, each) for each in inputs], target)
    if kind in _RESCALING:
        return twins.redo(operator, [twins.as_type("int8", each) for each in inputs], target)
    if kind == "SOFTMAX" and target.type == "int8":
        usual = Grid("int8", 2**-8, -128)  # Any other grid is reached from 16 bits, so as to lose nothing.
        grid = usual if target == usual or operator.input.shape[-1] >= 2**12 else Grid("int16", 2**-16, -32768)
        return [twins.on(target, *twins.redo(operator, [twins.as_type("int8", *inputs)], grid))]
    return []


def _addend(kind: str, tensor: Tensor, target: Grid) -> Tensor | None:
    """A float constant that is added, on a grid at least as fine as the sum's."""
    if kind not in ("ADD", "SUB") or not tensor.is_constant or tensor.count < 2:
        return None
    scale = float(np.abs(tensor.value).max()) / np.iinfo(target.type).max
    return Grid(target.type, scale, 0).nearest(tensor.name, tensor.value) if 0 < scale <= target.scale else None


def _finer(x: Tensor) -> Grid:
    """A pool or a resize keeps its input's grid, which in 8 bits may be much coarser than the result's."""
    return Grid.of(x) if x.type == "int16" else Grid("int16", x.scale / 128, 0)


def _averaged(twins: Twins, operator: Operator, x: Tensor, target: Grid) -> list[Tensor]:
    if Grid.of(x).as_type("int8") == target:
        return twins.redo(operator, [x], Grid.of(x))
    covers_all = isinstance(operator, PoolOperator) and operator.taps == x.shape[1:3]
    if covers_all and operator.output.shape[1:3] == (1, 1) and "int16" not in (x.type, target.type):
        inputs, shape = [twins.as_type("int8", x), int32([1, 2])], operator.output.shape
        return [twins.builder.emit("MEAN", inputs, shape, target.type, target.quantization, keep_dims=True)]
    return [twins.on(target, *twins.redo(operator, [twins.on(_finer(x), x)], _finer(x)))]


def _averaged_and_corrected(twins: Twins, pool: Operator, x: Tensor) -> list[Tensor]:
    """A pool whose padding does not count is followed by a factor for each pixel. Both work in 16 bits."""
    product = twins.only_reader(pool.output)
    if not product or product.kind != "MUL" or product.output.shape != pool.output.shape:
        return []
    factors, target = product.inputs[1], twins.targets[product.output]
    largest = float(np.abs(factors.value).max()) if factors.is_constant else 0
    if not target or "int16" in (x.type, target.type) or not 0 < largest < math.inf:
        return []
    operands = twins.redo(pool, [twins.on(_finer(x), x)], _finer(x))
    operands.append(Grid("int16", largest / 32767, 0).nearest(factors.name, factors.value))
    twins.absorbed.add(product)
    return [twins.on(target, *twins.redo(product, operands, Grid("int16", target.scale / 128, 0)))]
