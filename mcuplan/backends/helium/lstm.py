"""The gates and states of an integer LSTM, four units at a time. Its products are ordinary contractions."""

from dataclasses import replace
from functools import cache, cached_property

import numpy as np

from mcuplan.backends.arm.assembler import Function, Register, at
from mcuplan.backends.arm.assembler.vectors import LANES, VECTOR_BYTES, VectorAssembler, load_of, store_of
from mcuplan.backends.helium.requantization import clamp, scale_by
from mcuplan.backends.helium.sigmoid import SigmoidTable
from mcuplan.chips.chip import Chip
from mcuplan.integers import ceil_div
from mcuplan.ir.arguments import Code, c_type
from mcuplan.ir.cost import Cost
from mcuplan.ir.problems import Contraction, Factor, IntegerCell, LstmSteps, product_with
from mcuplan.kernels.kernel import only_if
from mcuplan.kernels.recurrent.lstm import MOST_UNITS, LstmKernel

INPUT_GATE, FORGET_GATE, CELL_GATE, OUTPUT_GATE = range(4)


class HeliumLstm(LstmKernel):
    name = "Helium LSTM"

    def __init__(self, problem: LstmSteps, chip: Chip) -> None:
        """The int64 sums of 16x8 are computed as int32."""
        self.original = problem
        if problem.of_input.sum_type == "int64":
            problem = replace(problem, of_input=_narrowed(problem.of_input), of_hidden=_narrowed(problem.of_hidden))
        super().__init__(problem, chip)

    def applies(self) -> bool:
        return isinstance(self.problem.arithmetic, IntegerCell)

    @cached_property
    def block_units(self) -> int:
        """Whole vectors, so that only the last block has idle lanes."""
        return min(self.problem.units, MOST_UNITS)

    @property
    def cell(self) -> IntegerCell:
        assert isinstance(self.problem.arithmetic, IntegerCell)
        return self.problem.arithmetic

    @property
    def has_wide_sums(self) -> bool:
        return self.original is not self.problem

    @only_if
    def follows_tflm(self) -> bool:
        """The activations are TFLM's, from its table."""
        return not self.cell.like_litert

    @only_if
    def sums_fit(self) -> bool:
        """Where the reference's sums have 64 bits, no input can take one beyond 32, and they are scaled down."""
        if not self.has_wide_sums:
            return True
        largest = max(each.largest_sums.max() for each in (self.original.of_input, self.original.of_hidden))
        return largest < 2**31 and all(factor.shift <= 0 for factor in (*self.cell.of_input, *self.cell.of_hidden))

    @only_if
    def cell_scale_is_usual(self) -> bool:
        """The cell state's scale is between 2^-40 and 4."""
        return -40 <= self.cell.power <= 2

    def update(self) -> tuple[Code, Cost]:
        type = self.problem.output.type
        function, cycles = _update(self.cell, self.block_units, type, self.has_wide_sums, self.chip)
        code = Code("helium/recurrent.update", name="update_units", function=function.code, type=type)
        per_unit = cycles * ceil_div(self.block_units, LANES) / self.block_units
        return code, Cost(per_call=function.cycles, per_row=per_unit, code_bytes=function.bytes + 512)


def _narrowed(product: Contraction) -> Contraction:
    return product_with(product.input, product.weights[:, 0, 0], product.bias.astype(np.int32))


@cache
def _update(cell: IntegerCell, size: int, type: str, has_wide_sums: bool, chip: Chip) -> tuple[Function, float]:
    """Also returns the cycles for four units."""
    units = _Units(cell, size, type, has_wide_sums, chip)
    with units.asm.repeated(units.count, times=0, lanes=LANES) as loop, units.asm.interleaved():
        units.update()
    summary = (
        f"Gives `count` units their new states. The sums are [gate][{size}]. A gate has 12 fraction bits before its "
        "activation, and 15 after it."
    )
    return units.asm.finish("update_units_by_vectors", summary), loop.cycles


