"""Bilinear interpolation, as a loop over the output's rows around a function for one row."""

from collections.abc import Iterator

from mcuplan.ir.arguments import Code, Constant
from mcuplan.ir.candidate import PLAIN_C, Candidate
from mcuplan.ir.cost import Cost
from mcuplan.ir.problems.resizing import Interpolation
from mcuplan.kernels.kernel import Kernel, register

FEW_CHANNELS = 3
"""A loop over no more channels than this would take about as long as they do, so each is written out."""


def interpolating_layer(problem: Interpolation, row: Code, cost: Cost, takes_sizes: bool = False) -> Candidate:
    """Unless the `row` is built for this layer, it `takes_sizes`, which are the width and the depth."""
    arguments = problem.arguments(problem.input.shape[3]) | {"shares": Constant("shares", problem.shares)}
    code = Code("resize.bilinear", type=problem.input.type, row=row, takes_sizes=takes_sizes)
    return Candidate(code, arguments, len(problem.rows), batch=problem.input.shape[0], cost=cost)


@register
class PlainInterpolation(Kernel[Interpolation]):
    name = PLAIN_C
    solves = Interpolation

    def candidates(self) -> Iterator[Candidate]:
        output = self.problem.output
        depth, unit = output.shape[3], f"{output.type} bilinear element{' in floats' * (output.type == 'uint8')}"
        work = {unit: output.count, "bilinear pixel": output.count // depth}
        written_out = depth * (depth <= FEW_CHANNELS and not self.chip.saves_flash)
        row = Code("resize.bilinear_row", type=output.type, depth=written_out)
        cost = Cost(work=work, code_bytes=200 + 100 * (written_out or 1))
        yield interpolating_layer(self.problem, row, cost.on(self.chip, len(self.problem.rows)), takes_sizes=True)
