"""int8 ADD, SUB and MUL, four elements at a time."""

from collections.abc import Callable
from dataclasses import replace
from functools import cache, cached_property
from typing import TypeVar

import numpy as np

from mcuplan.backends.arm.assembler import Register
from mcuplan.backends.helium.maps import MapLoop
from mcuplan.backends.helium.requantization import VectorRequantization, VectorTables, clamp, shift_factors
from mcuplan.chips.chip import Chip
from mcuplan.ir.arguments import Constant
from mcuplan.ir.problems import Factor, Product, Sum
from mcuplan.kernels.kernel import only_if
from mcuplan.kernels.maps import Run, RunKernel
from mcuplan.kernels.requantization.weighted_sum import WeightedSum, fit, longest_shift

HALF = Factor(2**30, 0)
"""The factor of the input of an ADD that has the larger scale. It needs no rounding."""


class _Loop(MapLoop):
    """Its function has a table of numbers, which it loads into registers first."""

    def __init__(self, chip: Chip) -> None:
        super().__init__(chip, ("int8",) * 3, table="int32")
        self.numbers, self.inputs = self.tables[0], self.asm.take(2, "four elements of each input", "q")

    def scalar(self, holds: str) -> Register:
        self.asm.load_next(self.numbers, [register := self.asm.take_one(holds)])
        return register

    def vector(self, holds: str) -> Register:
        self.asm.op("vdup.32", vector := self.asm.take_one(holds, "q"), scalar := self.scalar(holds))
        self.asm.release(scalar)
        return vector

    def run(self, name: str, summary: str, combine: Callable[[], Register]) -> Run:
        def body() -> Register:
            for index, vector in enumerate(self.inputs):
                self.load(index, vector)
            return combine()

        return self.finish(name, summary, body)[1]

    def requantizer(self, form: VectorRequantization) -> Callable[[Register], Register]:
        """Takes three numbers: the multiplier, the shift factor and the zero point."""
        multiplier, factor = self.scalar("the output's multiplier"), self.vector("the output's shift factor")
        zero_point = self.scalar("the output's zero point")

        def requantize(sums: Register) -> Register:
            form.multiply(self.asm, [sums], multiplier)
            form.shift_right(self.asm, [sums], factor, zero_point)
            form.saturate(self.asm, [sums], 32)
            return sums

        return requantize


def _with_numbers(run: Run, *numbers: int) -> Run:
    return replace(run, tables={"table": Constant("numbers", np.array(numbers, np.int32))})


_Int8 = TypeVar("_Int8", Sum, Product)


class _Requantized(RunKernel[_Int8]):
    takes_single_values = False
    largest_sum: int

    @cached_property
    def tables(self) -> VectorTables | None:
        return VectorTables.of(self.arithmetic.requantization, self.problem.output.dtype, self.largest_sum)

    @only_if
    def scales_down(self) -> bool:
        """The output's multiplier is below 1."""
        return self.tables is not None and not self.tables.form.shifts_left

    @property
    def requantization(self) -> tuple[VectorRequantization, tuple[int, ...]]:
        assert self.tables
        form = self.tables.form
        return form, (
            int(self.tables.multipliers[0]),
            int(self.tables.factors[0]),
            self.arithmetic.requantization.zero_point,
        )


class HeliumMultiply(_Requantized[Product]):
    name = "Helium multiply"
    computes = Product
    largest_sum = 255 * 255

    def run(self, multiple: int) -> Run:
        form, numbers = self.requantization
        return _with_numbers(
            _multiply(form, self.chip), *(each.zero_point for each in self.arithmetic.inputs), *numbers
        )


@cache
def _multiply(form: VectorRequantization, chip: Chip) -> Run:
    loop = _Loop(chip)
    zero_points = loop.scalar("the zero point of the left input"), loop.scalar("that of the right one")
    requantize = loop.requantizer(form)

    def combine() -> Register:
        for vector, zero_point in zip(loop.inputs, zero_points, strict=True):
            loop.asm.op("vsub.i32", vector, vector, zero_point)
        loop.asm.op("vmul.i32", loop.inputs[0], *loop.inputs)
        return requantize(loop.inputs[0])

    return loop.run("multiply_int8", "Requantises the product of both inputs less their zero points.", combine)


