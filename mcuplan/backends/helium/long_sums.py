"""16x8 layers so deep that their sums need 64 bits. A tile is one pixel by four output channels.

The finished sums are saturated to 32 bits and requantised as usual, since any larger one is clamped anyway.
For each block of channels the weights hold their int64 biases, a vector of each for every 8 inputs, and their
requantisation.
"""

from collections.abc import Mapping
from functools import cache

import numpy as np

from mcuplan.backends.arm.assembler import Lane, after, shifted
from mcuplan.backends.arm.assembler.vectors import HALFWORD_LANES, VECTOR_BYTES, VectorAssembler, is_even, is_odd
from mcuplan.backends.helium.convolution import HeliumProduct, Multiplier, Pixels
from mcuplan.backends.helium.requantization import VectorRequantization
from mcuplan.backends.helium.sums import IntegerSums
from mcuplan.chips.chip import Chip
from mcuplan.integers import round_up
from mcuplan.ir.arguments import Constant, Packing
from mcuplan.ir.graph import Array
from mcuplan.kernels.common import padded, records
from mcuplan.kernels.kernel import only_if

BLOCK = 4


class LongSums(HeliumProduct, IntegerSums):
    name = "Helium 64-bit dot products"
    reads_taps = False

    def applies(self) -> bool:
        problem = self.problem
        is_16x8 = super().applies() and problem.sum_type == "int64" and problem.is_constant
        return is_16x8 and problem.output.type == "int16" and bool(self.problem.largest_sums.max() >= 2**31)

    @only_if
    def sums_fit(self) -> bool:
        """A sum beyond 32 bits is scaled to beyond 16, and to within 32."""
        stage, is_long = self.problem.requantization, self.problem.largest_sums >= 2**31
        factors = (stage.multipliers * 2.0 ** (stage.shifts - 31))[is_long]
        return bool(np.all((factors >= 2**-15) & (factors * self.problem.largest_sums[is_long] < 2**31)))

    def multiplier(self, pixels: Pixels) -> tuple[Multiplier, Constant, Mapping[str, int]]:
        assert self.tables
        form, channels = self.tables.form, self.geometry.output_channels
        size = round_up(channels, BLOCK) * (8 + round_up(self.depth, HALFWORD_LANES) + 4 * form.tables)
        function = _multiplier(self.depth, pixels.pitch, form, self.problem.requantization.zero_point, self.chip)
        return function, Constant("weights", Packing(size, self._packed)), {}

    def _packed(self) -> Array:
        assert self.tables
        weights = padded(self.problem.weights.swapaxes(1, 2).reshape(-1, self.depth), BLOCK, HALFWORD_LANES)
        blocks = len(weights) // BLOCK
        biases = padded(self.problem.bias.astype("<i8"), BLOCK).view("<i4").reshape(blocks, -1)
        vectors = weights.reshape(blocks, BLOCK, -1, HALFWORD_LANES).swapaxes(1, 2)
        tables = padded(self.tables.words.T, BLOCK).reshape(blocks, BLOCK, -1).swapaxes(1, 2)
        return records(biases, vectors, tables).ravel()


@cache
def _multiplier(depth: int, pitch: int, form: VectorRequantization, zero_point: int, chip: Chip) -> Multiplier:
    asm = VectorAssembler(chip)
    declarations = ["const int16_t *input", "int16_t *output", "int32_t pixels", "const int32_t *weights"]
    parameters = list(map(asm.parameter, [*declarations, "int32_t channels", "int32_t output_pitch"]))
    input = parameters[0]
    next_output, pixels_left, first_block, channels, output_pitch = asm.keep(*parameters[1:])
    asm.release(*parameters[1:])
    output, weights = asm.take_one("the output"), asm.take_one("the weights")
    highs = asm.take(BLOCK, "the upper words of the sums", where=is_odd)
    lows, left = (
        asm.take(BLOCK, "their lower words", where=is_even),
        asm.take_one("the channels left"),
    )
    with asm.loop(times=0) as each_pixel:
        for target, slot in ((output, next_output), (weights, first_block), (left, channels), (lows[0], output_pitch)):
            asm.op("ldr", target, slot)
        asm.op("add", lows[0], output, shifted(lows[0], "lsl", 1))
        asm.op("str", lows[0], next_output)
        with asm.loop(times=0) as each_block:
            for low, high in zip(lows, highs, strict=True):
                asm.op("ldrd", low, high, after(weights, 8))
            with (
                asm.borrow(2, "inputs, and weights", "q") as (inputs, factors),
                asm.repeated(depth, lanes=HALFWORD_LANES),
            ):
                asm.step("vldrh.16", inputs, input, VECTOR_BYTES)
                for low, high in zip(lows, highs, strict=True):
                    asm.step("vldrb.s16", factors, weights, HALFWORD_LANES)
                    asm.op("vmlaldava.s16", low, high, inputs, factors)
            asm.add(input, input, -2 * round_up(depth, HALFWORD_LANES))
            for low, high in zip(lows, highs, strict=True):
                asm.op("sqshll", low, high, 32)
            with asm.borrow(1, "the saturated sums", "q") as (sums,):
                for lane in (0, 1):
                    asm.op("vmov", Lane(sums, lane + 2), Lane(sums, lane), highs[lane], highs[lane + 2])
                asm.constant(lows[0], zero_point)
                form.scale(asm, [sums], weights, lows[0])
                form.saturate(asm, [sums], 32)
                asm.op("vctp.32", left)
                asm.step("vstrh.32", sums, output, 2 * BLOCK, is_predicated=True)
            asm.op("subs", left, left, BLOCK)
            asm.repeat(each_block, "gt")
        asm.add(input, input, 2 * pitch)
        asm.op("ldr", left, pixels_left)
        asm.op("subs", left, left, 1)
        asm.op("str", left, pixels_left)
        asm.repeat(each_pixel, "gt")
    summary = f"Multiplies pixels of {depth} inputs, which lie {pitch} apart, by packed weights, with 64-bit sums."
    function = asm.finish(f"multiply_int16_long_depth{depth}", summary)
    return Multiplier(function.code, function, BLOCK, {1: (each_pixel.cycles, each_block.cycles)})
