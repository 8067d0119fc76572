"""Reads objdump's listing of compiled code, so that a trace can be timed."""

import re

from mcuplan.chips.pipeline import Effects, Kind

OBJDUMP_FLAGS: list[str] = []

# The first pattern that matches the start of a mnemonic gives its kind.
_KINDS = {r"l\d": Kind.LOAD, r"s\d": Kind.STORE, "mul": Kind.MULTIPLY, "b|j|call|ret": Kind.BRANCH, "": Kind.SIMPLE}


def read_instruction(mnemonic: str, operands: str, size: int) -> Effects:
    kind = next(kind for pattern, kind in _KINDS.items() if re.match(pattern, mnemonic))
    first, *others = [1 << int(number) for number in re.findall(r"\ba(\d\d?)\b", operands)] or [0]
    rest = sum(set(others))
    if kind in (Kind.STORE, Kind.BRANCH):
        return Effects(kind, size, sources=first | rest)
    return Effects(kind, size, results=first, sources=rest)
