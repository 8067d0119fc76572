"""int8 ADD, SUB and MUL, on the four values of a word at a time."""

from functools import cached_property

from mcuplan.ir.arguments import Code
from mcuplan.ir.problems import Product, Sum
from mcuplan.kernels.kernel import only_if
from mcuplan.kernels.maps import MapKernel, MapRoutine
from mcuplan.kernels.requantization import OutputFormat
from mcuplan.kernels.requantization.fused import LONGEST_SHIFT
from mcuplan.kernels.requantization.weighted_sum import WeightedSum, fit, longest_shift


class DspAdd(MapKernel[Sum]):
    name = "DSP add"
    computes = Sum

    @only_if
    def is_a_weighted_sum(self) -> bool:
        """One weighted sum gives exactly the reference's output for all 65,536 pairs of inputs."""
        return self.weighted_sum is not None

    @cached_property
    def weighted_sum(self) -> WeightedSum | None:
        """SMLAW keeps only the upper 32 bits of its product, so each loses 8 bits of fraction."""
        return fit(self.arithmetic, longest_shift(self.arithmetic), dropped_bits=8)

    def run(self, multiple: int) -> MapRoutine:
        assert self.weighted_sum
        stage = OutputFormat.of(self.arithmetic.requantization)
        code = Code(
            "dsp/elementwise.add",
            name="add_int8",
            has_rest=multiple % 4 > 0,
            singles=self.singles,
            stage=stage,
            **self.weighted_sum._asdict(),
        )
        return _run(code, 5.5 if any(self.singles) else 7.5, stage, multiple)


class DspMultiply(MapKernel[Product]):
    name = "DSP multiply"
    computes = Product

    @property
    def shift(self) -> int:
        return -self.arithmetic.requantization.factor.shift

    @only_if
    def scales_down(self) -> bool:
        """The product is scaled by a factor between 2^-24 and 1/2, and is rounded twice."""
        return 0 < self.shift <= LONGEST_SHIFT and not self.arithmetic.requantization.rounds_once

    def run(self, multiple: int) -> MapRoutine:
        requantization = self.arithmetic.requantization
        stage = OutputFormat.of(requantization)
        code = Code(
            "dsp/elementwise.multiply",
            name="multiply_int8",
            has_rest=multiple % 4 > 0,
            singles=self.singles,
            stage=stage,
            shift=self.shift,
            zero_points=tuple(tensor.zero_point for tensor in self.arithmetic.inputs),
            multiplier=requantization.factor.multiplier,
            offset=(2 * stage.zero_point + 1) << (self.shift - 1),
        )
        return _run(code, 8.5 if any(self.singles) else 9.5, stage, multiple)


def _run(code: Code, cycles_per_element: float, stage: OutputFormat, multiple: int) -> MapRoutine:
    clamps = (stage.low > -128) + (stage.high < 127)
    code_bytes = 170 + 30 * clamps + 70 * (multiple % 4 > 0)
    return MapRoutine(code, 35 + 18 * (multiple % 4), cycles_per_element + 2.5 * clamps, code_bytes)
