"""Pools, a few channels of one pixel at a time."""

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

LARGEST_MEAN = 360


class ScalarPooling(PoolKernel):
    name = "scalar pooling"
    variants = (*PoolKernel.variants, "uint8 maximum", "int16 maximum", "float32 maximum")

    @only_if
    def columns_are_few(self) -> bool:
        """The window is at most 32 columns wide, since they are unrolled."""
        return self.geometry.x.taps <= WIDEST_WINDOW

    @only_if
    def reciprocal_is_exact(self) -> bool:
        """A mean is of at most 360 values, for which a 24-bit reciprocal divides exactly."""
        return self.problem.is_maximum or self.geometry.taps <= LARGEST_MEAN

    def ways(self) -> Iterator[Strips]:
        yield Strips(pixels=1, routines=self._routines, has_padding_rows=False)

    def _routines(self, strip: Strip) -> list[Routine]:
        problem, geometry, prices, type = self.problem, self.geometry, self.chip.prices, self.problem.input.type
        depth, height, is_float = geometry.input_channels, geometry.y.taps, type == "float32"
        width = largest_divisor(depth, table_of(self.chip).sizes.dense_channels // 2)
        values = width * sum(column is not None for column in strip.columns[0])
        per_value, per_output = (2, 1) if problem.is_maximum else (1, 14)
        row = prices.of(load=1 + values, step=1 + values * per_value, float_operation=2 * values * is_float, loop=1)
        group = height * row + prices.of(step=width * (1 + per_output), store=width, loop=1)
        limits = np.finfo(type) if is_float else np.iinfo(type)
        low, high = map(float if is_float else int, (max(problem.low, limits.min), problem.high))
        is_clamped = high < limits.max or (low > limits.min and not problem.is_maximum)
        parameters = [f"const {c_type(type)} *const *inside", "int32_t rows_inside", "int32_t offset"]
        routine = Routine.in_c(
            "portable/pooling.pool_strip",
            f"{problem.reduction}_{height}x{geometry.x.taps}_of_1x{depth}{strip.edges}",
            [*parameters, f"{c_type(type)} *restrict output"],
            # A mean divides once for each window, to find the reciprocal of its count.
            ENTRY_STEPS * prices.step + prices.division * (not problem.is_maximum) + depth / width * group,
            70 + values * (bytes_of(self.chip).load + 3 * per_value) + 3 * width * per_output,
            type=type,
            columns=strip.columns[0],
            depth=depth,
            width=width,
            is_maximum=problem.is_maximum,
            start=low if problem.is_maximum else 0,
            bounds=(low, high) if is_clamped else None,
        )
        return [routine]
