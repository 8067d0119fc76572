"""How scalar kernels requantise: in the fused form of kernels/requantization/fused.py wherever that is exact.

A channel's record holds no offset, since two instructions make it from the shift.
"""

from dataclasses import dataclass

import numpy as np

from mcuplan.chips.chip import Chip
from mcuplan.ir.graph import Array
from mcuplan.ir.problems import Contraction, Requantization
from mcuplan.kernels.requantization import OutputFormat
from mcuplan.kernels.requantization.fused import LEAST_HEADROOM, rearranged


@dataclass(frozen=True)
class Requantizer:
    stage: OutputFormat
    is_fused: bool
    """If not, the code follows the reference step by step."""
    gain: int
    """What the code expects each sum to be multiplied by. Without a long multiply it needs no gain."""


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
    bias = (problem.folded_bias - excess) * requantizer.gain
    return requantizer, np.column_stack([bias, factors]).astype(np.int32)
