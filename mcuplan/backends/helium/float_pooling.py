"""float32 maximum and average pools, four channels at a time."""

from collections.abc import Iterator, Sequence
from functools import cache

import numpy as np

from mcuplan.backends.arm.assembler import Function, Register, after, at
from mcuplan.backends.arm.assembler.vectors import LANES, VECTOR_BYTES, Cursor, VectorAssembler, float_bits
from mcuplan.backends.helium.floats import Bounds, clamp_floats, with_plain_c
from mcuplan.backends.helium.sweep import Sweep, SweptRow, TapColumns
from mcuplan.chips.chip import Chip
from mcuplan.integers import ceil_div
from mcuplan.kernels.depthwise import PoolKernel
from mcuplan.kernels.kernel import RoundsOtherwise, only_if
from mcuplan.kernels.routine import Routine
from mcuplan.kernels.strips import Strip, Strips

LOWEST = float(np.finfo(np.float32).min)
WIDEST_SWEPT = 4
"""A wider window repays its own loops, and would make much code if it were unrolled."""


class FloatPool(RoundsOtherwise, PoolKernel):
    name = "Helium float pool"
    variants = ("float32 maximum", "float32 mean")

    @only_if
    def no_window_is_empty(self) -> bool:
        """Every window overlaps the image, and is not dilated."""
        axes = self.problem.geometry.y, self.problem.geometry.x
        return all(
            a.dilation == 1 and a.padding < a.taps and (a.output - 1) * a.stride - a.padding < a.input for a in axes
        )

    @only_if
    def last_bit_is_free(self) -> bool:
        """A mean is not quantised or rounded later on, since it is multiplied here where the reference divides."""
        return self.problem.is_maximum or not self.chip.keeps_last_bit

    def ways(self) -> Iterator[Strips]:
        problem, geometry, bounds = self.problem, self.geometry, (self.problem.low, self.problem.high)
        channels = geometry.input_channels
        function = _window(problem.is_maximum, channels, (geometry.y.taps, geometry.x.taps), bounds, self.chip)
        facts = {"is_maximum": problem.is_maximum, "channels": channels, "bounds": bounds}
        routine = Routine.of(function, with_plain_c("pool_window", function, **facts))

        def routines(strip: Strip) -> list[Routine]:
            width = sum(column is not None for column in strip.columns[0])
            share = f"&(const float){{1 / (float)(rows_inside * {width})}}"
            return [routine.given(rows="inside", height="rows_inside", width=width, share=share)]

        yield Strips(pixels=1, routines=routines, has_padding_rows=False)
        if not geometry.is_padded and geometry.x.taps <= WIDEST_SWEPT:
            row = SweptRow(geometry.y.taps, geometry.x, channels, "float32", LANES, tile_pixels=3)
            swept = _whole_row(row, problem.is_maximum, bounds, self.chip)
            yield Strips(pixels=geometry.x.output, routines=lambda _: [swept], has_padding_rows=False)


@cache
def _whole_row(row: SweptRow, is_maximum: bool, bounds: Bounds, chip: Chip) -> Routine:
    reduction, window = "maximum" if is_maximum else "mean", f"{row.rows}x{row.x.taps}"
    function = _UnpaddedSweep(row, is_maximum, bounds, chip).build(
        f"{reduction}_row_{window}_{row.x.output}x{row.channels}",
        f"One output row: the {reduction} of each {window} window, for up to {LANES} channels at a time.",
    )
    return Routine.of(function, with_plain_c("pool_row", function, row=row, is_maximum=is_maximum, bounds=bounds))


class _UnpaddedSweep(Sweep):
    def __init__(self, row: SweptRow, is_maximum: bool, bounds: Bounds, chip: Chip) -> None:
        super().__init__(row, chip, has_weights=False)
        self.is_maximum, self.bounds = is_maximum, bounds

    def tile(self, columns: TapColumns) -> None:
        asm, row, (low, high) = self.asm, self.row, self.bounds
        with asm.borrow(len(columns[0]), "a pixel's totals in each", "q") as totals:

            def start() -> None:
                asm.broadcast(totals[0], 32, float_bits(max(low, LOWEST) if self.is_maximum else 0))
                for total in totals[1:]:
                    asm.op("vmov", total, totals[0])

            def end() -> None:
                for total in () if self.is_maximum else totals:
                    asm.with_scalar("vmul.f32", total, total, float_bits(1 / (row.rows * row.x.taps)))
                clamp_floats(asm, totals, (-np.inf if self.is_maximum else low, high))
                self.switch_off_idle_lanes()
                self.store("vstrw.32", totals, len(totals))

            band = row.rows if row.rows * row.x.taps <= 4 else 1
            self.window(band, start, lambda rows, _: self._add(totals, columns, rows), end)

    def _add(self, totals: Sequence[Register], columns: TapColumns, rows: Iterator[Cursor]) -> None:
        with self.asm.borrow(2, "inputs", "q") as inputs:
            taps = ((cursor, *each) for cursor in rows for tap in columns for each in zip(totals, tap, strict=True))
            for turn, (cursor, total, column) in enumerate(taps):
                assert column is not None
                cursor.look("vldrw.32", inputs[turn % 2], column * self.row.pixel_bytes)
                self.asm.op("vmaxnm.f32" if self.is_maximum else "vadd.f32", total, total, inputs[turn % 2])


@cache
def _window(is_maximum: bool, channels: int, taps: tuple[int, int], bounds: Bounds, chip: Chip) -> Function:
    """`taps` are those of a whole window, for the count of cycles."""
    asm = VectorAssembler(chip)
    declarations = "const float *const *rows", "int32_t height", "int32_t offset", "int32_t width", "float *output"
    rows, height, offset, width, output = map(asm.parameter, declarations)
    if not is_maximum:
        asm.op("ldr", share := asm.parameter("const float *share"), at(share))
    next_row, rows_left, pixel, left = asm.take(4, "the next row, the rows left, the next pixel, the channels left")
    total, values = asm.take(2, "four totals, and four inputs", "q")
    asm.constant(left, channels)
    asm.op("lsl", offset, offset, 2)
    with asm.loop(ceil_div(channels, LANES)) as each_vector:
        asm.op("vctp.32", left)
        asm.broadcast(total, 32, float_bits(max(bounds[0], LOWEST) if is_maximum else 0))
        asm.op("mov", next_row, rows)
        asm.op("mov", rows_left, height)
        with asm.loop(taps[0]) as each_row:
            asm.op("ldr", pixel, after(next_row, 4))
            asm.op("add", pixel, pixel, offset)
            with asm.repeated(width, times=taps[1]):
                asm.step("vldrw.32", values, pixel, 4 * channels, is_predicated=channels % LANES > 0)
                asm.op("vmaxnm.f32" if is_maximum else "vadd.f32", total, total, values)
            asm.op("subs", rows_left, rows_left, 1)
            asm.repeat(each_row, "ne")
        if not is_maximum:
            asm.op("vmul.f32", total, total, share)
        clamp_floats(asm, [total], (-np.inf, bounds[1]) if is_maximum else bounds)
        asm.op("vctp.32", left)  # Clamping has changed the predicate.
        asm.step("vstrw.32", total, output, VECTOR_BYTES, is_predicated=True)
        asm.add(offset, offset, VECTOR_BYTES)
        asm.op("subs", left, left, LANES)
        asm.repeat(each_vector, "gt")
    reduction = "maximum" if is_maximum else "mean"
    summary = f"The {reduction} of each of {channels} channels, over `width` pixels from `offset` in each of the rows."
    return asm.finish(f"{reduction}_of_window_{channels}", summary)
