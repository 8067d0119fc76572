"""Convolutions: plain, grouped, depthwise and transposed."""

from dataclasses import replace

from mcuplan.errors import InvalidModelError
from mcuplan.ir.candidate import Context
from mcuplan.ir.graph import Shape, Tensor
from mcuplan.ir.problems import Axis, Contraction
from mcuplan.ops.movement import given_shape, integers
from mcuplan.ops.registry import register, supported_only_if, valid_only_if
from mcuplan.ops.weighted import Weighted
from mcuplan.ops.windows import Windowed, simplified


class Convolution(Weighted, Windowed):
    @property
    def taps(self) -> Shape:
        return self.weights.shape[1:-1]

    @property
    def channels(self) -> int:
        return self.weights.shape[self.channel_axis]

    @property
    def neutral_value(self) -> float | None:
        return self.input.zero_point if self.is_quantized else 0

    @valid_only_if
    def int16_is_symmetric(self) -> bool:
        """An int16 input and output have zero point 0."""
        return self.variant != "int16" or self.input.zero_point == self.output.zero_point == 0

    @supported_only_if
    def input_has_pixels(self) -> bool:
        """The input's height, width and depth are not 0."""
        return 0 not in self.input.shape[1:]

    def problem(self, context: Context) -> Contraction:
        geometry, (rows, columns) = simplified(self.geometry())
        weights = self.known_weights[:, rows, columns]
        if not self.weights.is_constant and weights.size < self.weights.count:
            geometry, weights = self.geometry(), self.known_weights  # Taps cannot be cut out of a tensor in RAM.
        weights = weights.reshape(-1, geometry.y.taps, geometry.x.taps, self.weights.shape[3])
        return self.contraction(geometry, weights[0] if self.channel_axis else weights, context)


@register("CONV_2D", types=["float32", "int8", "int16", "uint8", "hybrid"])
class Conv2D(Convolution):
    @property
    def groups(self) -> int:
        return self.input.shape[3] // self.weights.shape[3]

    @property
    def quantizes_asymmetrically(self) -> bool:
        return self.groups > 1 or len(set(self.weight_scales)) > 1

    @property
    def dequantizes_stepwise(self) -> bool:
        return self.quantizes_asymmetrically

    @valid_only_if
    def groups_are_even(self) -> bool:
        """The filter's depth divides the input's, and the groups that this makes divide the output channels."""
        return self.input.shape[3] % self.weights.shape[3] == 0 and self.channels % self.groups == 0


@register("DEPTHWISE_CONV_2D", types=["float32", "int8", "int16", "uint8", "hybrid"])
class DepthwiseConv2D(Convolution):
    @property
    def channel_axis(self) -> int:
        return len(self.weights.shape) - 1

    @valid_only_if
    def filter_fits(self) -> bool:
        """The filter is [1, height, width, a multiple of the input's depth]."""
        return self.weights.shape[0] == 1 and self.channels % self.input.shape[3] == 0


@register("TRANSPOSE_CONV", types=["float32", "int8", "int16", "uint8", "hybrid"])
class TransposeConv(Convolution):
    required_inputs = 3

    @property
    def input(self) -> Tensor:
        return self.inputs[2]

    @property
    def bias(self) -> Tensor:
        return self.inputs[3]

    @property
    def neutral_value(self) -> None:
        return None

    @property
    def dequantizes_stepwise(self) -> bool:
        return True

    @property
    def requested_shape(self) -> Shape:
        shape = given_shape(self.inputs[0], self.output) if len(self.output.shape) == 4 else integers(self.inputs[0])
        if len(shape) != 4:
            raise InvalidModelError(f"its output shape {list(shape)} does not have four sizes")
        return shape

    def axes(self) -> tuple[Axis, Axis]:
        """Its padding is that of the convolution from the output to the input."""
        _, height, width, _ = self.requested_shape
        y, x = self.slide(height, self.taps[0], self.stride_h), self.slide(width, self.taps[1], self.stride_w)
        return replace(y, input=self.input.shape[1], output=height), replace(x, input=self.input.shape[2], output=width)

    @valid_only_if
    def shapes_agree(self) -> bool:
        """The filter has the input's depth; the output shape has the input's batch, the filter's channels and no
        negative size."""
        batch, height, width, channels = self.requested_shape
        expected = self.input.shape[0], self.channels, self.input.shape[3]
        return (batch, channels, self.weights.shape[3]) == expected and min(height, width) >= 0

    def takes_bias(self) -> bool:
        return super().takes_bias() or self.variant == self.bias.type == "int16"

    def problem(self, context: Context) -> Contraction:
        return replace(super().problem(context), is_transposed=True)
