"""Pools, a few channels of one pixel at a time."""

from collections.abc import Iterator
from functools import cached_property
from statistics import fmean

import numpy as np

from mcuplan.backends.portable.depthwise import WIDEST_WINDOW
from mcuplan.backends.portable.measures import bytes_of
from mcuplan.backends.portable.reduction import joining_cycles
from mcuplan.ir.arguments import c_type
from mcuplan.kernels.common import largest_divisor
from mcuplan.kernels.depthwise import PoolKernel
from mcuplan.kernels.kernel import only_if, table_of
from mcuplan.kernels.routine import Routine
from mcuplan.kernels.strips import Strip, Strips

TYPES = ("int8", "uint8", "int16", "float32")
MOST_UNROLLED = 18
"""The inputs in one pass over the channels. A larger window gets a loop over its rows."""
MOST_MULTIPLIED = 128
"""The inputs of a mean that takes a reciprocal. That stays exact up to 254, but so many repay a division."""


class ScalarPooling(PoolKernel):
    name = "scalar pooling"
    variants = tuple(f"{type} {statistic}" for type in TYPES for statistic in ("maximum", "mean"))

    @only_if
    def columns_are_few(self) -> bool:
        """The window is at most 32 columns wide, since they are unrolled."""
        return self.geometry.x.taps <= WIDEST_WINDOW

    @cached_property
    def heights(self) -> list[int]:
        """For each output row, the rows of its window that lie inside the image."""
        y = self.geometry.y
        return [y.taps - (i not in y.unpadded and Strip(y, i, 1).columns[0].count(None)) for i in range(y.output)]

    def ways(self) -> Iterator[Strips]:
        yield Strips(pixels=1, routines=self._routines, has_padding_rows=False)

    def _routines(self, strip: Strip) -> list[Routine]:
        problem, geometry, prices, type = self.problem, self.geometry, self.chip.prices, self.problem.input.type
        depth, is_float, is_maximum = geometry.input_channels, type == "float32", problem.is_maximum
        columns = tuple(column for column in strip.columns[0] if column is not None)
        is_unrolled, most_channels = geometry.taps <= MOST_UNROLLED, table_of(self.chip).sizes.dense_channels // 2
        width = largest_divisor(depth, min(most_channels, MOST_UNROLLED // geometry.taps or most_channels))
        limits = np.finfo(type) if is_float else np.iinfo(type)
        low, high = map(float if is_float else int, (max(problem.low, limits.min), problem.high))
        # For an infinity, the reference gives the largest float.
        is_clamped = is_float or high < limits.max or (low > limits.min and not is_maximum)
        # Without padding the compiler knows the count, and may divide by a shift.
        is_shift = not geometry.y.is_padded and (geometry.y.taps * len(columns)).bit_count() == 1
        multiplies = not (is_maximum or is_float or geometry.taps > MOST_MULTIPLIED or (is_shift and type == "int16"))

        values, joining = width * len(columns), joining_cycles(type, "max" if is_maximum else "sum", self.chip)
        row = values * (prices.load + joining)
        row += prices.step * (depth > width) if is_unrolled else prices.of(load=1, step=1, loop=1)
        output = prices.store + is_clamped * joining_cycles(type, "max", self.chip) * (1 if is_maximum else 2)
        # A total of integers starts as its first input.
        output -= joining * (is_unrolled and not is_float and bool(columns))
        output += 0 if is_maximum else self._dividing(is_shift, multiplies)
        group = fmean(self.heights) * row + width * output + prices.loop * (depth > width)
        # A time slice cannot rely on the compiler to work out a reciprocal.
        entry = prices.division * (multiplies and (geometry.y.is_padded or self.chip.longest_call is not None))
        per_value = bytes_of(self.chip).load + ((18 if is_float else 6) if is_maximum else 8 if is_float else 3)
        parameters = [f"const {c_type(type)} *const *inside", "int32_t rows_inside", "int32_t offset"]
        routine = Routine.in_c(
            "portable/pooling.pool_strip",
            f"{problem.reduction}_{geometry.y.taps}x{geometry.x.taps}_of_1x{depth}{strip.edges}",
            [*parameters, f"{c_type(type)} *restrict output"],
            entry + depth / width * group,
            30 + values * per_value * (geometry.y.taps if is_unrolled else 1) + width * (4 if is_maximum else 30),
            type=type,
            columns=columns,
            rows=(min(self.heights), max(self.heights)) if is_unrolled else None,
            depth=depth,
            width=width,
            is_maximum=is_maximum,
            multiplies=multiplies,
            start=low if is_maximum else 0,
            bounds=(low, high) if is_clamped else None,
        )
        return [routine]

    def _dividing(self, is_shift: bool, multiplies: bool) -> float:
        """The cycles from a sum to its mean."""
        prices, type = self.chip.prices, self.problem.input.type
        if type == "float32":
            return prices.float_operation if is_shift else prices.float_division
        if not multiplies:
            return prices.of(step=6, division=0 if is_shift else 3 if self.chip.target.backend.divides_slowly else 1)
        return prices.of(step={"uint8": 3, "int8": 7, "int16": 12}[type] - is_shift)
