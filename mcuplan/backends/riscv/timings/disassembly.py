"""Reads objdump's listing of compiled code, so that a trace can be timed."""

import re

from mcuplan.chips.pipeline import Effects, Kind

OBJDUMP_FLAGS = ["-M", "numeric,no-aliases"]

# The first pattern that matches the start of a mnemonic gives its kind.
_KINDS = {
    "l[bh]": Kind.SHORT_LOAD,
    "f?lw": Kind.LOAD,
    "f?s[bhw](sp)?$": Kind.STORE,
    "mulh": Kind.LONG_MULTIPLY,
    "mul": Kind.MULTIPLY,
    "div|rem": Kind.DIVIDE,
    "b(eq|ne|lt|ge)": Kind.BRANCH,
    "jalr|jr": Kind.INDIRECT_JUMP,
    "j": Kind.JUMP,
    "fdiv|fsqrt": Kind.FLOAT_DIVIDE,
    "fn?m(add|sub)": Kind.FLOAT_MULTIPLY_ADD,
    "f(add|sub|mul|cvt)": Kind.FLOAT,
    "": Kind.SIMPLE,
}


def read_instruction(mnemonic: str, operands: str, size: int) -> Effects:
    name = mnemonic.removeprefix("c.")
    kind = next(kind for pattern, kind in _KINDS.items() if re.match(pattern, name))
    named = re.findall(r"\b([xf])(\d\d?)\b", operands)
    first, *others = [1 << int(number) + 32 * (bank == "f") for bank, number in named] or [0]
    rest = sum(set(others))
    if kind is Kind.STORE:
        return Effects(kind, size, sources=first, address=rest)
    if kind is Kind.BRANCH or name == "jr":
        return Effects(kind, size, sources=first | rest)
    is_in_place = size == 2 and not re.match("l|mv|j|addi4spn", name)  # As in `c.add x8, x9`.
    return Effects(kind, size, results=first, sources=rest | first * is_in_place)
