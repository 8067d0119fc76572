"""How scalar kernels requantise: in the fused form of kernels/requantization/fused.py wherever that is exact.

A channel's record holds no offset, since two instructions make it from the shift.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from mcuplan.backends.portable.measures import cycles_of
from mcuplan.chips.chip import Chip
from mcuplan.ir.graph import Array
from mcuplan.ir.problems import Contraction, Requantization
from mcuplan.kernels.requantization import OutputFormat
from mcuplan.kernels.requantization.fused import LEAST_HEADROOM, rearranged
from mcuplan.kernels.sizes import Measures


@dataclass(frozen=True)
class Requantizer:
    stage: OutputFormat
    is_fused: bool
    """If not, the code follows the reference step by step."""
    gain: int
    """What the code expects each sum to be multiplied by. A long multiply needs 4, which the code can also see to."""
    takes_zero_point: bool = False
    """Whether the zero point is an argument. That of `stage` then only tells that no ReLU follows."""

    @property
    def shared(self) -> Self:
        """One that serves other layers too. The zero point varies, but behind a ReLU it is nearly always -128."""
        if self.stage.clamps_negatives or not self.is_fused:
            return self
        return replace(self, stage=replace(self.stage, zero_point=self.stage.low + 1), takes_zero_point=True)

    def cycles(self, chip: Chip) -> Measures:
        """Those of `cycles_of`, whose output is a fused one behind a ReLU."""
        usual = cycles_of(chip)
        output = usual.output + 3 * usual.step * (not self.stage.clamps_negatives)
        return usual._replace(output=output if self.is_fused else 4 * usual.output)


def requantizer_for(requantization: Requantization, bounds: Array, chip: Chip) -> tuple[Requantizer, Array]:
    """The quickest for sums of at most these sizes, and its [channel, (multiplier, right shift)]."""
    right_shifts = requantization.right_shifts
    _, is_exact = rearranged(requantization, bounds, LEAST_HEADROOM)
    is_fused = bool((is_exact & (right_shifts > 0) & (requantization.multipliers >= 0)).all())
    has_long_multiply = chip.target.backend.has_long_multiply
    requantizer = Requantizer(OutputFormat.of(requantization), is_fused, 4 if is_fused and has_long_multiply else 1)
    return requantizer, np.column_stack([requantization.multipliers, right_shifts]).astype(np.int32)


def channel_records(problem: Contraction, chip: Chip, excess: int = 0) -> tuple[Requantizer, Array]:
    """The requantiser and its [channel, (bias, multiplier, right shift)], for sums that are too large by `excess`."""
    requantizer, factors = requantizer_for(problem.requantization, problem.largest_sums, chip)
    if not chip.target.backend.saturate:  # Such a core tests the sum's sign first, and a negative one needs no gain.
        requantizer = replace(requantizer, gain=1)
    bias = (problem.folded_bias - excess) * requantizer.gain
    return requantizer, np.column_stack([bias, factors]).astype(np.int32)
