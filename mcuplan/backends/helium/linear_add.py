"""int8 ADD and SUB as one weighted sum, four elements at a time."""

from functools import cache, cached_property

from mcuplan.backends.arm.assembler import Register
from mcuplan.backends.helium.maps import MapLoop
from mcuplan.backends.helium.requantization import clamp
from mcuplan.chips.chip import Chip
from mcuplan.ir.problems import Sum
from mcuplan.kernels.kernel import only_if
from mcuplan.kernels.maps import MapKernel, MapRoutine
from mcuplan.kernels.requantization.weighted_sum import WeightedSum, fit, longest_shift


class LinearAdd(MapKernel[Sum]):
    name = "Helium linear add"
    computes = Sum
    takes_single_values = False

    @cached_property
    def weighted_sum(self) -> WeightedSum | None:
        shift = min(longest_shift(self.arithmetic), 22)
        return fit(self.arithmetic, shift, nudges=(0, 1, -1)) if shift > 16 else None

    @only_if
    def is_a_weighted_sum(self) -> bool:
        """One weighted sum gives exactly the reference's output for all 65,536 pairs of inputs."""
        return self.weighted_sum is not None

    def run(self, multiple: int) -> MapRoutine:
        assert self.weighted_sum
        stage = self.arithmetic.requantization
        return _linear_add(self.weighted_sum, stage.low, stage.high, self.chip)


@cache
def _linear_add(weighted_sum: WeightedSum, low: int, high: int, chip: Chip) -> MapRoutine:
    loop, (slopes, offset, shift) = MapLoop(chip, ("int8",) * 3), weighted_sum
    asm, left_slope = loop.asm, loop.filled(int(slopes[0]), "the slope of the left input")
    right_slope, start = asm.hold(slopes[1], "that of the right one"), asm.hold(offset, "the offset")

    def body() -> Register:
        left, right = loop.load(0), loop.load(1)
        asm.op("vmlas.s32", left, left_slope, start)
        asm.op("vmla.s32", left, right, right_slope)
        asm.op("vshr.s32", left, left, shift)
        if (low, high) == (-128, 127):
            asm.op("vqmovnb.s16", left, left)
        else:
            clamp(asm, [left], 32, low, high)
        return left

    summary = "Adds by a weighted sum that was checked against the reference for every pair of inputs."
    return loop.finish("add_int8_linear", summary, body)[1]
