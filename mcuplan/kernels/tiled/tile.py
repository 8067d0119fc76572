"""The innermost function of a tiled convolution: the sums of a few pixels for a few output channels."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from mcuplan.chips.chip import Chip
from mcuplan.ir.arguments import Code
from mcuplan.ir.graph import Array
from mcuplan.kernels.plain.prices import prices_of
from mcuplan.targets import InstructionSet

Shape = tuple[int, int]
"""A tile's pixels and channels."""


@dataclass(frozen=True)
class Tile:
    """Stands for `void products(input, weights, starts, sums)`, which stores the sums as [channel][pixel].

    A pixel's window is `runs` stretches of `length` contiguous inputs.
    """

    input: str
    sum: str
    pixels: int
    channels: int
    runs: int
    length: int
    pixel_step: int | None
    """The elements from one pixel's only run to the next one's. If None, `input` is pointers [pixel][run]."""
    is_gathered: bool
    """The inputs lie in scratch, where each window starts at a whole word."""
    has_starts: bool
    """Whether there is a parameter `starts`, with an int32 for each channel that its sums start from."""
    weight_offset: int
    """What must be added to each stored weight."""

    @property
    def name(self) -> str:
        depth = f"{self.runs}x{self.length}" if self.runs > 1 else self.length
        return f"{self.input}_products_{self.pixels}x{self.channels}_depth_{depth}"

    @property
    def summary(self) -> str:
        pixels = f"{self.pixels} pixels" if self.pixels > 1 else "one pixel"
        channels = f"{self.channels} channels" if self.channels > 1 else "one channel"
        return f"For {channels} of {pixels}, the sums of {self.runs * self.length} products each."


class Products(NamedTuple):
    """One way to compute a tile."""

    code: Code
    cycles: float
    code_bytes: int
    weight_count: int
    """The elements of packed weights that one call reads."""
    pack: Callable[[Array], Array]
    """From the stored weights [tile, channel, run, length] to [tile, weight_count]."""
    pack_starts: Callable[[Array], Array] = np.asarray


def shapes_in_c(sum_type: str, chip: Chip) -> list[Shape]:
    """The tiles whose sums and operands fit the core's registers, as a compiler hands them out."""
    instruction_set = chip.target.instruction_set
    if sum_type == "float32":
        return [(5, 4), (4, 4), (3, 4), (2, 4), (1, 8)] if prices_of(chip).has_fpu else [(1, 2)]
    if instruction_set in (InstructionSet.RISCV, InstructionSet.PORTABLE):
        return [(2, 2), (1, 4)] if sum_type == "int64" else [(3, 4), (2, 4), (1, 8)]
    if sum_type == "int64":
        return [(1, 1)] if instruction_set is InstructionSet.THUMB1 else [(1, 2)]
    return [(1, 2)] if instruction_set is InstructionSet.THUMB1 else [(2, 2), (1, 4)]


def products_in_c(tile: Tile, chip: Chip) -> Products:
    prices, sums = prices_of(chip), tile.pixels * tile.channels
    unrolled = min(tile.length, 1 if sums > 8 else 4)  # More would make gcc spill the sums.
    loads = tile.pixels + tile.channels
    step = loads * prices.load + sums * prices.product(tile.sum) + (tile.channels if tile.weight_offset else 0)
    run = tile.length * step + tile.length // unrolled * (prices.loop + tile.pixels) + 2 * tile.pixels + prices.loop
    steps_in_code = unrolled + tile.length % unrolled
    return Products(
        Code("tiled/products.products", name=tile.name, tile=tile, unrolled=unrolled),
        cycles=25 + 3 * sums + tile.runs * run,
        code_bytes=40 + 8 * sums + steps_in_code * 4 * (loads + 2 * sums),
        weight_count=tile.runs * tile.length * tile.channels,
        pack=lambda weights: np.moveaxis(weights, 1, -1).reshape(len(weights), -1),
    )
