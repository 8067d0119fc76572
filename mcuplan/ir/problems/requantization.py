"""How an integer sum becomes a stored value."""

from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from mcuplan.ir.graph import Array


class Factor(NamedTuple):
    """multiplier * 2**(shift - 31), applied as in `Requantization`."""

    multiplier: int
    shift: int

    @property
    def real(self) -> float:
        return self.multiplier * 2.0 ** (self.shift - 31)


@dataclass(frozen=True, eq=False)
class Requantization:
    """Scale a sum by multiplier * 2**(shift - 31), add the zero point, and clamp to `low` and `high`.

    TFLM rounds twice: after a left shift it takes a rounding doubling high multiply (halves up), and then shifts right
    (halves away from zero). With `rounds_once` the exact product is rounded, halves up.

    An int64 sum is always rounded once, and its multipliers have only 15 bits: the lower 16 are 0.
    """

    multipliers: Array
    """One for each output channel, even where they are all equal. So are the shifts."""
    shifts: Array
    zero_point: int
    low: int
    high: int
    rounds_once: bool = False

    @property
    def factor(self) -> Factor:
        """The factor of the first channel, for operators that have only one."""
        return Factor(int(self.multipliers[0]), int(self.shifts[0]))

    @property
    def right_shifts(self) -> Array:
        """The shifts as int64. Any shift suits a multiplier of 0, so such a channel gets 1, which all kernels take."""
        return np.where(self.multipliers == 0, 1, -self.shifts.astype(np.int64))

    def of_channels(self, channels: slice | Array) -> Self:
        return replace(self, multipliers=self.multipliers[channels], shifts=self.shifts[channels])

    def stored(self, sums: Array, channel: int = 0) -> Array:
        """The outputs that the references give for these int64 sums."""
        values = scaled(sums, int(self.multipliers[channel]), -int(self.shifts[channel]), self.rounds_once)
        return np.asarray(np.clip(values + self.zero_point, self.low, self.high))


def scaled(sums: Array, multiplier: int, right_shift: int, rounds_once: bool = False) -> Array:
    """int64 sums times multiplier / 2**(31 + right_shift), rounded as the references do. Nothing wraps."""
    if rounds_once or right_shift <= 0:
        return np.asarray((sums * multiplier + (1 << 30 + right_shift)) >> (31 + right_shift))
    high = (sums * multiplier + (1 << 30)) >> 31
    return np.asarray((high + (1 << right_shift - 1) - (high < 0)) >> right_shift)
