"""What the convolutions and dense layers of all types share: which of the driver's loops they use.

A pointwise layer reads its pixels where they lie. Any other gathers strips of its input into scratch first.
"""

import math
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import NamedTuple

from mcuplan.backends.arm.assembler import Function
from mcuplan.backends.arm.assembler.vectors import VECTOR_BYTES
from mcuplan.backends.helium.columns import ColumnShape, copier, filler
from mcuplan.backends.helium.floats import with_plain_c
from mcuplan.backends.helium.taps import Taps, one_pixel
from mcuplan.integers import ceil_div, round_up
from mcuplan.ir.arguments import Argument, Code, Constant, Packing, Scratch, c_type
from mcuplan.kernels import gathering
from mcuplan.kernels.common import grain
from mcuplan.kernels.gathering import Gatherer
from mcuplan.kernels.product import ProductKernel
from mcuplan.kernels.routine import Routine
from mcuplan.kernels.strips import Strip, Strips
from mcuplan.kernels.tiles import Tiles
from mcuplan.kernels.windows import MOST_POINTERS, Way

TILE_PIXELS = 4
SMALL_SCRATCH = 320
"""Bytes. A strip may grow to this size, or to what the whole windows of one tile would take."""
LARGE_SCRATCH = 2048
"""Where those take more bytes than this, half a tile is offered too."""


class Pixels(NamedTuple):
    """How the pixels that a `Multiplier` gets lie in memory, in elements."""

    pitch: int
    readable: int
    tiles: tuple[int, ...]


def tile_sizes(*counts: int) -> tuple[int, ...]:
    """The tiles that these numbers of pixels are cut into."""
    return tuple(size for size in (4, 2, 1) if any(count >= 4 if size == 4 else count & size for count in counts))


class Multiplier(NamedTuple):
    """A function (input, output, pixels, weights, channels, output_pitch), which may take more numbers after those."""

    code: Code
    function: Function
    block: int
    """The output channels of a tile."""
    tile_cycles: Mapping[int, tuple[float, float]]
    """By the pixels of a tile, in falling order: the cycles that those pixels take once, and for each block."""

    def routine(self, pixels: int, channels: int) -> Routine:
        cycles, passes = self.function.cycles + 6 * (len(self.tile_cycles) - 1) * bool(pixels), 0
        for size, (once, each_block) in self.tile_cycles.items():
            tiles, pixels = divmod(pixels, size)
            cycles, passes = cycles + tiles * (once + ceil_div(channels, self.block) * each_block), passes + tiles
        return replace(Routine.of(self.function, self.code, passes), cycles=cycles)


