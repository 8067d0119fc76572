"""What the tuned kernels for a quantised SUM or MEAN share."""

from mcuplan.ir.arguments import Argument, Code, FirstRow, Read, RowCount, Scratch, Write
from mcuplan.ir.candidate import Candidate, Cost
from mcuplan.ir.problems import Reduction
from mcuplan.kernels.kernel import Kernel, only_if


class ScaledSumKernel(Kernel[Reduction]):
    """Sees the input as [images, pixels, channels], and sums over the pixels. Any of the three may be 1."""

    solves = Reduction

    def applies(self) -> bool:
        return self.problem.requantization is not None and self.problem.input.count > 0

    @only_if
    def axes_are_neighbours(self) -> bool:
        """The sum is over one axis, or over neighbouring ones."""
        return self.problem.loops[0].count("r") == 1

    @property
    def pixels(self) -> int:
        return self.problem.input.count // self.problem.output.count

    @property
    def channels(self) -> int:
        roles, sizes = self.problem.loops
        return sizes[-1] if roles[-1] == "k" else 1

    @property
    def images(self) -> int:
        return self.problem.output.count // self.channels

    @property
    def rows(self) -> int:
        return self.problem.input.rows if self.problem.is_carried or self.images > 1 else 1

    def layer(self, code: Code, cost: Cost) -> Candidate:
        """Calls a function (input, output, images) or, if carried, (input, output, totals, first_row, rows)."""
        problem = self.problem
        arguments: dict[str, Argument] = {
            "input": Read(problem.input, "rows" if problem.is_carried or self.images > 1 else "whole"),
            "output": Write(problem.output, "whole" if problem.is_carried else "rows"),
        }
        if not problem.is_carried:
            return Candidate(code, {**arguments, "images": RowCount(self.images // self.rows)}, self.rows, cost=cost)
        arguments |= {"carry": Scratch(4 * self.channels, carried=True), "first_row": FirstRow(), "rows": RowCount()}
        return Candidate(code, arguments, self.rows, ordered=True, cost=cost)
