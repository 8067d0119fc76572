"""The cycles that a case's arithmetic and memory accesses take at a core's rates, with nothing around them.

The rates are those of the cores' manuals. None is fitted to a result of ours.
"""

import math
from typing import NamedTuple

STAGE_STEPS = 4
"""Beside its long multiplication, a requantisation rounds, shifts, adds the zero point and clamps."""
SERIES_STEPS = 12
"""A float exponential or reciprocal: four steps for the range, and a polynomial of the fourth degree."""


class Work(NamedTuple):
    dot_products: int = 0
    """Multiplications whose neighbours add to the same sum, so that one instruction can do several."""
    products: int = 0
    """All other multiplications, each with its addition."""
    steps: int = 0
    """Additions, shifts and conversions."""
    maxima: int = 0
    """Choices of the larger of two values. A vector unit has an instruction for that, and other cores take two."""
    stages: int = 0
    """Outputs that are requantised, or in float get a bias."""
    accesses: int = 0
    """Elements that are loaded or stored for that arithmetic. Each counts once, however often it is used."""
    look_ups: int = 0
    copies: tuple[tuple[int, int], ...] = ()
    """Runs of elements that only move, as (how many, how long)."""


class Core(NamedTuple):
    multiply_add: int
    """In cycles, as are the next four."""
    float_multiply_add: int | None
    long_multiply: int
    """The upper word of a product of two words."""
    step: int
    access: int
    lanes: int = 1
    """The words that one instruction works on."""
    dot_lanes: tuple[int, int] = (1, 1)
    """The products that one instruction adds up, of 8-bit and of 16-bit inputs."""
    reads_unaligned: bool = True

    def takes(self, type: str) -> bool:
        """Floats are left out where there is no FPU, since the compiler's library then takes all the time."""
        return type != "float32" or self.float_multiply_add is not None

    def floor(self, work: Work, element_bytes: int) -> float:
        is_float, vector_bytes = element_bytes == 4, 4 * self.lanes
        multiply_add = (is_float and self.float_multiply_add) or self.multiply_add
        stage = self.step if is_float else self.long_multiply + STAGE_STEPS * self.step
        cycles = work.dot_products * multiply_add / (self.lanes if is_float else self.dot_lanes[element_bytes - 1])
        cycles += (work.products * multiply_add + work.steps * self.step + work.stages * stage) / self.lanes
        cycles += work.maxima * self.step * (1 / self.lanes if self.lanes > 1 else 2)
        cycles += work.accesses * self.access / (vector_bytes // element_bytes if self.lanes > 1 else 1)
        cycles += work.look_ups * self.access / min(self.lanes, 2)  # A gather fetches one element in each cycle.
        for runs, length in work.copies:
            size = length * element_bytes
            widest = vector_bytes if self.reads_unaligned else math.gcd(size, vector_bytes)
            cycles += runs * math.ceil(size / widest) * 2 * self.access
        return cycles


CORES = {
    # A Cortex-M0+ makes a long product from four short ones, with six shifts and additions.
    "cortex-m0": Core(2, None, long_multiply=10, step=1, access=2, reads_unaligned=False),
    "cortex-m4": Core(1, 2, long_multiply=1, step=1, access=1, dot_lanes=(2, 2)),
    "cortex-m55": Core(2, 2, long_multiply=2, step=2, access=2, lanes=4, dot_lanes=(16, 8)),
    "rv32imc": Core(2, None, long_multiply=5, step=1, access=1, reads_unaligned=False),
}
"""By target."""
