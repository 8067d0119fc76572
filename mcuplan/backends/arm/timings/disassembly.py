"""Reads objdump's listing of compiled code, so that a trace can be timed like the assembler's own instructions."""

import re
from collections.abc import Iterator

from mcuplan.backends.arm.assembler.instruction import Instruction, effects_of
from mcuplan.backends.arm.assembler.operands import Address, Moving, Operand, Register, Shifted
from mcuplan.chips.pipeline import Effects

OBJDUMP_FLAGS = ["-m", "armv8.1-m.main", "-M", "reg-names-raw"]
"""Armv8.1-M includes the instructions of all the other cores."""

_REGISTER = r"\b([rsdq])(\d+)\b"
_OPERAND = re.compile(r"\[.*|\{.*\}|\w+, (?:ls[lr]|asr|ror) #\d+|[^, ][^,]*")


def read_instruction(mnemonic: str, operands: str, size: int) -> Effects:
    named = re.sub(r"\b(sp|lr|pc)\b", lambda name: f"r{13 + ('sp', 'lr', 'pc').index(name[0])}", operands)
    return effects_of(Instruction(mnemonic, tuple(map(_operand, _OPERAND.findall(named)))), size)


def _operand(text: str) -> Operand:
    """Numbers do not change an instruction's time, so they all become 0."""
    if not (registers := tuple(_registers(text))):
        return 0
    if text.startswith("{"):
        return registers
    if text.startswith("["):
        return Address(registers[0], registers[1] if registers[1:] else 0, None if text.endswith("]") else "after")
    if text.endswith("!"):
        return Moving(registers[0])
    return Shifted(registers[0], "lsl", 0) if "," in text else registers[0]


def _registers(text: str) -> Iterator[Register]:
    for bank, first, _, last in re.findall(f"{_REGISTER}(?:-{_REGISTER})?", text):
        yield from (Register(bank, number) for number in range(int(first), int(last or first) + 1))
