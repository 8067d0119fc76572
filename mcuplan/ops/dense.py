"""Matrix products."""

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from mcuplan.ir.candidate import Context, Copy, Lowered
from mcuplan.ir.graph import OMITTED, Array, Shape, Tensor, constant
from mcuplan.ir.problems import Axis, Contraction, Geometry, Matrices, SharedProduct
from mcuplan.ops.registry import register, supported_only_if, valid_only_if
from mcuplan.ops.strided import View, strided_copy
from mcuplan.ops.weighted import Weighted

_MOST_SEPARATE_PRODUCTS = 256
_SMALLEST_SEPARATE_MATRIX = 256
"""With fewer weights than this, a call for each matrix costs more than the tuned kernel saves."""


class Dense(Weighted):
    asymmetric_quantize_inputs: bool = False

    @property
    def quantizes_asymmetrically(self) -> bool:
        return self.asymmetric_quantize_inputs

    @property
    def weight_zero_point(self) -> int:
        return self.weights.zero_point if self.is_quantized and len(self.weight_scales) == 1 else 0

    def pointwise(self, weights: Array, context: Context) -> Contraction:
        """The product with one matrix [output channel, depth], as a convolution of an image one pixel wide."""
        channels = self.weights.shape[self.channel_axis]
        depth = self.weights.count // channels
        entries = self.input.count // depth
        batch, rows = (entries, 1) if self.variant == "hybrid" else (1, entries)  # Each entry has its own range.
        geometry = Geometry(batch, Axis(rows, rows), Axis(1, 1), depth, channels)
        return self.contraction(geometry, weights.reshape(channels, 1, 1, depth), context)


@register("FULLY_CONNECTED", types=["float32", "int8", "int16", "uint8", "hybrid"])
class FullyConnected(Dense):
    keep_num_dims: bool = False
    weights_format: int = 0
    shares_weights: bool = False
    """Many other layers read the same weights with other scales. Set by a pass."""

    @supported_only_if
    def weights_are_a_matrix(self) -> bool:
        """The weights are a matrix in the default format."""
        return len(self.weights.shape) == 2 and self.weights_format == 0

    @valid_only_if
    def input_fits(self) -> bool:
        """The weights' depth divides the input's size, and with keep_num_dims equals its last axis."""
        depth = self.weights.shape[1]
        return self.input.shape[-1:] == (depth,) if self.keep_num_dims else self.input.count % depth == 0

    def output_shapes(self) -> list[Shape]:
        channels, depth = self.weights.shape
        entries, declared = self.input.count // depth, self.output.shape
        if self.keep_num_dims:
            return [(*self.input.shape[:-1], channels)]
        # Older files group the entries as they like, and TFLM goes by the file.
        is_regrouped = declared[-1:] == (channels,) and math.prod(declared[:-1]) == entries
        return [declared if is_regrouped else (entries, channels)]

    def scales_in_double(self, context: Context) -> bool:
        return context.rounding == "litert" or self.variant == "uint8"

    def problem(self, context: Context) -> Contraction:
        return self.pointwise(self.known_weights, context)

    def lower(self, context: Context) -> Iterator[Lowered]:
        for item in super().lower(context):
            yield (
                SharedProduct(item) if self.shares_weights and isinstance(item, Contraction) and item.is_int8 else item
            )


