"""int8 pooling, on the four channels of a word at a time."""

from collections.abc import Iterator

from mcuplan.integers import ceil_div
from mcuplan.kernels.depthwise import PoolKernel
from mcuplan.kernels.kernel import only_if
from mcuplan.kernels.routine import Routine
from mcuplan.kernels.strips import Strip, Strips

MOST_TAPS = 32
"""Each has code of its own."""


class DspPooling(PoolKernel):
    name = "DSP pooling"

    @only_if
    def fills_a_word(self) -> bool:
        """There are at least 4 channels."""
        return self.geometry.input_channels >= 4

    @only_if
    def taps_are_few(self) -> bool:
        """The window has at most 32 taps."""
        return self.geometry.taps <= MOST_TAPS

    def ways(self) -> Iterator[Strips]:
        yield Strips(pixels=1, routines=self._routines)

    def _routines(self, strip: Strip) -> list[Routine]:
        problem, geometry, channels = self.problem, self.geometry, self.geometry.input_channels
        inside = [column for column in strip.columns[0] if column is not None]
        taps = tuple((line, column * channels) for line in range(geometry.y.taps) for column in inside)
        per_word = len(taps) * (4 if self.chip.reads_unaligned else 11) + (4 if problem.is_maximum else 18)
        # An overlapping last word, and a count that is only known at run time, cost each word more.
        per_word += 8 * (channels % 4 > 0) + 14 * (geometry.y.is_padded and not problem.is_maximum)
        parameters = ["const int8_t *const *lines", "int32_t offset", "int8_t *output"]
        routine = Routine.in_c(
            f"dsp/pooling.{problem.reduction}",
            f"{problem.reduction}_{geometry.y.taps}x{geometry.x.taps}_of_1x{channels}{strip.edges}",
            parameters + ["uint32_t count"] * (not problem.is_maximum),
            2 * geometry.y.taps + 3 * max(0, len(taps) - 4) + ceil_div(channels, 4) * per_word,
            30 + 16 * len(taps) + 80 * (not problem.is_maximum),
            taps=taps,
            channels=channels,
            low=int(problem.low),
            high=int(problem.high),
        )
        return [routine if problem.is_maximum else routine.given(count=f"(uint32_t)rows_inside * {len(inside)}")]
