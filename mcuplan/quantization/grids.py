"""The real values that an integer tensor can hold."""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from mcuplan.ir.graph import Array, Quantization

_HEADROOM = 1.5
"""With 16 bits, steps are so fine that room for values beyond those of the samples costs nothing."""
_NARROWEST = 1e-12
_STANDS_FOR_INFINITY = 1e30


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
    """real = scale * (stored - zero_point), for the stored values of a signed type with that many bits."""

    bits: int
    scale: float
    zero_point: int = 0

    @staticmethod
    def covering(span: Span, bits: int, *, is_measured: bool = True) -> Grid:
        """The finest grid that holds the span and zero. The runtimes want 16-bit grids to be symmetric."""
        low, high = min(span.low, 0), max(span.high, 0)
        high = max(high, low + _NARROWEST)
        if bits == 16:
            return Grid(16, float(np.float32(max(-low, high) * (_HEADROOM if is_measured else 1) / 32767)))
        scale = float(np.float32((high - low) / 255))
        return Grid(8, scale, -128 - round(low / scale))

    @property
    def type(self) -> str:
        return f"int{self.bits}"

    @property
    def quantization(self) -> Quantization:
        return Quantization((self.scale,), (self.zero_point,))

    @property
    def span(self) -> Span:
        half = 2 ** (self.bits - 1)
        return Span(self.scale * (-half - self.zero_point), self.scale * (half - 1 - self.zero_point))

    def snapped(self, values: Array) -> Array:
        """The nearest real values on the grid."""
        steps = self._steps(values)
        steps *= np.float32(self.scale)
        return steps

    def stored(self, values: Array) -> Array:
        return np.asarray(self._steps(values) + self.zero_point, self.type)

    def _steps(self, values: Array) -> Array:
        steps = np.asarray(np.clip(values, *self.span), np.float32)
        steps *= np.float32(1 / self.scale)
        return np.rint(steps, out=steps)
