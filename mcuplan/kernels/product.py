"""The driver of convolutions and dense layers, in which every output channel reads the whole window."""

from typing import ClassVar

from mcuplan.chips.chip import Chip
from mcuplan.ir.problems import Contraction
from mcuplan.kernels.common import shape_name
from mcuplan.kernels.kernel import only_if
from mcuplan.kernels.windows import WindowedKernel

INTEGER_VARIANTS = ("int8", "other int8", "uint8", "int16")
ALL_VARIANTS = (*INTEGER_VARIANTS, "hybrid", "float32")


class FilterKernel(WindowedKernel[Contraction]):
    """A filter that slides forward over its input. Its microkernel sees it as `Contraction.simplified`."""

    solves = Contraction
    variants: ClassVar[tuple[str, ...]] = ("int8",)
    """The values of `Contraction.variant` that the microkernel takes."""

    def __init__(self, problem: Contraction, chip: Chip) -> None:
        super().__init__(problem.simplified, chip)

    def applies(self) -> bool:
        problem = self.problem
        return self.variant in self.variants and not (problem.is_transposed or problem.matrices)

    @property
    def variant(self) -> str:
        return self.problem.variant

    @only_if
    def filter_is_constant(self) -> bool:
        """The weights and the bias are constant."""
        return self.problem.is_constant

    @property
    def fill(self) -> int | str:
        """Padding holds the input's zero point, whose share of each sum the bias takes out again."""
        return "(int32_t)range[1]" if self.problem.zero_point_varies else self.problem.input.zero_point

    @property
    def code_name(self) -> str:
        problem, geometry = self.problem, self.geometry
        prefix = "" if problem.input.type == "int8" and problem.variant != "hybrid" else f"{problem.variant}_"
        if geometry.is_pointwise and not problem.is_depthwise:
            return f"{prefix}pointwise_{geometry.input_channels}_to_{geometry.output_channels}"
        return f"{prefix}{'depthwise' if problem.is_depthwise else 'convolve'}_{shape_name(geometry)}"


class ProductKernel(FilterKernel):
    def applies(self) -> bool:
        return super().applies() and not self.problem.is_depthwise and self.problem.groups == 1

    @property
    def depth(self) -> int:
        """The inputs under the window."""
        return self.geometry.taps * self.geometry.input_channels
