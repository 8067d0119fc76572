"""The loop that the elementwise kernels share, and table look-ups."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache

import numpy as np

from mcuplan.backends.arm.assembler import Function, Register, at
from mcuplan.backends.arm.assembler.encoding import LOADS
from mcuplan.backends.arm.assembler.vectors import VectorAssembler, float_bits, load_of, store_of
from mcuplan.chips.chip import Chip
from mcuplan.ir.arguments import Constant, c_type
from mcuplan.ir.problems.arithmetic import ByteTable
from mcuplan.kernels.maps import MapKernel, MapRoutine, input_names


def load_type(type: str, lanes: int) -> str:
    return load_of(np.dtype(type).itemsize, lanes, "u" if type == "uint8" else "s")


def store_type(type: str, lanes: int) -> str:
    return store_of(np.dtype(type).itemsize, lanes)


class MapLoop:
    """Builds the function of a `MapRoutine`. `types` are those of the inputs and then of the output."""

    def __init__(self, chip: Chip, types: Sequence[str], lanes: int = 4, table: str | None = None) -> None:
        self.asm = asm = VectorAssembler(chip)
        self._types, self._lanes = types, lanes
        *inputs, output = map(c_type, types)
        names = input_names(len(inputs))
        self._pointers = [asm.parameter(f"const {type} *{name}") for type, name in zip(inputs, names, strict=True)]
        self._output, self._count = asm.parameter(f"{output} *output"), asm.parameter("int32_t count")
        self.tables = [asm.parameter(f"const {c_type(table)} *table")] if table else []

    def filled(self, value: float, holds: str) -> Register:
        """A vector with a constant in each 32-bit lane."""
        vector = self.asm.take_one(holds, "q")
        self.asm.broadcast(vector, 32, value if isinstance(value, int) else float_bits(value))
        return vector

    def single(self, index: int) -> Register:
        """A vector with an input's one value in each lane."""
        asm, vector = self.asm, self.asm.take_one("the single value of an input", "q")
        asm.op(LOADS[self._types[index]], pointer := self._pointers[index], at(pointer))
        asm.op(f"vdup.{128 // self._lanes}", vector, pointer)
        return vector

    def load(self, index: int) -> Register:
        """The next elements of an input."""
        vector, type = self.asm.take_one("elements of an input", "q"), self._types[index]
        self.asm.step(load_type(type, self._lanes), vector, self._pointers[index], self._bytes(type))
        return vector

    def finish(self, name: str, summary: str, body: Callable[[], Register]) -> tuple[Function, MapRoutine]:
        """`body` loads the inputs, and returns the vector that holds the outputs."""
        asm, type = self.asm, self._types[-1]
        with asm.repeated(self._count, times=0, lanes=self._lanes) as loop, asm.interleaved():
            asm.step(store_type(type, self._lanes), body(), self._output, self._bytes(type))
        function = asm.finish(name, summary)
        cycles = loop.cycles + 1  # The first load of a pass waits for the last one's store to leave the pipeline.
        return function, MapRoutine(function.code, function.cycles + cycles / 2, cycles / self._lanes, function.bytes)

    def _bytes(self, type: str) -> int:
        return self._lanes * np.dtype(type).itemsize


class HeliumLookUp(MapKernel[ByteTable]):
    name = "Helium table"
    computes = ByteTable

    def run(self, multiple: int) -> MapRoutine:
        if (offset := self.arithmetic.offset) is not None:
            return _add_offset(self.types, offset, self.chip)
        return replace(_look_up(self.types, self.chip), tables={"table": Constant("table", self.arithmetic.entries)})


@cache
def _look_up(types: tuple[str, ...], chip: Chip) -> MapRoutine:
    loop = MapLoop(chip, types, lanes=16, table=types[-1])

    def body() -> Register:
        inputs, entries = loop.load(0), loop.asm.take_one("their entries", "q")
        loop.asm.op("vldrb.u8", entries, at(loop.tables[0], inputs))
        return entries

    return loop.finish(f"look_up_{types[0]}", "Replaces each byte by its entry in a table.", body)[1]


@cache
def _add_offset(types: tuple[str, ...], offset: int, chip: Chip) -> MapRoutine:
    loop = MapLoop(chip, types, lanes=16)
    step = loop.asm.hold(offset, "the offset")

    def body() -> Register:
        loop.asm.op("vadd.i8", values := loop.load(0), values, step)
        return values

    return loop.finish(f"{types[0]}_to_{types[1]}", f"Adds {offset} to each byte, and lets it wrap around.", body)[1]
