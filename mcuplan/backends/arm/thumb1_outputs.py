"""Requantisation in Thumb-1 assembly, which has no long multiplication, and so multiplies 16-bit halves.

A sum times its multiplier is cut to 30 bits fewer, and shifted right by the channel's shift. That leaves one bit more
than the output has, and adding 1 before dropping that bit rounds it.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from mcuplan.backends.arm.assembler import Assembler, Register, Slot, at
from mcuplan.ir.graph import Array
from mcuplan.ir.problems import Contraction, Requantization
from mcuplan.kernels.requantization import OutputFormat


@dataclass(frozen=True)
class Thumb1Stage:
    format: OutputFormat
    type: str = "int8"
    is_short: bool = False
    """Whether the multipliers have only an upper half, as those of int64 sums do. Any int32 sum then suits."""

    @classmethod
    def of(cls, problem: Contraction) -> Self | None:
        """The result is None unless every factor is below 1/2, and every sum is small enough with its bias."""
        stage = problem.stage
        if not isinstance(stage, Requantization) or problem.output.type not in ("int8", "uint8", "int16"):
            return None
        least_shift = np.where(stage.multipliers == 0, 2, stage.right_shifts).min()
        is_short = bool(stage.rounds_once and least_shift >= 2 and not (stage.multipliers & 0xFFFF).any())
        is_small = problem.largest_sums.max() < 2 ** (31 if is_short else 29) and abs(stage.zero_point) < 256
        is_exact = is_small and least_shift >= 1 and stage.multipliers.min() >= 0
        return cls(OutputFormat.of(stage), problem.output.type, is_short) if is_exact else None

    def factors(self, stage: Requantization) -> Array:
        """[channel, (multiplier, shift)]. A short multiplier's product is cut by two bits more."""
        short = stage.multipliers >> 16, (stage.right_shifts - 2).clip(min=0)
        return np.column_stack(short if self.is_short else (stage.multipliers, stage.right_shifts)).astype(np.int32)


class OutputWriter:
    """Stores sums at rising distances from `output`, and moves that where they are out of reach."""

    def __init__(self, asm: Assembler, stage: Thumb1Stage, output: Register, registers: list[Register]) -> None:
        """It works in six low `registers`."""
        self._asm, self._stage, self._output, self._passed = asm, stage, output, 0
        self._sum, self._value, self._spare, self._lower, self._upper, self._shift = registers

    def load_factor(self, record: Slot, offset: int, step: int) -> None:
        """Loads a multiplier and a shift from `offset` bytes past the pointer in `record`, and moves that by `step`."""
        asm, spare, upper = self._asm, self._spare, self._upper
        asm.op("ldr", spare, record)
        asm.op("ldr", upper, at(spare, offset))
        asm.op("ldr", self._shift, at(spare, offset + 4))
        if step:
            asm.add(spare, spare, step)
            asm.op("str", spare, record)
        if not self._stage.is_short:
            asm.op("uxth", self._lower, upper)
            asm.op("asrs", upper, upper, 16)

    def next_output(self, slot: Slot, step: int) -> None:
        """Takes `output` from a slot, which then points `step` elements further on."""
        self._asm.op("ldr", self._output, slot)
        self._asm.add(self._spare, self._output, step * np.dtype(self._stage.type).itemsize)
        self._asm.op("str", self._spare, slot)

    def store(self, own: Register, index: int, partner: Register | None = None) -> None:
        """Stores output `index` from the sum `own`, which holds its bias. It may also hold `partner` times 2^16."""
        asm, format, sum, value, spare = self._asm, self._stage.format, self._sum, self._value, self._spare
        size = np.dtype(self._stage.type).itemsize
        if format.clamps_negatives:
            asm.constant(value, format.low % 256**size)
        asm.op("mov", sum, own)
        if partner:
            asm.op("mov", spare, partner)
            asm.op("lsls", spare, spare, 16)
            asm.op("subs", sum, sum, spare)
        elif format.clamps_negatives:
            asm.op("cmp", sum, 0)
        done = asm.label()
        if format.clamps_negatives:
            asm.skip_to(done, "mi")
        with asm.counted(0.65 if format.clamps_negatives else 1):
            self._multiply_by_short() if self._stage.is_short else self._multiply()
            if format.corrects_sign:  # The second rounding takes negative halves down.
                asm.op("asrs", spare, value, 31)
                asm.op("adds", value, value, spare)
                asm.op("adds", value, value, spare)
            asm.add(value, value, int(not format.rounds_once))
            asm.op("asrs", value, self._shift)
            asm.add(value, value, 2 * format.zero_point + 1)
            asm.op("asrs", value, value, 1)
            self._clamp()
        asm.place(done)
        if index - self._passed > 31:
            asm.move(self._output, (index - self._passed) * size, spare)
            self._passed = index
        asm.op("strh" if size == 2 else "strb", value, at(self._output, (index - self._passed) * size))

    def _multiply_by_short(self) -> None:
        """value = sum * upper >> 16"""
        asm, sum, value = self._asm, self._sum, self._value
        asm.op("uxth", value, sum)
        asm.op("asrs", sum, sum, 16)
        asm.op("muls", value, self._upper, value)
        asm.op("muls", sum, self._upper, sum)
        asm.op("lsrs", value, value, 16)
        asm.op("adds", value, value, sum)

    def _multiply(self) -> None:
        """value = sum * multiplier >> 30. Most sums of bytes have no upper half, and skip its products."""
        asm, sum, value, spare = self._asm, self._sum, self._value, self._spare
        asm.op("sxth", value, sum)
        asm.op("subs", sum, sum, value)
        asm.op("movs", spare, value)
        asm.op("muls", spare, self._lower, spare)
        asm.op("asrs", spare, spare, 16)
        asm.op("muls", value, self._upper, value)
        asm.op("adds", value, value, spare)
        asm.op("asrs", sum, sum, 16)
        asm.skip_to(short := asm.label(), "eq")
        with asm.counted(1 if self._stage.type == "int16" else 0.4):
            asm.op("movs", spare, sum)
            asm.op("muls", spare, self._lower, spare)
            asm.op("adds", value, value, spare)
            asm.op("muls", sum, self._upper, sum)
            asm.op("lsls", sum, sum, 2)
        asm.place(short)
        asm.op("asrs", value, value, 14)
        asm.op("adds", value, value, sum)

    def _clamp(self) -> None:
        asm, format, value, spare = self._asm, self._stage.format, self._value, self._spare
        type, limits, can_be_low = self._stage.type, np.iinfo(self._stage.type), format.low != format.zero_point
        if format.high == limits.max and (format.low == limits.min if can_be_low else format.high > 255):
            # One comparison tells whether the value fits its type. If not, its sign picks the bound.
            asm.op({"int8": "sxtb", "uint8": "uxtb", "int16": "sxth"}[type], spare, value)
            asm.op("cmp", spare, value)
            asm.skip_to(within := asm.label(), "eq")
            with asm.counted(0.25):
                asm.op("asrs", value, value, 31)
                asm.constant(spare, format.high)
                asm.op("eors", value, spare)
            asm.place(within)
            return
        for bound, is_within in [(format.low, "ge")] * can_be_low + [(format.high, "le")]:
            if not (is_byte := 0 <= bound < 256):
                asm.constant(spare, bound)
            asm.op("cmp", value, bound if is_byte else spare)
            asm.skip_to(within := asm.label(), is_within)
            asm.op("movs", value, bound if is_byte else spare)
            asm.place(within)
