"""Requantisation on Helium, in two multiplications for four outputs.

The first is the reference's own. The second does the rounding right shift, as a multiplication by 2**(31 - shift), and
adds the zero point.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from mcuplan.backends.arm.assembler import Register
from mcuplan.backends.arm.assembler.vectors import VectorAssembler
from mcuplan.ir.graph import Array
from mcuplan.ir.problems import Requantization
from mcuplan.kernels.requantization import OutputFormat


def largest_nudged_shift(bits: int) -> int:
    """A factor that is 1 too large pushes halves away from zero. Up to this shift it moves no other output."""
    return (30 - bits) // 2


def shift_factors(right_shifts: Array, nudge: int = 0) -> Array:
    """A shift of 0 gets 2**31 - 1, which leaves values of up to 30 bits as they are."""
    return np.asarray(np.minimum(2 ** (31 - right_shifts.astype(np.int64)) + nudge, 2**31 - 1))


@dataclass(frozen=True)
class VectorRequantization:
    """All that the instructions depend on. The zero point is in a register, so that more layers share them."""

    low: int
    high: int
    rounds_once: bool
    bits: int
    """Of an output."""
    shifts_left: bool
    subtracts_sign: bool
    """One more instruction takes 1 from negative values, so that their halves round away from zero."""
    fits_16_bits: bool
    """No input can take a scaled sum beyond int16, so it can be narrowed that far without saturation."""

    @property
    def tables(self) -> int:
        """How many words each channel needs."""
        return 2 + self.shifts_left

    @property
    def clamps(self) -> bool:
        """Whether the bounds are tighter than those that a saturating narrowing gives."""
        return (self.low, self.high) not in ([(-128, 127), (0, 255)] if self.bits == 8 else [(-32768, 32767)])

    def shift_left(self, asm: VectorAssembler, sums: Sequence[Register], shifts: Register) -> None:
        for vector in sums:
            asm.op("vqshl.s32" if self.rounds_once else "vshl.s32", vector, vector, shifts)

    def multiply(self, asm: VectorAssembler, sums: Sequence[Register], multipliers: Register) -> None:
        """`multipliers` is a vector, or a core register where all channels have the same."""
        for vector in sums:
            asm.op("vqdmulh.s32" if self.rounds_once else "vqrdmulh.s32", vector, vector, multipliers)

    def shift_right(
        self, asm: VectorAssembler, sums: Sequence[Register], factors: Register, zero_point: Register
    ) -> None:
        if self.subtracts_sign:
            with asm.borrow(1, "1, to round negative halves") as (one,):
                asm.constant(one, 1)
                for vector in sums:
                    asm.op("vqdmlah.s32", vector, vector, one)
        for vector in sums:
            asm.op("vqrdmlash.s32", vector, factors, zero_point)

    def scale(self, asm: VectorAssembler, sums: Sequence[Register], tables: Register, zero_point: Register) -> None:
        """The three steps above, for vectors of the same four channels. The pointer `tables` moves past their words."""
        with asm.borrow(2, "the multipliers and the shift factors", "q") as (multipliers, factors):
            if self.shifts_left:
                asm.step("vldrw.32", factors, tables, 16)
                self.shift_left(asm, sums, factors)
            asm.step("vldrw.32", multipliers, tables, 16)
            self.multiply(asm, sums, multipliers)
            asm.step("vldrw.32", factors, tables, 16)
            self.shift_right(asm, sums, factors, zero_point)

    def merge(self, asm: VectorAssembler, even: Register, odd: Register) -> None:
        """Joins the scaled sums of the even and the odd channels into eight lanes of 16 bits, in `even`."""
        if not self.fits_16_bits:
            asm.op("vqmovnb.s32", even, even)
        asm.op("vqmovnt.s32", even, odd)

    def saturate(self, asm: VectorAssembler, vectors: Sequence[Register], lane_bits: int) -> None:
        """Leaves each output in the lowest bits of its lane, from where a narrowing store takes it."""
        if self.clamps:
            clamp(asm, vectors, lane_bits, self.low, self.high)
            return
        for vector in vectors:
            if lane_bits == 32 and not self.fits_16_bits:
                asm.op("vqmovnb.s32", vector, vector)
            if self.bits == 8:
                asm.op("vqmovnb.s16" if self.low else "vqmovunb.s16", vector, vector)


def scale_by(asm: VectorAssembler, vector: Register, multiplier: int, shift: int, rounds_once: bool = False) -> None:
    """Scales by a factor that is built into the code. Unlike the form above, this is exact for results of any size."""
    right = max(-shift, int(rounds_once))
    if shift + right:
        asm.op("vqshl.s32" if rounds_once else "vshl.i32", vector, vector, shift + right)
    asm.with_scalar("vqdmulh.s32" if rounds_once else "vqrdmulh.s32", vector, vector, multiplier)
    if right and not rounds_once:
        asm.with_scalar("vqdmlah.s32", vector, vector, 1)
    if right:
        asm.op("vrshr.s32", vector, vector, right)


def clamp(
    asm: VectorAssembler, vectors: Sequence[Register], lane_bits: int, low: int, high: int, sign: str = "s"
) -> None:
    with asm.borrow(2, "the lowest and the highest output", "q") as bounds:
        for mnemonic, bound, value in zip(("vmax", "vmin"), bounds, (low, high), strict=True):
            asm.broadcast(bound, lane_bits, value)
            for vector in vectors:
                asm.op(f"{mnemonic}.{sign}{lane_bits}", vector, vector, bound)


class VectorTables(NamedTuple):
    """A requantisation as instructions and, for each channel, the words that they read."""

    form: VectorRequantization
    left_shifts: Array
    multipliers: Array
    factors: Array

    @classmethod
    def of(cls, requantization: Requantization, dtype: np.dtype[np.generic], largest_sums: Array | int) -> Self | None:
        """None where one channel has no right shift, and another's is so long that negative halves need correcting."""
        stage, bits = OutputFormat.of(requantization), 8 * dtype.itemsize
        multipliers = requantization.multipliers.astype(np.int64)
        shifts = -requantization.right_shifts
        # A single rounding is that of the right shift, so there must be one. A left shift makes up for it.
        right = (-shifts).clip(min=int(stage.rounds_once))
        subtracts_sign = stage.corrects_sign and bool(right.max() > largest_nudged_shift(bits))
        if subtracts_sign and right.min() == 0:
            return None
        largest = np.max(largest_sums * (multipliers * 2.0 ** (shifts - 31))) + abs(stage.zero_point) + 2
        left = shifts + right
        form = VectorRequantization(
            stage.low, stage.high, stage.rounds_once, bits, bool(left.any()), subtracts_sign, bool(largest < 2**15)
        )
        return cls(form, left, multipliers, shift_factors(right, nudge=stage.corrects_sign and not subtracts_sign))

    @property
    def is_per_tensor(self) -> bool:
        return not (self.form.shifts_left or np.ptp(self.multipliers) or np.ptp(self.factors))

    @property
    def words(self) -> Array:
        """[table, channel], in the order in which `scale` reads them."""
        return np.stack([self.left_shifts] * self.form.shifts_left + [self.multipliers, self.factors])
