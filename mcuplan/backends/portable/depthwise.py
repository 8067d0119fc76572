"""Depthwise convolution. A row of the filter stays in registers, and each input is loaded once for all its pixels."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from mcuplan.backends.portable.measures import ENTRY_STEPS, bytes_of, cycles_of
from mcuplan.backends.portable.outputs import channel_records
from mcuplan.integers import ceil_div
from mcuplan.ir.arguments import Argument, Constant, c_type
from mcuplan.kernels.common import largest_divisor
from mcuplan.kernels.depthwise import DepthwiseKernel
from mcuplan.kernels.kernel import only_if, table_of
from mcuplan.kernels.product import ALL_VARIANTS
from mcuplan.kernels.requantization.records import Outputs
from mcuplan.kernels.routine import Routine
from mcuplan.kernels.sizes import Measures
from mcuplan.kernels.strips import Columns, Strip, Strips

WIDEST_WINDOW = 32

Load = tuple[int | None, list[tuple[int, int]]]
"""An input column, or None for padding, with the (pixel, tap) pairs that use it."""


@dataclass(frozen=True)
class DepthwiseStrip:
    """What templates/backends/portable/depthwise.c.j2 needs to know of a strip."""

    columns: Columns
    height: int
    is_unrolled: bool
    input: str
    sum: str
    depth: int
    multiplier: int
    width: int
    """The channels that are summed together."""
    fill: int | str
    pads_rows: bool

    @property
    def pixels(self) -> int:
        return len(self.columns)

    @property
    def taps(self) -> int:
        return len(self.columns[0])

    @property
    def reads_image(self) -> bool:
        return any(column is not None for window in self.columns for column in window)

    def loads(self, is_inside: bool) -> Iterator[tuple[list[int], list[Load]]]:
        """For a row inside or outside the image: each few taps whose weights are loaded together, with their inputs."""
        size = 4 if self.taps % 3 else 3
        for first in range(0, self.taps, size):
            uses: dict[int | None, list[tuple[int, int]]] = {}
            for pixel, window in enumerate(self.columns):
                for tap, column in enumerate(window[first : first + size], first):
                    if self.fill or (is_inside and column is not None):
                        uses.setdefault(column if is_inside else None, []).append((pixel, tap))
            if taps := sorted({tap for pairs in uses.values() for _, tap in pairs}):
                yield taps, sorted(uses.items(), key=lambda load: -1 if load[0] is None else load[0])


class ScalarDepthwise(DepthwiseKernel):
    name = "scalar depthwise"
    variants = ALL_VARIANTS

    @only_if
    def columns_are_few(self) -> bool:
        """The window is at most 32 columns wide, since they are unrolled."""
        return self.geometry.x.taps <= WIDEST_WINDOW

    @cached_property
    def outputs(self) -> Outputs:
        return Outputs(self.problem)

    def ways(self) -> Iterator[Strips]:
        problem, geometry, chip, outputs = self.problem, self.geometry, self.chip, self.outputs
        sizes, count, height, taps = table_of(chip).sizes, geometry.output_channels, geometry.y.taps, geometry.x.taps
        # A long sum takes two registers, and a float in software makes every product a call.
        is_cramped = outputs.sum_type == "int64" or (
            outputs.sum_type == "float32" and chip.target.backend.has_soft_floats
        )
        pixels = ceil_div(geometry.x.output, ceil_div(geometry.x.output, 2 if is_cramped else sizes.depthwise_pixels))
        # A strip of one pixel takes several channels instead.
        most_channels = 2 if is_cramped else sizes.dense_channels // 2
        width = largest_divisor(count, most_channels) if pixels == self.multiplier == 1 else 1
        # The other types have longer output stages, so that writing out the rows would gain them less.
        is_unrolled = height == 1 or (problem.is_int8 and max(height, taps) <= 3 and sizes.unroll > height * taps)
        weights = outputs.weights.astype(np.int16) + outputs.weight_offset if outputs.weight_offset else outputs.weights
        packed = weights.reshape(-1, width, height, taps).swapaxes(1, 2).ravel()
        operands, declarations, stage = self._stage()
        parameters = [f"const {c_type(problem.input.type)} *const *lines", "int32_t offset"]
        parameters += [f"{c_type(problem.output.type)} *restrict output", f"const {c_type(packed.dtype.name)} *weights"]
        cycles = cycles_of(chip, outputs.sum_type)
        cycles = cycles if problem.is_int8 else cycles._replace(output=outputs.cycles(chip))

        def routines(strip: Strip) -> list[Routine]:
            shape = strip.columns, height, is_unrolled, problem.input.type, outputs.sum_type, geometry.input_channels
            facts = DepthwiseStrip(*shape, self.multiplier, width, self.fill, geometry.y.is_padded)
            loads = sum(len(weights) + len(inputs) for weights, inputs in facts.loads(is_inside=True))

            def measure(each: Measures, rows: float) -> float:
                row = width * (loads * each.load + strip.pixels * taps * each.multiply_add) + each.load + 2 * each.step
                return rows * row + width * (3 * each.load + strip.pixels * (each.step + each.output)) + 4 * each.step

            looping = chip.prices.loop * (1 if is_unrolled else 1 + height)
            total = ENTRY_STEPS * cycles.step + count / width * (measure(cycles, height) + looping)
            copies = (height if is_unrolled else 1) * (1.5 if geometry.y.is_padded and self.fill else 1)
            name = f"depthwise_{height}x{taps}_of_{strip.pixels}x{count}{strip.edges}"
            size, macro = 40 + measure(bytes_of(chip), copies), "portable/depthwise.depthwise_strip"
            return [Routine.in_c(macro, name, parameters + declarations, total, size, strip=facts, **stage)]

        operands = {"weights": Constant("weights", packed), **operands}
        yield Strips(pixels=pixels, routines=routines, operands=operands, has_padding_rows=False)

    def _stage(self) -> tuple[dict[str, Argument], list[str], dict[str, object]]:
        """The operands of the output stage, their declarations, and what the template needs to know of it."""
        if self.problem.is_int8:
            requantizer, records = channel_records(self.problem, self.chip)
            facts: dict[str, object] = {"requantizer": requantizer, "finish": None, "tables": (("channels", 3),)}
            return {"channels": Constant("channels", records)}, ["const int32_t *channels"], facts
        outputs, finish = self.outputs, self.outputs.finish
        starts: dict[str, Argument] = {"starts": Constant("starts", outputs.bias)} if outputs.has_starts else {}
        tables = (("starts", 1),) * outputs.has_starts + (("records", finish.record_size),) * bool(finish.record_size)
        return starts | outputs.arguments, outputs.parameters, {"requantizer": None, "finish": finish, "tables": tables}
