"""An integer SVDF, in three passes over its state: move it on, append the newest features, and weight it.

All the memories lie one behind the other, so one copy moves them all. That leaves a neighbour's oldest value in each
filter's newest place, which the second pass overwrites.
"""

from collections.abc import Iterator
from functools import cache

import numpy as np

from mcuplan.backends.arm.assembler import Function, after, at
from mcuplan.backends.arm.assembler.vectors import LANES, VECTOR_BYTES, VectorAssembler, is_even, load_of, store_of
from mcuplan.backends.helium.requantization import scale_by
from mcuplan.chips.chip import Chip
from mcuplan.integers import ceil_div, round_up
from mcuplan.ir.arguments import Argument, Code, Constant, Read, Write, c_type
from mcuplan.ir.candidate import Candidate
from mcuplan.ir.cost import Cost
from mcuplan.ir.graph import OMITTED, Array
from mcuplan.ir.problems import SvdfFactors, SvdfStep
from mcuplan.ir.problems.requantization import Factor
from mcuplan.kernels.kernel import Kernel, only_if
from mcuplan.kernels.recurrent.blocks import BlockedProduct, block_size, in_blocks

BLOCK = 64
"""The most filters or units whose sums are on the stack at once."""
LONGEST_UNROLLED = 8
"""Vectors of one unit's memory."""


class HeliumSvdf(Kernel[SvdfStep]):
    name = "Helium SVDF"
    solves = SvdfStep

    def applies(self) -> bool:
        return isinstance(self.problem.arithmetic, SvdfFactors)

    @only_if
    def weights_are_constant(self) -> bool:
        """The weights and the bias are constant."""
        problem = self.problem
        has_constant_bias = problem.bias is OMITTED or problem.bias.is_constant
        return problem.features.is_constant and problem.time_weights.is_constant and has_constant_bias

    def candidates(self) -> Iterator[Candidate]:
        problem, factors, chip, state = self.problem, self.problem.arithmetic, self.chip, self.problem.state
        assert isinstance(factors, SvdfFactors)
        (filters, memory), batch = problem.time_weights.shape, problem.input.shape[0]
        units, size = filters // problem.rank, block_size(filters, BLOCK)
        product = BlockedProduct(problem.features, blocks := in_blocks(filters, size), chip)
        features, feature_arguments = product.call("feature", "input", "sums")
        move = _move(filters * memory, state.type, chip) if memory > 1 else None
        append = _append(memory, state.type, factors.to_state, state.zero_point, size, chip)
        weigh = _weigh(problem.rank * memory, state.type, min(units, BLOCK), chip)
        finish = _finish(factors.to_output, problem.output.zero_point, min(units, BLOCK), chip)
        steps = {"move": move, "append": append, "weigh": weigh, "finish": finish}
        shape = {"batch": batch, "depth": problem.features.depth, "filters": filters, "memory": memory, "units": units}
        code = Code(
            "helium/recurrent.svdf",
            name=f"svdf_{problem.features.depth}_to_{units}",
            type=state.type,
            block_filters=size,
            block_units=min(units, BLOCK),
            features=features,
            **shape,
            **{key: function and function.code for key, function in steps.items()},
        )
        arguments: dict[str, Argument] = {"input": Read(problem.input), "time_weights": Read(problem.time_weights)}
        arguments |= {"bias": Constant("bias", self._bias()), "state": Write(state), "output": Write(problem.output)}
        cycles = (move.cycles if move else 0) + len(blocks) * (product.cycles + append.cycles)
        cycles += units / min(units, BLOCK) * (weigh.cycles + finish.cycles)
        code_bytes = 120 + product.code_bytes + sum(function.bytes for function in steps.values() if function)
        yield Candidate(
            code,
            arguments | feature_arguments,
            multiplies=batch * (problem.features.multiplies + problem.time_weights.count),
            cost=Cost(
                per_call=20 + batch * (cycles + chip.flash_waits(problem.time_weights.bytes)), code_bytes=code_bytes
            ),
            kernel_name=f"{self.name} on {product.kernel_name}",
        )

    def _bias(self) -> Array:
        """It also takes the state's zero point off the sums."""
        problem = self.problem
        weights = problem.time_weights.value.reshape(problem.output.shape[-1], -1).astype(np.int64)
        bias = 0 if problem.bias is OMITTED else problem.bias.value
        return np.asarray(bias - problem.state.zero_point * weights.sum(axis=1)).astype(np.int32)


@cache
def _move(count: int, type: str, chip: Chip) -> Function:
    asm, size = VectorAssembler(chip), np.dtype(type).itemsize
    state, values, lanes = (
        asm.parameter(f"{c_type(type)} *state"),
        asm.take_one("values on their way", "q"),
        VECTOR_BYTES // size,
    )
    with asm.repeated(count - 1, lanes=lanes):
        asm.op(load_of(size, lanes), values, at(state, size))
        asm.step(store_of(size, lanes), values, state, VECTOR_BYTES)
    return asm.finish(f"move_on_{count}_{type}", f"Moves {count} values down by one place, and drops the first.")


