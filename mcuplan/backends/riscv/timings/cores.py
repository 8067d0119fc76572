"""The pipelines of three RISC-V cores. docs/estimates.md names the sources of each, and says how it was checked."""

from collections.abc import Mapping
from typing import ClassVar

from mcuplan.chips.pipeline import Kind, Pipeline, Timing

_LOADS = (Kind.LOAD, Kind.SHORT_LOAD)
_JUMPS = (Kind.JUMP, Kind.CALL, Kind.INDIRECT_JUMP)
_FLOATS = {
    Kind.FLOAT: Timing(delay=1),
    Kind.FLOAT_MULTIPLY_ADD: Timing(delay=1),
    Kind.FLOAT_DIVIDE: Timing(14),
}
"""These are assumed. The cores leave the FPU's depth to each chip."""


class CV32E40P(Pipeline):
    """Four stages. A division takes from 3 to 35 cycles, and more for a smaller divisor."""

    usual_refill = 2
    fetches_words = splits_unaligned_access = True
    timings: ClassVar[Mapping[Kind, Timing]] = {
        **dict.fromkeys(_LOADS, Timing(delay=1)),
        **dict.fromkeys(_JUMPS, Timing(refill=1)),
        Kind.LONG_MULTIPLY: Timing(5),
        Kind.DIVIDE: Timing(30),
        **_FLOATS,
    }


class Ibex(Pipeline):
    """Two stages, with the three-cycle multiplier, and without a write-back stage or an adder for branch targets."""

    usual_refill = 2
    fetches_words = splits_unaligned_access = True
    timings: ClassVar[Mapping[Kind, Timing]] = {
        **dict.fromkeys([*_LOADS, Kind.STORE], Timing(2)),
        **dict.fromkeys(_JUMPS, Timing(refill=1)),
        Kind.MULTIPLY: Timing(3),
        Kind.LONG_MULTIPLY: Timing(4),
        Kind.DIVIDE: Timing(38),
        **_FLOATS,
    }


class Hazard3(Pipeline):
    """Three stages, set up as in the RP2350: every multiplication takes a cycle, and a loop's branch is predicted."""

    usual_refill = 1
    fetches_words = True
    timings: ClassVar[Mapping[Kind, Timing]] = {
        **dict.fromkeys(_LOADS, Timing(delay=1)),
        Kind.BRANCH: Timing(refill=0),
        Kind.DIVIDE: Timing(18),
        **_FLOATS,
    }
