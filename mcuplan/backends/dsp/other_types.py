"""uint8 and hybrid convolutions on the matrix product of the int8 DSP kernels.

That product takes inputs that are already widened to int16, so their type does not matter to it. Two things do:

- A uint8 weight less its zero point has nine bits. It is split into weight - 128, which has eight, and a rest that is
  the same for all weights. The rest multiplies the total of the window, which is appended as a few more inputs.
- uint8 outputs get their top bit flipped. Hybrid sums are stored as they are, and C then turns them into floats.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from mcuplan.backends.arm.assembler import Assembler, Register, Slot, at
from mcuplan.backends.arm.assembler.encoding import LONGEST_OFFSET
from mcuplan.backends.dsp.convolution import DspConvolution
from mcuplan.backends.dsp.outputs import FusedRequantizer
from mcuplan.backends.dsp.tile import PAIRED_HEADROOM, PairTile, Sums
from mcuplan.integers import ceil_div
from mcuplan.ir.graph import Array, Quantization
from mcuplan.ir.problems import Dequantization, Requantization
from mcuplan.kernels.kernel import only_if
from mcuplan.kernels.requantization import OutputFormat
from mcuplan.kernels.requantization.fused import LEAST_HEADROOM, FusedFactors
from mcuplan.kernels.requantization.records import Outputs
from mcuplan.kernels.routine import Routine
from mcuplan.kernels.tiles import Tiles

INPUTS_PER_TOTAL = 128
"""The total of so many uint8 fits an int16."""


@dataclass(frozen=True)
class UnsignedRequantizer(FusedRequantizer):
    def apply(self, asm: Assembler, sum: Register, registers: Sequence[Register]) -> None:
        super().apply(asm, sum, registers)
        asm.op("eor", sum, sum, 128)


@dataclass(frozen=True)
class RawTile(PairTile):
    """Stores each sum as a word."""

    def requantize(
        self,
        asm: Assembler,
        sums: Sums,
        factors: Register | Sequence[Slot],
        output: Register,
        channels: int,
        pitch: int,
    ) -> None:
        for pixel, own in enumerate(sums):
            for channel in range(channels):
                if self.is_paired and channel % 2:
                    asm.op("sub", own[channel], own[channel], own[channel - 1])
                    asm.op("asr", own[channel], own[channel], 8)
                asm.op("str", own[channel], at(output, pixel * pitch + 4 * channel))
        asm.add(output, output, 4 * channels)
        asm.release(*(register for own in sums for register in own))


class OnInt8Product(DspConvolution):
    name = "DSP tiles on the int8 product"
    variants = ("uint8", "hybrid")

    def applies(self) -> bool:
        has_stage = isinstance(self.problem.stage, Requantization | Dequantization)
        return super().applies() and has_stage and self.geometry.pixels > self.geometry.batch

    @only_if
    def is_exact(self) -> bool:
        """The window has fewer than 16,000 inputs, and one multiplication and one shift give exactly the reference's
        output for every possible sum."""
        return self.depth < 16000 and self.fused is not None

    @only_if
    def outputs_are_in_reach(self) -> bool:
        """Three output pixels lie within 4,095 bytes."""
        return 2 * self._pitch_bytes + 8 <= LONGEST_OFFSET

    @cached_property
    def outputs(self) -> Outputs:
        return Outputs(self.problem)

    @cached_property
    def totals(self) -> int:
        """The inputs that are appended to a window, and that add up to minus its total."""
        return 2 * ceil_div(self.depth, 2 * INPUTS_PER_TOTAL) if self.outputs.weight_offset else 0

    @cached_property
    def weights(self) -> Array:
        in_order = self.in_order(self.outputs.weights)
        return np.pad(in_order, [(0, 0), (0, self.totals)], constant_values=-self.outputs.weight_offset)

    @cached_property
    def fused(self) -> FusedFactors | None:
        problem = self.problem
        if not isinstance(stage := problem.stage, Requantization):
            # Hybrid sums are stored as they are, so these factors are placeholders. Only the headroom counts.
            headroom = PAIRED_HEADROOM if self.can_pair and problem.product_bound < 2**23 else LEAST_HEADROOM
            nothing = np.zeros((len(problem.bias), 3), np.int64)
            return FusedFactors(OutputFormat(0, -128, 127, rounds_once=True), headroom, nothing[:, 0], nothing)
        signed = replace(
            problem,
            input=replace(
                problem.input, type="int8", quantization=Quantization((1.0,), (problem.input.zero_point - 128,))
            ),
            stage=replace(stage, zero_point=stage.zero_point - 128, low=stage.low - 128, high=stage.high - 128),
        )
        fused = self.fuse(signed)
        # That bias is for int8 inputs, which are 128 less than these.
        return fused and replace(fused, bias=fused.bias - 128 * problem.centred_weights.sum(axis=1))

    @property
    def _pitch_bytes(self) -> int:
        return self.pitch * self.problem.output.dtype.itemsize

    def ways(self) -> Iterator[Tiles]:
        width = self.geometry.x.output
        matrix = self.matrix(3 if width > 2 and (width % 3 == 0 or width % 2 or width > 8) else 2, 2)
        if is_hybrid := self.outputs.finish.is_hybrid:
            matrix = replace(matrix, tile=RawTile(**vars(matrix.tile)), pitch=self._pitch_bytes)
        else:
            unsigned = UnsignedRequantizer(**vars(matrix.tile.requantizer))
            matrix = replace(matrix, tile=replace(matrix.tile, requantizer=unsigned))
        tiles = self.tiles(matrix)
        assert tiles.gatherer

        def routines(pixels: int) -> list[Routine]:
            products = [each.given(output="(int8_t *)output") for each in tiles.routines(pixels)]
            before = [self._append_totals(pixels)] if self.totals else []
            return [*before, *products, *([self._dequantize(pixels)] if is_hybrid else [])]

        operands = {**tiles.operands, **(self.outputs.arguments if is_hybrid else {})}
        yield replace(tiles, routines=routines, operands=operands, gatherer=replace(tiles.gatherer, may_use_stack=True))

    def _append_totals(self, pixels: int) -> Routine:
        steps = self.steps - self.totals // 2
        cycles = steps * self.chip.prices.of(load=pixels, multiply_add=pixels, loop=1) + 10 * pixels
        facts = {"pixels": pixels, "steps": steps, "totals": self.totals}
        name, macro = f"append_totals_{pixels}x{2 * steps}", "dsp/other_types.append_totals"
        return replace(Routine.in_c(macro, name, ["uint32_t *input"], cycles, 40 * pixels, **facts), passes=0)

    def _dequantize(self, pixels: int) -> Routine:
        channels, outputs = self.geometry.output_channels, self.outputs
        cycles = pixels * channels * (6 + outputs.cycles(self.chip))
        facts = {"pixels": pixels, "channels": channels, "pitch": self.pitch, "finish": outputs.finish}
        name, macro = f"dequantize_{pixels}x{channels}", "dsp/other_types.dequantize"
        return replace(
            Routine.in_c(macro, name, ["float *output", *outputs.parameters], cycles, 120, **facts), passes=0
        )
