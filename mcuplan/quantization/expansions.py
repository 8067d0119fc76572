"""Spells out float operators that have no integer form, or a poor one, in operators that have a good one."""

import functools
import math
from collections.abc import Mapping, Set
from typing import Any

import numpy as np

from mcuplan.ir.graph import OMITTED, Graph, Operator, Tensor, constant
from mcuplan.ir.grids import Span
from mcuplan.ops.arithmetic import AddN, Div, Power, SquaredDifference
from mcuplan.ops.composer import Composer
from mcuplan.ops.conversion import Cast
from mcuplan.ops.dense import BatchMatMul, FullyConnected
from mcuplan.ops.fusions import of_unit_power
from mcuplan.ops.gather import Gather
from mcuplan.ops.gru import Gru
from mcuplan.ops.lstm import Lstm
from mcuplan.ops.normalization import InstanceNorm, RmsNorm
from mcuplan.ops.pooling import PoolOperator
from mcuplan.ops.quantized import Activation
from mcuplan.ops.reduction import Extreme
from mcuplan.ops.shapes import Fill
from mcuplan.ops.svdf import Svdf
from mcuplan.ops.windows import Padding
from mcuplan.passes.rewriting import Writers
from mcuplan.quantization.recurrences import gru_loop, lstm_loop, svdf_parts


def expanded(graph: Graph, spans: Mapping[Tensor, Span], wide_kinds: Set[str]) -> Graph:
    """`spans` tell which divisors are positive. Operators of `wide_kinds` need 16 bits, and have a form only for 8."""
    writers = graph.writers()

    def parts(operator: Operator) -> list[Operator]:
        new = Composer(operator)
        if operator.outputs and operator.output.type == "float32":
            _expand_arithmetic(operator, new, writers, spans)
            _expand_layer(operator, new)
            if operator.kind in wide_kinds:
                _expand_8_bit_form(operator, new)
        return new.operators

    return graph.rewritten(parts)


def _expand_arithmetic(operator: Operator, new: Composer, writers: Writers, spans: Mapping[Tensor, Span]) -> None:
    x, result = operator.inputs[0] if operator.inputs else OMITTED, operator.output
    match operator:
        case _ if operator.kind in ("SQUARE", "NEG"):
            new.add("MUL", x, x if operator.kind == "SQUARE" else -1.0, into=result)
        case _ if operator.kind == "ZEROS_LIKE":  # Its integer form stores 0 and not the zero point.
            new.add("FILL", result.shape, 0.0, into=result)
        case Cast() if x.type == "bool":
            new.add("SELECT_V2", x, 1.0, 0.0, into=result)
        case Cast() if x.type == "float32":
            new.add("RESHAPE", x, result.shape, into=result)
        case SquaredDifference():  # It has no 16-bit form, which a square needs most.
            difference = new.add("SUB", *operator.inputs)
            new.add("MUL", difference, difference, into=result)
        case AddN(inputs=[*others, last]) if others:
            new.add("ADD", functools.reduce(functools.partial(new.add, "ADD"), others), last, into=result)
        case Power(inputs=[_, exponent]) if exponent.is_constant and exponent.count == 1 and x.shape == result.shape:
            if (power := exponent.value.item()) in (0.5, -0.5):
                new.add("SQRT" if power > 0 else "RSQRT", x, into=result)
            elif power in (2, 3, 4):
                lower = functools.reduce(functools.partial(new.add, "MUL"), [x] * (int(power) - 1))
                new.add("MUL", lower, x, into=result)
        case Div(inputs=[_, divisor]) if factor := _reciprocal(divisor, new, writers, spans):
            new.add("MUL", x, factor, into=result, fused_activation_function=operator.fused_activation_function)


def _reciprocal(divisor: Tensor, new: Composer, writers: Writers, spans: Mapping[Tensor, Span]) -> Tensor | None:
    if divisor.is_constant:
        return constant(divisor.name, np.asarray(1 / divisor.value)) if divisor.value.all() else None
    if (writer := writers.get(divisor)) and writer.kind == "SQRT":
        return new.add("RSQRT", writer.input)
    if divisor in spans and spans[divisor].low >= 0:
        root = new.add("RSQRT", divisor)
        return new.add("MUL", root, root)
    return None