@register("BATCH_MATMUL", types=["float32", "int8", "int16", "hybrid"])
class BatchMatMul(Dense):
    """The right operand plays the weights."""

    adjoint_lhs: bool = False
    adjoint_rhs: bool = False

    optional_inputs = 0

    @property
    def bias(self) -> Tensor:
        return OMITTED

    @property
    def channel_axis(self) -> int:
        return len(self.weights.shape) - (2 if self.adjoint_rhs else 1)

    @property
    def has_one_filter(self) -> bool:
        """Whether it is a fully connected layer by another name."""
        is_one_matrix = self.weights.is_constant and math.prod(self.weights.shape[:-2]) == 1
        return is_one_matrix and self.weights.type != "int16" and not self.adjoint_lhs

    def takes_weights(self) -> bool:
        return self.weights.type in (self.input.type, "int8")

    def sizes(self) -> tuple[int, int, int]:
        """The rows, the depth and the columns of one product."""
        rows, depth = self.input.shape[-2:]
        return (*((depth, rows) if self.adjoint_lhs else (rows, depth)), self.weights.shape[self.channel_axis])

    @valid_only_if
    def shapes_agree(self) -> bool:
        """Both operands are matrices of the same depth, in batches that broadcast."""
        batches = zip(self.input.shape[-3::-1], self.weights.shape[-3::-1], strict=False)
        broadcasts = all(left == right or 1 in (left, right) for left, right in batches)
        depth = self.weights.shape[-1 if self.adjoint_rhs else -2]
        return len(self.input.shape) >= 2 and self.sizes()[1] == depth and broadcasts

    @supported_only_if
    def quantization_is_simple(self) -> bool:
        """A hybrid product has at most 256 matrices in its result, unless the right operand is one matrix and there is
        no adj_x. In an integer product the right operand has one scale."""
        if self.variant == "hybrid":
            return self.has_one_filter or self.products <= _MOST_SEPARATE_PRODUCTS
        return not self.is_quantized or len(self.weight_scales) == 1

    @property
    def products(self) -> int:
        return math.prod(self.output_shapes()[0][:-2])

    def output_shapes(self) -> list[Shape]:
        rows, _, columns = self.sizes()
        return [(*np.broadcast_shapes(self.input.shape[:-2], self.weights.shape[:-2]), rows, columns)]

    def lower(self, context: Context) -> Iterator[Lowered]:
        """Each constant matrix becomes a dense layer of its own, whose weights the tuned kernels can pack."""
        rows, depth, columns = self.sizes()
        is_worthwhile = self.products <= _MOST_SEPARATE_PRODUCTS and depth * columns >= _SMALLEST_SEPARATE_MATRIX
        is_dense = self.weights.is_constant and self.weights.type != "int16" and is_worthwhile
        if self.has_one_filter or not (is_dense or self.variant == "hybrid"):
            yield from super().lower(context)
            return
        matrices = self.weights.value.reshape(-1, *self.weights.shape[-2:])
        for index, (left, right) in enumerate(self.starts().tolist()):
            input = Tensor(f"{self.input.name} {index}", self.input.type, (rows, depth), self.input.quantization)
            output = Tensor(f"{self.output.name} {index}", self.output.type, (rows, columns), self.output.quantization)
            weights = constant(self.weights.name, matrices[right // (depth * columns)], self.weights.quantization)
            yield strided_copy(self.input, View(input.shape, self.input_steps, left), input, context)
            yield from replace(self, inputs=(input, weights), outputs=(output,), adjoint_lhs=False).lower(context)
            yield Copy(output, self.output, target_offset=index * output.bytes)

    def starts(self) -> Array:
        """For each product, the elements at which its left and its right matrix start."""
        starts = [np.arange(0, t.count, math.prod(t.shape[-2:])).reshape(t.shape[:-2]) for t in self.inputs]
        return np.stack(np.broadcast_arrays(*starts), axis=-1).reshape(-1, 2)

    @property
    def input_steps(self) -> tuple[int, int]:
        """The elements from one row of a left matrix to the next, and along its depth."""
        rows, depth, _ = self.sizes()
        return (1, rows) if self.adjoint_lhs else (depth, 1)

    def problem(self, context: Context) -> Contraction:
        if self.has_one_filter:
            weights = self.known_weights
            return self.pointwise(weights if self.adjoint_rhs else weights.swapaxes(-1, -2), context)
        rows, depth, columns = self.sizes()
        matrices = Matrices(rows, self.starts(), self.input_steps, (depth, 1) if self.adjoint_rhs else (1, columns))
        all_rows = self.output.count // columns
        geometry = Geometry(1, Axis(all_rows, all_rows), Axis(1, 1), depth, columns)
        one_matrix = np.zeros((columns, 1, 1, depth), self.weights.dtype)
        return replace(self.contraction(geometry, one_matrix, context), weight_tensor=self.weights, matrices=matrices)
