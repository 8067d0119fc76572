"""The output stages of a contraction: how the sum of one channel becomes its output."""

from dataclasses import dataclass, replace
from typing import Self

from mcuplan.ir.graph import Array, Tensor
from mcuplan.ir.problems.requantization import Requantization


@dataclass(frozen=True, eq=False)
class RawSums:
    """The output is the sum itself, bias included, in the sum's own type."""

    def of_channels(self, channels: slice | Array) -> Self:
        return self


@dataclass(frozen=True, eq=False)
class Clamp:
    """A float sum is kept between `low` and `high`. NaN stays NaN."""

    low: float
    high: float

    def of_channels(self, channels: slice | Array) -> Self:
        return self


@dataclass(frozen=True, eq=False)
class DoubleRequantization:
    """Multiply the sum by a double, round halves away from zero, add the zero point, and clamp.

    LiteRT's fully connected layers do so. It stands only where no `Requantization` is known to give the same outputs.
    """

    factors: Array
    """One for each output channel."""
    zero_point: int
    low: int
    high: int

    def of_channels(self, channels: slice | Array) -> Self:
        return replace(self, factors=self.factors[channels])


@dataclass(frozen=True, eq=False)
class Dequantization:
    """A hybrid layer's output stage. It clamps int32 sum * (weight scale * input scale) + float bias.

    The int8 input was quantised at run time, each image to its own range, so its tensor has no quantisation.
    """

    weight_scales: Array
    """A float32 for each output channel."""
    input_ranges: Tensor
    """float32 [image, (scale, zero point, 1 / scale)]."""
    is_asymmetric: bool
    """If not, the input's zero point is always 0."""
    low: float
    high: float
    is_stepwise: bool = False
    """The sum is multiplied by the weight scale first and then by the input scale, which rounds differently."""

    def of_channels(self, channels: slice | Array) -> Self:
        return replace(self, weight_scales=self.weight_scales[channels])


OutputStage = Requantization | DoubleRequantization | Clamp | Dequantization | RawSums
