"""The driver of totals over pixels: SUM, MEAN, REDUCE_MAX, REDUCE_MIN, or a pool of the whole image."""

from collections.abc import Callable
from typing import ClassVar

import numpy as np

from mcuplan.ir.arguments import Argument, Code, FirstRow, Read, RowCount, Scratch, Write
from mcuplan.ir.candidate import Candidate
from mcuplan.ir.cost import Cost
from mcuplan.ir.graph import Tensor
from mcuplan.ir.problems import Reduction
from mcuplan.kernels.kernel import Kernel, only_if
from mcuplan.kernels.routine import Routine


class ReductionKernel(Kernel[Reduction]):
    """Sees the input as [images, pixels, channels], and reduces the pixels. Any of the three may be 1."""

    solves = Reduction
    types: ClassVar[tuple[str, ...]] = ("int8", "uint8", "int16")

    def applies(self) -> bool:
        input = self.problem.input
        return input.type in self.types and input.count > 0 and self.operation in ("sum", "max", "min")

    @property
    def operation(self) -> str | None:
        """How an input joins its total. Sums of integers count only if they are quantised."""
        formula = self.problem.formula
        if self.problem.requantization or (self.is_mean and self.problem.input.type == "float32"):
            return "sum"
        operation = formula.parameters["operation"] if formula.macro == "reduction.plain" else None
        return str(operation) if operation in ("max", "min") or self.problem.input.type == "float32" else None

    @property
    def is_mean(self) -> bool:
        """Whether the total must be divided. A quantised mean leaves that to its requantisation."""
        return self.problem.formula.macro == "reduction.mean"

    @property
    def start(self) -> float:
        """The total of no inputs."""
        type = self.problem.input.type
        limits = np.finfo(type) if type == "float32" else np.iinfo(type)
        start = {"max": limits.min, "min": limits.max}.get(str(self.operation), 0)
        return float(start) if type == "float32" else int(start)

    @only_if
    def axes_are_neighbours(self) -> bool:
        """It is over one axis, or over neighbouring ones."""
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
    input: Tensor, output: Tensor, rows: int, add: Callable[[int], Routine], finish: Routine, start: float = 0
) -> Candidate:
    """Adds the rows of one image to a total for each channel as they arrive, so that they need not all exist at once.

    `add` gives the function (input, totals, pixels) for so many pixels. `finish` takes `totals` and `output`.
    The totals of floats are floats, and all others int32.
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
