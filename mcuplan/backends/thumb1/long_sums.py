"""The 64-bit sums of a product of two int16 activations, on a core whose multiplications give only 32 bits.

Two products can add up to 2^31, but their negative always fits a word. That word is added to one total, which wraps and
so is the sum's lower word. Its upper half is added to another, which is near enough to give the sum's upper word.
"""

import numpy as np

from mcuplan.backends.arm.assembler import Register, at, moving
from mcuplan.backends.arm.assembler.operands import is_high
from mcuplan.backends.arm.sums import TileWriter
from mcuplan.ir.graph import Array
from mcuplan.kernels.kernel import only_if
from mcuplan.kernels.sizes import TileShape
from mcuplan.kernels.sums import SumKernel, Summation, SumTile


class Thumb1LongTiles(SumKernel):
    name = "Thumb-1 64-bit tiles"
    sum_types = ("int64",)
    weight_types = ("int16",)

    @only_if
    def rough_total_is_near(self) -> bool:
        """The depth is below 65,536."""
        return self.depth < 2**16

    def shapes(self) -> list[TileShape]:
        return [(1, 3 if self.chip.reserves_r9 else 4)]

    def summations(self, tile: SumTile) -> list[Summation]:
        """A word holds two weights of one channel."""
        function, pairs = _LongSumWriter(tile, self.chip, unrolled=8).write(), (tile.length + 1) // 2

        def pack(weights: Array) -> Array:
            halves = np.pad(weights[:, :, 0].astype("<i2"), [(0, 0), (0, 0), (0, tile.length % 2)])
            return halves.view("<i4").swapaxes(1, 2).reshape(len(weights), -1)

        places = [(k // 2 * 2 * tile.channels + k % 2, 2) for k in range(tile.length)]
        sizes = function.cycles, function.bytes, "int32", pairs * tile.channels
        return [Summation(function.code, *sizes, pack, places=lambda: places)]


class _LongSumWriter(TileWriter):
    def start_sums(self, starts: Register | None) -> None:
        asm, count = self.asm, 2 * self.tile.channels
        self._inputs = asm.take(2, "two inputs, of which the first is negated")
        totals = asm.take(min(count, asm.free(where=is_high)), "the totals of words and of halves", where=is_high)
        totals += asm.take(count - len(totals), "more of those")
        asm.constant(self._inputs[0], 0)
        for total in totals:
            asm.op("mov", total, self._inputs[0])
        self._totals = list(zip(totals[::2], totals[1::2], strict=True))

    def take_operands(self) -> None:
        self._word = self.asm.take_one("two weights")

    def multiply(self, inputs: range, passed: int) -> None:
        asm, word, two = self.asm, self._word, self.spare
        for first in inputs[::2]:
            values = self._inputs[: inputs.stop - first]
            for index, value in enumerate(values, first - passed):
                asm.op("ldrh", value, at(*self.places(index)[0]))
                asm.op("sxth", value, value)
            asm.op("rsbs", values[0], values[0], 0)
            for low, rough in self._totals:
                asm.load_next(self.weights, [word])
                asm.op("sxth", two, word)
                asm.op("muls", two, values[0])
                for second in values[1:]:
                    asm.op("asrs", word, word, 16)
                    asm.op("muls", word, second)
                    asm.op("subs", two, two, word)
                asm.op("add", low, two)
                asm.op("asrs", two, two, 16)
                asm.op("add", rough, two)

    def store_sums(self, pointer: Register) -> None:
        """As `long_sum` in templates/kernels/matrices.c.j2, but both totals are still negated."""
        asm, (lower, upper) = self.asm, self._inputs
        for low, rough in self._totals:
            asm.op("mov", lower, low)
            asm.op("rsbs", lower, lower, 0)
            asm.op("lsrs", upper, lower, 16)
            asm.op("add", upper, rough)
            asm.op("rsbs", upper, upper, 0)
            asm.op("asrs", upper, upper, 16)
            asm.op("stm", moving(pointer), [lower, upper])
