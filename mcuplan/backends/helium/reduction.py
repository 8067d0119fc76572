"""Quantised SUM and MEAN, and the largest or the smallest of some integers."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cache, partial
from typing import NamedTuple

import numpy as np

from mcuplan.backends.arm.assembler import Function, Register, at, moving
from mcuplan.backends.arm.assembler.vectors import LANES, VECTOR_BYTES, VectorAssembler, is_even
from mcuplan.backends.helium.maps import load_type, store_type
from mcuplan.backends.helium.requantization import scale_by
from mcuplan.backends.helium.rescaled import OutputClamp, hold_constants, rescaled_run
from mcuplan.chips.chip import Chip
from mcuplan.integers import ceil_div, round_up
from mcuplan.ir.arguments import Code, c_type
from mcuplan.ir.candidate import Candidate
from mcuplan.ir.cost import Cost
from mcuplan.ir.problems import Factor
from mcuplan.ir.problems.arithmetic import Term
from mcuplan.kernels.kernel import only_if
from mcuplan.kernels.reduction import ReductionKernel, carried_totals
from mcuplan.kernels.requantization import OutputFormat
from mcuplan.kernels.routine import Routine

BLOCK = 16
"""The channels whose totals are in registers at a time."""
BATCH = 16
"""Of sums along the last axis, this many wait on the stack and are then requantised together."""
IDENTITY = Factor(2**30, 1)


class _Results(NamedTuple):
    """How totals become outputs."""

    start: int
    factor: Factor
    stage: OutputFormat


class HeliumSum(ReductionKernel):
    name = "Helium sum"

    @only_if
    def lanes_are_filled(self) -> bool:
        """Where the totals are carried from row to row, there are at least 3 of them."""
        return self.channels >= 3 or not self.problem.is_carried

    def candidates(self) -> Iterator[Candidate]:
        problem, chip, channels, pixels = self.problem, self.chip, self.channels, self.pixels
        type, start, limits = problem.input.type, int(self.start), np.iinfo(problem.input.dtype)
        operation = "add" if self.operation == "sum" else str(self.operation)  # As the instructions spell it.
        offset, factor, stage = 0, IDENTITY, OutputFormat(0, limits.min, limits.max, rounds_once=False)
        if scaling := problem.requantization:
            offset, factor, stage = problem.input.zero_point * pixels, scaling.factor, OutputFormat.of(scaling)
        finish = rescaled_run("requantize", ("int32", type), ((Term(offset), False),), factor, None, stage, chip)
        facts = {"name": f"sum_{pixels}x{channels}", "type": type, "shape": (pixels, channels)}
        if problem.is_carried:
            parameters = "const int32_t *input", f"{c_type(type)} *output", "int32_t count"
            cycles = finish.cycles_per_call + finish.cycles_per_element * channels
            finishing = Routine(finish.code, parameters, cycles, finish.code_bytes).given(
                input="totals", count=channels
            )
            adding = partial(add_pixels, type, channels, chip, operation=operation)
            yield carried_totals(problem.input, problem.output, self.rows, adding, finishing, start)
            return
        if channels == 1:
            add, vector_cycles = _add_vectors(type, pixels, operation, start, chip)
            code = Code("helium/reduction.vectors", **facts, batch=BATCH, add=add.code, finish=finish.code)
            per_call = 30 + add.cycles + finish.cycles_per_call
            per_row = self.images // self.rows * (vector_cycles + finish.cycles_per_element + per_call / BATCH / 2)
            cost = Cost(per_call=per_call, per_row=per_row, code_bytes=add.bytes + finish.code_bytes + 70)
        else:
            add, pixel_cycles = _add_pixels(type, channels, operation, _Results(start - offset, factor, stage), chip)
            code = Code("helium/reduction.images", **facts, add=add.code)
            per_row = self.images // self.rows * (add.cycles + pixels * pixel_cycles + 8)
            cost = Cost(per_call=15, per_row=per_row, code_bytes=add.bytes + 40)
        yield self.by_images(code, cost)


def add_pixels(type: str, channels: int, chip: Chip, pixels: int, operation: str = "add") -> Routine:
    function, pixel_cycles = _add_pixels(type, channels, operation, None, chip)
    return replace(Routine.of(function), cycles=function.cycles + pixels * pixel_cycles)


@cache
def _add_vectors(type: str, depth: int, operation: str, start: int, chip: Chip) -> tuple[Function, float]:
    """Also returns the cycles for each vector."""
    asm, size = VectorAssembler(chip), np.dtype(type).itemsize
    input, totals, count = map(asm.parameter, (f"const {c_type(type)} *input", "int32_t *totals", "int32_t count"))
    total = asm.take_one("a total", where=is_even)
    values, lanes = asm.take_one("inputs", "q"), VECTOR_BYTES // size
    with asm.loop(times=0) as each_vector:
        asm.constant(total, start)
        with asm.repeated(depth, lanes=lanes):
            asm.step(load_type(type, lanes), values, input, VECTOR_BYTES)
            asm.op(f"v{operation}v{'a' * (operation == 'add')}.{type[0].replace('i', 's')}{8 * size}", total, values)
        asm.add(input, input, (depth - round_up(depth, lanes)) * size)
        asm.op("stm", moving(totals), [total])
        asm.op("subs", count, count, 1)
        asm.repeat(each_vector, "ne")
    summary = f"Gives the total of each of `count` vectors of {depth} values."
    return asm.finish(f"{operation}_vectors_of_{depth}", summary), each_vector.cycles


@cache
def _add_pixels(
    type: str, channels: int, operation: str, results: _Results | None, chip: Chip
) -> tuple[Function, float]:
    """Also returns the cycles for each pixel. Without `results`, the function adds to totals in memory."""
    builder = _PixelSums(type, channels, operation, results, chip)
    asm, (blocks, rest), cycles = builder.asm, divmod(channels, BLOCK), 0.0
    if blocks:
        asm.constant(left := asm.take_one("the blocks of channels left"), blocks)
        with asm.loop(blocks) as each_block:
            cycles += blocks * builder.block(BLOCK)
            asm.op("subs", left, left, 1)
            asm.repeat(each_block, "ne")
    if rest:
        cycles += builder.block(rest)
    ending = "and stores the results" if results else "which are in memory"
    summary = f"Brings pixels of {channels} channels into their totals, {BLOCK} channels at a time, {ending}."
    return asm.finish(f"{operation}_pixels_of_{channels}", summary), cycles


class _PixelSums:
    def __init__(self, type: str, channels: int, operation: str, results: _Results | None, chip: Chip) -> None:
        self.mnemonic = "vadd.i32" if operation == "add" else f"v{operation}.s32"
        self.asm = asm = VectorAssembler(chip)
        self.type, self.channels, self.results, self.size = type, channels, results, np.dtype(type).itemsize
        self.input = asm.parameter(f"const {c_type(type)} *input")
        self.output = asm.parameter(f"{c_type(type)} *output" if results else "int32_t *totals")
        self.pixels, self.pixel = asm.parameter("int32_t pixels"), asm.take_one("the next pixel")
        self.values = asm.take_one("inputs", "q")
        if results:
            self.output_clamp = OutputClamp(asm, results.stage, type)
            hold_constants(asm, [results.factor], [results.stage.zero_point])

    def block(self, channels: int) -> float:
        """Sums the next channels over all pixels, and returns the cycles for one pixel."""
        asm, load = self.asm, load_type(self.type, LANES)
        with asm.borrow(ceil_div(channels, LANES), "the totals of a block", "q") as totals:
            if channels % LANES:
                with asm.borrow(1, "the channels in the last vector") as (count,):
                    asm.constant(count, channels % LANES)
                    asm.op("vctp.32", count)

            def access(total: Register) -> Callable[..., None]:
                return asm.predicated if total is totals[-1] and channels % LANES else asm.op

            for index, total in enumerate(totals):
                if self.results:
                    asm.broadcast(total, 32, self.results.start)
                else:
                    access(total)("vldrw.32", total, at(self.output, VECTOR_BYTES * index))
            asm.op("mov", self.pixel, self.input)
            with asm.repeated(self.pixels, times=0) as each_pixel:
                for index, total in enumerate(totals):
                    access(total)(load, self.values, at(self.pixel, LANES * self.size * index))
                    asm.op(self.mnemonic, total, total, self.values)
                asm.add(self.pixel, self.pixel, self.channels * self.size)
            store, step = (
                (store_type(self.type, LANES), LANES * self.size) if self.results else ("vstrw.32", VECTOR_BYTES)
            )
            with asm.interleaved():
                for index, total in enumerate(totals):
                    if self.results:
                        scale_by(asm, total, *self.results.factor)
                        self.output_clamp.apply(total)
                    access(total)(store, total, at(self.output, step * index))
        if channels == BLOCK:
            asm.add(self.output, self.output, step * len(totals))
            asm.add(self.input, self.input, BLOCK * self.size)
        return each_pixel.cycles
