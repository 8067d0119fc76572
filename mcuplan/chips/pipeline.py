"""How a core runs instructions: in order, one or two in a cycle, each waiting for its operands and its unit.

This is the root of all cycle estimates. The assembler runs what it emits through a `Pipeline`, `verify` does so with
the instructions that QEMU executes, and the prices of compiled C come from such traces.
"""

from collections.abc import Mapping
from enum import IntEnum, auto
from typing import ClassVar, NamedTuple


class Kind(IntEnum):
    """Instructions of one kind take the same time on every core."""

    SIMPLE = auto()
    SHIFTED = auto()
    """Shifts one operand on the way."""
    EXTEND = auto()
    PACKED = auto()
    """Saturates, or works on the bytes or halves of a word."""
    MULTIPLY = auto()
    MULTIPLY_ADD = auto()
    LONG_MULTIPLY = auto()
    LONG_MULTIPLY_ADD = auto()
    DIVIDE = auto()
    LOAD = auto()
    SHORT_LOAD = auto()
    """Loads a byte or a halfword."""
    STORE = auto()
    TRANSFER = auto()
    """Loads or stores several words."""
    BRANCH = auto()
    JUMP = auto()
    """An unconditional branch to a fixed address."""
    CALL = auto()
    INDIRECT_JUMP = auto()
    CONDITION = auto()
    """Makes the next instructions conditional."""
    LOOP_END = auto()
    """Ends a loop that the hardware counts."""
    FLOAT_MOVE = auto()
    FLOAT = auto()
    FLOAT_MULTIPLY_ADD = auto()
    FLOAT_DIVIDE = auto()
    DOUBLE = auto()
    DOUBLE_MULTIPLY = auto()
    DOUBLE_DIVIDE = auto()
    VECTOR = auto()
    VECTOR_SHIFT = auto()
    VECTOR_NARROW = auto()
    VECTOR_FLOAT = auto()
    VECTOR_MULTIPLY = auto()
    VECTOR_ACCESS = auto()
    VECTOR_GATHER = auto()


class Effects(NamedTuple):
    """All that the time of one instruction depends on. A set of registers is a mask, with one bit for each."""

    kind: Kind
    bytes: int
    results: int = 0
    sources: int = 0
    late_sources: int = 0
    """Sources that are needed only in the last stage: the sum that a product is added to, or the value to store."""
    address: int = 0
    """The registers from which an access computes its address."""
    moved: int = 0
    """The base of an access that also moves it."""
    accesses: int = 0
    """The words or lanes that a transfer or a gather moves."""


class Timing(NamedTuple):
    cycles: int = 1
    """From its start until the next instruction can start."""
    delay: int = 0
    """The further cycles until its result can be used."""
    unit: str = ""
    """The part of the core that it needs to itself."""
    holds: int = 1
    """For how many cycles it holds that unit."""
    per_access: float = 0
    """The further cycles for each of its accesses. The total is rounded up."""
    refill: int | None = None
    """The cycles lost if it branches, where those differ from the core's usual ones."""


class Pipeline:
    """One run of straight code. Each core is a subclass, and each instance starts empty."""

    timings: ClassVar[Mapping[Kind, Timing]] = {}
    """The kinds that take more than one cycle, or that need a unit."""
    usual_refill: ClassVar[int]
    issue_width: ClassVar[int] = 1
    """How many ordinary instructions can start in one cycle."""
    address_lead: ClassVar[int] = 0
    """How many cycles earlier than other sources an address must be ready."""
    fetches_words: ClassVar[bool] = False
    """Whether a jump to a 32-bit instruction in the middle of a word costs a second fetch."""
    splits_unaligned_access: ClassVar[bool] = False
    """Whether an unaligned access takes one or two cycles more. Only a trace can tell which accesses are unaligned."""

    def __init__(self) -> None:
        self.now = 0
        self.previous = Effects(Kind.SIMPLE, 4)
        self._has_free_slot = False
        self._pending: list[tuple[int, int]] = []
        """Results that are still on their way, each with the cycle in which it can be used."""
        self._units: dict[str, int] = {"": 0}

    def issue(self, this: Effects) -> int:
        """Runs one more instruction, and gives the cycles that it adds. A branch counts as not taken."""
        timing, before = self.timings.get(this.kind, _ONE_CYCLE), self.now
        start = max(before - (self._has_free_slot and self.pairs(this)), self._units.get(timing.unit, 0))
        for results, ready in self._pending:
            if results & this.address:
                start = max(start, ready + self.address_lead)
            elif results & this.sources:
                start = max(start, ready)
            elif results & this.late_sources:
                start = max(start, ready - 1)
        self.now = max(before, start + self.cycles(this, timing))
        self._has_free_slot = start >= before and self.now > start
        self._pending = [each for each in self._pending if each[1] + self.address_lead >= self.now]
        self._pending.append((this.results, self.now + timing.delay))
        if timing.unit:
            self._units[timing.unit] = self.now - 1 + timing.holds
        self.previous = this
        return self.now - before

    def cycles(self, this: Effects, timing: Timing) -> int:
        """The instruction's own cycles, directly after `self.previous`."""
        return timing.cycles - int(-this.accesses * timing.per_access // 1)

    def pairs(self, this: Effects) -> bool:
        """Whether the instruction may start in the same cycle as `self.previous`, if its operands are ready."""
        return False

    def stalls_at(self, address: int, this: Effects) -> bool:
        """Whether the core waits a cycle to fetch this instruction. It must be asked for each one, in order."""
        return False

    @classmethod
    def refill(cls, kind: Kind) -> int:
        """What an instruction costs beyond its own cycles if it branches."""
        own = cls.timings.get(kind, _ONE_CYCLE).refill
        return cls.usual_refill if own is None else own


_ONE_CYCLE = Timing()