class _Units:
    """The arithmetic is that of `integer_update` in templates/kernels/lstm.c.j2, and of sigmoid.c.j2."""

    def __init__(self, cell: IntegerCell, size: int, type: str, has_wide_sums: bool, chip: Chip) -> None:
        self.cell, self.size, self.has_wide_sums = cell, size, has_wide_sums
        self.hidden_bytes = np.dtype(type).itemsize
        self.asm = asm = VectorAssembler(chip)
        self.sums = asm.parameter("const int32_t *of_input"), asm.parameter("const int32_t *of_hidden")
        self.state, self.hidden = asm.parameter("int16_t *cell"), asm.parameter(f"{c_type(type)} *hidden")
        self.count, self.table = asm.parameter("int32_t count"), asm.parameter("const uint16_t *table")
        self.sigmoid = SigmoidTable(asm, self.table)
        asm.hold(1, "1, to round negative halves")
        asm.hold(3, "3, the table's scale")

    def update(self) -> None:
        asm, cell = self.asm, self.cell
        added, cell_gate = self._gate(INPUT_GATE), self._gate(CELL_GATE)
        asm.op("vmul.i32", added, added, cell_gate)
        asm.release(cell_gate)
        scale_by(asm, added, *cell.update)
        asm.op("vqmovnb.s32", added, added)
        asm.op("vmovlb.s16", added, added)
        state = self._gate(FORGET_GATE)
        with asm.borrow(1, "the old cell state", "q") as (old,):
            asm.op(load_of(2, LANES), old, at(self.state))
            asm.op("vmul.i32", state, state, old)
        scale_by(asm, state, 2**30, -14)
        asm.op("vadd.i32", state, state, added)
        asm.release(added)
        clamp(asm, [state], 32, cell.low, cell.high)
        asm.step(store_of(2, LANES), state, self.state, 2 * LANES)
        shift = 12 + cell.power
        asm.with_scalar("vmul.i32", state, state, 3 << max(shift, 0))
        if shift < 0:
            asm.op("vrshr.s32", state, state, -shift)
        self.sigmoid.apply(state, is_tanh=True)
        asm.op("vmul.i32", state, state, self._gate(OUTPUT_GATE))
        scale_by(asm, state, *cell.result)
        if cell.zero_point:
            asm.with_scalar("vqadd.s32", state, state, cell.zero_point)
        for bits in (32, 16)[: 3 - self.hidden_bytes]:
            asm.op(f"vqmovnb.s{bits}", state, state)
        asm.step(store_of(self.hidden_bytes, LANES), state, self.hidden, self.hidden_bytes * LANES)
        for pointer in self.sums:
            asm.add(pointer, pointer, VECTOR_BYTES)

    def _gate(self, gate: int) -> Register:
        """Each of its two parts is saturated to 16 bits, and so is their sum."""
        asm = self.asm
        parts = asm.take(2, "a gate's two parts, and then its value", "q")
        for part, pointer, factors in zip(parts, self.sums, (self.cell.of_input, self.cell.of_hidden), strict=True):
            asm.op("vldrw.32", part, at(pointer, 4 * self.size * gate))
            factor = _cut_to_16_bits(factors[gate]) if self.has_wide_sums else factors[gate]
            scale_by(asm, part, *factor, rounds_once=self.has_wide_sums)
            asm.op("vqmovnb.s32", part, part)
        asm.op("vqadd.s16", parts[0], *parts)
        asm.release(parts[1])
        asm.op("vmovlb.s16", parts[0], parts[0])
        asm.with_scalar("vmul.i32", parts[0], parts[0], 3)
        self.sigmoid.apply(parts[0], is_tanh=gate == CELL_GATE, stays_inside=gate != CELL_GATE)
        return parts[0]


def _cut_to_16_bits(factor: Factor) -> Factor:
    """As the references scale an int64 sum."""
    return Factor(min(factor.multiplier + 0x8000 >> 16, 0x7FFF) << 16, factor.shift)
