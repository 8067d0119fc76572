"""How large a back end makes the tiles of the microkernels in portable C, so that they fit its registers."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

TileShape = tuple[int, int]
"""A tile's pixels and channels."""


class Measures(NamedTuple):
    """What the parts of a tile take, either in cycles or in bytes of code."""

    load: float
    multiply_add: float
    step: float
    """Any other integer operation."""
    output: float
    """Requantising and storing one int8 sum."""


@dataclass(frozen=True, kw_only=True)
class TileSizes:
    convolution_pixels: tuple[int, ...]
    """The widths of a full tile of an int8 convolution, the best first."""
    convolution_sums: int = 1
    """Where this exceeds the pixels, such a tile holds several output channels."""
    longest_round: int = 2
    """The most taps whose products one word may add up for two pixels. More than 2 need further registers."""
    sum_tiles: Mapping[str, tuple[TileShape, ...]]
    """The tiles of the other integer convolutions, by the type of their sums. The last has one pixel."""
    winograd_blocks: tuple[TileShape, ...] = ()
    """The tiles and channels of each block that Winograd's convolution may multiply. Empty where that does not pay."""
    depthwise_pixels: int
    dense_channels: int
    unroll: int
    """About how many multiplications an inner loop holds."""
    loads_signed_bytes: bool = True
    """Whether a load with a constant offset can extend a byte's sign."""
    loads_ahead: bool = False
    """Whether there are registers to load a tile's operands before they are needed, which avoids a stall."""
    bytes: Measures
