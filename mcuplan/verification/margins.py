"""How far a value may lie from the reference's, where float rounding is the only cause.

All arrays here hold one row of elements for each sample.
"""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from mcuplan.ir.graph import Array, Tensor

_NEGLIGIBLE = 0.01
"""Functions such as exp(x) - 1 are only as exact as floats near 1, however small their result. With the default
tolerance this allows for an error of a millionth."""
_SAFETY = 2
"""A spread is this many times the largest move that was seen."""
_MOST_TOLERANCES = 100
"""A capped spread is at most this many times an operator's own margin."""


def rows_of(tensor: Tensor, values: Array) -> Array:
    """A complex element counts as two floats."""
    rows = np.ascontiguousarray(values).reshape(len(values), tensor.count)
    return rows.view(np.float32) if tensor.dtype.kind == "c" else rows


def largest_margins(expected: Array, tolerance: float) -> Array:
    """The most that one operator is ever allowed. It is never quite 0, so that noise about 0 passes."""
    return np.asarray(tolerance * _magnitudes(expected).max(axis=1, keepdims=True, initial=1e-6))


def float_margins(expected: Array, tolerance: float) -> Array:
    """A fraction of each element's own magnitude, or of an ordinary one's if that is larger.

    A sum that nearly cancels keeps the rounding errors of its terms, so a small element needs the second.
    """
    magnitudes = _magnitudes(expected)
    own = tolerance * (np.maximum(magnitudes, _ordinary_magnitude(magnitudes)) + _NEGLIGIBLE)
    return np.asarray(np.minimum(own, largest_margins(expected, tolerance)))


@dataclass(frozen=True)
class Spread:
    """What rounding can do to a tensor, going by runs of the reference into which errors were injected."""

    margins: Array
    count: int
    """The most elements of one sample that may differ at all. It only says something of integers."""

    @classmethod
    def of(cls, expected: Array, disturbed: Iterable[Array]) -> Self:
        with np.errstate(invalid="ignore"):
            moves = np.stack([_magnitudes(values.astype(np.float64) - expected) for values in disturbed])
        largest, magnitudes = moves.max(axis=0), _magnitudes(expected)
        # Which element moves is chance, so each may move as far as any other. Outliers only speak for themselves.
        is_outlier = (magnitudes > _ordinary_magnitude(magnitudes.reshape(1, -1))) & (expected.dtype.kind == "f")
        shared = largest.max(initial=0, where=~is_outlier)
        count = int(np.count_nonzero(moves, axis=2).max())
        return cls(_SAFETY * np.maximum(largest, shared), _SAFETY * count)

    def capped(self, expected: Array, tolerance: float) -> Self:
        """Injected errors can overstate by far. A softmax over a row that is all -1e9 turns them into anything.

        The cap goes by all samples, since one may cancel to zeros, as a constant row does in a normalisation.
        """
        overall = largest_margins(expected, tolerance).max()
        most = np.maximum(_MOST_TOLERANCES * float_margins(expected, tolerance), overall)
        return replace(self, margins=np.minimum(self.margins, most))


def _magnitudes(values: Array) -> Array:
    """Infinity and NaN count as 0."""
    return np.asarray(np.nan_to_num(np.abs(values.astype(np.float64)), posinf=0))


def _ordinary_magnitude(magnitudes: Array) -> Array:
    """For each row, the largest magnitude that is no outlier: at most 100 times the first decile of the distinct ones.

    For values that are spread like noise that is simply the largest. For [0.2, 0.7, 1e9, 1e9] it is 0.7.
    """
    ordered = np.sort(magnitudes, axis=1)
    # This numbers the distinct magnitudes above 0, from 1 upwards.
    ranks = np.cumsum(np.diff(ordered, axis=1, prepend=0) > 0, axis=1)
    decile = ordered.min(axis=1, keepdims=True, initial=np.inf, where=10 * ranks > ranks[:, -1:])
    return np.asarray(ordered.max(axis=1, keepdims=True, initial=0, where=ordered <= 100 * decile))
