"""Depthwise convolution pixel by pixel, four channels to a word. It suits a time series, whose rows are one pixel."""

from collections.abc import Iterator
from functools import lru_cache

import numpy as np

from mcuplan.backends.arm.assembler import Assembler, Function, Register, at, shifted
from mcuplan.backends.dsp.depthwise import DspDepthwise
from mcuplan.backends.dsp.outputs import FusedRequantizer
from mcuplan.backends.dsp.strip import UPPER_BYTES
from mcuplan.chips.chip import Chip
from mcuplan.integers import ceil_div
from mcuplan.ir.arguments import Packing
from mcuplan.ir.graph import Array
from mcuplan.kernels import gathering
from mcuplan.kernels.common import records
from mcuplan.kernels.kernel import only_if
from mcuplan.kernels.routine import Routine
from mcuplan.kernels.tiles import Tiles
from mcuplan.kernels.windows import Way

MOST_TAPS = 64
"""Each has a pointer on the stack, and code of its own."""


class DspDepthwisePixels(DspDepthwise):
    name = "DSP depthwise pixels"

    def applies(self) -> bool:
        # A strip of three pixels already loads so much less that it is faster.
        is_narrow = self.geometry.x.output < 3 or self.geometry.x.dilation > 1 or self.geometry.input_channels > 1000
        return super().applies() and is_narrow

    @only_if
    def is_exact(self) -> bool:
        """Sums fit 24 bits, and one multiplication and one shift give exactly the reference's output for each."""
        return self.fused is not None

    @only_if
    def can_load_words(self) -> bool:
        """There are at least 4 channels and no depth multiplier, and words may be loaded from any address."""
        geometry = self.geometry
        return geometry.input_channels == geometry.output_channels >= 4 and self.chip.reads_unaligned

    @only_if
    def taps_are_few(self) -> bool:
        """The filter has at most 64 taps."""
        return self.geometry.taps <= MOST_TAPS

    def ways(self) -> Iterator[Way]:
        assert self.fused
        geometry, channels = self.geometry, self.geometry.output_channels
        routine = Routine.of(_pixel_function(geometry.taps, channels, FusedRequantizer.of(self.fused), self.chip))
        table = gathering.pointers(self, 1, geometry.x.taps, has_padding_rows=True)
        packing = Packing(ceil_div(channels, 4) * 4 * (16 + geometry.taps), self._packed)
        return self.from_flash_and_ram(Tiles(pixels=1, routines=lambda _: [routine], gatherer=table), packing)

    def _packed(self) -> Array:
        """A record for each four channels, from the last ones down. The first four may overlap the next."""
        assert self.fused
        count = self.geometry.output_channels
        channels = np.arange(count - 4, -4, -4).clip(0)[:, np.newaxis] + np.arange(4)
        weights = self.problem.weights.reshape(-1, count).astype(np.int8)[:, channels[:, [1, 0, 3, 2]]].swapaxes(0, 1)
        paired = weights.shape[1] // 2 * 2
        pairs = weights[:, :paired].reshape(len(channels), -1, 2, 2, 2).swapaxes(2, 3)
        return records(
            256 * self.fused.bias[channels], pairs, weights[:, paired:], self.fused.factors[channels]
        ).ravel()


@lru_cache(maxsize=256)
def _pixel_function(taps: int, channels: int, requantizer: FusedRequantizer, chip: Chip) -> Function:
    asm = Assembler(chip)
    asm.requirements.add("unaligned")
    table, weights, output = map(
        asm.parameter, ("const int8_t *const *input", "const int32_t *weights", "int8_t *output")
    )
    # The loop takes eleven more registers, so where r9 is reserved the output's address waits on the stack.
    kept_output = asm.keep(output)[0] if asm.free() < 11 else None
    if kept_output:
        asm.release(output)
    channel, sums = asm.take_one("the first of the four channels"), asm.take(4, "their sums")
    asm.constant(channel, channels - 4)
    with asm.loop(ceil_div(channels, 4)) as loop:
        with (
            asm.borrow(2, "weights") as words,
            asm.borrow(4, "inputs and their factors") as (first, second, lower, factor),
        ):
            for tap in range(0, taps - 1, 2):
                asm.op("ldrd", first, second, at(table, 4 * tap))
                asm.load_next(weights, [*sums * (tap == 0), *words])
                asm.op("ldr", first, at(first, channel))
                asm.op("ldr", second, at(second, channel))
                # Channels 0 and 1 of both taps come together in one word, and channels 2 and 3 in another.
                asm.op("pkhbt", lower, first, shifted(second, "lsl", 16))
                asm.op("pkhtb", first, second, shifted(first, "asr", 16))
                for pair, (values, word) in enumerate(zip((lower, first), words, strict=True)):
                    for parity, factors in enumerate(_split(asm, values, word, second, factor)):
                        asm.op("smlad", sums[2 * pair + parity], *factors, sums[2 * pair + parity])
            if taps % 2:
                asm.op("ldr", first, at(table, 4 * (taps - 1)))
                asm.load_next(weights, [*sums * (taps == 1), words[0]])
                asm.op("ldr", first, at(first, channel))
                for parity, factors in enumerate(_split(asm, first, words[0], second, factor)):
                    asm.op("smlabb", sums[parity], *factors, sums[parity])
                    asm.op("smlatt", sums[2 + parity], *factors, sums[2 + parity])

        asm.comment("Requantise and store.")
        with asm.borrow(1 + requantizer.registers, "the output, and requantisation") as (pointer, *registers):
            if kept_output:
                asm.op("ldr", pointer, kept_output)
            asm.op("add", pointer, pointer if kept_output else output, channel)
            for index, sum in enumerate(sums):
                asm.load_next(weights, registers[:3])
                requantizer.apply(asm, sum, registers)
                asm.op("strb", sum, at(pointer, index))
        if channels % 4:
            asm.op("cmp", channel, 0)
            asm.op("sub", channel, channel, 4)
            asm.op("usat", channel, 31, channel)
            asm.repeat(loop, "ne")
        else:
            asm.op("subs", channel, channel, 4)
            asm.repeat(loop, "pl")
    summary = f"One pixel from its {taps} taps, four channels at a time from the last ones down. Sums are times 256."
    return asm.finish(f"pixel_of_{taps}_taps_by_{channels}", summary)


def _split(
    asm: Assembler, values: Register, weights: Register, even_values: Register, even_weights: Register
) -> list[tuple[Register, Register]]:
    """The inputs and the weights of the even channels, then of the odd ones. One of each pair is times 256."""
    asm.op("sxtb16", even_values, values)
    asm.op("and", values, values, UPPER_BYTES)
    asm.op("and", even_weights, weights, UPPER_BYTES)
    asm.op("sxtb16", weights, weights)
    return [(even_values, even_weights), (values, weights)]
