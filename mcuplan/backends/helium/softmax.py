"""The integer softmax: two passes in assembly for each vector, with one reciprocal in C between them."""

from collections.abc import Iterator
from functools import cache

import numpy as np

from mcuplan.backends.arm.assembler import Function, Register, at
from mcuplan.backends.arm.assembler.vectors import LANES, VECTOR_BYTES, ElementsAt, VectorAssembler, is_even
from mcuplan.backends.helium.maps import load_type, store_type
from mcuplan.backends.helium.requantization import scale_by
from mcuplan.backends.helium.rescaled import hold_constants
from mcuplan.chips.chip import Chip
from mcuplan.integers import round_up
from mcuplan.ir.arguments import Code, Constant, c_type
from mcuplan.ir.candidate import Candidate
from mcuplan.ir.problems import Factor, VectorMap
from mcuplan.kernels.kernel import Kernel, only_if
from mcuplan.kernels.plain.vectors import vector_layer

RECIPROCAL_CYCLES = 85


class HeliumSoftmax(Kernel[VectorMap]):
    name = "Helium softmax"
    solves = VectorMap

    def applies(self) -> bool:
        return self.problem.exponentials is not None

    @only_if
    def sum_fits(self) -> bool:
        """The last axis is at most 4094 long, so that the sum of the exponentials has 31 bits."""
        return self.problem.depth <= 4094

    def candidates(self) -> Iterator[Candidate]:
        problem, table = self.problem, self.problem.exponentials
        assert table is not None
        # Inputs that are too far below the largest all read one entry of 0.
        table = np.append(table, np.int32(0))[:256]
        input, output = problem.input.type, problem.output.type
        total = _sum_exponentials(input, problem.depth, len(table), self.chip)
        share = _share(input, output, problem.depth, len(table), self.chip)
        code = Code(
            "helium/softmax.in_passes",
            name=f"softmax_{problem.depth}",
            input=input,
            output=output,
            total=total.code,
            share=share.code,
        )
        cycles, code_bytes = total.cycles + share.cycles + RECIPROCAL_CYCLES, total.bytes + share.bytes + 230
        yield vector_layer(problem, code, {"exponentials": Constant("exponentials", table)}, cycles, code_bytes)


class HeliumInt16Softmax(Kernel[VectorMap]):
    name = "Helium int16 softmax"
    solves = VectorMap

    def applies(self) -> bool:
        return self.problem.exponent is not None

    def candidates(self) -> Iterator[Candidate]:
        problem, depth = self.problem, self.problem.depth
        total, share = _interpolate(depth, problem.exponent, self.chip), _share_int16(depth, self.chip)
        code = Code("helium/softmax.int16_in_passes", name=f"softmax_{depth}", total=total.code, share=share.code)
        tables = {name: problem.formula.arguments[name] for name in ("exponentials", "reciprocals")}
        cycles, code_bytes = total.cycles + share.cycles + RECIPROCAL_CYCLES, total.bytes + share.bytes + 180
        yield vector_layer(problem, code, tables, cycles, code_bytes)


