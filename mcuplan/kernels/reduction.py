"""The driver of sums over pixels: a quantised SUM or MEAN, or a pool of the whole image."""

from collections.abc import Callable

from mcuplan.ir.arguments import Argument, Code, FirstRow, Read, RowCount, Scratch, Write
from mcuplan.ir.candidate import Candidate
from mcuplan.ir.cost import Cost
from mcuplan.ir.graph import Tensor
from mcuplan.ir.problems import Reduction
from mcuplan.kernels.kernel import Kernel, only_if
from mcuplan.kernels.routine import Routine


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

    def by_images(self, code: Code, cost: Cost) -> Candidate:
        """Calls a function (input, output, images)."""
        input = Read(self.problem.input, "rows" if self.images > 1 else "whole")
        arguments: dict[str, Argument] = {"input": input, "output": Write(self.problem.output, "rows")}
        return Candidate(code, arguments | {"images": RowCount(self.images // self.rows)}, self.rows, cost=cost)


def carried_totals(
    input: Tensor, output: Tensor, rows: int, add: Callable[[int], Routine], finish: Routine, start: int = 0
) -> Candidate:
    """Adds the rows of one image to a total for each channel as they arrive, so that they need not all exist at once.

    `add` gives the function (input, totals, pixels) for so many pixels. `finish` takes `totals` and `output`.
    """
    channels, pixels = output.count, input.count // output.count // rows
    adding, entry = add(pixels), add(0).cycles
    code = Code(
        "totals.carried",
        name=f"sum_{pixels * rows}x{channels}",
        types=(input.type, output.type),
        shape=(rows, pixels, channels),
        add=adding,
        finish=finish,
        start=start,
    )
    arguments: dict[str, Argument] = {"input": Read(input, "rows"), "output": Write(output)}
    arguments |= {"totals": Scratch(4 * channels, carried=True), "first_row": FirstRow(), "rows": RowCount()}
    once, size = finish.cycles + 30 + 2 * channels, int(adding.bytes + finish.bytes + 70)
    cost = Cost(once=once, per_call=entry + 20, per_row=adding.cycles - entry, code_bytes=size)
    return Candidate(code, arguments, rows, ordered=True, cost=cost)
