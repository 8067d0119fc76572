"""Which values a model's inputs may take, where they are quantised or serve as indices or counts."""

from collections.abc import Iterator, Sequence

import numpy as np

from mcuplan.formats.samples.conversion import Binding
from mcuplan.ir.graph import Array, Graph, Operator, Tensor
from mcuplan.ir.grids import Grid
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
_MOST_CLIPPED = 0.1
"""Calibration clips a few outliers by design. More than this share of the values that are not 0 means a wrong scale."""


def quantized_form(graph: Graph, tensor: Tensor) -> Tensor | None:
    """The input itself if it is quantised, or what the model quantises it to. That tells the range which it expects."""
    if tensor.dtype.kind in "iu":
        return tensor if tensor.scale else None
    match graph.readers().get(tensor):
        case [reader] if reader.kind == "QUANTIZE" or (
            isinstance(reader, Movement) and reader.output.count == tensor.count
        ):
            return quantized_form(graph, reader.output)
    return None


def wrong_scale(graph: Graph, binding: Binding, is_labelled: bool) -> str | None:
    """Why the user's real values cannot be what the model expects, if its quantisation shows that."""
    if not (binding.is_real and binding.array.size and (stored := quantized_form(graph, binding.tensor))):
        return None
    (low, high), step = Grid.of(stored).span, stored.scale
    lowest, highest, clipped, nonzero, is_rounded = np.inf, -np.inf, 0, 0, False
    for piece in (each.astype(np.float64) for each in binding.array.pieces()):
        lowest, highest = min(lowest, piece.min()), max(highest, piece.max())
        clipped += int(np.count_nonzero((piece < low - step) | (piece > high + step)))
        nonzero += int(np.count_nonzero(piece))
        is_rounded = is_rounded or not np.allclose(piece / step, np.round(piece / step))
    found = f"{binding.name} holds values from {lowest:g} to {highest:g}, but the model takes {low:.4g} to {high:.4g}"
    if clipped > _MOST_CLIPPED * nonzero:
        return (
            f"{found}, so {clipped / binding.array.size:.0%} would be clipped. Scale them as in training; if they are "
            f"meant to be clipped, apply np.clip, and if they are stored values, save them as {stored.type}"
        )
    # One quiet recording is in order, but a test set in which no two values differ by two steps is not.
    if is_labelled and is_rounded and 0 < highest - lowest <= 2 * step:
        return f"{found} in steps of {step:.4g}, so nearly nothing of them would be left. Scale them as in training"
    return None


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
