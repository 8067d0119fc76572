"""Float operators in NumPy, for many samples at once.

Every array has a first axis of samples. Its length is 1 for a value that all samples share, such as a constant or a
loop's counter.
"""

import functools
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from mcuplan.ir.graph import OMITTED, Array, Operator, Tensor
from mcuplan.ops.activations import Gelu
from mcuplan.ops.concatenation import Joining
from mcuplan.ops.dense import BatchMatMul
from mcuplan.ops.elementwise import Elementwise
from mcuplan.ops.fourier import ComplexPart, Rfft2d
from mcuplan.ops.movement import Movement
from mcuplan.ops.normalization import L2Normalization
from mcuplan.ops.one_hot import OneHot
from mcuplan.ops.padding import Pad
from mcuplan.ops.pooling import PoolOperator
from mcuplan.ops.quantized import CLAMPS, Activation, Fused
from mcuplan.ops.reduction import UFUNCS, CumulativeSum, Position, StoredValueReduction
from mcuplan.ops.reshape import Reshaping
from mcuplan.ops.resize import ResizeBilinear
from mcuplan.ops.shapes import Filling
from mcuplan.ops.slices import UpdateSlice
from mcuplan.ops.softmax import LogSoftmax, Softmax
from mcuplan.ops.weighted import Weighted
from mcuplan.quantization.layers import has_filters, products, windows

Evaluation = Callable[[Any, Sequence[Array]], Array | list[Array]]
"""It takes an operator and the values of its inputs."""


def logistic(x: Array) -> Array:
    return np.asarray(0.5 + 0.5 * np.tanh(0.5 * x))


_GELU_POINTS = np.linspace(-6, 6, 4097)
_GELU_SHARES = np.array([math.erfc(-x / math.sqrt(2)) / 2 for x in _GELU_POINTS])
_QUICK: Mapping[str, Callable[..., Array]] = {"LOGISTIC": logistic, "TANH": np.tanh, "POW": np.power}
"""The operators' own formulas are exact to the last bit, which is slow, and POW has none."""


@functools.lru_cache(maxsize=4096)
def elementwise_function(operator: Elementwise) -> Callable[..., Array] | None:
    if isinstance(operator, Gelu) and not operator.approximate:
        return lambda x: x * np.interp(x, _GELU_POINTS, _GELU_SHARES)  # NumPy has no error function.
    return _QUICK.get(operator.kind) or operator.formula("tflm").evaluate


def evaluation_of(operator: Operator) -> Evaluation | None:
    """The function that computes the operator in NumPy, or None if there is none."""
    if any(tensor.quantization or tensor.variable for tensor in (*operator.inputs, *operator.outputs)):
        return None
    if has_filters(operator):
        return _filtered
    if isinstance(operator, Elementwise):
        return _mapped if elementwise_function(operator) else None
    found = next((evaluation for cls, evaluation in _BY_CLASS.items() if isinstance(operator, cls)), None)
    cannot_move = found is _moved and not isinstance(operator, Filling) and _lacks_evaluate(operator)
    return None if cannot_move else found


def activated(operator: Fused, values: Array) -> Array:
    """Applies the fused activation in place."""
    activation = operator.fused_activation_function
    return values if activation is Activation.NONE else np.clip(values, *CLAMPS[activation], out=values)


def moved_positions(operator: Movement) -> Sequence[int]:
    """The positions of the inputs whose elements can end up in the output."""
    match operator:
        case Joining():
            return range(len(operator.inputs))
        case UpdateSlice():
            return 0, 1
        case Pad():
            return (0,) if operator.inputs[2] is OMITTED else (0, 2)
        case OneHot():
            return 2, 3
    if operator.kind == "SCATTER_ND":
        return ()  # It adds the updates that meet, so it is more than a move.
    return [position for position, tensor in enumerate(operator.inputs) if tensor is operator.source][:1]


def _lacks_evaluate(operator: Any) -> bool:
    return type(operator).evaluate is Movement.evaluate


def _with_rank(values: Array, shape: Sequence[int], rank: int) -> Array:
    """Makes operands of different ranks broadcast behind the axis of samples."""
    return values.reshape(len(values), *(1,) * (rank - len(shape)), *shape)


def _mapped(operator: Elementwise, values: Sequence[Array]) -> Array:
    function, rank = elementwise_function(operator), len(operator.output.shape)
    assert function
    shapes = [t.shape for t in operator.inputs] if operator.kind == "POW" else operator.operand_shapes
    return function(*(_with_rank(each, shape, rank) for each, shape in zip(values, shapes, strict=False)))


def _filtered(layer: Weighted, values: Sequence[Array]) -> Array:
    input, weights, bias = (values[layer.inputs.index(t)] for t in (layer.input, layer.weights, layer.bias))
    sums = products(layer, input, weights[0])
    if layer.bias is not OMITTED:
        sums += bias.ravel()
    return activated(layer, sums)


def _multiplied(operator: BatchMatMul, values: Sequence[Array]) -> Array:
    left, right = (_with_rank(each, each.shape[1:], len(operator.output.shape)) for each in values)
    return np.asarray((left.mT if operator.adjoint_lhs else left) @ (right.mT if operator.adjoint_rhs else right))


