"""int8 maximum and average pools."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np

from mcuplan.assembler import Function, Register, at
from mcuplan.assembler.vectors import HALFWORD_LANES, VECTOR_BYTES, Cursor, VectorAssembler, load_of, store_of
from mcuplan.chips.chip import Chip
from mcuplan.integers import ceil_div
from mcuplan.ir.arguments import Argument, Code, Constant, FirstRow, Read, RowCount, Scratch
from mcuplan.ir.candidate import Candidate, Cost
from mcuplan.ir.problems import Pooling
from mcuplan.kernels.common import shape_name
from mcuplan.kernels.helium.sweep import Columns, Row, Sweep, SweepKernel
from mcuplan.kernels.kernel import Kernel, only_if, register
from mcuplan.kernels.requantization.vector import clamp
from mcuplan.targets import Feature


def _is_int8_pool(problem: Pooling) -> bool:
    return problem.input.type == "int8" and problem.reduction in ("maximum", "mean")


def _reciprocals(counts: np.typing.ArrayLike) -> np.typing.NDArray[np.int32]:
    """Multipliers just above 1 / count, so that halves round away from zero."""
    return np.asarray(np.minimum(2**31 // np.asarray(counts) + 1, 2**31 - 1), np.int32)


@dataclass(frozen=True)
class Pool:
    row: Row
    is_maximum: bool
    low: int
    high: int


@register
class WindowedPool(SweepKernel[Pooling]):
    name = "Helium pool"
    solves = Pooling
    tile_pixels = 3

    def applies(self) -> bool:
        return _is_int8_pool(self.problem) and not self.problem.is_global

    @only_if
    def sum_has_16_bits(self) -> bool:
        """An average is over at most 256 values."""
        return self.problem.is_maximum or self.geometry.taps <= 256

    def candidates(self) -> Iterator[Candidate]:
        problem, y, x, channels = self.problem, self.geometry.y, self.geometry.x, self.geometry.input_channels
        group = VECTOR_BYTES if problem.is_maximum and channels >= VECTOR_BYTES else HALFWORD_LANES
        row = Row(y.taps, x, channels, "int8", group, self.tile_pixels)
        function = _row_function(Pool(row, problem.is_maximum, int(problem.low), int(problem.high)), self.chip)
        name = f"{problem.reduction}_pool_{shape_name(self.geometry)}"
        if problem.is_maximum:
            yield self.layer(name, function, -128, None)
        else:
            counts = np.outer(np.arange(1, y.taps + 1), np.arange(1, x.taps + 1))
            yield self.layer(name, function, 0, Constant("reciprocals", _reciprocals(counts).ravel()), is_mean=True)


@cache
def _row_function(pool: Pool, chip: Chip) -> Function:
    row, reduction = pool.row, "maximum" if pool.is_maximum else "mean"
    weights = "" if pool.is_maximum else " `weights` has a reciprocal for each number of columns inside the image."
    return _PoolSweep(pool, chip).build(
        f"{reduction}_row_{row.rows}x{row.x.taps}_{row.x.output}x{row.channels}",
        f"One output row: the {reduction} of each {row.rows}x{row.x.taps} window, for {row.group} of {row.channels} "
        f"channels at a time.{weights}",
    )


class _PoolSweep(Sweep):
    def __init__(self, pool: Pool, chip: Chip) -> None:
        super().__init__(pool.row, chip, has_weights=not pool.is_maximum)
        self.pool, self.bits = pool, 128 // pool.row.group

    def tile(self, columns: Columns) -> None:
        asm, pool = self.asm, self.pool
        with asm.borrow(len(columns[0]), "a pixel's totals in each", "q") as totals:

            def start() -> None:
                for total in totals:
                    asm.broadcast(total, self.bits, pool.low if pool.is_maximum else 0)

            band = self.row.rows if self.row.rows * self.row.x.taps <= 4 else 1
            self.window(
                band, start, lambda rows, _: self._add(totals, columns, rows), lambda: self._end(totals, columns)
            )

    def _add(self, totals: Sequence[Register], columns: Columns, rows: Iterator[Cursor]) -> None:
        """Each column is loaded once, for all the pixels whose windows hold it."""
        mnemonic = f"{'vmax.s' if self.pool.is_maximum else 'vadd.i'}{self.bits}"
        inside = sorted({column for tap in columns for column in tap if column is not None})
        with self.asm.borrow(2, "inputs", "q") as inputs:
            for cursor in rows:
                for turn, column in enumerate(inside):
                    cursor.look(load_of(1, self.row.group), inputs[turn % 2], column * self.row.pixel_bytes)
                    for pixel, total in enumerate(totals):
                        if any(tap[pixel] == column for tap in columns):
                            self.asm.op(mnemonic, total, total, inputs[turn % 2])

    def _end(self, totals: Sequence[Register], columns: Columns) -> None:
        asm, pool = self.asm, self.pool
        for pixel, total in enumerate(() if pool.is_maximum else totals):
            with asm.borrow(1, "1 / count") as (reciprocal,), asm.borrow(1, "the odd channels", "q") as (odd,):
                asm.op("ldr", reciprocal, at(self.weights, 4 * (sum(tap[pixel] is not None for tap in columns) - 1)))
                for half, widened in (("t", odd), ("b", total)):
                    asm.op(f"vmovl{half}.s16", widened, total)
                    asm.op("vqrdmulh.s32", widened, widened, reciprocal)
                asm.op("vmovnt.i32", total, odd)
        if pool.high < 127 or (pool.low > -128 and not pool.is_maximum):
            clamp(asm, totals, self.bits, pool.low, pool.high)
        self.store(store_of(1, self.row.group), totals, len(totals))


@register
class GlobalMean(Kernel[Pooling]):
    """Adds the rows to int32 totals as they arrive, and divides after the last."""

    name = "Helium global average"
    solves = Pooling
    needs = (Feature.HELIUM,)

    def applies(self) -> bool:
        return _is_int8_pool(self.problem) and self.problem.is_global and not self.problem.is_maximum

    @only_if
    def channels_fill_vectors(self) -> bool:
        """The channels are a multiple of 4."""
        return self.problem.geometry.input_channels % 4 == 0

    @only_if
    def reciprocal_is_exact(self) -> bool:
        """The image has at most 2,048 pixels, so that a multiplication rounds as the division does."""
        return self.problem.geometry.y.input * self.problem.geometry.x.input <= 2048

    def candidates(self) -> Iterator[Candidate]:
        problem, geometry = self.problem, self.problem.geometry
        channels, height, width = geometry.input_channels, geometry.y.input, geometry.x.input
        add, pixel_cycles = _add_pixels(channels, self.chip)
        divide = _divide(channels, height * width, int(problem.low), int(problem.high), self.chip)
        shape = {"channels": channels, "height": height, "width": width}
        name = f"global_mean_{height}x{width}x{channels}"
        arguments: dict[str, Argument] = {"input": Read(problem.input, "rows"), "output": problem.write}
        yield Candidate(
            Code("helium/sweep.global_mean", name=name, add=add.code, divide=divide.code, **shape),
            {**arguments, "totals": Scratch(4 * channels, carried=True), "first_row": FirstRow(), "rows": RowCount()},
            rows=height,
            grain=ceil_div(4, width),
            ordered=True,
            cost=Cost(
                once=divide.cycles + 2 * channels,
                per_call=add.cycles + 15,
                per_row=width * pixel_cycles,
                code_bytes=add.bytes + divide.bytes + 70,
            ),
        )


@cache
def _add_pixels(channels: int, chip: Chip) -> tuple[Function, float]:
    """Also returns the cycles for each pixel."""
    asm = VectorAssembler(chip)
    input, carried, pixels = map(asm.parameter, ("const int8_t *input", "int32_t *totals", "int32_t pixels"))
    vectors = next(count for count in (4, 3, 2, 1) if channels % (4 * count) == 0)
    pixel, left = asm.take_one("the next pixel"), asm.take_one("the groups of channels left")
    inputs, totals = asm.take(1, "inputs", "q"), asm.take(vectors, "the totals of a group", "q")
    asm.constant(left, groups := channels // (4 * vectors))
    with asm.loop(groups) as each_group:
        asm.op("mov", pixel, input)
        for index, total in enumerate(totals):
            asm.op("vldrw.32", total, at(carried, VECTOR_BYTES * index))
        with asm.repeated(pixels, times=0) as each_pixel:
            for total in totals:
                asm.step("vldrb.s32", inputs[0], pixel, channels - 4 * (vectors - 1) if total is totals[-1] else 4)
                asm.op("vadd.i32", total, total, inputs[0])
        for total in totals:
            asm.step("vstrw.32", total, carried, VECTOR_BYTES)
        asm.add(input, input, 4 * vectors)
        asm.op("subs", left, left, 1)
        asm.repeat(each_group, "ne")
    summary = f"Adds pixels of {channels} channels to a total for each channel."
    return asm.finish(f"add_pixels_{channels}", summary), groups * each_pixel.cycles


@cache
def _divide(channels: int, count: int, low: int, high: int, chip: Chip) -> Function:
    asm = VectorAssembler(chip)
    totals, output = asm.parameter("const int32_t *totals"), asm.parameter("int8_t *output")
    means, reciprocal = asm.take_one("four means", "q"), asm.take_one(f"1 / {count}")
    asm.constant(reciprocal, int(_reciprocals(count)))
    with asm.repeated(channels // 4):
        asm.step("vldrw.32", means, totals, VECTOR_BYTES)
        asm.op("vqrdmulh.s32", means, means, reciprocal)
        if (low, high) != (-128, 127):
            clamp(asm, [means], 32, low, high)
        asm.step("vstrb.32", means, output, 4)
    return asm.finish(f"divide_{channels}_by_{count}", "Turns the totals into means, rounding halves away from zero.")
