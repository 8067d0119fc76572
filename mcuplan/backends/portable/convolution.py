"""Convolutions by im2col: a tile's windows are gathered into scratch, and multiplied with every filter."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from math import gcd

import numpy as np

from mcuplan.backends.portable.lanes import LIFT, LaneTile
from mcuplan.backends.portable.measures import ENTRY_STEPS, bytes_of, cycles_of
from mcuplan.backends.portable.outputs import Requantizer, channel_records
from mcuplan.integers import ceil_div, round_up
from mcuplan.ir.arguments import Argument, Code, Constant, Packing, Scratch
from mcuplan.ir.graph import Array
from mcuplan.kernels.common import largest_divisor, padded
from mcuplan.kernels.kernel import table_of
from mcuplan.kernels.product import ProductKernel
from mcuplan.kernels.routine import Routine
from mcuplan.kernels.sizes import Measures
from mcuplan.kernels.strips import Strips
from mcuplan.kernels.windows import MOST_POINTERS

SCRATCH_LIMIT = 2048


@dataclass(frozen=True)
class LaneGathering:
    """How the inputs under a filter reach the scratch: in runs of adjacent bytes, a slice of runs at a time.

    Nearly always a run is a whole span, and all runs are one slice. The rest is for filters too large for the scratch.
    """

    span: int
    """Adjacent bytes under the filter: a whole row of it, or one pixel if it is dilated."""
    spans_per_row: int
    run: int
    run_starts: tuple[int, ...]
    """Within a span. The last run may overlap the one before it."""
    slices: int
    steps: int
    """The pairs of taps in a slice."""
    group: int
    """The output channels that are summed over all slices before the next ones."""


class ScalarConvolution(ProductKernel):
    name = "scalar convolution"

    def applies(self) -> bool:
        return super().applies() and not self.geometry.is_one_vector

    def widths(self) -> Sequence[int]:
        return table_of(self.chip).sizes.convolution_pixels

    @cached_property
    def pixels(self) -> int:
        """Of a full strip: along a row, or down the rows of a time series."""
        y, x = self.geometry.y, self.geometry.x
        if x.output == 1:
            return min(4, y.output, MOST_POINTERS // y.taps)
        # Equal strips if possible, or else the widest possible one at the end. Three pixels waste half a lane.
        return min(x.output, min(self.widths(), key=lambda width: (width == 3, -x.output % width)))

    @cached_property
    def gathering(self) -> LaneGathering:
        x, channels, pixels = self.geometry.x, self.geometry.output_channels, self.pixels
        spans_per_row = 1 if x.dilation == 1 else x.taps
        span = x.taps * self.geometry.input_channels // spans_per_row
        spans = self.geometry.y.taps * spans_per_row
        # Each tap takes a halfword for each pixel. At an edge, two runs are also copied and padded first.
        tap_bytes, copy_bytes = 2 * round_up(pixels, 2), 2 * self.geometry.is_padded
        if round_up(spans * span, 2) * tap_bytes + copy_bytes * span <= SCRATCH_LIMIT:
            return LaneGathering(span, spans_per_row, span, (0,), 1, ceil_div(spans * span, 2), channels)
        group = min(channels, 64 if pixels <= 4 else 32)
        most_taps = (SCRATCH_LIMIT - 4 * pixels * group) // (tap_bytes + copy_bytes) // 2 * 2
        pieces = ceil_div(span, most_taps)
        run = ceil_div(span, pieces)
        starts = tuple(min(piece * run, span - run) for piece in range(pieces))
        runs = largest_divisor(spans * pieces, most_taps // run)
        return LaneGathering(span, spans_per_row, run, starts, spans * pieces // runs, ceil_div(runs * run, 2), group)

    @cached_property
    def tile_channels(self) -> int:
        most = table_of(self.chip).sizes.convolution_sums // self.pixels
        return largest_divisor(gcd(self.geometry.output_channels, self.gathering.group), most)

    def ways(self) -> Iterator[Strips]:
        geometry, gathering, pixels = self.geometry, self.gathering, self.pixels
        requantizer, records = channel_records(self.problem, self.chip, LIFT * gathering.steps * gathering.slices)
        scratch = 4 * LaneTile(pixels, 1, gathering.steps).words + geometry.is_padded * 2 * gathering.run
        scratch += (gathering.slices > 1) * 4 * pixels * gathering.group
        packing = Packing(geometry.output_channels * gathering.slices * 2 * gathering.steps, self._packed)
        operands: dict[str, Argument] = {"weights": Constant("weights", packing)}
        yield Strips(
            pixels=min(pixels, geometry.x.output),
            rows=pixels if geometry.x.output == 1 else 1,
            routines=lambda strip: [self._strip(strip.pixels * strip.rows, requantizer)],
            operands=operands | {"channels": Constant("channels", records), "scratch": Scratch(scratch)},
            has_padding_rows=False,
        )

    def _strip(self, pixels: int, requantizer: Requantizer) -> Routine:
        geometry, gathering, chip = self.geometry, self.gathering, self.chip
        tile = LaneTile(pixels, self.tile_channels, gathering.steps)
        multiply = self.multiply(tile, requantizer)

        def packing(each: Measures, taps: int) -> float:
            return pixels * (taps * (1.5 * each.load + each.step) + (4 + 3 * geometry.is_padded) * each.load)

        runs = geometry.y.taps * gathering.spans_per_row * len(gathering.run_starts)
        packs = ceil_div(geometry.output_channels, gathering.group) * runs
        written_out = gathering.run if gathering.run <= 16 else 8 + gathering.run % 8
        parameters = ["const int8_t *const *lines", "int32_t left", "int8_t *output", "const int8_t *weights"]
        return Routine.in_c(
            "portable/convolution.convolution_tile",
            f"tile_{geometry.y.taps}x{geometry.x.taps}x{geometry.input_channels}_of_{pixels}x{geometry.output_channels}",
            [*parameters, "const int32_t *channels", "uint32_t *columns"],
            ENTRY_STEPS * chip.prices.step + multiply.cycles + packs * packing(cycles_of(chip), gathering.run),
            multiply.bytes + 50 + packing(bytes_of(chip), written_out),
            gathering=gathering,
            products=tile,
            multiply=multiply.code,
            finish=self.finish(pixels, requantizer) if gathering.slices > 1 else None,
            x=geometry.x,
            height=geometry.y.taps,
            depth=geometry.input_channels,
            channels=geometry.output_channels,
            padding=self.fill if geometry.is_padded else None,
        ).given(columns="scratch")

    def multiply(self, tile: LaneTile, requantizer: Requantizer) -> Routine:
        """Multiplies a tile's columns by every filter. Where there are several slices it only adds to their sums, but
        its cost includes all slices and the outputs."""
        chip, count, slices = self.chip, self.geometry.output_channels, self.gathering.slices
        lanes, pairs = len(tile.lanes), tile.pixels // 2

        def step(each: Measures) -> float:
            products = 2 * lanes * each.multiply_add + 3 * pairs * each.step
            return 2 * (lanes + tile.channels) * each.load + tile.channels * products

        block = max(1, table_of(chip).sizes.unroll // (2 * tile.channels * lanes))
        if slices == 1:
            storing = {"count": count, "pitch": self.pitch, "requantizer": requantizer}
            code = Code("portable/products.multiply", name=tile.name(count), products=tile, block=block, **storing)
        else:
            name = f"accumulate_{tile.pixels}x{2 * tile.steps}"
            code = Code("portable/products.accumulate", name=name, products=tile, block=block)
        around = chip.prices.of(step=tile.channels * (tile.pixels + 2 * lanes), loop=1 + tile.steps // block)
        cycles = slices * count / tile.channels * (around + tile.steps * step(cycles_of(chip)))
        size = 80 + min(tile.steps, block + tile.steps % block) * step(bytes_of(chip))
        return self.with_outputs(code, cycles, size, tile, requantizer)

    def with_outputs(self, code: Code, cycles: float, size: float, tile: LaneTile, requantizer: Requantizer) -> Routine:
        """Adds the cost of requantising in C."""
        cycles_each, slowness = cycles_of(self.chip), 1 if requantizer.is_fused else 4
        output = slowness * cycles_each.output + 4 * (self.gathering.slices > 1)
        cycles += self.geometry.output_channels * (3 * cycles_each.load + tile.pixels * output)
        size += tile.pixels * tile.channels * bytes_of(self.chip).output * min(slowness, 2)
        return Routine(code, (), cycles, size)

    def finish(self, pixels: int, requantizer: Requantizer) -> Code:
        name, pitch = f"finish_{pixels}x{self.pitch}", self.pitch
        return Code("portable/products.finish", name=name, pixels=pixels, pitch=pitch, requantizer=requantizer)

    def _packed(self) -> Array:
        """[group, slice, tile of channels, step, channel, tap], with zeros for taps that were already gathered."""
        count, gathering, width = self.geometry.output_channels, self.gathering, self.tile_channels
        spans = self.problem.weights.reshape(count, -1, gathering.span)
        taps = np.add.outer(gathering.run_starts, np.arange(gathering.run)).ravel()
        is_new = np.isin(np.arange(taps.size), np.unique(taps, return_index=True)[1])
        slices = padded((spans[:, :, taps] * is_new).reshape(count, gathering.slices, -1), 1, 1, 2)
        tiles = slices.reshape(-1, width, gathering.slices, gathering.steps, 2)
        groups = np.split(tiles, range(gathering.group // width, len(tiles), gathering.group // width))
        return np.concatenate([group.transpose(2, 0, 3, 1, 4).ravel() for group in groups]).astype(np.int8)
