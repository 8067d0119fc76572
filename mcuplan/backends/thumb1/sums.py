"""An integer tile of one pixel by four channels in assembly, for the Cortex-M0.

Compilers keep sums on the stack here, since multiplying needs the eight low registers. But ADD reaches the high ones.
Where the assembly can requantise, one call computes all channels of a pixel. Otherwise it stores one tile's sums for C.
"""

from functools import cached_property, lru_cache

import numpy as np

from mcuplan.backends.arm.assembler import Assembler, Function, at, moving
from mcuplan.backends.arm.assembler.operands import is_high
from mcuplan.backends.arm.thumb1_outputs import OutputWriter, Thumb1Stage
from mcuplan.chips.chip import Chip
from mcuplan.integers import ceil_div
from mcuplan.ir.arguments import Constant, c_type
from mcuplan.ir.graph import Array
from mcuplan.ir.problems import Contraction
from mcuplan.kernels.requantization.records import Outputs
from mcuplan.kernels.routine import Routine
from mcuplan.kernels.sizes import TileShape
from mcuplan.kernels.sums import SumKernel, Summation, SumTile

CHANNELS = 4
"""A word holds one weight of each."""
_UNROLLED = 6
"""The inputs in a pass of the loop along a run. A conditional branch spans no more."""
_LONGEST_PART = 85 * _UNROLLED
"""An int32 holds 511 products of int16 inputs. So an int64 sum grows in memory, by parts of at most so many."""


class _StagedOutputs(Outputs):
    """The sums start from the bias, and `records` has a factor for each channel, or one for all."""

    def __init__(self, problem: Contraction, stage: Thumb1Stage) -> None:
        super().__init__(problem)
        self.stage, self.sum_type, self.has_starts = stage, "int32", True
        self.bias = problem.folded_bias.astype(np.int32)
        factors = stage.factors(problem.requantization)
        self.is_per_tensor = bool((factors == factors[0]).all())
        self.arguments = {"records": Constant("records", factors[0] if self.is_per_tensor else factors.ravel())}


class Thumb1Tiles(SumKernel):
    name = "Thumb-1 tiles"
    sum_types = ("int32", "int64")

    @property
    def takes_sums(self) -> bool:
        return super().takes_sums and (self.outputs.sum_type == "int32" or not self.outputs.weight_offset)

    @cached_property
    def outputs(self) -> Outputs:
        stage = Thumb1Stage.of(self.problem) if self.problem.is_constant else None
        return _StagedOutputs(self.problem, stage) if stage else Outputs(self.problem)

    def shapes(self) -> list[TileShape]:
        return [(1, CHANNELS)]

    def summations(self, tile: SumTile) -> list[Summation]:
        return [_summation(tile, self.chip)]

    def all_channels(self, tile: SumTile, index: int) -> Routine:
        outputs = self.outputs
        if not isinstance(outputs, _StagedOutputs):
            return super().all_channels(tile, index)
        count = self.geometry.output_channels
        return Routine.of(_all_channels(tile, count, outputs.stage, outputs.is_per_tensor, self.chip))


@lru_cache(maxsize=256)
def _summation(tile: SumTile, chip: Chip) -> Summation:
    function = _Thumb1Writer(tile, chip, tile.sum).sums()

    def pack(weights: Array) -> Array:
        by_word = np.pad(np.moveaxis(weights, 1, -1), [(0, 0)] * 3 + [(0, CHANNELS - tile.channels)])
        return np.ascontiguousarray(by_word).view("<i4").reshape(len(weights), -1)

    return Summation(function.code, function.cycles, function.bytes, "int32", tile.runs * tile.length, pack)


@lru_cache(maxsize=256)
def _all_channels(tile: SumTile, count: int, stage: Thumb1Stage, is_per_tensor: bool, chip: Chip) -> Function:
    return _Thumb1Writer(tile, chip, stage.type, "const int32_t *records").outputs(count, stage, is_per_tensor)


