"""An integer tile of one pixel by four channels in assembly, for the Cortex-M0.

Compilers keep sums on the stack here, since multiplying needs the eight low registers. But ADD reaches the high ones.
Where the assembly can requantise, one call computes all channels of a pixel. Otherwise it stores one tile's sums for C.
"""

from functools import cached_property, lru_cache

import numpy as np

from mcuplan.backends.arm.assembler import Assembler, Function, Register, Slot, at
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
    sum_types = ("int32",)

    @cached_property
    def outputs(self) -> Outputs:
        stage = Thumb1Stage.of(self.problem) if self.problem.is_constant else None
        return _StagedOutputs(self.problem, stage) if stage else Outputs(self.problem)

    def shapes(self) -> list[TileShape]:
        return [(1, CHANNELS)]

    def summations(self, tile: SumTile) -> list[Summation]:
        function = _tiles(tile, tile.channels, None, False, self.chip)

        def pack(weights: Array) -> Array:
            by_word = np.pad(np.moveaxis(weights, 1, -1), [(0, 0)] * 3 + [(0, CHANNELS - tile.channels)])
            return np.ascontiguousarray(by_word).view("<i4").reshape(len(weights), -1)

        return [Summation(function.code, function.cycles, function.bytes, "int32", tile.runs * tile.length, pack)]

    def all_channels(self, tile: SumTile, index: int) -> Routine:
        outputs = self.outputs
        if not isinstance(outputs, _StagedOutputs):
            return super().all_channels(tile, index)
        return Routine.of(_tiles(tile, self.geometry.output_channels, outputs.stage, outputs.is_per_tensor, self.chip))


@lru_cache(maxsize=256)
def _tiles(tile: SumTile, count: int, stage: Thumb1Stage | None, is_per_tensor: bool, chip: Chip) -> Function:
    """Computes `count` channels."""
    asm = Assembler(chip)
    input = asm.parameter(f"const {c_type(tile.input)} *{'' if tile.pixel_step else 'const *'}input")
    weights = asm.parameter("const int32_t *weights")
    declarations = ["const int32_t *starts"] * tile.has_starts + [f"{c_type(stage.type if stage else 'int32')} *output"]
    others = [asm.parameter(each) for each in declarations + ["const int32_t *records"] * bool(stage)]
    window, tiles_left, *slots = asm.keep(input, weights, *others)
    asm.release(input, *others)
    sums = asm.take(tile.channels, "the sums", where=lambda register: not register.is_low)
    low = asm.take(7, "inputs, weights and products; then outputs")
    done = asm.label()
    with asm.count_down(ceil_div(count, tile.channels), low[0], tiles_left):
        starts = low[1 : 1 + len(sums)] if tile.has_starts else [low[0]] * len(sums)
        if tile.has_starts:
            asm.op("ldr", low[0], slots[0])
            asm.load_next(low[0], starts)
            asm.op("str", low[0], slots[0])
        else:
            asm.constant(low[0], 0)
        for sum, start in zip(sums, starts, strict=True):
            asm.op("mov", sum, start)
        _add_products(asm, tile, window, weights, sums, low)
        if not stage:
            asm.op("ldr", low[0], slots[-1])
            for channel, sum in enumerate(sums):
                asm.op("mov", low[1], sum)
                asm.op("str", low[1], at(low[0], 4 * channel))
            return asm.finish(tile.name, tile.summary)
        outputs = OutputWriter(asm, stage, low[0], low[1:])
        outputs.next_output(slots[-2], step=len(sums))
        for channel, sum in enumerate(sums):
            if 0 < channel == count % len(sums):  # The last tile ends here.
                asm.op("ldr", low[1], tiles_left)
                asm.op("cmp", low[1], 1)
                asm.skip_to(goes_on := asm.label(), "ne")
                asm.skip_to(done)
                asm.place(goes_on)
            if channel == 0 or not is_per_tensor:
                is_last = channel == len(sums) - 1 and not is_per_tensor
                outputs.load_factor(slots[-1], 8 * channel, step=8 * len(sums) * is_last)
            outputs.store(sum, channel)
    asm.place(done)
    depth = tile.runs * tile.length
    return asm.finish(f"multiply_{depth}_by_{count}_{tile.input}_filters", f"All {count} channels of one pixel.")


def _add_products(
    asm: Assembler, tile: SumTile, window: Slot, weights: Register, sums: list[Register], low: list[Register]
) -> None:
    table, input, passes_left, value, word, product, total = low
    size, passes = np.dtype(tile.input).itemsize, tile.length // _UNROLLED * (tile.length >= 2 * _UNROLLED)

    def multiply(inputs: int) -> None:
        for index in range(inputs):
            asm.op("ldrh" if size == 2 else "ldrb", value, at(input, index * size))
            if tile.input != "uint8":
                asm.op("sxth" if size == 2 else "sxtb", value, value)
            if tile.weight_offset:
                asm.op("adds", total, total, value)
            asm.load_next(weights, [word])
            for channel, sum in enumerate(sums):
                if channel == CHANNELS - 1:
                    asm.op("asrs", product, word, 8)
                else:
                    if channel > 0:
                        asm.op("asrs", word, word, 8)
                    asm.op("sxtb", product, word)
                asm.op("muls", product, value)
                asm.op("add", sum, product)

    asm.op("ldr", input if tile.pixel_step else table, window)
    if tile.weight_offset:
        asm.constant(total, 0)
    with asm.borrow(int(tile.runs > 1), "the end of the table of runs") as ends:
        for end in ends:
            asm.constant(value, 4 * tile.runs)
            asm.op("adds", value, value, table)
            asm.op("mov", end, value)
        with asm.loop(tile.runs) as each_run:
            asm.load_next(table, [] if tile.pixel_step else [input])
            if passes:
                with asm.count_down(passes, passes_left):
                    multiply(_UNROLLED)
                    asm.add(input, input, _UNROLLED * size)
            multiply(tile.length - passes * _UNROLLED)
            for end in ends:
                asm.op("cmp", table, end)
                asm.repeat(each_run, "ne")
    if tile.weight_offset:  # It is the same for every weight, so it multiplies the total of the inputs.
        asm.constant(value, tile.weight_offset)
        asm.op("muls", total, value)
        for sum in sums:
            asm.op("add", sum, total)
