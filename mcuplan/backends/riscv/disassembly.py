"""What a line of objdump's RISC-V disassembly does to the stack."""

import re


def stack_taken(instruction: str) -> int:
    """The bytes by which the instruction lowers the stack pointer, where that is a constant."""
    lowered = re.match(r"addi?\s+sp,sp,-(\d+)", instruction)
    return int(lowered[1]) if lowered else 0


def calls_pointer(instruction: str) -> bool:
    """objdump names the destination of a jump through a register if the instruction before it loaded the address."""
    return bool(re.match(r"(jalr|jr)\s", instruction)) and "<" not in instruction
