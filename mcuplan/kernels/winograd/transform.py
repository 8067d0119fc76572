"""The arithmetic of F(2,3), which computes two neighbouring outputs of a filter of three taps with four products.

For inputs d0 to d3 and weights g0 to g2, the products and the outputs are:

    m0 = (d0 - d2) * 2 g0                2 y0 = m0 + m1 + m2
    m1 = (d1 + d2) * (g0 + g1 + g2)      2 y1 = m1 - m2 - m3
    m2 = (d2 - d1) * (g0 - g1 + g2)
    m3 = (d1 - d3) * 2 g2

The usual form halves the weights' sums. Doubling the outputs instead keeps every number an integer. The same along
both axes is F(2x2, 3x3), whose outputs are four times too large.
"""

from dataclasses import dataclass

import numpy as np

from mcuplan.integers import ceil_div
from mcuplan.ir.graph import Array
from mcuplan.ir.problems import Axis

_WEIGHT_FACTORS = np.array([[2, 0, 0], [1, 1, 1], [1, -1, 1], [0, 0, 2]])


@dataclass(frozen=True)
class AxisTransform:
    """How a tile covers one axis. The taps are cut into *spans*, whose products are all added to the same sums.

    Under F(2,3) a span is three taps, and has four products. Otherwise it is one tap with its one product.
    """

    axis: Axis
    is_minimal: bool

    @staticmethod
    def can_be_minimal(axis: Axis) -> bool:
        """Whether F(2,3) applies and saves multiplications, which it does not for 1, 2 or 4 taps."""
        return axis.stride == axis.dilation == 1 < axis.output and 4 * ceil_div(axis.taps, 3) < 2 * axis.taps

    @property
    def outputs(self) -> int:
        return 2 if self.is_minimal else 1

    @property
    def products(self) -> int:
        return 4 if self.is_minimal else 1

    @property
    def spans(self) -> int:
        return ceil_div(self.axis.taps, 3) if self.is_minimal else self.axis.taps

    @property
    def span_step(self) -> int:
        """The inputs from the start of one span to that of the next."""
        return 3 if self.is_minimal else self.axis.dilation

    @property
    def tiles(self) -> int:
        return ceil_div(self.axis.output, self.outputs)

    @property
    def weight_factors(self) -> Array:
        """How often each tap's weight counts in each transformed weight, as [product, span, tap]."""
        of_one_span = _WEIGHT_FACTORS if self.is_minimal else np.ones((1, 1), int)
        by_span = np.einsum("pt,su->psut", of_one_span, np.eye(self.spans, dtype=int))
        return np.asarray(by_span.reshape(self.products, self.spans, -1)[..., : self.axis.taps])


def transformed_weights(weights: Array, y: AxisTransform, x: AxisTransform) -> Array:
    """Turns weights [channel, y, x, input] into [channel, x product, y product, y span, x span, input].

    Each is a sum of at most nine weights of nine bits, so it fits 16 bits.
    """
    return np.asarray(np.einsum("psy,qtx,cyxi->cqpsti", y.weight_factors, x.weight_factors, weights, optimize=True))