class _Thumb1Writer:
    def __init__(self, tile: SumTile, chip: Chip, output_type: str, *last_parameters: str) -> None:
        self._tile, self._asm = tile, (asm := Assembler(chip))
        input = asm.parameter(f"const {c_type(tile.input)} *{'' if tile.pixel_step else 'const *'}input")
        self._weights = asm.parameter("const int32_t *weights")
        declarations = ["const int32_t *starts"] * tile.has_starts + [f"{c_type(output_type)} *output"]
        others = [asm.parameter(each) for each in (*declarations, *last_parameters)]
        # The weights' pointer stays in its register, so its slot is free for the count of the outermost loop.
        self._window, self._count, *self._slots = asm.keep(input, self._weights, *others)
        asm.release(input, *others)
        self._sums = asm.take(tile.channels, "the sums", where=is_high)
        self._low = asm.take(7, "inputs, weights and products; then outputs")

    def sums(self) -> Function:
        asm, (pointer, value, *_) = self._asm, self._low
        if self._tile.sum == "int64":
            asm.op("ldr", pointer, self._slots[-1])
            asm.constant(value, 0)
            for word in range(2 * len(self._sums)):
                asm.op("str", value, at(pointer, 4 * word))
        self._add_window()
        if self._tile.sum == "int32":
            asm.op("ldr", pointer, self._slots[-1])
            for channel, sum in enumerate(self._sums):
                asm.op("mov", value, sum)
                asm.op("str", value, at(pointer, 4 * channel))
        return asm.finish(self._tile.name, self._tile.summary)

    def outputs(self, count: int, stage: Thumb1Stage, is_per_tensor: bool) -> Function:
        asm, tile, (output, *others), (*_, next_output, record) = self._asm, self._tile, self._low, self._slots
        done = asm.label()
        with asm.count_down(ceil_div(count, tile.channels), output, self._count):
            self._add_window()
            outputs = OutputWriter(asm, stage, output, others)
            outputs.next_output(next_output, step=tile.channels)
            for channel, sum in enumerate(self._sums):
                if 0 < channel == count % tile.channels:  # The last tile ends here.
                    asm.op("ldr", others[0], self._count)
                    asm.op("cmp", others[0], 1)
                    asm.skip_to(goes_on := asm.label(), "ne")
                    asm.skip_to(done)
                    asm.place(goes_on)
                if channel == 0 or not is_per_tensor:
                    is_last = channel == tile.channels - 1 and not is_per_tensor
                    outputs.load_factor(record, 8 * channel, step=8 * tile.channels * is_last)
                outputs.store(sum, channel)
        asm.place(done)
        name = f"multiply_{tile.runs * tile.length}_by_{count}_{tile.input}_filters"
        return asm.finish(name, f"Every channel of one pixel, {tile.channels} at a time.")

    def _start_sums(self) -> None:
        asm, (*_, pointer), count = self._asm, self._low, len(self._sums)
        starts = self._low[:count] if self._tile.has_starts else [pointer] * count
        if self._tile.has_starts:
            asm.op("ldr", pointer, self._slots[0])
            asm.load_next(pointer, starts)
            asm.op("str", pointer, self._slots[0])
        else:
            asm.constant(pointer, 0)
        for sum, start in zip(self._sums, starts, strict=True):
            asm.op("mov", sum, start)

    def _add_window(self) -> None:
        asm, tile, (table, input, _, value, _, _, total) = self._asm, self._tile, self._low
        self._start_sums()
        asm.op("ldr", input if tile.pixel_step else table, self._window)
        if tile.weight_offset:
            asm.constant(total, 0)
        with asm.borrow(int(tile.runs > 1), "the end of the table of runs") as ends:
            for end in ends:
                asm.constant(value, 4 * tile.runs)
                asm.op("adds", value, value, table)
                asm.op("mov", end, value)
            with asm.loop(tile.runs) as each_run:
                asm.load_next(table, [] if tile.pixel_step else [input])
                if tile.sum == "int64" and tile.length >= _LONGEST_PART:
                    with asm.count_down(tile.length // _LONGEST_PART, value, self._count):
                        self._add_part(_LONGEST_PART)
                self._add_part(tile.length % _LONGEST_PART if tile.sum == "int64" else tile.length)
                for end in ends:
                    asm.op("cmp", table, end)
                    asm.repeat(each_run, "ne")
        if tile.weight_offset:  # It is the same for every weight, so it multiplies the total of the inputs.
            asm.constant(value, tile.weight_offset)
            asm.op("muls", total, value)
            for sum in self._sums:
                asm.op("add", sum, total)

    def _add_part(self, length: int) -> None:
        asm, (_, input, passes_left, lower, upper, part, sign) = self._asm, self._low
        passes = length // _UNROLLED if length >= 2 * _UNROLLED else 0
        if passes:
            with asm.count_down(passes, passes_left):
                self._multiply(_UNROLLED)
                asm.add(input, input, _UNROLLED * np.dtype(self._tile.input).itemsize)
        self._multiply(length - passes * _UNROLLED)
        if self._tile.sum == "int64":
            asm.op("ldr", pointer := passes_left, self._slots[-1])
            for sum in self._sums:
                asm.op("mov", part, sum)
                asm.op("asrs", sign, part, 31)
                asm.op("ldr", lower, at(pointer))
                asm.op("ldr", upper, at(pointer, 4))
                asm.op("adds", lower, lower, part)
                asm.op("adcs", upper, sign)
                asm.op("stm", moving(pointer), [lower, upper])
            self._start_sums()

    def _multiply(self, inputs: int) -> None:
        asm, tile, (_, input, _, value, word, product, total) = self._asm, self._tile, self._low
        size = np.dtype(tile.input).itemsize
        for index in range(inputs):
            asm.op("ldrh" if size == 2 else "ldrb", value, at(input, index * size))
            if tile.input != "uint8":
                asm.op("sxth" if size == 2 else "sxtb", value, value)
            if tile.weight_offset:
                asm.op("adds", total, total, value)
            asm.load_next(self._weights, [word])
            for channel, sum in enumerate(self._sums):
                if channel == CHANNELS - 1:
                    asm.op("asrs", product, word, 8)
                else:
                    if channel > 0:
                        asm.op("asrs", word, word, 8)
                    asm.op("sxtb", product, word)
                asm.op("muls", product, value)
                asm.op("add", sum, product)
