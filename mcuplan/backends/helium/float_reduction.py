"""float32 SUM, MEAN, REDUCE_MAX, REDUCE_MIN and pools of a whole image. See floats.py for cores without floats."""

import math
from collections.abc import Iterator
from dataclasses import replace
from functools import cache
from typing import NamedTuple

from mcuplan.backends.arm.assembler import Function, Register, after, at
from mcuplan.backends.arm.assembler.operands import LR
from mcuplan.backends.arm.assembler.vectors import LANES, VECTOR_BYTES, VectorAssembler, float_bits
from mcuplan.backends.helium.floats import Bounds, clamp_floats
from mcuplan.chips.chip import Chip
from mcuplan.integers import ceil_div, round_up
from mcuplan.ir.arguments import Code
from mcuplan.ir.candidate import Candidate
from mcuplan.ir.cost import Cost
from mcuplan.ir.graph import Tensor
from mcuplan.ir.problems import Pooling
from mcuplan.kernels.kernel import Kernel, RoundsOtherwise, only_if
from mcuplan.kernels.reduction import ReductionKernel, carried_totals
from mcuplan.kernels.routine import Routine

JOINS = {"sum": "vadd.f32", "max": "vmaxnm.f32", "min": "vminnm.f32"}
"""Like the references' comparisons, the last two pass over a NaN."""
BLOCK = 16
"""The channels whose totals are in registers at a time."""


class Fold(NamedTuple):
    operation: str
    channels: int
    start: float
    share: float = 1.0
    """What a total is multiplied by before it is stored."""


class FloatReduction(RoundsOtherwise, ReductionKernel):
    name = "Helium float reduction"
    types = ("float32",)

    @only_if
    def last_bit_is_free(self) -> bool:
        """A sum or a mean is not quantised or rounded later on, since its last bit may differ from the reference's."""
        return self.operation != "sum" or not self.chip.keeps_last_bit

    @only_if
    def lanes_are_filled(self) -> bool:
        """Where the totals are carried from row to row, there are at least 3 of them."""
        return self.channels >= 3 or not self.problem.is_carried

    def candidates(self) -> Iterator[Candidate]:
        problem, chip, channels, pixels = self.problem, self.chip, self.channels, self.pixels
        fold = Fold(str(self.operation), channels, self.start, 1 / pixels if self.is_mean else 1.0)
        if problem.is_carried:
            yield _carried(problem.input, problem.output, self.rows, fold, (-math.inf, math.inf), chip)
            return
        images = self.images // self.rows
        if channels == 1:
            function, vector_cycles = _vectors(fold, pixels, chip)
            code = _code("float_vectors", function, fold, depth=pixels)
            cost = Cost(per_call=function.cycles, per_row=images * vector_cycles, code_bytes=function.bytes)
        else:
            function, pixel_cycles = _pixels(fold, False, chip)
            facts = {"name": f"{fold.operation}_{pixels}x{channels}", "type": "float32", "shape": (pixels, channels)}
            code = Code("helium/reduction.images", **facts, add=_code("float_pixels", function, fold))
            per_row = images * (function.cycles + pixels * pixel_cycles + 8)
            cost = Cost(per_call=15, per_row=per_row, code_bytes=function.bytes + 40)
        yield self.by_images(code, cost)


class FloatGlobalPool(RoundsOtherwise, Kernel[Pooling]):
    name = "Helium float global pool"
    solves = Pooling

    def applies(self) -> bool:
        problem = self.problem
        return problem.input.type == "float32" and problem.reduction in ("maximum", "mean") and problem.is_global

    @only_if
    def last_bit_is_free(self) -> bool:
        """A mean is not quantised or rounded later on, since it is multiplied here where the reference divides."""
        return self.problem.is_maximum or not self.chip.keeps_last_bit

    @only_if
    def lanes_are_filled(self) -> bool:
        """There are at least 3 channels."""
        return self.problem.geometry.input_channels >= 3

    def candidates(self) -> Iterator[Candidate]:
        problem, y, x = self.problem, self.problem.geometry.y, self.problem.geometry.x
        channels = problem.geometry.input_channels
        fold, bounds = Fold("sum", channels, 0.0, 1 / (y.input * x.input)), (problem.low, problem.high)
        if problem.is_maximum:
            fold, bounds = Fold("max", channels, problem.low), (-math.inf, problem.high)
        layer = _carried(problem.input, problem.output, y.input, fold, bounds, self.chip)
        yield replace(layer, grain=ceil_div(4, x.input))


def _carried(input: Tensor, output: Tensor, rows: int, fold: Fold, bounds: Bounds, chip: Chip) -> Candidate:
    (adding, pixel_cycles), finishing = _pixels(fold._replace(share=1.0), True, chip), _finish(fold, bounds, chip)
    routine = Routine.of(adding, _code("carry_floats", adding, fold))
    finish = Routine.of(finishing, _code("finish_floats", finishing, fold, bounds=bounds))

    def add(pixels: int) -> Routine:
        return replace(routine, cycles=routine.cycles + pixels * pixel_cycles)

    return carried_totals(input, output, rows, add, finish, fold.start)


