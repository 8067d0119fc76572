"""A float tile in assembly, for the FPU of the Cortex-M4, M7 and M33.

It multiplies and then adds. On a Cortex-M4 that takes two cycles where a fused multiply-add takes three, and it rounds
as the C does, which a build without the FPU gets instead.
"""

from functools import lru_cache

from mcuplan.backends.arm.assembler import Register, at, moving
from mcuplan.backends.arm.sums import TileWriter
from mcuplan.backends.portable.sums import CTiles, summation_in_c
from mcuplan.chips.chip import Chip
from mcuplan.ir.arguments import Code
from mcuplan.kernels.sums import Summation, SumTile

LOOP_MULTIPLIES = 64
"""About so many are in the unrolled loop, which then takes 600 bytes of a flash cache."""
LONGEST_VLDR_OFFSET = 1020


class FpuTiles(CTiles):
    name = "FPU tiles"
    sum_types = ("float32",)

    @property
    def takes_sums(self) -> bool:
        return super().takes_sums and self.chip.target.backend.has_float_unit

    def summations(self, tile: SumTile) -> list[Summation]:
        return [_summation(tile, self.chip)]


@lru_cache(maxsize=256)
def _summation(tile: SumTile, chip: Chip) -> Summation:
    function, in_c = _FloatWriter(tile, chip).write(), summation_in_c(tile, chip)
    code = Code("dsp/float_sums.with_or_without_fpu", name=tile.name, function=function, **in_c.code.parameters)
    return in_c._replace(code=code, cycles=function.cycles, code_bytes=function.bytes)


class _FloatWriter(TileWriter):
    def __init__(self, tile: SumTile, chip: Chip) -> None:
        super().__init__(tile, chip, unrolled=LOOP_MULTIPLIES // max(8, tile.pixels * tile.channels))

    def start_sums(self, starts: Register | None) -> None:
        self._sums = self.asm.take(self.tile.channels * self.tile.pixels, "the sums, channel by channel", "s")
        with self.asm.borrow(1, "0") as (zero,):
            self.asm.op("mov", zero, 0)
            for sum in self._sums:
                self.asm.op("vmov", sum, zero)

    def take_operands(self) -> None:
        self._factors = self.asm.take(self.tile.channels, "one weight of each channel", "s")
        self._inputs = self.asm.take(self.tile.pixels, "one input of each pixel", "s")
        self._products = self.asm.take(2, "products", "s")

    def multiply(self, inputs: range, passed: int) -> None:
        asm = self.asm
        for index in inputs:
            asm.op("vldmia", moving(self.weights), self._factors)
            for register, (pointer, offset) in zip(self._inputs, self.places(index - passed), strict=True):
                if offset > LONGEST_VLDR_OFFSET:
                    asm.add(self.spare, pointer, offset)
                asm.op("vldr", register, at(self.spare) if offset > LONGEST_VLDR_OFFSET else at(pointer, offset))
            # Each product is added only after the next has begun, since using a result at once costs a cycle.
            pairs = [(weight, input) for weight in self._factors for input in self._inputs]
            for i in range(len(pairs) + 1):
                if i < len(pairs):
                    asm.op("vmul.f32", self._products[i % 2], *pairs[i])
                if i > 0:
                    asm.op("vadd.f32", self._sums[i - 1], self._sums[i - 1], self._products[(i - 1) % 2])

    def store_sums(self, pointer: Register) -> None:
        self.asm.op("vstmia", pointer, self._sums)
