"""What Thumb's encodings can hold, and which instructions have a 16-bit one."""

import re
from collections.abc import Sequence

from mcuplan.backends.arm.assembler.instruction import CONDITION
from mcuplan.backends.arm.assembler.operands import LR, PC, SP, Address, Moving, Operand, Register

LONGEST_OFFSET = 4095
"""The longest offset of a load or a store of one core register in Thumb-2."""
LONGEST_STEP = 255
"""The longest offset of a load or a store that also moves its pointer, or whose offset is negative."""

LOADS = {"int8": "ldrsb", "uint8": "ldrb", "int16": "ldrsh", "int32": "ldr", "float32": "ldr"}
"""The instruction that loads one element of each type into a core register."""
_NARROW_REACH = {"ldr": 124, "str": 124, "ldrh": 62, "strh": 62, "ldrb": 31, "strb": 31}
_NARROW_ON_LOW = {"adds", "subs", "movs", "lsls", "lsrs", "asrs", "muls", "ands", "orrs", "eors", "bics", "rsbs", "cmp"}
_NARROW_ON_LOW |= {"sxtb", "sxth", "uxtb", "uxth"}


def is_immediate(value: int) -> bool:
    """Whether a Thumb-2 data instruction can hold this constant: a shifted byte, or a byte that repeats."""
    value %= 2**32
    repeated = (value & 0xFF) * 0x00010001, (value & 0xFF00) * 0x00010001, (value & 0xFF) * 0x01010101
    return value in repeated or value < 256 * (value & -value)


def size(mnemonic: str, operands: Sequence[Operand]) -> int:
    """The bytes of an instruction in Thumb-2. A branch that needs 32 bits must say so, with ".w"."""
    return 2 if _is_narrow(mnemonic, operands) else 4


def _is_narrow(mnemonic: str, operands: Sequence[Operand]) -> bool:
    match mnemonic, operands:
        case _, [Register() as value, Address(base, offset, None)] if mnemonic.startswith(("ldr", "str")):
            if isinstance(offset, Register):
                return value.is_low and base.is_low and offset.is_low
            reach = (
                1020 if base == SP and len(mnemonic) == 3 else _NARROW_REACH.get(mnemonic, -1) if base.is_low else -1
            )
            return value.is_low and 0 <= offset <= reach
        case "push" | "pop", [[*listed]]:
            return all(register.is_low or register in (LR, PC) for register in listed)
        case "ldm" | "stm", [Moving(base), [*listed]]:
            return all(register.is_low for register in (base, *listed))
        case "ldm", [Register() as base, [*listed]]:
            return base in listed and all(register.is_low for register in listed)
        case "add", [Register() as total, Register("r", 13), int() as offset]:
            return (total.is_low or total == SP) and offset % 4 == 0 and offset <= (508 if total == SP else 1020)
        case ("mov" | "add" | "cmp", [Register(), Register()]) | ("bx", _):
            return True
        case _, [str()]:  # These are IT and the branches.
            return not mnemonic.endswith(".w")
        case "add" | "sub", [Register("r", 13), *_]:
            return True
        case "add", [Register() as total, Register() as first, Register() as second]:
            return total in (first, second)
    # Under an IT, an instruction takes the encoding that would otherwise set the flags.
    mnemonic = re.sub(f"^(mov|add|sub){CONDITION}$", r"\1s", mnemonic)
    if mnemonic in _NARROW_ON_LOW:
        most = 7 if len(operands) == 3 and mnemonic in ("adds", "subs") and operands[0] != operands[1] else 255
        return all(0 <= each <= most if isinstance(each, int) else getattr(each, "is_low", False) for each in operands)
    return False
