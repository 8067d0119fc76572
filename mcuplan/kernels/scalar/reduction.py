"""Quantised SUM and MEAN, with the totals of several channels in registers."""

from collections.abc import Iterator

from mcuplan.ir.arguments import Code
from mcuplan.ir.candidate import Candidate, Cost
from mcuplan.ir.problems import Reduction
from mcuplan.ir.problems.arithmetic import Term
from mcuplan.kernels.kernel import register
from mcuplan.kernels.plain.work import Work
from mcuplan.kernels.reducing import ScaledSumKernel
from mcuplan.kernels.requantization import OutputFormat
from mcuplan.kernels.scalar.cores import ScalarKernel, largest_divisor
from mcuplan.kernels.scalar.rescaled import scale_for


@register
class ScalarSum(ScaledSumKernel, ScalarKernel[Reduction]):
    name = "scalar sum"

    def candidates(self) -> Iterator[Candidate]:
        problem, chip, channels, pixels = self.problem, self.chip, self.channels, self.pixels
        assert problem.requantization
        # A single channel fills the loop with several pixels instead.
        block = largest_divisor(channels, 4)
        unroll = largest_divisor(pixels // self.rows if problem.is_carried else pixels, 8) if channels == 1 else 1
        low, high = Term(problem.input.zero_point).bounds(problem.input)
        scale = scale_for(problem.requantization.factor, (low * pixels, high * pixels), chip)
        code = Code(
            "scalar/reduction.sum_pixels",
            name=f"sum_{pixels}x{channels}",
            type=problem.input.type,
            shape=(pixels, channels),
            tile=(unroll, block),
            carried_rows=self.rows if problem.is_carried else 0,
            offset=-problem.input.zero_point * pixels,
            scale=scale,
            stage=OutputFormat.of(problem.requantization),
        )
        adding = problem.input.count * Work(steps=1, loads=1, loops=1 / (block * unroll)).cycles(chip) / self.rows
        results = problem.output.count * (scale.work.cycles(chip) + Work(4, 1, loops=2 / block).cycles(chip))
        code_bytes = 100 + 40 * block + 6 * unroll
        cost = Cost(per_call=30, per_row=adding + results / self.rows, code_bytes=code_bytes)
        if problem.is_carried:
            per_call = 40 + channels * Work(1, 2, loops=3 / block).cycles(chip)
            cost = Cost(once=results, per_call=per_call, per_row=adding, code_bytes=code_bytes + 50)
        yield self.layer(code, cost)
