"""What a convolution needs to know of the function that multiplies its pixels by its weights, whatever their type."""

from collections.abc import Mapping
from typing import NamedTuple

from mcuplan.assembler import Function
from mcuplan.integers import ceil_div
from mcuplan.ir.arguments import Code


class Multiplier(NamedTuple):
    """A function (input, output, pixels, weights, channels, output_pitch), which may take more numbers after those."""

    code: Code
    function: Function
    block: int
    """The output channels of a tile."""
    tile_cycles: Mapping[int, tuple[float, float]]
    """By the pixels of a tile, in falling order: the cycles that those pixels take once, and for each block."""

    def cycles(self, pixels: int, channels: int) -> float:
        """Of one call."""
        total = self.function.cycles + 6 * (len(self.tile_cycles) - 1)
        for size, (once, each_block) in self.tile_cycles.items():
            tiles, pixels = divmod(pixels, size)
            total += tiles * (once + ceil_div(channels, self.block) * each_block)
        return total

    def passes(self, pixels: int) -> int:
        """How often one call reads the weights."""
        count = 0
        for size in self.tile_cycles:
            tiles, pixels = divmod(pixels, size)
            count += tiles
        return count
