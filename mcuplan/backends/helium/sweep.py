"""The loops that depthwise convolutions and pools share. Each channel is a lane of a vector.

A sweep takes one group of channels along an output row, tile by tile, and then the next group. The last group overlaps
the one before if it must, and channels that are too few for one group leave its other lanes switched off. Which columns
of a tile are padding is known when the code is built, so the tiles at the edges get code of their own.

With a depth multiplier there is a sweep for each filter of the channels, which scatters its outputs among the others'.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from mcuplan.backends.arm.assembler import Address, Function, Register, after, at, shifted
from mcuplan.backends.arm.assembler.operands import LR
from mcuplan.backends.arm.assembler.vectors import HALFWORD_LANES, Cursor, VectorAssembler, is_even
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
    multiplier: int = 1

    @property
    def element_bytes(self) -> int:
        return np.dtype(self.type).itemsize

    @property
    def has_idle_lanes(self) -> bool:
        return self.channels < self.group

    @property
    def groups(self) -> Array:
        """The channels, as [group, lane]. Idle lanes repeat the last one."""
        firsts = np.arange(0, self.channels, self.group).clip(max=max(self.channels - self.group, 0))
        return np.asarray(firsts[:, np.newaxis] + np.arange(self.group)).clip(max=self.channels - 1)

    @property
    def pixel_bytes(self) -> int:
        return self.channels * self.element_bytes

    @property
    def output_groups(self) -> Array:
        """The output channels, as [group of each filter in turn, lane]."""
        return np.vstack([self.groups * self.multiplier + filter for filter in range(self.multiplier)])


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
        self._left = left = asm.take_one("the channels left")
        asm.constant(left, row.channels)
        self.switch_off_idle_lanes()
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
            back = x.output * row.pixel_bytes - row.group * row.element_bytes
            asm.add(self.output, self.output, -row.multiplier * back)
            asm.op("subs", left, left, row.group)
            if row.channels % row.group and not row.has_idle_lanes:
                self._overlap_last_group(left)
            asm.repeat(groups, "gt")
        return asm.finish(name, summary)

    def switch_off_idle_lanes(self) -> None:
        """A tile that compares vectors must call this afterwards, since a comparison overwrites the predicate."""
        if self.row.has_idle_lanes:
            self.asm.op(f"vctp.{128 // self.row.group}", self._left)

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
        steps = [(self._offset, self.row.element_bytes), (self.output, self.row.element_bytes * self.row.multiplier)]
        for pointer, step in steps:
            for bit in (bit for bit in range(step.bit_length()) if step >> bit & 1):
                asm.op("it", "lt")
                asm.op("addlt", pointer, pointer, shifted(missing, "lsl", bit))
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
        return Cursor(self.asm, pointer, self._bias, self.row.has_idle_lanes)

    def store(self, mnemonic: str, vectors: Sequence[Register], pixels: int) -> None:
        """The vectors are in the order of memory. `output` moves on to the next tile."""
        asm, row, per_pixel = self.asm, self.row, len(vectors) // pixels
        lanes = row.group // per_pixel
        size = lanes * row.element_bytes
        with asm.borrow(row.multiplier > 1, "where each lane's output goes", "q") as scattered:
            for offsets in scattered:
                with asm.borrow(1, "a constant on its way into a vector", where=is_even) as (scalar,):
                    asm.constant(scalar, 0)
                    asm.op(f"vidup.u{128 // lanes}", offsets, scalar, 1)
                    asm.constant(scalar, row.multiplier * row.element_bytes)
                    asm.op(f"vmul.i{128 // lanes}", offsets, offsets, scalar)
            for index, vector in enumerate(vectors):
                is_last = (index + 1) % per_pixel == 0
                step = row.pixel_bytes - (per_pixel - 1) * size if is_last else size
                if scattered:
                    (asm.predicated if row.has_idle_lanes else asm.op)(mnemonic, vector, at(self.output, scattered[0]))
                    asm.add(self.output, self.output, step * row.multiplier)
                else:
                    asm.step(mnemonic, vector, self.output, step, row.has_idle_lanes)


class SweepKernel(WindowedKernel[Windowed]):
    tile_pixels: int

    @property
    def filters(self) -> int:
        """For each input channel."""
        return self.geometry.output_channels // self.geometry.input_channels

    @only_if
    def filters_are_few(self) -> bool:
        """A depth multiplier is at most 256."""
        return self.filters <= 256

    @only_if
    def code_is_short(self) -> bool:
        """A row of the window has at most 32 taps, and at most 96 over all the kinds of tile that the edges need."""
        x = self.geometry.x
        return x.taps <= 32 and x.taps * len(stretches_of(x, self.tile_pixels)) <= MOST_UNROLLED_TAPS

    def whole_rows(self, routine: Routine, weights: Constant | None = None) -> Strips:
        """Each tile reads the weights of its group of channels again, unless they stay in the cache."""
        width, groups = self.geometry.x.output, ceil_div(self.geometry.output_channels, HALFWORD_LANES)
        is_cached = not weights or weights.bytes / groups <= self.chip.flash.data_cache_bytes
        routine = replace(routine, passes=1 if is_cached else ceil_div(width, self.tile_pixels))
        if weights and self.filters > 1:
            words = weights.bytes // 4 // self.filters
            routine = routine.given(weights=f"weights + filter * {words}", output="output + filter")
        operands = {"weights": weights} if weights else {}
        return Strips(pixels=width, routines=lambda _: [routine], operands=operands, filters=self.filters)
