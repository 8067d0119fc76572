"""The mean, maximum or root mean square of each window."""

import math
from collections.abc import Iterator

import numpy as np

from mcuplan.ir.candidate import Context
from mcuplan.ir.graph import Shape
from mcuplan.ir.problems import Pooling
from mcuplan.ir.problems.pooling import Statistic
from mcuplan.ops.quantized import Activation, Fused
from mcuplan.ops.registry import concerns, register, supported_only_if, valid_only_if
from mcuplan.ops.scalings import has_one_scale
from mcuplan.ops.windows import Windowed, simplified

REDUCTIONS: dict[str, Statistic] = {
    "AVERAGE_POOL_2D": "mean",
    "MAX_POOL_2D": "maximum",
    "L2_POOL_2D": "root_mean_square",
}


@register("AVERAGE_POOL_2D", "MAX_POOL_2D", types=["float32", "int8", "int16", "uint8"])
@register("L2_POOL_2D", types=["float32"])
class PoolOperator(Fused, Windowed):
    filter_height: int = 0
    filter_width: int = 0

    @property
    def taps(self) -> Shape:
        return self.filter_height, self.filter_width

    @property
    def is_maximum(self) -> bool:
        return self.kind == "MAX_POOL_2D"

    @property
    def neutral_value(self) -> float | None:
        if not self.is_maximum:
            return None  # A mean counts the elements that a PAD adds, but leaves out its own padding.
        return -math.inf if self.variant == "float32" else int(np.iinfo(self.input.dtype).min)

    @valid_only_if
    def types_match(self) -> bool:
        """The input and the output have the same type."""
        return self.input.type == self.output.type

    @valid_only_if
    def activation_has_a_scale(self) -> bool:
        """An integer output with a fused activation has one scale and zero point, and the scale is not 0."""
        needs_none = self.variant == "float32" or self.fused_activation_function is Activation.NONE
        return needs_none or (has_one_scale(self.output) and self.output.scale > 0)

    @concerns("int8", "uint8", "int16")
    @supported_only_if
    def sum_fits(self) -> bool:
        """The window of an integer mean covers fewer than 2^22 inputs, or 65,535 for int16."""
        covered = math.prod(min(axis.taps, axis.input) for axis in self.axes())
        return self.is_maximum or self.variant == "float32" or covered < (65_535 if self.variant == "int16" else 2**22)

    def lower(self, context: Context) -> Iterator[Pooling]:
        geometry, _ = simplified(self.geometry())
        yield Pooling(self.input, self.output, geometry, REDUCTIONS[self.kind], *self.output_range)
