"""Conversion between floats and quantised values. See floats.py for cores without floats."""

from dataclasses import replace
from functools import cache

import numpy as np

from mcuplan.backends.arm.assembler import Function, Register
from mcuplan.backends.arm.assembler.vectors import float_bits
from mcuplan.backends.helium.maps import MapLoop
from mcuplan.chips.chip import Chip
from mcuplan.ir.arguments import Code
from mcuplan.ir.problems.arithmetic import Conversion
from mcuplan.kernels.kernel import only_if
from mcuplan.kernels.maps import MapKernel, MapRoutine


def run_with_plain_c(macro: str, built: tuple[Function, MapRoutine], **facts: object) -> MapRoutine:
    """Pairs the assembly with this macro's plain C, which a build without Helium's floats gets in its place."""
    function, run = built
    return replace(run, code=Code(f"helium/maps.{macro}", name=function.name, function=function, **facts))


class HeliumConversion(MapKernel[Conversion]):
    name = "Helium conversion"
    computes = Conversion

    @only_if
    def scale_is_moderate(self) -> bool:
        """The scale is between 2^-60 and 2^60, so that it does no harm that Helium takes denormal numbers for 0."""
        return 2**-60 <= self.arithmetic.scale <= 2**60

    def run(self, multiple: int) -> MapRoutine:
        build = _quantize if self.types[0] == "float32" else _dequantize
        return build(self.types, self.arithmetic.scale, self.arithmetic.zero_point, self.chip)


@cache
def _quantize(types: tuple[str, ...], scale: float, zero_point: int, chip: Chip) -> MapRoutine:
    """Helium cannot divide, and a product with the reciprocal may be one bit off, which shows at a half step.

    So a fused multiply-add gives the product's exact remainder, and a second adds what that is worth. The sum is the
    correctly rounded quotient, but for a power of two over a scale one bit short of another. That quotient comes out
    as a power of two instead of one bit above it, which rounds to the same step.
    """
    loop, info = MapLoop(chip, types), np.iinfo(types[-1])
    asm, steps = loop.asm, (int(info.min) - zero_point, int(info.max) - zero_point)
    low, high = (loop.filled(end * scale, "a bound of the inputs") for end in steps)
    negated = asm.hold(float_bits(-scale), "-scale")
    reciprocal = asm.hold(float_bits(float(1 / np.float32(scale))), "1 / scale")
    offset = asm.hold(zero_point, "the zero point")

    def body() -> Register:
        x, quotient = loop.load(0), asm.take_one("their quotients", "q")
        asm.op("vmaxnm.f32", x, x, low)
        asm.op("vminnm.f32", x, x, high)
        asm.op("vmul.f32", quotient, x, reciprocal)
        asm.op("vfma.f32", x, quotient, negated)
        asm.op("vfma.f32", quotient, x, reciprocal)
        asm.op("vcvta.s32.f32", quotient, quotient)
        asm.op("vadd.i32", quotient, quotient, offset)
        return quotient

    summary = "Divides by the scale, as a product that is corrected by its remainder. NaN gives the lowest value."
    built = loop.finish(f"quantize_to_{types[-1]}", summary, body)
    return run_with_plain_c("quantize", built, type=types[-1], scale=scale, zero_point=zero_point, steps=steps)


@cache
def _dequantize(types: tuple[str, ...], scale: float, zero_point: int, chip: Chip) -> MapRoutine:
    loop = MapLoop(chip, types)
    asm = loop.asm
    offset, factor = asm.hold(zero_point, "the zero point"), asm.hold(float_bits(scale), "the scale")

    def body() -> Register:
        asm.op("vsub.i32", x := loop.load(0), x, offset)
        asm.op("vcvt.f32.s32", x, x)
        asm.op("vmul.f32", x, x, factor)
        return x

    built = loop.finish(f"dequantize_{types[0]}", "Multiplies each value less its zero point by the scale.", body)
    return run_with_plain_c("dequantize", built, scale=scale, zero_point=zero_point)
