"""The start and the end of a function, which keep what Arm's calling convention says that a callee must keep."""

from collections.abc import Collection, Iterator, Sequence

from mcuplan.backends.arm.assembler.instruction import Instruction
from mcuplan.backends.arm.assembler.operands import LR, PC, SP, Register, at

_LOW_KEPT = [Register("r", number) for number in range(4, 8)]


class Frame:
    def __init__(self, touched: Collection[Register], is_thumb1: bool) -> None:
        kept = sorted(each for each in touched if each.bank == "r" and 4 <= each.number <= 11)
        # Thumb-1 can push only low registers, so the high ones pass through those.
        self._moved = [each for each in kept if not each.is_low] if is_thumb1 else []
        self._carriers = _LOW_KEPT[: len(self._moved)]
        self._pushed = sorted({*kept, *self._carriers} - set(self._moved))
        # s16 to s31, which are d8 to d15 and q4 to q7, belong to the caller.
        ends = [(each.number + 1) * (4 if each.bank == "q" else 1) for each in touched if each.bank != "r"]
        self._doubles = [Register("d", number) for number in range(8, (max(ends, default=0) + 1) // 2)]

    def prologue(self, stack_parameters: Sequence[Register]) -> Iterator[Instruction]:
        yield Instruction("push", ([*self._pushed, LR],))
        yield from (Instruction("mov", pair) for pair in zip(self._carriers, self._moved, strict=True))
        if self._moved:
            yield Instruction("push", (self._carriers,))
        if self._doubles:
            yield Instruction("vpush", (self._doubles,))
        saved = 4 * (len(self._pushed) + 1 + len(self._moved)) + 8 * len(self._doubles)
        for index, register in enumerate(stack_parameters):
            yield Instruction("ldr", (register, at(SP, saved + 4 * index)))

    def epilogue(self, slot_bytes: int) -> Iterator[Instruction]:
        if slot_bytes:
            yield Instruction("add", (SP, slot_bytes))
        if self._doubles:
            yield Instruction("vpop", (self._doubles,))
        if self._moved:
            yield Instruction("pop", (self._carriers,))
        yield from (Instruction("mov", pair) for pair in zip(self._moved, self._carriers, strict=True))
        yield Instruction("pop", ([*self._pushed, PC],))