def _expand_layer(operator: Operator, new: Composer) -> None:
    match operator:
        case BatchMatMul(inputs=[x, matrix]) if operator.has_one_filter:  # Only a dense layer has scales per channel.
            weights = matrix.value.reshape(matrix.shape[-2:])
            weights = weights if operator.adjoint_rhs else np.ascontiguousarray(weights.T)
            rows = new.add("FULLY_CONNECTED", x, constant(matrix.name, weights), keep_num_dims=True)
            new.add("RESHAPE", rows, operator.output.shape, into=operator.output)
        case FullyConnected(inputs=[x, matrix, bias]) if not (matrix.is_constant and bias.is_constant):
            # Integer weights must be symmetric and the bias must match them, but a matrix product takes any grids.
            rows = new.add("RESHAPE", x, (x.count // matrix.shape[1], matrix.shape[1]))
            sums = new.add("BATCH_MATMUL", rows, matrix, adjoint_rhs=True)
            activation = operator.fused_activation_function
            if bias is not OMITTED or activation is not Activation.NONE:
                sums = new.add("ADD", sums, 0.0 if bias is OMITTED else bias, fused_activation_function=activation)
            new.add("RESHAPE", sums, operator.output.shape, into=operator.output)
        case PoolOperator() if _is_global_average(operator):
            # A mean may have a finer grid than its input, and a pool may not.
            new.add("MEAN", operator.input, (1, 2), into=operator.output, keep_dims=True)
        case RmsNorm(inputs=[x, gamma]):
            scaled = of_unit_power(new, x, [len(x.shape) - 1], operator.epsilon)
            new.add("MUL", scaled, new.add("RESHAPE", gamma, (gamma.count,)), into=operator.output)
        case InstanceNorm(inputs=[x, *factors]):
            axes, ones = ([1, 2], ()) if len(x.shape) == 4 else ([2], (1,))
            gamma, beta = (new.add("RESHAPE", each, (each.count, *ones)) for each in factors)
            centred = new.add("SUB", x, new.add("MEAN", x, axes, keep_dims=True))
            scaled = new.add("MUL", of_unit_power(new, centred, axes, operator.epsilon), gamma)
            activation = operator.fused_activation_function
            new.add("ADD", scaled, beta, into=operator.output, fused_activation_function=activation)
        case Gru():
            gru_loop(operator, new)
        case Svdf():
            svdf_parts(operator, new)


def _is_global_average(pool: PoolOperator) -> bool:
    sees_all = all(axis.output == 1 and axis.taps - axis.padding >= axis.input for axis in pool.axes())
    return pool.kind == "AVERAGE_POOL_2D" and sees_all and pool.fused_activation_function is Activation.NONE


def _expand_8_bit_form(operator: Operator, new: Composer) -> None:
    if operator.kind == "HARD_SWISH":
        gate = new.add("ADD", operator.input, 3.0, fused_activation_function=Activation.RELU6)
        new.add("MUL", new.add("MUL", operator.input, gate), 1 / 6, into=operator.output)
    elif isinstance(operator, Fill):
        new.add("BROADCAST_TO", new.add("RESHAPE", operator.source, (1,)), operator.output.shape, into=operator.output)
    elif isinstance(operator, Extreme):
        _extreme_by_pools(operator, new)
    elif isinstance(operator, Gather) and not operator.indices.shape:
        axis, shape, index = operator.layout()[1].start, operator.input.shape, operator.indices
        start = [index if n == axis else constant("zero", np.zeros((), index.dtype)) for n in range(len(shape))]
        size = constant("size", np.array([*shape[:axis], 1, *shape[axis + 1 :]], index.dtype))
        item = new.add("SLICE", operator.input, new.add("PACK", *start), size)
        new.add("RESHAPE", item, operator.output.shape, into=operator.output)
    elif isinstance(operator, Lstm):
        lstm_loop(operator, new)


def _extreme_by_pools(extreme: Extreme, new: Composer) -> None:
    is_minimum, x, shape = extreme.kind == "REDUCE_MIN", extreme.input, list(extreme.input.shape)
    x = new.add("MUL", x, -1.0) if is_minimum else x
    for axis in extreme.axes:
        image = new.add("RESHAPE", x, (1, math.prod(shape[:axis]), shape[axis], math.prod(shape[axis + 1 :])))
        window: dict[str, Any] = {"filter_height": 1, "filter_width": shape[axis], "stride_h": 1, "stride_w": 1}
        x, shape[axis] = new.add("MAX_POOL_2D", image, padding=Padding.VALID, **window), 1
    new.add("RESHAPE", new.add("MUL", x, -1.0) if is_minimum else x, extreme.output.shape, into=extreme.output)
