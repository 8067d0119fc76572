"""The portable int8 convolution, with its products in assembly."""

from collections.abc import Sequence

from mcuplan.backends.arm import lanes
from mcuplan.backends.portable.convolution import ScalarConvolution
from mcuplan.backends.portable.products import Scheme
from mcuplan.ir.arguments import Code
from mcuplan.kernels.routine import Routine

STACK_CHANNELS = 8
"""Where assembly cannot requantise, the sums of so many channels at a time wait on the stack for C to do it."""


class ThumbConvolution(ScalarConvolution):
    def widths(self) -> Sequence[int]:
        """Six pixels need every register."""
        return [width for width in super().widths() if width < 6 or not self.chip.reserves_r9]

    def multiply(self, scheme: Scheme) -> Routine:
        tile, count, slices = scheme.tile, scheme.filters, scheme.gathering.slices
        if slices == 1 and scheme.requantizer.is_fused:
            return Routine.of(lanes.multiply(tile, count, self.pitch, scheme.requantizer.stage, self.chip))
        function = lanes.accumulate(tile, STACK_CHANNELS, self.chip)
        code, cycles = function.code, slices * function.cycles * count / STACK_CHANNELS
        if slices == 1:
            parts = {"products": tile, "accumulate": code, "finish": scheme.finish}
            macro = "portable/products.multiply_in_groups"
            code = Code(macro, name=tile.name(count), count=count, group=STACK_CHANNELS, **parts)
        return scheme.with_outputs(code, cycles, function.bytes + 100, 1, self.chip)
