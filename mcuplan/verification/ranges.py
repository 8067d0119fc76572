"""Which values a model's inputs may take, where an operator uses them as indices or counts."""

from collections.abc import Iterator, Sequence

import numpy as np

from mcuplan.ir.graph import Array, Graph, Operator, Tensor
from mcuplan.ops.concatenation import Joining
from mcuplan.ops.custom import Custom
from mcuplan.ops.gather import Gathering
from mcuplan.ops.movement import Movement
from mcuplan.ops.one_hot import OneHot
from mcuplan.ops.slices import UpdateSlice

# Whatever valid indices go into these, valid indices come out.
_KEEPS_INDICES = ("CAST", "SELECT", "SELECT_V2", "MINIMUM", "MAXIMUM", "ABS", "FLOOR_MOD")
_GROWS_FAST = ("POW", "REDUCE_PROD")
_ZERO_OR_ONE = np.array(2)


def value_limits(graph: Graph, tensor: Tensor) -> Array | None:
    """The number that the input's values stay below, from 0 up: one in all, or one for each index of its last axis.

    None if no operator restricts it. Where its range cannot be told, as for a loop's counter, it takes 0 and 1.
    """
    exact, unknown = [], False
    copies, derived = {tensor}, {tensor}  # The first hold its very values; the second are computed from them.
    for operator in graph.operators:
        if derived.isdisjoint(operator.inputs):
            continue
        for operand, limits in _restricted_operands(operator):
            if operand in copies and limits is not None:
                exact.append(limits if operand is tensor else limits.min())
            elif operand in derived:
                unknown = True
        if not copies.isdisjoint(_copied_operands(operator)):
            copies.update(operator.outputs)
        derived.update(output for output in operator.outputs if output in copies or output.dtype.kind in "iu")
    if unknown and tensor.dtype.kind in "iu" and tensor.dtype.itemsize > 2:
        exact.append(_ZERO_OR_ONE)
    if not exact or tensor.type == "bool":
        return None
    if tensor.dtype.kind in "iu":
        exact.append(np.array(min(np.iinfo(tensor.dtype).max + 1, 1 << 31)))
    return np.asarray(np.maximum(np.min(np.broadcast_arrays(*exact), axis=0), 1))


def _copied_operands(operator: Operator) -> Sequence[Tensor]:
    if operator.kind in _KEEPS_INDICES or isinstance(operator, Joining):
        return operator.inputs
    return [operator.source] if isinstance(operator, Movement) else []


def _restricted_operands(operator: Operator) -> Iterator[tuple[Tensor, Array | None]]:
    """The operands that not every value is valid for, each with its limits if they are known."""
    if isinstance(operator, Gathering):
        limits = operator.extents()[2]
        yield operator.indices, np.array(limits if len(limits) > 1 else limits[0])
    elif isinstance(operator, UpdateSlice):
        whole, part, start = operator.inputs
        yield start, np.subtract(whole.shape, part.shape) + 1 if whole.shape else None
    elif isinstance(operator, OneHot):
        yield operator.input, np.array(operator.depth + 1)  # An index out of range is valid too, and sets nothing.
    elif isinstance(operator, Movement) and not isinstance(operator, Joining):
        yield from ((operand, None) for operand in operator.inputs if operand is not operator.source)
    elif operator.subgraphs or operator.is_stateful or isinstance(operator, Custom) or operator.kind in _GROWS_FAST:
        yield from ((operand, None) for operand in operator.inputs)
