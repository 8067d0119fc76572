"""Convolution strip by strip along each row: depthwise, or of any depth if neighbouring windows overlap."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property

import numpy as np

from mcuplan.backends.arm.assembler import Assembler
from mcuplan.backends.arm.assembler.encoding import LONGEST_OFFSET, LONGEST_STEP
from mcuplan.backends.dsp.outputs import FusedRequantizer, LineRequantizer
from mcuplan.backends.dsp.strip import ChannelStrip, Column, StripFilter, strip_function
from mcuplan.integers import ceil_div
from mcuplan.ir.arguments import Constant, Packing
from mcuplan.ir.graph import Array
from mcuplan.ir.problems import Requantization
from mcuplan.kernels.common import padded, records
from mcuplan.kernels.depthwise import DepthwiseKernel
from mcuplan.kernels.kernel import only_if
from mcuplan.kernels.requantization.fused import FusedFactors, fuse
from mcuplan.kernels.requantization.records import Outputs
from mcuplan.kernels.routine import Routine
from mcuplan.kernels.strips import Strip, Strips
from mcuplan.kernels.windows import Way

NARROWEST_ROW = 3
"""In output pixels. Fewer share too little."""
FEW_FILTERS = 4
"""More int8 filters repay the widening of their windows, unless those are only one channel deep."""


class DspDepthwise(DepthwiseKernel):
    @cached_property
    def fused(self) -> FusedFactors | None:
        return fuse(self.problem, headroom=8) if self.variant == "int8" else None

    def from_flash_and_ram(self, way: Way, packing: Packing) -> Iterator[Way]:
        yield (way := replace(way, operands={"weights": Constant("weights", packing)}))
        if self.chip.flash.wait_states and packing.bytes > self.chip.flash.data_cache_bytes:
            yield replace(way, blocks_in_ram=1)


class DspDepthwiseStrips(DspDepthwise):
    name = "DSP depthwise strips"
    variants = ("int8", "uint8", "int16")
    takes_groups = True

    def applies(self) -> bool:
        problem, is_wide = self.problem, self.geometry.x.output >= NARROWEST_ROW
        keeps_type = isinstance(problem.stage, Requantization) and problem.output.type == problem.input.type
        return keeps_type and super().applies() and (is_wide or self.variant == "int8")

    @only_if
    def is_exact(self) -> bool:
        """Sums fit 32 bits, and one multiplication and one shift give exactly the reference's output for each."""
        return self.requantizer is not None

    @only_if
    def offsets_are_in_reach(self) -> bool:
        """A row of the filter fits the registers, and its inputs lie within 4,095 bytes."""
        return self.most_pixels > 0

    @cached_property
    def outputs(self) -> Outputs:
        return Outputs(self.problem)

    @cached_property
    def requantizer(self) -> FusedRequantizer | LineRequantizer | None:
        if self.fused:
            return FusedRequantizer.of(self.fused)
        return LineRequantizer.of(self.outputs.finish) if self.outputs.sum_type == "int32" else None

    @cached_property
    def filter(self) -> StripFilter:
        geometry, problem = self.geometry, self.problem
        return StripFilter(
            geometry.y.taps, geometry.x.taps, problem.depth, problem.input.type, self.chip.reads_unaligned
        )

    @cached_property
    def most_pixels(self) -> int:
        assert self.requantizer
        x, filter, longest = self.geometry.x, self.filter, (LONGEST_OFFSET + 1) // self.problem.input.dtype.itemsize
        registers = Assembler(self.chip).free() - 2  # One points to the weights, and one to the input or the output.
        # Beside the sums: the weights of a pass and one or two inputs; later the factors.
        in_a_pass = filter.registers(filter.passes[0]) + len(filter.passes[0]) + filter.loops_over_rows
        reach = (longest - filter.depth) // self.geometry.input_channels
        within_reach = x.output if x.input - 1 <= reach else (reach + 1 - x.extent) // x.stride + 1
        sums = registers - max(in_a_pass, self.requantizer.registers)
        return min(sums, 8, x.output, within_reach, 1 + (longest - 1) // self.pitch)

    @property
    def _by_groups(self) -> bool:
        """Whether a call computes one filter of each group, or else all filters of one group."""
        is_in_reach = self.multiplier * self.problem.output.dtype.itemsize <= LONGEST_STEP
        return self.problem.groups >= self.multiplier and is_in_reach and not any(self.filter.loop)

    @cached_property
    def _words(self) -> int:
        """The constants of one channel."""
        filter, outputs = self.filter, self.outputs
        weights = filter.height * ceil_div(sum(map(filter.registers, filter.passes)), 2)
        return weights + (4 - filter.has_spare_byte if self.fused else outputs.has_starts + outputs.finish.record_size)

    def ways(self) -> Iterator[Way]:
        width = self.geometry.x.output
        calls, step = (self.multiplier, 0) if self._by_groups else (self.problem.groups, self.problem.depth)
        pixels = ceil_div(width, ceil_div(width, self.most_pixels))
        strips = Strips(pixels=pixels, routines=self._routines, filters=calls, filter_step=step)
        return self.from_flash_and_ram(strips, Packing(4 * self._words * self.geometry.output_channels, self._packed))

    def _routines(self, strip: Strip) -> list[Routine]:
        assert self.requantizer
        problem, multiplier, outputs = self.problem, self.multiplier, self.outputs
        pixel_bytes = self.geometry.input_channels * problem.input.dtype.itemsize
        columns = tuple(Column(None if column is None else column * pixel_bytes, uses) for column, uses in strip.uses)
        zero_point = problem.input.zero_point if any(each.offset is None for each in columns) else 0
        channels, *steps = (problem.groups, problem.depth, multiplier) if self._by_groups else (multiplier, 0, 1)
        sums = zero_point, outputs.weight_offset, outputs.has_starts, self.requantizer
        facts = ChannelStrip(strip.pixels, columns, self.filter, channels, steps[0], steps[1], self.pitch, *sums)
        routine = Routine.of(strip_function(facts, self.chip))
        if channels == self.geometry.output_channels:
            return [routine]
        output = "output + filter" + f" * {multiplier}" * (not self._by_groups)
        return [routine.given(weights=f"weights + filter * {self._words * channels}", output=output)]

    def _packed(self) -> Array:
        """For each channel its bias, its weights pass by pass, and its factors, in the order of the calls."""
        filter, outputs, count = self.filter, self.outputs, self.geometry.output_channels
        by_rows = outputs.weights.reshape(count * filter.height, filter.width, filter.depth)
        passes = [padded(by_rows[..., list(each)].reshape(len(by_rows), -1), 1, 2) for each in filter.passes]
        weights = padded(np.hstack(passes), 1, 4).astype(np.int8).reshape(count, -1, 4)
        if not self.fused:
            bias = outputs.bias[:, np.newaxis][:, : outputs.has_starts]
            factors = outputs.records[:, : outputs.finish.record_size]
        else:
            bias, factors = 256 * self.fused.bias, self.fused.factors
            if filter.has_spare_byte:  # The shift fits where a fourth weight would be.
                weights[:, -1, -1], factors = factors[:, 2], factors[:, :2]
        stream = records(bias, weights[..., [2, 0, 3, 1]], factors).reshape(self.problem.groups, -1, self._words)
        return (stream.swapaxes(0, 1) if self._by_groups else stream).ravel()


class DspStrips(DspDepthwiseStrips):
    """Ordinary convolutions and deep groups. It gathers nothing, and overlapping windows share their loads."""

    name = "DSP strips"

    @property
    def takes_filter(self) -> bool:
        problem, x = self.problem, self.geometry.x
        if super().takes_filter or not problem.is_constant or x.stride >= x.extent or x.output < NARROWEST_ROW:
            return False
        return self.variant != "int8" or self.multiplier <= FEW_FILTERS or problem.depth == 1
