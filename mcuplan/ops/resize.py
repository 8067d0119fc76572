"""Image resizing. Where each output pixel samples the input is worked out here, as the references round it."""

from collections.abc import Iterator, Sequence

import numpy as np

from mcuplan.ir.arguments import Code
from mcuplan.ir.candidate import Candidate, Context
from mcuplan.ir.graph import Array, Shape
from mcuplan.ir.problems.resizing import ONE, Interpolation, Resampling
from mcuplan.ops.movement import TYPES, Movement, copying_cost, fixed_run, integers
from mcuplan.ops.registry import register, supported_only_if, valid_only_if


class Resize(Movement):
    align_corners: bool = False
    half_pixel_centers: bool = False

    required_inputs = 2

    @valid_only_if
    def resizes_an_image(self) -> bool:
        """The input has rank 4, and its height and width and the two new ones are positive."""
        sizes = integers(self.inputs[1])
        return len(self.input.shape) == 4 and len(sizes) == 2 and min(*sizes, *self.input.shape[1:3]) > 0

    @supported_only_if
    def tables_are_small(self) -> bool:
        """The new height and width are below 2^20."""
        return max(integers(self.inputs[1])) < 2**20

    def output_shapes(self) -> Sequence[Shape]:
        return [(self.input.shape[0], *integers(self.inputs[1]), self.input.shape[3])]

    def axes(self) -> list[tuple[int, int]]:
        """The old and new height, then the old and new width.

        An image of height 1, such as a time series, is treated as one of width 1, so that it has rows to stream.
        """
        axes = list(zip(self.input.shape[1:3], self.output_shapes()[0][1:3], strict=True))
        return axes[::-1] if axes[0] == (1, 1) else axes

    def ratio(self, old: int, new: int) -> tuple[int, int]:
        return (old - 1, new - 1) if self.align_corners and new > 1 else (old, new)

    def centres(self, old: int, new: int) -> Array:
        """Where the output pixels lie in the input, in float32."""
        numerator, denominator = np.array(self.ratio(old, new), np.float32)
        centres: Array = (np.arange(new, dtype=np.float32) + 0.5 * self.half_pixel_centers) * (numerator / denominator)
        return centres

    @property
    def input_size(self) -> tuple[int, int]:
        (height, _), (width, _) = self.axes()
        return height, width


@register("RESIZE_NEAREST_NEIGHBOR", types=TYPES)
class ResizeNearest(Resize):
    def sources(self, old: int, new: int) -> Array:
        nearest = np.floor(self.centres(old, new).astype(np.float64) + 0.5 * self.align_corners)
        sources: Array = nearest.clip(0, old - 1).astype(np.int32)
        return sources

    def evaluate(self) -> Sequence[Array]:
        y, x = map(self.sources, self.input.shape[1:3], self.output_shapes()[0][1:3])
        return [self.input.value[:, y][:, :, x]]

    def lower(self, context: Context) -> Iterator[Candidate]:
        rows, columns = (self.sources(*axis)[:, np.newaxis] for axis in self.axes())
        pixel = self.input.shape[3] * self.input.dtype.itemsize
        yield Candidate(
            Code("resize.nearest", run=fixed_run(pixel)),
            Resampling(self.input, self.output, self.input_size, rows, columns).arguments(pixel),
            len(rows),
            batch=self.input.shape[0],
            cost=copying_cost(self.output.bytes, pixel, each="resized pixel"),
        )


@register("RESIZE_BILINEAR", types=["float32", "int8", "int16", "uint8"])
class ResizeBilinear(Resize):
    @valid_only_if
    def has_one_alignment(self) -> bool:
        """Corners and half-pixel centres are not both aligned."""
        return not (self.align_corners and self.half_pixel_centers)

    @property
    def is_fixed_point(self) -> bool:
        return self.variant in ("int8", "int16")

    def samples(self, old: int, new: int) -> tuple[Array, Array]:
        """For each output index, the two input indices around it, and the share of the second."""
        if self.is_fixed_point:
            numerator, denominator = self.ratio(old, new)
            step = (ONE * numerator + denominator // 2) // denominator
            places = (np.arange(new) * step + (step // 2 - ONE // 2) * self.half_pixel_centers) / ONE
        else:
            places = self.centres(old, new) - 0.5 * self.half_pixel_centers
        pairs = np.stack([np.floor(places), np.ceil(places)], axis=1).clip(0, old - 1)
        shares = places - pairs[:, 0]
        if self.is_fixed_point:  # Between equal pixels any share gives the same sum, and 0 cannot overflow.
            shares = (shares * ONE * (pairs[:, 1] - pairs[:, 0])).astype(np.int16)
        return pairs.astype(np.int32), shares

    def fold(self) -> None:
        """Never folded, so that the interpolation is written only once, in the kernel."""

    def lower(self, context: Context) -> Iterator[Interpolation]:
        (rows, row_shares), (columns, column_shares) = (self.samples(*axis) for axis in self.axes())
        shares = np.concatenate([row_shares, column_shares])
        yield Interpolation(self.input, self.output, self.input_size, rows, columns, shares)
