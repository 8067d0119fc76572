"""Integer maximum and average pools."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from itertools import compress

import numpy as np

from mcuplan.backends.arm.assembler import Function, Register, at
from mcuplan.backends.arm.assembler.vectors import LANES, VECTOR_BYTES, Cursor, VectorAssembler
from mcuplan.backends.helium.maps import load_type, store_type
from mcuplan.backends.helium.reduction import add_pixels
from mcuplan.backends.helium.requantization import clamp
from mcuplan.backends.helium.sweep import Sweep, SweepKernel, SweptRow, TapColumns
from mcuplan.chips.chip import Chip
from mcuplan.integers import ceil_div
from mcuplan.ir.arguments import Constant, c_type
from mcuplan.ir.candidate import Candidate
from mcuplan.ir.problems import Pooling
from mcuplan.kernels.depthwise import PoolKernel
from mcuplan.kernels.kernel import Kernel, only_if
from mcuplan.kernels.reduction import carried_totals
from mcuplan.kernels.routine import Routine
from mcuplan.kernels.strips import Strips

MOST_INT16 = 180
"""For a sum of more, the error of a reciprocal could reach half a step."""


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
    variants = tuple(f"{type} {reduction}" for type in ("int8", "uint8", "int16") for reduction in ("maximum", "mean"))
    tile_pixels = 3

    @only_if
    def mean_is_exact(self) -> bool:
        """An average is over at most 256 bytes, whose sum has 16 bits, or 180 int16, which a reciprocal divides."""
        most = MOST_INT16 if self.problem.input.type == "int16" else 256
        return self.problem.is_maximum or self.geometry.taps <= most

    def ways(self) -> Iterator[Strips]:
        problem, y, x, channels = self.problem, self.geometry.y, self.geometry.x, self.geometry.input_channels
        # A sum needs lanes of twice its inputs' size, and so does a maximum of too few channels for a vector.
        lanes = VECTOR_BYTES // problem.input.dtype.itemsize
        group = lanes if problem.is_maximum and channels >= lanes else lanes // 2
        row = SweptRow(y.taps, x, channels, problem.input.type, group, self.tile_pixels)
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
        f"One output row: the {reduction} of each {row.rows}x{row.x.taps} window, for up to {row.group} of "
        f"{row.channels} channels at a time.{weights}",
    )


class _PoolSweep(Sweep):
    def __init__(self, pool: SweptPool, chip: Chip) -> None:
        super().__init__(pool.row, chip, has_weights=not pool.is_maximum)
        self.pool, self.bits = pool, 128 // pool.row.group
        self.sign = "u" if pool.row.type == "uint8" else "s"

    def tile(self, columns: TapColumns) -> None:
        asm, pool = self.asm, self.pool
        band = self.row.rows if self.row.rows * self.row.x.taps <= 4 else 1
        with asm.borrow(len(columns[0]), "a pixel's totals in each", "q") as totals:
            # Where no loop goes over the rows, a total can start as its first input.
            is_neutral = not pool.is_maximum or pool.low == np.iinfo(self.row.type).min
            has_inputs = (any(column is not None for column in window) for window in zip(*columns, strict=True))
            self._empty = set(compress(totals, has_inputs)) if is_neutral and band == self.row.rows else set()

            def start() -> None:
                for total in totals:
                    if total not in self._empty:
                        asm.broadcast(total, self.bits, pool.low if pool.is_maximum else 0)

            self.window(
                band, start, lambda rows, _: self._add(totals, columns, rows), lambda: self._end(totals, columns)
            )

    def _add(self, totals: Sequence[Register], columns: TapColumns, rows: Iterator[Cursor]) -> None:
        """Each column is loaded once, for all the pixels whose windows hold it."""
        mnemonic = f"vmax.{self.sign}{self.bits}" if self.pool.is_maximum else f"vadd.i{self.bits}"
        inside = sorted({column for tap in columns for column in tap if column is not None})
        # Between predicated loads, a predicated instruction lets them share their `vpst`.
        join = self.asm.predicated if self.row.has_idle_lanes else self.asm.op
        with self.asm.borrow(2, "inputs", "q") as inputs:
            for cursor in rows:
                for turn, column in enumerate(inside):
                    users = [each for pixel, each in enumerate(totals) if any(tap[pixel] == column for tap in columns)]
                    values = next((each for each in users if each in self._empty), inputs[turn % 2])
                    cursor.look(load_type(self.row.type, self.row.group), values, column * self.row.pixel_bytes)
                    for total in (each for each in users if each != values):
                        if total in self._empty:
                            self.asm.op("vmov", total, values)
                        else:
                            join(mnemonic, total, total, values)
                    self._empty -= set(users)

    def _end(self, totals: Sequence[Register], columns: TapColumns) -> None:
        asm, pool = self.asm, self.pool
        for pixel, total in enumerate(() if pool.is_maximum else totals):
            with asm.borrow(1, "1 / count") as (reciprocal,), asm.borrow(1, "the odd channels", "q") as (odd,):
                asm.op("ldr", reciprocal, at(self.weights, 4 * (sum(tap[pixel] is not None for tap in columns) - 1)))
                if self.bits == 32:
                    asm.op("vqrdmulh.s32", total, total, reciprocal)
                    continue
                for half, widened in (("t", odd), ("b", total)):
                    asm.op(f"vmovl{half}.{self.sign}16", widened, total)
                    asm.op("vqrdmulh.s32", widened, widened, reciprocal)
                asm.op("vmovnt.i32", total, odd)
        limits = np.iinfo(self.row.type)
        if pool.high < limits.max or (pool.low > limits.min and not pool.is_maximum):
            clamp(asm, totals, self.bits, pool.low, pool.high, self.sign)
        self.store(store_type(self.row.type, self.row.group), totals, len(totals))


class GlobalPool(Kernel[Pooling]):
    """Brings the rows into int32 totals as they arrive, and divides after the last."""

    name = "Helium global pool"
    solves = Pooling

    def applies(self) -> bool:
        problem = self.problem
        return f"{problem.input.type} {problem.reduction}" in WindowedPool.variants and problem.is_global

    @property
    def count(self) -> int:
        """What a total is divided by."""
        return 1 if self.problem.is_maximum else self.problem.geometry.y.input * self.problem.geometry.x.input

    @only_if
    def lanes_are_filled(self) -> bool:
        """There are at least 3 channels."""
        return self.problem.geometry.input_channels >= 3

    @only_if
    def reciprocal_is_exact(self) -> bool:
        """A mean is of at most 2,048 bytes or 180 int16, so that a multiplication rounds as the division does."""
        return self.count <= (MOST_INT16 if self.problem.input.type == "int16" else 2048)

    def candidates(self) -> Iterator[Candidate]:
        problem, geometry, type = self.problem, self.problem.geometry, self.problem.input.type
        channels, bounds = geometry.input_channels, (int(problem.low), int(problem.high))
        add = partial(add_pixels, type, channels, self.chip, operation="max" if problem.is_maximum else "add")
        divide = Routine.of(_divide(type, channels, self.count, bounds, self.chip))
        start = bounds[0] if problem.is_maximum else 0
        layer = carried_totals(problem.input, problem.output, geometry.y.input, add, divide, start)
        yield replace(layer, grain=ceil_div(4, geometry.x.input))


@cache
def _divide(type: str, channels: int, count: int, bounds: tuple[int, int], chip: Chip) -> Function:
    asm, limits = VectorAssembler(chip), np.iinfo(type)
    totals, output = asm.parameter("const int32_t *totals"), asm.parameter(f"{c_type(type)} *output")
    results, reciprocal = asm.take_one("four results", "q"), asm.take_one(f"1 / {count}")
    asm.constant(reciprocal, int(_reciprocals(count)))
    with asm.repeated(channels, lanes=LANES):
        asm.step("vldrw.32", results, totals, VECTOR_BYTES)
        asm.op("vqrdmulh.s32", results, results, reciprocal)
        if bounds != (limits.min, limits.max):
            clamp(asm, [results], 32, *bounds)
        asm.step(store_type(type, LANES), results, output, LANES * limits.bits // 8)
    return asm.finish(f"divide_{channels}_by_{count}", "Turns the totals into outputs, rounding halves away from zero.")
