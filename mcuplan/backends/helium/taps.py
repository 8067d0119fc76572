"""Convolutions that need no scratch: one pixel at a time, through a table with a pointer for each tap.

The lanes are output channels, and each input multiplies their weights from a core register. That is nearly as fast as
the tiles for float32, and several times slower for integers, so it is there for plans that are short of RAM.
"""

from dataclasses import dataclass
from functools import cache

import numpy as np

from mcuplan.backends.arm.assembler import Function, Register, after
from mcuplan.backends.arm.assembler.encoding import LOADS
from mcuplan.backends.arm.assembler.vectors import LANES, VECTOR_BYTES, VectorAssembler, load_of, store_of
from mcuplan.backends.helium.floats import Bounds, clamp_floats
from mcuplan.backends.helium.requantization import VectorRequantization
from mcuplan.chips.chip import Chip
from mcuplan.integers import ceil_div, round_up
from mcuplan.ir.arguments import c_type
from mcuplan.ir.graph import Array
from mcuplan.kernels.common import padded, records

LONGEST_UNROLLED = 4
"""Inputs of one tap."""


@dataclass(frozen=True)
class Taps:
    """For each block of channels the weights hold the biases, those of each input, and any requantisation."""

    count: int
    depth: int
    """The inputs of one tap."""
    channels: int
    input_type: str
    output_type: str
    bounds: Bounds | None = None
    requantization: VectorRequantization | None = None
    zero_point: int = 0
    weight_zero_point: int = 0

    @property
    def block(self) -> int:
        return next((size for size in (16, 8) if self.channels % size == 0), LANES)

    @property
    def weight_bytes(self) -> int:
        return 4 if self.input_type == "float32" else 1

    @property
    def packed_bytes(self) -> int:
        words = 1 + (self.requantization.tables if self.requantization else 0)
        return round_up(self.channels, self.block) * (4 * words + self.count * self.depth * self.weight_bytes)

    def packed(self, biases: Array, weights: Array, tables: Array | None = None) -> Array:
        """`weights` are int8, or words, as [channel, input]. `tables` are [table, channel]."""
        blocks = ceil_div(self.channels, self.block)
        parts: list[Array] = [padded(biases, self.block).reshape(blocks, -1)]
        parts.append(padded(weights, self.block).reshape(blocks, self.block, -1).swapaxes(1, 2))
        if tables is not None:
            parts.append(padded(tables.T, self.block).reshape(blocks, -1, LANES, len(tables)).swapaxes(2, 3))
        return records(*parts).ravel()


@cache
def one_pixel(taps: Taps, chip: Chip) -> Function:
    asm, is_float = VectorAssembler(chip), taps.input_type == "float32"
    types = [c_type(each) for each in (taps.input_type, taps.output_type, "float32" if is_float else "int32")]
    table = asm.parameter(f"const {types[0]} *const *taps")
    output, weights = asm.parameter(f"{types[1]} *output"), asm.parameter(f"const {types[2]} *weights")
    left, sums = asm.take_one("the channels left"), asm.take(taps.block // LANES, "the sums of a block", "q")
    zero_point = asm.hold(taps.zero_point, "the output's zero point") if taps.requantization else None
    if taps.weight_zero_point:
        asm.hold(taps.weight_zero_point, "that of the weights")
    asm.constant(left, taps.channels)
    with asm.loop(ceil_div(taps.channels, taps.block)) as blocks:
        for total in sums:
            asm.step("vldrw.32", total, weights, VECTOR_BYTES)
        _add_taps(asm, taps, table, weights, sums)
        with asm.interleaved():
            if taps.bounds:
                clamp_floats(asm, sums, taps.bounds)
            if (form := taps.requantization) and zero_point:
                for total in sums:
                    form.scale(asm, [total], weights, zero_point)
                form.saturate(asm, sums, 32)
            if is_ragged := taps.channels % LANES > 0:
                asm.op("vctp.32", left)
            size = taps.requantization.bits // 8 if taps.requantization else 4
            for total in sums:
                asm.step(store_of(size, LANES), total, output, size * LANES, is_ragged)
        asm.op("subs", left, left, taps.block)
        asm.repeat(blocks, "gt")
    return asm.finish(
        f"multiply_taps_{taps.count}x{taps.depth}_to_{taps.channels}",
        f"One pixel of {taps.channels} channels, from {taps.count} taps of {taps.depth} inputs.",
    )


def _add_taps(asm: VectorAssembler, taps: Taps, table: Register, weights: Register, sums: list[Register]) -> None:
    load, size = LOADS[taps.input_type], np.dtype(taps.input_type).itemsize
    with (
        asm.borrow(4, "the next tap, its next input, that input, and the taps left") as (tap, inputs, value, left),
        asm.borrow(2, "weights", "q") as vectors,
    ):

        def add_input() -> None:
            asm.op(load, value, after(inputs, size))
            for index, total in enumerate(sums):
                mnemonic = load_of(taps.weight_bytes, LANES, "u" if taps.input_type == "uint8" else "s")
                asm.step(mnemonic, vector := vectors[index % 2], weights, LANES * taps.weight_bytes)
                if taps.weight_zero_point:
                    asm.with_scalar("vsub.i32", vector, vector, taps.weight_zero_point)
                asm.op("vfma.f32" if taps.input_type == "float32" else "vmla.s32", total, vector, value)

        asm.op("mov", tap, table)
        asm.constant(left, taps.count)
        with asm.loop(taps.count) as loop:
            asm.op("ldr", inputs, after(tap, 4))
            if taps.depth > LONGEST_UNROLLED:
                with asm.repeated(taps.depth), asm.interleaved():
                    add_input()
            else:
                with asm.interleaved():
                    for _ in range(taps.depth):
                        add_input()
            asm.op("subs", left, left, 1)
            asm.repeat(loop, "ne")
