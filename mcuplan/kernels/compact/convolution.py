"""Convolutions and dense layers: one window at a time is widened into scratch, and meets four filters at a time."""

from collections.abc import Iterator
from functools import cache

from mcuplan.arguments import Code, Scratch
from mcuplan.assembler import Assembler, Function, shifted
from mcuplan.chip import Chip
from mcuplan.kernels.common import padded
from mcuplan.kernels.compact.layer import CompactKernel
from mcuplan.kernels.kernel import register
from mcuplan.layer import Layer
from mcuplan.targets import Feature


@register
class CompactConvolution(CompactKernel):
    name = "compact convolution"

    def applies(self) -> bool:
        return super().applies() and not self.problem.is_depthwise

    def candidates(self) -> Iterator[Layer]:
        geometry, has_dsp = self.geometry, self.chip.has(Feature.DSP)
        weights = padded(self.problem.centred_weights, 4, 4)
        channels, depth = weights.shape
        # [four channels, word, channel, byte]. SXTB16 takes bytes 0 and 2 of a word, so neighbours go there.
        words = weights.reshape(channels // 4, 4, depth // 4, 4).swapaxes(1, 2)[..., [0, 2, 1, 3]]
        products = _four_products(self.chip).code if has_dsp else Code("compact/convolution.four_products")
        gathering = 70 + 40 * geometry.y.taps + 8 * depth
        per_pixel = gathering + channels / 4 * (45 + depth * (7.25 if has_dsp else 18))
        code = Code(
            "compact/convolution.convolve", name="convolve_compact", products=products, rounds_once=self.rounds_once
        )
        yield self.layer(code, words, per_pixel, 800, scratch=Scratch(2 * depth))


@cache
def _four_products(chip: Chip) -> Function:
    asm = Assembler(chip)
    declarations = "const int16_t *window", "const int16_t *end", "const int8_t *weights", "int32_t *sums"
    window, end, weights, result = map(asm.parameter, declarations)
    (kept_result,) = asm.keep(result)
    asm.release(result)
    sums, inputs = asm.take(4, "the four sums"), asm.take(2, "four inputs")
    words, pair = asm.take(2, "four weights of a filter each"), asm.take_one("two of them, widened")
    for sum in sums:
        asm.op("movs", sum, 0)
    with asm.loop(1) as loop:
        asm.load_next(window, inputs)
        for first in (0, 2):
            asm.load_next(weights, words)
            for sum, word in zip(sums[first:], words, strict=False):
                for half, values in enumerate(inputs):
                    asm.op("sxtb16", pair, shifted(word, "ror", 8 * half))
                    asm.op("smlad", sum, values, pair, sum)
        asm.op("cmp", window, end)
        asm.repeat(loop, "ne")
    asm.op("ldr", window, kept_result)
    asm.op("stm", f"{window}!", sums)
    return asm.finish("four_products", "The dot products of a window with four filters, whose words take turns.")
