"""int8 maximum and average pools."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial

import numpy as np

from mcuplan.backends.arm.assembler import Function, Register, at
from mcuplan.backends.arm.assembler.vectors import (
    HALFWORD_LANES,
    VECTOR_BYTES,
    Cursor,
    VectorAssembler,
    load_of,
    store_of,
)
from mcuplan.backends.helium.reduction import add_pixels
from mcuplan.backends.helium.requantization import clamp
from mcuplan.backends.helium.sweep import Sweep, SweepKernel, SweptRow, TapColumns
from mcuplan.chips.chip import Chip
from mcuplan.integers import ceil_div
from mcuplan.ir.arguments import Constant
from mcuplan.ir.candidate import Candidate
from mcuplan.ir.problems import Pooling
from mcuplan.kernels.depthwise import PoolKernel
from mcuplan.kernels.kernel import Kernel, only_if
from mcuplan.kernels.reduction import carried_totals
from mcuplan.kernels.routine import Routine
from mcuplan.kernels.strips import Strips


def _reciprocals(counts: np.typing.ArrayLike) -> np.typing.NDArray[np.int32]:
    """Multipliers just above 1 / count, so that halves round away from zero."""
    return np.asarray(np.minimum(2**31 // np.asarray(counts) + 1, 2**31 - 1), np.int32)


@dataclass(frozen=True)
class SweptPool:
    row: SweptRow
    is_maximum: bool
    low: int
    high: int


class WindowedPool(SweepKernel[Pooling], PoolKernel):
    name = "Helium pool"
    tile_pixels = 3

    @only_if
    def sum_has_16_bits(self) -> bool:
        """An average is over at most 256 values."""
        return self.problem.is_maximum or self.geometry.taps <= 256

    def ways(self) -> Iterator[Strips]:
        problem, y, x, channels = self.problem, self.geometry.y, self.geometry.x, self.geometry.input_channels
        group = VECTOR_BYTES if problem.is_maximum and channels >= VECTOR_BYTES else HALFWORD_LANES
        row = SweptRow(y.taps, x, channels, "int8", group, self.tile_pixels)
        function = _row_function(SweptPool(row, problem.is_maximum, int(problem.low), int(problem.high)), self.chip)
        if problem.is_maximum:
            yield self.whole_rows(Routine.of(function))
            return
        # There is a row of reciprocals for each number of rows inside the image.
        counts = np.outer(np.arange(1, y.taps + 1), np.arange(1, x.taps + 1))
        routine = Routine.of(function).given(weights=f"weights + (rows_inside - 1) * {x.taps}")
        yield self.whole_rows(routine, Constant("reciprocals", _reciprocals(counts).ravel()))


@cache
def _row_function(pool: SweptPool, chip: Chip) -> Function:
    row, reduction = pool.row, "maximum" if pool.is_maximum else "mean"
    weights = "" if pool.is_maximum else " `weights` has a reciprocal for each number of columns inside the image."
    return _PoolSweep(pool, chip).build(
        f"{reduction}_row_{row.rows}x{row.x.taps}_{row.x.output}x{row.channels}",
        f"One output row: the {reduction} of each {row.rows}x{row.x.taps} window, for {row.group} of {row.channels} "
        f"channels at a time.{weights}",
    )


class _PoolSweep(Sweep):
    def __init__(self, pool: SweptPool, chip: Chip) -> None:
        super().__init__(pool.row, chip, has_weights=not pool.is_maximum)
        self.pool, self.bits = pool, 128 // pool.row.group

    def tile(self, columns: TapColumns) -> None:
        asm, pool = self.asm, self.pool
        with asm.borrow(len(columns[0]), "a pixel's totals in each", "q") as totals:

            def start() -> None:
                for total in totals:
                    asm.broadcast(total, self.bits, pool.low if pool.is_maximum else 0)

            band = self.row.rows if self.row.rows * self.row.x.taps <= 4 else 1
            self.window(
                band, start, lambda rows, _: self._add(totals, columns, rows), lambda: self._end(totals, columns)
            )

    def _add(self, totals: Sequence[Register], columns: TapColumns, rows: Iterator[Cursor]) -> None:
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

    def _end(self, totals: Sequence[Register], columns: TapColumns) -> None:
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


class GlobalMean(Kernel[Pooling]):
    """Adds the rows to int32 totals as they arrive, and divides after the last."""

    name = "Helium global average"
    solves = Pooling

    def applies(self) -> bool:
        return self.problem.input.type == "int8" and self.problem.is_global and self.problem.reduction == "mean"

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
        divide = Routine.of(_divide(channels, height * width, int(problem.low), int(problem.high), self.chip))
        layer = carried_totals(
            problem.input, problem.output, height, partial(add_pixels, "int8", channels, self.chip), divide
        )
        yield replace(layer, grain=ceil_div(4, width))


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
