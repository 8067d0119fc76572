"""Bilinear interpolation, four channels at a time. See floats.py for cores without floats."""

from collections.abc import Iterator, Sequence
from functools import cache

import numpy as np

from mcuplan.backends.arm.assembler import Function, Register, after, at, shifted
from mcuplan.backends.arm.assembler.operands import LR
from mcuplan.backends.arm.assembler.vectors import LANES, VectorAssembler, float_bits, load_of, store_of
from mcuplan.backends.helium.floats import with_plain_c
from mcuplan.chips.chip import Chip
from mcuplan.integers import round_up
from mcuplan.ir.arguments import c_type
from mcuplan.ir.candidate import Candidate
from mcuplan.ir.cost import Cost
from mcuplan.ir.problems.resizing import ONE, Interpolation
from mcuplan.kernels.kernel import Kernel, only_if
from mcuplan.kernels.plain.resizing import interpolating_layer


class HeliumInterpolation(Kernel[Interpolation]):
    name = "Helium interpolation"
    solves = Interpolation

    @only_if
    def type_is_known(self) -> bool:
        """The values are int8, int16 or float32."""
        return self.problem.input.type != "uint8"

    def candidates(self) -> Iterator[Candidate]:
        problem, type = self.problem, self.problem.input.type
        sizes = len(problem.columns), problem.input.shape[3]
        function = _row(type, *sizes, self.chip)
        row = with_plain_c("bilinear_row", function, sizes=sizes) if type == "float32" else function.code
        per_row = problem.input.shape[0] * (function.cycles + 30)
        yield interpolating_layer(problem, row, Cost(per_call=25, per_row=per_row, code_bytes=function.bytes + 140))


@cache
def _row(type: str, width: int, depth: int, chip: Chip) -> Function:
    asm, size, is_float = VectorAssembler(chip), np.dtype(type).itemsize, type == "float32"
    value, share, load_share = c_type(type), *(("float", "ldr") if is_float else ("int16_t", "ldrh"))
    declarations = [f"const {value} *top", f"const {value} *bottom", f"{value} *output", f"const {share} *shares"]
    declarations += ["const int32_t *columns", f"const {share} *row_share"]
    top, bottom, output, shares, columns, row_share = map(asm.parameter, declarations)
    down, right = asm.take(2, "the shares of the bottom row and of the right column", where=_is_high_but_no_counter)
    asm.op(load_share, down, at(row_share))
    asm.constant(row_share, width)
    *rows, pixels_left = asm.keep(top, bottom, row_share)
    asm.release(top, bottom, row_share)
    # A load that widens needs a low register.
    corners = asm.take(4, "the next values of the north-west, south-west, north-east and south-east pixels")
    if is_float:
        one, up, left = asm.take(3, "1.0, and the shares of the top row and of the left column", "q")
        asm.broadcast(one, 32, float_bits(1))
        asm.op("vsub.f32", up, one, down)
    else:
        asm.op("rsb", up := asm.take_one("the share of the top row", where=_is_high_but_no_counter), down, ONE)
    with asm.loop(width) as each_pixel:
        asm.load_next(columns, corners[::2])
        asm.op(load_share, right, after(shares, 4 if is_float else 2))
        for row, slot in reversed(list(enumerate(rows))):
            asm.op("ldr", LR, slot)
            for side in 0, 2:
                asm.op("add", corners[side + row], LR, shifted(corners[side], "lsl", size // 2))
        if is_float:
            asm.op("vsub.f32", left, one, right)
        elif type == "int16":
            asm.op("lsl", right, right, 21)
        with asm.borrow(4, "the corners' values", "q") as values, asm.repeated(depth, lanes=LANES), asm.interleaved():
            for corner, vector in zip(corners, values, strict=True):
                asm.step(load_of(size, LANES), vector, corner, LANES * size)
            if is_float:
                _mix_floats(asm, values, (up, down), (left, right))
            else:
                _mix_integers(asm, type, values, (up, down), right)
            asm.step(store_of(size, LANES), values[0], output, LANES * size)
        asm.add(output, output, size * (depth - round_up(depth, LANES)))
        asm.op("ldr", corners[0], pixels_left)
        asm.op("subs", corners[0], corners[0], 1)
        asm.op("str", corners[0], pixels_left)
        asm.repeat(each_pixel, "ne")
    return asm.finish(f"interpolate_{type}_row_{width}x{depth}", "One output row, from the two input rows around it.")


def _is_high_but_no_counter(register: Register) -> bool:
    return not register.is_low and register != LR


def _mix_floats(
    asm: VectorAssembler, values: Sequence[Register], rows: Sequence[Register], columns: Sequence[Register]
) -> None:
    """Leaves the results in the first vector. The order is the reference's, and nothing is fused."""
    for corner, vector in enumerate(values):
        asm.op("vmul.f32", vector, vector, rows[corner % 2])
        asm.op("vmul.f32", vector, vector, columns[corner // 2])
        if corner:
            asm.op("vadd.f32", values[0], values[0], vector)


def _mix_integers(
    asm: VectorAssembler, type: str, values: Sequence[Register], rows: Sequence[Register], right: Register
) -> None:
    """Leaves (1024 * west + (east - west) * right) / 2^20 in the first vector, with halves rounded away from zero."""
    west, spare, rise, sign = values
    for upper, lower in (west, spare), (rise, sign):
        asm.op("vmul.i32", upper, upper, rows[0])
        asm.op("vmla.s32", upper, lower, rows[1])
    asm.op("vsub.i32", rise, rise, west)
    if type == "int8":
        asm.op("vshl.i32", west, west, 10)
        asm.op("vmla.s32", west, rise, right)
        asm.op("vshr.s32", sign, west, 31)
    else:
        # That sum has 36 bits, so its lowest 10 are dropped. Only if they are all 0 can it be an exact half, and only
        # then does the product with the negated rise give the negated result.
        asm.op("vqdmulh.s32", spare, rise, right)
        asm.op("vneg.s32", rise, rise)
        asm.op("vqdmulh.s32", rise, rise, right)
        asm.op("vadd.i32", west, west, spare)
        asm.op("vadd.i32", spare, spare, rise)
        asm.op("vshr.s32", sign, west, 31)
        asm.op("vbic", sign, sign, spare)
    asm.op("vadd.i32", west, west, sign)
    asm.op("vrshr.s32", west, west, 20 if type == "int8" else 10)
