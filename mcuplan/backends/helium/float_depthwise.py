"""float32 depthwise convolutions. For each group of four channels the weights hold the biases, and then each tap."""

from collections.abc import Iterator, Sequence
from functools import cache

import numpy as np

from mcuplan.backends.arm.assembler import Function, Register
from mcuplan.backends.arm.assembler.vectors import LANES, VECTOR_BYTES, Cursor
from mcuplan.backends.helium.floats import Bounds, bounds_of, clamp_floats, with_plain_c
from mcuplan.backends.helium.sweep import Sweep, SweepKernel, SweptRow, TapColumns
from mcuplan.chips.chip import Chip
from mcuplan.ir.arguments import Constant, Packing
from mcuplan.ir.graph import Array
from mcuplan.ir.problems import Contraction
from mcuplan.kernels.depthwise import DepthwiseKernel
from mcuplan.kernels.kernel import RoundsOtherwise, only_if
from mcuplan.kernels.routine import Routine
from mcuplan.kernels.strips import Strips


class FloatDepthwise(RoundsOtherwise, SweepKernel[Contraction], DepthwiseKernel):
    name = "Helium float depthwise"
    variants = ("float32",)
    tile_pixels = 3

    @only_if
    def lanes_are_filled(self) -> bool:
        """There are at least 2 channels."""
        return self.geometry.input_channels >= 2

    @only_if
    def pixels_are_adjacent(self) -> bool:
        """The output's pixels follow one another without a gap."""
        return self.problem.pixel_pitch == self.geometry.output_channels

    def ways(self) -> Iterator[Strips]:
        geometry, bounds = self.geometry, bounds_of(self.problem)
        row = SweptRow(
            geometry.y.taps, geometry.x, geometry.input_channels, "float32", LANES, self.tile_pixels, self.multiplier
        )
        function = _function(row, bounds, self.chip)
        size = len(row.output_groups) * VECTOR_BYTES * (1 + row.rows * row.x.taps)
        weights = Constant("weights", Packing(size, lambda: self._packed(row)))
        yield self.whole_rows(
            Routine.of(function, with_plain_c("depthwise_row", function, row=row, bounds=bounds)), weights
        )

    def _packed(self, row: SweptRow) -> Array:
        by_tap = np.vstack([self.problem.bias, self.problem.weights.reshape(-1, len(self.problem.bias))])
        return by_tap[:, row.output_groups].swapaxes(0, 1).astype(np.float32).ravel()


@cache
def _function(row: SweptRow, bounds: Bounds, chip: Chip) -> Function:
    return _FloatSweep(row, bounds, chip).build(
        f"depthwise_row_{row.rows}x{row.x.taps}_{row.x.output}x{row.channels}",
        f"One output row of a {row.rows}x{row.x.taps} depthwise filter, for up to {LANES} of {row.channels} channels "
        "at a time. `lines` points to the input row under each tap.",
    )


class _FloatSweep(Sweep):
    def __init__(self, row: SweptRow, bounds: Bounds, chip: Chip) -> None:
        super().__init__(row, chip, has_weights=True)
        self.bounds, self.group_bytes = bounds, VECTOR_BYTES * (1 + row.rows * row.x.taps)

    def tile(self, columns: TapColumns) -> None:
        asm = self.asm
        with asm.borrow(len(columns[0]), "a pixel's sums in each", "q") as sums:

            def start() -> None:
                asm.step("vldrw.32", sums[0], self.weights, VECTOR_BYTES)
                for total in sums[1:]:
                    asm.op("vmov", total, sums[0])

            def end() -> None:
                asm.add(self.weights, self.weights, -self.group_bytes)
                clamp_floats(asm, sums, self.bounds)
                self.switch_off_idle_lanes()
                self.store("vstrw.32", sums, len(sums))

            self.window(4 if len(columns) == 1 else 1, start, lambda rows, _: self._add(sums, columns, rows), end)

    def _add(self, sums: Sequence[Register], columns: TapColumns, rows: Iterator[Cursor]) -> None:
        with self.asm.borrow(4, "weights and inputs", "q") as registers:
            for index, (cursor, by_pixel) in enumerate((cursor, tap) for cursor in rows for tap in columns):
                self.asm.step("vldrw.32", weights := registers[index % 2], self.weights, VECTOR_BYTES)
                for pixel, column in enumerate(by_pixel):
                    if column is not None:
                        inputs = registers[2 + (index * len(sums) + pixel) % 2]
                        cursor.look("vldrw.32", inputs, column * self.row.pixel_bytes)
                        self.asm.op("vfma.f32", sums[pixel], inputs, weights)