def _largest(asm: VectorAssembler, type: str, depth: int, input: Register) -> Register:
    """Leaves the input's pointer where it was."""
    info, top = np.iinfo(type), asm.take_one("the largest input")
    lanes = 8 * VECTOR_BYTES // info.bits
    asm.constant(top, int(info.min))
    with asm.borrow(1, "inputs", "q") as (values,), asm.repeated(depth, lanes=lanes):
        asm.step(load_type(type, lanes), values, input, VECTOR_BYTES)
        asm.op(f"vmaxv.{'s' if info.min else 'u'}{info.bits}", top, values)
    asm.add(input, input, -round_up(depth * info.bits // 8, VECTOR_BYTES))
    return top


class _Exponentials:
    """Looks up exp(input - top) for four inputs at a time."""

    def __init__(self, asm: VectorAssembler, type: str, table: Register, entries: int, top: Register) -> None:
        self._asm, self._type, self._table, self._is_short = asm, type, table, entries < 256
        self._top, self._last, self._places, self._values = asm.take(
            4, "the largest input, the last place in the table, four places, and their entries", "q"
        )
        asm.op("vdup.32", self._top, top)
        if self._is_short:
            asm.broadcast(self._last, 32, entries - 1)

    def next(self, input: Register) -> Register:
        asm, places = self._asm, self._places
        asm.step(load_type(self._type, LANES), places, input, LANES)
        asm.op("vsub.i32", places, self._top, places)
        if self._is_short:
            asm.op("vmin.u32", places, places, self._last)
        asm.op("vldrw.u32", self._values, ElementsAt(self._table, places, element_bytes=4))
        return self._values


@cache
def _sum_exponentials(type: str, depth: int, entries: int, chip: Chip) -> Function:
    asm = VectorAssembler(chip)
    declarations = f"const {c_type(type)} *input", "const int32_t *exponentials", "int32_t *top_and_sum"
    input, table, results = map(asm.parameter, declarations)
    top, total = _largest(asm, type, depth, input), asm.take_one("the sum", where=is_even)
    exponentials = _Exponentials(asm, type, table, entries, top)
    asm.constant(total, 0)
    with asm.repeated(depth, lanes=LANES):
        asm.op("vrshr.u32", values := exponentials.next(input), values, 12)
        asm.op("vaddva.u32", total, values)
    asm.op("strd", top, total, at(results))
    summary = f"Finds the largest of {depth} inputs, and sums exp(input - largest) with 19 fraction bits."
    return asm.finish(f"sum_exponentials_{depth}", summary)


@cache
def _share(type: str, output_type: str, depth: int, entries: int, chip: Chip) -> Function:
    asm, info = VectorAssembler(chip), np.iinfo(output_type)
    pointers = f"const {c_type(type)} *input", f"{c_type(output_type)} *output", "const int32_t *exponentials"
    input, output, table = map(asm.parameter, pointers)
    top, inverse, shift = map(asm.parameter, ("int32_t top", "int32_t inverse", "int32_t shift"))
    exponentials = _Exponentials(asm, type, table, entries, top)
    asm.op("rsb", shift, shift, 0)
    asm.broadcast(most := asm.take_one("the most steps that an output can hold", "q"), 32, 2**info.bits - 1)
    asm.constant(zero_point := top, int(info.min))
    with asm.repeated(depth, lanes=LANES):
        asm.op("vqrdmulh.s32", steps := exponentials.next(input), steps, inverse)
        asm.op("vrshl.u32", steps, shift)
        asm.op("vmin.u32", steps, steps, most)
        asm.op("vadd.i32", steps, steps, zero_point)
        asm.step(store_type(output_type, LANES), steps, output, LANES * info.bits // 8)
    return asm.finish(f"divide_exponentials_{depth}", "Stores each exp(input - top) * inverse / 2^(31 + shift).")


@cache
def _interpolate(depth: int, factor: Factor, chip: Chip) -> Function:
    asm = VectorAssembler(chip)
    declarations = "const int16_t *input", "int16_t *output", "const int16_t *exponentials", "uint32_t *sum"
    input, output, table, result = map(asm.parameter, declarations)
    top, total = _largest(asm, "int16", depth, input), asm.take_one("the sum", where=is_even)
    asm.add(next_entries := asm.take_one("the table, from its second entry"), table, 2)
    hold_constants(asm, [factor], [65535, -128])
    x, index, value, rise = asm.take(4, "four distances, their places in the table, and the entries on both sides", "q")
    lowest, zero = asm.take(2, "a distance that is beyond the table but cannot overflow, and 0", "q")
    asm.broadcast(lowest, 32, -(2 ** (17 - max(factor.shift, 1))))
    asm.broadcast(zero, 32, 0)
    asm.constant(total, 0)
    with asm.repeated(depth, lanes=LANES), asm.interleaved():
        asm.step("vldrh.s32", x, input, 2 * LANES)
        asm.op("vsub.i32", x, x, top)
        asm.op("vmax.s32", x, x, lowest)
        scale_by(asm, x, *factor)
        asm.with_scalar("vadd.i32", x, x, 65535)
        asm.op("vmax.s32", x, x, zero)
        asm.op("vshr.u32", index, x, 7)
        asm.op("vldrh.u32", value, ElementsAt(table, index, element_bytes=2))
        asm.op("vldrh.u32", rise, ElementsAt(next_entries, index, element_bytes=2))
        asm.with_scalar("vmla.s32", x, index, -128)
        asm.op("vsub.i32", rise, rise, value)
        asm.op("vmul.i32", x, x, rise)
        asm.op("vrshr.s32", x, x, 7)
        asm.op("vadd.i32", x, x, value)
        asm.step("vstrh.32", x, output, 2 * LANES)
        asm.op("vaddva.u32", total, x)
    asm.op("str", total, at(result))
    return asm.finish(
        f"interpolate_exponentials_{depth}", f"Stores exp(input - largest) for {depth} inputs, and sums them."
    )


@cache
def _share_int16(depth: int, chip: Chip) -> Function:
    asm = VectorAssembler(chip)
    output, inverse, shift = map(asm.parameter, ("int16_t *output", "int32_t inverse", "int32_t shift"))
    steps = asm.take_one("four exponentials", "q")
    asm.op("rsb", shift, shift, 0)
    with asm.repeated(depth, lanes=LANES):
        asm.op("vldrh.s32", steps, at(output))
        asm.op("vmul.i32", steps, steps, inverse)
        asm.op("vrshl.s32", steps, shift)
        asm.op("vqmovnb.s32", steps, steps)
        asm.step("vstrh.32", steps, output, 2 * LANES)
    return asm.finish(f"divide_int16_{depth}", "Multiplies each output by inverse / 2^shift.")
