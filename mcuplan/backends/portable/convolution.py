"""Convolutions by im2col: a tile's windows are gathered into scratch, and multiplied with every filter."""

from collections.abc import Iterator, Sequence
from functools import cache, partial
from math import gcd

import numpy as np

from mcuplan.backends.portable import products
from mcuplan.backends.portable.columns import LaneGathering
from mcuplan.backends.portable.excess import Rounds, rounds_for
from mcuplan.backends.portable.lanes import LaneTile
from mcuplan.backends.portable.outputs import channel_records
from mcuplan.backends.portable.products import Scheme
from mcuplan.ir.arguments import Constant, Packing, Scratch
from mcuplan.ir.graph import Array
from mcuplan.kernels.common import largest_divisor
from mcuplan.kernels.gathering import Gatherer
from mcuplan.kernels.kernel import table_of
from mcuplan.kernels.product import ProductKernel
from mcuplan.kernels.routine import Routine
from mcuplan.kernels.strips import Strips
from mcuplan.kernels.tiles import Tiles
from mcuplan.kernels.windows import MOST_POINTERS, Way

SCRATCH_LIMITS = (2048, 8192)
"""A filter that needs more than the first is cut into slices. Up to the second it is also on offer in one piece."""


class ScalarConvolution(ProductKernel):
    name = "scalar convolution"

    def applies(self) -> bool:
        return super().applies() and not self.geometry.is_one_vector

    def widths(self) -> Sequence[int]:
        return table_of(self.chip).sizes.convolution_pixels

    def ways(self) -> Iterator[Way]:
        geometry, y, x = self.geometry, self.geometry.y, self.geometry.x
        if x.output == 1:  # The strip runs down the rows of a time series.
            pixels = min(4, y.output, MOST_POINTERS // y.taps)
        else:  # Equal strips if possible, or else the widest possible one at the end. Three pixels waste half a lane.
            pixels = min(x.output, min(self.widths(), key=lambda width: (width == 3, -x.output % width)))
        small, large = (LaneGathering.within(limit, geometry, pixels) for limit in SCRATCH_LIMITS)
        for gathering in dict.fromkeys([small, large if large.slices == 1 else small]):
            yield from map(self._strips, self._schemes(gathering))
        # A row of odd width leaves half a lane empty, so there the tiles of a pointwise layer run on from row to row.
        if geometry.is_pointwise and x.output % 2 and min(x.output, y.output) > 1:
            gathering = LaneGathering.within(SCRATCH_LIMITS[1], geometry, self.widths()[0])
            yield from map(self._tiles, self._schemes(gathering) if gathering.slices == 1 else ())

    def _schemes(self, gathering: LaneGathering) -> Iterator[Scheme]:
        sizes, count = table_of(self.chip).sizes, self.geometry.output_channels
        # A last tile of fewer channels takes a call and code of its own, which only long work for the others repays.
        is_long = gathering.slices == 1 and count >= 16 and self.depth >= 64
        most = min(4, max(1, sizes.convolution_sums // gathering.pixels))
        channels = most if is_long else largest_divisor(gcd(count, gathering.group), most)
        for rounds in rounds_for(gathering.arranged(self.problem.weights), sizes.longest_round):
            tile = LaneTile(gathering.pixels, channels, gathering.steps, rounds.taps // 2, rounds.entries > 0)
            requantizer, records = channel_records(self.problem, self.chip, tile.total_lift * gathering.slices)
            weights = Constant("weights", Packing(rounds.weights.size, partial(_packed, rounds, channels)))
            operands = {"weights": weights, "channels": Constant("channels", records), **rounds.operands}
            yield Scheme(gathering, tile, rounds.entries, requantizer, self.pitch, operands)

    def _strips(self, scheme: Scheme) -> Strips:
        pixels, width = scheme.tile.pixels, self.geometry.x.output
        routine = cache(lambda pixels: self._strip(scheme.of_pixels(pixels)))
        return Strips(
            pixels=min(pixels, width),
            rows=pixels if width == 1 else 1,
            routines=lambda strip: [routine(strip.pixels * strip.rows)],
            operands={**scheme.operands, "scratch": Scratch(scheme.gathering.scratch_bytes)},
        )

    def _strip(self, scheme: Scheme) -> Routine:
        geometry, gathering, tile, multiply = self.geometry, scheme.gathering, scheme.tile, self.multiply(scheme)
        cycles, size = gathering.cost(tile, self.chip)
        parameters = ["const int8_t *const *lines", "int32_t column"]
        parameters += ["const int8_t *padding"] * any(gathering.sources(tile).values())
        return Routine.in_c(
            "portable/convolution.convolution_tile",
            f"tile_{geometry.y.taps}x{geometry.x.taps}x{geometry.input_channels}_of_{tile.pixels}x{geometry.output_channels}",
            [*parameters, *scheme.parameters[1:], "uint32_t *restrict columns"],
            cycles + multiply.cycles,
            size + multiply.bytes,
            gathering=gathering,
            products=tile,
            multiply=multiply.code,
            finish=scheme.finish if gathering.slices > 1 else None,
        ).given(columns="scratch")

    def _tiles(self, scheme: Scheme) -> Tiles:
        gathering, pixels, rest = scheme.gathering, scheme.tile.pixels, self.geometry.x.output % scheme.tile.pixels

        def gather(tile: LaneTile) -> Routine:
            return Routine.in_c(
                "portable/convolution.gather_pixels",
                f"gather_{tile.pixels}x{self.depth}",
                ["const int8_t *input", "uint32_t *restrict columns"],
                *gathering.cost(tile, self.chip),
                gathering=gathering,
                products=tile,
            ).given(columns="to")

        by_tile = tuple(gather(LaneTile(each, 1, gathering.steps)) for each in (pixels, rest))
        return Tiles(
            pixels=pixels,
            narrow_pixels=rest,
            routines=cache(lambda pixels: [self.multiply(scheme.of_pixels(pixels)).given(columns="input")]),
            gatherer=Gatherer(type="uint32_t", element_bytes=4, tile_length=scheme.tile.words, by_tile=by_tile),
            operands=scheme.operands,
        )

    def multiply(self, scheme: Scheme) -> Routine:
        """Multiplies a tile's columns by every filter. Where there are several slices it only adds to their sums, but
        its cost includes all slices and the outputs."""
        return products.multiply(scheme, self.chip)


def _packed(rounds: Rounds, channels: int) -> Array:
    """[tile of channels, step, channel, tap]"""
    tiles = np.split(rounds.kept, range(channels, len(rounds.weights), channels))
    return np.concatenate([tile.reshape(len(tile), -1, 2).swapaxes(0, 1).ravel() for tile in tiles])
