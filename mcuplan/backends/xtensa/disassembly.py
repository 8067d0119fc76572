"""What a line of objdump's Xtensa disassembly does to the stack."""

import re


def stack_taken(instruction: str) -> int:
    """The bytes by which the instruction lowers the stack pointer, where that is a constant."""
    lowered = re.match(r"addm?i\s+a1, a1, -(\d+)|entry\s+a1, (\w+)", instruction)
    return int(lowered[1] or lowered[2], 0) if lowered else 0


def calls_pointer(instruction: str) -> bool:
    return bool(re.match(r"(callx\d+|jx)\s", instruction))
