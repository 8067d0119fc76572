"""What the assembler adds for Helium: ordering instructions for its pipelines, hardware loops, and short offsets."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import groupby

import numpy as np

from mcuplan.backends.arm.assembler.builder import Assembler, CodeBlock
from mcuplan.backends.arm.assembler.interleaving import Statement, interleaved
from mcuplan.backends.arm.assembler.operands import LR, Address, Operand, Register, after, at, before
from mcuplan.chips.chip import Chip
from mcuplan.integers import ceil_div

VECTOR_BYTES = 16
LANES = 4
"""The number of lanes in a vector of words or floats."""
HALFWORD_LANES = 8


def reach(mnemonic: str) -> int:
    """The largest offset of a vector load or store, in bytes. It is 127 of the elements in memory."""
    return 127 * {"b": 1, "h": 2, "w": 4}[mnemonic[4]]


def load_of(element_bytes: int, lanes: int, sign: str = "s") -> str:
    """The load of so many elements, whose sign is "s" or "u". It widens them if they do not fill the vector."""
    bits = 128 // lanes
    return f"vldr{' bh w'[element_bytes]}.{sign * (bits > 8 * element_bytes)}{bits}"


def store_of(element_bytes: int, lanes: int) -> str:
    """The store of the lowest bytes of so many lanes."""
    return f"vstr{' bh w'[element_bytes]}.{128 // lanes}"


def float_bits(value: float) -> int:
    return int(np.float32(value).view(np.int32))


def is_even(register: Register) -> bool:
    """Only such a core register can take the sum over a vector's lanes."""
    return register.number % 2 == 0


def is_odd(register: Register) -> bool:
    return not is_even(register)


@dataclass(frozen=True)
class ElementsAt(Address):
    """The address for a gather whose vector of offsets counts elements of 2 or 4 bytes."""

    element_bytes: int = 2

    def __str__(self) -> str:
        return f"[{self.base}, {self.offset}, uxtw #{self.element_bytes // 2}]"


class VectorAssembler(Assembler):
    def __init__(self, chip: Chip) -> None:
        super().__init__(chip)
        self._held: list[Statement] | None = None
        self._constants: dict[int, Register] = {}

    def op(self, mnemonic: str, *operands: Operand) -> None:
        self._state(Statement(self.instruction(mnemonic, operands)))

    def predicated(self, mnemonic: str, *operands: Operand) -> None:
        """An instruction that touches only the lanes that the last `vctp` or `vcmp` chose."""
        self._state(Statement(self.instruction(mnemonic.replace(".", "t.", 1), operands), is_predicated=True))

    @contextmanager
    def interleaved(self) -> Iterator[None]:
        """Emits these instructions in an order that alternates between the pipelines, and has the same result.

        Only registers are tracked. So there may be no label, no use of the flags, and no load of what a store wrote.
        """
        self._held = []
        yield
        self._emit_held()

    @contextmanager
    def in_order(self) -> Iterator[None]:
        """Interrupts `interleaved`, for a loop in the middle of it."""
        self._emit_held()
        yield
        self._held = []

    def _emit_held(self) -> None:
        statements, self._held = self._held or [], None
        self._emit(interleaved(statements, self._core))

    def _emit(self, statements: Iterable[Statement]) -> None:
        """One `vpst` serves up to four predicated instructions in a row."""
        for is_predicated, same in groupby(statements, lambda statement: statement.is_predicated):
            run = list(same)
            for index, statement in enumerate(run):
                if is_predicated and index % 4 == 0:
                    super().op("vps" + "t" * min(4, len(run) - index))
                super().op(statement.instruction.mnemonic, *statement.instruction.operands)

    @contextmanager
    def repeated(self, count: int | Register, times: float = 1, lanes: int = 0) -> Iterator[CodeBlock]:
        """A hardware loop, which costs nothing after its first pass. It runs `count` times, which must be 1 or more.

        With `lanes`, `count` is of elements, and the last pass touches only those that are left. Where `count` is a
        register, the cycles are counted for so many `times`.
        """
        with self.borrow(1, "the counter of a hardware loop", where=lambda register: register == LR):
            if isinstance(count, int):
                self.constant(LR, count)
                times, count = ceil_div(count, lanes or 1), LR
            if lanes or count != LR:
                self.op(f"dlstp.{128 // lanes}" if lanes else "dls", LR, count)
            with self.loop(times) as loop:
                yield loop
                self.op("letp" if lanes else "le", LR, f"{loop.label}b")

    def step(self, mnemonic: str, vector: Register, pointer: Register, bytes: int, is_predicated: bool = False) -> None:
        """Loads or stores a vector, and then moves the pointer on by any number of bytes."""
        is_near = abs(bytes) <= reach(mnemonic)
        (self.predicated if is_predicated else self.op)(mnemonic, vector, after(pointer, bytes * is_near))
        self.add(pointer, pointer, 0 if is_near else bytes)

    def broadcast(self, vector: Register, bits: int, value: int) -> None:
        """Sets every lane. A value of more than 8 bits passes through a core register."""
        if bits == 8 or 0 <= value < 256:
            self.op(f"vmov.i{bits}", vector, value % 256)
        elif 0 <= ~value < 256:
            self.op(f"vmvn.i{bits}", vector, ~value)
        else:
            with self.borrow(1, "a constant on its way into a vector") as (scalar,):
                self.constant(scalar, value)
                self.op(f"vdup.{bits}", vector, scalar)

    def hold(self, value: int, holds: str) -> Register:
        """Keeps a constant in a register to the end of the function. `with_scalar` then finds it there."""
        self._constants[value] = register = self.take_one(holds, where=lambda each: each != LR)
        self.constant(register, value)
        return register

    def with_scalar(self, mnemonic: str, target: Register, source: Register, value: int) -> None:
        """A vector instruction whose last operand is a constant in a core register."""
        if value in self._constants:
            self.op(mnemonic, target, source, self._constants[value])
            return
        with self.borrow(1, "a constant for the next instruction") as (scalar,):
            self.constant(scalar, value)
            self.op(mnemonic, target, source, scalar)

    def _state(self, statement: Statement) -> None:
        if self._held is None:
            self._emit([statement])
        else:
            self._held.append(statement)


class Cursor:
    """A pointer whose place in its data is known when the code is built. It moves so that short offsets suffice."""

    def __init__(
        self, asm: VectorAssembler, register: Register, position: int = 0, is_predicated: bool = False
    ) -> None:
        self._access = asm.predicated if is_predicated else asm.op
        self._asm = asm
        self.register = register
        self.position = position

    def seek(self, position: int) -> None:
        self._asm.add(self.register, self.register, position - self.position)
        self.position = position

    def walk(self, mnemonic: str, vector: Register, position: int) -> None:
        """Accesses a position and stays there. This is free for as long as each step is short."""
        if abs(position - self.position) > reach(mnemonic):
            self.seek(position)
        self._access(mnemonic, vector, before(self.register, position - self.position))
        self.position = position

    def look(self, mnemonic: str, vector: Register, position: int) -> None:
        """Accesses a position. The pointer moves only if it must, and then so as to reach as far ahead as it can."""
        if abs(position - self.position) > reach(mnemonic):
            self.seek(position + reach(mnemonic))
        self._access(mnemonic, vector, at(self.register, position - self.position))