def _code(macro: str, function: Function, fold: Fold, **facts: object) -> Code:
    return Code(f"helium/reduction.{macro}", name=function.name, function=function, fold=fold, **facts)


def _take_share(asm: VectorAssembler, total: Register, fold: Fold) -> None:
    if fold.share != 1:
        asm.with_scalar("vmul.f32", total, total, float_bits(fold.share))


@cache
def _vectors(fold: Fold, depth: int, chip: Chip) -> tuple[Function, float]:
    """Folds along the last axis. Also returns the cycles for each vector."""
    asm, join = VectorAssembler(chip), JOINS[fold.operation]
    input, output, images = map(asm.parameter, ("const float *input", "float *output", "int32_t images"))
    total, values = asm.take(2, "a total in each lane, and inputs", "q")
    start = asm.hold(float_bits(fold.start), "what a total starts from")
    with asm.loop(times=0) as each_vector:
        asm.op("vdup.32", total, start)
        with asm.repeated(depth, lanes=LANES):
            asm.step("vldrw.32", values, input, VECTOR_BYTES)
            asm.op(join, total, total, values)
        asm.add(input, input, 4 * (depth - round_up(depth, LANES)))
        _take_share(asm, total, fold)
        lanes = [Register("s", LANES * total.number + lane) for lane in range(LANES)]
        for kept, other in ((0, 1), (2, 3), (0, 2)):
            asm.op(join, lanes[kept], lanes[kept], lanes[other])
        asm.op("vstr", lanes[0], at(output))
        asm.add(output, output, 4)
        asm.op("subs", images, images, 1)
        asm.repeat(each_vector, "ne")
    summary = f"Gives one result for each of `images` vectors of {depth} values."
    return asm.finish(f"{fold.operation}_vectors_of_{depth}", summary), each_vector.cycles


@cache
def _pixels(fold: Fold, is_carried: bool, chip: Chip) -> tuple[Function, float]:
    """Each channel is a lane. Also returns the cycles for each pixel."""
    asm, (blocks, rest) = VectorAssembler(chip), divmod(fold.channels, BLOCK)
    declarations = "const float *input", "float *totals" if is_carried else "float *output", "int32_t pixels"
    input, output, pixels = map(asm.parameter, declarations)
    pixel, left = asm.take(2, "the next pixel, and the blocks or channels left", where=lambda each: each != LR)
    values = asm.take(2, "inputs", "q")

    def block(channels: int) -> float:
        accesses = [asm.op] * (channels // LANES) + [asm.predicated] * (channels % LANES > 0)
        with asm.borrow(len(accesses), "the totals of a block", "q") as totals:
            vectors = list(enumerate(zip(accesses, totals, strict=True)))
            for index, (access, total) in vectors:
                if is_carried:
                    access("vldrw.32", total, at(output, VECTOR_BYTES * index))
                else:
                    asm.broadcast(total, 32, float_bits(fold.start))
            asm.op("mov", pixel, input)
            with asm.repeated(pixels, times=0) as each_pixel:
                for index, (access, total) in vectors:
                    access("vldrw.32", values[index % 2], at(pixel, VECTOR_BYTES * index))
                    asm.op(JOINS[fold.operation], total, total, values[index % 2])
                asm.add(pixel, pixel, 4 * fold.channels)
            for _, (access, total) in vectors:
                _take_share(asm, total, fold)
                access("vstrw.32", total, after(output, VECTOR_BYTES))
        return each_pixel.cycles

    cycles = 0.0
    if blocks:
        asm.constant(left, blocks)
        with asm.loop(blocks) as each_block:
            cycles += blocks * block(BLOCK)
            asm.add(input, input, 4 * BLOCK)
            asm.op("subs", left, left, 1)
            asm.repeat(each_block, "ne")
    if rest:
        asm.constant(left, rest % LANES)
        asm.op("vctp.32", left)
        cycles += block(rest)
    ending = "which are in memory" if is_carried else "and stores the results"
    summary = f"Brings pixels of {fold.channels} channels into their totals, {BLOCK} channels at a time, {ending}."
    return asm.finish(f"{fold.operation}_pixels_of_{fold.channels}", summary), cycles


@cache
def _finish(fold: Fold, bounds: Bounds, chip: Chip) -> Function:
    asm = VectorAssembler(chip)
    totals, output = asm.parameter("const float *totals"), asm.parameter("float *output")
    results = asm.take_one("four results", "q")
    with asm.repeated(fold.channels, lanes=LANES):
        asm.step("vldrw.32", results, totals, VECTOR_BYTES)
        _take_share(asm, results, fold)
        clamp_floats(asm, [results], bounds)
        asm.step("vstrw.32", results, output, VECTOR_BYTES)
    return asm.finish(f"finish_{fold.channels}_totals", "Turns the totals into outputs.")
