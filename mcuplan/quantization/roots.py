"""Takes a reciprocal square root in stages, where its argument varies too widely for an integer RSQRT.

The runtimes draw straight lines between a few hundred points of the function, which is far off near zero. A
normalisation meets that whenever some rows are much quieter than others. But for any f above 0,

    rsqrt(v) = f * rsqrt(v * f * f).

A stage takes f = rsqrt(v + floor), where the floor keeps it clear of zero. That leaves v * f * f in a range which is
many times narrower. The error of f does no harm, since the next root makes up for it.
"""

import functools
import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from mcuplan.ir.graph import Array, Graph, Operator, Tensor, everywhere
from mcuplan.ir.grids import Span
from mcuplan.ops.composer import Composer
from mcuplan.ops.quantized import Activation
from mcuplan.passes.rewriting import Writers
from mcuplan.quantization.simulation import Examples, Hooks, Simulation

_NARROWING = 48
"""One root is accurate down to this fraction of its largest argument, and each stage narrows the range by as much."""
_MOST_STAGES = 3
_QUIET_SHARE = 0.02
"""This share of the arguments may lie below the range that the stages are made for."""


class _Power(NamedTuple):
    """An argument that is the mean or the sum of the squares of `values`, plus `epsilon`."""

    values: Tensor
    reduction: Operator
    epsilon: float


def with_staged_roots(graph: Graph, examples: Examples) -> Graph:
    arguments = {each.input for each in graph.walk() if each.kind == "RSQRT"}
    spans: dict[Tensor, Span] = {}

    def watch(writer: Operator | None, tensor: Tensor, values: Array) -> None:
        if tensor in arguments and (positive := values[(values > 0) & np.isfinite(values)]).size:
            span = Span(float(np.quantile(positive, _QUIET_SHARE)), float(positive.max()))
            spans[tensor] = Span.around([span, spans.get(tensor, span)])

    if arguments:
        Simulation(graph, examples, Hooks(watch=watch)).finish()
    wide = {tensor: span for tensor, span in spans.items() if span.high > _NARROWING * span.low}
    return everywhere(functools.partial(_in_stages, spans=wide), graph) if wide else graph


def _in_stages(graph: Graph, spans: dict[Tensor, Span]) -> Graph:
    writers = graph.writers()
    # Values that the stages have already scaled need only the last root, which has a narrow range too.
    finer_operands: dict[frozenset[Tensor], tuple[Tensor, ...]] = {}

    def staged(operator: Operator) -> list[Operator]:
        new = Composer(operator)
        if operator.kind == "MUL" and (operands := finer_operands.get(frozenset(operator.inputs))):
            return [replace(operator, inputs=operands)]
        if operator.kind == "RSQRT" and operator.input in spans:
            power = _as_power(operator.input, writers)
            scaled, last_root = _add_stages(operator, spans[operator.input], power, new)
            if power and scaled:
                finer_operands[frozenset((power.values, operator.output))] = scaled, last_root
        return new.operators

    return graph.rewritten(staged)


def _add_stages(root: Operator, span: Span, power: _Power | None, new: Composer) -> tuple[Tensor | None, Tensor]:
    """Returns the power's values after all stages, and the last root.

    Small squares are lost in 16 bits, so each stage squares the scaled values anew, where it knows them.
    """
    stages = min(_MOST_STAGES, math.ceil(math.log(span.high / span.low, _NARROWING)) - 1)
    argument, largest, values, factor = root.input, span.high, power.values if power else None, None
    for _ in range(max(1, stages)):
        step = new.add("RSQRT", new.add("ADD", argument, largest / _NARROWING))
        factor, largest = new.add("MUL", factor, step) if factor else step, 1.0
        if power and values:
            values = new.add("MUL", values, step)
            axes = replace(power.reduction.inputs[1])
            squares = new.add(power.reduction.kind, new.add("MUL", values, values), axes, keep_dims=True)
            epsilon = new.add("MUL", new.add("MUL", factor, power.epsilon), factor)
            argument = new.add("ADD", squares, epsilon, fused_activation_function=Activation.RELU)
        else:
            argument = new.add("MUL", new.add("MUL", argument, step), step)
    assert factor
    last_root = new.add("RSQRT", argument)
    new.add("MUL", factor, last_root, into=root.output)
    return values, last_root


def _as_power(argument: Tensor, writers: Writers) -> _Power | None:
    epsilon, reduction = 0.0, writers.get(argument)
    if reduction and reduction.kind == "ADD":
        total, addend = sorted(reduction.inputs, key=lambda each: each.is_constant)
        if not (addend.is_constant and addend.count == 1):
            return None
        epsilon, reduction = float(addend.value.item()), writers.get(total)
    if not (reduction and reduction.kind in ("MEAN", "SUM") and len(argument.shape) == len(reduction.input.shape)):
        return None
    square = writers.get(reduction.input)
    if square and square.kind == "MUL" and square.inputs[0] is square.inputs[1]:
        return _Power(square.input, reduction, epsilon) if reduction.output.shape == argument.shape else None
    return None
