"""Convolutions and dense layers: one window at a time is widened into scratch, and meets four filters at a time.

A dense layer with one row can also read its input where it lies. That is one more function in flash, but spares a
scratch of twice the input's size, which after a flattened image would be the model's peak.
"""

from collections.abc import Iterator
from functools import cache

from mcuplan.assembler import Assembler, Function, shifted
from mcuplan.chips.chip import Chip
from mcuplan.ir.arguments import Argument, Code, Read, Scratch, c_type
from mcuplan.ir.candidate import Candidate
from mcuplan.ir.graph import Array
from mcuplan.kernels.common import padded
from mcuplan.kernels.compact.layer import CompactKernel
from mcuplan.kernels.kernel import register
from mcuplan.targets import Feature


@register
class CompactConvolution(CompactKernel):
    name = "compact convolution"

    def applies(self) -> bool:
        return super().applies() and not self.problem.is_depthwise

    def candidates(self) -> Iterator[Candidate]:
        yield self._widened()
        if self.geometry.is_one_vector:
            yield self._direct(in_words=False)
            if self.chip.has(Feature.DSP) and self.chip.has(Feature.UNALIGNED) and self.problem.depth % 4 == 0:
                yield self._direct(in_words=True)

    def _widened(self) -> Candidate:
        geometry, has_dsp = self.geometry, self.chip.has(Feature.DSP)
        weights = padded(self.problem.weights_by_channel, 4, 4)
        channels, depth = weights.shape
        # SXTB16 takes bytes 0 and 2 of a word, so the weights of neighbouring inputs go there.
        words = _taking_turns(weights)[..., [0, 2, 1, 3]]
        products = _four_products(self.chip, "int16").code if has_dsp else Code("compact/convolution.four_products")
        gathering = 70 + 40 * geometry.y.taps + 8 * depth
        per_pixel = gathering + channels / 4 * (45 + depth * (7.25 if has_dsp else 18))
        code = Code(
            "compact/convolution.convolve", name="convolve_compact", products=products, rounds_once=self.rounds_once
        )
        return self.layer(code, words, per_pixel, 800, {**self.window_operands, "scratch": Scratch(2 * depth)})

    def _direct(self, *, in_words: bool) -> Candidate:
        """Taking words is faster, but pads the weights to a multiple of four filters."""
        problem, chip = self.problem, self.chip
        weights, products, per_product = problem.weights_by_channel, None, 7.0
        if in_words:
            weights, products, per_product = _taking_turns(padded(weights, 4)), _four_products(chip, "int8").code, 1.9
        code = Code("compact/convolution.dense", name="dense_compact", products=products, rounds_once=self.rounds_once)
        operands: dict[str, Argument] = {"input": Read(problem.input, "rows"), "output": problem.write}
        return self.layer(code, weights, 12 * len(problem.bias) + per_product * weights.size, 250, operands)


def _taking_turns(weights: Array) -> Array:
    """From [channel, input] to [four channels, word, channel, byte]."""
    return weights.reshape(len(weights) // 4, 4, -1, 4).swapaxes(1, 2)


@cache
def _four_products(chip: Chip, input_type: str) -> Function:
    """int16 inputs are ready to be multiplied. int8 ones are widened here, and `offsets` is added to each pair."""
    asm, element = Assembler(chip), c_type(input_type)
    declarations = f"const {element} *window", f"const {element} *end", "const int8_t *weights", "int32_t *sums"
    window, end, weights, result = map(asm.parameter, declarations)
    offsets = asm.parameter("uint32_t offsets") if input_type == "int8" else None
    (kept_result,) = asm.keep(result)
    asm.release(result)
    sums, inputs = asm.take(4, "the four sums"), asm.take(2, "four inputs")
    words, pair = asm.take(2, "four weights of a filter each"), asm.take_one("two of them, widened")
    for sum in sums:
        asm.op("movs", sum, 0)
    with asm.loop(1) as loop:
        if offsets:
            asm.requirements.add("unaligned")
            asm.load_next(window, inputs[1:])
            for half, values in enumerate(inputs):
                asm.op("sxtab16", values, offsets, shifted(inputs[1], "ror", 8 * half))
        else:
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
    summary = f"The dot products of a window of {input_type} with four filters, whose words take turns."
    return asm.finish(f"four_{input_type}_products", summary)
