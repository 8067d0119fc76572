"""Hybrid convolutions and fully connected layers, on the int8 kernel.

That kernel leaves its int32 sums in the output, and a second pass turns them into floats where they lie.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cache

import numpy as np

from mcuplan.assembler import Function, at
from mcuplan.assembler.vectors import LANES, VECTOR_BYTES, VectorAssembler
from mcuplan.chips.chip import Chip
from mcuplan.integers import round_up
from mcuplan.ir.arguments import Argument, Code, Constant, RowCount, Scratch
from mcuplan.ir.candidate import Candidate
from mcuplan.ir.graph import Tensor
from mcuplan.ir.problems import Contraction, Dequantization, RawSums
from mcuplan.kernels.common import padded
from mcuplan.kernels.helium.floats import Bounds, bounds_of, clamp_floats, with_plain_c
from mcuplan.kernels.helium.integer_convolution import IntegerConvolution
from mcuplan.kernels.kernel import register


@dataclass(frozen=True)
class FloatRecords:
    """For each four channels its records hold their scales, their biases and, if asymmetric, their weights' totals."""

    channels: int
    pitch: int
    is_asymmetric: bool
    is_stepwise: bool
    bounds: Bounds


@register
class HybridConvolution(IntegerConvolution):
    name = "Helium hybrid dot products"

    def __init__(self, problem: Contraction, chip: Chip) -> None:
        self.hybrid = problem
        if isinstance(problem.stage, Dequantization):
            sums = Tensor(problem.output.name, "int32", problem.output.shape)
            problem = replace(problem, output=sums, bias=np.zeros(len(problem.bias), np.int32), stage=RawSums())
        super().__init__(problem, chip)

    def applies(self) -> bool:
        return isinstance(self.hybrid.stage, Dequantization) and super().applies()

    def candidates(self) -> Iterator[Candidate]:
        stage, geometry = self.hybrid.stage, self.geometry
        assert isinstance(stage, Dequantization)
        shape = geometry.output_channels, self.problem.pixel_pitch
        conversion = FloatRecords(*shape, stage.is_asymmetric, stage.is_stepwise, bounds_of(self.hybrid))
        function, pixel_cycles = _convert(conversion, self.chip)
        tables = [stage.weight_scales, self.hybrid.bias]
        tables += [self.problem.centred_weights.sum(axis=1).astype(np.int32).view(np.float32)] * stage.is_asymmetric
        words = np.stack([np.asarray(table, np.float32).view(np.int32) for table in tables], axis=1)
        records = padded(words, LANES).reshape(-1, LANES, len(tables)).swapaxes(1, 2).ravel()
        more: dict[str, Argument] = {"records": Constant("records", records), "range": self.hybrid.read_range}
        for layer in super().candidates():
            assert isinstance(layer.kernel, Code)
            arguments = {**layer.arguments, "output": self.hybrid.write}
            padding_bytes = 0
            if stage.is_asymmetric and geometry.is_padded:
                # Padding holds the zero point, which is only known at run time.
                padding_bytes = geometry.x.input * geometry.input_channels if geometry.y.is_padded else 1
                arguments["padding"] = Scratch(padding_bytes)
            code = Code(
                "helium/floats.hybrid",
                name=f"hybrid_{layer.kernel.name}",
                sum=layer.kernel,
                parameters=tuple(arguments),
                padding_bytes=padding_bytes,
                convert=with_plain_c("convert", function, conversion=conversion),
            )
            cost = replace(
                layer.cost,
                per_call=layer.cost.per_call + geometry.batch * (25 + function.cycles + padding_bytes / 2),
                per_row=layer.cost.per_row + geometry.batch * geometry.x.output * pixel_cycles,
                code_bytes=layer.cost.code_bytes + function.bytes + 80,
            )
            arguments |= {"output_pixels": RowCount(geometry.x.output), **more}
            yield replace(layer, kernel=code, arguments=arguments, cost=cost)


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
