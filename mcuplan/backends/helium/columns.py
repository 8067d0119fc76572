"""The assembly that gathers a convolution's input into a strip in scratch.

A strip holds the window's rows column by column: [x, y, channel]. The window of a pixel is then one run of memory, and
that of the next pixel starts a column or two further on. So each input is copied once for each row of the window,
where im2col would copy it once for each tap.
"""

from dataclasses import dataclass, replace
from functools import cache
from typing import NamedTuple

from mcuplan.backends.arm.assembler import Function, Register, after, at
from mcuplan.backends.arm.assembler.vectors import VECTOR_BYTES, VectorAssembler, load_of, store_of
from mcuplan.chips.chip import Chip
from mcuplan.integers import ceil_div, round_up
from mcuplan.kernels.routine import Routine

LONGEST_UNROLLED = 128
"""Bytes of a pixel. Longer ones are copied in a loop."""
SCATTERED_BYTES = 8


@dataclass(frozen=True)
class ColumnShape:
    rows: int
    pixel_bytes: int
    gap: int
    """The input pixels from one column of the strip to the next."""

    @property
    def column_bytes(self) -> int:
        return self.rows * self.pixel_bytes

    @property
    def is_scattered(self) -> bool:
        """Tiny pixels are loaded several at a time, and one store spreads them over their columns."""
        return self.gap == 1 and self.pixel_bytes <= 2


class Copier(NamedTuple):
    function: Function
    cycles_per_pass: float
    columns_per_pass: int

    def routine(self, columns: int) -> Routine:
        cycles = self.function.cycles + ceil_div(columns, self.columns_per_pass) * self.cycles_per_pass
        return replace(Routine.of(self.function), cycles=cycles)


@cache
def copier(strip: ColumnShape, chip: Chip) -> Copier:
    asm = VectorAssembler(chip)
    declarations = "void *strip", "const void *lines", "int32_t offset", "int32_t columns"
    start, lines, offset, columns = (asm.parameter(declaration) for declaration in declarations)
    source, target = asm.take_one("the next pixel of the input"), asm.take_one("its place in the strip")
    rows, (vector,) = asm.take_one("the rows left"), asm.take(1, "the bytes on their way", "q")
    if strip.is_scattered:
        places = _scatter_offsets(asm, strip, source)
        if strip.pixel_bytes > 1:
            asm.op("lsl", columns, columns, 1)
    elif strip.pixel_bytes < VECTOR_BYTES and strip.pixel_bytes not in (4, 8):
        asm.constant(source, strip.pixel_bytes)
        asm.op("vctp.8", source)
    asm.constant(rows, strip.rows)
    with asm.loop(strip.rows) as each_row:
        asm.op("ldr", source, after(lines, 4))
        asm.op("mov", target, start)
        asm.op("add", source, offset)
        asm.add(start, start, strip.pixel_bytes)
        if strip.is_scattered:
            with asm.repeated(columns, times=0, lanes=SCATTERED_BYTES) as loop:
                asm.step("vldrb.u16", vector, source, SCATTERED_BYTES)
                asm.op("vstrb.16", vector, at(target, places))
                asm.add(target, target, SCATTERED_BYTES * strip.rows)
            cycles = loop.cycles
        elif strip.pixel_bytes <= LONGEST_UNROLLED:
            with asm.repeated(columns, times=0) as loop:
                _copy_short_pixel(asm, strip, vector, source, target)
            cycles = loop.cycles
        else:
            cycles = _copy_long_pixels(asm, strip, vector, source, target, columns)
        asm.op("subs", rows, rows, 1)
        asm.repeat(each_row, "ne")
    function = asm.finish(
        f"copy_columns_{strip.rows}x{strip.pixel_bytes}",
        f"Copies columns of {strip.rows} pixels of {strip.pixel_bytes} bytes into a strip. The first starts `offset` "
        "bytes into each of the rows that `lines` points to.",
    )
    return Copier(function, strip.rows * cycles, SCATTERED_BYTES // strip.pixel_bytes if strip.is_scattered else 1)


def _scatter_offsets(asm: VectorAssembler, strip: ColumnShape, spare: Register) -> Register:
    """Byte i of a load goes to i + i // pixel_bytes * (column_bytes - pixel_bytes)."""
    places = asm.take_one("where each byte of a load goes", "q")
    with asm.borrow(1, "the column of each byte", "q") as (columns,):
        asm.constant(spare, 0)
        asm.op("vidup.u16", places, spare, 1)
        if strip.pixel_bytes > 1:
            asm.op("vshr.u16", columns, places, 1)
        asm.constant(spare, strip.column_bytes - strip.pixel_bytes)
        asm.op("vmla.s16", places, columns if strip.pixel_bytes > 1 else places, spare)
    return places


def _copy_short_pixel(
    asm: VectorAssembler, strip: ColumnShape, vector: Register, source: Register, target: Register
) -> None:
    """The last vector overlaps the one before. Fewer than 16 bytes are copied by narrow or predicated accesses."""
    size = strip.pixel_bytes
    lanes = size if size in (4, 8) else VECTOR_BYTES
    starts = [*range(0, size - VECTOR_BYTES, VECTOR_BYTES), max(size - VECTOR_BYTES, 0)]
    for start, following in zip(starts, [*starts[1:], None], strict=True):
        asm.step(load_of(1, lanes), vector, source, (following or strip.gap * size) - start, size < lanes)
        asm.step(store_of(1, lanes), vector, target, (following or strip.column_bytes) - start, size < lanes)


def _copy_long_pixels(
    asm: VectorAssembler, strip: ColumnShape, vector: Register, source: Register, target: Register, columns: Register
) -> float:
    """Returns the cycles for one."""
    moved = round_up(strip.pixel_bytes, VECTOR_BYTES)
    left = asm.take_one("the columns left")
    asm.op("mov", left, columns)
    with asm.loop(times=0) as loop:
        with asm.repeated(strip.pixel_bytes, lanes=VECTOR_BYTES):
            asm.step("vldrb.8", vector, source, VECTOR_BYTES)
            asm.step("vstrb.8", vector, target, VECTOR_BYTES)
        asm.add(source, source, strip.gap * strip.pixel_bytes - moved)
        asm.add(target, target, strip.column_bytes - moved)
        asm.op("subs", left, left, 1)
        asm.repeat(loop, "ne")
    return loop.cycles


@cache
def filler(chip: Chip) -> Function:
    asm = VectorAssembler(chip)
    target, value, count = map(asm.parameter, ("void *target", "int32_t value", "int32_t bytes"))
    asm.op("vdup.8", vector := asm.take_one("the value in every lane", "q"), value)
    with asm.repeated(count, times=3, lanes=VECTOR_BYTES):
        asm.step("vstrb.8", vector, target, VECTOR_BYTES)
    return asm.finish("fill_bytes", "Sets one byte or more, in far fewer cycles than a small memset takes.")
