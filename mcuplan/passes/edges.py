"""Gives a model's inputs and outputs the form that the device has: 8 bits instead of floats, and channels last.

Each change puts the opposite of the model's own conversion in front of an input or behind an output, and then lets
the two cancel.
"""

import contextlib
import warnings
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from mcuplan.errors import ModelWarning, UsageError
from mcuplan.ir.graph import Graph, Operator, Tensor
from mcuplan.ir.grids import Grid
from mcuplan.ops.conversion import Dequantize, Quantize
from mcuplan.ops.scalings import has_one_scale
from mcuplan.options import Options
from mcuplan.passes.derived import retyped, transposed
from mcuplan.passes.rewriting import before_reshapes, reshape, writer_of_bytes
from mcuplan.passes.shuffles import inverse
from mcuplan.passes.transposes import cancel_transposes, transpose, transposed_bytes


def change_edges(graph: Graph, options: Options) -> Graph:
    if options.channels_last:
        before, graph = graph, _with_channels_last(graph)
        if graph is before:
            text = "--channels-last changes nothing: no input or output is transposed from or to channels-first"
            warnings.warn(text, ModelWarning, stacklevel=2)
    if options.input_type:
        graph = _with_input_type(graph, options.input_type)
    if options.output_type:
        graph = _with_output_type(graph, options.output_type)
    return graph


def helpful_edge_options(graph: Graph) -> dict[str, Any]:
    """The fields of Options that would drop a conversion from this prepared graph, with their values."""
    found: dict[str, Any] = {}
    if (changed := _with_channels_last(graph)) is not graph:
        found["channels_last"] = True
    for name, change in ("input_type", _with_input_type), ("output_type", _with_output_type):
        with contextlib.suppress(UsageError):
            if _float_edges(change(changed, "int8")) < _float_edges(changed):
                found[name] = "int8"
    return found


def _float_edges(graph: Graph) -> int:
    return sum(tensor.type == "float32" for tensor in (*graph.inputs, *graph.outputs))


def _with_channels_last(graph: Graph) -> Graph:
    """An edge is channels-first if moving its second axis to the end leaves less to transpose."""
    least = transposed_bytes(cancel_transposes(graph))
    edges = [(tensor, True) for tensor in graph.inputs] + [(tensor, False) for tensor in dict.fromkeys(graph.outputs)]
    for tensor, is_input in edges:
        if len(tensor.shape) < 3 or tensor.is_constant or not least:
            continue
        axes = (0, *range(2, len(tensor.shape)), 1)
        edge = transposed(tensor, axes)
        if is_input:
            trial = _before_input(graph, transpose(edge, inverse(axes), tensor))
        else:
            trial = _after_output(graph, transpose(tensor, axes, edge))
        if transposed_bytes(trial := cancel_transposes(trial)) < least:
            graph, least = trial, transposed_bytes(trial)
    return graph


def _with_input_type(graph: Graph, type: str) -> Graph:
    for tensor in graph.inputs:
        writers, quantizers = graph.writers(), (each for each in graph.operators if isinstance(each, Quantize))
        stored = [tensor, *(each.output for each in quantizers if before_reshapes(each.input, writers) is tensor)]
        if tensor.type != type and (edge := _in_8_bits(tensor, type, stored)):
            trial = _without_round_trips(_before_input(graph, _conversion(edge, tensor)), edge)
            # Floats that something else reads as well must stay as they are.
            if tensor.type != "float32" or tensor not in trial.writers():
                graph = trial
    if all(tensor.type != type for tensor in graph.inputs):
        raise UsageError(f"--input-type {type} needs an input that has 8 bits, or is read only by a QUANTIZE to 8 bits")
    return graph


def _with_output_type(graph: Graph, type: str) -> Graph:
    for tensor in dict.fromkeys(graph.outputs):
        writer = writer_of_bytes(tensor, graph.writers())
        stored = [tensor, writer.input] if isinstance(writer, Dequantize) else [tensor]
        if tensor.type != type and not tensor.is_constant and (edge := _in_8_bits(tensor, type, stored)):
            graph = _without_round_trips(_after_output(graph, _conversion(tensor, edge)), edge)
    if all(tensor.type != type for tensor in graph.outputs):
        raise UsageError(f"--output-type {type} needs an output that has 8 bits, or comes from a DEQUANTIZE of 8 bits")
    return graph


def _grid(tensor: Tensor) -> Grid | None:
    """The signed form of an 8-bit tensor's grid. Tensors on one grid can hold the same real values."""
    has_grid = tensor.type in ("int8", "uint8") and has_one_scale(tensor) and tensor.scale
    return Grid.of(tensor).as_type("int8") if has_grid else None


def _in_8_bits(tensor: Tensor, type: str, stored: Sequence[Tensor]) -> Tensor | None:
    """The edge in that type, on the first grid that any of `stored` has."""
    grid = next(filter(None, map(_grid, stored)), None)
    if grid is None or (tensor.type != "float32" and not _grid(tensor)):
        return None
    return retyped(tensor, type, grid.as_type(type).quantization)


def _conversion(source: Tensor, target: Tensor) -> Operator:
    if target.type == "float32":
        return Dequantize(kind="DEQUANTIZE", inputs=(source,), outputs=(target,))
    return Quantize(kind="QUANTIZE", inputs=(source,), outputs=(target,))


def _before_input(graph: Graph, operator: Operator) -> Graph:
    inputs = tuple(operator.input if tensor is operator.output else tensor for tensor in graph.inputs)
    return replace(graph, inputs=inputs, operators=(operator, *graph.operators))


def _after_output(graph: Graph, operator: Operator) -> Graph:
    outputs = tuple(operator.output if tensor is operator.input else tensor for tensor in graph.outputs)
    return replace(graph, outputs=outputs, operators=(*graph.operators, operator))


def _without_round_trips(graph: Graph, edge: Tensor) -> Graph:
    """Skips pairs of conversions, at that edge, that end on the grid from which they started."""
    writers = graph.writers()

    def direct(second: Operator) -> list[Operator]:
        first = writer_of_bytes(second.input, writers) if isinstance(second, Quantize) else None
        if not isinstance(first, Quantize | Dequantize) or edge not in (first.input, second.output):
            return [second]
        start, middle, end = first.input, first.output, second.output
        loses_nothing = middle.type == "float32" or _grid(middle) == _grid(edge)
        if not (loses_nothing and _grid(start) == _grid(end) == _grid(edge)):
            return [second]
        if start.type == end.type:
            return [reshape(start, end)]
        reshaped = Tensor(f"{start.name} reshaped", start.type, end.shape, start.quantization)
        return [reshape(start, reshaped), _conversion(reshaped, end)]

    return graph.rewritten(direct)
