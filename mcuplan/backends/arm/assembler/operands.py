"""What an instruction can work on. Each operand's `str` is its unified assembler syntax."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import Literal

Bank = Literal["r", "s", "d", "q"]
"""Core registers; the FPU's, in single or double precision; or Helium's vectors. q1 is d2 and d3, or s4 to s7."""
_WORDS = {"r": 1, "s": 1, "d": 2, "q": 4}


@dataclass(frozen=True, order=True)
class Register:
    bank: Bank
    number: int

    @property
    def is_low(self) -> bool:
        """Whether 16-bit instructions reach it."""
        return self.bank == "r" and self.number < 8

    @property
    def mask(self) -> int:
        """One bit for each of its words. The FPU's follow those of the 16 core registers."""
        words = _WORDS[self.bank]
        return ((1 << words) - 1) << (self.number * words + 16 * (self.bank != "r"))

    def __str__(self) -> str:
        return {13: "sp", 14: "lr", 15: "pc"}.get(self.number * (self.bank == "r"), f"{self.bank}{self.number}")


R9, SP, LR, PC = (Register("r", number) for number in (9, 13, 14, 15))


@dataclass(frozen=True)
class Address:
    base: Register
    offset: int | Register = 0
    moves: Literal["before", "after"] | None = None
    """Whether the base itself moves by the offset, before or after the access."""

    def __str__(self) -> str:
        if self.moves == "after":
            return f"[{self.base}], #{self.offset}"
        return f"[{self.base}{f', {text(self.offset)}' if self.offset else ''}]{'!' if self.moves else ''}"


def at(base: Register, offset: int | Register = 0) -> Address:
    return Address(base, offset)


def after(base: Register, step: int) -> Address:
    """Accesses the base's own address, and then moves it on."""
    return Address(base, step, "after" if step else None)


def before(base: Register, step: int) -> Address:
    """Moves the base on, and accesses the new address."""
    return Address(base, step, "before" if step else None)


@dataclass(frozen=True)
class Moving:
    """The base of a load or store of several words, which then moves past them."""

    register: Register

    def __str__(self) -> str:
        return f"{self.register}!"


def moving(base: Register) -> Moving:
    return Moving(base)


@dataclass(frozen=True)
class Shifted:
    register: Register
    kind: str
    bits: int

    def __str__(self) -> str:
        return f"{self.register}, {self.kind} #{self.bits}"


def shifted(register: Register, kind: Literal["lsl", "lsr", "asr", "ror"], bits: int) -> Register | Shifted:
    return Shifted(register, kind, bits) if bits else register


@dataclass(frozen=True)
class Lane:
    register: Register
    index: int

    def __str__(self) -> str:
        return f"{self.register}[{self.index}]"


@dataclass(frozen=True)
class Slot:
    """A word in the stack frame, which can be used wherever an address can."""

    depth: int
    """Its distance below the saved registers, in bytes."""


Operand = Register | Address | Moving | Shifted | Lane | Slot | int | str | Sequence[Register]
"""An int is an immediate, and a sequence is a register list. A str is a condition or a label, and never a register."""


def text(operand: Operand) -> str:
    if isinstance(operand, int):
        return f"#{operand}" if abs(operand) < 0x10000 else f"#{operand % 2**32:#x}"
    if isinstance(operand, list | tuple):
        return f"{{{ranges(operand)}}}"
    return str(operand)


def ranges(registers: Iterable[Register]) -> str:
    """The registers as a list of ranges, such as "r2-r5, r8, lr"."""
    words: list[str] = []
    for _, pairs in groupby(enumerate(sorted(registers)), lambda pair: (pair[1].bank, pair[1].number - pair[0])):
        run = [register for _, register in pairs]
        words += [f"{run[0]}-{run[-1]}"] if len(run) > 2 and run[-1] not in (LR, PC) else map(str, run)
    return ", ".join(words)


def is_high(register: Register) -> bool:
    """On Thumb-1, such a register can only be moved, compared and added to."""
    return not register.is_low
