"""float32 sigmoids and SOFTMAX in four lanes."""

import math
from collections.abc import Iterator
from dataclasses import replace
from functools import cache

from mcuplan.backends.arm.assembler import Function, Register, at
from mcuplan.backends.arm.assembler.vectors import LANES, VECTOR_BYTES, VectorAssembler, float_bits
from mcuplan.backends.helium.float_maps import run_with_plain_c
from mcuplan.backends.helium.maps import MapLoop
from mcuplan.chips.chip import Chip
from mcuplan.integers import ceil_div
from mcuplan.ir.arguments import Code
from mcuplan.ir.candidate import Candidate
from mcuplan.ir.problems import VectorMap
from mcuplan.ir.problems.arithmetic import FloatSigmoid
from mcuplan.kernels.kernel import Kernel, RoundsOtherwise
from mcuplan.kernels.maps import MapKernel, MapRoutine
from mcuplan.kernels.plain.vectors import vector_layer

SERIES = tuple(1 / math.factorial(power) for power in range(7, 1, -1))
"""Of (exp(r) - 1 - r) / r^2, the highest power first. It is exact to a float's last bit up to |r| = ln(2) / 2."""
LN2_PARTS = 355 / 512, math.log(2) - 355 / 512
"""The first part is so short that its product with an exponent is exact."""
VANISHING = 88.0
"""Here n is 127, for which the bits of 2^-n are those of 0."""


class HeliumFloatSigmoid(RoundsOtherwise, MapKernel[FloatSigmoid]):
    name = "Helium float sigmoid"
    computes = FloatSigmoid

    def run(self, multiple: int) -> MapRoutine:
        return _sigmoid(replace(self.arithmetic, inputs=()), self.chip)


@cache
def _sigmoid(form: FloatSigmoid, chip: Chip) -> MapRoutine:
    loop = MapLoop(chip, ("float32", "float32"))
    steps = _Series(loop.asm)

    def body() -> Register:
        x = loop.load(0)
        return steps.gated(x, *form.gate) if form.gate else steps.tanh(x) if form.is_tanh else steps.logistic(x)

    summary = f"Works from exp(-t) = 2^-n * exp(r), with t = {'2 * ' * form.is_tanh}|x| and an r near 0."
    built = loop.finish(f"{form.name}_float32", summary, body)
    return run_with_plain_c("float_sigmoid", built, is_tanh=form.is_tanh, gate=form.gate)


class HeliumFloatSoftmax(RoundsOtherwise, Kernel[VectorMap]):
    name = "Helium float softmax"
    solves = VectorMap

    def applies(self) -> bool:
        return self.problem.beta is not None

    def candidates(self) -> Iterator[Candidate]:
        beta = self.problem.beta
        function, cycles = _softmax(self.problem.depth, beta, self.chip)
        code = Code("helium/maps.float_softmax", name=function.name, function=function, beta=beta)
        yield vector_layer(self.problem, code, {}, cycles, function.bytes)


@cache
def _softmax(depth: int, beta: float, chip: Chip) -> tuple[Function, float]:
    """Also returns the cycles for each vector."""
    asm, passes = VectorAssembler(chip), ceil_div(depth, LANES)
    declarations = "const float *input", "float *output", "int32_t vectors", "int32_t depth"
    input, output, vectors, count = map(asm.parameter, declarations)
    top, total = asm.take(2, "the largest input, and the sum of the exponentials in each lane", "q")
    steps = _Series(asm)
    with asm.loop(times=0) as each_vector:
        with asm.borrow(1, "the largest input") as (largest,):
            asm.op("ldr", largest, at(input))
            with asm.repeated(count, passes, LANES):
                asm.step("vldrw.32", top, input, VECTOR_BYTES)
                asm.op("vmaxnmv.f32", largest, top)
            asm.op("vdup.32", top, largest)
        asm.add(input, input, -passes * VECTOR_BYTES)
        asm.broadcast(total, 32, 0)
        with asm.repeated(count, passes, LANES), asm.interleaved(), asm.borrow(1, "four inputs", "q") as (x,):
            asm.step("vldrw.32", x, input, VECTOR_BYTES)
            asm.op("vsub.f32", x, x, top)
            if beta != 1:
                asm.with_scalar("vmul.f32", x, x, float_bits(beta))
            exponential, rest = steps.exponential(x, is_doubled=False)
            asm.op("vfma.f32", exponential, exponential, rest)
            asm.op("vadd.f32", total, total, exponential)
            asm.step("vstrw.32", exponential, output, VECTOR_BYTES)
        asm.add(output, output, -passes * VECTOR_BYTES)
        first, *others = (Register("s", LANES * total.number + lane) for lane in range(LANES))
        for lane in others:
            asm.op("vadd.f32", first, first, lane)
        asm.op("vdiv.f32", first, Register("s", LANES * steps.one.number), first)
        with asm.borrow(1, "1 / sum") as (inverse,):
            asm.op("vmov", inverse, first)
            with asm.repeated(count, passes, LANES):
                asm.op("vldrw.32", top, at(output))
                asm.op("vmul.f32", top, top, inverse)
                asm.step("vstrw.32", top, output, VECTOR_BYTES)
        for pointer in (input, output):
            asm.add(pointer, pointer, 4 * depth - passes * VECTOR_BYTES)
        asm.op("subs", vectors, vectors, 1)
        asm.repeat(each_vector, "ne")
    summary = f"For each vector of {depth}: finds its largest value, stores the exponentials, and divides by their sum."
    return asm.finish(f"softmax_float32_{depth}", summary), each_vector.cycles


