"""Array operations in the manner of NumPy. On constants they compute the result, and otherwise they emit operators."""

import math
from collections.abc import Sequence
from itertools import accumulate
from typing import Any

import numpy as np

from mcuplan.errors import InvalidModelError
from mcuplan.formats.onnx.constants import FOLDS, extreme, int32, moved
from mcuplan.formats.onnx.emitter import Emitter
from mcuplan.ir.graph import Array, Quantization, Tensor
from mcuplan.ops.elementwise import broadcast
from mcuplan.ops.logic import TESTS
from mcuplan.ops.movement import axis_of
from mcuplan.ops.reduction import UFUNCS

Operand = Tensor | Array | float
Pair = tuple[int, int]


class Builder(Emitter):
    def __init__(self) -> None:
        super().__init__()
        self.last_steps: dict[Tensor, tuple[int, Tensor]] = {}
        """For each stack of a loop's states, this has the position that is stored last, and the final state."""

    def apply(self, kind: str, *operands: Operand, **options: Any) -> Tensor:
        """An elementwise operator. Numbers and arrays take the type of the last tensor."""
        type = [each.type for each in operands if isinstance(each, Tensor)][-1]
        inputs = [each if isinstance(each, Tensor) else self.constant(each, type) for each in operands]
        shape, type = broadcast([each.shape for each in inputs]), "bool" if kind in TESTS else type
        if kind in FOLDS and all(each.is_constant for each in inputs):
            self.reserve(type, shape)
            return self.constant(FOLDS[kind](*(each.value for each in inputs)), type)
        return self.emit(kind, inputs, shape, type, **options)

    def cast(self, x: Tensor, type: str) -> Tensor:
        if x.type == type:
            return x
        if x.is_constant:
            self.reserve(type, x.shape)
            return self.constant(x.value.astype(type))
        return self.emit("CAST", [x], x.shape, type)

    def reduce(self, kind: str, x: Tensor, axes: Sequence[int], keep_dims: bool = True) -> Tensor:
        axes = sorted({axis_of(axis, len(x.shape)) for axis in axes})
        shape = [1 if i in axes else size for i, size in enumerate(x.shape) if keep_dims or i not in axes]
        if all(x.shape[axis] == 1 for axis in axes):
            return self.reshape(x, shape)
        if not x.is_constant:
            return self.emit(kind, [x, int32(axes)], shape, keep_dims=keep_dims)
        self.reserve(x.type, x.shape)
        if kind == "MEAN":
            return self.apply("DIV", self.reduce("SUM", x, axes, keep_dims), math.prod(x.shape[i] for i in axes))
        sign = {"REDUCE_MAX": -1, "REDUCE_MIN": 1}.get(kind)
        initial = extreme(x.type, sign) if sign else UFUNCS[kind].identity
        return self.constant(UFUNCS[kind].reduce(x.value, tuple(axes), keepdims=keep_dims, initial=initial), x.type)

    def move(self, kind: str, x: Tensor, operands: Sequence[Tensor], shape: Sequence[int], **options: Any) -> Tensor:
        """An operator that only moves the elements of `x`, so that its output has the same quantisation."""
        return self.emit(kind, [x, *operands], shape, x.type, x.quantization, **options)

    def reshape(self, x: Tensor, sizes: Sequence[int]) -> Tensor:
        """One of the sizes may be -1."""
        rest = math.prod(size for size in sizes if size != -1)
        shape = tuple(x.count // max(rest, 1) if size == -1 else size for size in sizes)
        if math.prod(shape) != x.count or list(sizes).count(-1) > 1:
            raise InvalidModelError(f"shape {list(x.shape)} cannot become {list(sizes)}")
        if shape == x.shape:
            return x
        if x.is_constant:
            self.reserve(x.type, shape)
            return moved(x, lambda values: values.reshape(shape))
        operands = self.operands_of(x, "RESHAPE")
        if operands and (operands[0].shape, operands[0].quantization) == (shape, x.quantization):
            return operands[0]
        return self.move("RESHAPE", x, [int32(shape)], shape)

    def transpose(self, x: Tensor, axes: Sequence[int]) -> Tensor:
        if sorted(axes) != list(range(len(x.shape))):
            raise InvalidModelError(f"{list(axes)} is no order of {len(x.shape)} axes")
        if list(axes) == sorted(axes):
            return x
        if x.is_constant:
            self.reserve(x.type, x.shape)
            return moved(x, lambda values: values.transpose(axes))
        return self.move("TRANSPOSE", x, [int32(axes)], [x.shape[axis] for axis in axes])

    def move_axis(self, x: Tensor, source: int, target: int) -> Tensor:
        axes = list(range(len(x.shape)))
        target = axis_of(target, len(axes))
        axes.insert(target, axes.pop(axis_of(source, len(axes))))
        return self.transpose(x, axes)

    def slice(self, x: Tensor, cuts: dict[int, range]) -> Tensor:
        """`cuts` has the indices to keep, for some of the axes."""
        cuts = {axis_of(axis, len(x.shape)): indices for axis, indices in cuts.items()}
        ranges = [cuts.get(axis, range(size)) for axis, size in enumerate(x.shape)]
        ranges = [each if len(each) > 1 else range(each.start, each.start + len(each)) for each in ranges]
        shape, begin = [len(each) for each in ranges], [each.start for each in ranges]
        if ranges == [range(size) for size in x.shape]:
            return x
        if x.is_constant:
            self.reserve(x.type, shape)
            return moved(x, lambda values: values[np.ix_(*ranges)])
        if state := self._final_state(x, ranges):
            return self.reshape(state, shape)
        if all(each.step == 1 for each in ranges):
            return self.move("SLICE", x, [int32(begin), int32(shape)], shape)
        # An end of -1 would count from the back, so a range that runs down to index 0 ends below -size.
        end = [each.stop if each.stop >= 0 else -size - 1 for each, size in zip(ranges, x.shape, strict=True)]
        return self.move("STRIDED_SLICE", x, [int32(begin), int32(end), int32([each.step for each in ranges])], shape)

    def _final_state(self, x: Tensor, ranges: Sequence[range]) -> Tensor | None:
        """A loop's final state, if the slice is just that. The loop then need not keep its earlier states."""
        path = []
        while self.last_steps and (operands := self.operands_of(x, "RESHAPE", "TRANSPOSE")):
            path.append(self.writers[x])
            x = operands[0]
        if x not in self.last_steps:
            return None
        places = np.arange(x.count).reshape(x.shape)
        step, state = self.last_steps[x]
        wanted = places[step]
        for each in reversed(path):
            is_reshape = each.kind == "RESHAPE"
            places = places.reshape(each.output.shape) if is_reshape else places.transpose(each.inputs[1].value)
        return state if np.array_equal(places[np.ix_(*ranges)].ravel(), wanted.ravel()) else None

    def split(self, x: Tensor, sizes: Sequence[int], axis: int) -> list[Tensor]:
        axis = axis_of(axis, len(x.shape))
        if sum(sizes) != x.shape[axis] or min(sizes) < 0:
            raise InvalidModelError(f"an axis of length {x.shape[axis]} has no parts of {list(sizes)}")
        if x.is_constant or len(sizes) == 1 or 0 in sizes:
            stops = accumulate(sizes)
            return [self.slice(x, {axis: range(stop - size, stop)}) for size, stop in zip(sizes, stops, strict=True)]
        parts = [self.tensor(x.type, (*x.shape[:axis], size, *x.shape[axis + 1 :]), x.quantization) for size in sizes]
        self.add("SPLIT_V", [x, int32(sizes), int32(axis)], parts)
        return parts

    def concatenate(self, parts: Sequence[Tensor], axis: int) -> Tensor:
        parts = [part for part in parts if part.count] or parts
        axis, shape = axis_of(axis, len(parts[0].shape)), list(parts[0].shape)
        shape[axis] = sum(part.shape[axis] for part in parts)
        if len(parts) == 1:
            return parts[0]
        if all(part.is_constant for part in parts):
            self.reserve(parts[0].type, shape)
            return self.constant(np.concatenate([part.value for part in parts], axis), parts[0].type)
        return self.emit("CONCATENATION", parts, shape, axis=axis)

    def stack(self, parts: Sequence[Tensor], axis: int) -> Tensor:
        axis = axis_of(axis, len(parts[0].shape) + 1)
        return self.concatenate([self.reshape(x, (*x.shape[:axis], 1, *x.shape[axis:])) for x in parts], axis)

    def gather(self, x: Tensor, indices: Tensor, axis: int) -> Tensor:
        """Only constant indices may be negative."""
        axis = axis_of(axis, len(x.shape))
        shape, length = (*x.shape[:axis], *indices.shape, *x.shape[axis + 1 :]), x.shape[axis]
        if indices.is_constant:
            self.reserve("int64", indices.shape)
            if ((indices.value < -length) | (indices.value >= length)).any():
                raise InvalidModelError(f"an index lies outside an axis of length {length}")
            picks = indices.value % max(length, 1)
            if x.is_constant:
                self.reserve(x.type, shape)
                return moved(x, lambda values: values.take(picks, axis))
            if picks.size and (np.diff(picks.ravel()) == 1).all():
                return self.reshape(self.slice(x, {axis: range(picks.min(), picks.max() + 1)}), shape)
            indices = int32(picks)
        return self.move("GATHER", x, [indices], shape, axis=axis)

    def expand(self, x: Tensor, shape: Sequence[int]) -> Tensor:
        shape = self.tensor(x.type, broadcast([x.shape, tuple(shape)])).shape
        if math.prod(shape) == x.count:
            return self.reshape(x, shape)
        if x.is_constant:
            return self.constant(np.broadcast_to(x.value, shape))
        return self.move("BROADCAST_TO", x, [int32(shape)], shape)

    def zeros(self, type: str, shape: Sequence[int]) -> Tensor:
        return self.expand(self.constant(0, type), shape)

    def pad(self, x: Tensor, amounts: Sequence[Pair], filler: Tensor | None = None) -> Tensor:
        """A negative amount cuts elements off. The filler is 0 by default."""
        shape = tuple(size + sum(pair) for size, pair in zip(x.shape, amounts, strict=True))
        pairs = enumerate(zip(amounts, x.shape, strict=True))
        x = self.slice(x, {i: range(max(-before, 0), size + min(after, 0)) for i, ((before, after), size) in pairs})
        amounts = [(max(before, 0), max(after, 0)) for before, after in amounts]
        filler = self.reshape(filler, ()) if filler else self.constant(0, x.type)
        if shape == x.shape:
            return x
        if not x.count:
            return self.expand(filler, shape)
        if x.is_constant and filler.is_constant:
            self.reserve(x.type, shape)
            return self.constant(np.pad(x.value, amounts, constant_values=filler.value))
        if filler.is_constant and not filler.value and not x.quantization:
            return self.move("PAD", x, [int32(amounts)], shape)
        return self.move("PADV2", x, [int32(amounts), filler], shape)

    def dense(self, x: Tensor, weights: Tensor, bias: Tensor | None = None) -> Tensor:
        """The product along the last axis with weights of [outputs, inputs]."""
        shape = (*x.shape[:-1], weights.shape[0])
        if x.shape[-1] != weights.shape[1]:
            raise InvalidModelError(f"its weights take {weights.shape[1]} inputs, and get {x.shape[-1]}")
        if not x.shape[-1]:
            return self.expand(bias or self.constant(0, x.type), shape)
        return self.emit("FULLY_CONNECTED", [x, weights, bias] if bias else [x, weights], shape, keep_num_dims=True)

    def relabel(self, x: Tensor, quantization: Quantization | None) -> Tensor:
        """A new tensor with the same stored values, and this quantisation."""
        output = self.tensor(x.type, x.shape, quantization)
        self.add("RESHAPE", [x, int32(x.shape)], [output])
        return output
