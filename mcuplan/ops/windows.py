"""What convolutions and pools share: a window that slides over NHWC images."""

from dataclasses import replace
from enum import IntEnum

from mcuplan.integers import ceil_div
from mcuplan.ir.graph import Operator, Shape
from mcuplan.ir.problems import Axis, Geometry
from mcuplan.ops.registry import supported_only_if, valid_only_if

Pair = tuple[int, int]


class Padding(IntEnum):
    SAME = 0
    VALID = 1


class Windowed(Operator):
    padding: Padding = Padding.SAME
    stride_h: int = 0
    stride_w: int = 0
    dilation_h_factor: int = 1
    dilation_w_factor: int = 1
    extra_padding: tuple[Pair, Pair] = ((0, 0), (0, 0))
    """((top, bottom), (left, right)) of `neutral_value` around the input, before `padding` applies. Set by passes."""
    is_excerpt: bool = False
    """It means the same as in `Geometry`, and `--hop` sets it."""

    @property
    def taps(self) -> Shape:
        """The window's height and width."""
        raise NotImplementedError

    @property
    def channels(self) -> int:
        """The number of channels in the output."""
        return self.input.shape[3]

    @property
    def neutral_value(self) -> float | None:
        """The stored input value that counts for nothing, if there is one."""
        return None

    @valid_only_if
    def input_is_an_image(self) -> bool:
        """The input has four axes."""
        return len(self.input.shape) == 4

    @valid_only_if
    def window_moves(self) -> bool:
        """The window has a height and a width, and they, the strides and the dilations are positive."""
        steps = self.stride_h, self.stride_w, self.dilation_h_factor, self.dilation_w_factor
        return len(self.taps) == 2 and min(*self.taps, *steps) > 0

    @supported_only_if
    def window_is_in_reach(self) -> bool:
        """Strides, and the height and width of the input, the output and the dilated window, are below 2^24."""
        return all(max(axis.stride, axis.input, axis.output, axis.extent, axis.padding) < 2**24 for axis in self.axes())

    def slide(self, size: int, taps: int, stride: int, dilation: int = 1, extra: Pair = (0, 0)) -> Axis:
        padded, extent = size + sum(extra), (taps - 1) * dilation + 1
        positions = padded if self.padding is Padding.SAME else max(padded - extent + 1, 0)
        output = ceil_div(positions, stride)
        overhang = max((output - 1) * stride + extent - padded, 0)
        return Axis(size, output, taps, stride, dilation if taps > 1 else 1, extra[0] + overhang // 2)

    def axes(self) -> tuple[Axis, Axis]:
        _, height, width, _ = self.input.shape
        return (
            self.slide(height, self.taps[0], self.stride_h, self.dilation_h_factor, self.extra_padding[0]),
            self.slide(width, self.taps[1], self.stride_w, self.dilation_w_factor, self.extra_padding[1]),
        )

    def geometry(self) -> Geometry:
        return Geometry(self.input.shape[0], *self.axes(), self.input.shape[3], self.channels, self.is_excerpt)

    def output_shapes(self) -> list[Shape]:
        y, x = self.axes()
        return [(self.input.shape[0], y.output, x.output, self.channels)]


def simplified(geometry: Geometry) -> tuple[Geometry, list[slice]]:
    """Drops the taps that can only meet padding on an axis one pixel long, and swaps y and x if that leaves a time
    series along x, so that it has rows to stream.

    Also returns the taps that are left, along the original y and x.
    """
    axes, kept = [], []
    for axis in geometry.y, geometry.x:
        tap, between = divmod(axis.padding, axis.dilation)
        is_flat = axis.input == axis.output == 1 and not between and tap < axis.taps
        axes.append(Axis(1, 1) if is_flat else axis)
        kept.append(slice(tap, tap + 1) if is_flat else slice(None))
    y, x = reversed(axes) if axes[0] == Axis(1, 1) else axes
    return replace(geometry, y=y, x=x), kept
