"""The shape of a product of pixels and a matrix of 8-bit weights, as in a convolution or a fully connected layer."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from mcuplan.backends.arm.assembler.vectors import VECTOR_BYTES
from mcuplan.backends.helium.requantization import VectorRequantization
from mcuplan.kernels.layouts import WeightLayout


class DotStep(NamedTuple):
    """The inputs of a pixel that one dot product takes."""

    first: int
    lanes: int


@dataclass(frozen=True)
class Matrix:
    """All that the code depends on. The number of output channels is an argument, so that more layers share it.

    For each block of channels the weights hold: for each step, a vector of each channel; then for each four channels
    their biases and, unless `is_per_tensor`, their requantisation. A block of 8 that is requantised has its
    even channels first.
    """

    depth: int
    readable: int
    """The inputs from the start of a pixel that may be read."""
    pitch: int
    """The inputs from one pixel to the next. Pixels may overlap."""
    input_type: str
    """For uint8 the weights are uint8 too."""
    output_type: str
    tiles: tuple[int, ...]
    """Their pixels, in falling order. Any number of pixels that the function is given must be a sum of these."""
    block: int
    multiplied: int
    """The channels of a block whose products are made: all, unless the layer has only one or two."""
    is_ragged: bool
    """The last block is not full."""
    requantization: VectorRequantization | None
    """Without one, the outputs are the int32 sums."""
    is_per_tensor: bool
    has_weight_zero_point: bool
    """It is the last argument. That times the sum of a pixel's inputs is taken off its sums."""

    @cached_property
    def steps(self) -> list[DotStep]:
        """Vectors that cover the depth. The last may overlap the one before, and then has zero weights there.

        It is only as wide as it must be, unless the pixels need a pointer each: a widening load needs one of the four
        low odd registers.
        """
        widths = [lanes for lanes in (4, 8, 16) if lanes <= min(VECTOR_BYTES // self.input_bytes, self.readable)]
        steps = [DotStep(first, widths[-1]) for first in range(0, self.depth - widths[-1] + 1, widths[-1])]
        if rest := self.depth % widths[-1]:
            lanes = next(lanes for lanes in widths if lanes >= rest) if self.shares_pointer else widths[-1]
            steps.append(DotStep(min(self.depth - rest, self.readable - lanes), lanes))
        return steps

    @property
    def shares_pointer(self) -> bool:
        """Whether a load reaches from one pixel to the next."""
        return self.pitch <= 127

    @cached_property
    def input_bytes(self) -> int:
        return np.dtype(self.input_type).itemsize

    @property
    def output_bytes(self) -> int:
        return np.dtype(self.output_type).itemsize

    @property
    def sign(self) -> str:
        """As instructions spell it."""
        return "u" if self.input_type == "uint8" else "s"

    @cached_property
    def weight_bytes(self) -> int:
        """Of one block, without the words that follow them."""
        return self.block * sum(step.lanes for step in self.steps)

    @property
    def layout(self) -> WeightLayout | None:
        """None unless a block holds only weights and biases, for channels in their own order."""
        if self.block > 4 or (self.requantization and not self.is_per_tensor):
            return None
        places: list[tuple[int, int]] = []
        for index, (first, lanes) in enumerate(self.steps):
            start = index * self.block * self.steps[0].lanes - first
            places += [(start + k, lanes) for k in range(len(places), min(first + lanes, self.depth))]
        length = self.weight_bytes + 4 * self.block
        return WeightLayout("int8", self.block, length, tuple(places), (self.weight_bytes // 4, length // 4))
