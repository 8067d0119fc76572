"""Filters of any number of groups in assembly, for one channel of up to six neighbouring pixels at a time.

The sums lie in the high registers, which ADD reaches. Three weights lie in low ones, while each input is loaded once
for all of them. Inputs are read where they lie. A padded layer takes their zero point off, so that it can skip padding.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache, partial

import numpy as np

from mcuplan.backends.arm.assembler import Assembler, Function, Slot, at
from mcuplan.backends.arm.assembler.encoding import LOADS
from mcuplan.backends.arm.assembler.operands import is_high
from mcuplan.backends.arm.thumb1_outputs import OutputWriter, Thumb1Stage
from mcuplan.backends.portable.depthwise import WIDEST_WINDOW
from mcuplan.chips.chip import Chip
from mcuplan.integers import ceil_div
from mcuplan.ir.arguments import Constant, c_type
from mcuplan.kernels.depthwise import DepthwiseKernel
from mcuplan.kernels.product import INTEGER_VARIANTS
from mcuplan.kernels.routine import Routine
from mcuplan.kernels.strips import Columns, Strip, Strips, stretches

_LONGEST_BRANCH = 2040
_WEIGHTS_HELD = 3
_WEIGHTS_IN_A_PASS = 12
"""About so many are written out in the loop over a group's input channels."""


@dataclass(frozen=True)
class _Filter:
    input: str
    height: int
    rows_inside: float
    """The average share of a window's rows that are no padding."""
    stride: int
    groups: int
    depth: int
    multiplier: int
    pitch: int
    input_zero_point: int
    """What is taken off each input."""
    weight_zero_point: int
    """The same for the weights, which are stored without a sign."""
    stage: Thumb1Stage


class Thumb1Strips(DepthwiseKernel):
    name = "Thumb-1 strips"
    variants = INTEGER_VARIANTS

    def applies(self) -> bool:
        problem, x = self.problem, self.geometry.x
        if self.variant not in self.variants or problem.is_transposed or not problem.is_constant:
            return False
        # Sharing an input among several filters is quicker for int8, and where no neighbouring window reads it too.
        has_better = problem.groups == 1 and self.multiplier > 2 and (problem.is_int8 or x.taps == 1)
        fits = x.taps <= WIDEST_WINDOW and problem.weights.itemsize == 1 and abs(problem.input.zero_point) < 256
        return x.output > 1 and fits and not has_better and self._stage is not None

    @cached_property
    def _stage(self) -> Thumb1Stage | None:
        return Thumb1Stage.of(self.problem)

    def ways(self) -> Iterator[Strips]:
        problem, geometry, y, x = self.problem, self.geometry, self.geometry.y, self.geometry.x
        assert self._stage
        lift = -int(np.iinfo(problem.weights.dtype).min)
        rows = np.add.outer(np.arange(y.output) * y.stride, np.arange(y.taps) * y.dilation) - y.padding
        shape = y.taps, float(((rows >= 0) & (rows < y.input)).mean()), x.stride
        channels = problem.groups, problem.depth, self.multiplier, self.pitch
        zero_points = problem.input.zero_point * geometry.is_padded, problem.weight_zero_point + lift
        routines = partial(self._routines, _Filter(problem.input.type, *shape, *channels, *zero_points, self._stage))
        # Six high registers hold sums. Strips are as equal as can be, and narrower if a branch would not span the code.
        widths = (ceil_div(x.output, ceil_div(x.output, most)) for most in range(6 - self.chip.reserves_r9, 0, -1))
        pixels = next(
            width
            for width in widths
            if all(each.code[0].bytes <= _LONGEST_BRANCH for each in stretches(x, width, routines))
        )
        # The loop over a window's rows counts down, so the weights are [channel, last row first, input channel, x].
        weights = problem.weights_by_channel.reshape(-1, y.taps, x.taps, problem.depth)[:, ::-1].swapaxes(2, 3)
        bias = problem.bias if geometry.is_padded else problem.folded_bias
        records = np.column_stack([bias, self._stage.factors(problem.requantization)]).astype(np.int32)
        stored = (weights.astype(np.int16) + lift).astype(np.uint8).ravel()
        operands = {"weights": Constant("weights", stored), "channels": Constant("channels", records)}
        yield Strips(pixels=pixels, routines=routines, operands=operands, has_padding_rows=False)

    def _routines(self, filter: _Filter, strip: Strip) -> tuple[Routine]:
        return (Routine.of(_strip(filter, strip.columns, strip.edges, self.chip)),)


@lru_cache(maxsize=512)
def _strip(filter: _Filter, columns: Columns, edges: str, chip: Chip) -> Function:
    pixels, count = len(columns), filter.groups * filter.multiplier
    name = f"filter_{filter.height}x{len(columns[0])}x{filter.depth}_of_{pixels}x{count}{edges}"
    summary = f"Every channel of {pixels} neighbouring output pixel{'s' * (pixels > 1)}."
    return _StripWriter(filter, columns, chip).write().finish(name, summary)