class _Series:
    def __init__(self, asm: VectorAssembler) -> None:
        self.asm = asm
        self.one, self.vanishing = asm.take(2, "1, and the largest t", "q")
        asm.broadcast(self.one, 32, float_bits(1))
        asm.broadcast(self.vanishing, 32, float_bits(VANISHING))
        for value in (1.0, *SERIES):
            asm.hold(float_bits(value), "a term of the series")

    def logistic(self, x: Register) -> Register:
        asm = self.asm
        exponential, rest = self.exponential(x, is_doubled=False)
        asm.op("vfma.f32", exponential, exponential, rest)
        asm.op("vadd.f32", divisor := rest, exponential, self.one)
        asm.op("vcmp.s32", "lt", x, "zr")
        asm.op("vpsel", exponential, exponential, self.one)
        return self._divide(exponential, divisor)

    def gated(self, x: Register, linear: float, cubic: float) -> Register:
        asm, argument = self.asm, x
        if (linear, cubic) != (1, 0):
            asm.op("vmul.f32", argument := asm.take_one("the logistic function's argument", "q"), x, x)
            self._with("vmul.f32", argument, argument, cubic)
            self._with("vadd.f32", argument, argument, linear)
            asm.op("vmul.f32", argument, argument, x)
        asm.op("vmul.f32", result := self.logistic(argument), result, x)
        return result

    def tanh(self, x: Register) -> Register:
        asm = self.asm
        power, rest = self.exponential(x, is_doubled=True)
        asm.op("vsub.f32", below_one := asm.take_one("1 - exp(-t)", "q"), self.one, power)
        asm.op("vfms.f32", below_one, power, rest)
        asm.op("vadd.f32", divisor := power, self.one, self.one)
        asm.op("vsub.f32", divisor, divisor, below_one)
        asm.op("vshr.u32", x, x, 31)
        asm.op("vshl.i32", x, x, 31)
        asm.op("vorr", x, x, below_one)
        asm.release(rest, below_one)
        return self._divide(x, divisor)

    def exponential(self, x: Register, is_doubled: bool) -> tuple[Register, Register]:
        """2^-n and exp(r) - 1. A NaN stays in the latter."""
        asm = self.asm
        power, r = asm.take_one("n, and then 2^-n", "q"), asm.take_one("t, r, and then exp(r) - 1", "q")
        asm.op("vabs.f32", r, x)
        if is_doubled:
            asm.op("vadd.f32", r, r, r)
        asm.op("vcmp.f32", "gt", r, self.vanishing)
        asm.op("vpsel", r, self.vanishing, r)
        self._with("vmul.f32", power, r, 1 / math.log(2))
        asm.op("vrintn.f32", power, power)
        asm.op("vneg.f32", r, r)
        for part in LN2_PARTS:
            self._with("vfma.f32", r, power, part)
        with asm.borrow(1, "the series", "q") as (total,):
            self._with("vmul.f32", total, r, SERIES[0])
            self._with("vadd.f32", total, total, SERIES[1])
            for coefficient in (*SERIES[2:], 1.0):
                self._with("vfmas.f32", total, r, coefficient)
            asm.op("vmul.f32", r, r, total)
        asm.op("vcvt.s32.f32", power, power)
        asm.op("vshl.i32", power, power, 23)
        asm.op("vsub.i32", power, self.one, power)
        return power, r

    def _divide(self, quotient: Register, divisor: Register) -> Register:
        """By a divisor from 1 to 2. A line gives its reciprocal to a 17th, and each step squares that error."""
        asm = self.asm
        with asm.borrow(1, "a guess at the reciprocal", "q") as (guess,):
            self._with("vmul.f32", guess, divisor, -8 / 17)
            self._with("vadd.f32", guess, guess, 24 / 17)
            asm.op("vmul.f32", quotient, quotient, guess)
            asm.op("vneg.f32", error := divisor, divisor)
            self._with("vfmas.f32", error, guess, 1.0)
        for step in range(3):
            if step:
                asm.op("vmul.f32", error, error, error)
            asm.op("vfma.f32", quotient, quotient, error)
        return quotient

    def _with(self, mnemonic: str, target: Register, source: Register, value: float) -> None:
        self.asm.with_scalar(mnemonic, target, source, float_bits(value))
