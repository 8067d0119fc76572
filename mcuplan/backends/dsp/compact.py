"""The inner loops of the kernels for the least flash."""

from collections.abc import Iterator
from functools import cache

from mcuplan.backends.arm.assembler import Assembler, Function, moving, shifted
from mcuplan.chips.chip import Chip
from mcuplan.ir.arguments import Code, c_type
from mcuplan.ir.candidate import Candidate
from mcuplan.kernels.common import padded
from mcuplan.kernels.compact.convolution import CompactConvolution, taking_turns
from mcuplan.kernels.compact.depthwise import CompactDepthwise


class DspCompactDepthwise(CompactDepthwise):
    def four_channels(self) -> tuple[Code, float]:
        return Code("dsp/compact.four_channels"), 18


class DspCompactConvolution(CompactConvolution):
    def four_products(self) -> tuple[Code, float]:
        return _four_products(self.chip, "int16").code, 7.25

    def candidates(self) -> Iterator[Candidate]:
        """A dense layer can also take its input by words. That is faster, but pads the weights to four filters."""
        yield from super().candidates()
        if self.geometry.is_one_vector and self.chip.reads_unaligned and self.problem.depth % 4 == 0:
            weights = taking_turns(padded(self.problem.weights_by_channel, 4))
            yield self.direct(weights, _four_products(self.chip, "int8").code, 1.9)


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
    asm.op("stm", moving(window), sums)
    summary = f"The dot products of a window of {input_type} with four filters, whose words take turns."
    return asm.finish(f"four_{input_type}_products", summary)
