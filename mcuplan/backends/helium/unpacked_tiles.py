"""The tiles of a product with a matrix that is read where it lies.

The lanes run along whichever axis of the matrix is contiguous. Along the depth, a tile is the dot products of one row
with four columns. Along the columns, each input scales a few vectors of them. No instruction does that with the 64-bit
sums of int16, so there the dot products gather their columns, or the matrix is first transposed into scratch.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np

from mcuplan.backends.arm.assembler import Function, Lane, Register, Slot, after, at
from mcuplan.backends.arm.assembler.operands import LR
from mcuplan.backends.arm.assembler.vectors import (
    HALFWORD_LANES,
    LANES,
    VECTOR_BYTES,
    VectorAssembler,
    is_even,
    is_odd,
    load_of,
    store_of,
)
from mcuplan.backends.helium.floats import Bounds, clamp_floats
from mcuplan.backends.helium.requantization import clamp, scale_by
from mcuplan.chips.chip import Chip
from mcuplan.integers import ceil_div, round_up
from mcuplan.ir.arguments import c_type
from mcuplan.ir.problems.requantization import Factor
from mcuplan.kernels.requantization import OutputFormat

MOST_COLUMNS = 24
"""Their sums leave two vectors free."""


@dataclass(frozen=True)
class UnpackedProduct:
    """All that the code depends on."""

    type: str
    depth: int
    columns: int
    steps: tuple[int, int]
    """The elements from one of the matrix's columns to the next, and along its depth."""
    has_bias: bool
    bounds: Bounds
    zero_points: tuple[int, int] = (0, 0)
    """Of the input and of the matrix."""
    scaling: tuple[Factor, OutputFormat] | None = None

    @property
    def runs_along_columns(self) -> bool:
        return self.steps[0] == 1 and self.columns >= LANES and self.type != "int16"

    @property
    def width(self) -> int:
        """The columns of a tile. The last tile ends at the last column, so it may repeat some."""
        if not self.runs_along_columns:
            return min(LANES, self.columns)
        tiles = ceil_div(self.columns, min(MOST_COLUMNS, self.columns // LANES * LANES))
        return round_up(ceil_div(self.columns, tiles), LANES)


@cache
def unpacked_tiles(product: UnpackedProduct, chip: Chip) -> tuple[Function, float]:
    """Computes the same columns of each row. Also returns the cycles for one row."""
    asm, type = VectorAssembler(chip), c_type(product.type)
    declarations = [f"const {type} *input", f"{type} *output", f"const {type} *weights", "int32_t pixels"]
    declarations += [f"const {'int32_t' if product.scaling else 'float'} *bias"] * product.has_bias
    input, output, *others = map(asm.parameter, declarations)
    weights, pixels, *bias = asm.keep(*others)
    asm.release(*others)
    sums = asm.take(ceil_div(product.width, LANES), "the sums, four columns in each", "q")
    with asm.loop(times=0) as each_row:
        (_scaled_columns if product.runs_along_columns else _dot_products)(asm, product, input, weights, sums)
        with asm.interleaved(), asm.borrow(2, "the rows left, and the next biases") as (left, spare):
            asm.op("ldr", left, pixels)
            for slot in bias:
                asm.op("ldr", spare, slot)
                with asm.borrow(1, "the biases", "q") as (biases,):
                    for total in sums:
                        _access(asm, product, "vldrw.32", biases, spare, VECTOR_BYTES)
                        asm.op("vadd.i32" if product.scaling else "vadd.f32", total, total, biases)
            _store(asm, product, sums, output)
        asm.op("subs", left, left, 1)
        asm.op("str", left, pixels)
        asm.repeat(each_row, "ne")
    summary = f"Multiplies rows of {product.depth} inputs by {product.width} of a matrix's {product.columns} columns."
    return asm.finish(f"multiply_{product.type}_{product.depth}x{product.width}", summary), each_row.cycles


def _access(
    asm: VectorAssembler, product: UnpackedProduct, mnemonic: str, vector: Register, base: Register, step: int
) -> None:
    """Loads or stores four columns, or all if there are fewer."""
    if product.width < LANES:
        with asm.borrow(1, "the columns") as (columns,):
            asm.constant(columns, product.width)
            asm.op("vctp.32", columns)
    asm.step(mnemonic, vector, base, step, is_predicated=product.width < LANES)


def _store(asm: VectorAssembler, product: UnpackedProduct, sums: Sequence[Register], output: Register) -> None:
    size = np.dtype(product.type).itemsize
    if not product.scaling:
        clamp_floats(asm, sums, product.bounds)
    else:
        factor, stage = product.scaling
        for total in sums if product.type == "int8" else ():  # Long sums are scaled before they enter a vector.
            scale_by(asm, total, *factor, stage.rounds_once)
            asm.with_scalar("vqadd.s32", total, total, stage.zero_point)
        if stage.high - stage.low == 2**16 - 1:
            asm.op("vqmovnb.s32", sums[0], sums[0])
        else:
            clamp(asm, sums, 32, stage.low, stage.high)
    for index, total in enumerate(sums):
        step = product.columns - LANES * index if total is sums[-1] else LANES
        _access(asm, product, store_of(size, LANES), total, output, step * size)


def _scaled_columns(
    asm: VectorAssembler, product: UnpackedProduct, input: Register, weights: Slot, sums: Sequence[Register]
) -> None:
    """Leaves `input` at the next row."""
    size, (input_zero, weight_zero) = np.dtype(product.type).itemsize, product.zero_points
    with asm.borrow(3, "the next weights, an input, and the inputs' total") as (pointer, value, inputs_total):
        asm.op("ldr", pointer, weights)
        asm.constant(inputs_total, 0)
        for total in sums:
            asm.broadcast(total, 32, 0)
        with asm.borrow(2, "weights", "q") as factors, asm.repeated(product.depth), asm.interleaved():
            asm.op("ldrsb" if size == 1 else "ldr", value, after(input, size))
            asm.add(value, value, -input_zero)
            for index, total in enumerate(sums):
                step = product.steps[1] - LANES * index if total is sums[-1] else LANES
                asm.step(load_of(size, LANES), factors[index % 2], pointer, step * size)
                asm.op("vmla.s32" if product.scaling else "vfma.f32", total, factors[index % 2], value)
            if weight_zero:
                asm.op("add", inputs_total, inputs_total, value)
        _take_out_zero_point(asm, product, sums, inputs_total)


def _take_out_zero_point(
    asm: VectorAssembler, product: UnpackedProduct, sums: Sequence[Register], total: Register
) -> None:
    """The matrix's zero point has added its product with the inputs' `total` to each sum."""
    if product.zero_points[1]:
        with asm.borrow(1, "the matrix's zero point") as (zero_point,):
            asm.constant(zero_point, product.zero_points[1])
            asm.op("mul", total, total, zero_point)
        for vector in sums:
            asm.op("vsub.i32", vector, vector, total)


def _dot_products(
    asm: VectorAssembler, product: UnpackedProduct, input: Register, weights: Slot, sums: Sequence[Register]
) -> None:
    """Leaves `input` at the next row. Int8 is widened, so that the input's zero point can be subtracted."""
    size, width, (input_zero, weight_zero) = np.dtype(product.type).itemsize, product.width, product.zero_points
    lanes, is_long = HALFWORD_LANES if product.scaling else LANES, product.type == "int16"
    column_step, depth_step = (size * each for each in product.steps)
    # Long sums leave room for only one pointer. A load that widens needs a low register.
    pointers = asm.take(1, "the next weights of a column")
    pointers += asm.take((width - 1) * (not is_long), "those of the others", where=is_odd)
    if product.scaling:
        totals = asm.take(width + bool(weight_zero), "the sums, and perhaps the inputs' total", where=is_even)
    else:
        totals = [*sums, *asm.take(width - 1, "the other columns' sums, lane by lane", "q")]
    highs = asm.take(width * is_long, "the upper words of the sums", where=is_odd)
    asm.op("ldr", pointers[0], weights)
    for index, pointer in enumerate(pointers[1:], 1):
        asm.add(pointer, pointers[0], index * column_step)
    with asm.borrow(4, "inputs, weights, and where a gather finds them", "q") as (inputs, *factors, offsets):
        if depth_step > size:
            asm.constant(LR, 0)
            asm.op(f"vidup.u{128 // lanes}", offsets, LR, 1)
            asm.with_scalar(f"vmul.i{128 // lanes}", offsets, offsets, depth_step)
        for total in totals + highs:
            if product.scaling:
                asm.constant(total, 0)
            else:
                asm.broadcast(total, 32, 0)
        with asm.borrow(bool(input_zero), "the input's zero point") as held:
            for zero_point in held:
                asm.constant(zero_point, input_zero)
            with asm.repeated(product.depth, lanes=lanes), asm.interleaved():
                asm.step(load := load_of(size, lanes), inputs, input, lanes * size)
                for zero_point in held:
                    asm.op("vsub.i16", inputs, inputs, zero_point)
                for column, total in enumerate(totals[:width]):
                    pointer, factor, step = pointers[column % len(pointers)], factors[column % 2], lanes * depth_step
                    if is_long:
                        step = column_step if column < width - 1 else step - column * column_step
                    if depth_step > size:
                        asm.op(load, factor, at(pointer, offsets))
                        asm.add(pointer, pointer, step)
                    else:
                        asm.step(load, factor, pointer, step)
                    multiply = "vmlaldava.s16" if is_long else "vmladava.s16" if product.scaling else "vfma.f32"
                    asm.op(multiply, total, *highs[column : column + 1], inputs, factor)
                for total in totals[width:]:
                    asm.op("vaddva.s16", total, inputs)
    asm.add(input, input, size * (product.depth - round_up(product.depth, lanes)))
    asm.release(*pointers)
    if product.scaling:
        results = _scale_long(asm, product.scaling[0], totals, highs) if is_long else totals[:width]
        for lane in (0, 1):
            halves = Lane(sums[0], lane + 2), Lane(sums[0], lane)
            asm.op("vmov", *halves, results[lane % width], results[(lane + 2) % width])
        _take_out_zero_point(asm, product, sums, totals[-1])
    else:
        _add_up_lanes(asm, totals)
    asm.release(*(each for each in totals + highs if each not in sums))


def _scale_long(asm: VectorAssembler, factor: Factor, lows: list[Register], highs: list[Register]) -> list[Register]:
    """Multiplies 64-bit sums by the multiplier's 15 bits, and rounds. Returns the registers of the results."""
    right = 15 - factor.shift
    with asm.interleaved(), asm.borrow(3, "the multiplier, and two carries") as (multiplier, *carries):
        asm.constant(multiplier, factor.multiplier >> 16)
        for index, (low, high) in enumerate(zip(lows, highs, strict=True)):
            asm.op("umull", low, carries[index % 2], low, multiplier)
            asm.op("mla", high, high, multiplier, carries[index % 2])
    for low, high in zip(lows, highs, strict=True):
        asm.op(*(("srshr", high, right - 32) if right > 32 else ("srshrl", low, high, right)))
    return highs if right > 32 else lows


def _add_up_lanes(asm: VectorAssembler, vectors: Sequence[Register]) -> None:
    """The first vector gets the total of each."""
    lanes = [[Register("s", LANES * vector.number + lane) for lane in range(LANES)] for vector in vectors]
    for first, second in ((0, 1), (2, 3)):
        for each in lanes:
            asm.op("vadd.f32", each[first], each[first], each[second])
    for target, each in zip(lanes[0], lanes, strict=False):
        asm.op("vadd.f32", target, each[0], each[2])
