"""Convolutions and fully connected layers, as products of a matrix of pixels and one of weights.

A pointwise layer reads its pixels where they lie. Any other gathers strips of its input into scratch first.
"""

import math
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import NamedTuple

from mcuplan.assembler.vectors import VECTOR_BYTES
from mcuplan.chips.chip import Chip
from mcuplan.integers import round_up
from mcuplan.ir.arguments import Argument, Code, Constant, Packing, Read, RowCount, Scratch
from mcuplan.ir.candidate import Candidate, Cost
from mcuplan.ir.problems import Axis, Contraction
from mcuplan.kernels.common import as_ordinary, grain, shape_name
from mcuplan.kernels.helium.floats import with_plain_c
from mcuplan.kernels.helium.products import Multiplier
from mcuplan.kernels.helium.strips import Strip, copier, filler
from mcuplan.kernels.helium.taps import Taps, one_pixel
from mcuplan.kernels.windows import MOST_POINTERS, WindowedKernel
from mcuplan.targets import Feature

TILE_PIXELS = 4
SMALL_SCRATCH = 320
"""Bytes. A strip may grow to this size, or to what the whole windows of one tile would take."""
LARGE_SCRATCH = 2048
"""Where those take more bytes than this, half a tile is offered too."""
STRIP_CYCLES = 22
"""What the C spends on one strip, beside its calls."""
ONLY_STRIP_CYCLES = 6
"""The same where a row is one pixel. The strip's bounds are then constants, and only its arguments are left."""


class Pixels(NamedTuple):
    """How the pixels that a `Multiplier` gets lie in memory, in elements."""

    pitch: int
    readable: int
    tiles: tuple[int, ...]


def tile_sizes(*counts: int) -> tuple[int, ...]:
    """The tiles that these numbers of pixels are cut into."""
    return tuple(size for size in (4, 2, 1) if any(count >= 4 if size == 4 else count & size for count in counts))


def _as_dense(problem: Contraction) -> Contraction:
    """A filter whose one window is the whole image as the fully connected layer that it is; any other unchanged."""
    geometry = problem.geometry
    covers = all(
        each.output == 1 and each.taps == each.input and not each.is_padded for each in (geometry.y, geometry.x)
    )
    if problem.is_depthwise or not covers:
        return problem
    weights = problem.weights.reshape(geometry.output_channels, 1, 1, -1)
    geometry = replace(geometry, y=Axis(1, 1), x=Axis(1, 1), input_channels=weights.shape[3])
    return replace(problem, geometry=geometry, weights=weights)


