"""How a filter or a pooling window slides over an image."""

from dataclasses import dataclass

import numpy as np

from mcuplan.integers import ceil_div
from mcuplan.ir.arguments import Code, RingRows, Struct, Window
from mcuplan.ir.graph import Tensor


@dataclass(frozen=True)
class Axis:
    """A filter sliding along one axis: tap k of output i reads input i * stride + k * dilation - padding."""

    input: int
    output: int
    taps: int = 1
    stride: int = 1
    dilation: int = 1
    padding: int = 0

    @property
    def extent(self) -> int:
        return (self.taps - 1) * self.dilation + 1

    @property
    def is_identity(self) -> bool:
        return self.taps == self.stride == 1 and self.padding == 0 and self.input == self.output

    @property
    def is_padded(self) -> bool:
        return self.padding > 0 or (self.output - 1) * self.stride + self.extent > self.input

    @property
    def unpadded(self) -> range:
        """The outputs whose taps all lie inside the input."""
        stop = (self.input + self.padding - self.extent) // self.stride + 1
        return range(ceil_div(self.padding, self.stride), min(stop, self.output))


@dataclass(frozen=True)
class Geometry:
    """A filter sliding over NHWC images. Rows lie along `y`; a time series is one pixel wide, whatever its layout.

    Padding may be of any size, so a window can lie wholly outside the input.
    """

    batch: int
    y: Axis
    x: Axis
    input_channels: int
    output_channels: int
    is_excerpt: bool = False
    """It is some rows of a longer signal, and takes the same kernels. So it is no dense layer and no global pool."""

    @property
    def is_pointwise(self) -> bool:
        return self.y.is_identity and self.x.is_identity

    @property
    def is_one_vector(self) -> bool:
        """Whether each image is a single pixel under a 1x1 filter, as in a dense layer with one row."""
        return self.is_pointwise and self.y.output == self.x.output == 1

    @property
    def is_padded(self) -> bool:
        return self.y.is_padded or self.x.is_padded

    @property
    def taps(self) -> int:
        return self.y.taps * self.x.taps

    @property
    def pixels(self) -> int:
        """Of the output, over the whole batch."""
        return self.batch * self.y.output * self.x.output

    def window(self) -> Window:
        top = np.arange(self.y.output) * self.y.stride - self.y.padding
        return Window(self.y.input, top.clip(0, self.y.input), (top + self.y.extent).clip(0, self.y.input))

    def transposed_window(self) -> Window:
        """For a transposed convolution, where tap k of input i adds to output i * stride + k - padding."""
        y, padded = self.y, np.arange(self.y.output) + self.y.padding
        first, stop = (padded - y.taps) // y.stride + 1, padded // y.stride + 1
        return Window(y.input, first.clip(0, y.input), stop.clip(0, y.input))

    def struct(self, input: Tensor) -> Struct:
        """The C `geometry` of templates/kernels/window.c.j2."""
        names = ("input", "output", "taps", "stride", "dilation", "padding")
        y, x = (Struct(Code("window.axis"), {n: getattr(axis, n) for n in names}) for axis in (self.y, self.x))
        channels = {"input_channels": self.input_channels, "output_channels": self.output_channels}
        return Struct(Code("window.geometry"), {"y": y, "x": x, **channels, "ring_rows": RingRows(input)})
