"""Rewrites a float graph into one that computes the same, and in which every operator is ready to be quantised."""

from collections.abc import Callable, Mapping, Set
from dataclasses import replace

import numpy as np

from mcuplan.ir.graph import OMITTED, Array, Graph, Operator, Tensor, constant, everywhere
from mcuplan.ir.grids import Span
from mcuplan.ops.control import While
from mcuplan.ops.gather import EmbeddingLookup
from mcuplan.ops.lstm import Lstm
from mcuplan.ops.movement import Movement
from mcuplan.ops.quantized import Activation, Fused
from mcuplan.ops.softmax import Softmax
from mcuplan.ops.weighted import Weighted
from mcuplan.passes import tidy
from mcuplan.quantization.expansions import expanded
from mcuplan.quantization.layers import has_filters, weights_of
from mcuplan.quantization.scores import softmax_reach
from mcuplan.quantization.simulation import Examples, Hooks, Simulation

_MASK = -5e3
"""A constant below this, on its way to a softmax, only stands for "never". Exporters write -10,000 or less."""
_PASSING_MASKS = "ADD", "MUL", "SELECT", "SELECT_V2"


def plain_float(graph: Graph) -> Graph:
    """Undoes what converters do to weights, and folds what can be folded into the layers."""
    return tidy(_with_each(_without_constant_arguments, _with_each(_with_float_weights, graph)))


def prepared(graph: Graph, spans: Mapping[Tensor, Span], wide_kinds: Set[str]) -> Graph:
    """It may be applied again, once more is known. The arguments are those of `expanded`."""
    graph = everywhere(lambda each: _folded(expanded(each, spans, wide_kinds)), graph)
    return _with_each(_with_own_constants, everywhere(_without_negative_roots, tidy(graph)))


def _with_each(rewrite: Callable[[Operator], Operator], graph: Graph) -> Graph:
    return everywhere(lambda each: each.with_each(rewrite), graph)


def _with_float_weights(operator: Operator) -> Operator:
    """A hybrid operator has int8 weights and float activations."""
    if operator.variant != "hybrid" or not isinstance(operator, Weighted | Lstm | EmbeddingLookup):
        return operator
    axis = operator.channel_axis if isinstance(operator, Weighted) else 0

    def in_float(weights: Tensor) -> Tensor:
        assert weights.quantization
        scales = np.reshape(weights.quantization.scales, (-1, *(1,) * (len(weights.shape) - 1 - axis)))
        return constant(weights.name, (weights.value.view(np.int8) * scales).astype(np.float32))

    return operator.substituted({t: in_float(t) for t in operator.inputs if t.is_constant and t.quantization})


def _without_constant_arguments(loop: Operator) -> Operator:
    """Converters pass weights to a loop as variables that never change. Its body can hold them itself."""
    if not isinstance(loop, While):
        return loop
    return loop.keeping([n for n, each in enumerate(loop.inputs) if not (each.is_constant and loop.is_invariant(n))])


def _folded(graph: Graph) -> Graph:
    """Expansions reshape and pack constants, which later steps should see as constants."""
    known: dict[Tensor, Tensor] = {}
    for operator in graph.operators:
        if operator.kind in ("RESHAPE", "PACK"):
            known |= operator.substituted(known).folded()
    operators = tuple(each for each in graph.operators if known.keys().isdisjoint(each.outputs))
    return replace(graph, operators=operators).substituted(known)


def _without_negative_roots(graph: Graph) -> Graph:
    """Rounding can take a variance just below zero, and the runtimes stop at the root of that."""
    readers = graph.readers()

    def clamped(operator: Operator) -> Operator:
        if not isinstance(operator, Fused) or operator.fused_activation_function is not Activation.NONE:
            return operator
        is_radicand = {each.kind for each in readers.get(operator.output, ())} in ({"RSQRT"}, {"SQRT"})
        can_clamp = operator.kind in ("ADD", "SUB") and operator.output not in graph.outputs
        return replace(operator, fused_activation_function=Activation.RELU) if is_radicand and can_clamp else operator

    return graph.with_each(clamped)


def _with_own_constants(operator: Operator) -> Operator:
    """Each use of a constant may need another grid, and each layer a bias to correct. Weights stay shared."""
    inputs = [
        replace(t) if t.is_constant and t is not OMITTED and t not in weights_of(operator) else t
        for t in operator.inputs
    ]
    if has_filters(operator):
        channels, bias = operator.weights.shape[operator.channel_axis], operator.bias
        values = np.zeros(channels, np.float32) if bias is OMITTED else bias.value.ravel()
        inputs[-1] = constant(f"{operator.output.name}/bias", values)
    return replace(operator, inputs=tuple(inputs))


def with_gentle_masks(graph: Graph, examples: Examples) -> Graph:
    """Attention hides scores by adding a huge negative number, which no grid could hold beside the real scores.

    That number is raised until it lies just far enough below them.
    """
    masks = {each.input: _masks_of(each.input, graph) for each in graph.operators if isinstance(each, Softmax)}
    floors: dict[Tensor, float] = {}

    def watch(writer: Operator | None, tensor: Tensor, values: Array) -> None:
        for mask in masks.get(tensor, ()):
            low, high = Span.of(values[values > _MASK])
            # Hidden scores were never seen, and may be higher than the others.
            floor = -1.5 * (high - low) - softmax_reach(tensor.shape[-1])
            floors[mask] = min(floor, floors.get(mask, 0))

    if any(masks.values()):
        Simulation(graph, examples, Hooks(watch=watch)).finish()
    gentle = {mask: np.where(mask.value < _MASK, floor, mask.value) for mask, floor in floors.items()}
    return graph.substituted({mask: constant(mask.name, each.astype(np.float32)) for mask, each in gentle.items()})


def _masks_of(scores: Tensor, graph: Graph) -> list[Tensor]:
    writers = graph.writers()

    def search(tensor: Tensor, depth: int) -> list[Tensor]:
        if tensor.is_constant:
            return [tensor] if tensor.type == "float32" and tensor.value.min(initial=0) < _MASK else []
        writer = writers.get(tensor)
        if not (writer and depth and (isinstance(writer, Movement) or writer.kind in _PASSING_MASKS)):
            return []
        return [mask for operand in writer.inputs for mask in search(operand, depth - 1)]

    return search(scores, depth=6)