class Convolution(WindowedKernel[Contraction]):
    """Subclasses supply the multiplication for their types. Their weights run over x, y and then the input channel."""

    solves = Contraction
    needs = (Feature.HELIUM,)
    reads_taps = True
    """Whether it has `taps`."""
    narrowest = 1
    """The fewest inputs that the multiplication can load."""

    def __init__(self, problem: Contraction, chip: Chip) -> None:
        super().__init__(_as_dense(as_ordinary(problem)) if problem.is_ordinary else problem, chip)

    def multiplier(self, pixels: Pixels) -> tuple[Multiplier, Constant, Mapping[str, int]]:
        """The function, its weights, and any numbers that it takes beyond the usual ones."""
        raise NotImplementedError

    def taps(self) -> tuple[Taps, Packing]:
        """For the candidate without scratch. Its weights run over y, x and then the input channel."""
        raise NotImplementedError

    def readable(self) -> int:
        """How many inputs the multiplication would like to read from the start of each window in scratch."""
        return self.depth

    @property
    def depth(self) -> int:
        return int(self.problem.weights[0].size)

    def candidates(self) -> Iterator[Candidate]:
        """Where rows are narrower than a tile, the wider types may also go row by row, which needs the least RAM."""
        whole_tiles = grain(self.geometry, TILE_PIXELS) if self.geometry.x.output < 3 else 1
        for band in [whole_tiles] if self.problem.is_int8 else sorted({whole_tiles, 1}, reverse=True):
            yield from (replace(layer, grain=band) for layer in self._candidates(band))

    def _candidates(self, band: int) -> Iterator[Candidate]:
        """Their costs are for calls of a multiple of `band` rows."""
        x = self.geometry.x
        if self.geometry.is_pointwise and self.depth >= self.narrowest:
            yield self._in_place(band)
            return
        if self._windows_lie_in_a_row:
            yield self._by_rows()
            return
        pointers = self.geometry.y.taps + self.geometry.taps  # One to each row of the window, and one to each tap.
        if self.reads_taps and not self.problem.is_int8 and pointers <= MOST_POINTERS:
            yield self._by_taps()
        gap = x.stride if x.taps == 1 else x.dilation
        windows_overlap = x.stride % gap == 0 and x.stride // gap <= x.taps
        itemsize = self.problem.input.dtype.itemsize
        fewest = [2] * (TILE_PIXELS * self.depth * itemsize > LARGE_SCRATCH)
        if windows_overlap and x.output >= TILE_PIXELS:
            pitch = x.stride // gap * self.depth // x.taps
            room = max(SMALL_SCRATCH // itemsize, TILE_PIXELS * self.readable())
            most = (room - self.readable()) // pitch + 1
            # A row is cut into as few strips as there is room for, of whole tiles and about equally long.
            strips = 1 if x.output <= most else math.ceil(x.output / (most - most % TILE_PIXELS))
            longest = min(x.output, round_up(math.ceil(x.output / strips), TILE_PIXELS))
            for length in sorted({longest, TILE_PIXELS, *fewest}):
                yield self._gathered("by_strips", gap, pitch, length, (length, x.output % length), band)
        else:
            for count in sorted({min(each, self.geometry.y.output * x.output) for each in (TILE_PIXELS, *fewest)}):
                rests = {rows * x.output % count for rows in range(1, min(count, self.geometry.y.output) + 1)}
                yield self._gathered("by_windows", gap, self.depth, count, (count, *rests), band)

    def _in_place(self, band: int) -> Candidate:
        problem, y, x = self.problem, self.geometry.y, self.geometry.x
        tiles = tile_sizes(*(rows * x.output for rows in range(1, min(TILE_PIXELS, y.output) + 1)))
        multiplier, weights, numbers = self.multiplier(Pixels(self.depth, self.depth, tiles))
        arguments: dict[str, Argument] = {"input": Read(problem.input, "rows"), "output": problem.write}
        per_call, per_row = self._multiplication_cycles(multiplier, weights, max(tiles), band)
        return self._layer(
            multiplier.code,
            {**arguments, "pixels": RowCount(x.output), "weights": weights, **self._sizes, **numbers},
            Cost(per_call=per_call, per_row=per_row, code_bytes=multiplier.function.bytes),
        )

    @property
    def _windows_lie_in_a_row(self) -> bool:
        """Whether each is one run of the input, as for a 1x1 filter with a stride. Such a run needs no gathering."""
        y, x = self.geometry.y, self.geometry.x
        is_one_run = y.taps == 1 and not x.is_padded and (x.taps == 1 or x.dilation == 1)
        return is_one_run and x.output >= TILE_PIXELS and self.depth * self.problem.input.dtype.itemsize >= VECTOR_BYTES

    def _by_rows(self) -> Candidate:
        problem, geometry, x = self.problem, self.geometry, self.geometry.x
        pixels = Pixels(x.stride * geometry.input_channels, self.depth, tile_sizes(x.output))
        multiplier, weights, numbers = self.multiplier(pixels)
        per_row = self.row_table_cycles() + self._call_cycles(multiplier, weights, x.output)
        return self._layer(
            self._wrapper("by_rows", multiplier, numbers),
            {**self.window_arguments(problem.input.zero_point), "weights": weights},
            Cost(per_call=20, per_row=per_row, code_bytes=100 + multiplier.function.bytes),
        )

    def _by_taps(self) -> Candidate:
        geometry, (taps, packing) = self.geometry, self.taps()
        function = one_pixel(taps, self.chip)
        code = Code(
            "helium/convolution.by_taps",
            name=f"convolve_{shape_name(geometry)}",
            geometry=geometry,
            types=self._types,
            pitch=self.problem.pixel_pitch,
            multiply=with_plain_c("one_pixel", function, taps=taps) if taps.bounds else function.code,
        )
        per_pixel = function.cycles + 4 * taps.count + self.chip.flash_waits(packing.bytes)
        per_row = self.row_table_cycles() + geometry.x.output * per_pixel
        return self._layer(
            code,
            {**self.window_arguments(self.problem.input.zero_point), "weights": Constant("weights", packing)},
            Cost(per_call=20, per_row=per_row, code_bytes=100 + 12 * taps.count + function.bytes),
        )

    @property
    def _types(self) -> tuple[str, str, str]:
        """Of the input, the output and the packed weights."""
        input = self.problem.input.type
        return input, self.problem.output.type, "float32" if input == "float32" else "int32"

    def _wrapper(self, loop: str, multiplier: Multiplier, numbers: Mapping[str, int], **facts: object) -> Code:
        return Code(
            f"helium/convolution.{loop}",
            name=f"convolve_{shape_name(self.geometry)}",
            geometry=self.geometry,
            types=self._types,
            multiply=multiplier.code,
            numbers=tuple({**self._sizes, **numbers}.items()),
            **facts,
        )

    def _gathered(self, loop: str, gap: int, pitch: int, length: int, counts: tuple[int, ...], band: int) -> Candidate:
        """`length` pixels are gathered and then multiplied. `counts` are all the numbers that a multiplication gets."""
        problem, geometry, x = self.problem, self.geometry, self.geometry.x
        itemsize, readable = problem.input.dtype.itemsize, self.readable()
        multiplier, weights, numbers = self.multiplier(Pixels(pitch, readable, tile_sizes(*counts)))
        copy = copier(Strip(geometry.y.taps, geometry.input_channels * itemsize, gap), self.chip)
        fill = filler(self.chip) if x.is_padded else None
        column = self.depth // x.taps
        per_row = self.row_table_cycles() + (2 * (fill.cycles + 8) if fill else 0)
        strip_cycles = STRIP_CYCLES if x.output > 1 else ONLY_STRIP_CYCLES
        if loop == "by_strips":
            per_call = 20.0
            for first in range(0, x.output, length):
                pixels = min(length, x.output - first)
                per_row += strip_cycles + copy.cycles(min(x.input, (pixels - 1) * pitch // column + x.taps))
                per_row += self._call_cycles(multiplier, weights, pixels)
        else:
            per_call, multiplying = self._multiplication_cycles(multiplier, weights, length, band)
            per_row += multiplying + x.output * (strip_cycles + copy.cycles(x.taps))
            per_row += x.output / length * multiplier.function.cycles
        gather = Code(
            "helium/convolution.gather",
            name=f"gather_{geometry.y.taps}x{x.input}x{geometry.input_channels}",
            type=problem.input.type,
            x=x,
            gap=gap,
            pixel_bytes=geometry.input_channels * itemsize,
            column=column,
            copy=copy.function.code,
            fill=fill and fill.code,
        )
        code = self._wrapper(loop, multiplier, numbers, length=length, pitch=pitch, gather=gather)
        scratch = Scratch(((length - 1) * pitch + readable) * itemsize)
        arguments = {**self.window_arguments(problem.input.zero_point), "weights": weights, "scratch": scratch}
        code_bytes = 150 + multiplier.function.bytes + copy.function.bytes + (90 + fill.bytes if fill else 0)
        return self._layer(code, arguments, Cost(per_call=per_call, per_row=per_row, code_bytes=code_bytes))

    @property
    def _sizes(self) -> dict[str, int]:
        return {"channels": self.geometry.output_channels, "output_pitch": self.problem.pixel_pitch}

    def _call_cycles(self, multiplier: Multiplier, weights: Constant, pixels: int) -> float:
        waits = self.chip.flash_waits(weights.bytes, multiplier.passes(pixels))
        return multiplier.cycles(pixels, self.geometry.output_channels) + waits

    def _multiplication_cycles(
        self, multiplier: Multiplier, weights: Constant, tile: int, band: int
    ) -> tuple[float, float]:
        """For each call and for each row, where tiles run on from one row into the next.

        Rows are counted as if all tiles were full. The call pays for the rest, as it is for `band` rows.
        """
        width, overhead = self.geometry.x.output, multiplier.function.cycles
        per_row = (self._call_cycles(multiplier, weights, tile) - overhead) * width / tile
        return max(self._call_cycles(multiplier, weights, band * width) - band * per_row, 0), per_row

    def _layer(self, code: Code, arguments: Mapping[str, Argument], cost: Cost) -> Candidate:
        geometry = self.geometry
        cost = replace(cost, per_call=geometry.batch * cost.per_call, per_row=geometry.batch * cost.per_row)
        return Candidate(
            code, arguments, geometry.y.output, batch=geometry.batch, multiplies=self.problem.multiplies, cost=cost
        )
