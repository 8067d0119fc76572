"""The tiled convolution with each way to compute a tile."""

from functools import cached_property

import numpy as np

from mcuplan.chips.chip import Chip
from mcuplan.integers import round_up
from mcuplan.ir.problems import Contraction
from mcuplan.kernels.common import padded
from mcuplan.kernels.kernel import register
from mcuplan.kernels.tiled import dsp, fpu, thumb1
from mcuplan.kernels.tiled.convolution import TiledConvolution
from mcuplan.kernels.tiled.tile import Products, Shape, Tile, products_in_c
from mcuplan.targets import Feature, InstructionSet


@register
class CTiles(TiledConvolution):
    name = "C tiles"

    def suits_core(self) -> bool:
        return not self.chip.has(Feature.DSP) and not Thumb1Tiles(self.problem, self.chip).suits_core()

    def ways_to_compute(self, tile: Tile) -> list[Products]:
        return [products_in_c(tile, self.chip)]


@register
class Thumb1Tiles(TiledConvolution):
    name = "Thumb-1 tiles"
    weight_type = "int32"

    def suits_core(self) -> bool:
        return self.chip.target.instruction_set is InstructionSet.THUMB1 and self.outputs.sum_type == "int32"

    def shapes(self) -> list[Shape]:
        return [(1, thumb1.CHANNELS)]

    def ways_to_compute(self, tile: Tile) -> list[Products]:
        return [thumb1.products(tile, self.chip)]


@register
class FpuTiles(TiledConvolution):
    name = "FPU tiles"
    needs = (Feature.DSP,)

    def suits_core(self) -> bool:
        return self.chip.has(Feature.DSP) and self.problem.sum_type == "float32"

    def ways_to_compute(self, tile: Tile) -> list[Products]:
        return [fpu.products(tile, self.chip) if self.chip.has(Feature.FPU) else products_in_c(tile, self.chip)]


@register
class DspTiles(TiledConvolution):
    name = "DSP tiles"
    needs = (Feature.DSP,)
    weight_type = "int32"

    def suits_core(self) -> bool:
        return self.chip.has(Feature.DSP) and self.problem.sum_type != "float32"

    def shapes(self) -> list[Shape]:
        return dsp.SHAPES

    def narrowed(self, shape: Shape) -> Shape:
        pixels, channels = super().narrowed(shape)
        return pixels, round_up(channels, 2)

    def fits(self, tile: Tile) -> bool:
        return super().fits(tile) and dsp.fits(tile, self.chip)

    def ways_to_compute(self, tile: Tile) -> list[Products]:
        return [dsp.products(tile, self.chip, is_paired) for is_paired in self._pairings]

    def gathered_type(self) -> str:
        return "int16"

    def gathering_may_pay(self) -> bool:
        is_ready = self.problem.input.type == "int16" and self.chip.has(Feature.UNALIGNED)
        return not is_ready or super().gathering_may_pay()

    @cached_property
    def _pairings(self) -> list[bool]:
        """One pixel may be a block of a recurrent layer whose other blocks cannot be paired, so it gets both."""
        outputs, input = self.outputs, self.problem.input.type
        if input == "int16" or outputs.weight_offset:
            return [False]
        starts = outputs.bias if outputs.has_starts else np.zeros(len(outputs.bias), np.int32)
        if not dsp.can_pair(padded(outputs.weights, 2), padded(starts, 2), input):
            return [False]
        return [True, False] if self.geometry.pixels == 1 else [True]


def tiles_for(problem: Contraction, chip: Chip) -> TiledConvolution:
    """Even for an int8 problem, for which it is not otherwise asked."""
    return next(
        kernel for kind in (CTiles, Thumb1Tiles, FpuTiles, DspTiles) if (kernel := kind(problem, chip)).suits_core()
    )
