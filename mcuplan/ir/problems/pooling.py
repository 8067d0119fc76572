"""Reductions over a sliding window."""

from dataclasses import dataclass
from typing import Literal

from mcuplan.ir.arguments import Write
from mcuplan.ir.candidate import KernelProblem
from mcuplan.ir.graph import Tensor
from mcuplan.ir.problems.geometry import Geometry

Statistic = Literal["mean", "maximum", "root_mean_square"]


@dataclass(frozen=True, eq=False)
class Pooling(KernelProblem):
    """Reduces the stored values that lie inside the image, and clamps the result to `low` and `high`.

    An integer mean rounds halves away from zero. Only the window of a maximum can lie wholly outside the image, which
    gives `low`.
    """

    input: Tensor
    output: Tensor
    geometry: Geometry
    reduction: Statistic
    low: float
    high: float

    @property
    def is_maximum(self) -> bool:
        return self.reduction == "maximum"

    @property
    def is_global(self) -> bool:
        """Whether one window covers a single image of several rows, so that it can be summed up as the rows arrive."""
        y, x = self.geometry.y, self.geometry.x
        covers_all = all(axis.output == 1 and axis.taps - axis.padding >= axis.input for axis in (y, x))
        return covers_all and self.geometry.batch == 1 and y.input > 1 and not self.geometry.is_excerpt

    @property
    def write(self) -> Write:
        return Write(self.output, "whole" if self.is_global else "rows")

    def __str__(self) -> str:
        return f"{self.input.type} {'global ' * self.is_global}pooling"
