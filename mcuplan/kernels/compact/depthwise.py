"""Depthwise convolutions: one pixel at a time, four channels at a time, over the taps that lie inside the image."""

from collections.abc import Iterator

from mcuplan.integers import ceil_div
from mcuplan.ir.arguments import Code
from mcuplan.ir.candidate import Candidate
from mcuplan.kernels.compact.layer import CompactKernel
from mcuplan.kernels.kernel import only_if, register
from mcuplan.targets import Feature

MOST_TAPS = 32


@register
class CompactDepthwise(CompactKernel):
    name = "compact depthwise"

    def applies(self) -> bool:
        return super().applies() and self.problem.is_depthwise

    @only_if
    def fills_a_word(self) -> bool:
        """There are at least 4 channels, and no depth multiplier."""
        return self.geometry.input_channels == self.geometry.output_channels >= 4

    @only_if
    def taps_are_few(self) -> bool:
        """The filter has at most 32 taps, since each has two pointers on the stack."""
        return self.geometry.taps <= MOST_TAPS

    def candidates(self) -> Iterator[Candidate]:
        geometry, has_dsp = self.geometry, self.chip.has(Feature.DSP)
        taps = geometry.taps
        per_pixel = 70 + 20 * geometry.y.taps + 9 * taps
        per_pixel += ceil_div(geometry.output_channels, 4) * (30 + taps * (18 if has_dsp else 30))
        code = Code(
            "compact/depthwise.depthwise",
            name="depthwise_compact",
            has_dsp=has_dsp,
            most_taps=MOST_TAPS,
            rounds_once=self.rounds_once,
        )
        yield self.layer(code, self.problem.weights, per_pixel, 700, self.window_operands)
