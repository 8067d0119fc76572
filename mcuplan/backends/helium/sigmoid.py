"""The int16 LOGISTIC and TANH of templates/kernels/sigmoid.c.j2, in four lanes."""

from dataclasses import replace
from functools import cache

from mcuplan.backends.arm.assembler import Register
from mcuplan.backends.arm.assembler.vectors import ElementsAt, VectorAssembler
from mcuplan.backends.helium.maps import MapLoop
from mcuplan.chips.chip import Chip
from mcuplan.ir.arguments import Code
from mcuplan.ir.problems.arithmetic import Sigmoid
from mcuplan.kernels.maps import MapKernel, MapRoutine

TABLE_BYTES = 512


class SigmoidTable:
    def __init__(self, asm: VectorAssembler, entries: Register) -> None:
        self._asm, self._entries = asm, entries
        self._next_entries = asm.take_one("the table, from its second entry")
        asm.add(self._next_entries, entries, 2)
        asm.hold(2**14, "a half, with 15 fraction bits")

    def apply(self, x: Register, is_tanh: bool, stays_inside: bool = False) -> None:
        """Interpolates the logistic of |x| in the table, less a half. Both functions are symmetric around that."""
        asm, bits = self._asm, 8 if is_tanh else 9
        with asm.borrow(4, "|x|, its place in the table, and the entries on either side", "q") as registers:
            size, index, value, rise = registers
            asm.op("vqabs.s32", size, x)
            if not stays_inside:  # Just short of the last entry the result is already the largest.
                asm.broadcast(index, 32, (255 << bits) - 1)
                asm.op("vmin.s32", size, size, index)
            asm.op("vshr.u32", index, size, bits)
            asm.op("vldrh.u32", value, ElementsAt(self._entries, index, element_bytes=2))
            asm.op("vldrh.u32", rise, ElementsAt(self._next_entries, index, element_bytes=2))
            asm.op("vsub.i32", rise, rise, value)
            asm.with_scalar("vmla.s32", size, index, -(1 << bits))
            asm.with_scalar("vmlas.s32", size, rise, -(2**15 << bits))
            asm.with_scalar("vmla.s32", size, value, 1 << bits)
            asm.op("vrshr.s32", size, size, 8 if is_tanh else 10)
            asm.op("vshr.s32", x, x, 31)
            asm.op("vorr.i32", x, 1)
            if is_tanh:
                asm.op("vmul.i32", x, x, size)
            else:
                asm.with_scalar("vmlas.s32", x, size, 2**14)


class HeliumSigmoid(MapKernel[Sigmoid]):
    name = "Helium sigmoid"
    computes = Sigmoid

    def run(self, multiple: int) -> MapRoutine:
        return _sigmoid(self.arithmetic.is_tanh, self.arithmetic.multiplier, self.arithmetic.shift, self.chip)


@cache
def _sigmoid(is_tanh: bool, multiplier: int, shift: int, chip: Chip) -> MapRoutine:
    loop = MapLoop(chip, ("int16", "int16"), table="uint16")
    asm, table = loop.asm, SigmoidTable(loop.asm, loop.tables[0])
    gain, half = loop.filled(multiplier, "the input's multiplier"), asm.hold(1 << shift >> 1, "half of its divisor")
    unit = 256 if is_tanh else 512
    for value in (-unit, unit, -(2**15) * unit):
        asm.hold(value, "a constant of the interpolation")

    def body() -> Register:
        asm.op("vmlas.s32", x := loop.load(0), gain, half)
        if shift:
            asm.op("vshr.s32", x, x, shift)
        table.apply(x, is_tanh)
        return x

    name = "tanh" if is_tanh else "logistic"
    _, run = loop.finish(f"interpolate_{name}", f"Scales each input, and interpolates its {name} in a table.", body)
    code = Code("helium/maps.sigmoid", name=f"{name}_int16", function=run.code)
    return replace(run, code=code, cycles_per_call=run.cycles_per_call + 4, code_bytes=run.code_bytes + TABLE_BYTES)
