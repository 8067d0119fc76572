"""What the float kernels share.

A core may have Helium for integers only. So templates/backends/helium/floats.c.j2 pairs each of their functions with
plain C that reads the same constants, and the preprocessor chooses.
"""

import math
from collections.abc import Sequence

from mcuplan.backends.arm.assembler import Function, Register
from mcuplan.backends.arm.assembler.vectors import VectorAssembler, float_bits
from mcuplan.ir.arguments import Code
from mcuplan.ir.problems import Clamp, Contraction, Dequantization

Bounds = tuple[float, float]


def bounds_of(problem: Contraction) -> Bounds:
    stage = problem.stage
    return (stage.low, stage.high) if isinstance(stage, Clamp | Dequantization) else (-math.inf, math.inf)


def with_plain_c(macro: str, function: Function, **facts: object) -> Code:
    return Code(f"helium/floats.{macro}", name=function.name, function=function, **facts)


def clamp_floats(asm: VectorAssembler, vectors: Sequence[Register], bounds: Bounds) -> None:
    """A NaN is never greater, and so it stays. `VMAXNM` would replace it."""
    for is_high, value in enumerate(bounds):
        if math.isfinite(value):
            with asm.borrow(1, "a bound of the outputs", "q") as (bound,):
                asm.broadcast(bound, 32, float_bits(value))
                for vector in vectors:
                    asm.op("vcmp.f32", "gt", *((vector, bound) if is_high else (bound, vector)))
                    asm.op("vpsel", vector, bound, vector)
