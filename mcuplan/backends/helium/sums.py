"""What the integer contractions share: which types they take, and how their sums leave the registers."""

from functools import cached_property
from typing import ClassVar

from mcuplan.backends.helium.requantization import VectorTables
from mcuplan.ir.problems import Contraction, Requantization
from mcuplan.ir.problems.stages import RawSums
from mcuplan.kernels.kernel import only_if
from mcuplan.kernels.product import INTEGER_VARIANTS, FilterKernel


class IntegerSums(FilterKernel):
    variants: ClassVar[tuple[str, ...]] = INTEGER_VARIANTS

    def applies(self) -> bool:
        types = self.problem.input.type, self.problem.weights.dtype.name
        return super().applies() and types in [("int8", "int8"), ("int16", "int8"), ("uint8", "uint8")]

    @property
    def summing(self) -> Contraction:
        """The problem as far as the assembly computes it."""
        return self.problem

    @cached_property
    def tables(self) -> VectorTables | None:
        stage = self.problem.stage
        if not isinstance(stage, Requantization):
            return None
        return VectorTables.of(stage, self.problem.output.dtype, self.problem.largest_sums)

    @only_if
    def weights_are_symmetric(self) -> bool:
        """Only uint8 weights have a zero point, and an int16 input has none."""
        problem = self.problem
        is_symmetric = not problem.weight_zero_point and (problem.input.type == "int8" or not problem.input.zero_point)
        return is_symmetric or problem.input.type == "uint8"

    @only_if
    def stage_is_known(self) -> bool:
        """The outputs are the int32 sums, or are scaled to 8 or 16 bits by a 32-bit multiplier."""
        types = {RawSums: ["int32"], Requantization: ["int8", "uint8", "int16"]}.get(type(self.summing.stage), [])
        return self.summing.output.type in types

    @only_if
    def sums_fit(self) -> bool:
        """No input can take a sum beyond 32 bits, unless the reference's sums wrap there too."""
        return self.problem.sum_type == "int32" or self.problem.largest_sums.max() < 2**31

    @only_if
    def shifts_agree(self) -> bool:
        """Where a long right shift makes negative halves need correcting, every channel has a right shift."""
        return isinstance(self.summing.stage, RawSums) or self.tables is not None
