"""What convolutions and matrix products share: their types, and how a sum of products becomes an output."""

from collections.abc import Iterator
from enum import IntEnum

import numpy as np

from mcuplan.ir.candidate import Context, Lowered
from mcuplan.ir.graph import OMITTED, Array, Tensor
from mcuplan.ir.problems import (
    Clamp,
    Contraction,
    Dequantization,
    DoubleRequantization,
    Geometry,
    OutputStage,
    Requantization,
)
from mcuplan.ops.decode import Compressed
from mcuplan.ops.hybrid import quantizing_layers
from mcuplan.ops.quantized import Fused, clamp_range, fixed_point
from mcuplan.ops.registry import supported_only_if, valid_only_if
from mcuplan.ops.scalings import has_one_scale

OPERAND_TYPES = {
    "float32": (["float32"], ["float32"]),
    "hybrid": (["int8", "uint8"], ["float32"]),
    "int8": (["int8"], ["int32"]),
    "int16": (["int8"], ["int32", "int64"]),
    "uint8": (["uint8"], ["int32"]),
}
"""The possible types of the weights and of the bias, by variant."""


class BiasType(IntEnum):
    UNSET = 0
    INT32 = 2
    INT64 = 4


class Weighted(Fused):
    quantized_bias_type: BiasType = BiasType.UNSET

    required_inputs = 2
    optional_inputs = 1

    @property
    def weights(self) -> Tensor:
        return self.inputs[1]

    @property
    def bias(self) -> Tensor:
        return self.inputs[2]

    @property
    def channel_axis(self) -> int:
        """The axis of the weights that has one index per output channel."""
        return 0

    @property
    def variant(self) -> str:
        return "hybrid" if self.input.type == "float32" and "int" in self.weights.type else self.input.type

    @property
    def was_compressed(self) -> bool:
        return isinstance(self.weights, Compressed)

    @property
    def is_quantized(self) -> bool:
        return self.input.type != "float32"

    @property
    def weight_scales(self) -> Array:
        return np.array(self.weights.quantization.scales if self.weights.quantization else ())

    def takes_weights(self) -> bool:
        return self.weights.type in OPERAND_TYPES[self.variant][0]

    def takes_bias(self) -> bool:
        return self.bias is OMITTED or self.bias.type in OPERAND_TYPES[self.variant][1]

    @supported_only_if
    def types_agree(self) -> bool:
        """The output has the input's type. A float32 input takes float32 or int8 weights and a float32 bias. A uint8
        input takes uint8 weights and an int32 bias. An int8 or int16 input takes int8 or int4 weights and an int32
        bias; with int16 the bias may also be int64, or in a transposed convolution int16."""
        return self.output.type == self.input.type and self.takes_weights() and self.takes_bias()

    @supported_only_if
    def weights_are_usable(self) -> bool:
        """The weights have two axes or more and are not empty; if hybrid, they are constant."""
        may_vary = self.variant != "hybrid"
        return len(self.weights.shape) >= 2 and self.weights.count > 0 and (may_vary or self.weights.is_constant)

    @valid_only_if
    def bias_fits(self) -> bool:
        """A bias has one value per output channel."""
        return self.bias is OMITTED or self.bias.count == self.weights.shape[self.channel_axis]

    @valid_only_if
    def activations_are_quantized(self) -> bool:
        """An integer input and output have one scale and zero point each, and the output's scale is not 0."""
        return not self.is_quantized or (
            has_one_scale(self.input) and has_one_scale(self.output) and self.output.scale > 0
        )

    @valid_only_if
    def weights_are_quantized(self) -> bool:
        """Integer weights have one scale and zero point or, if they are signed, a scale per output channel."""
        if self.variant == "float32" or has_one_scale(self.weights):
            return True
        # The runtimes go by the number of scales, whatever axis the file names.
        return self.weights.type != "uint8" and len(self.weight_scales) == self.weights.shape[self.channel_axis] > 1

    @supported_only_if
    def multipliers_are_in_range(self) -> bool:
        """Input scale * weight scale / output scale is below 2^29, or 2^13 for int16."""
        bound = 2**13 if self.variant == "int16" else 2**29
        return not self.is_quantized or self.multipliers.max() < bound

    @property
    def multipliers(self) -> Array:
        return self.input.scale * self.weight_scales / self.output.scale

    @property
    def sum_type(self) -> str:
        if self.variant != "int16":
            return "float32" if self.variant == "float32" else "int32"
        if self.bias is not OMITTED:
            return "int32" if self.bias.type == "int32" else "int64"
        return "int32" if self.quantized_bias_type is BiasType.INT32 else "int64"

    @property
    def weight_zero_point(self) -> int:
        return self.weights.zero_point if self.variant == "uint8" else 0

    @property
    def quantizes_asymmetrically(self) -> bool:
        """Whether a hybrid operator gives its input a zero point."""
        return True

    @property
    def dequantizes_stepwise(self) -> bool:
        return False

    def scales_in_double(self, context: Context) -> bool:
        """Whether the reference multiplies an integer sum by a double, and not by a fixed-point number."""
        return False

    def stage(self, geometry: Geometry, context: Context) -> OutputStage:
        channels = geometry.output_channels
        if self.variant == "float32":
            return Clamp(*self.output_range)
        if self.variant == "hybrid":
            ranges = Tensor(f"range of {self.input.name}", "float32", (geometry.batch, 3))
            scales = np.resize(self.weight_scales, channels).astype(np.float32)
            low, high = self.output_range
            return Dequantization(scales, ranges, self.quantizes_asymmetrically, low, high, self.dequantizes_stepwise)
        reals, zero_point = self.multipliers, self.output.zero_point
        low, high = clamp_range(self.fused_activation_function, self.output)
        in_double, is_wide = self.scales_in_double(context), self.sum_type == "int64"
        if not in_double:
            pairs = [short_fixed_point(real) if is_wide else fixed_point(real) for real in reals]
        else:
            pairs = [] if self.variant == "int16" else [*filter(None, map(fixed_point_like_double, reals))]
            if len(pairs) < len(reals):
                return DoubleRequantization(np.resize(reals, channels), zero_point, low, high)
        multipliers, shifts = np.broadcast_to(np.array(pairs, np.int32), (channels, 2)).T.copy()
        return Requantization(multipliers, shifts, zero_point, low, high, rounds_once=in_double or is_wide)

    @property
    def known_weights(self) -> Array:
        """Their values, or if those are only known at run time, zeros of their shape and type."""
        weights = self.weights
        if not weights.is_constant:
            return np.broadcast_to(np.zeros((), weights.dtype), weights.shape)
        return weights.value.view(np.int8) if self.variant == "hybrid" else weights.value  # Some files say uint8.

    def contraction(self, geometry: Geometry, weights: Array, context: Context) -> Contraction:
        """`weights` are the `known_weights`, laid out as a `Contraction` has them."""
        input, is_hybrid = self.input, self.variant == "hybrid"
        has_values = self.bias is not OMITTED and self.bias.is_constant
        bias = self.bias.value.ravel() if has_values else np.zeros(geometry.output_channels)
        return Contraction(
            Tensor(f"quantised {input.name}", "int8", input.shape) if is_hybrid else input,
            self.output,
            geometry,
            weights,
            bias.astype("float32" if is_hybrid else self.sum_type),
            self.stage(geometry, context),
            weight_zero_point=self.weight_zero_point,
            weight_tensor=None if self.weights.is_constant else self.weights,
            bias_tensor=None if self.bias.is_constant else self.bias,
        )

    def problem(self, context: Context) -> Contraction:
        raise NotImplementedError

    def lower(self, context: Context) -> Iterator[Lowered]:
        problem = self.problem(context)
        if self.variant == "hybrid":
            yield from quantizing_layers(self.input, problem, context.chip)
        yield problem


def short_fixed_point(real: float) -> tuple[int, int]:
    """As `fixed_point`, with the multiplier rounded to its upper 15 bits, as the references do for an int64 sum."""
    multiplier, shift = fixed_point(real)
    return min(multiplier + 0x8000 >> 16, 0x7FFF) << 16, shift


def fixed_point_like_double(real: float) -> tuple[int, int] | None:
    """A (multiplier, shift) which, rounding once, gives the same byte as round(sum * real) does for every int32 sum.

    Both rise with the sum, so they need only agree on either side of each step.
    """
    nearest, shift = fixed_point(real)
    if not nearest:
        return 0, 0
    steps = np.floor(np.arange(-255.5, 256) / real) + np.array([[-1], [0], [1]])
    sums = steps.clip(-(2**31), 2**31 - 1).astype(np.int64)
    scaled = sums * real
    expected = np.trunc(scaled) + np.trunc(2 * (scaled - np.trunc(scaled)))
    for multiplier in nearest, nearest + 1, nearest - 1:
        if 2**30 <= multiplier < 2**31:
            found = (sums * multiplier + (1 << (30 - shift))) >> (31 - shift)
            if np.array_equal(found.clip(-256, 256), expected.clip(-256, 256)):
                return multiplier, shift
    return None
