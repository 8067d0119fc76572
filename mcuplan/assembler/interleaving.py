"""Orders straight-line Helium code.

A vector instruction holds its pipeline (memory, integer or multiplier) for two cycles, and the next instruction starts
in the second of them only if it needs another pipeline. So kernels write their instructions in the natural order, and
this list scheduler picks, again and again, one that can start at once, preferring those that most others wait for.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cache
from typing import NamedTuple

from mcuplan.assembler.operands import Address, Operand, Register
from mcuplan.assembler.statement import Statement
from mcuplan.timings import Timings

_PREDICATE = "vpr"


class _Effects(NamedTuple):
    """Registers go by their names, since a lane such as q0[2] is only text."""

    result: str | None
    reads: frozenset[str]
    writes: frozenset[str]
    multiplies: bool


@cache
def _effects(statement: Statement) -> _Effects:
    """A result need not be listed as read too, where it is: two writes keep their order anyway."""
    mnemonic, names = statement.mnemonic, [_name(operand) for operand in statement.operands]
    sets_predicate = mnemonic.startswith(("vctp", "vcmp"))
    has_result = not (sets_predicate or mnemonic.startswith(("vstr", "str")))
    result = _PREDICATE if sets_predicate else names[0] if has_result else None
    reads = [*names[has_result:], _PREDICATE if statement.is_predicated or mnemonic == "vpsel" else None]
    writes = [result, names[1] if mnemonic == "ldrd" else None]
    for address in statement.operands:
        if isinstance(address, Address):
            reads.append(_name(address.offset))
            writes.append(str(address.base) if address.moves else None)
    multiplies = any(word in mnemonic for word in ("mul", "mla", "fma"))
    return _Effects(result, frozenset(filter(None, reads)), frozenset(filter(None, writes)), multiplies)


class _Node:
    def __init__(self, statement: Statement) -> None:
        self.statement = statement
        self.result, self.reads, self.writes, self.multiplies = _effects(statement)
        self.followers: list[_Node] = []
        self.waits_for = 0
        self.urgency = 0
        """About the cycles that must still pass after it has started."""


def _name(operand: Operand) -> str | None:
    if isinstance(operand, Address):
        return str(operand.base)
    assert not isinstance(operand, list | tuple), "register lists are not tracked"
    return str(operand).split("[")[0].split(",")[0] if isinstance(operand, Register | str) else None


def _linked(statements: Sequence[Statement]) -> list[_Node]:
    nodes = [_Node(statement) for statement in statements]
    writer: dict[str, _Node] = {}
    readers: dict[str, list[_Node]] = defaultdict(list)
    for node in nodes:
        earlier = [writer[name] for name in node.reads | node.writes if name in writer]
        earlier += [reader for name in node.writes for reader in readers.pop(name, ())]
        for other in earlier:
            other.followers.append(node)
        node.waits_for = len(earlier)
        writer |= dict.fromkeys(node.writes, node)
        for name in node.reads - node.writes:
            readers[name].append(node)
    # The multiplier sets the pace, so each multiplication also counts as holding up all later ones.
    later_multiply = 0
    for node in reversed(nodes):
        node.urgency = 1 + max((each.urgency for each in node.followers), default=0)
        if node.multiplies:
            later_multiply = node.urgency = max(node.urgency + 1, later_multiply + 2)
    return nodes


_known_cycles: dict[object, int] = {}


def _cycles(node: _Node, previous: _Node, timings: Timings) -> int:
    """The timings depend only on the two mnemonics and on how the result is used, so they are asked once for each."""
    this, last = node.statement, previous.statement
    key = timings, this.mnemonic, last.mnemonic, bool(previous.writes & node.reads), previous.result == node.result
    if key not in _known_cycles:
        _known_cycles[key] = timings.cycles(this.instruction, last.instruction) - timings.cycles(this.instruction)
    return _known_cycles[key]


def interleaved(statements: Sequence[Statement], timings: Timings) -> Iterator[Statement]:
    ready = [node for node in _linked(statements) if not node.waits_for]
    previous = _Node(Statement("nop", (0,)))
    while ready:
        if len(ready) > 1:
            previous = min(ready, key=lambda node: (_cycles(node, previous, timings), -node.urgency))
        else:
            previous = ready[0]
        ready.remove(previous)
        yield previous.statement
        for follower in previous.followers:
            follower.waits_for -= 1
            if not follower.waits_for:
                ready.append(follower)
