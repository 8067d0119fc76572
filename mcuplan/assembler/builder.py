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

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

from mcuplan.assembler import encoding
from mcuplan.assembler.frame import Frame
from mcuplan.assembler.function import Function, Line
from mcuplan.assembler.operands import R9, SP, Bank, Operand, Register, Slot, after, at, text
from mcuplan.assembler.registers import RegisterFile
from mcuplan.chips.chip import Chip
from mcuplan.integers import round_up
from mcuplan.targets import InstructionSet
from mcuplan.timings import TIMINGS, Instruction

_SHORT_BRANCH = 250
"""The bytes that a 16-bit conditional branch surely reaches."""


@dataclass
class Block:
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
        self.is_thumb1 = chip.target.instruction_set is InstructionSet.THUMB1
        self._timings = TIMINGS["cortex-m4"]
        self._registers = RegisterFile(chip.reserves_r9)
        self._parameters: dict[str, Register] = {}
        self._lines: list[Line] = []
        self._blocks = [Block(0, 0)]
        self._previous: Instruction | None = None
        self._labels = self._slot_bytes = 0

    def parameter(self, declaration: str) -> Register:
        """The next parameter of the C function, a pointer or an integer. Declare all before taking other registers."""
        register = self.take_one(declaration.replace("*", " ").split()[-1])
        assert register.number == len(self._parameters) and not self._lines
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
        placed = [at(SP, self.offset_of(each)) if isinstance(each, Slot) else each for each in operands]
        size = 2 if self.is_thumb1 else encoding.size(mnemonic, placed)
        self._emit(Instruction(mnemonic, ", ".join(map(text, placed))), size)

    def comment(self, sentence: str) -> None:
        self._lines.append(sentence)

    def load_next(self, pointer: Register, registers: Sequence[Register]) -> None:
        """Loads the next words in order, and moves the pointer past them."""
        assert list(registers) == sorted(registers)
        if len(registers) > 1 or (registers and self.is_thumb1):
            self.op("ldm", f"{pointer}!", list(registers))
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

    @contextmanager
    def counted(self, times: float) -> Iterator[Block]:
        """Counts the cycles of these instructions so many times, such as 0.5 for one of two branches."""
        block = Block(0, self.bytes)
        self._blocks.append(block)
        yield block
        self._blocks.pop()
        self._blocks[-1].cycles += times * block.cycles

    @contextmanager
    def loop(self, times: float) -> Iterator[Block]:
        """The body of a loop that runs so many times. It ends in `repeat`, or in a Helium `le` to `{loop.label}b`."""
        if times > 4 and not self.is_thumb1:
            # The core fetches whole words, so a jump to a long instruction in the middle of one costs a cycle more.
            self._lines.append(Instruction(".balign", "4"))
            self.bytes = round_up(self.bytes, 4)
        with self.counted(times) as block:
            block.label = self.label()
            self.place(block.label)
            yield block
            if self.bytes - block.start > self.chip.flash.code_cache_bytes:
                block.cycles += self.chip.code_waits(self.bytes - block.start)

    def repeat(self, loop: Block, condition: str = "") -> None:
        """Branches back to the start of the loop."""
        is_near = self.bytes - loop.start <= _SHORT_BRANCH
        if self.is_thumb1 and condition and not is_near:
            self.skip_to(end := self.label(), _OPPOSITE[condition])
            self._emit(Instruction("b", f"{loop.label}b"), 2)
            self.place(end)
        else:
            self._emit(Instruction(f"b{condition}", f"{loop.label}b"), 2 if is_near or not condition else 4)
        self._blocks[-1].cycles += self._timings.taken_branch

    def label(self) -> int:
        self._labels += 1
        return self._labels

    def place(self, label: int) -> None:
        self._lines.append(Instruction(f"{label}:"))

    def skip_to(self, label: int, condition: str = "") -> None:
        """Branches forward, to a label that is placed later. It is counted as not taken."""
        self._emit(Instruction(f"b{condition}", f"{label}f"), 2)

    def finish(self, name: str, summary: str) -> Function:
        """Adds the frame. `name` says what the function computes, and `summary` says it in sentences."""
        frame = Frame(self._registers.touched, self.is_thumb1)
        body, self._lines = self._lines, []
        for mnemonic, operands, _ in frame.prologue(list(self._parameters.values())[4:]):
            self.op(mnemonic, *operands)
        self._lines += body
        for mnemonic, operands, _ in frame.epilogue(self._slot_bytes):
            self.op(mnemonic, *operands)
        call = 1 + 2 * self._timings.taken_branch + len(self._parameters)
        return Function(
            summary,
            tuple(self._parameters),
            tuple(self._registers.notes),
            tuple(self._lines),
            frozenset(self.requirements | ({"r9"} if R9 in self._registers.touched else set())),
            name,
            self.bytes,
            self._blocks[0].cycles + call,
        )

    def _emit(self, instruction: Instruction, size: int) -> None:
        self._lines.append(instruction)
        self.bytes += size
        self._blocks[-1].cycles += self._timings.cycles(instruction, self._previous)
        self._previous = instruction


_OPPOSITE = {"eq": "ne", "ne": "eq", "lt": "ge", "ge": "lt", "gt": "le", "le": "gt", "pl": "mi", "mi": "pl"}
