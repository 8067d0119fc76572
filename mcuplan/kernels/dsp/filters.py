"""A layer's weights, biases and factors, in the order in which mcuplan/kernels/dsp/tile.py reads them."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from mcuplan.chips.chip import Chip
from mcuplan.ir.arguments import Constant, Packing
from mcuplan.ir.graph import Array
from mcuplan.ir.problems import Contraction
from mcuplan.kernels.common import as_ordinary, padded
from mcuplan.kernels.dsp.multiply import Matrix
from mcuplan.kernels.dsp.outputs import Requantizer
from mcuplan.kernels.dsp.tile import PAIRED_HEADROOM, Tile
from mcuplan.kernels.kernel import only_if
from mcuplan.kernels.requantization.fused import LEAST_HEADROOM, FusedFactors, fuse
from mcuplan.kernels.windows import WindowedKernel
from mcuplan.targets import Feature


@dataclass(frozen=True)
class Span:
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


class FilterKernel(WindowedKernel[Contraction]):
    """The base of the kernels that multiply tiles of pixels with pairs of filters."""

    solves = Contraction
    needs = (Feature.DSP,)
    defers = True
    widens_input: bool

    def __init__(self, problem: Contraction, chip: Chip) -> None:
        super().__init__(as_ordinary(problem) if problem.is_int8 else problem, chip)

    def applies(self) -> bool:
        return self.problem.is_int8 and not self.problem.is_depthwise

    @only_if
    def is_exact(self) -> bool:
        """One multiplication and one shift give exactly the reference's output for every possible sum."""
        return self.fused is not None

    @cached_property
    def spans_per_row(self) -> int:
        """A row of the filter is one span, unless it is dilated."""
        return self.geometry.x.taps if self.geometry.x.dilation > 1 else 1

    @cached_property
    def span(self) -> Span:
        return Span(self.geometry.x.taps // self.spans_per_row * self.geometry.input_channels)

    @cached_property
    def weights(self) -> Array:
        """[channel, input], with an even number of channels, and the inputs in the order of the steps."""
        spans = self.problem.weights.reshape(self.geometry.output_channels, -1, self.span.bytes).astype(np.int32)
        order = self.span.order(self.widens_input)
        return padded(np.where(order < 0, 0, spans[..., order]).reshape(len(spans), -1), 2)

    @property
    def steps(self) -> int:
        return int(self.weights.shape[1]) // 2

    @cached_property
    def fused(self) -> FusedFactors | None:
        can_pair = (256 * self.weights[1::2] + self.weights[::2]).min() >= -(2**15)
        return (fuse(self.problem, PAIRED_HEADROOM) if can_pair else None) or fuse(self.problem, LEAST_HEADROOM)

    @property
    def may_load_singly(self) -> bool:
        """Rows of LDR are more code than LDM, and whether that pays depends on the core and on its flash."""
        return self.chip.target.timings is not None and self.chip.flash.wait_states > 0

    @property
    def ways_to_load(self) -> list[bool]:
        """The values of `Tile.loads_singly` that are worth offering."""
        return [False, True] if self.may_load_singly else [False]

    def matrix(self, pixels: int, channels: int, *, loads_singly: bool = False) -> Matrix:
        """With tiles of this size."""
        assert self.fused
        first_word_bytes = None if self.widens_input else self.span.first_word_bytes
        tile = Tile(pixels, channels, self.steps, Requantizer.of(self.fused), first_word_bytes, loads_singly)
        return Matrix(tile, self.geometry.output_channels, self.problem.pixel_pitch, self.fused.is_per_tensor)

    def packed(self, matrix: Matrix) -> Constant:
        """If the matrix has only a block of the channels, each block is packed by itself."""
        firsts = range(0, self.geometry.output_channels, matrix.channels)
        packing = Packing(
            len(firsts) * matrix.bytes, lambda: np.concatenate([self._block(matrix, each) for each in firsts])
        )
        return Constant("weights", packing)

    def _block(self, matrix: Matrix, start: int) -> Array:
        """For each tile its biases, its weights step by step, and its factors; or those first, if they are shared."""
        assert self.fused
        bias, factors = padded(self.fused.bias, 2), self.fused.factors
        even, odd = (self.weights[start + parity : start + matrix.channels + 1 : 2] for parity in (0, 1))
        even = even[: len(odd)]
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


def narrowed(matrix: Matrix, pixels: int) -> Matrix:
    """The same weights, for a tile of fewer pixels."""
    return replace(matrix, tile=replace(matrix.tile, pixels=pixels))
