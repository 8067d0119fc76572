"""A layer's weights, biases and factors, in the order in which mcuplan/backends/dsp/tile.py reads them."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from mcuplan.backends.dsp.multiply import FilterMatrix
from mcuplan.backends.dsp.outputs import FusedRequantizer
from mcuplan.backends.dsp.tile import PAIRED_HEADROOM, PairTile
from mcuplan.ir.arguments import Constant, Packing
from mcuplan.ir.graph import Array
from mcuplan.ir.problems import Contraction
from mcuplan.kernels.common import padded
from mcuplan.kernels.kernel import only_if
from mcuplan.kernels.product import ProductKernel
from mcuplan.kernels.requantization.fused import LEAST_HEADROOM, FusedFactors, fuse


@dataclass(frozen=True)
class WordSpan:
    """Input bytes under a filter that lie side by side, and are read as words.

    Nothing past the span may be read. So if its length is no multiple of 4, only part of the first word counts, and the
    second word starts inside it.
    """

    bytes: int

    @property
    def first_word_bytes(self) -> int:
        return (self.bytes - 1) % 4 + 1

    def order(self, is_widened: bool) -> Array:
        """The byte that each int16 comes from, or -1 for one that must get a weight of 0.

        SXTB16 takes bytes 0 and 2 of a word, or 1 and 3. Widening leaves out the second pair if neither byte counts.
        """
        first = [index if index < self.first_word_bytes else -1 for index in (0, 2, 1, 3)]
        others = np.add.outer(np.arange(self.first_word_bytes, self.bytes, 4), (0, 2, 1, 3))
        return np.append(first[:2] if is_widened and self.first_word_bytes == 1 else first, others)


class PairKernel(ProductKernel):
    """The base of the microkernels that multiply tiles of pixels with pairs of filters."""

    widens_input = True

    @only_if
    def is_exact(self) -> bool:
        """One multiplication and one shift give exactly the reference's output for every possible sum."""
        return self.fused is not None

    @property
    def span(self) -> WordSpan:
        """A row of the filter is one span, unless it is dilated."""
        x = self.geometry.x
        return WordSpan((1 if x.dilation > 1 else x.taps) * self.geometry.input_channels)

    @cached_property
    def weights(self) -> Array:
        """[channel, input], with an even number of channels, and the inputs in the order of the steps."""
        return self.in_order(self.problem.weights)

    def in_order(self, weights: Array) -> Array:
        spans = weights.reshape(self.geometry.output_channels, -1, self.span.bytes).astype(np.int32)
        order = self.span.order(self.widens_input)
        return padded(np.where(order < 0, 0, spans[..., order]).reshape(len(spans), -1), 2)

    @property
    def steps(self) -> int:
        return int(self.weights.shape[1]) // 2

    @property
    def can_pair(self) -> bool:
        return bool(self._pairs_that_fit(1).all())

    def _pairs_that_fit(self, sign: int) -> Array:
        """Whether each pair's 256 * odd + even fits a halfword, if the odd filter is multiplied by `sign`."""
        halves = 256 * sign * self.weights[1::2] + self.weights[::2]
        return np.asarray(((halves >= -(2**15)) & (halves < 2**15)).all(axis=1))

    @cached_property
    def signs(self) -> Array:
        """-1 for each filter that is stored negated, with its bias and its multiplier, which gives the same product.

        An odd weight of -128 overflows beside a negative even one, and 128 does not. ONNX's quantisers use -128.
        """
        signs, fits = np.ones(len(self.weights), np.int32), self._pairs_that_fit(1)
        if fits.all() or not self.problem.is_int8 or not (fits | self._pairs_that_fit(-1)).all():
            return signs
        if not (fused := fuse(self.problem, PAIRED_HEADROOM)):
            return signs
        # A negated sum of 0 is rounded like a negative one, which must make no difference.
        _, offsets, shifts = fused.factors[2 * np.flatnonzero(~fits) + 1].T
        if not fused.stage.corrects_sign or (offsets - 2 ** (PAIRED_HEADROOM - 1) >> shifts == offsets >> shifts).all():
            signs[1::2] = np.where(fits, 1, -1)
        return signs

    @cached_property
    def fused(self) -> FusedFactors | None:
        signs = self.signs[: self.geometry.output_channels]
        if signs.min() > 0 or not (fused := fuse(self.problem, PAIRED_HEADROOM)):
            return self.fuse(self.problem)
        factors = np.column_stack([fused.factors[:, 0] * signs, fused.factors[:, 1:]])
        return replace(fused, bias=fused.bias * signs, factors=factors)

    def fuse(self, problem: Contraction) -> FusedFactors | None:
        return (fuse(problem, PAIRED_HEADROOM) if self.can_pair else None) or fuse(problem, LEAST_HEADROOM)

    @property
    def may_load_singly(self) -> bool:
        """Rows of LDR are more code than LDM, and they only pay where the flash has wait states."""
        return self.chip.flash.wait_states > 0

    @property
    def ways_to_load(self) -> list[bool]:
        """The values of `PairTile.loads_singly` that are worth offering."""
        return [False, True] if self.may_load_singly else [False]

    def matrix(self, pixels: int, channels: int, *, loads_singly: bool = False) -> FilterMatrix:
        """With tiles of this size."""
        assert self.fused
        first_word_bytes = None if self.widens_input else self.span.first_word_bytes
        tile = PairTile(pixels, channels, self.steps, FusedRequantizer.of(self.fused), first_word_bytes, loads_singly)
        return FilterMatrix(tile, self.geometry.output_channels, self.problem.pixel_pitch, self.fused.is_per_tensor)

    def packed(self, matrix: FilterMatrix) -> Constant:
        """If the matrix has only a block of the channels, each block is packed by itself."""
        firsts = range(0, self.geometry.output_channels, matrix.channels)
        packing = Packing(
            len(firsts) * matrix.bytes, lambda: np.concatenate([self._block(matrix, each) for each in firsts])
        )
        return Constant("weights", packing)

    def _block(self, matrix: FilterMatrix, start: int) -> Array:
        """For each tile its biases, its weights step by step, and its factors; or those first, if they are shared."""
        assert self.fused
        bias, factors = padded(self.fused.bias, 2), self.fused.factors
        evens, odds = (slice(start + parity, start + matrix.channels + 1, 2) for parity in (0, 1))
        odd = self.weights[odds] * self.signs[odds, None]
        even = self.weights[evens][: len(odd)]
        if matrix.tile.is_paired:
            bias[1::2] = 256 * bias[1::2] + bias[::2]
        halves = 256 * odd + (even if matrix.tile.is_paired else even & 255)
        words = halves.astype("<i2", order="C").view("<i4")
        parts = [factors[0]] if matrix.shares_factors else []
        for first in range(0, matrix.channels, matrix.tile.channels):
            channels = slice(start + first, start + first + matrix.tile.channels)
            parts += [bias[channels], words[first // 2 : (first + matrix.tile.channels) // 2].T]
            parts += [] if matrix.shares_factors else [factors[channels]]
        return np.concatenate([part.ravel() for part in parts]).astype(np.int32)


def narrowed(matrix: FilterMatrix, pixels: int) -> FilterMatrix:
    """The same weights, for a tile of fewer pixels."""
    return replace(matrix, tile=replace(matrix.tile, pixels=pixels))
