"""Nodes that cut, join, pad, pick from or write into tensors and sequences."""

import math
from collections.abc import Sequence

import numpy as np

from mcuplan import limits
from mcuplan.formats.onnx.builder import Builder
from mcuplan.formats.onnx.constants import Numbers, int32, integer, integers, known
from mcuplan.formats.onnx.registry import refuse, translates
from mcuplan.integers import ceil_div
from mcuplan.ir.graph import Array, Shape, Tensor
from mcuplan.ops.movement import axis_of
from mcuplan.ops.padding import Mirror


@translates("Concat")
def concatenate(b: Builder, *parts: Tensor, axis: int) -> Tensor:
    return b.concatenate(parts, axis)


@translates("Split", keeps_scales=True)
def split_up(b: Builder, x: Tensor, split: Numbers = (), *, axis: int = 0, num_outputs: int = 0) -> tuple[Tensor, ...]:
    length, count = x.shape[axis], len(b.node.outputs)
    size = ceil_div(length, count)
    return tuple(b.split(x, integers(split) or [size] * (count - 1) + [length - size * (count - 1)], axis))


@translates("Slice", keeps_scales=True)
def slice_of(
    b: Builder, x: Tensor, starts: Numbers, ends: Numbers, axes: Numbers | None = None, steps: Numbers | None = None
) -> Tensor:
    first = integers(starts)
    cut_axes = range(len(first)) if axes is None else integers(axes)
    strides = [1] * len(first) if steps is None else integers(steps)
    cuts = {}
    for axis, start, end, step in zip(cut_axes, first, integers(ends), strides, strict=True):
        size = x.shape[axis]
        # Unlike in Python, a start before the axis is moved into it.
        cuts[axis] = range(size)[max(start, -size) : end : step]
    return b.slice(x, cuts)


@translates("Pad")
def pad(
    b: Builder,
    x: Tensor,
    pads: Numbers,
    value: Tensor | float | None = None,
    axes: Tensor | None = None,
    *,
    mode: str = "constant",
) -> Tensor:
    widths, amounts = integers(pads), [(0, 0)] * len(x.shape)
    half = len(widths) // 2
    for axis, *pair in zip(integers(axes) if axes else range(len(amounts)), widths[:half], widths[half:], strict=True):
        amounts[axis] = pair[0], pair[1]
    if mode == "constant":
        filler = value if isinstance(value, Tensor | None) else b.constant(value, x.type)
        return b.pad(x, amounts, filler if filler and filler.count else None)
    refuse(mode not in ("reflect", "edge", "wrap"), f"the mode {mode!r}")
    x = b.pad(x, [(min(before, 0), min(after, 0)) for before, after in amounts])
    amounts = [(max(before, 0), max(after, 0)) for before, after in amounts]
    shape = b.tensor(x.type, [size + sum(pair) for size, pair in zip(x.shape, amounts, strict=True)]).shape
    if mode == "reflect" and all(max(pair) < size for pair, size in zip(amounts, x.shape, strict=True)):
        return b.move("MIRROR_PAD", x, [int32(amounts)], shape, mode=Mirror.REFLECT)
    if mode == "edge" and all(max(pair) <= 1 for pair in amounts):
        return b.move("MIRROR_PAD", x, [int32(amounts)], shape, mode=Mirror.SYMMETRIC)
    for axis, amount in enumerate(amounts):
        x = b.gather(x, int32(np.pad(np.arange(x.shape[axis]), amount, mode)), axis)  # type: ignore[call-overload]
    return x


def _from_the_start(b: Builder, indices: Tensor, lengths: Shape | int) -> Tensor:
    """ONNX counts a negative index from the end, and TFLite's operators do not."""
    if b.operands_of(indices, "ARG_MAX", "ARG_MIN"):
        return indices
    return b.apply("SELECT_V2", b.apply("LESS", indices, 0), b.apply("ADD", indices, np.array(lengths)), indices)


@translates("Gather", keeps_scales=True)
def gather(b: Builder, x: Tensor, indices: Tensor, *, axis: int = 0) -> Tensor:
    return b.gather(x, _from_the_start(b, indices, x.shape[axis]), axis)


@translates("GatherND")
def gather_blocks(b: Builder, x: Tensor, indices: Tensor, *, batch_dims: int = 0) -> Tensor:
    depth = batch_dims + indices.shape[-1]
    indices = _from_the_start(b, indices, x.shape[batch_dims:depth])
    if batch_dims:
        batches = _coordinates(b, indices.shape[:-1])[..., :batch_dims]
        indices = b.concatenate([b.constant(batches, indices.type), indices], -1)
    return _picked(b, x, indices)


@translates("GatherElements")
def gather_elements(b: Builder, x: Tensor, indices: Tensor, *, axis: int = 0) -> Tensor:
    return _picked(b, x, _full_coordinates(b, x, indices, axis))


def _coordinates(b: Builder, shape: Shape) -> Array:
    """Each element's own indices, along a new last axis."""
    b.reserve("int64", (math.prod(shape), len(shape)))
    return np.moveaxis(np.indices(shape), 0, -1)


def _full_coordinates(b: Builder, x: Tensor, indices: Tensor, axis: int) -> Tensor:
    """Indices along one axis, completed with each element's own indices along the others."""
    axis, own = axis_of(axis, len(x.shape)), _coordinates(b, indices.shape)
    given = b.reshape(_from_the_start(b, indices, x.shape[axis]), (*indices.shape, 1))
    return b.concatenate(
        [b.constant(own[..., :axis], given.type), given, b.constant(own[..., axis + 1 :], given.type)], -1
    )


