"""Pools, a few channels of one pixel at a time."""

import math
from collections.abc import Iterator

import numpy as np

from mcuplan.backends.portable.depthwise import WIDEST_WINDOW
from mcuplan.backends.portable.measures import ENTRY_STEPS, bytes_of
from mcuplan.ir.arguments import c_type
from mcuplan.kernels.common import largest_divisor
from mcuplan.kernels.depthwise import PoolKernel
from mcuplan.kernels.kernel import only_if, table_of
from mcuplan.kernels.routine import Routine
from mcuplan.kernels.strips import Strip, Strips

TYPES = ("int8", "uint8", "int16", "float32")
LARGEST_MEANS = {"int8": 360, "uint8": 255}


class ScalarPooling(PoolKernel):
    name = "scalar pooling"
    variants = tuple(f"{type} {statistic}" for type in TYPES for statistic in ("maximum", "mean"))

    @only_if
    def columns_are_few(self) -> bool:
        """The window is at most 32 columns wide, since they are unrolled."""
        return self.geometry.x.taps <= WIDEST_WINDOW

    @only_if
    def reciprocal_is_exact(self) -> bool:
        """A mean is of at most 360 int8 or 255 uint8, for which a 24-bit reciprocal divides exactly."""
        return self.problem.is_maximum or self.geometry.taps <= LARGEST_MEANS.get(self.problem.input.type, math.inf)

    def ways(self) -> Iterator[Strips]:
        yield Strips(pixels=1, routines=self._routines, has_padding_rows=False)

    def _routines(self, strip: Strip) -> list[Routine]:
        problem, geometry, prices, type = self.problem, self.geometry, self.chip.prices, self.problem.input.type
        depth, height, is_float = geometry.input_channels, geometry.y.taps, type == "float32"
        width = largest_divisor(depth, table_of(self.chip).sizes.dense_channels // 2)
        values = width * sum(column is not None for column in strip.columns[0])
        # A maximum compares and chooses. The prices of cores with few registers already allow for more moves.
        per_value = (2 if self.chip.target.backend.has_few_registers else 3) if problem.is_maximum else 1
        floats = values * is_float * (2 if problem.is_maximum else 1)
        row = prices.of(load=1 + values, step=1 + values * per_value, float_operation=floats, loop=1)
        per_output = prices.step if problem.is_maximum else self._dividing(values // width * height)
        group = height * row + width * per_output + prices.of(step=width, store=width, loop=1)
        # A mean of bytes divides once for each window, to find the reciprocal of its count.
        # Without padding the compiler mostly knows that count, but a time slice cannot rely on it.
        may_divide = geometry.y.is_padded or self.chip.longest_call is not None
        entry = prices.of(step=ENTRY_STEPS, division=not problem.is_maximum and may_divide)
        limits = np.finfo(type) if is_float else np.iinfo(type)
        low, high = map(float if is_float else int, (max(problem.low, limits.min), problem.high))
        # The sum of a float mean may overflow, and the reference then gives the largest float.
        is_clamped = high < limits.max or ((low > limits.min or is_float) and not problem.is_maximum)
        parameters = [f"const {c_type(type)} *const *inside", "int32_t rows_inside", "int32_t offset"]
        routine = Routine.in_c(
            "portable/pooling.pool_strip",
            f"{problem.reduction}_{height}x{geometry.x.taps}_of_1x{depth}{strip.edges}",
            [*parameters, f"{c_type(type)} *restrict output"],
            entry + depth / width * group,
            70 + values * (bytes_of(self.chip).load + 3 * per_value) + width * (3 if problem.is_maximum else 42),
            type=type,
            columns=strip.columns[0],
            depth=depth,
            width=width,
            is_maximum=problem.is_maximum,
            start=low if problem.is_maximum else 0,
            bounds=(low, high) if is_clamped else None,
        )
        return [routine]

    def _dividing(self, count: int) -> float:
        """The cycles from a sum to its mean. Where no row is padding, the compiler knows the count."""
        prices, type = self.chip.prices, self.problem.input.type
        is_shift = not self.geometry.y.is_padded and count.bit_count() == 1
        if type == "float32":
            return prices.of(step=10, float_operation=3, float_division=not is_shift)
        if type == "int16" and not is_shift:
            return prices.of(step=6, division=3 if self.chip.target.backend.divides_slowly else 1.5)
        return prices.of(step=7 if type == "uint8" or is_shift else 14)
