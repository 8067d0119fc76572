"""float32 SUM, MEAN, REDUCE_MAX and REDUCE_MIN. See floats.py for cores without floats."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cache
from typing import NamedTuple

from mcuplan.backends.arm.assembler import Function, Register, after, at
from mcuplan.backends.arm.assembler.operands import LR
from mcuplan.backends.arm.assembler.vectors import LANES, VECTOR_BYTES, VectorAssembler, float_bits
from mcuplan.backends.helium.float_pooling import LOWEST
from mcuplan.chips.chip import Chip
from mcuplan.integers import round_up
from mcuplan.ir.arguments import Code
from mcuplan.ir.candidate import Candidate
from mcuplan.ir.cost import Cost
from mcuplan.kernels.kernel import RoundsOtherwise, only_if
from mcuplan.kernels.reduction import ScaledSumKernel, carried_totals
from mcuplan.kernels.routine import Routine

STARTS = {"sum": 0.0, "max": LOWEST, "min": -LOWEST}
JOINS = {"sum": "vadd.f32", "max": "vmaxnm.f32", "min": "vminnm.f32"}
"""Like the references' comparisons, the last two pass over a NaN."""
BLOCK = 16
"""The channels whose totals are in registers at a time."""


class Fold(NamedTuple):
    operation: str
    channels: int
    share: float = 1.0
    """What a total is multiplied by before it is stored."""

    @property
    def start(self) -> float:
        return STARTS[self.operation]


class FloatReduction(RoundsOtherwise, ScaledSumKernel):
    name = "Helium float reduction"

    def applies(self) -> bool:
        return self.problem.input.type == "float32" and self.problem.input.count > 0 and self.kind in ("mean", *JOINS)

    @property
    def kind(self) -> str:
        formula = self.problem.formula
        if formula.macro == "reduction.plain":
            return str(formula.parameters["operation"])
        return "mean" if formula.macro == "reduction.mean" else ""

    @only_if
    def last_bit_is_free(self) -> bool:
        """A sum or a mean is not quantised or rounded later on, since its last bit may differ from the reference's."""
        return self.kind in ("max", "min") or not self.chip.keeps_last_bit

    @only_if
    def lanes_are_filled(self) -> bool:
        """Where the totals are carried from row to row, there are at least 3 of them."""
        return self.channels >= 3 or not self.problem.is_carried

    def candidates(self) -> Iterator[Candidate]:
        problem, chip, channels, pixels = self.problem, self.chip, self.channels, self.pixels
        fold = Fold("sum", channels, 1 / pixels) if self.kind == "mean" else Fold(self.kind, channels)
        if problem.is_carried:
            adding, pixel_cycles = _pixels(fold._replace(share=1.0), True, chip)
            finishing = _finish(fold, chip)
            add = Routine.of(adding, _code("carry_floats", adding, fold))
            yield carried_totals(
                problem.input,
                problem.output,
                self.rows,
                lambda count: replace(add, cycles=add.cycles + count * pixel_cycles),
                Routine.of(finishing, _code("finish_floats", finishing, fold)),
                float_bits(fold.start),
            )
            return
        images = self.images // self.rows
        if channels == 1:
            function, vector_cycles = _vectors(fold, pixels, chip)
            code = _code("float_vectors", function, fold, depth=pixels)
            cost = Cost(per_call=function.cycles, per_row=images * vector_cycles, code_bytes=function.bytes)
        else:
            function, pixel_cycles = _pixels(fold, False, chip)
            facts = {"name": f"{self.kind}_{pixels}x{channels}", "type": "float32", "shape": (pixels, channels)}
            code = Code("helium/reduction.images", **facts, add=_code("float_pixels", function, fold))
            per_row = images * (function.cycles + pixels * pixel_cycles + 8)
            cost = Cost(per_call=15, per_row=per_row, code_bytes=function.bytes + 40)
        yield self.by_images(code, cost)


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
    declarations = "const float *input", "int32_t *totals" if is_carried else "float *output", "int32_t pixels"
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
    ending = "which are floats in memory" if is_carried else "and stores the results"
    summary = f"Brings pixels of {fold.channels} channels into their totals, {BLOCK} channels at a time, {ending}."
    return asm.finish(f"{fold.operation}_pixels_of_{fold.channels}", summary), cycles


@cache
def _finish(fold: Fold, chip: Chip) -> Function:
    asm = VectorAssembler(chip)
    totals, output = asm.parameter("const int32_t *totals"), asm.parameter("float *output")
    results = asm.take_one("four results", "q")
    with asm.repeated(fold.channels, lanes=LANES):
        asm.step("vldrw.32", results, totals, VECTOR_BYTES)
        _take_share(asm, results, fold)
        asm.step("vstrw.32", results, output, VECTOR_BYTES)
    return asm.finish(f"finish_{fold.channels}_totals", "Turns the totals, which are floats, into outputs.")
