"""A strip of neighbouring pixels of one output channel, with all sums in registers.

Each input is loaded once for all pixels that use it, where it lies. One *pass* multiplies a row of the filter for one
input channel, or for two, which SMLAD takes together. With a `FusedRequantizer` products come out times 256, because a
weight is masked where it lies in its word instead of being shifted down.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import groupby
from typing import NamedTuple

import numpy as np

from mcuplan.backends.arm.assembler import SP, Address, Assembler, Function, Register, Slot, after, at, shifted
from mcuplan.backends.arm.assembler.encoding import LOADS
from mcuplan.backends.dsp.outputs import FusedRequantizer, LineRequantizer, store
from mcuplan.chips.chip import Chip

MOST_UNROLLED_ROWS = 3
MOST_UNROLLED_PASSES = 9
UPPER_BYTES = 0xFF00FF00
"""This mask leaves bytes 1 and 3 of a word as two int16, each times 256."""


class Column(NamedTuple):
    """An input that a strip loads, with the (pixel, tap) pairs that use it."""

    offset: int | None
    """In bytes from the strip's first input. None for padding."""
    uses: tuple[tuple[int, int], ...]


@dataclass(frozen=True)
class StripFilter:
    """The weights of one output channel."""

    height: int
    width: int
    depth: int
    input: str
    loads_words: bool

    @cached_property
    def passes(self) -> list[tuple[int, ...]]:
        """The input channels of each pass along a row. SXTB16 takes bytes 0 and 2 of a word, or 1 and 3."""
        gap = 1 if self.input == "int16" else 2
        can_pair = self.loads_words and self.depth >= 2 * gap
        pairs = [(k, k + gap) for k in range(self.depth - gap) if can_pair and k % (2 * gap) < gap]
        return [*pairs, *((k,) for k in sorted(set(range(self.depth)).difference(*pairs)))]

    def registers(self, channels: tuple[int, ...]) -> int:
        """Those that the weights of a pass take, two in each."""
        return (self.width * len(channels) + 1) // 2

    @cached_property
    def loop(self) -> tuple[int, int]:
        """The passes in the body of a row's loop, and how often it runs; zeros if there is no loop."""
        alike = self.depth // 4 * 4 // len(self.passes[0])
        body = 4 if alike % 4 == 0 and self.width <= 3 else 2
        return (body, alike // body) if len(self.passes) > 4 and alike >= 2 * body else (0, 0)

    @property
    def loops_over_rows(self) -> bool:
        is_long = self.height > MOST_UNROLLED_ROWS or self.height * len(self.passes) > MOST_UNROLLED_PASSES
        return self.height > 1 and is_long

    @property
    def has_spare_byte(self) -> bool:
        return self.depth == 1 and self.width % 4 > 0


@dataclass(frozen=True)
class ChannelStrip:
    pixels: int
    columns: tuple[Column, ...]
    filter: StripFilter
    channels: int
    """The output channels of one call."""
    input_step: int
    output_step: int
    """The elements from one of those channels to the next."""
    pitch: int
    zero_point: int
    """Of the input, if the strip meets padding."""
    weight_offset: int
    has_bias: bool
    requantizer: FusedRequantizer | LineRequantizer


@lru_cache(maxsize=1024)
def strip_function(strip: ChannelStrip, chip: Chip) -> Function:
    return _DspStripWriter(strip, chip).write()


class _DspStripWriter:
    def __init__(self, strip: ChannelStrip, chip: Chip) -> None:
        self.strip, self.filter, self.asm = strip, strip.filter, Assembler(chip)
        self.size, type = np.dtype(strip.filter.input).itemsize, f"{strip.filter.input}_t"
        declarations = f"const {type} *const *lines", "const int32_t *weights", f"{type} *output", "int32_t offset"
        self.line, self.weights, self.output, self.offset = map(self.asm.parameter, declarations)
        self._moved = 0
        """The bytes by which `line` has moved on from the strip's first input."""

    def write(self) -> Function:
        asm, strip, filter = self.asm, self.strip, self.filter
        asm.comment("The frame gets a pointer into each input row, and where the output is and where it ends.")
        cursors: list[Slot] = []
        for first in reversed(range(0, filter.height, 8)):
            cursors[:0] = self._keep_pointers(range(first, min(first + 8, filter.height)))
        asm.add(self.offset, self.output, strip.channels * strip.output_step * self.size)
        next_output, output_end = asm.keep(self.output, self.offset)
        self._loop_ends = asm.keep(self.offset) if any(filter.loop) else []
        asm.release(self.output, self.offset)

        with asm.loop(strip.channels) as each_channel:
            self.sums = asm.take(strip.pixels, "the pixels' sums")
            self._accumulate(cursors)
            self._requantize(next_output)
            asm.op("ldr", self.sums[0], output_end)
            asm.op("cmp", self.line, self.sums[0])
            asm.repeat(each_channel, "ne")

        shape = f"{filter.height}x{filter.width}" + f"x{filter.depth}" * (filter.depth > 1)
        padding = [side for side, column in (("left", 0), ("right", -1)) if strip.columns[column].offset is None]
        summary = f"{strip.pixels} neighbouring pixels under a {shape} filter, one channel at a time."
        summary += " Weights and sums are times 256." * isinstance(strip.requantizer, FusedRequantizer)
        return asm.finish("_".join([f"strip_{shape}_of_{strip.pixels}x{strip.pitch}", *padding]), summary)

    def _keep_pointers(self, rows: range) -> list[Slot]:
        asm = self.asm
        with asm.borrow(len(rows), "pointers on their way to the frame") as pointers:
            for row, pointer in zip(rows, pointers, strict=True):
                asm.op("ldr", pointer, at(self.line, 4 * row))
            for pointer in pointers:
                asm.op("add", pointer, pointer, shifted(self.offset, "lsl", self.size - 1))
            return asm.keep(*pointers)

    def _accumulate(self, cursors: Sequence[Slot]) -> None:
        """Where the first pass is in no loop, it starts the sums."""
        asm, sums, has_loop = self.asm, self.sums, self.filter.loops_over_rows or any(self.filter.loop)
        if not self.strip.has_bias:
            asm.op("movs", sums[-1], 0)
        if has_loop:
            asm.load_next(self.weights, sums[-1:] * self.strip.has_bias)
            for sum in sums[:-1]:
                asm.op("mov", sum, sums[-1])
        if not self.filter.loops_over_rows:
            for cursor in cursors:
                self._row(cursor, starts=cursor is cursors[0] and not has_loop)
            return
        with asm.borrow(1, "the place of the next row's pointer") as (place,):
            asm.op("add", place, SP, asm.offset_of(cursors[0]))
            with asm.loop(len(cursors)) as each_row:
                self._row(at(place), starts=False)
                asm.add(place, place, 4)
                asm.op("add", self.line, SP, asm.offset_of(cursors[-1]) + 4)
                asm.op("cmp", place, self.line)
                asm.repeat(each_row, "ne")

    def _row(self, cursor: Slot | Address, starts: bool) -> None:
        """Adds one row of the filter."""
        asm, passes, (body, times) = self.asm, self.filter.passes, self.filter.loop
        self._moved = 0
        if times:
            step = body * len(passes[0]) * self.size
            asm.op("ldr", self.line, cursor)
            with asm.borrow(1, "where the loop along the channels ends") as (end,):
                asm.add(end, self.line, times * step)
                asm.op("str", end, *self._loop_ends)
            with asm.loop(times) as loop:
                self._passes(passes[:body], None, starts=False)
                asm.add(self.line, self.line, step)
                with asm.borrow(1, "where the loop along the channels ends") as (end,):
                    asm.op("ldr", end, *self._loop_ends)
                    asm.op("cmp", self.line, end)
                asm.repeat(loop, "ne")
            self._moved = times * step
        self._passes(passes[body * times :], None if times else cursor, starts)

    def _passes(self, passes: Sequence[tuple[int, ...]], cursor: Slot | Address | None, starts: bool) -> None:
        """A word of weights fills two registers, so a pass may begin in the word in which the one before has ended."""
        asm, skipped = self.asm, 0
        for channels in passes:
            taps = asm.take(self.filter.registers(channels), "two weights each")
            values = asm.take(min(asm.free(), len(self.strip.columns)), "inputs")
            if skipped:
                asm.op("ldr", taps[0], at(self.weights, -4))
            asm.load_next(self.weights, [*self.sums[-1:] * (starts and self.strip.has_bias), *taps[skipped::2]])
            if cursor:
                asm.op("ldr", self.line, cursor)
            factors = self._extract(taps, skipped, len(channels), values[0])
            self._multiply(channels, factors, values, cursor, starts)
            asm.release(*taps, *values)
            skipped, cursor, starts = (skipped + len(taps)) % 2, None, False

    def _extract(
        self, taps: Sequence[Register], skipped: int, depth: int, spare: Register
    ) -> list[tuple[str, Register]]:
        """Gives each tap's multiplication and register. Bytes 1 and 3 of a word come first, and then 0 and 2."""
        asm, width, offset = self.asm, self.filter.width, self.strip.weight_offset
        factors = [("smlad" if depth == 2 else f"smlab{'bt'[i % 2]}", taps[i * depth // 2]) for i in range(width)]
        if offset:
            asm.constant(spare, (offset & 0xFFFF) * 0x10001)
        for index, register in reversed(list(enumerate(taps))):
            is_second = (skipped + index) % 2
            word = taps[max(0, index - is_second)]
            if isinstance(self.strip.requantizer, LineRequantizer):
                bytes = shifted(word, "ror", 0 if is_second else 8)
                asm.op("sxtab16" if offset else "sxtb16", register, *[spare] * bool(offset), bytes)
            elif is_second and 2 * index + 1 == width * depth:  # A single weight needs no mask at the top.
                asm.op("lsls", register, word, 24)
                factors[-1] = "smlabt", register
            else:
                if is_second:
                    asm.op("lsls", register, word, 8)
                asm.op("and", register, register, UPPER_BYTES)
        return factors

    def _multiply(
        self,
        channels: tuple[int, ...],
        factors: Sequence[tuple[str, Register]],
        values: Sequence[Register],
        cursor: Slot | Address | None,
        starts: bool,
    ) -> None:
        """If it `starts` the sums, that is from the last one, which has the bias and is itself the last to start."""
        asm, strip, sums = self.asm, self.strip, self.sums
        # Loads that follow each other take one cycle each, so as many as there are registers for go together.
        for is_padding, run in groupby(strip.columns, lambda column: column.offset is None):
            if is_padding and not (strip.zero_point or starts):
                continue
            columns = list(run)
            size = len(columns) if is_padding else len(values)
            for group in (columns[first : first + size] for first in range(0, len(columns), size)):
                if is_padding:
                    both = (strip.zero_point & 0xFFFF) * 0x10001
                    asm.constant(values[0], both if len(channels) == 2 else strip.zero_point)
                else:
                    self._load([column.offset or 0 for column in group], channels, values, cursor)
                for column, value in zip(group, [values[0]] * size if is_padding else values, strict=False):
                    for pixel, tap in column.uses:
                        mnemonic, factor = factors[tap]
                        asm.op(mnemonic, sums[pixel], value, factor, sums[-1 if starts and tap == 0 else pixel])

    def _load(
        self,
        offsets: Sequence[int],
        channels: tuple[int, ...],
        values: Sequence[Register],
        cursor: Slot | Address | None,
    ) -> None:
        """The first load of a row also moves its `cursor` on, for the next output channel."""
        asm, type, first, is_pair = self.asm, self.filter.input, channels[0], len(channels) == 2
        is_bytes, step = is_pair and self.size == 1, self.strip.input_step * self.size * bool(cursor)
        start = min(first - first % 2, self.filter.depth - 4) if is_bytes else first  # No word may pass the channels.
        asm.requirements.update(["unaligned"] * is_pair)
        for offset, value in zip(offsets, values, strict=False):
            moves = step and not offset
            address = after(self.line, step) if moves else at(self.line, offset + start * self.size - self._moved)
            asm.op("ldr" if is_pair else LOADS[type], value, address)
            self._moved = step if moves else self._moved
        if cursor and step and not offsets[0]:
            asm.op("str", self.line, cursor)
        for value in values[: len(offsets) * is_bytes]:
            asm.op("uxtb16" if type == "uint8" else "sxtb16", value, shifted(value, "ror", 8 * (first - start)))

    def _requantize(self, next_output: Slot) -> None:
        asm, strip, stage = self.asm, self.strip, self.strip.requantizer
        asm.comment(f"Requantise and store. Meanwhile {self.line} points to the output.")
        with asm.borrow(stage.registers, "requantisation") as factors:
            asm.op("ldr", self.line, next_output)
            if isinstance(stage, LineRequantizer):
                stage.load(asm, self.weights, factors)
            else:
                if self.filter.has_spare_byte:
                    asm.op("ldrb", factors[2], at(self.weights, -2))
                asm.load_next(self.weights, factors[: 3 - self.filter.has_spare_byte])
            for pixel, sum in enumerate(self.sums):
                stage.apply(asm, sum, factors)
                store(asm, sum, self.line, pixel * strip.pitch, strip.output_step, self.size)
        asm.op("str", self.line, next_output)
