"""Removes the TRANSPOSEs that converters leave around channels-first operators.

Two in a row become one or none, and one in front of a dense layer goes into its weights. Operators that work in any
order of axes, such as adds, pads and reductions, are run in another order where that brings transposes together.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from mcuplan.ir.graph import Graph, Operator, Origin, Shape, Tensor, constant
from mcuplan.ops.concatenation import Concatenation
from mcuplan.ops.dense import FullyConnected
from mcuplan.ops.padding import Bordering
from mcuplan.ops.rearrange import Transpose
from mcuplan.ops.reduction import PlainReduction
from mcuplan.ops.reshape import Reshaping
from mcuplan.passes.derived import transposed
from mcuplan.passes.rewriting import Writers, connected, is_plain_elementwise, private_tensors, reshape, writer_of_bytes

Axes = tuple[int, ...]


def cancel_transposes(graph: Graph) -> Graph:
    """A region is a connected group of operators that work in any order of axes.

    This tries other orders for each region, and keeps the one with which the graph transposes the fewest bytes.
    """
    before = None
    while (size := transposed_bytes(graph)) and size != before:
        before, graph = size, _simplified(graph)
        for region in connected(map(_order_free_operands, graph.operators)):
            trials = (_reordered(graph, region, axes) for axes in _orders_around(graph, set(region)))
            graph = min([graph, *(_simplified(trial) for trial in trials if trial)], key=transposed_bytes)
    return graph


def transposed_bytes(graph: Graph) -> int:
    return sum(operator.output.bytes for operator in graph.operators if isinstance(operator, Transpose))


def transpose(source: Tensor, axes: Sequence[int], target: Tensor, origin: Origin | None = None) -> Transpose:
    return Transpose(kind="TRANSPOSE", inputs=(source, _integers("axes", axes)), outputs=(target,), origin=origin)


def inverse(axes: Sequence[int]) -> Axes:
    return tuple(np.argsort(axes).tolist())


def _integers(name: str, values: object) -> Tensor:
    return constant(name, np.array(values, np.int32))


def _simplified(graph: Graph) -> Graph:
    writers: dict[Tensor, Operator] = {}
    operators: list[Operator] = []
    private = private_tensors(graph)
    for operator in graph.operators:
        made = [operator]
        if isinstance(operator, Transpose):
            made = [_merged(operator, writers)]
        elif isinstance(operator, FullyConnected) and not operator.keeps_last_bit:
            made = _with_reordered_weights(operator, writers, private) or made
        operators += made
        writers |= {tensor: each for each in made for tensor in each.outputs}
    return replace(graph, operators=tuple(operators)).without_dead_code()


def _merged(last: Transpose, writers: Writers) -> Operator:
    """What replaces `last`: a reshape if it moves nothing or undoes the transpose before it, or one in place of two."""
    moves = _among_long_axes(last)
    if moves == sorted(moves):
        return reshape(last.input, last.output, last)
    first = writer_of_bytes(last.input, writers)
    if not isinstance(first, Transpose) or first.is_stateful:
        return last
    if _long(first.output.shape) == _long(last.input.shape) and tuple(moves) == inverse(_among_long_axes(first)):
        return reshape(first.input, last.output, last)
    if first.output.shape == last.input.shape:
        return transpose(first.input, [first.axes[axis] for axis in last.axes], last.output, last.origin)
    return last


def _long(shape: Shape) -> Shape:
    return tuple(size for size in shape if size != 1)


def _among_long_axes(operator: Transpose) -> list[int]:
    """Its permutation, once the axes of length 1 are left out."""
    moved = [axis for axis in operator.axes if operator.input.shape[axis] != 1]
    return [sorted(moved).index(axis) for axis in moved]


def _with_reordered_weights(dense: FullyConnected, writers: Writers, private: set[Tensor]) -> list[Operator]:
    """What replaces a dense layer, if it is the only reader of a transpose that stays within each input vector."""
    tensor = dense.input
    while tensor in private and isinstance(writers.get(tensor), Reshaping):
        tensor = writers[tensor].input
    before = writers.get(tensor)
    if not (isinstance(before, Transpose) and tensor in private and dense.weights.is_constant) or before.is_stateful:
        return []
    depth = dense.weights.shape[1]
    # For each input vector, where its elements lay before the transpose. All vectors must be shuffled in the same way.
    places = np.arange(tensor.count).reshape(before.input.shape).transpose(before.axes).reshape(-1, depth)
    if not tensor.count or not np.array_equal(places, places[0] % depth + depth * np.arange(len(places))[:, None]):
        return []
    input = Tensor(dense.input.name, dense.input.type, dense.input.shape, dense.input.quantization)
    weights = constant(dense.weights.name, dense.weights.value[:, np.argsort(places[0])], dense.weights.quantization)
    return [reshape(before.input, input), replace(dense, inputs=(input, weights, *dense.inputs[2:]))]


def _order_free_operands(operator: Operator) -> Sequence[Tensor]:
    """If it can work with its axes in any order, the computed tensors that must then be in that order too."""
    if operator.is_stateful:
        return []
    if is_plain_elementwise(operator) or isinstance(operator, Concatenation):
        rank = len(operator.output.shape)
        computed = [tensor for tensor in operator.inputs if not tensor.is_constant]
        return [*computed, operator.output] if all(len(tensor.shape) == rank for tensor in computed) else []
    if isinstance(operator, Bordering) and not operator.input.is_constant:
        return [operator.input, operator.output]
    # A quantised product is rounded after each factor, and a float sum after each term, so their order counts.
    is_ordered = operator.kind == "REDUCE_PROD" or operator.keeps_last_bit
    if isinstance(operator, PlainReduction) and not is_ordered and not operator.input.is_constant:
        return [operator.input, operator.output] if operator.keep_dims else [operator.input]
    return []


def _orders_around(graph: Graph, region: set[Tensor]) -> list[Axes]:
    """The orders in which the tensors of a region would cancel a transpose that leads into it or out of it."""
    transposes = [operator for operator in graph.operators if isinstance(operator, Transpose)]
    orders = [inverse(each.axes) for each in transposes if each.output in region]
    orders += [tuple(each.axes) for each in transposes if each.input in region]
    return list(dict.fromkeys(orders))


def _reordered(graph: Graph, region: Sequence[Tensor], axes: Axes) -> Graph | None:
    """Runs a region in that order, with transposes on every way in and out. Unread ones are dropped later."""
    moved = {tensor: replace(transposed(tensor, axes), name=f"{tensor.name} transposed") for tensor in region}
    made: set[Tensor] = set()
    operators: list[Operator] = []
    for operator in graph.operators:
        own = _order_free_operands(operator)
        if not own or own[0] not in moved:
            operators.append(operator)
            continue
        changed = _in_order(operator, axes, moved)
        if changed is None:
            return None
        entering = [tensor for tensor in dict.fromkeys(own) if tensor not in made and tensor is not operator.output]
        operators += [*(transpose(tensor, axes, moved[tensor]) for tensor in entering), changed]
        if operator.output in own:
            operators.append(transpose(moved[operator.output], inverse(axes), operator.output))
        made.update(own)
    return replace(graph, operators=tuple(operators))


def _in_order(operator: Operator, axes: Axes, moved: Mapping[Tensor, Tensor]) -> Operator | None:
    """The operator on the `moved` tensors. None for a reduction whose remaining axes would change places."""
    if isinstance(operator, Bordering):
        amounts = _integers("amounts", [operator.amounts[axis] for axis in axes])
        inputs = moved[operator.input], amounts, *operator.inputs[2:]
        return replace(operator, inputs=inputs, outputs=(moved[operator.output],))
    if isinstance(operator, PlainReduction):
        reduced = _integers("axes", [axes.index(axis) for axis in operator.axes])
        if operator.keep_dims:
            return replace(operator, inputs=(operator.input, reduced)).substituted(moved)
        left = [axis for axis in axes if axis not in operator.axes]
        return replace(operator, inputs=(moved[operator.input], reduced)) if left == sorted(left) else None
    if isinstance(operator, Concatenation):
        operator = replace(operator, axis=axes.index(operator.joined_axis))
    inputs = tuple(_constant_in_order(tensor, axes) if tensor.is_constant else tensor for tensor in operator.inputs)
    return replace(operator, inputs=inputs).substituted(moved)


def _constant_in_order(tensor: Tensor, axes: Axes) -> Tensor:
    values = tensor.value.reshape((1,) * (len(axes) - len(tensor.shape)) + tensor.shape).transpose(axes)
    return constant(tensor.name, np.ascontiguousarray(values), tensor.quantization)
