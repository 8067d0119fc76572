"""The kernel contract: how an operator describes a call of a C function to the scheduler and the code generator.

A layer computes `rows` rows. The scheduler may cut it into calls of a few rows each, so that the output can overlap
input that is already consumed, or so that the tensors on either side are only rings of a few rows. For one call:

- The kernel reads only the input rows that its rows need and writes only its own rows, each in any order.
- What it writes never shares a byte with what it reads, unless the layer is `in_place`.
- Operands are aligned to their element size only. Scratch, carries and constants are aligned to 4 bytes or their
  element size. No byte outside an operand may be touched, not even read.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from enum import Enum
from functools import cached_property
from typing import NamedTuple, Protocol, Self, runtime_checkable

from mcuplan.chips.chip import Chip
from mcuplan.ir.arguments import Argument, Code, Read, Scratch, Write
from mcuplan.ir.cost import Cost
from mcuplan.ir.graph import Operator, Tensor
from mcuplan.options import Options, Rounding
from mcuplan.targets import Target

PLAIN_C = "plain C"


@dataclass(frozen=True)
class Context:
    """All that lowering may depend on, beside the operator itself."""

    options: Options
    other_chip: Chip | None = None
    """Takes the place of the options' own chip, as when the weights lie in a slower memory."""

    @property
    def rounding(self) -> Rounding:
        return self.options.rounding

    @property
    def chip(self) -> Chip:
        return self.other_chip or self.options.processor

    @property
    def target(self) -> Target:
        return self.chip.target


class Refusal(NamedTuple):
    kernel: str
    condition: str
    """The sentence that does not hold."""


class Operands:
    """The base of all that can take a place in a program: its arguments, sorted by what they mean for memory."""

    arguments: Mapping[str, Argument]
    operator: Operator | None

    @property
    def label(self) -> str:
        return self.operator.kind.lower() if self.operator else "transfer"

    @property
    def values(self) -> list[Argument]:
        return list(self.arguments.values())

    @cached_property
    def reads(self) -> list[Read]:
        """The operands in RAM that it reads."""
        return [a for a in self.values if isinstance(a, Read) and not a.tensor.is_constant]

    @cached_property
    def writes(self) -> list[Write]:
        return [argument for argument in self.values if isinstance(argument, Write)]

    @property
    def operands(self) -> list[Read | Write]:
        return [*self.reads, *self.writes]

    @cached_property
    def scratches(self) -> list[Scratch]:
        return [argument for argument in self.values if isinstance(argument, Scratch)]


@dataclass(frozen=True, eq=False)
class Candidate(Operands):
    """One offer of a kernel: the C call `kernel(arguments...)`. Float arguments are passed as `float`."""

    kernel: Code
    arguments: Mapping[str, Argument]
    """By the names of the C function's parameters."""
    rows: int = 1
    grain: int = 1
    """Any number of rows must work; calls are near full speed from this many on, and at its multiples."""
    batch: int = 1
    """The call is repeated this often, over equal parts of every operand that is not "whole"."""
    in_place: bool = False
    """The one output may start at the address of any input of the same byte and element size and the same access."""
    ordered: bool = False
    """Calls must come in rising order of rows."""
    fallible: bool = False
    """The kernel returns a status, and any but OK ends the run."""
    multiplies: int = 0
    cost: Cost = field(default_factory=Cost)
    is_packed: bool = False
    """Whether its weights take only 4 bits each in flash."""
    is_expanded: bool = False
    """Whether its weights take several times their usual flash, to save multiplications."""
    is_bulky: bool = False
    """Whether it buys its speed with scratch and long calls, so that the best of the others must stay on offer."""
    kernel_name: str = ""
    """The kernel that offered it, or "X on Y" if that calls another. Empty where the operator has only its own C."""
    operator: Operator | None = None
    """What it was lowered from. Filled in by the caller of `lower`."""


class NoWork(Operands):
    """The base of what takes a place in a program but calls no kernel. The scheduler sees one free row."""

    rows = grain = batch = 1
    in_place = ordered = False
    multiplies = 0
    cost = Cost()


class Flow(Enum):
    IF = "if"
    ELSE = "else"
    END_IF = "end_if"
    LOOP = "loop"
    BREAK_UNLESS = "break_unless"
    END_LOOP = "end_loop"


@dataclass(frozen=True, eq=False)
class Marker(NoWork):
    """Opens or closes a branch or a loop. That of IF and that of BREAK_UNLESS read one bool, the "condition"."""

    flow: Flow
    arguments: Mapping[str, Argument]
    operator: Operator | None = None


@dataclass(frozen=True, eq=False)
class Copy:
    """A copy of contiguous bytes that covers all of `source`, all of `target`, or both.

    Where it can, the scheduler makes one a view of the other and copies nothing.
    """

    source: Tensor
    target: Tensor
    source_offset: int = 0
    target_offset: int = 0
    operator: Operator | None = None

    @property
    def bytes(self) -> int:
        return min(self.source.bytes, self.target.bytes)


@dataclass(frozen=True, eq=False)
class KernelProblem:
    """The base of the classes in `mcuplan.ir.problems`. Its `str` names the sort of work, as in "int8 pooling"."""

    operator: Operator | None = field(default=None, kw_only=True)

    @property
    def divisible_channels(self) -> int:
        """How many output channels `of_channels` can choose from; 0 if the problem cannot be restricted."""
        return 0

    def of_channels(self, channels: range) -> Self:
        """The same problem for only some output channels. It writes them into the same tensor."""
        raise NotImplementedError


Lowered = Candidate | Marker | Copy | KernelProblem


@runtime_checkable
class Lowerable(Protocol):
    """An operator that can be compiled. The others are folded or replaced by a pass before lowering."""

    def lower(self, context: Context) -> Iterable[Lowered]:
        """The problems, layers and copies that compute the outputs. Not called when there is nothing to do."""
