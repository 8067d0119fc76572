"""Builds one function, instruction by instruction.

asm = Assembler(chip)
bytes, end = asm.parameter("const int8_t *bytes"), asm.parameter("const int8_t *end")
value = asm.take_one("one byte")
with asm.loop(times=100) as loop:
    asm.op("ldrsb", value, after(bytes, 1))
    asm.op("cmp", bytes, end)
    asm.repeat(loop, "ne")
function = asm.finish("read_bytes", "Reads each byte once.")
"""

import functools
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

from mcuplan.backends.arm.assembler import encoding
from mcuplan.backends.arm.assembler.alignment import Emitted, Line, PlacedLabel, lay_out
from mcuplan.backends.arm.assembler.frame import Frame
from mcuplan.backends.arm.assembler.function import Function
from mcuplan.backends.arm.assembler.instruction import Instruction, effects_of
from mcuplan.backends.arm.assembler.operands import R9, SP, Bank, Operand, Register, Slot, after, at, moving
from mcuplan.backends.arm.assembler.registers import RegisterFile
from mcuplan.chips.chip import Chip
from mcuplan.chips.pipeline import Kind
from mcuplan.targets import InstructionSet

_SHORT_BRANCH = 250
"""The bytes that a 16-bit conditional branch surely reaches."""
_GROWTH = 24
"""The bytes that alignment may add within that distance."""


@dataclass
class CodeBlock:
    """Instructions that run equally often. A loop also has a label."""

    label: int
    start: int
    cycles: float = 0
    """Of one pass. It is known once the block has ended."""


