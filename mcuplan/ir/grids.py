"""The real values that an integer tensor can hold."""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from mcuplan.ir.graph import Array, Quantization, Tensor, constant

_HEADROOM = 1.5
"""With 16 bits, steps are so fine that room for values beyond those of the samples costs nothing."""
_NARROWEST = 1e-12
_STANDS_FOR_INFINITY = 1e30
_MIDDLE = {"int8": 0, "uint8": 128}
"""The middle of each 8-bit type's range. A value of one type becomes the other's by the difference of the two."""


class Span(NamedTuple):
    """The lowest and the highest of some real values."""

    low: float
    high: float

    @staticmethod
    def of(values: Array) -> Span:
        """Values that only stand for infinity, such as the padding of a maximum, are left out."""
        low, high = float(values.min(initial=0)), float(values.max(initial=0))
        if low > -_STANDS_FOR_INFINITY and high < _STANDS_FOR_INFINITY:
            return Span(low, high)
        return Span.of(values[np.abs(values) < _STANDS_FOR_INFINITY])

    @staticmethod
    def around(spans: Iterable[Span]) -> Span:
        lows, highs = zip(*spans, strict=True)
        return Span(min(lows), max(highs))

    @property
    def width(self) -> float:
        return self.high - self.low

    def within(self, low: float, high: float) -> Span:
        return Span(max(self.low, low), min(self.high, high))


class Grid(NamedTuple):
    """real = scale * (stored - zero_point), for the stored values of an integer type."""

    type: str
    scale: float
    zero_point: int = 0

    @staticmethod
    def of(tensor: Tensor) -> Grid:
        return Grid(tensor.type, tensor.scale, tensor.zero_point)

    @staticmethod
    def covering(span: Span, bits: int, *, is_measured: bool = True) -> Grid:
        """The finest grid that holds the span and zero. The runtimes want 16-bit grids to be symmetric."""
        low, high = min(span.low, 0), max(span.high, 0)
        high = max(high, low + _NARROWEST)
        if bits == 16:
            return Grid("int16", float(np.float32(max(-low, high) * (_HEADROOM if is_measured else 1) / 32767)))
        scale = float(np.float32((high - low) / 255))
        return Grid("int8", scale, -128 - round(low / scale))

    @property
    def bits(self) -> int:
        return np.iinfo(self.type).bits

    @property
    def quantization(self) -> Quantization:
        return Quantization((float(np.float32(self.scale)),), (self.zero_point,))

    @property
    def span(self) -> Span:
        limits = np.iinfo(self.type)
        return Span(self.scale * (limits.min - self.zero_point), self.scale * (limits.max - self.zero_point))

    def as_type(self, type: str) -> Grid:
        """The same values in the other 8-bit type. Any other grid stays as it is."""
        if self.type not in _MIDDLE or type not in _MIDDLE:
            return self
        return Grid(type, self.scale, self.zero_point - _MIDDLE[self.type] + _MIDDLE[type])

    def snapped(self, values: Array) -> Array:
        """The nearest real values on the grid. It works in float32, since a simulation does this to every tensor."""
        steps = np.asarray(np.clip(values, *self.span), np.float32)
        steps *= np.float32(1 / self.scale)
        np.rint(steps, out=steps)
        steps *= np.float32(self.scale)
        return steps

    def stored(self, values: Array | float) -> Array:
        limits, steps = np.iinfo(self.type), np.rint(np.asarray(values, np.float64) / self.scale) + self.zero_point
        return np.asarray(steps.clip(limits.min, limits.max), self.type)

    def nearest(self, name: str, values: Array | float) -> Tensor:
        return constant(name, self.stored(values), self.quantization)
