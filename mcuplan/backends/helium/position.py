"""ARG_MAX and ARG_MIN. Each lane searches a vector of its own, so that even short vectors fill the lanes."""

import math
from collections.abc import Iterator
from dataclasses import replace
from functools import cache

import numpy as np

from mcuplan.backends.arm.assembler import Function, at
from mcuplan.backends.arm.assembler.operands import LR
from mcuplan.backends.arm.assembler.vectors import LANES, VectorAssembler, is_even, load_of
from mcuplan.chips.chip import Chip
from mcuplan.ir.arguments import Code, c_type
from mcuplan.ir.candidate import Candidate
from mcuplan.ir.cost import Cost
from mcuplan.kernels.kernel import only_if
from mcuplan.kernels.reduction import ReductionKernel


class HeliumPosition(ReductionKernel):
    name = "Helium position"

    def applies(self) -> bool:
        problem = self.problem
        return (
            problem.formula.macro == "reduction.position" and problem.input.type != "bool" and problem.input.count > 0
        )

    @only_if
    def axis_is_last(self) -> bool:
        """It searches along the last axis, in more than one vector."""
        return self.problem.loops[0] == "kr"

    def candidates(self) -> Iterator[Candidate]:
        problem, images = self.problem, self.images // self.rows
        is_max, types = problem.formula.parameters["operation"] == "max", (problem.input.type, problem.output.type)
        function, four_cycles = _search(types, self.pixels, is_max, self.chip)
        facts = {"name": function.name, "function": function, "depth": self.pixels, "is_max": is_max}
        code = Code("helium/reduction.float_positions", **facts) if types[0] == "float32" else function.code
        # A call may end in a pass whose lanes are not all in use.
        per_call = function.cycles + four_cycles / 2 * (images % LANES > 0)
        cost = Cost(per_call=per_call, per_row=images / LANES * four_cycles, code_bytes=function.bytes)
        yield replace(self.by_images(code, cost), grain=min(self.rows, LANES // math.gcd(images, LANES)))


@cache
def _search(types: tuple[str, str], depth: int, is_max: bool, chip: Chip) -> tuple[Function, float]:
    """Also returns the cycles for four vectors."""
    asm, (size, place_size) = VectorAssembler(chip), (np.dtype(each).itemsize for each in types)
    input, output = asm.parameter(f"const {c_type(types[0])} *input"), asm.parameter(f"{c_type(types[1])} *output")
    images, scalar = asm.parameter("int32_t images"), asm.take_one("a constant")
    lanes, offsets, best, left, values = asm.take(5, "lanes, offsets, best inputs, steps left at those, inputs", "q")
    sign = {"float32": "f", "uint8": "u"}.get(types[0], "s")
    load = load_of(size, LANES, sign) if size < 4 else "vldrw.u32"
    with asm.borrow(1, "the first lane's number", where=is_even) as (zero,):
        asm.constant(zero, 0)
        asm.op("vidup.u32", lanes, zero, 1)
    with asm.loop(times=0) as each_four:
        asm.comment("Lanes past the last vector repeat it")
        asm.op("sub", scalar, images, 1)
        asm.op("vdup.32", values, scalar)
        asm.op("vmin.u32", lanes, lanes, values)
        asm.with_scalar("vmul.i32", offsets, lanes, depth * size)
        asm.op(load, best, at(input, offsets))
        asm.constant(scalar, depth)
        asm.op("vdup.32", left, scalar)
        asm.add(input, input, size)
        with asm.repeated(depth - 1):
            asm.op(load, values, at(input, offsets))
            asm.op(f"vptt.{sign.replace('u', 's')}32", "gt", *((values, best) if is_max else (best, values)))
            asm.op("vmovt", best, values)
            asm.op("vdupt.32", left, LR)
            asm.add(input, input, size)
        asm.op("vdup.32", values, scalar)
        asm.op("vsub.i32", values, values, left)
        asm.op("vshl.i32", offsets, lanes, place_size.bit_length() - 1)
        for word in range(place_size // 4):
            if word:
                asm.broadcast(values, 32, 0)
            asm.op("vstrw.32", values, at(output, offsets))
            asm.add(output, output, 4)
        asm.add(output, output, (LANES - 1) * place_size)
        asm.add(input, input, (LANES - 1) * depth * size)
        asm.op("subs", images, images, LANES)
        asm.repeat(each_four, "gt")
    extreme = "largest" if is_max else "smallest"
    summary = f"Gives the first place of the {extreme} value in each of `images` vectors of {depth} values."
    return asm.finish(f"place_of_{extreme}_of_{depth}", summary), each_four.cycles
