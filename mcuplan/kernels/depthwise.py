"""The drivers of depthwise convolutions and of pools, in which each output channel reads one input channel."""

from typing import ClassVar

from mcuplan.ir.problems import Pooling
from mcuplan.kernels.common import shape_name
from mcuplan.kernels.product import FilterKernel
from mcuplan.kernels.windows import WindowedKernel


class DepthwiseKernel(FilterKernel):
    def applies(self) -> bool:
        return super().applies() and self.problem.is_depthwise

    @property
    def multiplier(self) -> int:
        """The output channels for each input channel."""
        return self.geometry.output_channels // self.geometry.input_channels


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
