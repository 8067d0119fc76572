"""int8, uint8 and 16x8 depthwise convolutions.

Helium cannot multiply two vectors and add a third, nor widen as it adds. So int8 is multiplied in 8 lanes of 16 bits,
with an offset that keeps the products positive, and those are then read as 4 lanes of 32 bits. They are added whole to
one total, and their upper halves, the odd channels, to another. The difference of the two gives the even channels.

Two taps share those additions: the second has its weights negated, and its product is subtracted from the first's.
That cancels the offsets, and the result still fits 16 bits. The other types' products do not, so they are
multiplied into 32 bits, the even and the odd channels apart.

For each group the weights hold: for each vector both totals' starting values; for each tap the group's weights; and
for each vector the requantisation of the even channels, and then that of the odd ones.
"""

from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

import numpy as np

from mcuplan.backends.arm.assembler import Function, Register
from mcuplan.backends.arm.assembler.vectors import HALFWORD_LANES, VECTOR_BYTES, Cursor, load_of, store_of
from mcuplan.backends.helium.requantization import VectorRequantization
from mcuplan.backends.helium.sums import IntegerSums
from mcuplan.backends.helium.sweep import Sweep, SweepKernel, SweptRow, TapColumns
from mcuplan.chips.chip import Chip
from mcuplan.integers import round_up
from mcuplan.ir.arguments import Constant, Packing
from mcuplan.ir.graph import Array
from mcuplan.ir.problems import Contraction
from mcuplan.kernels.common import records
from mcuplan.kernels.depthwise import DepthwiseKernel
from mcuplan.kernels.kernel import only_if
from mcuplan.kernels.routine import Routine
from mcuplan.kernels.strips import Strips

PRODUCT_OFFSET = 127 * 128
"""Puts any product of two int8 between 0 and 2**15 - 1."""


