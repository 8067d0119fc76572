"""A tile in assembly, for int16, int8 or uint8 inputs.

A step is two inputs of each pixel, as the halves of a register. One word of weights serves a step for two channels:
SXTB16 takes its even bytes for the first channel and its odd bytes for the second, and SMLAD multiplies each with the
inputs. With *paired* weights a halfword is 256 * second + first, and SMLAD takes the word as it is. That sum is
256 times the second channel's plus the first's, so one subtraction at the end saves an SXTB16 in every step.

The int16 weights of a product of two activations need no extracting: each channel has its own word.
"""

from functools import cached_property, lru_cache

import numpy as np

from mcuplan.backends.arm.assembler import Assembler, Function, Register, Slot, at, shifted
from mcuplan.backends.arm.assembler.encoding import LOADS, LONGEST_OFFSET
from mcuplan.backends.arm.sums import TileWriter
from mcuplan.backends.dsp.outputs import LineRequantizer, store
from mcuplan.chips.chip import Chip
from mcuplan.integers import ceil_div
from mcuplan.ir.arguments import c_type
from mcuplan.ir.graph import Array
from mcuplan.kernels.common import padded
from mcuplan.kernels.routine import Routine
from mcuplan.kernels.sizes import TileShape
from mcuplan.kernels.sums import SumKernel, Summation, SumTile

LOOP_MULTIPLIES = 128
"""About so many are in the unrolled loop, which then takes half of a flash cache of 1 KiB."""


class DspTiles(SumKernel):
    name = "DSP tiles"
    sum_types = ("int32", "int64")
    weight_types = ("int8", "int16")
    channel_multiple = 2

    def shapes(self) -> list[TileShape]:
        return [(3, 2), (2, 2), (1, 6), (1, 4), (1, 2)]

    def fits(self, tile: SumTile) -> bool:
        """There must also be enough registers, and every input must be within reach of its pointer."""
        pointers = 1 + (1 if tile.pixel_step else tile.pixels)
        inputs = tile.pixels * (2 if tile.input != "int16" and _loads_words(tile, self.chip) else 1)
        reach = 2 * ((tile.pixels - 1) * (tile.pixel_step or 0) + 2 * LOOP_MULTIPLIES)
        needed = _sum_words(tile) + pointers + inputs + 2 + bool(tile.weight_offset)
        return super().fits(tile) and needed <= Assembler(self.chip).free() and reach <= LONGEST_OFFSET

    def summations(self, tile: SumTile) -> list[Summation]:
        return [_summation(tile, self.chip, is_paired) for is_paired in self._pairings]

    def all_channels(self, tile: SumTile, index: int) -> Routine:
        """The usual output stages are assembly too, so that the sums never leave their registers."""
        stage, channels = LineRequantizer.of(self.outputs.finish), self.geometry.output_channels
        is_in_reach = (tile.pixels - 1) * self.pitch * self.problem.output.dtype.itemsize <= LONGEST_OFFSET
        if not (stage and is_in_reach and _sum_words(tile) + 1 + stage.registers <= Assembler(self.chip).free()):
            return super().all_channels(tile, index)
        pitch = self.pitch if tile.pixels > 1 else 0
        return Routine.of(_all_channels(tile, self.chip, self._pairings[index], stage, channels, pitch))

    @property
    def _pairings(self) -> list[bool]:
        """One pixel may be a block of a recurrent layer whose other blocks cannot be paired, so it gets both."""
        return [False] if not self._can_pair else [True, False] if self.geometry.pixels == 1 else [True]

    def gathered_type(self) -> str:
        return "int16"

    def gathering_may_pay(self) -> bool:
        is_ready = self.problem.input.type == "int16" and self.chip.reads_unaligned
        return not is_ready or super().gathering_may_pay()

    @cached_property
    def _can_pair(self) -> bool:
        """Whether each halfword fits, and each second channel's sum fits the 24 bits that are left for it."""
        outputs, input = self.outputs, self.problem.input.type
        if input == "int16" or outputs.weight_offset:
            return False
        weights = padded(outputs.weights, 2).astype(np.int64)
        starts = padded(outputs.bias, 2)[1::2].astype(np.int64) if outputs.has_starts else 0
        bounds = np.abs(weights[1::2]).sum(axis=1) * (255 if input == "uint8" else 128) + np.abs(starts)
        return bool(bounds.max() < 2**23 and (256 * weights[1::2] + weights[::2]).min() >= -(2**15))


def _sum_words(tile: SumTile) -> int:
    return tile.pixels * tile.channels * (2 if tile.sum == "int64" else 1)


def _loads_words(tile: SumTile, chip: Chip) -> bool:
    return tile.is_gathered or chip.reads_unaligned


