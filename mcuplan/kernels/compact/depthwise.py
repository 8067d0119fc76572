"""Depthwise convolutions: one pixel at a time, four channels at a time, over the taps that lie inside the image."""

from collections.abc import Iterator

from mcuplan.integers import ceil_div
from mcuplan.ir.arguments import Code
from mcuplan.ir.candidate import Candidate
from mcuplan.kernels.compact.layer import CompactKernel
from mcuplan.kernels.kernel import only_if, register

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

    def four_channels(self) -> tuple[Code, float]:
        """The function that sums four channels over the taps, and its cycles for each tap."""
        return Code("compact/depthwise.four_channels"), self.chip.prices.of(load=10, step=4, multiply_add=4, loop=1)

    def candidates(self) -> Iterator[Candidate]:
        geometry, taps, (four_channels, per_tap) = self.geometry, self.geometry.taps, self.four_channels()
        per_pixel = 70 + 20 * geometry.y.taps + 9 * taps + ceil_div(geometry.output_channels, 4) * (30 + taps * per_tap)
        code = Code(
            "compact/depthwise.depthwise",
            name="depthwise_compact",
            four_channels=four_channels,
            most_taps=MOST_TAPS,
            rounds_once=self.rounds_once,
        )
        yield self.layer(code, self.problem.weights, per_pixel, 700, self.window_operands)
