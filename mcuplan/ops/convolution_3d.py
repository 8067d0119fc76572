"""CONV_3D, over [batch, depth, height, width, channels]. Its rows are the planes along the depth."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict

import numpy as np

from mcuplan.integers import ceil_div
from mcuplan.ir.arguments import Argument, Code, Field, FirstRow, Read, RingRows, RowCount, Struct, Window, Write
from mcuplan.ir.candidate import Candidate, Context
from mcuplan.ir.cost import Cost
from mcuplan.ir.graph import OMITTED, Shape
from mcuplan.ir.problems import Axis
from mcuplan.ops.quantized import Fused
from mcuplan.ops.registry import register, supported_only_if, valid_only_if
from mcuplan.ops.windows import Padding


@register("CONV_3D", types=["float32"])
class Convolution3d(Fused):
    """The operands are the input, weights of [depth, height, width, input channels, output channels], and a bias."""

    padding: Padding = Padding.SAME
    stride_d: int = 0
    stride_h: int = 0
    stride_w: int = 0
    dilation_d_factor: int = 1
    dilation_h_factor: int = 1
    dilation_w_factor: int = 1

    required_inputs = 2
    optional_inputs = 1

    @property
    def strides(self) -> Shape:
        return self.stride_d, self.stride_h, self.stride_w

    @property
    def dilations(self) -> Shape:
        return self.dilation_d_factor, self.dilation_h_factor, self.dilation_w_factor

    @valid_only_if
    def operands_agree(self) -> bool:
        """The input and the weights have five axes and agree on the input channels, a bias has one value for each
        output channel, and strides and dilations are positive."""
        input, weights, bias = self.inputs
        if not len(input.shape) == len(weights.shape) == 5 or min(*self.strides, *self.dilations) < 1:
            return False
        return input.shape[4] == weights.shape[3] and (bias is OMITTED or bias.count == weights.shape[4])

    @supported_only_if
    def is_float_and_not_empty(self) -> bool:
        """The weights, the bias and the output are float32. The weights, and the input but for its batch, are not
        empty."""
        is_float = all(tensor.type == "float32" for tensor in (*self.inputs, self.output))
        return is_float and all(self.inputs[1].shape) and all(self.input.shape[1:])

    @supported_only_if
    def window_is_in_reach(self) -> bool:
        """Strides, dilations and the dilated window are below 2^24."""
        return all(max(axis.stride, axis.dilation, axis.extent) < 2**24 for axis in self.axes())

    def axes(self) -> list[Axis]:
        axes = []
        sizes = zip(self.input.shape[1:4], self.inputs[1].shape[:3], self.strides, self.dilations, strict=True)
        for size, taps, stride, dilation in sizes:
            extent = (taps - 1) * dilation + 1
            positions = size if self.padding is Padding.SAME else max(size - extent + 1, 0)
            output = ceil_div(positions, stride)
            overhang = max((output - 1) * stride + extent - size, 0)
            axes.append(Axis(size, output, taps, stride, dilation, overhang // 2))
        return axes

    def output_shapes(self) -> Sequence[Shape]:
        return [(self.input.shape[0], *(axis.output for axis in self.axes()), self.inputs[1].shape[4])]

    def lower(self, context: Context) -> Iterator[Candidate]:
        input, weights, bias = self.inputs
        axes, (low, high) = self.axes(), self.output_range
        depth = axes[0]
        starts = np.arange(depth.output) * depth.stride - depth.padding
        window = Window(depth.input, starts.clip(0, depth.input), (starts + depth.extent).clip(0, depth.input))
        fields: dict[str, Field] = {
            name: Struct(Code("window.axis"), asdict(axis)) for name, axis in zip("zyx", axes, strict=True)
        }
        fields |= {"input_channels": weights.shape[3], "output_channels": weights.shape[4]}
        fields |= {"ring_rows": RingRows(input), "low": low, "high": high}
        arguments: dict[str, Argument] = {
            "input": Read(input, window),
            "weights": Read(weights),
            "bias": Read(bias),
            "output": Write(self.output, "rows"),
            "first": FirstRow(),
            "rows": RowCount(),
            "layer": Struct(Code("convolution_3d.conv_3d_layer"), fields),
        }
        multiplies = self.output.count * weights.count // weights.shape[4]
        sums = multiplies // weights.shape[3]  # One for each tap and output channel of each voxel.
        taps, voxels = sums // weights.shape[4], self.output.count // weights.shape[4]
        lines = taps // weights.shape[2]  # Each line of a window checks its bounds, and finds its inputs.
        planes = lines // weights.shape[1]
        per_voxel = 80 + 25 * weights.shape[4]  # Each channel is cleared, and gets its bias and its limits.
        instructions = 5 * multiplies + 10 * sums + 24 * taps + 30 * lines + 30 * planes + per_voxel * voxels
        floats = 2 * multiplies + 3 * self.output.count
        cost = Cost(work={"instruction": instructions, "float_operation": floats}, code_bytes=500)
        yield Candidate(
            Code("convolution_3d.conv_3d"),
            arguments,
            depth.output,
            batch=input.shape[0],
            multiplies=multiplies,
            cost=cost,
        )
