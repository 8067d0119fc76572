"""int8 ADD and SUB as one weighted sum, which takes two multiplications where the reference takes seven.

Whether that rounds as the reference does depends on the scales. So it is compared with the reference for all 65,536
pairs of inputs, and a layer for which no offset makes them all agree is left to another kernel.
"""

import itertools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from mcuplan.ir.problems import Sum

_STORED = np.arange(-128, 128, dtype=np.int64)


class WeightedSum(NamedTuple):
    """output = (left * slopes[0] + right * slopes[1] + offset) >> shift, and then clamped."""

    slopes: tuple[int, ...]
    offset: int
    shift: int


def longest_shift(addition: Sum) -> int:
    """With this many bits of fraction, the sum still fits an int32."""
    return int(np.log2(2**31 / (256 * sum(map(abs, addition.gains())) + 256)))


def fit(addition: Sum, shift: int, *, dropped_bits: int = 0, nudges: Sequence[int] = (0,)) -> WeightedSum | None:
    """Each product first loses its lowest `dropped_bits`. Each slope is tried with each of the `nudges` added."""
    stage = addition.requantization
    expected = stage.stored(np.add.outer(*addition.terms()))
    # Each pair of inputs bounds the offset from both sides, except on the side where its output is clamped.
    is_above_low, is_below_high = expected > stage.low, expected < stage.high
    if not (is_above_low.any() and is_below_high.any()):
        return None
    nearest = [round(gain * 2 ** (shift + dropped_bits)) for gain in addition.gains()]
    for slopes in itertools.product(*([slope + nudge for nudge in nudges] for slope in nearest)):
        missing = (expected << shift) - np.add.outer(*(slope * _STORED >> dropped_bits for slope in slopes))
        if (offset := int(missing[is_above_low].max())) < missing[is_below_high].min() + (1 << shift):
            return WeightedSum(slopes, offset, shift)
    return None
