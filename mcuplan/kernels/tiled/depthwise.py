"""Depthwise convolutions, pixel by pixel and a few channels at a time. A table points to the input under each tap."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from mcuplan.ir.arguments import Code, Constant, Scratch
from mcuplan.ir.candidate import Candidate, Cost
from mcuplan.ir.problems import Geometry
from mcuplan.kernels.kernel import only_if, register
from mcuplan.kernels.plain.prices import prices_of
from mcuplan.kernels.tiled.base import TiledKernel, code_name
from mcuplan.kernels.tiled.outputs import Finish
from mcuplan.kernels.windows import MOST_POINTERS
from mcuplan.targets import Feature, InstructionSet

MOST_UNROLLED_TAPS = 9


@dataclass(frozen=True)
class Lanes:
    """What templates/kernels/tiled/depthwise.c.j2 needs to know of a layer."""

    geometry: Geometry
    input: str
    weight_type: str
    count: int
    """The channels that are summed together. The last such group ends at the last channel, so it may repeat some."""
    unrolled_taps: int
    loads_words: bool
    """Whether one load fetches the inputs of several channels, for the DSP extension's halfword multiplies."""
    has_starts: bool
    zero_point_varies: bool
    finish: Finish


@register
class TiledDepthwise(TiledKernel):
    name = "depthwise tiles"

    def applies(self) -> bool:
        return self.problem.is_depthwise and not self.problem.is_int8

    @only_if
    def has_no_multiplier(self) -> bool:
        """Each input channel has one output channel."""
        return self.geometry.input_channels == self.geometry.output_channels

    @only_if
    def table_fits_the_stack(self) -> bool:
        """The window has at most 96 taps."""
        return self.geometry.taps <= MOST_POINTERS

    def candidates(self) -> Iterator[Candidate]:
        geometry, outputs, lanes = self.geometry, self.outputs, self._lanes()
        channels = geometry.output_channels
        firsts = np.minimum(np.arange(0, channels, lanes.count), channels - lanes.count)
        weights = outputs.weights.astype(lanes.weight_type)[firsts[:, np.newaxis] + np.arange(lanes.count)]
        weights += outputs.weight_offset
        arguments = self.window_arguments()
        if self.geometry.is_padded:
            arguments["padding"] = Scratch(channels) if outputs.zero_point_varies else self.padding(channels)
        arguments["weights"] = Constant("weights", weights.swapaxes(1, 2).ravel())
        if outputs.has_starts:
            arguments["starts"] = Constant("starts", outputs.bias)
        yield Candidate(
            Code("tiled/depthwise.depthwise", name=code_name(self.problem), lanes=lanes),
            arguments | outputs.arguments,
            rows=geometry.y.output,
            batch=geometry.batch,
            multiplies=self.problem.multiplies,
            cost=self._cost(lanes, len(firsts), weights.nbytes + outputs.table_bytes),
        )

    def _lanes(self) -> Lanes:
        geometry, outputs, chip = self.geometry, self.outputs, self.chip
        is_cramped = chip.target.instruction_set is InstructionSet.THUMB1 or outputs.sum_type == "int64"
        count = min(geometry.output_channels, 2 if is_cramped else 4)
        loads_words = (
            chip.has(Feature.DSP) and chip.has(Feature.UNALIGNED) and (count, outputs.sum_type) == (4, "int32")
        )
        unrolled = max(taps for taps in range(1, MOST_UNROLLED_TAPS + 1) if self.geometry.taps % taps == 0)
        return Lanes(
            geometry,
            self.problem.input.type,
            "int16" if loads_words or outputs.weight_offset else outputs.weights.dtype.name,
            count,
            unrolled,
            loads_words,
            outputs.has_starts,
            outputs.zero_point_varies,
            outputs.finish,
        )

    def _cost(self, lanes: Lanes, groups: int, constant_bytes: int) -> Cost:
        geometry, prices = self.geometry, prices_of(self.chip)
        lane = (1 if lanes.loads_words else 2) * prices.load + prices.product(self.outputs.sum_type)
        tap = prices.load + 1 + lanes.count * lane + prices.loop / lanes.unrolled_taps
        group = self.geometry.taps * tap + lanes.count * (prices.load + prices.output(self.problem.stage)) + prices.loop
        slid = geometry.batch * len(geometry.y.unpadded) * len(geometry.x.unpadded[1:])
        finding = (geometry.pixels - slid) * (15 * geometry.y.taps + 8 * self.geometry.taps)
        total = (
            geometry.pixels * (20 + groups * group) + finding + self.chip.flash_waits(constant_bytes, geometry.pixels)
        )
        code_bytes = 250 + lanes.count * (60 + 12 * lanes.unrolled_taps)
        return Cost(per_call=40 * geometry.batch, per_row=total / geometry.y.output, code_bytes=code_bytes)
