"""Convolutions and dense layers: one window at a time is widened into scratch, and meets four filters at a time.

A dense layer with one row can also read its input where it lies. That is one more function in flash, but spares a
scratch of twice the input's size, which after a flattened image would be the model's peak.
"""

from collections.abc import Iterator

from mcuplan.ir.arguments import Argument, Code, Read, Scratch
from mcuplan.ir.candidate import Candidate
from mcuplan.ir.graph import Array
from mcuplan.kernels.common import padded
from mcuplan.kernels.compact.layer import CompactKernel
from mcuplan.kernels.kernel import register


@register
class CompactConvolution(CompactKernel):
    name = "compact convolution"

    def applies(self) -> bool:
        return super().applies() and not self.problem.is_depthwise

    def four_products(self) -> tuple[Code, float]:
        """The function that multiplies an int16 window by four filters, and its cycles for each input."""
        return Code("compact/convolution.four_products"), self.chip.prices.of(load=8, multiply_add=4, loop=0.5)

    def candidates(self) -> Iterator[Candidate]:
        geometry, weights = self.geometry, padded(self.problem.weights_by_channel, 4, 4)
        (channels, depth), (products, per_input) = weights.shape, self.four_products()
        per_pixel = 70 + 40 * geometry.y.taps + 8 * depth + channels / 4 * (45 + depth * per_input)
        code = Code(
            "compact/convolution.convolve", name="convolve_compact", products=products, rounds_once=self.rounds_once
        )
        # Some cores widen bytes 0 and 2 of a word together, so the weights of neighbouring inputs go there.
        words = taking_turns(weights)[..., [0, 2, 1, 3]]
        yield self.layer(code, words, per_pixel, 800, {**self.window_operands, "scratch": Scratch(2 * depth)})
        if geometry.is_one_vector:
            yield self.direct(
                self.problem.weights_by_channel, None, self.chip.prices.of(load=2, multiply_add=1, loop=1)
            )

    def direct(self, weights: Array, products: Code | None, per_product: float) -> Candidate:
        """A dense layer that reads its input where it lies, one product at a time unless there are `products`."""
        code = Code("compact/convolution.dense", name="dense_compact", products=products, rounds_once=self.rounds_once)
        operands: dict[str, Argument] = {"input": Read(self.problem.input, "rows"), "output": self.problem.write}
        return self.layer(code, weights, 12 * len(self.problem.bias) + per_product * weights.size, 250, operands)


def taking_turns(weights: Array) -> Array:
    """From [channel, input] to [four channels, word, channel, byte]."""
    return weights.reshape(len(weights) // 4, 4, -1, 4).swapaxes(1, 2)