@lru_cache(maxsize=256)
def _summation(tile: SumTile, chip: Chip, is_paired: bool) -> Summation:
    writer = _IntegerWriter(tile, chip, is_paired)
    function = writer.write()

    def pack(weights: Array) -> Array:
        # An odd run ends in a weight that counts as 0.
        filled = np.pad(weights.astype(np.int64), [(0, 0)] * 3 + [(0, 1)], constant_values=-tile.weight_offset)
        steps = filled[..., np.array(writer.steps)]
        first, second = steps[:, ::2], steps[:, 1::2]
        halves = 256 * second + (first if is_paired else first & 255)  # [tile, pair of channels, run, step, half]
        return np.moveaxis(halves, 1, 3).astype("<i2", order="C").view("<i4").reshape(len(weights), -1)

    def pack_starts(starts: Array) -> Array:
        packed = starts.astype(np.int64)
        packed[1::2] = 256 * packed[1::2] + packed[::2]
        return packed.astype(np.int32) if is_paired else starts

    def places() -> list[tuple[int, int]]:
        """Only the weights of two channels lie at equal distances."""
        within, between = (1, 2) if tile.weight == "int16" else (2, 1)
        found = {k: 4 * i + within * half for i, step in enumerate(writer.steps) for half, k in enumerate(step)}
        return [(found[k], between) for k in range(tile.length)] if tile.channels == 2 and not is_paired else []

    words = tile.runs * len(writer.steps) * writer.words_per_step
    return Summation(function.code, function.cycles, function.bytes, "int32", words, pack, pack_starts, places)


@lru_cache(maxsize=256)
def _all_channels(
    tile: SumTile, chip: Chip, is_paired: bool, stage: LineRequantizer, channels: int, pitch: int
) -> Function:
    return _IntegerWriter(tile, chip, is_paired).write_all_channels(stage, channels, pitch)