class HeliumAdd(_Requantized[Sum]):
    """Follows the reference step by step."""

    name = "Helium add"
    computes = Sum
    largest_sum = 255 << 20

    @property
    def coarse(self) -> int:
        """Which input has the larger scale."""
        return int(self.arithmetic.factors[1] == HALF)

    def applies(self) -> bool:
        return super().applies() and self.arithmetic.signs == (1, 1)

    @only_if
    def one_input_is_halved(self) -> bool:
        """One input is scaled by exactly a half, and the other by no more."""
        factors = self.arithmetic.factors
        return factors[self.coarse] == HALF and factors[1 - self.coarse].shift <= 0

    def run(self, multiple: int) -> Run:
        coarse, fine = self.arithmetic.inputs[self.coarse], self.arithmetic.inputs[1 - self.coarse]
        multiplier, shift = self.arithmetic.factors[1 - self.coarse]
        form, numbers = self.requantization
        scaling = -fine.zero_point << 20, multiplier, int(shift < 0), int(shift_factors(np.array(-shift)))
        return _with_numbers(_add(form, self.coarse, self.chip), *scaling, -coarse.zero_point << 19, *numbers)


@cache
def _add(form: VectorRequantization, coarse_index: int, chip: Chip) -> Run:
    loop = _Loop(chip)
    asm, coarse, fine = loop.asm, loop.inputs[coarse_index], loop.inputs[1 - coarse_index]
    fine_offset, multiplier = loop.scalar("the finer input's offset"), loop.scalar("its multiplier")
    sign, factor = loop.scalar("1 if it is shifted, to round negative halves"), loop.vector("its shift factor")
    coarse_offset = loop.scalar("the coarser input's offset")
    requantize = loop.requantizer(form)
    asm.op("vmov.i32", fine_gain := asm.take_one("2^20", "q"), 1 << 20)
    asm.release(loop.numbers)
    asm.constant(coarse_gain := asm.take_one("2^19"), 1 << 19)

    def combine() -> Register:
        asm.op("vmlas.s32", fine, fine_gain, fine_offset)
        asm.op("vqrdmulh.s32", fine, fine, multiplier)
        asm.op("vqdmlah.s32", fine, fine, sign)
        asm.op("vqrdmlash.s32", fine, factor, coarse_offset)
        asm.op("vmla.s32", fine, coarse, coarse_gain)
        return requantize(fine)

    summary = "Scales one input down to half the other's scale, both with 20 more bits, and requantises their sum."
    return loop.run("add_int8", summary, combine)


class LinearAdd(RunKernel[Sum]):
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

    def run(self, multiple: int) -> Run:
        assert self.weighted_sum
        (slopes, offset, shift), stage = self.weighted_sum, self.arithmetic.requantization
        return _with_numbers(_linear_add(shift, stage.low, stage.high, self.chip), *slopes, offset)


@cache
def _linear_add(shift: int, low: int, high: int, chip: Chip) -> Run:
    loop = _Loop(chip)
    asm, (left, right) = loop.asm, loop.inputs
    left_slope, right_slope = loop.vector("the slope of the left input"), loop.scalar("that of the right one")
    offset = loop.scalar("the offset")

    def combine() -> Register:
        asm.op("vmlas.s32", left, left_slope, offset)
        asm.op("vmla.s32", left, right, right_slope)
        asm.op("vshr.s32", left, left, shift)
        if (low, high) == (-128, 127):
            asm.op("vqmovnb.s16", left, left)
        else:
            clamp(asm, [left], 32, low, high)
        return left

    summary = "Adds by a weighted sum that was checked against the reference for every pair of inputs."
    return loop.run("add_int8_linear", summary, combine)
