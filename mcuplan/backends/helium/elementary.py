"""MAXIMUM, MINIMUM, and the float32 functions that take a few instructions. See floats.py for cores without floats."""

import math
from functools import cache

import numpy as np

from mcuplan.backends.arm.assembler import Register
from mcuplan.backends.arm.assembler.vectors import VECTOR_BYTES, float_bits
from mcuplan.backends.helium.float_maps import run_with_plain_c
from mcuplan.backends.helium.maps import MapLoop
from mcuplan.chips.chip import Chip
from mcuplan.ir.problems.arithmetic import EXTREMES, UNBOUNDED, Elementary
from mcuplan.kernels.kernel import RoundsOtherwise
from mcuplan.kernels.maps import MapKernel, MapRoutine


class HeliumElementary(MapKernel[Elementary]):
    name = "Helium elementary"
    computes = Elementary

    def applies(self) -> bool:
        return super().applies() and self.arithmetic.is_simple and self.types[0] != "int32"

    def run(self, multiple: int) -> MapRoutine:
        form = self.arithmetic
        if self.types[0] == "float32":
            return _float_function(form.operation, form.constants, form.bounds, self.singles, self.chip)
        return _extreme(form.operation, self.types[0], self.singles, self.chip)


class HeliumHardSwish(RoundsOtherwise, MapKernel[Elementary]):
    """It multiplies by a sixth where the reference divides."""

    name = "Helium hard swish"
    computes = Elementary

    def applies(self) -> bool:
        return super().applies() and self.arithmetic.operation == "hard_swish"

    def run(self, multiple: int) -> MapRoutine:
        return _hard_swish(self.chip)


@cache
def _extreme(operation: str, type: str, singles: tuple[bool, ...], chip: Chip) -> MapRoutine:
    size = np.dtype(type).itemsize
    loop = MapLoop(chip, (type,) * 3, VECTOR_BYTES // size)
    held = {index: loop.single(index) for index in (0, 1) if singles[index]}

    def body() -> Register:
        inputs = [held.get(index) or loop.load(index) for index in (0, 1)]
        sign = "u" if type == "uint8" else "s"
        loop.asm.op(f"v{operation[:3]}.{sign}{8 * size}", results := loop.asm.take_one("results", "q"), *inputs)
        return results

    return loop.finish(f"{operation}_{type}", f"Gives the {operation} of each pair of inputs.", body)[1]


@cache
def _float_function(
    operation: str, constants: tuple[float, ...], bounds: tuple[float, float], singles: tuple[bool, ...], chip: Chip
) -> MapRoutine:
    """It compares and then selects, and so treats a NaN as the references do. `VMAXNM` would always drop it."""
    loop = MapLoop(chip, ("float32",) * (len(singles) + 1))
    asm, held = loop.asm, {index: loop.single(index) for index, is_single in enumerate(singles) if is_single}
    filled = [loop.filled(float(constant), "a constant of the function") for constant in constants]
    low, high = (loop.filled(float(bound), "a bound") if math.isfinite(bound) else None for bound in bounds)

    def body() -> Register:
        operands = [*(held.get(index) or loop.load(index) for index in range(len(singles))), *filled]
        a, b, result = operands[0], operands[-1], asm.take_one("four results", "q")
        if operation == "clamp" and low:
            # Helium takes a denormal number for 0. With "ge", a negative one does not get past a bound of 0.
            asm.op("vcmp.f32", "ge", low, a)
            asm.op("vpsel", result, low, a)
        elif operation in EXTREMES:
            asm.op("vcmp.f32", "gt", *((a, b) if operation == "maximum" else (b, a)))
            asm.op("vpsel", result, a, b)
        elif operation == "squared_difference":
            asm.op("vsub.f32", result, a, b)
            asm.op("vmul.f32", result, result, result)
        elif operation in ("prelu", "leaky_relu"):
            asm.op("vmul.f32", result, a, b)
            asm.op("vcmp.f32", "ge" if operation == "prelu" else "gt", a, "zr")
            asm.op("vpsel", result, a, result)
        else:
            asm.op(f"v{operation}.f32", result, a, b)
            if low:  # A NaN from Helium's arithmetic never has the sign bit, so the bits can be compared as integers.
                asm.op("vmin.u32" if bounds[0] else "vmax.s32", result, result, low)
        if high:
            asm.op("vcmp.f32", "gt", result, high)
            asm.op("vpsel", result, high, result)
        return result

    built = loop.finish(f"{operation}_float32", f"Computes {operation} in four lanes.", body)
    facts = {"operation": operation, "constants": constants, "bounds": bounds, "singles": singles}
    return run_with_plain_c("elementary", built, **facts)


@cache
def _hard_swish(chip: Chip) -> MapRoutine:
    loop = MapLoop(chip, ("float32",) * 2)
    asm, (shut, open) = loop.asm, (loop.filled(bound, "a bound of the gate") for bound in (0.0, 1.0))
    three, sixth = asm.hold(float_bits(3), "3"), asm.hold(float_bits(1 / 6), "1 / 6")

    def body() -> Register:
        x, gate = loop.load(0), asm.take_one("their gates", "q")
        asm.op("vadd.f32", gate, x, three)
        asm.op("vmul.f32", gate, gate, sixth)
        asm.op("vmaxnm.f32", gate, gate, shut)
        asm.op("vminnm.f32", gate, gate, open)
        asm.op("vmul.f32", x, x, gate)
        return x

    built = loop.finish("hard_swish_float32", "Multiplies each x by (x + 3) / 6, clamped to between 0 and 1.", body)
    return run_with_plain_c(
        "elementary", built, operation="hard_swish", constants=(), bounds=UNBOUNDED, singles=(False,)
    )