@dataclass(frozen=True)
class Filter:
    """All that the code depends on."""

    row: SweptRow
    band: int
    """The rows of the window that one pass of its loop takes."""
    pairs_taps: bool
    padding: int
    zero_point: int
    weight_zero_point: int
    requantization: VectorRequantization

    @property
    def group_bytes(self) -> int:
        return self.row.group * (4 + self.row.rows * self.row.x.taps + 4 * self.requantization.tables)

    def signs(self, rows: int) -> list[int]:
        """For each tap of a band of so many rows: 1 or -1 for the first or the second of a pair, and 0 if alone."""
        taps = rows * self.row.x.taps
        return [1, -1] * (taps // 2) + [0] * (taps % 2) if self.pairs_taps else [0] * taps

    @property
    def all_signs(self) -> list[int]:
        rounds, rest = divmod(self.row.rows, self.band)
        return self.signs(self.band) * rounds + self.signs(rest) if rounds > 1 else self.signs(self.row.rows)


class HeliumDepthwise(SweepKernel[Contraction], IntegerSums, DepthwiseKernel):
    name = "Helium depthwise"
    tile_pixels = 2

    @only_if
    def fills_a_vector(self) -> bool:
        """There are at least 8 channels."""
        return self.geometry.input_channels >= HALFWORD_LANES

    @only_if
    def keeps_its_type(self) -> bool:
        """The output has the input's type, and its pixels follow one another without a gap."""
        problem = self.problem
        return problem.output.type == problem.input.type and problem.pixel_pitch == self.geometry.output_channels

    @only_if
    def totals_do_not_saturate(self) -> bool:
        """The sums stay 2^15 for each tap short of the int32 limits."""
        return bool(self.problem.largest_sums.max() + self.geometry.taps * 2**15 < 2**31)

    def ways(self) -> Iterator[Strips]:
        problem, geometry, (y, x) = self.problem, self.geometry, (self.geometry.y, self.geometry.x)
        assert self.tables
        channels = geometry.input_channels
        # A time series has no second pixel, so its tile is two vectors of channels, if that wastes little.
        is_wide = (
            x.output == 1
            and channels >= 2 * HALFWORD_LANES
            and round_up(channels, 2 * HALFWORD_LANES) <= 1.2 * channels
        )
        group = 2 * HALFWORD_LANES if is_wide else HALFWORD_LANES
        row = SweptRow(y.taps, x, channels, problem.input.type, group, self.tile_pixels, self.multiplier)
        pairs_taps = problem.input.type == "int8" and bool(problem.weights.min() > -128)
        band = (y.taps if y.taps <= 5 else 4 if y.taps >= 12 else 2) if x.taps == 1 else 1
        filter = Filter(
            row,
            band,
            pairs_taps,
            problem.input.zero_point,
            problem.requantization.zero_point,
            problem.weight_zero_point,
            self.tables.form,
        )
        size = len(row.output_groups) * filter.group_bytes
        weights = Constant("weights", Packing(size, lambda: self._packed(filter)))
        yield self.whole_rows(Routine.of(_function(filter, self.chip)), weights)

    def _packed(self, filter: Filter) -> Array:
        assert self.tables
        groups, signs = filter.row.output_groups, np.array(filter.all_signs)
        weights = (self.problem.weights_by_channel * np.where(signs < 0, -1, 1)).astype(np.int8)
        by_parity = groups.reshape(len(groups), -1, HALFWORD_LANES // 2, 2).swapaxes(2, 3)
        starts = self.problem.folded_bias[by_parity]
        if filter.row.type == "int8":
            starts -= np.count_nonzero(signs == 0) * PRODUCT_OFFSET
            starts[:, :, 0] += starts[:, :, 1] << 16
        tables = np.stack([table[by_parity] for table in self.tables.words], axis=3)
        return records(starts, weights[groups].swapaxes(1, 2), tables).ravel()


@cache
def _function(filter: Filter, chip: Chip) -> Function:
    row = filter.row
    return _FilterSweep(filter, chip).build(
        f"depthwise_row_{row.rows}x{row.x.taps}_{row.x.output}x{row.channels}",
        f"One output row of a {row.rows}x{row.x.taps} depthwise filter, for {row.group} of {row.channels} channels at "
        "a time. `lines` points to the input row under each tap.",
    )


class _Totals(NamedTuple):
    """Of one vector of channels of one pixel."""

    pixel: int
    vector: int
    even: Register
    """In int8, until the window is done, this holds the whole words: even + 2**16 * odd."""
    odd: Register


class _FilterSweep(Sweep):
    def __init__(self, filter: Filter, chip: Chip) -> None:
        super().__init__(filter.row, chip, has_weights=True)
        self.filter, self.group_bytes = filter, filter.group_bytes
        self.vectors = filter.row.group // HALFWORD_LANES
        self.zero_point = self.asm.hold(filter.zero_point, "the output's zero point")
        if filter.weight_zero_point:
            self.asm.hold(filter.weight_zero_point, "that of the weights")
        if filter.row.type == "int8":
            self.product_offset = self.asm.hold(PRODUCT_OFFSET, "the offset of the products")
            self.upper_half = self.asm.hold(2**15, "2^15, by which a doubling high multiply takes upper halves")
            self.remove_odd = self.asm.hold(-(2**16), "-2^16, which takes the odd channels out of the whole words")

    def tile(self, columns: TapColumns) -> None:
        places = [(pixel, vector) for pixel in range(len(columns[0])) for vector in range(self.vectors)]
        registers = self.asm.take(2 * len(places), "the totals of the even and the odd channels, in turn", "q")
        totals = [_Totals(*place, *registers[2 * index : 2 * index + 2]) for index, place in enumerate(places)]
        self.window(
            self.filter.band,
            lambda: self._start(totals),
            lambda rows, count: self._add(totals, columns, rows, count),
            lambda: self._end(totals),
        )
        self.asm.release(*registers)

    def _start(self, totals: Sequence[_Totals]) -> None:
        for each in totals:
            for total, first in ((each.even, totals[0].even), (each.odd, totals[0].odd)):
                if each.pixel:
                    self.asm.op("vmov", total, first)
                else:
                    self.asm.step("vldrw.32", total, self.weights, VECTOR_BYTES)

    def _add(self, totals: Sequence[_Totals], columns: TapColumns, rows: Iterator[Cursor], count: int) -> None:
        signs, taps = iter(self.filter.signs(count)), len(columns)
        with self.asm.borrow(4, "inputs, weights and products", "q") as registers:
            self._free = deque(registers)  # Taking them in turn leaves the most room to reorder.
            self._first_of_pair: dict[_Totals, Register] = {}
            for cursor in rows:
                row_signs = [next(signs) for _ in range(taps)]
                for tap, each, product, other in self._operands(totals, columns, cursor):
                    if self.row.type == "int8":
                        self._add_narrow(each, product, other, row_signs[tap])
                    else:
                        self._add_wide(each, product, other)

    def _operands(
        self, totals: Sequence[_Totals], columns: TapColumns, cursor: Cursor
    ) -> Iterator[tuple[int, _Totals, Register, Register]]:
        """Loads one row's operands. Of each two, the first is not needed again, so that the product can replace it.

        The weights serve both pixels. With a stride of 1, the second pixel's input serves the first at the next tap.
        """
        asm, row, sign = self.asm, self.row, "u" if self.row.type == "uint8" else "s"
        is_loaded = False
        for tap, by_pixel in enumerate(columns):
            for each in totals:
                if not each.pixel:
                    asm.step(
                        load_of(1, HALFWORD_LANES, sign), weights := self._free.popleft(), self.weights, HALFWORD_LANES
                    )
                    if self.filter.weight_zero_point:
                        asm.with_scalar("vsub.i16", weights, weights, self.filter.weight_zero_point)
                if (column := by_pixel[each.pixel]) is None:
                    asm.broadcast(inputs := self._free.popleft(), 16, self.filter.padding)
                elif not is_loaded:
                    position = column * row.pixel_bytes + each.vector * HALFWORD_LANES * row.element_bytes
                    cursor.look(
                        load_of(row.element_bytes, HALFWORD_LANES, sign), inputs := self._free.popleft(), position
                    )
                is_loaded = (
                    each.pixel == 1 and column is not None and tap + 1 < len(columns) and columns[tap + 1][0] == column
                )
                yield (tap, each, weights, inputs) if is_loaded else (tap, each, inputs, weights)
                if each.pixel == totals[-1].pixel and not is_loaded:
                    self._free.appendleft(weights)

    def _add_narrow(self, totals: _Totals, product: Register, other: Register, sign: int) -> None:
        self.asm.op("vmlas.s16", product, other, self.product_offset)
        if sign > 0:
            self._first_of_pair[totals] = product
            return
        if sign < 0:
            self.asm.op("vsub.i32", product, first := self._first_of_pair.pop(totals), product)
            self._free.append(first)
        self.asm.op("vqrdmlah.s32", totals.odd, product, self.upper_half)
        self.asm.op("vadd.i32", totals.even, totals.even, product)
        self._free.append(product)

    def _add_wide(self, totals: _Totals, last_use: Register, other: Register) -> None:
        for half, total, product in (("b", totals.even, self._free.popleft()), ("t", totals.odd, last_use)):
            self.asm.op(f"vmull{half}.s16", product, last_use, other)
            self.asm.op("vadd.i32", total, total, product)
            self._free.append(product)

    def _end(self, totals: Sequence[_Totals]) -> None:
        asm, form = self.asm, self.filter.requantization
        if self.row.type == "int8":
            for each in totals:
                asm.op("vmla.s32", each.even, each.odd, self.remove_odd)
        for vector in range(self.vectors):
            alike = [each for each in totals if each.vector == vector]
            form.scale(asm, [each.even for each in alike], self.weights, self.zero_point)
            form.scale(asm, [each.odd for each in alike], self.weights, self.zero_point)
        asm.add(self.weights, self.weights, -self.group_bytes)
        for each in totals:
            form.merge(asm, each.even, each.odd)
        form.saturate(asm, outputs := [each.even for each in totals], 16)
        self.store(store_of(self.row.element_bytes, HALFWORD_LANES), outputs, totals[-1].pixel + 1)
