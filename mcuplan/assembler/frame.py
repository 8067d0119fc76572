"""The start and the end of a function, which keep what Arm's calling convention says that a callee must keep."""

from collections.abc import Collection, Iterator, Sequence

from mcuplan.assembler.operands import LR, PC, SP, Register, at
from mcuplan.assembler.statement import Statement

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
        self._doubles = max(0, (max(ends, default=0) + 1) // 2 - 8)

    def prologue(self, stack_parameters: Sequence[Register]) -> Iterator[Statement]:
        yield Statement("push", ([*self._pushed, LR],))
        yield from (Statement("mov", pair) for pair in zip(self._carriers, self._moved, strict=True))
        if self._moved:
            yield Statement("push", (self._carriers,))
        if self._doubles:
            yield Statement("vpush", (self._double_list,))
        saved = 4 * (len(self._pushed) + 1 + len(self._moved)) + 8 * self._doubles
        for index, register in enumerate(stack_parameters):
            yield Statement("ldr", (register, at(SP, saved + 4 * index)))

    def epilogue(self, slot_bytes: int) -> Iterator[Statement]:
        if slot_bytes:
            yield Statement("add", (SP, slot_bytes))
        if self._doubles:
            yield Statement("vpop", (self._double_list,))
        if self._moved:
            yield Statement("pop", (self._carriers,))
        yield from (Statement("mov", pair) for pair in zip(self._moved, self._carriers, strict=True))
        yield Statement("pop", ([*self._pushed, PC],))

    @property
    def _double_list(self) -> str:
        return f"{{d8-d{7 + self._doubles}}}" if self._doubles > 1 else "{d8}"
