"""What a chain of reshapes and transposes does to the order of elements, in a form that can be compared."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from mcuplan.ir.graph import Shape
from mcuplan.ops.strided import View

Axes = tuple[int, ...]

_MOST_AXES = 5
"""The reference runtimes transpose no more axes than this."""


def inverse(axes: Sequence[int]) -> Axes:
    return tuple(np.argsort(axes).tolist())


@dataclass(frozen=True)
class Shuffle:
    """Gives the elements a `shape` and transposes it by `axes`. Shuffles that do the same are equal.

    That holds because axes of length 1 are left out, and neighbours that stay together are one axis. So [1, 8, 4, 4]
    by (0, 2, 3, 1) has the shape [8, 16] and the axes (1, 0). The empty shuffle moves nothing, and is false.
    """

    shape: Shape = ()
    axes: Axes = ()

    @staticmethod
    def of(shape: Shape, axes: Sequence[int]) -> Shuffle:
        return Shuffle._reading(View.of(shape).transposed(axes))

    @staticmethod
    def _reading(view: View) -> Shuffle:
        view = view.collapsed()
        outermost_first = sorted(range(len(view.sizes)), key=lambda axis: -view.strides[axis])
        if len(view.sizes) < 2:
            return Shuffle()
        return Shuffle(tuple(view.sizes[axis] for axis in outermost_first), inverse(outermost_first))

    def __bool__(self) -> bool:
        return bool(self.shape)

    @property
    def view(self) -> View:
        """The result, as a walk over the elements in their old order."""
        return View.of(self.shape).transposed(self.axes)

    @property
    def undone(self) -> Shuffle:
        return Shuffle(self.view.sizes, inverse(self.axes))

    def then(self, other: Shuffle) -> Shuffle | None:
        """The one shuffle that does what both do in turn, if there is one."""
        if not (self and other):
            return self or other
        if (parts := _split(self.view, other.shape)) is None:
            return None
        sizes, strides = zip(*(pair for axis in other.axes for pair in parts[axis]), strict=True)
        both = Shuffle._reading(View(sizes, strides))
        return both if len(both.shape) <= _MOST_AXES else None

    def axes_for(self, shape: Shape, like: Axes) -> Axes:
        """The transpose of `shape` that comes nearest to this shuffle. Axes of length 1 stay where `like` has them."""
        back, strides = self.undone.view, View.of(shape).strides

        def new_stride(axis: int) -> int:
            return int(np.dot(np.unravel_index(strides[axis], back.sizes), back.strides)) if self else strides[axis]

        long_axes = iter(sorted((axis for axis in like if shape[axis] > 1), key=new_stride, reverse=True))
        return tuple(next(long_axes) if shape[axis] > 1 else axis for axis in like)

    def within(self, length: int) -> View | None:
        """The walk over one vector of this length, if the shuffle does the same in each and keeps them in order."""
        if not self:
            return View.of((length,))
        vectors = math.prod(self.shape) // length
        parts = _split(self.view, (vectors, length))
        if parts is None or parts[0] not in ([], [(vectors, length)]):
            return None
        sizes, strides = zip(*parts[1], strict=True)
        return View(sizes, strides)


def _split(view: View, shape: Shape) -> list[list[tuple[int, int]]] | None:
    """Reshapes a view: each axis of `shape` gets its sizes and strides. None if an axis ends within an uneven part."""
    left = list(zip(view.sizes, view.strides, strict=True))
    parts: list[list[tuple[int, int]]] = [[] for _ in shape]
    for part, length in zip(parts, shape, strict=True):
        while length > 1:
            size, stride = left.pop(0)
            if length % size:
                if size % length:
                    return None
                left.insert(0, (size // length, stride))
                size, stride = length, stride * (size // length)
            part.append((size, stride))
            length //= size
    return parts