class _StripWriter:
    def __init__(self, filter: _Filter, columns: Columns, chip: Chip) -> None:
        self._filter, self._columns, self._asm = filter, columns, Assembler(chip)
        self._size = np.dtype(filter.input).itemsize
        self._column_bytes = filter.groups * filter.depth * self._size
        self._place = 0
        """The bytes from the first input of a pass to the one that a load would now read."""

    def write(self) -> Assembler:
        asm, filter = self._asm, self._filter
        declarations = [f"const {c_type(filter.input)} *const *lines", "int32_t offset", "const uint8_t *weights"]
        declarations += [f"{c_type(filter.stage.type)} *output", "const int32_t *channels"]
        lines, offset, self._weights, output, channels = map(asm.parameter, declarations)
        # A signed load takes its offset from a register. That holds one column, so `offset` starts as much earlier.
        if self._size == 2:
            asm.op("lsls", offset, offset, 1)
        with asm.borrow(1, "a constant") as (spare,):
            asm.move(offset, -self._column_bytes, spare)
        asm.add(lines, lines, -4)
        self._lines, self._offset, next_output, record = asm.keep(lines, offset, output, channels)
        groups, filters, rows, self._passes = asm.keep(lines, offset, output, channels)  # These are the loops' counts.
        asm.release(lines, offset, output, channels)
        self._sums = asm.take(len(self._columns), "the pixels' sums", where=is_high)
        low = asm.take(7, "an input's address, the input, a product and three weights; then requantisation")
        self._input, self._step, self._value, self._spare, *self._held = low
        with asm.count_down(filter.groups, self._spare, groups):
            with asm.count_down(filter.multiplier, self._spare, filters):
                asm.op("ldr", self._value, record)
                asm.op("ldr", self._value, at(self._value))
                for sum in self._sums:
                    asm.op("mov", sum, self._value)
                asm.constant(self._step, self._column_bytes)
                self._rows(rows)
                outputs = OutputWriter(asm, filter.stage, low[0], low[1:])
                outputs.load_factor(record, 4, step=12)
                outputs.next_output(next_output, step=1)
                for pixel, sum in enumerate(self._sums):
                    outputs.store(sum, pixel * filter.pitch)
            if filter.groups > 1:
                asm.op("ldr", self._value, self._offset)
                asm.move(self._value, filter.depth * self._size, self._spare)
                asm.op("str", self._value, self._offset)
        return asm

    def _rows(self, count: Slot) -> None:
        asm, filter, input, spare = self._asm, self._filter, self._input, self._spare
        taps, done = len(self._columns[0]), asm.label()
        block = min(filter.depth, max(1, _WEIGHTS_IN_A_PASS // taps))
        with asm.count_down(filter.height, spare, count, step=4):
            asm.op("ldr", input, self._lines)
            asm.op("ldr", input, at(input, spare if filter.height > 1 else 4))
            if filter.rows_inside < 1:
                asm.op("cmp", input, 0)
                asm.skip_to(inside := asm.label(), "ne")
                with asm.counted(0.5):
                    asm.move(self._weights, filter.depth * taps, spare)
                    asm.skip_to(done)
                asm.place(inside)
            with asm.counted(filter.rows_inside):
                asm.op("ldr", spare, self._offset)
                asm.op("adds", input, input, spare)
                with asm.count_down(filter.depth // block, spare, self._passes):
                    self._channels(block)
                    if filter.depth > block:
                        self._go_to(block * self._size)
                        self._place = 0
                self._channels(filter.depth % block)
            asm.place(done)

    def _channels(self, count: int) -> None:
        """One row of the filter for so many input channels. Taps that lie a stride apart read the same inputs."""
        taps = sorted(range(len(self._columns[0])), key=lambda tap: tap % self._filter.stride)
        read = [tap for tap in taps if any(window[tap] is not None for window in self._columns)]
        for channel in range(count):
            for first in range(0, len(read), _WEIGHTS_HELD):
                self._products(channel, read[first : first + _WEIGHTS_HELD], channel * len(taps))
        self._asm.add(self._weights, self._weights, count * len(taps))

    def _products(self, channel: int, taps: Sequence[int], first_weight: int) -> None:
        asm, filter, value = self._asm, self._filter, self._value
        uses: dict[int, list[tuple[int, int]]] = {}
        for held, tap in enumerate(taps):
            asm.op("ldrb", self._held[held], at(self._weights, first_weight + tap))
            asm.add(self._held[held], self._held[held], -filter.weight_zero_point)
            for pixel, window in enumerate(self._columns):
                if (column := window[tap]) is not None:
                    uses.setdefault(column * self._column_bytes + channel * self._size, []).append((pixel, held))
        left = Counter(held for pairs in uses.values() for _, held in pairs)
        for place in sorted(uses, reverse=2 * self._place > min(uses) + max(uses)):  # It starts at the nearer end.
            self._go_to(place)
            asm.op(LOADS[filter.input], value, at(self._input, self._step))
            asm.add(value, value, -filter.input_zero_point)
            for use in uses[place]:
                # MULS overwrites one of its factors, which must be a copy unless this is its last use.
                pixel, held = use
                weight, left[held] = self._held[held], left[held] - 1
                product = value if use == uses[place][-1] else self._spare if left[held] else weight
                if product == self._spare:
                    asm.op("movs", product, value)
                asm.op("muls", product, value if product == weight else weight, product)
                asm.op("add", self._sums[pixel], product)

    def _go_to(self, place: int) -> None:
        distance, self._place = place - self._place, place
        if abs(distance) == self._column_bytes:
            self._asm.op("adds" if distance > 0 else "subs", self._input, self._input, self._step)
        else:
            self._asm.move(self._input, distance, self._spare)