def _pooled(pool: PoolOperator, values: Sequence[Array]) -> Array:
    def over_taps(function: np.ufunc, input: Array, padding: float = 0) -> Array:
        view = windows(pool, input, padding)
        return np.array(functools.reduce(function, (view[:, :, :, y, x] for y, x in np.ndindex(*pool.taps))))

    if pool.is_maximum:
        return activated(pool, over_taps(np.maximum, values[0], -np.inf))
    power = 2 if pool.kind == "L2_POOL_2D" else 1
    counts = over_taps(np.add, np.ones_like(values[0][:1]))[:1]
    return activated(pool, (over_taps(np.add, values[0] ** power) / counts) ** (1 / power))


def _reduced(operator: StoredValueReduction, values: Sequence[Array]) -> Array:
    axes = tuple(axis + 1 for axis in operator.axes)
    return np.asarray(
        values[0].mean(axes) if operator.kind == "MEAN" else UFUNCS[operator.kind].reduce(values[0], axes)
    )


def _summed_along(operator: CumulativeSum, values: Sequence[Array]) -> Array:
    axis = operator.axes[0] + 1
    flipped = (axis,) if operator.reverse else ()
    sums = np.flip(np.flip(values[0], flipped).cumsum(axis), flipped)
    return np.asarray(sums - values[0] if operator.exclusive else sums)


def _log_softmax(x: Array) -> Array:
    x = x - x.max(-1, keepdims=True)
    return np.asarray(x - np.log(np.exp(x).sum(-1, keepdims=True)))


def _interpolated(operator: ResizeBilinear, values: Sequence[Array]) -> Array:
    images = values[0]
    for axis in 1, 2:
        pairs, shares = operator.samples(operator.input.shape[axis], operator.output.shape[axis])
        first, second = (images.take(pairs[:, side], axis + 1) for side in (0, 1))
        images = first + (second - first) * shares.astype(np.float32).reshape(-1, *(1,) * (3 - axis))
    return images


def _on_constants(operator: Movement, values: Sequence[Array]) -> Sequence[Array]:
    """The outputs for one sample, from the operator's own code for constant inputs."""
    inputs = tuple(
        tensor if tensor is OMITTED else Tensor(tensor.name, each.dtype.name, tensor.shape, data=each)
        for tensor, each in zip(operator.inputs, map(np.asarray, values), strict=True)
    )
    known = replace(operator, inputs=inputs)
    if isinstance(known, Filling):
        return [np.full(known.output.shape, known.source.value.item())]
    return known.evaluate()


def _moved(operator: Movement, values: Sequence[Array]) -> list[Array]:
    """Where all samples move alike, it moves the elements' numbers once, and then gathers each sample by those."""
    samples, positions = max(map(len, values)), moved_positions(operator)
    if samples == 1 or any(len(each) > 1 for position, each in enumerate(values) if position not in positions):
        by_sample = [_on_constants(operator, [each[n % len(each)] for each in values]) for n in range(samples)]
        return [np.stack(each) for each in zip(*by_sample, strict=True)]
    numbers, count = [each[0] for each in values], 0
    sources = []
    if isinstance(operator, Pad) or operator.kind == "SPACE_TO_BATCH_ND":  # Their borders are element 0.
        sources, count = [np.zeros((samples, 1), operator.output.dtype)], 1
    for position in positions:
        size = numbers[position].size
        sources.append(np.broadcast_to(values[position].reshape(len(values[position]), size), (samples, size)))
        numbers[position] = np.arange(count, count + size).reshape(numbers[position].shape)
        count += size
    elements = np.concatenate(sources, axis=1) if len(sources) > 1 else sources[0]
    return [elements.take(each.ravel(), axis=1) for each in _on_constants(operator, numbers)]


_PARTS: Mapping[str, Callable[[Array], Array]] = {"COMPLEX_ABS": np.abs, "REAL": np.real, "IMAG": np.imag}
_BY_CLASS: Mapping[type[Operator], Evaluation] = {
    Reshaping: lambda _, values: values[0],
    ResizeBilinear: _interpolated,
    Movement: _moved,
    BatchMatMul: _multiplied,
    PoolOperator: _pooled,
    StoredValueReduction: _reduced,
    CumulativeSum: _summed_along,
    Position: lambda op, values: (np.argmax if op.kind == "ARG_MAX" else np.argmin)(values[0], op.axes[0] + 1),
    Softmax: lambda op, values: np.exp(_log_softmax(values[0] * op.beta)),
    LogSoftmax: lambda _, values: _log_softmax(values[0]),
    L2Normalization: lambda _, values: values[0] / np.linalg.norm(values[0], axis=-1, keepdims=True).clip(1e-6),
    Rfft2d: lambda op, values: np.fft.rfft2(values[0], op.lengths),
    ComplexPart: lambda op, values: _PARTS[op.kind](values[0]),
}
"""The first class that fits counts. A result may have any shape that holds each sample's elements in order."""