@cache
def _append(memory: int, type: str, factor: Factor, zero_point: int, usual_count: int, chip: Chip) -> Function:
    asm, size = VectorAssembler(chip), np.dtype(type).itemsize
    features, state, count = map(asm.parameter, ("const int32_t *features", f"{c_type(type)} *state", "int32_t count"))
    places, values = asm.take_one("the newest place of four filters", "q"), asm.take_one("their features", "q")
    with asm.borrow(1, "the first place, in filters", where=is_even) as (first,):
        asm.constant(first, 1)
        asm.op("vidup.u32", places, first, 1)
    asm.with_scalar("vmul.i32", places, places, memory * size)
    asm.with_scalar("vsub.i32", places, places, size)
    _hold_factor(asm, factor, zero_point)
    with asm.repeated(count, ceil_div(usual_count, LANES), LANES), asm.interleaved():
        asm.step("vldrw.32", values, features, VECTOR_BYTES)
        scale_by(asm, values, *factor)
        for bits in (32, 16)[: 3 - size]:
            asm.op(f"vqmovnb.s{bits}", values, values)
        if zero_point:  # The references add it after the clamp, so it may wrap.
            asm.with_scalar("vadd.i32", values, values, zero_point)
        asm.op(store_of(size, LANES), values, at(state, places))
        asm.add(state, state, LANES * memory * size)
    summary = f"Scales the features of `count` filters, and stores each at the end of its memory of {memory} values."
    return asm.finish(f"append_features_{memory}_{type}", summary)


@cache
def _weigh(length: int, type: str, usual_count: int, chip: Chip) -> Function:
    asm, size = VectorAssembler(chip), np.dtype(type).itemsize
    declarations = f"const {c_type(type)} *state", f"const {c_type(type)} *weights", "int32_t *totals", "int32_t count"
    state, weights, totals, count = map(asm.parameter, declarations)
    total, operands = asm.take_one("one unit's total"), asm.take(2, "its memory and its weights", "q")
    widest = VECTOR_BYTES // size
    lanes = next((each for each in (16, 8, 4) if each <= widest and length % each == 0), 0)

    def add(lanes: int, is_first: bool) -> None:
        for vector, pointer in zip(operands, (state, weights), strict=True):
            asm.step(load_of(size, lanes), vector, pointer, lanes * size)
        asm.op(f"vmladav{'' if is_first else 'a'}.s{128 // lanes}", total, *operands)

    if lanes and length <= LONGEST_UNROLLED * lanes:
        with asm.repeated(count, usual_count):
            for first in range(0, length, lanes):
                add(lanes, first == 0)
            asm.op("str", total, after(totals, 4))
    else:
        with asm.loop(usual_count) as each_unit:
            asm.constant(total, 0)
            with asm.repeated(length, lanes=widest):
                add(widest, is_first=False)
            for pointer in (state, weights):
                asm.add(pointer, pointer, (length - round_up(length, widest)) * size)
            asm.op("str", total, after(totals, 4))
            asm.op("subs", count, count, 1)
            asm.repeat(each_unit, "ne")
    return asm.finish(f"weigh_{length}_{type}", f"For each of `count` units, the dot product of {length} values.")


@cache
def _finish(factor: Factor, zero_point: int, usual_count: int, chip: Chip) -> Function:
    asm = VectorAssembler(chip)
    declarations = "const int32_t *totals", "const int32_t *bias", "int8_t *output", "int32_t count"
    *pointers, output, count = map(asm.parameter, declarations)
    values, biases = operands = asm.take(2, "four totals, and their biases", "q")
    _hold_factor(asm, factor, zero_point)
    with asm.repeated(count, ceil_div(usual_count, LANES), LANES), asm.interleaved():
        for vector, pointer in zip(operands, pointers, strict=True):
            asm.step("vldrw.32", vector, pointer, VECTOR_BYTES)
        asm.op("vadd.i32", values, values, biases)
        scale_by(asm, values, *factor)
        if zero_point:
            asm.with_scalar("vqadd.s32", values, values, zero_point)
        for bits in (32, 16):
            asm.op(f"vqmovnb.s{bits}", values, values)
        asm.step(store_of(1, LANES), values, output, LANES)
    return asm.finish("finish_units", "Adds the biases to `count` totals, and requantises them.")


def _hold_factor(asm: VectorAssembler, factor: Factor, zero_point: int) -> None:
    asm.hold(factor.multiplier, "the multiplier")
    asm.hold(1, "1, to round negative halves")
    if zero_point:
        asm.hold(zero_point, "the zero point")
