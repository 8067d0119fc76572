"""int8 pooling, on the four channels of a word at a time."""

from collections.abc import Iterator

from mcuplan.integers import ceil_div
from mcuplan.ir.arguments import Code
from mcuplan.ir.candidate import Candidate, Cost
from mcuplan.ir.problems import Pooling
from mcuplan.kernels.common import shape_name
from mcuplan.kernels.kernel import only_if, register
from mcuplan.kernels.windows import WindowedKernel
from mcuplan.targets import Feature

MOST_TAPS = 32
"""Each has a pointer on the stack, and code of its own."""


@register
class DspPooling(WindowedKernel[Pooling]):
    name = "DSP pooling"
    solves = Pooling
    needs = (Feature.DSP,)
    defers = True

    def applies(self) -> bool:
        return self.problem.input.type == "int8" and not self.problem.is_global

    @only_if
    def fills_a_word(self) -> bool:
        """There are at least 4 channels."""
        return self.geometry.input_channels >= 4

    @only_if
    def taps_are_few(self) -> bool:
        """The window has at most 32 taps."""
        return self.geometry.taps <= MOST_TAPS

    def candidates(self) -> Iterator[Candidate]:
        problem, geometry = self.problem, self.geometry
        taps, bounds = geometry.taps, {"low": int(problem.low), "high": int(problem.high)}
        name = f"{problem.reduction}_{shape_name(geometry)}"
        per_word = taps * (4.5 if self.chip.has(Feature.UNALIGNED) else 11) + (4 if problem.is_maximum else 18)
        per_pixel = 10 + 3 * taps + ceil_div(geometry.input_channels, 4) * per_word
        per_row = geometry.batch * (self.row_table_cycles() + geometry.x.output * per_pixel)
        yield Candidate(
            Code(f"dsp/pooling.{problem.reduction}", name=name, geometry=geometry, **bounds),
            self.window_arguments(-128 if problem.is_maximum else 0),
            geometry.y.output,
            batch=geometry.batch,
            cost=Cost(per_call=30, per_row=per_row, code_bytes=130 + 24 * taps + 80 * (not problem.is_maximum)),
        )
