"""Tiles of sums in C, for every type but int8."""

from collections.abc import Sequence
from typing import ClassVar

import numpy as np

from mcuplan.chips.chip import Chip
from mcuplan.ir.arguments import Code
from mcuplan.kernels.kernel import table_of
from mcuplan.kernels.sizes import TileShape
from mcuplan.kernels.sums import SumKernel, Summation, SumTile


class CTiles(SumKernel):
    name = "C tiles"
    sum_types: ClassVar[tuple[str, ...]] = ("int32", "int64", "float32")

    def shapes(self) -> Sequence[TileShape]:
        return shapes_in_c(self.outputs.sum_type, self.chip)

    def summations(self, tile: SumTile) -> list[Summation]:
        return [summation_in_c(tile, self.chip)]


def shapes_in_c(sum_type: str, chip: Chip) -> Sequence[TileShape]:
    """The tiles whose sums and operands fit the core's registers, as a compiler hands them out."""
    if sum_type != "float32":
        return table_of(chip).sizes.sum_tiles[sum_type]
    return [(1, 2)] if chip.target.backend.has_soft_floats else [(5, 4), (4, 4), (3, 4), (2, 4), (1, 8)]


def summation_in_c(tile: SumTile, chip: Chip) -> Summation:
    prices, sums, loads = chip.prices, tile.pixels * tile.channels, tile.pixels + tile.channels
    unrolled = min(tile.length, 1 if sums > 8 else 4)  # More would make gcc spill the sums.
    step = prices.of(load=loads, step=tile.channels * bool(tile.weight_offset)) + sums * prices.product(tile.sum)
    passes = tile.length // unrolled
    run = tile.length * step + prices.of(loop=passes + 1, step=passes * tile.pixels, load=tile.pixels)
    return Summation(
        Code("portable/sums.products", name=tile.name, tile=tile, unrolled=unrolled),
        cycles=prices.of(step=25 + sums, store=sums) + tile.runs * run,
        code_bytes=40 + 8 * sums + (unrolled + tile.length % unrolled) * 4 * (loads + 2 * sums),
        weight_type="float32" if tile.sum == "float32" else "int8",
        weight_count=tile.runs * tile.length * tile.channels,
        pack=lambda weights: np.moveaxis(weights, 1, -1).reshape(len(weights), -1),
    )
