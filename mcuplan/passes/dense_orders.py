"""Moves a transpose next to a dense layer into the layer's weights, if it stays within each of the layer's vectors."""

from dataclasses import replace
from functools import partial
from typing import TypeGuard

import numpy as np

from mcuplan.ir.graph import OMITTED, Array, Graph, Operator, Tensor
from mcuplan.ops.dense import FullyConnected
from mcuplan.ops.rearrange import Transpose
from mcuplan.ops.reshape import Reshaping
from mcuplan.passes.derived import reshaped
from mcuplan.passes.rewriting import Writers, private_tensors, reshape, with_values, writer_of_bytes
from mcuplan.passes.shuffles import Shuffle


def absorbs(operator: Operator | None, shuffle: Shuffle) -> TypeGuard[FullyConnected]:
    """Whether it is a dense layer that can read its input as it is before this shuffle."""
    return (
        _has_fixed_weights(operator) and not operator.keeps_last_bit and bool(shuffle.within(operator.weights.shape[1]))
    )


def absorb_transposes(graph: Graph) -> Graph:
    graph = graph.rewritten(partial(_reading_before_transpose, writers=graph.writers()))
    return graph.rewritten(partial(_written_transposed, writers=graph.writers(), private=private_tensors(graph)))


def _has_fixed_weights(operator: Operator | None) -> TypeGuard[FullyConnected]:
    return isinstance(operator, FullyConnected) and operator.weights.is_constant and not operator.is_stateful


def _sources(transpose: Operator | None, length: int) -> Array | None:
    """For each place in a transposed vector of this length, the place that its element came from."""
    if not isinstance(transpose, Transpose) or transpose.is_stateful or not transpose.input.count:
        return None
    view = Shuffle.of(transpose.input.shape, transpose.axes).within(length)
    return view.take(np.arange(length)) if view else None


def _reading_before_transpose(dense: Operator, writers: Writers) -> list[Operator]:
    """What replaces a dense layer that reads a transpose, such as a flattened image that had its channels first."""
    if not _has_fixed_weights(dense) or dense.keeps_last_bit:  # The sums are added up in another order.
        return []
    before = writer_of_bytes(dense.input, writers)
    if before is None or (sources := _sources(before, dense.weights.shape[1])) is None:
        return []
    input = Tensor(dense.input.name, dense.input.type, dense.input.shape, dense.input.quantization)
    weights = with_values(dense.weights, dense.weights.value[:, np.argsort(sources)], dense.weights.quantization)
    return [reshape(before.input, input), replace(dense, inputs=(input, weights, *dense.inputs[2:]))]


def _written_transposed(transpose: Operator, writers: Writers, private: set[Tensor]) -> list[Operator]:
    """What replaces a transpose that is the only reader of a dense layer, as at the start of a decoder."""
    if not isinstance(transpose, Transpose):
        return []
    tensor = transpose.input
    while tensor in private and isinstance(writers.get(tensor), Reshaping):
        tensor = writers[tensor].input
    dense = writers.get(tensor)
    if not (tensor in private and _has_fixed_weights(dense) and dense.bias.is_constant):
        return []
    if (sources := _sources(transpose, dense.weights.shape[0])) is None:
        return []
    output = replace(reshaped(transpose.output, tensor.shape), quantization=tensor.quantization)
    inputs = dense.input, _rows(dense.weights, sources), _rows(dense.bias, sources)
    return [replace(dense, inputs=inputs, outputs=(output,)), reshape(output, transpose.output, transpose)]


def _rows(tensor: Tensor, indices: Array) -> Tensor:
    """Weights or a bias, with the output channels in another order."""
    if tensor is OMITTED:
        return tensor
    q = tensor.quantization
    if q and len(q.scales) > 1:
        q = replace(q, scales=tuple(q.scales[i] for i in indices), zero_points=tuple(q.zero_points[i] for i in indices))
    return with_values(tensor, tensor.value.reshape(len(indices), -1)[indices].reshape(tensor.shape), q)
