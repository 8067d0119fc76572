"""Depthwise convolution. A row of the filter stays in registers, and each input is loaded once for all its pixels."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from mcuplan.backends.portable.measures import ENTRY_STEPS, bytes_of, cycles_of
from mcuplan.backends.portable.outputs import channel_records
from mcuplan.integers import ceil_div
from mcuplan.ir.arguments import Argument, Constant, c_type
from mcuplan.ir.problems import Axis
from mcuplan.kernels.common import largest_divisor
from mcuplan.kernels.depthwise import DepthwiseKernel
from mcuplan.kernels.kernel import only_if, table_of
from mcuplan.kernels.product import ALL_VARIANTS
from mcuplan.kernels.requantization.records import Outputs
from mcuplan.kernels.routine import Routine
from mcuplan.kernels.sizes import Measures
from mcuplan.kernels.strips import Columns, Strip, Strips
from mcuplan.kernels.windows import MOST_POINTERS

WIDEST_WINDOW = 32

Uses = list[tuple[int, int]]
"""The (pixel, tap) pairs that read one input."""


@dataclass(frozen=True)
class DepthwiseStrip:
    """What templates/backends/portable/depthwise.c.j2 needs to know of a strip."""

    columns: Columns
    """In elements, as `DepthwiseKernel.inputs_of` gives them."""
    runs_down: bool
    """Whether its pixels are the rows of a time series. Its columns then are places in `lines`."""
    height: int
    is_unrolled: bool
    input: str
    sum: str
    groups: int
    depth: int
    """The input channels of a group."""
    multiplier: int
    width: int
    """The channels that are summed together."""
    fill: int | str
    pads_rows: bool
    loads_ahead: bool

    @property
    def pixels(self) -> int:
        return len(self.columns)

    @property
    def taps(self) -> int:
        return len(self.columns[0])

    @property
    def reads_image(self) -> bool:
        return any(column is not None for window in self.columns for column in window)

    def loads(self, is_inside: bool) -> Iterator[tuple[list[int], Uses, list[tuple[int, Uses]]]]:
        """For a row inside or outside the image: each few taps whose weights are loaded together, with the uses of
        padding and those of each input column."""
        size = 4 if self.taps % 3 else 3
        for first in range(0, self.taps, size):
            padded: Uses = []
            uses: dict[int, Uses] = {}
            for pixel, window in enumerate(self.columns):
                for tap, column in enumerate(window[first : first + size], first):
                    if is_inside and column is not None:
                        uses.setdefault(column, []).append((pixel, tap))
                    elif self.fill:
                        padded.append((pixel, tap))
            if taps := sorted({tap for pairs in (padded, *uses.values()) for _, tap in pairs}):
                yield taps, padded, sorted(uses.items())


class ScalarDepthwise(DepthwiseKernel):
    name = "scalar depthwise"
    variants = ALL_VARIANTS
    takes_groups = True

    @only_if
    def columns_are_few(self) -> bool:
        """A row of the filter has at most 32 weights, since they are unrolled."""
        return self.row_taps <= WIDEST_WINDOW

    @cached_property
    def outputs(self) -> Outputs:
        return Outputs(self.problem)

    def ways(self) -> Iterator[Strips]:
        geometry, y, x, sum_type = self.geometry, self.geometry.y, self.geometry.x, self.outputs.sum_type
        sizes = table_of(self.chip).sizes
        # A long sum takes two registers, and a float in software makes every product a call.
        is_cramped = sum_type == "int64" or (sum_type == "float32" and self.chip.target.backend.has_soft_floats)
        pixels = ceil_div(x.output, ceil_div(x.output, 2 if is_cramped else sizes.depthwise_pixels))
        # A strip of one pixel takes several channels instead.
        most_channels = 2 if is_cramped else sizes.dense_channels // 2
        is_single = pixels == self.multiplier == self.problem.depth == 1
        width = largest_divisor(geometry.output_channels, most_channels) if is_single else 1
        yield self._strips(pixels, 1, width)
        # Or it runs down a time series, which takes a register for each of its input rows.
        rows = largest_divisor(y.output, sizes.depthwise_pixels)
        rows = rows if rows > 2 else min(4, y.output)
        is_series = x.input == x.taps == x.output == 1 and not x.is_padded and self.problem.is_int8
        if is_series and sizes.loads_ahead and rows > 1 and y.stride < y.taps <= MOST_POINTERS // rows:
            yield self._strips(1, rows, 1)

    def _strips(self, pixels: int, rows: int, width: int) -> Strips:
        problem, geometry, chip, outputs = self.problem, self.geometry, self.chip, self.outputs
        sizes, count, height, taps = table_of(chip).sizes, geometry.output_channels, geometry.y.taps, self.row_taps
        # The other types have longer output stages, so that writing out the rows would gain them less.
        is_unrolled = height == 1 or (problem.is_int8 and max(height, taps) <= 3 and sizes.unroll > height * taps)
        weights = outputs.weights.astype(np.int16) + outputs.weight_offset if outputs.weight_offset else outputs.weights
        packed = weights.reshape(-1, width, height, taps).swapaxes(1, 2).ravel()
        operands, declarations, stage, cycles = self._stage()
        parameters = [f"const {c_type(problem.input.type)} *const *lines", "int32_t offset"]
        parameters += [f"{c_type(problem.output.type)} *restrict output", f"const {c_type(packed.dtype.name)} *weights"]
        if problem.input.type == "int8" and not (sizes.loads_signed_bytes or chip.target.backend.has_few_registers):
            cycles = cycles._replace(
                load=cycles.load + cycles.step
            )  # Where registers are few, a load's price has this.
        types = problem.input.type, outputs.sum_type
        pads_rows, loads_ahead = geometry.y.is_padded and rows == 1, sizes.loads_ahead and outputs.sum_type == "int32"

        def routines(strip: Strip) -> list[Routine]:
            along = self.inputs_of(strip), False, height, is_unrolled
            shape = (_rows_read(geometry.y, rows), True, 1, True) if strip.rows > 1 else along
            channels = problem.groups, problem.depth, self.multiplier, width
            facts = DepthwiseStrip(*shape, *types, *channels, self.fill, pads_rows, loads_ahead)
            # Down a time series, each input also takes a pointer of its own.
            loads = sum(len(held) + len(inputs) * (1 + 2 * facts.runs_down) for held, _, inputs in facts.loads(True))

            def measure(each: Measures, lines: float) -> float:
                products = facts.pixels * facts.taps * each.multiply_add
                line = width * (loads * each.load + products) + each.load + 2 * each.step
                return lines * line + width * (3 * each.load + facts.pixels * (each.step + each.output)) + 4 * each.step

            looping = chip.prices.loop * (1 if facts.is_unrolled else 1 + height)
            total = ENTRY_STEPS * cycles.step + count / width * (measure(cycles, facts.height) + looping)
            copies = (facts.height if facts.is_unrolled else 1) * (1.5 if pads_rows and self.fill else 1)
            name = f"depthwise_{height}x{taps}_of_{facts.pixels}x{count}{strip.edges}"
            size, macro = 40 + measure(bytes_of(chip), copies), "portable/depthwise.depthwise_strip"
            return [Routine.in_c(macro, name, parameters + declarations, total, size, strip=facts, **stage)]

        operands = {"weights": Constant("weights", packed), **operands}
        return Strips(pixels=pixels, rows=rows, routines=routines, operands=operands, has_padding_rows=rows > 1)

    def _stage(self) -> tuple[dict[str, Argument], list[str], dict[str, object], Measures]:
        """The operands of the output stage, their declarations, what the template needs to know of it, and cycles."""
        if self.variant == "int8":
            requantizer, records = channel_records(self.problem, self.chip)
            facts: dict[str, object] = {"requantizer": requantizer, "finish": None, "tables": (("channels", 3),)}
            return (
                {"channels": Constant("channels", records)},
                ["const int32_t *channels"],
                facts,
                requantizer.cycles(self.chip),
            )
        outputs, finish = self.outputs, self.outputs.finish
        starts: dict[str, Argument] = {"starts": Constant("starts", outputs.bias)} if outputs.has_starts else {}
        tables = (("starts", 1),) * outputs.has_starts + (("records", finish.record_size),) * bool(finish.record_size)
        cycles = cycles_of(self.chip, outputs.sum_type)._replace(output=outputs.cycles(self.chip))
        facts = {"requantizer": None, "finish": finish, "tables": tables}
        return starts | outputs.arguments, outputs.parameters, facts, cycles


def _rows_read(y: Axis, rows: int) -> Columns:
    """[output row][tap]: the first place in `lines` that has the input row."""
    inputs = [row * y.stride + tap * y.dilation for row in range(rows) for tap in range(y.taps)]
    return tuple(tuple(map(inputs.index, inputs[row * y.taps : (row + 1) * y.taps])) for row in range(rows))
