"""Sums of products: convolutions and matrix products of every kind, in every type."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from mcuplan.ir.arguments import Read, Window, Write
from mcuplan.ir.candidate import KernelProblem
from mcuplan.ir.graph import Array, Tensor
from mcuplan.ir.problems.geometry import Axis, Geometry
from mcuplan.ir.problems.requantization import Requantization
from mcuplan.ir.problems.stages import Dequantization, OutputStage


@dataclass(frozen=True, eq=False)
class Matrices:
    """Where the operands of a batch of matrix products lie, in elements. Each product has its own weights."""

    rows: int
    """The rows of one product."""
    starts: Array
    """For each product, where its inputs and its weights start: [product, 2]."""
    input_steps: tuple[int, int]
    """To the next row, and along the depth."""
    weight_steps: tuple[int, int]
    """To the next output channel, and along the depth."""


@dataclass(frozen=True, eq=False)
class Contraction(KernelProblem):
    """output = stage(bias + the sum of (weight - its zero point) * (input - its zero point)), over the taps that lie
    inside the image.

    A fully connected layer is a pointwise convolution of an image one pixel wide. Weights may include -128. An int32
    sum wraps, as the references' does.

    | input   | weights | sum            | stage                                  |
    |---------|---------|----------------|----------------------------------------|
    | int8    | int8    | int32          | Requantization or DoubleRequantization |
    | uint8   | uint8   | int32          | the same                               |
    | int16   | int8    | int64 or int32 | the same                               |
    | int8    | int8    | int32          | Dequantization, with a float32 bias    |
    | float32 | float32 | float32        | Clamp                                  |

    Any of them may also end in RawSums. A product of two int16 activations has int16 weights.
    """

    input: Tensor
    output: Tensor
    geometry: Geometry
    weights: Array
    """[output channel, y, x, input channel of its group]. Depthwise: [y, x, output channel], where channel c reads
    input channel c // (output_channels // input_channels)."""
    bias: Array
    """One for each output channel, in the type of the sum; or float32 before a Dequantization."""
    stage: OutputStage
    first_channel: int = 0
    """Where the problem's channels start in each pixel of `output`, once it is restricted to some of them."""
    weight_zero_point: int = 0
    is_transposed: bool = False
    """Tap k of input i adds to output i * stride + k - padding."""
    weight_tensor: Tensor | None = None
    """If there is one, the weights are read from it at run time, and `weights` has only their shape and type."""
    bias_tensor: Tensor | None = None
    """The same for the bias."""
    matrices: Matrices | None = None
    """For a batch of matrix products. It is a pointwise layer with a `weight_tensor`, whose rows count on through the
    batch."""

    @property
    def is_constant(self) -> bool:
        """Whether the values in `weights` and `bias` are the real ones, so that a kernel can pack them."""
        return self.weight_tensor is None and self.bias_tensor is None

    @property
    def is_ordinary(self) -> bool:
        """Whether a constant filter of one group, or a depthwise one, slides forward over the input."""
        return self.is_constant and not self.is_transposed and (self.is_depthwise or self.groups == 1)

    @property
    def is_int8(self) -> bool:
        """Whether int8 inputs and constant, symmetric int8 weights of one group or a depthwise filter give int8
        outputs, through a constant int32 bias and a `Requantization`. It is never transposed."""
        is_symmetric_int8 = self.input.type == "int8" and not self.weight_zero_point
        return self.is_ordinary and is_symmetric_int8 and isinstance(self.stage, Requantization)

    @property
    def variant(self) -> str:
        """The key by which a microkernel says what it takes: "int8" if `is_int8`, "hybrid", or else the input's type.

        Int8 inputs with any other weights or output stage are "other int8".
        """
        if isinstance(self.stage, Dequantization):
            return "hybrid"
        return "other int8" if self.input.type == "int8" and not self.is_int8 else self.input.type

    @property
    def zero_point_varies(self) -> bool:
        """Whether the input's zero point is only known at run time."""
        return isinstance(self.stage, Dequantization) and self.stage.is_asymmetric

    @cached_property
    def simplified(self) -> Self:
        """The same sums as the simplest kind of filter, so that each kind needs only one set of kernels.

        One group for each input channel is depthwise, a depthwise filter of one input channel is an ordinary one, and
        an ordinary one whose only window is the whole image is a dense layer.
        """
        geometry, weights = self.geometry, self.weights
        if not self.is_constant or self.is_transposed:
            return self
        if not self.is_depthwise and self.depth == 1 < self.groups:
            return replace(self, weights=np.moveaxis(weights[..., 0], 0, -1))
        if self.is_depthwise and geometry.input_channels == 1:
            return replace(self, weights=np.moveaxis(weights, -1, 0)[..., np.newaxis]).simplified
        covers = all(a.output == 1 and a.taps == a.input and not a.is_padded for a in (geometry.y, geometry.x))
        if self.groups > 1 or geometry.is_one_vector or geometry.is_excerpt or not covers:
            return self
        weights = weights.reshape(geometry.output_channels, 1, 1, -1)
        geometry = replace(geometry, y=Axis(1, 1), x=Axis(1, 1), input_channels=weights.shape[3])
        return replace(self, geometry=geometry, weights=weights)

    @property
    def requantization(self) -> Requantization:
        """The stage, where a kernel has made sure that it is of this kind."""
        assert isinstance(self.stage, Requantization)
        return self.stage

    @property
    def is_depthwise(self) -> bool:
        return self.weights.ndim == 3

    @property
    def depth(self) -> int:
        """The input channels that one output channel reads."""
        return 1 if self.is_depthwise else int(self.weights.shape[3])

    @property
    def groups(self) -> int:
        return self.geometry.input_channels // self.depth

    @property
    def weights_by_channel(self) -> Array:
        """[output channel, tap]. Taps run over y, x and then, unless it is depthwise, the input channel."""
        weights = np.moveaxis(self.weights, -1, 0) if self.is_depthwise else self.weights
        return weights.reshape(len(weights), -1)

    @property
    def centred_weights(self) -> Array:
        """`weights_by_channel` less their zero point, as int64. Only for integer weights."""
        return self.weights_by_channel.astype(np.int64) - self.weight_zero_point

    @property
    def folded_bias(self) -> Array:
        """The int64 bias for a kernel that multiplies the inputs as they are stored, and pads with their zero point."""
        return np.asarray(self.bias - self.input.zero_point * self.centred_weights.sum(axis=1))

    @property
    def sum_type(self) -> str:
        return "int32" if isinstance(self.stage, Dequantization) else self.bias.dtype.name

    @cached_property
    def largest_sums(self) -> Array:
        """For each channel of a constant integer filter, the int64 size that no input can take its sum beyond."""
        weights, limits = self.centred_weights, np.iinfo(self.input.dtype)
        low, high = limits.min - self.input.zero_point, limits.max - self.input.zero_point
        positive, negative = weights.clip(min=0).sum(axis=1), weights.clip(max=0).sum(axis=1)
        ends = self.bias + positive * high + negative * low, self.bias + positive * low + negative * high
        return np.asarray(np.abs(ends).max(axis=0))

    @cached_property
    def product_bound(self) -> int:
        """A size that no integer sum exceeds until its bias is added, with or without the input's zero point."""
        if self.weight_tensor is not None:
            largest_total = self.weights.size // self.geometry.output_channels << self.weights.itemsize * 8
        else:
            largest_total = int(np.abs(self.centred_weights).sum(axis=1).max())
        return largest_total * (int(np.iinfo(self.input.dtype).max) + 1 + abs(self.input.zero_point))

    @property
    def products_fit_int32(self) -> bool:
        return self.product_bound < 2**31

    @property
    def multiplies(self) -> int:
        geometry = self.geometry
        positions = geometry.batch * geometry.y.input * geometry.x.input if self.is_transposed else geometry.pixels
        return positions * self.weights.size

    @property
    def pixel_pitch(self) -> int:
        """The elements from one output pixel to the next, which exceed the channels if the problem is restricted."""
        return self.output.count // self.geometry.pixels

    @property
    def window(self) -> Window:
        return self.geometry.transposed_window() if self.is_transposed else self.geometry.window()

    @property
    def write(self) -> Write:
        return Write(self.output, "rows", self.first_channel)

    @property
    def read_range(self) -> Read:
        """A `const float *` to the range of the call's image, for a `Dequantization`."""
        assert isinstance(self.stage, Dequantization)
        rows = self.geometry.y.output
        each_image = Window(1, np.zeros(rows, int), np.ones(rows, int))
        return Read(self.stage.input_ranges, each_image if self.geometry.batch > 1 else "whole")

    @property
    def divisible_channels(self) -> int:
        is_divisible = self.is_constant and not self.is_depthwise and self.groups == 1
        return self.geometry.output_channels if is_divisible else 0

    def of_channels(self, channels: range) -> Self:
        kept = slice(channels.start, channels.stop)
        return replace(
            self,
            geometry=replace(self.geometry, output_channels=len(channels)),
            weights=self.weights[kept],
            bias=self.bias[kept],
            stage=self.stage.of_channels(kept),
            first_channel=self.first_channel + channels.start,
        )

    def __str__(self) -> str:
        type = "hybrid" if isinstance(self.stage, Dequantization) else self.input.type
        kinds = {"depthwise ": self.is_depthwise, "transposed ": self.is_transposed, "grouped ": self.groups > 1}
        return f"{type} {next((kind for kind, holds in kinds.items() if holds), '')}contraction"


@dataclass(frozen=True, eq=False)
class SharedProduct(KernelProblem):
    """An int8 dense layer whose weights must be stored in a form that other layers, with other scales, can read too."""

    contraction: Contraction

    @property
    def divisible_channels(self) -> int:
        return self.contraction.divisible_channels

    def of_channels(self, channels: range) -> Self:
        return replace(self, contraction=self.contraction.of_channels(channels))

    def __str__(self) -> str:
        return "int8 contraction with shared weights"
