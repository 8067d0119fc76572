"""Where a microkernel wants each weight, for weights that can only be packed at run time."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from itertools import takewhile
from typing import Self

import numpy as np

from mcuplan.chips.prices import Prices
from mcuplan.ir.arguments import Constant
from mcuplan.ir.cost import Cost


@dataclass(frozen=True)
class WeightLayout:
    """The output channels come in blocks. Distances are in weights, but those of the biases are in words."""

    type: str
    block: int
    block_step: int
    places: tuple[tuple[int, int], ...]
    """For each input: where a block has its first channel's weight, and how much further on the next channel's is."""
    biases: tuple[int, int] | None
    """Where the first block has its biases, less what the input's zero point adds; and the step to the next block's.
    None if the output stage adds the bias."""
    gap: int = 0
    """What a place that gets no weight must hold."""


@dataclass(frozen=True, eq=False)
class LaidOutWeights(Constant):
    """Packed weights whose kernel can also describe their order. It gives None where a `WeightLayout` cannot."""

    layout: Callable[[], WeightLayout | None]


@dataclass(frozen=True)
class Packer:
    """What `pack` in templates/kernels/matrices.c.j2 needs to know to bring one matrix into a layout."""

    layout: WeightLayout
    bytes: int
    columns: int
    steps: tuple[int, int]
    """The elements from one of the matrix's columns to the next, and along its depth."""
    input_zero_point: int
    bias: float | None
    """The bias of all columns, with what both zero points together add. It is None if the parameter `bias` has them."""

    unrolled = 16
    """The inputs that one pass takes. Every layout repeats after so many."""

    @classmethod
    def transposing(cls, type: str, depth: int, columns: int, steps: tuple[int, int]) -> Self:
        """It only makes each column contiguous."""
        layout = WeightLayout(type, 1, depth, tuple((k, 0) for k in range(depth)), biases=None)
        return cls(layout, columns * depth * np.dtype(type).itemsize, columns, steps, input_zero_point=0, bias=0)

    @cached_property
    def passes(self) -> int:
        """The passes of the loop along the depth, which goes on while the places repeat. The rest is written out."""
        places = self.layout.places
        repeats = (
            places[k] == (places[k - self.unrolled][0] + self.pass_step, places[0][1])
            for k in range(self.unrolled, len(places))
        )
        count = 1 + len(list(takewhile(bool, repeats))) // self.unrolled
        return count if count > 1 else 0

    @property
    def pass_step(self) -> int:
        return self.layout.places[self.unrolled][0] - self.layout.places[0][0]

    @property
    def has_gaps(self) -> bool:
        layout, size = self.layout, np.dtype(self.layout.type).itemsize
        return self.bytes > self.columns * (size * len(layout.places) + 4 * bool(layout.biases))

    def cost(self, prices: Prices) -> Cost:
        """The cost of packing one matrix."""
        depth = len(self.layout.places)
        steps = 10 + depth * bool(self.input_zero_point)
        cycles = self.columns * prices.of(load=depth, store=depth, step=steps, loop=self.passes + 1)
        written_out = depth - self.unrolled * max(0, self.passes - 1)
        return Cost(per_call=cycles + self.has_gaps * self.bytes / 2, code_bytes=80 + 10 * written_out)
