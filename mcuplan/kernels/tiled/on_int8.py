"""uint8 and hybrid convolutions on the matrix product of the int8 DSP kernels.

That product takes inputs that are already widened to int16, so their type does not matter to it. Two things differ:

- A uint8 weight less its zero point has nine bits. It is split into weight - 128, which has eight, and a rest that is
  the same for all weights. The rest multiplies the total of the window, which is appended as a few more inputs.
- uint8 outputs get their top bit flipped. Hybrid sums are stored as they are, and C then turns them into floats.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from mcuplan.assembler import Assembler, Register, Slot, at
from mcuplan.assembler.encoding import LONGEST_OFFSET
from mcuplan.integers import ceil_div
from mcuplan.ir.arguments import Code, Scratch
from mcuplan.ir.candidate import Candidate, Cost
from mcuplan.ir.graph import Array, Quantization
from mcuplan.ir.problems import Dequantization, Requantization
from mcuplan.kernels.common import grain, padded
from mcuplan.kernels.dsp.filters import FilterKernel, narrowed
from mcuplan.kernels.dsp.multiply import Matrix, multiply
from mcuplan.kernels.dsp.outputs import Requantizer
from mcuplan.kernels.dsp.tile import PAIRED_HEADROOM, Sums, Tile
from mcuplan.kernels.kernel import only_if, register
from mcuplan.kernels.plain.prices import prices_of
from mcuplan.kernels.requantization import OutputFormat
from mcuplan.kernels.requantization.fused import LEAST_HEADROOM, FusedFactors, fuse
from mcuplan.kernels.tiled.base import code_name
from mcuplan.kernels.tiled.convolution import MOST_STACK_BYTES
from mcuplan.kernels.tiled.outputs import Outputs
from mcuplan.targets import Feature

INPUTS_PER_TOTAL = 128
"""The total of so many uint8 fits an int16."""


@dataclass(frozen=True)
class UnsignedRequantizer(Requantizer):
    def apply(self, asm: Assembler, sum: Register, registers: Sequence[Register]) -> None:
        super().apply(asm, sum, registers)
        asm.op("eor", sum, sum, 128)


@dataclass(frozen=True)
class RawTile(Tile):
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


@register
class OnInt8Product(FilterKernel):
    name = "DSP tiles on the int8 product"
    widens_input = True

    def applies(self) -> bool:
        problem, geometry = self.problem, self.geometry
        is_uint8 = problem.input.type == "uint8" and isinstance(problem.stage, Requantization)
        is_dense = problem.is_ordinary and not problem.is_depthwise and geometry.pixels > geometry.batch
        is_in_words = geometry.input_channels % 4 == 0 and self.chip.has(Feature.UNALIGNED)
        return is_dense and is_in_words and (is_uint8 or isinstance(problem.stage, Dequantization))

    @only_if
    def is_exact(self) -> bool:
        """The window has fewer than 16,000 inputs, and one multiplication and one shift give exactly the reference's
        output for every possible sum."""
        return self.outputs.weights.shape[1] < 16000 and self.fused is not None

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
        return 2 * ceil_div(self.outputs.weights.shape[1], 2 * INPUTS_PER_TOTAL) if self.outputs.weight_offset else 0

    @cached_property
    def weights(self) -> Array:
        stored = self.outputs.weights.astype(np.int32)
        # SXTB16 takes bytes 0 and 2 of a word, so the inputs arrive in this order.
        in_order = stored.reshape(len(stored), -1, 4)[..., [0, 2, 1, 3]].reshape(len(stored), -1)
        return padded(np.pad(in_order, [(0, 0), (0, self.totals)], constant_values=-self.outputs.weight_offset), 2)

    @cached_property
    def fused(self) -> FusedFactors | None:
        problem, can_pair = self.problem, (256 * self.weights[1::2] + self.weights[::2]).min() >= -(2**15)
        if not isinstance(stage := problem.stage, Requantization):
            # Hybrid sums are stored as they are, so these factors are placeholders. Only the headroom counts.
            headroom = PAIRED_HEADROOM if can_pair and problem.product_bound < 2**23 else LEAST_HEADROOM
            nothing = np.zeros((len(problem.bias), 3), np.int64)
            return FusedFactors(OutputFormat(0, -128, 127, rounds_once=True), headroom, nothing[:, 0], nothing)
        signed = replace(
            problem,
            input=replace(
                problem.input, type="int8", quantization=Quantization((1.0,), (problem.input.zero_point - 128,))
            ),
            stage=replace(stage, zero_point=stage.zero_point - 128, low=stage.low - 128, high=stage.high - 128),
        )
        fused = (fuse(signed, PAIRED_HEADROOM) if can_pair else None) or fuse(signed, LEAST_HEADROOM)
        # That bias is for int8 inputs, which are 128 less than these.
        return fused and replace(fused, bias=fused.bias - 128 * problem.centred_weights.sum(axis=1))

    def candidates(self) -> Iterator[Candidate]:
        width = self.geometry.x.output
        yield self._layer(self._matrix(3 if width > 2 and (width % 3 == 0 or width % 2 or width > 8) else 2))

    @property
    def _pitch_bytes(self) -> int:
        return self.problem.pixel_pitch * self.problem.output.dtype.itemsize

    def _matrix(self, pixels: int) -> Matrix:
        matrix = self.matrix(pixels, 2)
        if self.outputs.finish.is_hybrid:
            return replace(matrix, tile=RawTile(**vars(matrix.tile)), pitch=self._pitch_bytes)
        unsigned = UnsignedRequantizer(**vars(matrix.tile.requantizer))
        return replace(matrix, tile=replace(matrix.tile, requantizer=unsigned))

    def _layer(self, matrix: Matrix) -> Candidate:
        problem, geometry, pixels, finish = self.problem, self.geometry, matrix.tile.pixels, self.outputs.finish
        full = multiply(matrix, self.chip)
        narrow = multiply(narrowed(matrix, pixels - 1), self.chip) if geometry.x.output % pixels else None
        window_bytes = 4 * self.steps * pixels
        code = Code(
            "tiled/on_int8.convolve",
            name=code_name(problem),
            geometry=geometry,
            type=problem.input.type,
            zero_point=problem.input.zero_point,
            pitch=problem.pixel_pitch,
            pixels=pixels,
            steps=self.steps,
            totals=self.totals,
            multiply=full.code,
            narrow=narrow and narrow.code,
            finish=finish if finish.is_hybrid else None,
            is_on_stack=window_bytes <= MOST_STACK_BYTES,
        )
        arguments = self.window_arguments(None) | {"weights": self.packed(matrix)}
        arguments |= self.outputs.arguments if finish.is_hybrid else {}
        arguments |= {"windows": Scratch(window_bytes)} if window_bytes > MOST_STACK_BYTES else {}
        reading = self.chip.flash_waits(matrix.bytes, geometry.pixels) / geometry.pixels
        converting = geometry.output_channels * (6 + prices_of(self.chip).output(problem.stage)) * finish.is_hybrid
        gathering = 15 + geometry.y.taps * (15 + 8 * geometry.x.taps) + 6 * self.steps
        pixel = (full.cycles + reading + 15) / pixels + gathering + converting
        excess = narrow.cycles + reading - (full.cycles + reading) * (pixels - 1) / pixels if narrow else 0
        cost = Cost(
            per_call=geometry.batch * (30 + (pixels - 1) / 2 * excess),
            per_row=geometry.batch * geometry.x.output * pixel,
            code_bytes=300 + full.bytes + (narrow.bytes if narrow else 0),
        )
        rows = geometry.y.output
        return Candidate(
            code, arguments, rows, grain(geometry, pixels), geometry.batch, multiplies=problem.multiplies, cost=cost
        )
