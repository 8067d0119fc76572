"""Lays a function out so that the core does not wait for its 32-bit instructions.

Where it pays to move code on by two bytes, a 16-bit instruction before it takes its 32-bit encoding. Unlike a NOP, that
costs no cycle.
"""

import functools
from collections.abc import Sequence
from typing import NamedTuple

from mcuplan.backends.arm.assembler.function import Printed
from mcuplan.backends.arm.assembler.instruction import Instruction
from mcuplan.backends.arm.assembler.operands import text
from mcuplan.chips.pipeline import Effects, Pipeline

_ONLY_NARROW = ("it", "muls", "bx", "cb")


class Emitted(NamedTuple):
    instruction: Instruction
    effects: Effects


class PlacedLabel(NamedTuple):
    label: int
    is_aligned: bool = False


Line = Emitted | PlacedLabel | str
"""A str is a comment."""


def lay_out(lines: Sequence[Line], pipeline: Pipeline) -> tuple[list[Printed | str], int]:
    """The text of each line, and the bytes of all. The first must lie at a multiple of 4."""
    texts: list[Printed | str] = []
    offset = 0
    narrow: tuple[int, Instruction] | None = None  # The one that can be widened without moving any aligned code.

    def widen() -> bool:
        nonlocal offset, narrow
        if narrow is None:
            return False
        position, instruction = narrow
        texts[position], offset, narrow = _printed(instruction, ".w"), offset + 2, None
        return True

    for line in lines:
        if isinstance(line, str):
            texts.append(line)
        elif isinstance(line, PlacedLabel):
            if line.is_aligned and offset % 4 and not widen():
                texts.append(Printed(".balign", "4"))
                offset += 2
            texts.append(Printed(f"{line.label}:"))
            narrow = None if line.is_aligned else narrow
        else:
            if pipeline.stalls_at(offset, line.effects):
                widen()
            if line.effects.bytes == 2 and not line.instruction.mnemonic.startswith(_ONLY_NARROW):
                narrow = len(texts), line.instruction
            elif line.effects.bytes == 4 and offset % 4 == 0:
                narrow = None
            texts.append(_printed(line.instruction))
            offset += line.effects.bytes
    return texts, offset


@functools.lru_cache(maxsize=1 << 16)
def _printed(instruction: Instruction, width: str = "") -> Printed:
    return Printed(instruction.mnemonic + width, ", ".join(map(text, instruction.operands)))
