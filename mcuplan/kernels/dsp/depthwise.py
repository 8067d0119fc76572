"""Depthwise convolution, strip by strip along each row."""

from collections.abc import Iterator
from functools import cached_property
from itertools import groupby
from typing import NamedTuple

import numpy as np

from mcuplan.assembler import Assembler
from mcuplan.assembler.encoding import LONGEST_OFFSET, LONGEST_STEP
from mcuplan.integers import ceil_div
from mcuplan.ir.arguments import Code, Constant, Packing
from mcuplan.ir.candidate import Candidate, Cost
from mcuplan.ir.graph import Array
from mcuplan.ir.problems import Contraction
from mcuplan.kernels.caching import with_weights_in_ram
from mcuplan.kernels.common import as_ordinary, padded, records, shape_name
from mcuplan.kernels.dsp.outputs import Requantizer
from mcuplan.kernels.dsp.strip import MOST_UNROLLED_ROWS, Column, Strip, strip_function
from mcuplan.kernels.kernel import only_if, register
from mcuplan.kernels.requantization.fused import FusedFactors, fuse
from mcuplan.kernels.windows import WindowedKernel
from mcuplan.targets import Feature


class Stretch(NamedTuple):
    """Equal strips side by side. Offsets and steps are in bytes."""

    code: Code
    strips: int
    input: int
    input_step: int
    output: int
    output_step: int


class DepthwiseKernel(WindowedKernel[Contraction]):
    solves = Contraction
    needs = (Feature.DSP,)
    defers = True

    def applies(self) -> bool:
        return self.problem.is_int8 and as_ordinary(self.problem).is_depthwise

    @only_if
    def is_exact(self) -> bool:
        """Sums fit 24 bits, and one multiplication and one shift give exactly the reference's output for each."""
        return self.fused is not None

    @cached_property
    def fused(self) -> FusedFactors | None:
        return fuse(self.problem, headroom=8)

    def layers(
        self, code: Code, packing: Packing, passes: float, cycles: float, code_bytes: int
    ) -> Iterator[Candidate]:
        """With the weights in flash, and in RAM. A row takes so many `passes` over them, and so many `cycles`."""
        problem, geometry, chip = self.problem, self.geometry, self.chip
        arguments = self.window_arguments(problem.input.zero_point) | {"weights": Constant("weights", packing)}
        per_call, per_row = 30 + chip.code_waits(code_bytes), cycles + self.row_table_cycles()

        def layer(waits_per_row: float) -> Candidate:
            batch = geometry.batch
            cost = Cost(per_call=batch * per_call, per_row=batch * (per_row + waits_per_row), code_bytes=code_bytes)
            return Candidate(code, arguments, geometry.y.output, batch=batch, multiplies=problem.multiplies, cost=cost)

        is_cached = packing.bytes <= chip.flash.data_cache_bytes
        yield layer(0 if is_cached else passes * chip.flash_waits(packing.bytes))
        if chip.flash.wait_states and not is_cached:
            yield with_weights_in_ram(layer(0), 1, geometry.output_channels, chip)


