"""The inner loop of a depthwise layer: a strip of neighbouring pixels of one channel, with all sums in registers.

Each input is loaded once for all pixels that use it. Products come out times 256, because a weight is masked where it
lies in its word instead of being shifted down.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import groupby
from typing import NamedTuple

from mcuplan.backends.arm.assembler import SP, Address, Assembler, Function, Register, Slot, after, at
from mcuplan.backends.dsp.outputs import FusedRequantizer, store
from mcuplan.chips.chip import Chip

MOST_UNROLLED_ROWS = 3
UPPER_BYTES = 0xFF00FF00
"""This mask leaves bytes 1 and 3 of a word as two int16, each times 256."""


class Column(NamedTuple):
    """An input that a strip loads, with the (pixel, tap) pairs that use it."""

    offset: int | None
    """In bytes from the strip's first input. None for padding."""
    uses: tuple[tuple[int, int], ...]


@dataclass(frozen=True)
class ChannelStrip:
    pixels: int
    columns: tuple[Column, ...]
    height: int
    width: int
    """Of the filter."""
    groups: int
    depth: int
    """The input channels of a group, which count as taps of the filter's row."""
    output_channels: int
    zero_point: int
    """Of the input, if the strip meets padding."""
    requantizer: FusedRequantizer


@lru_cache(maxsize=1024)
def strip_function(strip: ChannelStrip, chip: Chip) -> Function:
    asm, step = Assembler(chip), strip.output_channels // strip.groups
    declarations = "const int8_t *const *lines", "const int32_t *weights", "int8_t *output", "int32_t offset"
    line, weights, output, offset = map(asm.parameter, declarations)
    is_unrolled = strip.height <= MOST_UNROLLED_ROWS
    asm.comment("The frame gets a pointer into each input row, and where the output is and where it ends.")
    cursors: list[Slot] = []
    for first in reversed(range(0, strip.height, 8)):
        cursors[:0] = _keep_pointers(asm, line, offset, range(first, min(first + 8, strip.height)))
    asm.add(offset, output, strip.output_channels)
    next_output, output_end = asm.keep(output, offset)
    asm.release(output, offset)

    with asm.loop(strip.groups) as each_channel:
        sums = asm.take(strip.pixels, "the pixels' sums")
        if is_unrolled:
            for cursor in cursors:
                _filter_row(asm, strip, sums, weights, line, cursor, has_bias=cursor is cursors[0])
        else:
            asm.load_next(weights, sums[:1])
            for sum in sums[1:]:
                asm.op("mov", sum, sums[0])
            with asm.borrow(1, "the place of the next row's pointer") as (place,):
                asm.op("add", place, SP, asm.offset_of(cursors[0]))
                with asm.loop(strip.height) as each_row:
                    _filter_row(asm, strip, sums, weights, line, at(place), has_bias=False)
                    asm.add(place, place, 4)
                    asm.op("add", line, SP, asm.offset_of(cursors[-1]) + 4)
                    asm.op("cmp", place, line)
                    asm.repeat(each_row, "ne")

        asm.comment(f"Requantise and store. Meanwhile {line} points to the output.")
        with asm.borrow(strip.requantizer.registers, "requantisation") as factors:
            asm.op("ldr", line, next_output)
            if strip.width % 4:
                asm.op("ldrb", factors[2], at(weights, -2))
            asm.load_next(weights, factors[: 2 if strip.width % 4 else 3])
            for pixel, sum in enumerate(sums):
                strip.requantizer.apply(asm, sum, factors)
                store(asm, sum, line, pixel * strip.output_channels, step)
        asm.op("str", line, next_output)
        asm.op("ldr", sums[0], output_end)
        asm.op("cmp", line, sums[0])
        asm.repeat(each_channel, "ne")

    padding = [side for side, column in (("left", 0), ("right", -1)) if strip.columns[column].offset is None]
    name = "_".join([f"strip_{strip.height}x{strip.width}_of_{strip.pixels}x{strip.output_channels}", *padding])
    summary = f"{strip.pixels} neighbouring pixels under a {strip.height}x{strip.width} filter, one channel at a time."
    return asm.finish(name, f"{summary} Weights and sums are times 256.")


def _keep_pointers(asm: Assembler, lines: Register, offset: Register, rows: range) -> list[Slot]:
    with asm.borrow(len(rows), "pointers on their way to the frame") as pointers:
        for row, pointer in zip(rows, pointers, strict=True):
            asm.op("ldr", pointer, at(lines, 4 * row))
        for pointer in pointers:
            asm.op("add", pointer, offset)
        return asm.keep(*pointers)


def _filter_row(
    asm: Assembler,
    strip: ChannelStrip,
    sums: Sequence[Register],
    weights: Register,
    line: Register,
    cursor: Slot | Address,
    has_bias: bool,
) -> None:
    """Adds one row of the filter, and moves that row's pointer on to the next channel.

    A word holds taps 2, 0, 3 and 1, from its lowest byte up. The bias goes into the last sum, which starts last.
    """
    taps = asm.take((strip.width + 1) // 2, "two taps' weights each")
    values = asm.take(min(asm.free(), len(strip.columns)), "inputs")
    asm.load_next(weights, [*(sums[-1:] if has_bias else []), *taps[::2]])
    inside = [column for column in strip.columns if column.offset is not None]
    if inside:
        asm.op("ldr", line, cursor)
    # Tap t ends up in taps[t // 2], in the half that `halves[t]` names.
    halves = ["bt"[tap % 2] for tap in range(strip.width)]
    for first in range(0, strip.width, 4):
        word, count = taps[first // 2], min(4, strip.width - first)
        if count > 2:
            asm.op("lsls", taps[first // 2 + 1], word, 24 if count == 3 else 8)
            halves[first + 2] = "t" if count == 3 else "b"
        for register in taps[first // 2 :][: 1 + (count == 4)]:
            asm.op("and", register, register, UPPER_BYTES)

    # Loads that follow each other take one cycle each, so as many as there are registers for go together.
    for is_padding, run in groupby(strip.columns, lambda column: column.offset is None):
        columns = list(run)
        size = len(columns) if is_padding else len(values)
        for group in (columns[first : first + size] for first in range(0, len(columns), size)):
            if is_padding:
                asm.constant(values[0], strip.zero_point)
            for column, value in zip(group * (not is_padding), values, strict=False):
                asm.op(
                    "ldrsb", value, at(line, column.offset - strip.depth) if column.offset else after(line, strip.depth)
                )
            if group[0].offset == 0:
                asm.op("str", line, cursor)
            for column, value in zip(group, values[:1] * size if is_padding else values, strict=False):
                for pixel, tap in column.uses:
                    start = sums[-1 if has_bias and tap == 0 else pixel]
                    asm.op(f"smlab{halves[tap]}", sums[pixel], value, taps[tap // 2], start)
    asm.release(*taps, *values)
