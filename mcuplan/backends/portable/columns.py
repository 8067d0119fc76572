"""How the windows of a tile's pixels reach its lanes in scratch, which are called its columns.

A window is gathered in pieces. A piece is a *span* of taps along one row of the filter, by a *run* of channels. It goes
channel by channel, so that neighbouring pixels share their loads. Nearly always a piece is a whole row of the filter,
and all pieces are one slice. The rest is for filters that are very wide, or too large for the scratch.
"""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from mcuplan.backends.portable.lanes import LaneTile
from mcuplan.backends.portable.measures import ENTRY_STEPS, bytes_of, cycles_of
from mcuplan.chips.chip import Chip
from mcuplan.integers import ceil_div, round_up
from mcuplan.ir.graph import Array
from mcuplan.ir.problems import Geometry
from mcuplan.kernels.common import largest_divisor, padded
from mcuplan.kernels.sizes import Measures


class Partition(NamedTuple):
    """Cuts `total` into parts of equal length. The last goes back far enough to end at `total`."""

    total: int
    length: int

    @classmethod
    def of(cls, total: int, most: int) -> Self:
        """The longest parts of which the last repeats no more than a sixteenth of the total."""
        lengths = (ceil_div(total, ceil_div(total, each)) for each in range(min(total, most), 0, -1))
        return cls(total, next(length for length in lengths if -total % length <= total / 16))

    @property
    def parts(self) -> int:
        return ceil_div(self.total, self.length)

    @property
    def indices(self) -> Array:
        """The index of each item, as [part, place in it]."""
        starts = np.arange(0, self.total, self.length).clip(max=self.total - self.length)
        return np.asarray(np.add.outer(starts, np.arange(self.length)))


class Source(NamedTuple):
    """An input pixel of a piece."""

    line: int
    """It is counted from the first pixel's line. In a time series, each pixel has lines of its own."""
    column: int
    """It is counted from the piece's first column."""


@dataclass(frozen=True)
class LaneGathering:
    geometry: Geometry
    pixels: int
    """The pixels of a full tile."""
    span: Partition
    run: Partition
    slices: int
    group: int
    """The output channels that are summed over all slices before the next ones."""

    @classmethod
    def within(cls, scratch_bytes: int, geometry: Geometry, pixels: int) -> Self:
        depth, channels = geometry.input_channels, geometry.output_channels
        span = Partition.of(geometry.x.taps, 16 if depth <= 2 else 8)
        whole = cls(geometry, pixels, span, Partition(depth, depth), 1, channels)
        if whole.scratch_bytes <= scratch_bytes:
            return whole
        group = min(channels, 64 if pixels <= 4 else 32)
        most_taps = (scratch_bytes - 4 * pixels * group) // (2 * round_up(pixels, 2)) // 2 * 2
        run = Partition.of(depth, most_taps // span.length)
        pieces = whole.pieces * run.parts
        slices = pieces // largest_divisor(pieces, most_taps // (span.length * run.length))
        return cls(geometry, pixels, span, run, slices, group)

    @property
    def pieces(self) -> int:
        return self.geometry.y.taps * self.span.parts * self.run.parts

    @property
    def piece_taps(self) -> int:
        return self.span.length * self.run.length

    @property
    def steps(self) -> int:
        """The pairs of taps in a slice."""
        return ceil_div(self.pieces // self.slices * self.piece_taps, 2)

    @property
    def scratch_bytes(self) -> int:
        """The columns, and between slices the sums of a group."""
        return 4 * (LaneTile(self.pixels, 1, self.steps).words + (self.slices > 1) * self.pixels * self.group)

    @property
    def block(self) -> int:
        """The channels that are written out together. In a loop they fill whole steps."""
        span, run = self.span.length, self.run.length
        return run if self.piece_taps <= 9 else min(run, max(1 + span % 2, 8 // span))

    def words(self, tile: LaneTile) -> list[tuple[tuple[Source, ...], list[tuple[int, int]]]]:
        """The sources of each word in one channel of a piece, with every (tap, lane) that gets that word."""
        x, height = self.geometry.x, self.geometry.y.taps
        line, column = (height, 0) if x.output == 1 else (0, x.stride)
        places: dict[tuple[Source, ...], list[tuple[int, int]]] = {}
        for lane, pixels in enumerate(tile.lanes):
            for tap in range(self.span.length):
                sources = tuple(Source(pixel * line, pixel * column + tap * x.dilation) for pixel in pixels)
                places.setdefault(sources, []).append((tap, lane))
        return sorted(places.items())

    def sources(self, tile: LaneTile) -> dict[Source, bool]:
        """The sources, each with whether it lies outside the image in some strip of this width."""
        x = self.geometry.x
        last = max(0, x.output - tile.pixels)
        first = last if tile.pixels < self.pixels else 0  # Only the last strip of a row is narrow.
        lowest = first * x.stride - x.padding
        highest = last * x.stride - x.padding + (x.taps - self.span.length) * x.dilation
        every = sorted({source for sources, _ in self.words(tile) for source in sources})
        return {each: x.is_padded and not -lowest <= each.column < x.input - highest for each in every}

    def anchor(self, tile: LaneTile) -> int | None:
        """The first column that is always inside the image, so that a pointer to it is valid."""
        return next((source.column for source, is_edge in self.sources(tile).items() if not is_edge), None)

    def cost(self, tile: LaneTile, chip: Chip) -> tuple[float, float]:
        """The cycles of gathering a tile for every group, and the bytes of code."""
        words, sources, run = self.words(tile), self.sources(tile), self.run.length

        def piece(each: Measures, channels: int) -> float:
            joining = 2 * each.step * sum(len(pair) - 1 for pair, _ in words)
            channel = (len(sources) + self.span.length * len(tile.lanes)) * each.load + joining
            return channels * channel + (3 + 4 * sum(sources.values())) * each.step + 2 * each.load

        groups = ceil_div(self.geometry.output_channels, self.group)
        clearing = chip.prices.of(**{"memset byte": (self.slices > 1) * 4 * tile.pixels * self.group})
        cycles = piece(cycles_of(chip), run) + run // self.block * chip.prices.of(step=1, loop=1)
        return ENTRY_STEPS * chip.prices.step + groups * (self.pieces * cycles + clearing), 50 + piece(
            bytes_of(chip), self.block + run % self.block
        )

    def arranged(self, weights: Array) -> Array:
        """The filters as [slice of a filter, tap] in the order of their use, with zeros for the taps that repeat.

        Each group has the first slice of all its filters, then the second, and so on.
        """
        count, depth = self.geometry.output_channels, self.run.total
        taps = (depth * self.span.indices[:, None, None, :] + self.run.indices[:, :, None]).ravel()
        is_new = np.zeros(taps.size, bool)
        is_new[np.unique(taps, return_index=True)[1]] = True
        rows = weights.reshape(count, self.geometry.y.taps, -1)[:, :, taps] * is_new
        slices = padded(rows.reshape(count, self.slices, -1), 1, 1, 2)
        groups = np.split(slices, range(self.group, count, self.group))
        return np.concatenate([group.swapaxes(0, 1).reshape(-1, 2 * self.steps) for group in groups])
