"""The instructions that requantise a sum and store it. mcuplan/kernels/requantization/ explains the factors."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from mcuplan.backends.arm.assembler import Assembler, Register, after, at, shifted
from mcuplan.backends.arm.lane_outputs import tighten_int8
from mcuplan.kernels.requantization.fused import FusedFactors
from mcuplan.kernels.requantization.records import Finish


@dataclass(frozen=True)
class FusedRequantizer:
    """All that the instructions depend on. The zero point is in the factors, so more layers can share the code."""

    headroom: int
    corrects_sign: bool
    low: int
    high: int
    has_negated_sums: bool = False
    """Whether the true sign of a sum matters, and some sums are negated along with their multipliers."""

    @classmethod
    def of(cls, fused: FusedFactors) -> Self:
        stage, has_negated = fused.stage, bool((fused.factors[:, 0] < 0).any())
        return cls(fused.headroom, stage.corrects_sign, stage.low, stage.high, stage.corrects_sign and has_negated)

    @property
    def registers(self) -> int:
        """The multiplier, the offset, the shift, and one to work in if the sign matters."""
        return 3 + self.corrects_sign

    def apply(self, asm: Assembler, sum: Register, registers: Sequence[Register]) -> None:
        """Turns a sum that is already shifted left by the headroom into the stored value."""
        multiplier, offset, shift, *spare = registers
        if self.has_negated_sums:
            asm.op("eor", spare[0], sum, multiplier)
        if self.corrects_sign:
            asm.op("asr", spare[0], spare[0] if self.has_negated_sums else sum, 31)
            asm.op("add", spare[0], offset, shifted(spare[0], "lsl", self.headroom - 1))
        asm.op("smmla", sum, sum, multiplier, spare[0] if self.corrects_sign else offset)
        if sum.is_low and shift.is_low:
            asm.op("asrs", sum, shift)
        else:
            asm.op("asr", sum, sum, shift)
        if self.low == -128 or self.high == 127:
            asm.op("ssat", sum, 8, sum)
        tighten_int8(asm, sum, self.low, self.high)


@dataclass(frozen=True)
class LineRequantizer:
    """For any integer type: (sum * multiplier + offset) >> (32 + shift). It is slower, but needs no headroom."""

    finish: Finish

    @classmethod
    def of(cls, finish: Finish) -> Self | None:
        """None for any other output stage. An int16 value could overflow if a zero point were added to it."""
        is_line = finish.method == "line" or (finish.method == "signed_line" and finish.sum == "int32")
        return cls(finish) if is_line and not (finish.output == "int16" and finish.zero_point) else None

    @property
    def registers(self) -> int:
        """A channel's record, and one or two to work in."""
        return 5 + (self.finish.method == "signed_line")

    def load(self, asm: Assembler, records: Register, registers: Sequence[Register]) -> None:
        """The next channel's record, or the one that all share."""
        for register, value in zip(registers, self.finish.shared_record, strict=False):
            asm.constant(register, value)
        asm.load_next(records, registers[: self.finish.record_size])

    def apply(
        self, asm: Assembler, sum: Register, registers: Sequence[Register], upper: Register | None = None
    ) -> None:
        """Turns a sum into the stored value. An int64 one also has an `upper` word."""
        offset_low, offset_high, multiplier, shift, low, *spare = registers
        if upper:
            asm.op("mla", upper, upper, multiplier, offset_high)
            asm.op("mov", low, offset_low)
            asm.op("umlal", low, high := upper, sum, multiplier)
        elif spare:
            asm.op("and", low, sum, 0x80000000)
            asm.op("subs", low, offset_low, low)
            asm.op("sbc", high := spare[0], offset_high, 0)
            asm.op("smlal", low, high, sum, multiplier)
        else:
            asm.op("smull", low, sum, sum, multiplier)
            asm.op("adds", low, low, offset_low)
            asm.op("adc", high := sum, sum, offset_high)
        asm.op("asr", sum, high, shift)
        asm.add(sum, sum, self.finish.zero_point)
        self._clamp(asm, sum, low)

    def _clamp(self, asm: Assembler, value: Register, spare: Register) -> None:
        assert self.finish.bounds
        (low, high), limits = map(int, self.finish.bounds), np.iinfo(self.finish.output)
        floor = limits.min if low < 0 else 0
        asm.op("ssat" if floor else "usat", value, limits.max.bit_length() + bool(floor), value)
        for bound, beyond, is_tighter in (low, "lt", low > floor), (high, "gt", high < limits.max):
            if is_tighter:
                asm.constant(spare, bound)
                asm.op("cmp", value, spare)
                asm.op("it", beyond)
                asm.op(f"mov{beyond}", value, spare)


def store(asm: Assembler, value: Register, pointer: Register, offset: int, step: int, size: int = 1) -> None:
    """Stores an output of `size` bytes. The one at offset 0 must come first, and moves the pointer on by `step`."""
    address = at(pointer, (offset - step) * size) if offset else after(pointer, step * size)
    asm.op("strb" if size == 1 else "strh", value, address)
