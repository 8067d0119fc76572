"""What a line of objdump's Thumb disassembly does to the stack."""

import re

_REGISTER_BYTES = {"d": 8, "q": 16}


def stack_taken(instruction: str) -> int:
    """The bytes by which the instruction lowers the stack pointer, where that is a constant."""
    if pushed := re.match(r"(?:v?push\S*\s+|v?stmdb\S*\s+sp!, )\{(.*)\}", instruction):
        return sum(map(_bytes_of, pushed[1].split(", ")))
    lowered = re.match(r"sub\S*\s+sp, (?:sp, )?#(\d+)", instruction) or re.search(r"\[sp, #-(\d+)\]!", instruction)
    return int(lowered[1]) if lowered else 0


def calls_pointer(instruction: str) -> bool:
    return bool(re.match(r"(blx|bx)\S*\s+(?!lr)[a-z]", instruction))


def _bytes_of(registers: str) -> int:
    """The size of one register, or of a range such as "d8-d11"."""
    span = re.fullmatch(r"[a-z](\d+)-[a-z](\d+)", registers)
    return _REGISTER_BYTES.get(registers[0], 4) * (int(span[2]) - int(span[1]) + 1 if span else 1)
