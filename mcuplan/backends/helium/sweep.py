"""The loops that depthwise convolutions and pools share. Each channel is a lane of a vector.

A sweep takes one group of channels along an output row, tile by tile, and then the next group. The last group overlaps
the one before if it must. Which columns of a tile are padding is known when the code is built, so the tiles at the
edges get code of their own.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from mcuplan.backends.arm.assembler import Address, Function, Register, after, at, shifted
from mcuplan.backends.arm.assembler.operands import LR
from mcuplan.backends.arm.assembler.vectors import HALFWORD_LANES, Cursor, VectorAssembler
from mcuplan.chips.chip import Chip
from mcuplan.integers import ceil_div
from mcuplan.ir.arguments import Constant, c_type
from mcuplan.ir.graph import Array
from mcuplan.ir.problems import Axis
from mcuplan.kernels.kernel import only_if
from mcuplan.kernels.routine import Routine
from mcuplan.kernels.strips import Stretch, Strip, Strips, stretches
from mcuplan.kernels.windows import Windowed, WindowedKernel

MOST_UNROLLED_TAPS = 96

TapColumns = tuple[tuple[int | None, ...], ...]
"""By tap and then by pixel: the input column, counted from the tile's first, or None for padding."""


def stretches_of(x: Axis, tile_pixels: int) -> tuple[Stretch[TapColumns], ...]:
    def by_tap(strip: Strip) -> TapColumns:
        shift = strip.start - strip.left
        return tuple(
            tuple(None if each is None else each + shift for each in tap) for tap in zip(*strip.columns, strict=True)
        )

    return stretches(x, tile_pixels, by_tap)


@dataclass(frozen=True)
class SweptRow:
    """The shape of a sweep."""

    rows: int
    """Of the window."""
    x: Axis
    channels: int
    type: str
    group: int
    tile_pixels: int

    @property
    def element_bytes(self) -> int:
        return np.dtype(self.type).itemsize

    @property
    def groups(self) -> Array:
        """The channels, as [group, lane]."""
        firsts = np.arange(0, self.channels, self.group).clip(max=self.channels - self.group)
        return np.asarray(firsts[:, np.newaxis] + np.arange(self.group))

    @property
    def pixel_bytes(self) -> int:
        return self.channels * self.element_bytes


