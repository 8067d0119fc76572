"""The drivers of depthwise convolutions and of pools, in which each output channel reads one input channel.

A microkernel may also take groups of a few input channels. It treats those as further taps of the filter's row.
"""

from dataclasses import replace
from typing import ClassVar

from mcuplan.ir.problems import Pooling
from mcuplan.kernels.common import shape_name
from mcuplan.kernels.product import FilterKernel
from mcuplan.kernels.strips import Columns, Strip
from mcuplan.kernels.windows import WindowedKernel

DEEPEST_GROUP = 4
"""Deeper groups are quicker as ordinary convolutions."""


class DepthwiseKernel(FilterKernel):
    takes_groups: ClassVar[bool] = False

    def applies(self) -> bool:
        return self.takes_filter and super().applies()

    @property
    def takes_filter(self) -> bool:
        problem = self.problem
        is_narrow = self.takes_groups and problem.is_constant and problem.groups > 1 and problem.depth <= DEEPEST_GROUP
        return problem.is_depthwise or is_narrow

    @property
    def variant(self) -> str:
        """That of one group."""
        return replace(self.problem, geometry=replace(self.geometry, input_channels=self.problem.depth)).variant

    @property
    def row_taps(self) -> int:
        """The weights in one row of a filter."""
        return self.geometry.x.taps * self.problem.depth

    @property
    def multiplier(self) -> int:
        """The output channels for each input channel, or for each group."""
        return self.geometry.output_channels // self.problem.groups

    def inputs_of(self, strip: Strip) -> Columns:
        """[pixel][weight of a row]: the elements from the strip's first input of a group; None for padding."""
        channels, group = self.geometry.input_channels, range(self.problem.depth)
        return tuple(
            tuple(None if column is None else column * channels + k for column in window for k in group)
            for window in strip.columns
        )


class PoolKernel(WindowedKernel[Pooling]):
    """A pool of the whole image is left to kernels that can sum it up as its rows arrive."""

    solves = Pooling
    variants: ClassVar[tuple[str, ...]] = ("int8 maximum", "int8 mean")
    """The types and the statistics that the microkernel takes."""

    def applies(self) -> bool:
        problem = self.problem
        return f"{problem.input.type} {problem.reduction}" in self.variants and not problem.is_global

    @property
    def fill(self) -> float:
        """Padding must change neither a maximum nor a sum."""
        return self.problem.low if self.problem.is_maximum else 0

    @property
    def code_name(self) -> str:
        return f"{self.problem.reduction}_pool_{shape_name(self.geometry)}"
