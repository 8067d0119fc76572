"""An integer tile of one pixel by four channels in assembly, for the Cortex-M0.

Compilers keep sums on the stack here, since multiplying needs the eight low registers. But ADD reaches the high ones.
"""

from functools import lru_cache

import numpy as np

from mcuplan.backends.arm.assembler import Register, at
from mcuplan.backends.arm.sums import TileWriter
from mcuplan.chips.chip import Chip
from mcuplan.ir.graph import Array
from mcuplan.kernels.sizes import TileShape
from mcuplan.kernels.sums import SumKernel, Summation, SumTile

CHANNELS = 4
"""A word holds one weight of each."""


class Thumb1Tiles(SumKernel):
    name = "Thumb-1 tiles"
    sum_types = ("int32",)

    def shapes(self) -> list[TileShape]:
        return [(1, CHANNELS)]

    def summations(self, tile: SumTile) -> list[Summation]:
        return [_summation(tile, self.chip)]


@lru_cache(maxsize=256)
def _summation(tile: SumTile, chip: Chip) -> Summation:
    function = _Thumb1Writer(tile, chip, unrolled=8).write()

    def pack(weights: Array) -> Array:
        by_word = np.pad(np.moveaxis(weights, 1, -1), [(0, 0)] * 3 + [(0, CHANNELS - tile.channels)])
        return np.ascontiguousarray(by_word).view("<i4").reshape(len(weights), -1)

    return Summation(function.code, function.cycles, function.bytes, "int32", tile.runs * tile.length, pack)


class _Thumb1Writer(TileWriter):
    def start_sums(self, starts: Register | None) -> None:
        asm = self.asm
        self._sums = asm.take(self.tile.channels, "the sums", where=lambda register: not register.is_low)
        self._value = asm.take_one("an input")
        if starts is None:
            asm.constant(self._value, 0)
        for channel, sum in enumerate(self._sums):
            if starts:
                asm.op("ldr", self._value, at(starts, 4 * channel))
            asm.op("mov", sum, self._value)
        asm.release(*[starts] if starts else [])

    def take_operands(self) -> None:
        self._word = self.asm.take_one("one weight of each channel")

    def multiply(self, inputs: range, passed: int) -> None:
        asm, tile, value, word, product = self.asm, self.tile, self._value, self._word, self.spare
        for index in inputs:
            asm.op("ldrh" if tile.input == "int16" else "ldrb", value, at(*self.places(index - passed)[0]))
            if tile.input != "uint8":
                asm.op("sxth" if tile.input == "int16" else "sxtb", value, value)
            asm.load_next(self.weights, [word])
            for channel, sum in enumerate(self._sums):
                if channel == CHANNELS - 1:
                    asm.op("asrs", product, word, 8)
                else:
                    if channel > 0:
                        asm.op("asrs", word, word, 8)
                    asm.op("sxtb", product, word)
                asm.add(product, product, tile.weight_offset)
                asm.op("muls", product, value)
                asm.op("add", sum, product)

    def store_sums(self, pointer: Register) -> None:
        for channel, sum in enumerate(self._sums):
            self.asm.op("mov", self._value, sum)
            self.asm.op("str", self._value, at(pointer, 4 * channel))
