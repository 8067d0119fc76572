"""Hybrid convolutions and fully connected layers, on the int8 kernel.

That kernel leaves its int32 sums in the output, and a second pass turns them into floats where they lie.
"""

from dataclasses import dataclass, replace
from functools import cache, cached_property

import numpy as np

from mcuplan.backends.arm.assembler import Function, at
from mcuplan.backends.arm.assembler.vectors import LANES, VECTOR_BYTES, VectorAssembler
from mcuplan.backends.helium.floats import Bounds, bounds_of, clamp_floats, with_plain_c
from mcuplan.backends.helium.integer_convolution import IntegerConvolution
from mcuplan.chips.chip import Chip
from mcuplan.integers import round_up
from mcuplan.ir.arguments import Argument, Constant
from mcuplan.ir.graph import Tensor
from mcuplan.ir.problems import Contraction, Dequantization, RawSums
from mcuplan.kernels.common import padded
from mcuplan.kernels.routine import Routine


@dataclass(frozen=True)
class FloatRecords:
    """For each four channels its records hold their scales, their biases and, if asymmetric, their weights' totals."""

    channels: int
    pitch: int
    is_asymmetric: bool
    is_stepwise: bool
    bounds: Bounds


class HybridConvolution(IntegerConvolution):
    name = "Helium hybrid dot products"
    variants = ("hybrid",)

    @cached_property
    def summing(self) -> Contraction:
        problem = self.problem
        sums = Tensor(problem.output.name, "int32", problem.output.shape)
        return replace(problem, output=sums, bias=np.zeros(len(problem.bias), np.int32), stage=RawSums())

    @property
    def stage(self) -> Dequantization:
        assert isinstance(self.problem.stage, Dequantization)
        return self.problem.stage

    def finished(self, multiply: Routine, pixels: int) -> list[Routine]:
        stage, channels = self.stage, self.geometry.output_channels
        conversion = FloatRecords(channels, self.pitch, stage.is_asymmetric, stage.is_stepwise, bounds_of(self.problem))
        function, pixel_cycles = _convert(conversion, self.chip)
        convert = Routine.of(function, with_plain_c("convert", function, conversion=conversion), passes=0)
        convert = replace(convert, cycles=function.cycles + pixels * pixel_cycles)
        return [multiply.given(output="(int32_t *)(void *)output"), convert.given(outputs="output")]

    def operands(self, weights: Constant) -> dict[str, Argument]:
        tables = [self.stage.weight_scales, self.problem.bias]
        tables += [
            self.problem.centred_weights.sum(axis=1).astype(np.int32).view(np.float32)
        ] * self.stage.is_asymmetric
        words = np.stack([np.asarray(table, np.float32).view(np.int32) for table in tables], axis=1)
        records = padded(words, LANES).reshape(-1, LANES, len(tables)).swapaxes(1, 2).ravel()
        return {"weights": weights, "records": Constant("records", records), "range": self.problem.read_range}


@cache
def _convert(conversion: FloatRecords, chip: Chip) -> tuple[Function, float]:
    """Also returns the cycles for each pixel."""
    asm = VectorAssembler(chip)
    declarations = "void *outputs", "int32_t pixels", "const int32_t *records", "const float *range"
    outputs, pixels, first_record, scale = map(asm.parameter, declarations)
    record, minus_zero_point = asm.take_one("the next record"), asm.take_one("minus the input's zero point")
    values, scales, addends = asm.take(3, "four sums, their scales, and what is added to them", "q")
    if conversion.is_asymmetric:
        with asm.borrow(1, "the zero point as a float", "s") as (single,):
            asm.op("vldr", single, at(scale, 4))
            asm.op("vcvt.s32.f32", single, single)
            asm.op("vmov", minus_zero_point, single)
        asm.op("rsb", minus_zero_point, minus_zero_point, 0)
    asm.op("ldr", scale, at(scale))
    with asm.loop(times=0) as each_pixel:
        asm.op("mov", record, first_record)
        with asm.repeated(conversion.channels, lanes=LANES), asm.interleaved():
            asm.op("vldrw.32", values, at(outputs))
            if conversion.is_asymmetric:
                asm.op("vldrw.32", addends, at(record, 2 * VECTOR_BYTES))
                asm.op("vmla.s32", values, addends, minus_zero_point)
            asm.op("vcvt.f32.s32", values, values)
            asm.op("vldrw.32", addends, at(record, VECTOR_BYTES))
            asm.step("vldrw.32", scales, record, (2 + conversion.is_asymmetric) * VECTOR_BYTES)
            if conversion.is_stepwise:
                asm.op("vmul.f32", values, values, scales)
            else:
                asm.op("vmul.f32", scales, scales, scale)
            asm.op("vmul.f32", values, values, scale if conversion.is_stepwise else scales)
            asm.op("vadd.f32", values, values, addends)
            clamp_floats(asm, [values], conversion.bounds)
            asm.step("vstrw.32", values, outputs, VECTOR_BYTES)
        asm.add(outputs, outputs, 4 * (conversion.pitch - round_up(conversion.channels, LANES)))
        asm.op("subs", pixels, pixels, 1)
        asm.repeat(each_pixel, "ne")
    summary = f"Turns the int32 sums of {conversion.channels} channels into floats, where they lie."
    return asm.finish(f"dequantize_sums_{conversion.channels}", summary), each_pixel.cycles
