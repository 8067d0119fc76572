"""The 8-bit softmax: two passes in assembly for each vector, with one reciprocal in C between them."""

from collections.abc import Iterator
from functools import cache

import numpy as np

from mcuplan.backends.arm.assembler import Function, Register, at
from mcuplan.backends.arm.assembler.vectors import LANES, VECTOR_BYTES, ElementsAt, VectorAssembler, is_even
from mcuplan.backends.helium.maps import load_type, store_type
from mcuplan.chips.chip import Chip
from mcuplan.integers import round_up
from mcuplan.ir.arguments import Code, Constant, c_type
from mcuplan.ir.candidate import Candidate
from mcuplan.ir.problems import VectorMap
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
    top, total = asm.take_one("the largest input"), asm.take_one("the sum", where=is_even)
    asm.constant(top, int(np.iinfo(type).min))
    with asm.borrow(1, "inputs", "q") as (values,), asm.repeated(depth, lanes=VECTOR_BYTES):
        asm.step("vldrb.8", values, input, VECTOR_BYTES)
        asm.op("vmaxv.s8" if type == "int8" else "vmaxv.u8", top, values)
    asm.add(input, input, -round_up(depth, VECTOR_BYTES))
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
