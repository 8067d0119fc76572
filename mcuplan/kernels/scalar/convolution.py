"""Convolutions by im2col: a tile's windows are gathered into scratch, and multiplied with every filter."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate
from math import gcd

import numpy as np

from mcuplan.chips.chip import Chip
from mcuplan.integers import ceil_div, round_up
from mcuplan.ir.arguments import Code, Constant, Packing, Scratch
from mcuplan.ir.candidate import Candidate
from mcuplan.ir.graph import Array
from mcuplan.ir.problems import Contraction
from mcuplan.kernels.common import as_ordinary, padded
from mcuplan.kernels.kernel import register
from mcuplan.kernels.scalar import thumb
from mcuplan.kernels.scalar.cores import Prices, largest_divisor
from mcuplan.kernels.scalar.lanes import LIFT, Products
from mcuplan.kernels.scalar.outputs import Requantizer, channel_records
from mcuplan.kernels.scalar.sweep import SweepKernel, Tile
from mcuplan.kernels.windows import MOST_POINTERS
from mcuplan.targets import InstructionSet

SCRATCH_LIMIT = 2048
STACK_CHANNELS = 8
"""Where assembly cannot requantise, the sums of so many channels at a time wait on the stack for C to do it."""


@dataclass(frozen=True)
class Gathering:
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


@dataclass(frozen=True)
class _Multiplier:
    """The function that multiplies a tile's columns with the filters."""

    code: Code
    cycles: float
    """For all channels and slices."""
    code_bytes: float


