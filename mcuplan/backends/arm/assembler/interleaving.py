"""Orders straight-line Helium code.

A vector instruction holds its unit (memory, integer or multiplier) for two cycles, and the next instruction starts
in the second of them only if it needs another unit. So kernels write their instructions in the natural order, and
this list scheduler picks, again and again, one that can start at once, preferring those that most others wait for.
"""

import functools
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from mcuplan.backends.arm.assembler.instruction import Instruction, effects_of
from mcuplan.chips.pipeline import Effects, Kind, Pipeline

_PREDICATE = 1 << 48
"""The bit of the predicate register, after those of all the others."""


class Statement(NamedTuple):
    instruction: Instruction
    is_predicated: bool = False


class _Uses(NamedTuple):
    effects: Effects
    reads: Sequence[int]
    writes: Sequence[int]
    """The bit of each core register, and the lowest bit of each vector."""
    multiplies: bool


@functools.lru_cache(maxsize=1 << 14)
def _uses(statement: Statement) -> _Uses:
    mnemonic, effects = statement.instruction.mnemonic, effects_of(statement.instruction, 4)
    reads = effects.sources | effects.late_sources | effects.address
    reads |= _PREDICATE * (statement.is_predicated or mnemonic == "vpsel")
    writes = effects.results | effects.moved | _PREDICATE * mnemonic.startswith(("vctp", "vcmp"))
    multiplies = any(word in mnemonic for word in ("mul", "mla", "fma"))
    return _Uses(effects, _registers(reads & ~writes), _registers(writes), multiplies)


def _registers(mask: int) -> list[int]:
    return [bit for bit in range(16) if mask >> bit & 1] + [bit for bit in range(16, 52, 4) if mask >> bit & 15]


class _Node:
    def __init__(self, statement: Statement) -> None:
        self.statement = statement
        self.effects, self.reads, self.writes, self.multiplies = _uses(statement)
        self.followers: list[_Node] = []
        self.waits_for = 0
        self.urgency = 0
        """About the cycles that must still pass after it has started."""


def _linked(statements: Sequence[Statement]) -> list[_Node]:
    nodes = [_Node(statement) for statement in statements]
    writer: dict[int, _Node] = {}
    readers: dict[int, list[_Node]] = {}
    for node in nodes:
        earlier = [writer[register] for register in (*node.reads, *node.writes) if register in writer]
        earlier += [reader for register in node.writes for reader in readers.pop(register, ())]
        for other in earlier:
            other.followers.append(node)
        node.waits_for = len(earlier)
        writer |= dict.fromkeys(node.writes, node)
        for register in node.reads:
            readers.setdefault(register, []).append(node)
    # The multiplier sets the pace, so each multiplication also counts as holding up all later ones.
    later_multiply = 0
    for node in reversed(nodes):
        node.urgency = 1 + max((each.urgency for each in node.followers), default=0)
        if node.multiplies:
            later_multiply = node.urgency = max(node.urgency + 1, later_multiply + 2)
    return nodes


@functools.lru_cache(maxsize=1 << 16)
def _wait(this: Effects, previous: Effects, core: Callable[[], Pipeline]) -> int:
    """How much longer an instruction takes directly after another than it does alone."""
    pipeline = core()
    pipeline.issue(previous)
    return pipeline.issue(this) - core().issue(this)


def interleaved(statements: Sequence[Statement], core: Callable[[], Pipeline]) -> Iterator[Statement]:
    ready = [node for node in _linked(statements) if not node.waits_for]
    previous = Effects(Kind.SIMPLE, 4)
    while ready:
        chosen = min(ready, key=lambda node: (_wait(node.effects, previous, core), -node.urgency))
        ready.remove(chosen)
        yield chosen.statement
        previous = chosen.effects
        for follower in chosen.followers:
            follower.waits_for -= 1
            if not follower.waits_for:
                ready.append(follower)
