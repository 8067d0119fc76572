"""The instructions that requantise a sum and store it, as mcuplan/kernels/requantization/fused.py explains."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

from mcuplan.backends.arm.assembler import Assembler, Register, after, at, shifted
from mcuplan.backends.arm.lane_outputs import tighten_int8
from mcuplan.kernels.requantization.fused import FusedFactors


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


def store(asm: Assembler, value: Register, pointer: Register, offset: int, step: int) -> None:
    """Stores one of a tile's bytes. The one at offset 0 must come first, and moves the pointer on by `step`."""
    asm.op("strb", value, at(pointer, offset - step) if offset else after(pointer, step))