class HeliumProduct(ProductKernel):
    """Subclasses supply the multiplication for their types. Their weights run over x, y and then the input channel."""

    reads_taps = True
    """Whether it has `taps`."""
    narrowest = 1
    """The fewest inputs that the multiplication can load."""

    def multiplier(self, pixels: Pixels) -> tuple[Multiplier, Constant, Mapping[str, int]]:
        """The function, its weights, and any numbers that it takes beyond the usual ones."""
        raise NotImplementedError

    def taps(self) -> tuple[Taps, Packing]:
        """For the way without scratch. It takes the taps in the same order, so that floats add up alike."""
        raise NotImplementedError

    def readable(self) -> int:
        """How many inputs the multiplication would like to read from the start of each window in scratch."""
        return self.depth

    def finished(self, multiply: Routine, pixels: int) -> list[Routine]:
        """The multiplication, and any routine that must follow it."""
        return [multiply]

    def operands(self, weights: Constant) -> dict[str, Argument]:
        return {"weights": weights}

    def ways(self) -> Iterator[Way]:
        geometry, x, itemsize = self.geometry, self.geometry.x, self.problem.input.dtype.itemsize
        if geometry.is_pointwise and self.depth >= self.narrowest:
            counts = [rows * x.output for rows in range(1, min(TILE_PIXELS, geometry.y.output) + 1)]
            yield from self._tiles(Pixels(self.depth, self.depth, tile_sizes(*counts)), max(tile_sizes(*counts)), None)
            return
        is_one_run = geometry.y.taps == 1 and not x.is_padded and (x.taps == 1 or x.dilation == 1)
        if is_one_run and x.output >= TILE_PIXELS and self.depth * itemsize >= VECTOR_BYTES:
            yield self._strips(x.output, x.stride * geometry.input_channels, gap=None)
            return
        if self.reads_taps and not self.problem.is_int8 and geometry.y.taps + geometry.taps <= MOST_POINTERS:
            yield self._by_taps()
        gap = x.stride if x.taps == 1 else x.dilation
        fewest = [2] * (TILE_PIXELS * self.depth * itemsize > LARGE_SCRATCH)
        if x.stride % gap == 0 and x.stride // gap <= x.taps and x.output >= TILE_PIXELS:  # The windows overlap.
            pitch = x.stride // gap * self.depth // x.taps
            room = max(SMALL_SCRATCH // itemsize, TILE_PIXELS * self.readable())
            most = (room - self.readable()) // pitch + 1
            # A row is cut into as few strips as there is room for, of whole tiles and about equally long.
            strips = 1 if x.output <= most else math.ceil(x.output / (most - most % TILE_PIXELS))
            longest = min(x.output, round_up(math.ceil(x.output / strips), TILE_PIXELS))
            yield from (self._strips(length, pitch, gap) for length in sorted({longest, TILE_PIXELS, *fewest}))
            return
        gatherer = Gatherer(
            type=c_type(self.problem.input.type),
            element_bytes=itemsize,
            tile_length=self.depth,
            slack=self.readable() - self.depth,
            anywhere=self._columns(x.taps, gap),
        )
        for count in sorted({min(each, geometry.y.output * x.output) for each in (TILE_PIXELS, *fewest)}):
            rests = {rows * x.output % count for rows in range(1, min(count, geometry.y.output) + 1)}
            yield from self._tiles(Pixels(self.depth, self.readable(), tile_sizes(count, *rests)), count, gatherer)

    def _multiply(self, multiplier: Multiplier, numbers: Mapping[str, int], pixels: int) -> list[Routine]:
        channels = self.geometry.output_channels
        routine = multiplier.routine(pixels, channels).given(channels=channels, output_pitch=self.pitch, **numbers)
        return self.finished(routine, pixels)

    def _tiles(self, pixels: Pixels, group: int, gatherer: Gatherer | None) -> Iterator[Tiles]:
        """Where rows are narrower than a tile, the wider types may also go row by row, which needs the least RAM."""
        multiplier, weights, numbers = self.multiplier(pixels)
        whole_tiles = grain(self.geometry, TILE_PIXELS) if self.geometry.x.output < 3 else 1
        for band in [whole_tiles] if self.problem.is_int8 else sorted({whole_tiles, 1}, reverse=True):
            yield Tiles(
                pixels=1,
                group=group,
                routines=lambda count: self._multiply(multiplier, numbers, count),
                gatherer=gatherer,
                grain_pixels=band * self.geometry.x.output,
                operands=self.operands(weights),
            )

    def _strips(self, length: int, pitch: int, gap: int | None) -> Strips:
        """The windows of a strip lie `pitch` apart: in scratch, or without a `gap` in their line."""
        x, readable = self.geometry.x, self.readable() if gap else self.depth
        multiplier, weights, numbers = self.multiplier(Pixels(pitch, readable, tile_sizes(length, x.output % length)))
        scratch = Scratch(((length - 1) * pitch + readable) * self.problem.input.dtype.itemsize)

        def routines(strip: Strip) -> list[Routine]:
            multiply, *rest = (
                each.given(pixels=strip.pixels) for each in self._multiply(multiplier, numbers, strip.pixels)
            )
            if not gap:
                offset = strip.left * self.geometry.input_channels
                return [multiply.given(input=f"lines[0] + {offset}" if offset else "lines[0]"), *rest]
            columns = (strip.pixels - 1) * x.stride // gap + x.taps
            return [self._columns(columns, gap).given(to="scratch"), multiply.given(input="scratch"), *rest]

        operands = self.operands(weights) | ({"scratch": scratch} if gap else {})
        return Strips(pixels=length, routines=routines, operands=operands)

    def _columns(self, count: int, gap: int) -> Routine:
        geometry = self.geometry
        shape = ColumnShape(geometry.y.taps, geometry.input_channels * self.problem.input.dtype.itemsize, gap)
        copy = copier(shape, self.chip).routine(min(count, geometry.x.input))
        return gathering.columns(self, count, gap, copy, Routine.of(filler(self.chip)))

    def _by_taps(self) -> Tiles:
        taps, packing = self.taps()
        function = one_pixel(taps, self.chip)
        routine = Routine.of(function, with_plain_c("one_pixel", function, taps=taps) if taps.bounds else None)
        return Tiles(
            pixels=1,
            routines=lambda _: self.finished(routine.given(taps="input"), 1),
            gatherer=gathering.pointers(self, 1, self.geometry.x.taps, has_padding_rows=True, by_columns=True),
            operands=self.operands(Constant("weights", packing)),
        )