def _picked(b: Builder, x: Tensor, indices: Tensor) -> Tensor:
    depth = indices.shape[-1]
    if not indices.is_constant:
        return b.move("GATHER_ND", x, [indices], (*indices.shape[:-1], *x.shape[depth:]))
    return b.gather(b.reshape(x, (-1, *x.shape[depth:])), int32(_flat_positions(indices.value, x.shape)), 0)


def _flat_positions(indices: Array, shape: Shape) -> Array:
    return np.asarray(np.ravel_multi_index(tuple(np.moveaxis(indices, -1, 0)), shape[: indices.shape[-1]]))


@translates("ScatterND")
def scatter_blocks(b: Builder, x: Tensor, indices: Tensor, updates: Tensor) -> Tensor:
    """This is how PyTorch exports an assignment to a slice, with the indices of every element in it."""
    known(indices)
    depth = indices.shape[-1]
    picks = _from_the_start(b, indices, x.shape[:depth]).value.reshape(-1, depth)
    if not picks.size:
        return x
    positions = _flat_positions(picks, x.shape)
    corner, box = picks[0].tolist(), tuple((picks[-1] - picks[0] + 1).tolist())
    is_box = min(box) > 0 and math.prod(box) == len(picks)
    if is_box and np.array_equal(picks - corner, _coordinates(b, box).reshape(-1, depth)) and not x.is_constant:
        block = b.reshape(updates, (*box, *x.shape[depth:]))
        start = int32(corner + [0] * (len(x.shape) - depth))
        return block if block.shape == x.shape else b.move("DYNAMIC_UPDATE_SLICE", x, [block, start], x.shape)
    count = math.prod(x.shape[:depth])
    b.reserve("int64", [count])
    sources = np.arange(count)
    sources[positions] = count + np.arange(len(picks))
    both = b.concatenate([b.reshape(x, (count, -1)), b.reshape(updates, (len(picks), -1))], 0)
    return b.reshape(b.gather(both, int32(sources), 0), x.shape)


@translates("Scatter ScatterElements")
def scatter_elements(b: Builder, x: Tensor, indices: Tensor, updates: Tensor, *, axis: int = 0) -> Tensor:
    known(indices)
    return scatter_blocks(b, x, _full_coordinates(b, x, indices, axis), updates)


@translates("ReverseSequence", ignores="batch_axis")
def reverse_sequences(b: Builder, x: Tensor, lengths: Tensor, *, time_axis: int = 0) -> Tensor:
    steps = x.shape[time_axis]
    refuse(set(integers(lengths)) - {steps}, "a sequence that is shorter than the input")
    return b.slice(x, {time_axis: range(steps)[::-1]})


@translates("Trilu")
def triangle(b: Builder, x: Tensor, k: Numbers = 0, *, upper: int = 1) -> Tensor:
    row, column = np.moveaxis(_coordinates(b, x.shape[-2:]), -1, 0)
    kept = column - row >= integer(k) if upper else column - row <= integer(k)
    return b.apply("SELECT_V2", b.constant(kept), x, 0)


@translates("OneHot")
def one_hot(b: Builder, indices: Tensor, depth: Tensor, values: Tensor, *, axis: int = -1) -> Tensor:
    axis, size = axis_of(axis, len(indices.shape) + 1), int(known(depth).item())
    indices = indices if indices.type in ("int32", "int64") else b.cast(indices, "int32")
    indices = _from_the_start(b, indices, size) if b.node.opset >= 11 else indices
    off, on = (b.gather(values, int32(i), 0) for i in (0, 1))
    shape = (*indices.shape[:axis], size, *indices.shape[axis:])
    return b.emit("ONE_HOT", [indices, int32(size), on, off], shape, values.type, axis=axis)


@translates("SequenceConstruct")
def sequence_of(b: Builder, *items: Tensor) -> list[Tensor]:
    return list(items)


@translates("SequenceEmpty", ignores="dtype")
def empty_sequence(b: Builder) -> list[Tensor]:
    return []


@translates("SequenceInsert")
def sequence_with(b: Builder, items: list[Tensor], item: Tensor, position: Tensor | None = None) -> list[Tensor]:
    place = integer(position) if position else len(items)
    b.reserve("int64", [len(items)])
    return [*items[:place], item, *items[place:]]


@translates("SequenceAt")
def sequence_item(b: Builder, items: list[Tensor], position: Tensor) -> Tensor:
    return items[integer(position)]


@translates("SequenceLength")
def sequence_length(b: Builder, items: list[Tensor]) -> Tensor:
    return b.constant(len(items), "int64")


@translates("SplitToSequence")
def split_to_sequence(
    b: Builder, x: Tensor, split: Tensor | None = None, *, axis: int = 0, keepdims: int = 1
) -> list[Tensor]:
    axis = axis_of(axis, len(x.shape))
    if split and split.shape:
        return b.split(x, integers(split), axis)
    length, size = x.shape[axis], integer(split or 1)
    limits.require("the length of a sequence", length // size, limits.OPERATORS)
    parts = b.split(x, [min(size, length - start) for start in range(0, length, size)], axis)
    return parts if split or keepdims else [b.reshape(part, x.shape[:axis] + x.shape[axis + 1 :]) for part in parts]


@translates("ConcatFromSequence")
def join_sequence(b: Builder, items: Sequence[Tensor], *, axis: int, new_axis: int = 0) -> Tensor:
    return b.stack(items, axis) if new_axis else b.concatenate(items, axis)