class Assembler:
    def __init__(self, chip: Chip) -> None:
        self.chip = chip
        self.bytes = 0
        self.requirements: set[str] = set()
        self.is_thumb1 = chip.target.instruction_set == InstructionSet.THUMB1
        assert chip.pipeline
        self._core = chip.pipeline
        self._pipeline = self._core()
        self._registers = RegisterFile(chip.reserves_r9)
        self._parameters: dict[str, Register] = {}
        self._lines: list[Line] = []
        self._blocks = [CodeBlock(0, 0)]
        self._skips: dict[int, list[tuple[int, int]]] = {}
        """For each label still to be placed, the line and the offset of each branch to it."""
        self._labels = self._slot_bytes = 0

    def parameter(self, declaration: str) -> Register:
        """The next parameter of the C function, a pointer or an integer. Declare all before taking other registers."""
        register = self.take_one(declaration.replace("*", " ").split()[-1])
        assert (register.number == len(self._parameters) or len(self._parameters) >= 4) and not self._lines
        self._parameters[declaration] = register
        return register

    def free(self, bank: Bank = "r", where: Callable[[Register], bool] | None = None) -> int:
        """How many registers can still be taken."""
        return len(self._registers.free(bank, where))

    def take(
        self, count: int, holds: str, bank: Bank = "r", where: Callable[[Register], bool] | None = None
    ) -> list[Register]:
        """The lowest free registers, in rising order. `holds` goes into the comment above the function."""
        registers = self._registers.free(bank, where)[:count]
        assert len(registers) == count, f"no {count} registers are left for {holds}"
        self._registers.claim(registers, holds)
        return registers

    def take_one(self, holds: str, bank: Bank = "r", where: Callable[[Register], bool] | None = None) -> Register:
        return self.take(1, holds, bank, where)[0]

    def release(self, *registers: Register) -> None:
        self._registers.release(registers)

    @contextmanager
    def borrow(
        self, count: int, holds: str, bank: Bank = "r", where: Callable[[Register], bool] | None = None
    ) -> Iterator[list[Register]]:
        registers = self.take(count, holds, bank, where)
        yield registers
        self.release(*registers)

    def keep(self, *registers: Register) -> list[Slot]:
        """Pushes registers into the frame, where they stay until the function returns. Lower ones lie lower."""
        assert len(self._blocks) == 1, "the frame cannot grow inside a loop"
        self.op("push", registers)
        self._slot_bytes += 4 * len(registers)
        return [Slot(self._slot_bytes - 4 * sorted(registers).index(register)) for register in registers]

    def offset_of(self, slot: Slot) -> int:
        return self._slot_bytes - slot.depth

    def op(self, mnemonic: str, *operands: Operand) -> None:
        emitted = _emitted(self.instruction(mnemonic, operands), self.is_thumb1)
        self._lines.append(emitted)
        self.bytes += emitted.effects.bytes
        self._blocks[-1].cycles += self._pipeline.issue(emitted.effects)

    def instruction(self, mnemonic: str, operands: Sequence[Operand]) -> Instruction:
        """Slots become addresses, and lists become tuples."""
        placed = (at(SP, self.offset_of(each)) if isinstance(each, Slot) else each for each in operands)
        return Instruction(mnemonic, tuple(tuple(each) if isinstance(each, list) else each for each in placed))

    def comment(self, sentence: str) -> None:
        self._lines.append(sentence)

    def load_next(self, pointer: Register, registers: Sequence[Register]) -> None:
        """Loads the next words in order, and moves the pointer past them."""
        assert list(registers) == sorted(registers)
        if len(registers) > 1 or (registers and self.is_thumb1):
            self.op("ldm", moving(pointer), list(registers))
        elif registers:
            self.op("ldr", registers[0], after(pointer, 4))

    def constant(self, register: Register, value: int) -> None:
        """Any 32-bit value, without a literal pool. On Thumb-1 it changes the flags, and needs a low register."""
        value %= 2**32
        if self.is_thumb1 and value >= 2**32 - 256:
            self.op("movs", register, ~value % 256)
            self.op("mvns", register, register)
        elif self.is_thumb1:
            first, *others = value.to_bytes(max(1, (value.bit_length() + 7) // 8))
            self.op("movs", register, first)
            for byte in others:
                self.op("lsls", register, register, 8)
                self.add(register, register, byte)
        elif encoding.is_immediate(value):
            self.op("mov", register, value)
        elif encoding.is_immediate(~value):
            self.op("mvn", register, ~value % 2**32)
        else:
            self.op("movw", register, value & 0xFFFF)
            if value >> 16:
                self.op("movt", register, value >> 16)

    def add(self, target: Register, source: Register, value: int) -> None:
        """target = source + value. The flags stay, except on Thumb-1, which takes an instruction for every 255."""
        mnemonic, rest = "add" if value > 0 else "sub", abs(value) % 2**32
        if target != source and (self.is_thumb1 or not rest):
            self.op("mov", target, source)
        while rest:
            if self.is_thumb1:
                self.op(f"{mnemonic}s", target, piece := min(rest, 255))
            else:
                dropped = 0 if rest <= encoding.LONGEST_OFFSET else rest.bit_length() - 8
                self.op(mnemonic, target, source, piece := rest >> dropped << dropped)
            rest, source = rest - piece, target

    def move(self, pointer: Register, distance: int, spare: Register) -> None:
        """Adds any constant to a low register on Thumb-1, through `spare` where that takes fewer instructions."""
        if abs(distance) <= 3 * 255:
            self.add(pointer, pointer, distance)
        else:
            self.constant(spare, abs(distance))
            self.op("adds" if distance > 0 else "subs", pointer, pointer, spare)

    @contextmanager
    def counted(self, times: float) -> Iterator[CodeBlock]:
        """Counts the cycles of these instructions so many times, such as 0.5 for one of two branches."""
        block = CodeBlock(0, self.bytes)
        self._blocks.append(block)
        yield block
        self._blocks.pop()
        self._blocks[-1].cycles += times * block.cycles

    @contextmanager
    def loop(self, times: float) -> Iterator[CodeBlock]:
        """The body of a loop that runs so many times. It ends in `repeat`, or in a Helium `le` to `{loop.label}b`."""
        with self.counted(times) as block:
            block.label = self.label()
            # The core fetches whole words, so a jump to a long instruction in the middle of one costs a cycle more.
            self._lines.append(PlacedLabel(block.label, is_aligned=times > 1 and not self.is_thumb1))
            yield block
            if self.bytes - block.start > self.chip.flash.code_cache_bytes:
                block.cycles += self.chip.code_waits(self.bytes - block.start)

    @contextmanager
    def count_down(self, times: int, count: Register, slot: Slot | None = None, step: int = 1) -> Iterator[None]:
        """A loop whose `count` goes down by `step` to 0. With a `slot` it waits there, which frees its register.

        A single pass needs no count, and gets none.
        """
        if times == 1:
            yield
            return
        self.constant(count, times * step)
        with self.loop(times) as loop:
            if slot:
                self.op("str", count, slot)
            yield
            if slot:
                self.op("ldr", count, slot)
            self.op("subs", count, step)
            self.repeat(loop, "ne")

    def repeat(self, loop: CodeBlock, condition: str = "") -> None:
        """Branches back to the start of the loop."""
        is_near = not condition or self._is_near(loop.start)
        if self.is_thumb1 and not is_near:
            self.skip_to(end := self.label(), _OPPOSITE[condition])
            self.op("b", f"{loop.label}b")
            self.place(end)
        else:
            self.op(f"b{condition}{'' if is_near else '.w'}", f"{loop.label}b")
        self._blocks[-1].cycles += self._core.refill(Kind.BRANCH)

    def label(self) -> int:
        self._labels += 1
        return self._labels

    def place(self, label: int) -> None:
        for position, start in self._skips.pop(label, ()):
            if isinstance(skip := self._lines[position], Emitted) and not self._is_near(start) and not self.is_thumb1:
                self._lines[position] = _emitted(
                    skip.instruction._replace(mnemonic=f"{skip.instruction.mnemonic}.w"), False
                )
                self.bytes += 2
        self._lines.append(PlacedLabel(label))

    def _is_near(self, start: int) -> bool:
        return self.bytes - start <= _SHORT_BRANCH - _GROWTH * (not self.is_thumb1)

    def skip_to(self, label: int, condition: str = "") -> None:
        """Branches forward, to a label that is placed later. It is counted as not taken."""
        self._skips.setdefault(label, []).append((len(self._lines), self.bytes))
        self.op(f"b{condition}", f"{label}f")

    def finish(self, name: str, summary: str) -> Function:
        """Adds the frame. `name` says what the function computes, and `summary` says it in sentences."""
        frame = Frame(self._registers.touched, self.is_thumb1)
        body, self._lines = self._lines, []
        for mnemonic, operands in frame.prologue(list(self._parameters.values())[4:]):
            self.op(mnemonic, *operands)
        self._lines += body
        for mnemonic, operands in frame.epilogue(self._slot_bytes):
            self.op(mnemonic, *operands)
        call = 1 + self._core.refill(Kind.CALL) + self._core.refill(Kind.TRANSFER) + len(self._parameters)
        lines, size = lay_out(self._lines, self._core())
        return Function(
            summary,
            tuple(self._parameters),
            tuple(self._registers.notes),
            tuple(lines),
            frozenset(self.requirements | ({"r9"} if R9 in self._registers.touched else set())),
            name,
            size,
            self._blocks[0].cycles + call,
        )


@functools.lru_cache(maxsize=1 << 16)
def _emitted(instruction: Instruction, is_thumb1: bool) -> Emitted:
    return Emitted(instruction, effects_of(instruction, 2 if is_thumb1 else encoding.size(*instruction)))


_OPPOSITE = {"eq": "ne", "ne": "eq", "lt": "ge", "ge": "lt", "gt": "le", "le": "gt", "pl": "mi", "mi": "pl"}
