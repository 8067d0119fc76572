"""int8, uint8 and 16x8 convolutions and fully connected layers."""

from collections.abc import Mapping

import numpy as np

from mcuplan.backends.arm.assembler.vectors import VECTOR_BYTES
from mcuplan.backends.helium.convolution import HeliumProduct, Multiplier, Pixels
from mcuplan.backends.helium.matrix import Matrix
from mcuplan.backends.helium.sums import IntegerSums
from mcuplan.backends.helium.taps import Taps
from mcuplan.backends.helium.tiles import multiplier
from mcuplan.integers import round_up
from mcuplan.ir.arguments import Constant, Packing
from mcuplan.ir.graph import Array
from mcuplan.kernels.common import padded, records
from mcuplan.kernels.kernel import only_if
from mcuplan.kernels.layouts import LaidOutWeights

FEWEST_FOR_WIDE_BLOCKS = 24
"""Output channels. A single pixel is multiplied by 8 at a time if it has so many; that code is twice as long."""


class IntegerConvolution(HeliumProduct, IntegerSums):
    name = "Helium dot products"
    narrowest = 4

    @only_if
    def weights_are_symmetric(self) -> bool:
        """With an int16 input, neither it nor the weights have a zero point."""
        problem = self.problem
        return problem.input.type != "int16" or not (problem.input.zero_point or problem.weight_zero_point)

    def readable(self) -> int:
        """A window of less than a vector is read whole in one step. What lies behind it meets zero weights."""
        fills_vector = self.depth * self.problem.input.dtype.itemsize >= VECTOR_BYTES
        return self.depth if fills_vector else max(4, 1 << (self.depth - 1).bit_length())

    def multiplier(self, pixels: Pixels) -> tuple[Multiplier, Constant, Mapping[str, int]]:
        tables, channels = self.tables, self.geometry.output_channels
        is_wide = pixels.tiles == (1,) and channels >= FEWEST_FOR_WIDE_BLOCKS and (tables or channels % 8 == 0)
        block = 8 if is_wide else 4
        numbers = {"zero_point": self.problem.requantization.zero_point} if tables else {}
        if tables and tables.is_per_tensor:
            numbers |= {"multiplier": int(tables.multipliers[0]), "shift_factor": int(tables.factors[0])}
        if self.problem.weight_zero_point:
            numbers["weight_zero_point"] = self.problem.weight_zero_point
        matrix = Matrix(
            depth=self.depth,
            readable=pixels.readable,
            pitch=pixels.pitch,
            input_type=self.problem.input.type,
            output_type=self.summing.output.type,
            tiles=pixels.tiles,
            block=block,
            multiplied=channels if channels <= 2 else block,
            is_ragged=channels % block > 0,
            requantization=tables.form if tables else None,
            is_per_tensor="multiplier" in numbers,
            has_weight_zero_point="weight_zero_point" in numbers,
        )
        words = 1 + (tables.form.tables if tables and not matrix.is_per_tensor else 0)
        size = round_up(channels, block) * (matrix.weight_bytes // block + 4 * words)
        weights = LaidOutWeights("weights", Packing(size, lambda: self._packed(matrix)), lambda: matrix.layout)
        return multiplier(matrix, self.chip), weights, numbers

    def taps(self) -> tuple[Taps, Packing]:
        problem, tables = self.summing, self.tables
        taps = Taps(
            *(self.depth // problem.depth, problem.depth, len(problem.bias), problem.input.type, problem.output.type),
            requantization=tables.form if tables else None,
            zero_point=problem.requantization.zero_point if tables else 0,
            weight_zero_point=problem.weight_zero_point,
        )
        weights = problem.weights.view(np.int8).swapaxes(1, 2).reshape(-1, self.depth)
        words = tables.words if tables else None
        return taps, Packing(taps.packed_bytes, lambda: taps.packed(problem.folded_bias, weights, words))

    def _packed(self, matrix: Matrix) -> Array:
        """The layout that `Matrix` describes."""
        problem, block = self.summing, matrix.block
        order = np.arange(round_up(self.geometry.output_channels, block)).reshape(-1, block)
        if block == 8 and self.tables:
            order = order[:, [0, 2, 4, 6, 1, 3, 5, 7]]
        weights = problem.weights.view(np.int8).swapaxes(1, 2).reshape(len(problem.weights), -1)
        weights = np.pad(weights, [(0, order.size - len(weights)), (0, matrix.readable - matrix.depth)])[order]
        vectors, covered = [], 0
        for first, lanes in matrix.steps:
            vectors.append(weights[..., first : first + lanes] * (np.arange(first, first + lanes) >= covered))
            covered = first + lanes
        words = np.stack(
            [problem.folded_bias, *(self.tables.words if self.tables and not matrix.is_per_tensor else ())]
        )
        by_fours = padded(words.T, block)[order].reshape(len(order), -1, 4, len(words)).swapaxes(2, 3)
        return records(*vectors, by_fours).ravel()
