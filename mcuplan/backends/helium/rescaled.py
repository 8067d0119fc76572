"""Quantised arithmetic in any type and with any broadcast. It works in four lanes."""

from collections.abc import Iterable
from functools import cache

import numpy as np

from mcuplan.backends.arm.assembler import Register
from mcuplan.backends.arm.assembler.vectors import VectorAssembler
from mcuplan.backends.helium.maps import MapLoop
from mcuplan.backends.helium.requantization import VectorRequantization, VectorTables, scale_by
from mcuplan.chips.chip import Chip
from mcuplan.ir.problems import Factor
from mcuplan.ir.problems.arithmetic import Operation, Rescaled, Term
from mcuplan.kernels.maps import MapKernel, MapRoutine
from mcuplan.kernels.requantization import OutputFormat


class HeliumRescaled(MapKernel[Rescaled]):
    name = "Helium arithmetic"
    computes = Rescaled

    def run(self, multiple: int) -> MapRoutine:
        form, stage = self.arithmetic, OutputFormat.of(self.arithmetic.requantization)
        inputs = tuple(zip(form.terms, self.singles, strict=True))
        tables = VectorTables.of(form.requantization, self.problem.output.dtype, max(map(abs, form.bounds)))
        is_quick = tables and not (tables.form.shifts_left or form.positive or stage.rounds_once)
        quick = (tables.form, int(tables.factors[0])) if tables and is_quick else None
        factor = form.requantization.factor
        return rescaled_run(form.operation, self.types, inputs, factor, form.positive, stage, self.chip, quick)


class OutputClamp:
    """Adds the output's zero point to scaled values, and leaves each in the lowest bits of its lane, clamped."""

    def __init__(self, asm: VectorAssembler, stage: OutputFormat, type: str) -> None:
        self._asm, self._zero_point, self._type = asm, stage.zero_point, type
        info = np.iinfo(type)
        self._bounds: list[Register] = []
        if (stage.low, stage.high) != (info.min, info.max):
            self._bounds = asm.take(2, "the lowest and the highest output", "q")
            for vector, value in zip(self._bounds, (stage.low, stage.high), strict=True):
                asm.broadcast(vector, 32, value)

    def apply(self, values: Register, form: VectorRequantization | None = None) -> None:
        """Values that a `form` has scaled already have the zero point."""
        asm = self._asm
        if self._zero_point and not form:
            asm.with_scalar("vqadd.s32", values, values, self._zero_point)
        if self._bounds:
            asm.op("vmax.s32", values, values, self._bounds[0])
            asm.op("vmin.s32", values, values, self._bounds[1])
            return
        if not (form and form.fits_16_bits):
            asm.op("vqmovnb.s32", values, values)
        if self._type != "int16":
            asm.op("vqmovnb.s16" if self._type == "int8" else "vqmovunb.s16", values, values)


def hold_constants(asm: VectorAssembler, factors: Iterable[Factor], offsets: Iterable[int]) -> dict[int, Register]:
    """Keeps in registers all that `scale_by` needs for these factors, and the offsets that are not 0."""
    constants = dict.fromkeys(filter(None, offsets), "a zero point")
    for multiplier, shift in factors:
        constants |= {multiplier: "a multiplier"} | ({1: "1, to round negative halves"} if shift < 0 else {})
    return {value: asm.hold(value, holds) for value, holds in constants.items()}


def _make_term(asm: VectorAssembler, values: Register, term: Term) -> None:
    if term.zero_point:
        asm.with_scalar("vsub.i32", values, values, term.zero_point)
    if term.gain is None:
        if term.headroom:
            asm.op("vshl.i32", values, values, term.headroom)
        scale_by(asm, values, *term.factor)
    elif term.gain.bit_count() != 1:
        asm.with_scalar("vmul.i32", values, values, term.gain)
    elif term.gain > 1:
        asm.op("vshl.i32", values, values, term.gain.bit_length() - 1)


@cache
def rescaled_run(
    operation: Operation,
    types: tuple[str, ...],
    inputs: tuple[tuple[Term, bool], ...],
    factor: Factor,
    positive: Factor | None,
    stage: OutputFormat,
    chip: Chip,
    quick: tuple[VectorRequantization, int] | None = None,
) -> MapRoutine:
    """`inputs` has each input's term, and whether it is a single value. `quick` is a form that scales the result in
    two multiplications, with its shift factor."""
    loop = MapLoop(chip, types)
    asm, output_clamp = loop.asm, OutputClamp(loop.asm, stage, types[-1])
    singles = {index: loop.single(index) for index, (_, is_single) in enumerate(inputs) if is_single}
    for index, values in singles.items():
        _make_term(asm, values, inputs[index][0])
    moving = {index: term for index, (term, is_single) in enumerate(inputs) if not is_single}
    factors = [factor, *filter(None, [positive]), *(term.factor for term in moving.values() if term.gain is None)]
    held = hold_constants(asm, factors, [stage.zero_point, *(term.zero_point for term in moving.values())])
    zero_point = held.get(stage.zero_point) or (asm.hold(0, "a zero point") if quick else None)
    shift_factors = loop.filled(quick[1], "the output's shift factor") if quick else None

    def body() -> Register:
        terms = singles | {index: loop.load(index) for index in moving}
        for index, term in moving.items():
            _make_term(asm, terms[index], term)
        result = above = terms[0]
        if positive:
            asm.op("vmov", above := asm.take_one("the results for inputs that are not negative", "q"), terms[0])
            asm.op("vcmp.s32", "ge", terms[0], "zr")
        if operation != "requantize":
            result = asm.take_one("four results", "q")
            mnemonic = {"add": "vadd", "sub": "vsub", "squared_difference": "vsub"}.get(operation, "vmul")
            asm.op(f"{mnemonic}.i32", result, terms[0], terms[1])
        if operation == "squared_difference":
            asm.op("vmul.i32", result, result, result)
        if quick and shift_factors and zero_point:
            quick[0].multiply(asm, [result], held[factor.multiplier])
            quick[0].shift_right(asm, [result], shift_factors, zero_point)
        else:
            scale_by(asm, result, *factor)
        if positive:
            scale_by(asm, above, *positive)
            asm.op("vpsel", result, above, result)
        output_clamp.apply(result, quick[0] if quick else None)
        return result

    summary = f"Computes {operation.replace('_', ' ')} from {types[0]} to {types[-1]}, with its scales built in."
    return loop.finish(f"{operation}_{types[0]}", summary, body)[1]
