"""A dense layer with one row, which reads its input where it lies and so needs no scratch."""

from collections.abc import Iterator

from mcuplan.ir.arguments import Read
from mcuplan.ir.candidate import Candidate, Cost
from mcuplan.kernels.dsp.filters import FilterKernel
from mcuplan.kernels.dsp.multiply import multiply
from mcuplan.kernels.kernel import only_if, register
from mcuplan.targets import Feature


@register
class DspDense(FilterKernel):
    name = "DSP dense"
    widens_input = False

    def applies(self) -> bool:
        return super().applies() and self.geometry.is_one_vector

    @only_if
    def can_load_words(self) -> bool:
        """The input has at least 4 values, and words may be loaded from any address."""
        return self.geometry.input_channels >= 4 and self.chip.has(Feature.UNALIGNED)

    def candidates(self) -> Iterator[Candidate]:
        problem, batch = self.problem, self.geometry.batch
        for loads_singly in self.ways_to_load:
            matrix = self.matrix(pixels=1, channels=6, loads_singly=loads_singly)
            function = multiply(matrix, self.chip)
            cycles = batch * function.cycles + self.chip.flash_waits(matrix.bytes, batch)
            yield Candidate(
                function.code,
                {"input": Read(problem.input, "rows"), "weights": self.packed(matrix), "output": problem.write},
                batch=batch,
                multiplies=problem.multiplies,
                cost=Cost(per_call=self.chip.code_waits(function.bytes), per_row=cycles, code_bytes=function.bytes),
            )