class _IntegerWriter(TileWriter):
    def __init__(self, tile: SumTile, chip: Chip, is_paired: bool) -> None:
        super().__init__(tile, chip, unrolled=LOOP_MULTIPLIES // (4 * tile.pixels * tile.channels) * 4)
        self._is_paired = is_paired
        self._slots: dict[str, Slot] = {}
        self.words_per_step = tile.channels if tile.weight == "int16" else tile.channels // 2
        per_word = 4 // self.input_bytes
        self._in_words = tile.length // per_word * per_word if _loads_words(tile, chip) else 0
        """The inputs of a run that are loaded by whole words. The rest are loaded one by one."""
        bytewise = [(k + i, k + i + 2) for k in range(0, self._in_words, 4) for i in (0, 1) if per_word == 4]
        self.steps = bytewise + [(k, k + 1) for k in range(2 * len(bytewise), tile.length, 2)]
        """The two inputs of each step of a run. The last of an odd run does not exist."""
        if self._in_words and not tile.is_gathered:
            self.asm.requirements.add("unaligned")

    def start_sums(self, starts: Register | None) -> None:
        asm, tile = self.asm, self.tile
        width = 2 if tile.sum == "int64" else 1
        self._all_sums = asm.take(tile.channels * tile.pixels * width, "the sums, channel by channel")
        each = [self._all_sums[i : i + width] for i in range(0, len(self._all_sums), width)]
        self._sums = [each[i : i + tile.pixels] for i in range(0, len(each), tile.pixels)]
        if starts is None:
            for register in self._all_sums:
                asm.op("mov", register, 0)
            return
        asm.load_next(starts, [pixels[0][0] for pixels in self._sums])
        if "starts" in self._slots:
            asm.op("str", starts, self._slots["starts"])
        for first, *others in self._sums:
            for other in others:
                asm.op("mov", other[0], first[0])
        asm.release(starts)

    def take_operands(self) -> None:
        asm, tile = self.asm, self.tile
        self._pairs = asm.take(tile.pixels, "two inputs of each pixel")
        needs_bytes = self.input_bytes == 1 and self._in_words
        self._bytes = asm.take(tile.pixels if needs_bytes else 0, "four inputs of each pixel")
        self._offset = asm.take(bool(tile.weight_offset), "what is added to the weights, in both halves")
        for register in self._offset:
            asm.constant(register, (tile.weight_offset & 0xFFFF) * 0x10001)
        # A single word is loaded in a row with the inputs, which takes one cycle. LDM takes one more than its words.
        self._words = asm.take(1 if self.words_per_step == 1 else min(asm.free(), 4), "words of weights")

    def multiply(self, inputs: range, passed: int) -> None:
        asm, tile = self.asm, self.tile
        steps = self.steps[inputs.start // 2 : (inputs.stop + 1) // 2]
        left, loaded = len(steps) * self.words_per_step, list[Register]()
        for step in steps:
            for channel in range(0, tile.channels, tile.channels // self.words_per_step):
                if not loaded:
                    loaded = self._words[:left]
                    left -= len(loaded)
                    asm.load_next(self.weights, loaded)
                if channel == 0:
                    self._load_pairs(*step, passed)
                self._multiply_word(loaded.pop(0), channel)

    def _multiply_word(self, word: Register, channel: int) -> None:
        asm, extend = self.asm, "sxtab16" if self._offset else "sxtb16"
        factors = [word] if self.tile.weight == "int16" else [self.spare, word]
        if self.tile.weight == "int8":
            asm.op(extend, self.spare, *self._offset, word)
            if not self._is_paired:
                asm.op(extend, word, *self._offset, shifted(word, "ror", 8))
        for sums, weights in zip(self._sums[channel:], factors, strict=False):
            for sum, pair in zip(sums, self._pairs, strict=True):
                if self.tile.sum == "int64":
                    asm.op("smlald", *sum, pair, weights)
                else:
                    asm.op("smlad", *sum, pair, weights, *sum)

    def _load_pairs(self, first: int, second: int, passed: int) -> None:
        asm, tile, places = self.asm, self.tile, self.places(first - passed)
        if first >= self._in_words:
            for pair, (pointer, offset) in zip(self._pairs, places, strict=True):
                asm.op(LOADS[tile.input], pair, at(pointer, offset))
                if second < tile.length:
                    asm.op(LOADS[tile.input], self.spare, at(pointer, offset + self.input_bytes))
                    asm.op("pkhbt", pair, pair, shifted(self.spare, "lsl", 16))
            return
        if first % 2 == 0:
            for register, place in zip(self._bytes or self._pairs, places, strict=True):
                asm.op("ldr", register, at(*place))
        for pair, word in zip(self._pairs, self._bytes, strict=False):
            asm.op("uxtb16" if tile.input == "uint8" else "sxtb16", pair, shifted(word, "ror", 8 * (first % 2)))

    def _separate_pairs(self) -> None:
        if self._is_paired:
            for firsts, seconds in zip(self._sums[::2], self._sums[1::2], strict=True):
                for (first,), (second,) in zip(firsts, seconds, strict=True):
                    self.asm.op("sub", second, second, first)
                    self.asm.op("asr", second, second, 8)

    def store_sums(self, pointer: Register) -> None:
        self._separate_pairs()
        self.asm.op("stm", pointer, self._all_sums)

    def write_all_channels(self, stage: LineRequantizer, channels: int, pitch: int) -> Function:
        """One tile of channels after the other, each up to its stored outputs."""
        asm, tile, finish = self.asm, self.tile, stage.finish
        input = asm.parameter(f"const {c_type(tile.input)} *{'' if tile.pixel_step else 'const *'}input")
        self.weights = asm.parameter("const int32_t *weights")
        kept = {"input": input, "output": asm.parameter(f"{c_type(finish.output)} *output")}
        tables = ["starts"] * tile.has_starts + ["records"] * bool(finish.record_size)
        kept |= {name: asm.parameter(f"const int32_t *{name}") for name in tables}
        kept["end"] = asm.take_one("the end of the first pixel's outputs")
        asm.add(kept["end"], kept["output"], channels * np.dtype(finish.output).itemsize)
        slots = self._slots = dict(zip(kept, asm.keep(*kept.values()), strict=True))
        counts = asm.keep(input, self.weights, kept["output"])
        asm.release(*kept.values())
        with asm.loop(ceil_div(channels, tile.channels)) as loop:
            asm.op("ldr", input := asm.take_one("the inputs"), slots["input"])
            if not tile.pixel_step:
                asm.op("str", input, counts[0])
                asm.release(input)
            if starts := asm.take_one("where the sums start") if tile.has_starts else None:
                asm.op("ldr", starts, slots["starts"])
            self.accumulate(input, starts, counts)
            asm.release(*self._pointers, self.spare, *self._pairs, *self._bytes, *self._offset, *self._words)
            self._separate_pairs()
            self._store_outputs(stage, channels, pitch, counts[1], done := asm.label())
            if channels > tile.channels:
                asm.repeat(loop, "" if channels % tile.channels else "ne")
        asm.place(done)
        name = f"multiply_{tile.pixels}x{tile.runs * tile.length}_by_{channels}_{finish.output}_filters"
        return asm.finish(name, f"{tile.summary} Tile by tile, it computes and stores all {channels} channels.")

    def _store_outputs(self, stage: LineRequantizer, channels: int, pitch: int, spill: Slot, done: int) -> None:
        """Compares the output with its end where the last tile ends, and leaves for `done` if that tile is not full."""
        asm, slots, last = self.asm, self._slots, (channels - 1) % self.tile.channels
        asm.comment("Requantise and store.")
        if is_crowded := asm.free() <= stage.registers:
            asm.op("str", self.weights, spill)
            asm.release(self.weights)
        asm.op("ldr", output := asm.take_one("the output"), slots["output"])
        registers, size = asm.take(stage.registers, "requantisation"), np.dtype(stage.finish.output).itemsize
        for channel, sums in enumerate(self._sums[:channels]):
            if "records" in slots:
                asm.op("ldr", registers[4], slots["records"])
                stage.load(asm, registers[4], registers)
                asm.op("str", registers[4], slots["records"])
            elif channel == 0:
                stage.load(asm, registers[4], registers)
            for pixel, (sum, *upper) in enumerate(sums):
                stage.apply(asm, sum, registers, *upper)
                store(asm, sum, output, pixel * pitch, 1, size)
            if channel == last and channels > self.tile.channels:
                asm.op("ldr", registers[4], slots["end"])
                asm.op("cmp", output, registers[4])
                if channels % self.tile.channels:
                    asm.skip_to(done, "eq")
        asm.op("str", output, slots["output"])
        if is_crowded:
            asm.op("ldr", self.weights, spill)