class Sweep:
    """Builds a function (lines, output, weights) for one output row. Subclasses supply the tile."""

    group_bytes = 0
    """The weights of one group."""

    def __init__(self, row: SweptRow, chip: Chip, has_weights: bool) -> None:
        self.row = row
        self.asm = asm = VectorAssembler(chip)
        type = c_type(row.type)
        self.lines, self.output = asm.parameter(f"const {type} *const *lines"), asm.parameter(f"{type} *output")
        if has_weights:
            self.weights = asm.parameter(f"const {'float' if type == 'float' else 'int32_t'} *weights")
        self._pointers = asm.take(2 if row.x.output == 1 else 1, "the tile's inputs in one row")
        self._offset = asm.take_one("where the tile starts in each row")
        self._bias = 127 * row.element_bytes  # A load reaches that far either way, so the pointers stand that far in.

    def tile(self, columns: TapColumns) -> None:
        """Computes and stores one tile, and leaves `weights` where it was."""
        raise NotImplementedError

    def build(self, name: str, summary: str) -> Function:
        asm, row, x = self.asm, self.row, self.row.x
        left = asm.take_one("the channels left")
        asm.constant(left, row.channels)
        asm.constant(self._offset, self._bias - x.padding * row.pixel_bytes)
        with asm.loop(len(row.groups)) as groups:
            moved = 0
            for stretch in (row_stretches := stretches_of(x, row.tile_pixels)):
                pixels = len(stretch.code[0])
                asm.comment(f"{stretch.strips} x {pixels} pixel{'s' * (pixels > 1)}")
                self._advance = (
                    pixels * x.stride * row.pixel_bytes if stretch.strips > 1 or stretch is not row_stretches[-1] else 0
                )
                self._stretch(stretch)
                moved += stretch.strips * self._advance
            asm.comment("The next group of channels")
            if self.group_bytes:
                asm.add(self.weights, self.weights, self.group_bytes)
            asm.add(self._offset, self._offset, row.group * row.element_bytes - moved)
            asm.add(self.output, self.output, row.group * row.element_bytes - x.output * row.pixel_bytes)
            asm.op("subs", left, left, row.group)
            if row.channels % row.group:
                self._overlap_last_group(left)
            asm.repeat(groups, "gt")
        return asm.finish(name, summary)

    def _stretch(self, stretch: Stretch[TapColumns]) -> None:
        if stretch.strips == 1:
            self.tile(stretch.code)
            return
        with self.asm.borrow(1, "the tiles left") as (tiles,):
            self.asm.constant(tiles, stretch.strips)
            with self.asm.loop(stretch.strips) as loop:
                self.tile(stretch.code)
                self.asm.op("subs", tiles, tiles, 1)
                self.asm.repeat(loop, "ne")

    def _overlap_last_group(self, left: Register) -> None:
        asm, missing = self.asm, self._pointers[0]
        asm.op("subs", missing, left, self.row.group)
        asm.op("itt", "lt")
        for pointer in (self._offset, self.output):
            asm.op("addlt", pointer, pointer, shifted(missing, "lsl", self.row.element_bytes // 2))
        asm.op("cmp", left, 0)

    def window(
        self,
        band: int,
        start: Callable[[], None],
        add: Callable[[Iterator[Cursor], int], None],
        end: Callable[[], None],
    ) -> None:
        """Emits `start`, then `add` for each band of so many rows of the window, and then `end`.

        `add` gets the tile's inputs in each row of the band, one after the other, and their number.
        """
        asm = self.asm
        rounds = self.row.rows // band if self.row.rows >= 2 * band else 0

        def finish(lines: Register, rows: int) -> None:
            if rows:
                add((self._point_to_row(at(lines, 4 * index), index) for index in range(rows)), rows)
            asm.add(self._offset, self._offset, self._advance)
            end()

        if not rounds:
            with asm.interleaved():
                start()
                finish(self.lines, self.row.rows)
            return
        lines = asm.take_one("the next row of the window", where=lambda register: register != LR)
        with asm.interleaved():
            start()
            asm.op("mov", lines, self.lines)
        with asm.repeated(rounds), asm.interleaved():
            add((self._point_to_row(after(lines, 4), index) for index in range(band)), band)
        with asm.interleaved():
            finish(lines, self.row.rows % band)
        asm.release(lines)

    def _point_to_row(self, line: Address, index: int) -> Cursor:
        pointer = self._pointers[index % len(self._pointers)]
        self.asm.op("ldr", pointer, line)
        self.asm.op("add", pointer, pointer, self._offset)
        return Cursor(self.asm, pointer, self._bias)

    def store(self, mnemonic: str, vectors: Sequence[Register], pixels: int) -> None:
        """The vectors are in the order of memory. `output` moves on to the next tile."""
        per_pixel = len(vectors) // pixels
        size = self.row.group * self.row.element_bytes // per_pixel
        for index, vector in enumerate(vectors):
            is_last = (index + 1) % per_pixel == 0
            step = self.row.pixel_bytes - (per_pixel - 1) * size if is_last else size
            self.asm.step(mnemonic, vector, self.output, step)


class SweepKernel(WindowedKernel[Windowed]):
    tile_pixels: int

    @only_if
    def fills_a_vector(self) -> bool:
        """There are at least 8 channels, and as many in the output as in the input."""
        return self.geometry.output_channels == self.geometry.input_channels >= HALFWORD_LANES

    @only_if
    def code_is_short(self) -> bool:
        """A row of the window has at most 32 taps, and at most 96 over all the kinds of tile that the edges need."""
        x = self.geometry.x
        return x.taps <= 32 and x.taps * len(stretches_of(x, self.tile_pixels)) <= MOST_UNROLLED_TAPS

    def whole_rows(self, routine: Routine, weights: Constant | None = None) -> Strips:
        """Each tile reads the weights of its group of channels again, unless they stay in the cache."""
        groups, tiles = (
            self.geometry.input_channels // HALFWORD_LANES,
            ceil_div(self.geometry.x.output, self.tile_pixels),
        )
        is_cached = not weights or weights.bytes / groups <= self.chip.flash.data_cache_bytes
        routines = [replace(routine, passes=1 if is_cached else tiles)]
        operands = {"weights": weights} if weights else {}
        return Strips(pixels=self.geometry.x.output, routines=lambda _: routines, operands=operands)
