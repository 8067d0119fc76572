"""Lets half a word hold the sum of more than two products, by taking out the few weights that could overflow it.

No input is larger than 128. So the products of a round fit if the sizes of its weights add up to at most 255, as those
of four trained weights mostly do. Any other round loses its largest weights to a list, and they are multiplied singly.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from mcuplan.backends.portable.lanes import LIFT
from mcuplan.ir.arguments import Constant
from mcuplan.ir.graph import Array
from mcuplan.kernels.common import padded

LARGEST_TOTAL = LIFT // 128
_MOST_ENTRIES = 0.05
"""The share of the weights that may be multiplied singly. Not many more would cost all that a longer round saves."""
_LONGEST_DISTANCE = 255


@dataclass(frozen=True, eq=False)
class Rounds:
    weights: Array
    """int8 [filter, tap], in the order in which the kernel takes them."""
    taps: int
    """The taps of one round."""

    @cached_property
    def is_excess(self) -> Array:
        if self.taps == 2:
            return np.zeros(self.weights.shape, bool)
        sizes = np.abs(padded(self.weights, 1, self.taps).astype(np.int16)).reshape(-1, self.taps)
        too_large, marks = np.flatnonzero(sizes.sum(axis=1) > LARGEST_TOTAL)[:, np.newaxis], np.zeros(sizes.shape, bool)
        smallest_first = sizes[too_large[:, 0]].argsort(kind="stable")
        marks[too_large, smallest_first] = sizes[too_large, smallest_first].cumsum(axis=1) > LARGEST_TOTAL
        return marks.reshape(len(self.weights), -1)[:, : self.weights.shape[1]]

    @property
    def kept(self) -> Array:
        return np.asarray(self.weights * ~self.is_excess)

    @cached_property
    def excess(self) -> Array:
        """For each filter, its entries and then a 0. An entry is the distance from the tap before, and a weight.

        Distances start from tap -1. One that is too long for a byte is made up of entries with a weight of 0.
        """
        filters, taps = np.nonzero(self.is_excess)
        distances = np.where(np.diff(filters, prepend=-1), taps + 1, np.diff(taps, prepend=0))
        bridges, rests = np.divmod(distances - 1, _LONGEST_DISTANCE)
        entries = np.column_stack([rests + 1, self.weights[filters, taps].view(np.uint8)])
        entries = np.insert(entries, np.arange(len(taps)).repeat(bridges), [_LONGEST_DISTANCE, 0], axis=0)
        ends = np.bincount(filters.repeat(1 + bridges), minlength=len(self.weights)).cumsum()
        return np.insert(entries.ravel(), 2 * ends, 0).astype(np.uint8)

    @property
    def entries(self) -> int:
        return (self.excess.size - len(self.weights)) // 2

    @property
    def operands(self) -> dict[str, Constant]:
        """Without entries, the kernel takes no list."""
        return {"excess": Constant("excess", self.excess)} if self.entries else {}


def rounds_for(weights: Array, longest: int) -> Iterator[Rounds]:
    """Rounds of 2, 4, 8 and more taps, while the list stays short.

    The shorter ones stay on offer, because the parts of a layer that share one function must all agree to it.
    """
    rounds = Rounds(weights, 2)
    while rounds.entries <= _MOST_ENTRIES * weights.size:
        yield rounds
        if rounds.taps >= min(longest, weights.shape[1]):
            return
        rounds = Rounds(weights, 2 * rounds.taps)
