"""Finds the span of values that each float tensor's grid has to hold."""

import math

import numpy as np

from mcuplan.ir.graph import Array, Graph, Operator, Tensor
from mcuplan.ir.grids import Span
from mcuplan.ops.quantized import CLAMPS, Activation, Fused
from mcuplan.ops.softmax import Softmax
from mcuplan.quantization import rules
from mcuplan.quantization.layers import has_filters
from mcuplan.quantization.scores import telling_bounds
from mcuplan.quantization.simulation import Examples, Hooks, Simulation

SATURATING = {"LOGISTIC": Span(-9, 9), "TANH": Span(-4.5, 4.5), "RELU": Span(0, math.inf), "RELU6": Span(0, 6)}
"""These give the same result if their input is clipped to that span."""
_LEAST_OF_AN_EXPONENT = Span(0, 1e-3)
"""The runtimes abort on a softmax or a sigmoid whose input has much finer steps than this gives."""
_LONGEST_TAIL = 2.5
_GREATEST_GAIN = 2**13
"""The runtimes abort or overflow where a result's steps are very much finer than those of its operands."""


def measure_spans(graph: Graph, examples: Examples, *, has_tails: bool = False) -> dict[Tensor, Span]:
    """The span of each float tensor that the examples reach. Nothing is clipped that could change their results."""
    spans: dict[Tensor, Span] = {}
    readers = {t: each for inner in graphs_in(graph) for t, each in inner.readers().items() if t not in inner.outputs}

    def watch(writer: Operator | None, tensor: Tensor, values: Array) -> None:
        if tensor.type != "float32":
            return
        span = Span.of(values)
        if has_tails and not (writer and (rules.keeps_grid(writer) or writer.kind in rules.FIXED_GRIDS)):
            bounds = CLAMPS[writer.fused_activation_function if isinstance(writer, Fused) else Activation.NONE]
            span = _with_tails(span, values).within(*bounds)
        match readers.get(tensor):
            case [Softmax(beta=beta)] if beta and values.size:
                floors, ceilings = telling_bounds(values, beta)
                span = span.within(float(floors.min()), float(ceilings.max()))
            case [reader] if reader.kind in SATURATING:
                span = span.within(*SATURATING[reader.kind])
        if any(reader.kind in ("SOFTMAX", "LOG_SOFTMAX", "LOGISTIC", "TANH") for reader in readers.get(tensor, ())):
            span = Span.around([span, _LEAST_OF_AN_EXPONENT])
        spans[tensor] = Span.around([span, spans.get(tensor, span)])

    Simulation(graph, examples, Hooks(watch=watch)).finish()
    inputs = [tensor for tensor in graph.inputs if tensor in spans]
    spans |= {tensor: span for tensor in inputs if (span := _of_own_steps(examples.values[tensor]))}
    spans |= {tensor: Span(-1, 1) for tensor in inputs if not spans[tensor].width}
    for operator in graph.walk():
        if operator.outputs and (span := spans.get(operator.output)) and not rules.keeps_grid(operator):
            least = _reach(operator, spans) / _GREATEST_GAIN
            spans[operator.output] = Span(span.low, max(span.high, span.low + least))
    return spans


def graphs_in(graph: Graph) -> list[Graph]:
    return [graph, *(inner for operator in graph.walk() for inner in operator.subgraphs)]


def _reach(operator: Operator, spans: dict[Tensor, Span]) -> float:
    """How wide a span one term of its result could have, going by its operands alone."""
    operands = (operator.input, operator.weights) if has_filters(operator) else operator.inputs
    widths = [
        (Span.of(t.value) if t.is_constant else spans.get(t, Span(0, 0))).width for t in operands if t.type == "float32"
    ]
    if has_filters(operator) or operator.kind in ("MUL", "BATCH_MATMUL"):
        return math.prod(widths)
    return max(widths) if operator.kind in ("ADD", "SUB", "RELU", "LEAKY_RELU") else 0


def _of_own_steps(values: Array) -> Span | None:
    """The span whose 8-bit grid holds the values exactly, if they have one. Pixels and sensor readings often do."""
    levels = np.unique(np.append(values, 0).astype(np.float64))
    if not 2 < len(levels) <= 256:
        return None
    width = levels[-1] - levels[0]
    count = round(width / np.diff(levels).min())
    step = width / count
    if count > 255 or np.abs(levels / step - np.rint(levels / step)).max() > 0.01:
        return None
    low = levels[0] - step * ((255 - count) // 2) if levels[0] else 0
    return Span(float(low), float(low + 255 * step))


def _with_tails(span: Span, values: Array) -> Span:
    """Makes room for the extremes that new samples will bring, as far as that costs less than clipping them.

    Say that the samples' extremes fall off exponentially, over a length t. A margin of m * t then leaves each of the n
    values a clipping noise of 2 t^2 exp(-m) / n, while the rounding noise is (width + m t)^2 / (12 * 255^2). Their sum
    is least near exp(m) = 12 * 255^2 * t / (width * n). So small tensors get a margin, and large ones get none.
    """
    if len(values) < 10 or not span.width:
        return span
    by_sample = values.reshape(len(values), -1)

    def margin(extremes: Array, most: float) -> float:
        highest = np.sort(np.nan_to_num(extremes).clip(0, most))[-len(extremes) // 10 - 1 :]
        length = float(highest[1:].mean() - highest[0])
        return length * min(math.log(max(12 * 255**2 * length / (span.width * values.size), 1)), _LONGEST_TAIL)

    return Span(span.low - margin(-by_sample.min(1), -span.low), span.high + margin(by_sample.max(1), span.high))
