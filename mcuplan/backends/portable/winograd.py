"""Winograd's convolution in C, for cores on which it pays to make 16-bit products one at a time."""

from collections.abc import Sequence

from mcuplan.ir.arguments import Code
from mcuplan.kernels.common import largest_divisor
from mcuplan.kernels.kernel import table_of
from mcuplan.kernels.routine import Routine
from mcuplan.kernels.sizes import TileShape
from mcuplan.kernels.winograd.driver import Lanes, ProductBlock, WinogradKernel

_ADD = Code("portable/winograd.combine", name="wrapping_add", operator="+")
_SUBTRACT = Code("portable/winograd.combine", name="wrapping_subtract", operator="-")
_UNROLLED = 8
"""The most inputs in one pass of the loop. With more, gcc reorders the additions and spills the sums."""


class ScalarWinograd(WinogradKernel):
    @property
    def lanes(self) -> Lanes:
        load = Code("portable/winograd.load", name=f"load_{self.problem.input.type}", type=self.problem.input.type)
        return Lanes(1, load, (None,), _ADD, _SUBTRACT)

    def shapes(self, depth: int) -> Sequence[TileShape]:
        return table_of(self.chip).sizes.winograd_blocks

    def multiply(self, block: ProductBlock, blocks: int) -> Routine:
        prices, sizes = self.chip.prices, table_of(self.chip).sizes
        sums, loads = block.tiles * block.channels, block.tiles + block.channels
        unrolled = largest_divisor(block.length, _UNROLLED)
        step = prices.of(load=loads, multiply_add=sums) + prices.of(loop=1, step=1) / unrolled
        part = blocks * (block.length * step + prices.of(step=sums + 4, store=sums, loop=1)) + prices.of(step=6, loop=1)
        return Routine.in_c(
            "portable/winograd.multiply",
            block.name,
            ["const void *input", "const int16_t *weights", "uint32_t *sums", "int32_t blocks"],
            prices.of(step=10, load=10, store=10) + block.parts * part,
            120 + 6 * sums + unrolled * (loads * sizes.bytes.load + sums * sizes.bytes.multiply_add),
            block=block,
            unrolled=unrolled,
        )
