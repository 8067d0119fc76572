"""Requantisation for core registers: clamp((upper word of (sum << headroom) * multiplier + offset) >> shift).

Both of the reference's roundings and the zero point fit in the one offset, because rounding down twice is the same as
rounding down once. What is left is that negative halves round away from zero. Where that matters, the code takes
2**(headroom - 1) from the offset of a negative sum.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from mcuplan.ir.graph import Array
from mcuplan.ir.problems import Contraction, Requantization
from mcuplan.kernels.requantization import OutputFormat

LONGEST_SHIFT = 23
"""Leaves nine bits for an output that is not yet clamped."""
LEAST_HEADROOM = 2
BIAS_TRIALS = 1024


@dataclass(frozen=True, eq=False)
class FusedFactors:
    stage: OutputFormat
    headroom: int
    bias: Array
    """The bias for sums over the stored inputs, padded with their zero point."""
    factors: Array
    """Each channel has a row of its multiplier, its offset and its shift."""

    @property
    def is_per_tensor(self) -> bool:
        return bool((self.factors == self.factors[0]).all())


def fuse(problem: Contraction, headroom: int) -> FusedFactors | None:
    """The result is None if some channel cannot be exact with its sum shifted left by `headroom` bits."""
    stage, bias = OutputFormat.of(problem.requantization), problem.folded_bias
    factors, is_exact = rearranged(problem.requantization, problem.largest_sums, headroom)
    if not is_exact.all():
        reaches = replace(problem, bias=np.zeros_like(problem.bias)).largest_sums
        for channel in np.flatnonzero(~is_exact).tolist():
            centre, reach = int(problem.bias[channel]), int(reaches[channel])
            line = _LineSearch(problem, channel, headroom, centre - reach, centre + reach).line()
            if line is None:
                return None
            bias[channel] += line.bias
            factors[channel] = line[1:]
    return FusedFactors(stage, headroom, bias, factors)


def rearranged(requantization: Requantization, bounds: Array, headroom: int) -> tuple[Array, Array]:
    """The factors that follow from the reference's own formula, and for each channel whether they are exact
    for sums up to its size in `bounds`."""
    stage, multipliers = OutputFormat.of(requantization), requantization.multipliers.astype(np.int64)
    right_shifts = requantization.right_shifts
    rounds_twice = (right_shifts > 0) & (not stage.rounds_once)
    shifts = right_shifts + headroom - 1
    half = 1 << (shifts - 1).clip(min=0)
    offsets = (2 * stage.zero_point + 1) * half + (rounds_twice.astype(np.int64) << headroom - 2)
    largest_sums = (bounds << headroom).clip(max=2**31)
    largest_results = np.abs(offsets) + (largest_sums * multipliers >> 32) + (1 << headroom)
    is_exact = (shifts >= 1) & (rounds_twice | (not stage.corrects_sign))
    is_exact &= np.maximum(largest_sums, largest_results) < 2**31
    return np.column_stack([multipliers, offsets, shifts]), is_exact


class _Line(NamedTuple):
    bias: int
    """It is added to the channel's own bias."""
    multiplier: int
    offset: int
    shift: int


@dataclass(frozen=True)
class _LineSearch:
    """Looks for other factors that step to each output at the same sum as the reference, from `lowest` to `highest`.

    Training leaves nearly dead channels with a huge bias and a tiny scale. Those overflow the formula, but their
    outputs have few steps.
    """

    problem: Contraction
    channel: int
    headroom: int
    lowest: int
    highest: int

    def line(self) -> _Line | None:
        requantization, lowest, highest = self.problem.requantization, self.lowest, self.highest
        right_shift = -int(requantization.shifts[self.channel])
        # If the code looks at the sum's sign, the bias is moved so that no sum is negative. Otherwise it is centred.
        first_bias = -lowest if OutputFormat.of(requantization).corrects_sign else -(lowest + highest) // 2
        reference_wraps = max(-lowest, highest) << max(-right_shift, 0) >= 2**31
        if reference_wraps or highest + first_bias + BIAS_TRIALS << self.headroom >= 2**31:
            return None
        first, last = self._reference(np.array([lowest, highest])).tolist()
        exact_shift = max(right_shift + self.headroom - 1, 0)
        shift = min(exact_shift, LONGEST_SHIFT)
        multiplier = int(requantization.multipliers[self.channel]) >> exact_shift - shift if first < last else 0

        # The output is (sum * slope + intercept) // unit. Each step bounds the intercept from below and from above.
        slope, unit = multiplier << self.headroom, 1 << 32 + shift
        steps = list(enumerate(self._thresholds(np.arange(first, last) + 1), first + 1))
        floor = -(2**63) if first == requantization.low else first * unit
        ceiling = 2**63 if last == requantization.high else (last + 1) * unit
        least = max([floor - lowest * slope] + [output * unit - at * slope for output, at in steps])
        limit = min([ceiling - highest * slope] + [output * unit - (at - 1) * slope for output, at in steps])
        # The offset gives only the intercept's upper word, so the bias has to supply the rest.
        for bias in range(first_bias, first_bias + BIAS_TRIALS):
            offset = -((bias * slope - least) >> 32)
            if (offset << 32) + bias * slope < limit:
                return _Line(bias, multiplier, offset, shift)
        return None

    def _thresholds(self, outputs: Array) -> list[int]:
        """The least sum that reaches each of these outputs, by bisection."""
        below, above = np.full_like(outputs, self.lowest), np.full_like(outputs, self.highest)
        while (above - below > 1).any():
            middle = (below + above) // 2
            reached = self._reference(middle) >= outputs
            below, above = np.where(reached, below, middle), np.where(reached, middle, above)
        return [int(threshold) for threshold in above]

    def _reference(self, sums: Array) -> Array:
        return self.problem.requantization.stored(sums, self.channel)
