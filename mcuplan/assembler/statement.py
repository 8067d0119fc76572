"""An instruction whose operands are still objects, before it is printed."""

from typing import NamedTuple

from mcuplan.assembler.operands import SP, Operand, Slot, at, text
from mcuplan.timings import Instruction


class Statement(NamedTuple):
    mnemonic: str
    operands: tuple[Operand, ...]
    is_predicated: bool = False

    @property
    def instruction(self) -> Instruction:
        placed = (at(SP) if isinstance(each, Slot) else each for each in self.operands)
        return Instruction(self.mnemonic, ", ".join(map(text, placed)))
