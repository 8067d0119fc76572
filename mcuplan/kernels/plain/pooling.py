"""Any pooling: window by window, or for a global one by totals that grow as the rows arrive."""

import math
from collections.abc import Iterator

from mcuplan.ir.arguments import Argument, Code, FirstRow, Read, RowCount, Scratch
from mcuplan.ir.candidate import PLAIN_C, Candidate
from mcuplan.ir.cost import Cost
from mcuplan.ir.problems import Pooling
from mcuplan.ir.problems.geometry import Axis
from mcuplan.kernels.kernel import Kernel, register


@register
class PlainPooling(Kernel[Pooling]):
    name = PLAIN_C
    solves = Pooling

    def candidates(self) -> Iterator[Candidate]:
        yield self._global() if self.problem.is_global else self._windowed()

    def _windowed(self) -> Candidate:
        problem, geometry = self.problem, self.problem.geometry
        images: dict[str, Argument] = {"input": Read(problem.input, geometry.window()), "output": problem.write}
        outputs = problem.output.count
        down, across = (_taps_inside(axis) for axis in (geometry.y, geometry.x))
        work = {
            "pooled pixel": outputs / geometry.input_channels,
            f"{self._sort} output": outputs,
            "pooled row": outputs * down,
            f"{self._sort} tap": outputs * down * across,
        }
        return Candidate(
            Code("pooling.pool", type=problem.input.type, reduction=problem.reduction),
            {**images, "g": geometry.struct(problem.input), **self._bounds_and_rows()},
            rows=geometry.y.output,
            batch=geometry.batch,
            cost=Cost(work=work, code_bytes=450).on(self.chip, geometry.y.output),
        )

    def _global(self) -> Candidate:
        problem, geometry = self.problem, self.problem.geometry
        channels, height, width = geometry.input_channels, geometry.y.input, geometry.x.input
        lanes = 4 if self.chip.target.backend.has_few_registers else 8  # Their totals fit the registers.
        shape = {"channels": channels, "height": height, "width": width, "lanes": lanes}
        finishing = {f"global {self._sort} output": channels}
        finishing["division"] = channels * (self._sort == "integer mean" and self.chip.target.backend.divides_slowly)
        work = {**finishing, f"global {self._sort} tap": problem.input.count}
        work["loop"] = height * width * (channels < lanes)  # So few channels do not share the cost of a pass.
        # All outputs fall into the last call, so one time slice must have room for them.
        once = self.chip.prices.of(**finishing) if self.chip.longest_call else 0
        operands: dict[str, Argument] = {"input": Read(problem.input, "rows"), "output": problem.write}
        return Candidate(
            Code("pooling.global_pool", type=problem.input.type, reduction=problem.reduction, **shape),
            {**operands, "carry": Scratch(4 * channels, carried=True), **self._bounds_and_rows()},
            rows=height,
            grain=math.ceil(4 / width),
            ordered=True,
            cost=Cost(once=once, per_call=4 * channels, work=work, code_bytes=250).on(self.chip, height),
        )

    @property
    def _sort(self) -> str:
        """What the cycles depend on."""
        numbers = "float" if self.problem.input.type == "float32" else "integer"
        return f"{numbers} {self.problem.reduction.replace('_', ' ')}"

    def _bounds_and_rows(self) -> dict[str, Argument]:
        return {"low": self.problem.low, "high": self.problem.high, "first_row": FirstRow(), "rows": RowCount()}


def _taps_inside(axis: Axis) -> float:
    """On average, since windows at the edge hang over."""
    starts = (output * axis.stride - axis.padding for output in range(axis.output))
    return sum(max(0, min(start + axis.taps, axis.input) - max(start, 0)) for start in starts) / axis.output