@register
class ScalarConvolution(SweepKernel[Contraction]):
    name = "scalar convolution"
    solves = Contraction

    def __init__(self, problem: Contraction, chip: Chip) -> None:
        super().__init__(as_ordinary(problem) if problem.is_int8 else problem, chip)

    def applies(self) -> bool:
        return self.problem.is_int8 and not self.problem.is_depthwise and not self.problem.geometry.is_one_vector

    @cached_property
    def sizes(self) -> list[int]:
        """The pixels of each tile along a row; or for a time series, the rows of the tall tile and of the short one."""
        y, x = self.geometry.y, self.geometry.x
        if x.output == 1:
            return list(dict.fromkeys([min(4, y.output, MOST_POINTERS // y.taps), 1]))
        widths = [
            each for each in self.core.convolution_pixels if each < 6 or not (self.is_thumb and self.chip.reserves_r9)
        ]
        # Equal tiles if possible, or else the widest possible one at the end. Three pixels waste half a lane.
        width = min(widths, key=lambda width: (width == 3, -x.output % width))
        full, rest = divmod(x.output, width)
        return [width] * full + [rest] * (rest > 0)

    @property
    def is_thumb(self) -> bool:
        return self.chip.target.instruction_set in (InstructionSet.THUMB1, InstructionSet.THUMB2)

    @cached_property
    def gathering(self) -> Gathering:
        x, channels, pixels = self.geometry.x, self.geometry.output_channels, self.sizes[0]
        spans_per_row = 1 if x.dilation == 1 else x.taps
        span = x.taps * self.geometry.input_channels // spans_per_row
        spans = self.geometry.y.taps * spans_per_row
        # Each tap takes a halfword for each pixel. At an edge, two runs are also copied and padded first.
        tap_bytes, copy_bytes = 2 * round_up(pixels, 2), 2 * self.geometry.is_padded
        if round_up(spans * span, 2) * tap_bytes + copy_bytes * span <= SCRATCH_LIMIT:
            return Gathering(span, spans_per_row, span, (0,), 1, ceil_div(spans * span, 2), channels)
        group = min(channels, 64 if pixels <= 4 else 32)
        most_taps = (SCRATCH_LIMIT - 4 * pixels * group) // (tap_bytes + copy_bytes) // 2 * 2
        pieces = ceil_div(span, most_taps)
        run = ceil_div(span, pieces)
        starts = tuple(min(piece * run, span - run) for piece in range(pieces))
        runs = largest_divisor(spans * pieces, most_taps // run)
        return Gathering(span, spans_per_row, run, starts, spans * pieces // runs, ceil_div(runs * run, 2), group)

    @cached_property
    def tile_channels(self) -> int:
        most = self.core.convolution_sums // self.sizes[0]
        return largest_divisor(gcd(self.geometry.output_channels, self.gathering.group), most)

    def candidates(self) -> Iterator[Candidate]:
        x, gathering, sizes = self.geometry.x, self.gathering, self.sizes
        requantizer, records = channel_records(self.problem, self.chip, LIFT * gathering.steps * gathering.slices)
        tiles = {size: self._tile(size, requantizer) for size in sizes}
        if x.output == 1:
            bands = {size: [tiles[size].at(-x.padding)] for size in sizes}
        else:
            firsts = accumulate(sizes, initial=0)
            bands = {
                1: [tiles[size].at(first * x.stride - x.padding) for size, first in zip(sizes, firsts, strict=False)]
            }
        scratch = 4 * Products(sizes[0], 1, gathering.steps).words + self.geometry.is_padded * 2 * gathering.run
        scratch += (gathering.slices > 1) * 4 * sizes[0] * gathering.group
        packing = Packing(self.geometry.output_channels * gathering.slices * 2 * gathering.steps, self._packed)
        constants = {"weights": Constant("weights", packing), "channels": Constant("channels", records)}
        yield self.sweep("convolve", bands, {**constants, "scratch": Scratch(scratch)})

    def _tile(self, pixels: int, requantizer: Requantizer) -> Tile:
        geometry, gathering = self.geometry, self.gathering
        products = Products(pixels, self.tile_channels, gathering.steps)
        multiplier = self._multiplier(products, requantizer)
        code = Code(
            "scalar/convolution.convolution_tile",
            name=f"tile_{geometry.y.taps}x{geometry.x.taps}x{geometry.input_channels}_of_{pixels}x{geometry.output_channels}",
            gathering=gathering,
            products=products,
            multiply=multiplier.code,
            finish=self._finish(pixels, requantizer) if gathering.slices > 1 else None,
            x=geometry.x,
            height=geometry.y.taps,
            depth=geometry.input_channels,
            channels=geometry.output_channels,
            padding=self.problem.input.zero_point if self.geometry.is_padded else None,
        )

        def packing(prices: Prices, taps: int) -> float:
            return pixels * (
                taps * (prices.load + prices.multiply_add / 2) + (4 + 3 * self.geometry.is_padded) * prices.load
            )

        runs = geometry.y.taps * gathering.spans_per_row * len(gathering.run_starts)
        gathers = ceil_div(geometry.output_channels, gathering.group)
        cycles = multiplier.cycles + gathers * runs * packing(self.core.cycles, gathering.run)
        written_out = gathering.run if gathering.run <= 16 else 8 + gathering.run % 8
        return Tile(code, pixels, cycles, multiplier.code_bytes + 50 + packing(self.core.bytes, written_out))

    def _multiplier(self, products: Products, requantizer: Requantizer) -> _Multiplier:
        count, pitch, slices, core = (
            self.geometry.output_channels,
            self.problem.pixel_pitch,
            self.gathering.slices,
            self.core,
        )
        if self.is_thumb and slices == 1 and requantizer.is_fused:
            function = thumb.multiply(products, count, pitch, requantizer.stage, self.chip)
            return _Multiplier(function.code, function.cycles, function.bytes)
        slowness = 1 if requantizer.is_fused else 4
        outputs = count * products.pixels * (slowness * core.cycles.output + 4 * (slices > 1))
        output_bytes = products.pixels * products.channels * core.bytes.output * min(slowness, 2)
        name = f"multiply_{products.pixels}x{2 * products.steps}_by_{count}_filters"
        if self.is_thumb:
            function = thumb.accumulate(products, STACK_CHANNELS, self.chip)
            code, cycles = function.code, function.cycles * count / STACK_CHANNELS
            if slices == 1:
                parts = {"accumulate": code, "finish": self._finish(products.pixels, requantizer)}
                code = Code(
                    "scalar/products.multiply_in_groups",
                    name=name,
                    products=products,
                    count=count,
                    group=STACK_CHANNELS,
                    **parts,
                )
            return _Multiplier(code, slices * cycles + outputs, function.bytes + 100 + output_bytes)

        def step(prices: Prices) -> float:
            lanes = len(products.lanes)
            return 2 * (lanes + products.channels) * prices.load + products.channels * lanes * 3.5 * prices.multiply_add

        block = max(1, core.unroll // (2 * products.channels * len(products.lanes)))
        if slices == 1:
            storing = {"count": count, "pitch": pitch, "requantizer": requantizer}
            code = Code("scalar/products.multiply", name=name, products=products, block=block, **storing)
        else:
            name = f"accumulate_{products.pixels}x{2 * products.steps}"
            code = Code("scalar/products.accumulate", name=name, products=products, block=block)
        cycles = slices * count / products.channels * (10 + products.steps * (step(core.cycles) + 3 / block))
        written_out = min(products.steps, block + products.steps % block)
        return _Multiplier(code, cycles + outputs, 80 + written_out * step(core.bytes) + output_bytes)

    def _finish(self, pixels: int, requantizer: Requantizer) -> Code:
        pitch = self.problem.pixel_pitch
        return Code(
            "scalar/products.finish",
            name=f"finish_{pixels}x{pitch}",
            pixels=pixels,
            pitch=pitch,
            requantizer=requantizer,
        )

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
