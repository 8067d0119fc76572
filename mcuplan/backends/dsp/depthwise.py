"""Depthwise convolution, strip by strip along each row."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property

import numpy as np

from mcuplan.backends.arm.assembler import Assembler
from mcuplan.backends.arm.assembler.encoding import LONGEST_OFFSET, LONGEST_STEP
from mcuplan.backends.dsp.outputs import FusedRequantizer
from mcuplan.backends.dsp.strip import MOST_UNROLLED_ROWS, ChannelStrip, Column, strip_function
from mcuplan.integers import ceil_div
from mcuplan.ir.arguments import Constant, Packing
from mcuplan.ir.graph import Array
from mcuplan.kernels.common import padded, records
from mcuplan.kernels.depthwise import DepthwiseKernel
from mcuplan.kernels.kernel import only_if
from mcuplan.kernels.requantization.fused import FusedFactors, fuse
from mcuplan.kernels.routine import Routine
from mcuplan.kernels.strips import Strip, Strips
from mcuplan.kernels.windows import Way


class DspDepthwise(DepthwiseKernel):
    @only_if
    def is_exact(self) -> bool:
        """Sums fit 24 bits, and one multiplication and one shift give exactly the reference's output for each."""
        return self.fused is not None

    @cached_property
    def fused(self) -> FusedFactors | None:
        return fuse(self.problem, headroom=8)

    def from_flash_and_ram(self, way: Way, packing: Packing) -> Iterator[Way]:
        yield (way := replace(way, operands={"weights": Constant("weights", packing)}))
        if self.chip.flash.wait_states and packing.bytes > self.chip.flash.data_cache_bytes:
            yield replace(way, blocks_in_ram=1)


class DspDepthwiseStrips(DspDepthwise):
    name = "DSP depthwise strips"
    takes_groups = True

    @only_if
    def offsets_are_in_reach(self) -> bool:
        """A row of the filter fits the registers, and its inputs lie within 4,095 bytes; the depth multiplier is below
        256."""
        return self.most_pixels > 0 and self.multiplier <= LONGEST_STEP

    @cached_property
    def most_pixels(self) -> int:
        assert self.fused
        x, depth, channels = self.geometry.x, self.geometry.input_channels, self.geometry.output_channels
        registers = Assembler(self.chip).free() - 1  # One points to the weights.
        # Beside the sums: a row of weights, its input pointer and a value; later the output pointer and the factors.
        others = max(
            (self.row_taps + 1) // 2 + 2 + (self.geometry.y.taps > MOST_UNROLLED_ROWS),
            1 + FusedRequantizer.of(self.fused).registers,
        )
        reach = (LONGEST_OFFSET + 1 - self.problem.depth) // depth
        within_reach = x.output if x.input - 1 <= reach else (reach + 1 - x.extent) // x.stride + 1
        return min(registers - others, 8, x.output, within_reach, 1 + LONGEST_OFFSET // channels)

    @property
    def _words(self) -> int:
        """The constants of one channel."""
        return 3 + self.geometry.y.taps * ceil_div(self.row_taps, 4) + (self.row_taps % 4 == 0)

    def ways(self) -> Iterator[Way]:
        width = self.geometry.x.output
        pixels = ceil_div(width, ceil_div(width, self.most_pixels))
        strips = Strips(pixels=pixels, routines=self._routines, filters=self.multiplier)
        return self.from_flash_and_ram(strips, Packing(4 * self._words * self.geometry.output_channels, self._packed))

    def _routines(self, strip: Strip) -> list[Routine]:
        assert self.fused
        geometry, depth, groups = self.geometry, self.problem.depth, self.problem.groups
        columns = tuple(
            Column(
                None if column is None else column * groups * depth + k,
                tuple((pixel, tap * depth + k) for pixel, tap in uses),
            )
            for column, uses in strip.uses
            for k in range(depth)
        )
        zero_point = self.problem.input.zero_point if any(each.offset is None for each in columns) else 0
        shape = geometry.y.taps, self.row_taps, groups, depth, geometry.output_channels
        facts = ChannelStrip(strip.pixels, columns, *shape, zero_point, FusedRequantizer.of(self.fused))
        routine = Routine.of(strip_function(facts, self.chip))
        if self.multiplier > 1:
            return [routine.given(weights=f"weights + filter * {self._words * groups}", output="output + filter")]
        return [routine]

    def _packed(self) -> Array:
        """For each channel its bias, its weights and its factors. With a depth multiplier, the records of each input
        channel's first output come first, then those of its second, and so on."""
        assert self.fused
        by_rows = self.problem.weights_by_channel.reshape(-1, self.geometry.y.taps, self.row_taps)
        weights = padded(by_rows, 1, 1, 4).astype(np.int8)
        factors = self.fused.factors
        if self.row_taps % 4:  # The shift fits where a fourth weight would be.
            weights[:, -1, -1], factors = factors[:, 2], factors[:, :2]
        stream = records(256 * self.fused.bias, weights.reshape(len(weights), -1, 4)[..., [2, 0, 3, 1]], factors)
        return stream.reshape(self.problem.groups, -1, stream.shape[1]).swapaxes(0, 1).ravel()