@register
class DspDepthwiseStrips(DepthwiseKernel):
    name = "DSP depthwise strips"

    @only_if
    def offsets_are_in_reach(self) -> bool:
        """A row of the filter fits the registers, and its inputs lie within 4,095 bytes; the depth multiplier is below
        256."""
        geometry = self.geometry
        return self.most_pixels > 0 and geometry.output_channels // geometry.input_channels <= LONGEST_STEP

    @cached_property
    def most_pixels(self) -> int:
        assert self.fused
        x, depth, channels = self.geometry.x, self.geometry.input_channels, self.geometry.output_channels
        registers = Assembler(self.chip).free() - 1  # One points to the weights.
        # Beside the sums: a row of weights, its input pointer and a value; later the output pointer and the factors.
        others = max(
            (x.taps + 1) // 2 + 2 + (self.geometry.y.taps > MOST_UNROLLED_ROWS),
            1 + Requantizer.of(self.fused).registers,
        )
        reach = LONGEST_OFFSET // depth
        within_reach = x.output if x.input - 1 <= reach else (reach + 1 - x.extent) // x.stride + 1
        return min(registers - others, 8, x.output, within_reach, 1 + LONGEST_OFFSET // channels)

    def candidates(self) -> Iterator[Candidate]:
        geometry, width = self.geometry, self.geometry.x.output
        count = ceil_div(width, self.most_pixels)
        multiplier = geometry.output_channels // geometry.input_channels
        stretches, functions = [], []
        for strip, stretch in groupby(self._strips(ceil_div(width, count)), lambda pair: pair[0]):
            (_, input, output), *others = stretch
            functions.append(function := strip_function(strip, self.chip))
            input_step = (
                strip.pixels * geometry.x.stride * geometry.input_channels if others and others[0][1] != input else 0
            )
            output_step = strip.pixels * geometry.output_channels
            stretches.append(Stretch(function.code, 1 + len(others), input, input_step, output, output_step))
        words = 3 + geometry.y.taps * ceil_div(geometry.x.taps, 4) + (geometry.x.taps % 4 == 0)
        code = Code(
            "dsp/depthwise.by_strips",
            name=f"depthwise_{shape_name(geometry)}",
            geometry=geometry,
            stretches=tuple(stretches),
            words=words * geometry.input_channels,
        )
        cycles = sum(stretch.strips * (each.cycles + 6) for stretch, each in zip(stretches, functions, strict=True))
        code_bytes = 120 + 30 * len(stretches) + sum(function.bytes for function in set(functions))
        if code_bytes > self.chip.flash.code_cache_bytes:
            cycles += self.chip.code_waits(code_bytes)
        packing = Packing(4 * words * geometry.output_channels, self._packed)
        yield from self.layers(code, packing, count, multiplier * cycles, code_bytes)

    def _strips(self, pixels: int) -> Iterator[tuple[Strip, int, int]]:
        """Each strip of a row, with the offsets of its first input and its first output."""
        assert self.fused
        geometry, x = self.geometry, self.geometry.x
        shape = geometry.y.taps, x.taps, geometry.input_channels, geometry.output_channels
        for first in range(0, x.output, pixels):
            count = min(pixels, x.output - first)
            uses: dict[int, list[tuple[int, int]]] = {}
            for pixel, tap in np.ndindex(count, x.taps):
                uses.setdefault((first + pixel) * x.stride + tap * x.dilation - x.padding, []).append((pixel, tap))
            offsets = {at: at * geometry.input_channels for at in uses if 0 <= at < x.input}
            start = min(offsets.values(), default=0)
            columns = (Column(offsets[at] - start if at in offsets else None, tuple(uses[at])) for at in sorted(uses))
            zero_point = self.problem.input.zero_point if len(offsets) < len(uses) else 0
            strip = Strip(count, tuple(columns), *shape, zero_point, Requantizer.of(self.fused))
            yield strip, start, first * geometry.output_channels

    def _packed(self) -> Array:
        """For each channel its bias, its weights and its factors. With a depth multiplier, the records of each input
        channel's first output come first, then those of its second, and so on."""
        assert self.fused
        weights = padded(np.moveaxis(self.problem.weights, -1, 0), 1, 1, 4).astype(np.int8)
        factors = self.fused.factors
        if self.geometry.x.taps % 4:  # The shift fits where a fourth weight would be.
            weights[:, -1, -1], factors = factors[:, 2], factors[:, :2]
        stream = records(256 * self.fused.bias, weights.reshape(len(weights), -1, 4)[..., [2, 0, 3, 1]], factors)
        return stream.reshape(self.geometry.input_channels, -1, stream.shape[1]).swapaxes(0, 1).ravel()
