"""Replays a placed schedule call by call, to prove that every byte read still holds what was written to it.

The memory checker takes rings, overlaps, views and work in place on trust. This takes nothing from the code that
chose them: it follows each tensor's bytes to the addresses that they were given.
"""

import bisect
from collections import defaultdict
from collections.abc import Mapping
from typing import NamedTuple

from mcuplan.errors import InvalidPlanError
from mcuplan.ir.arguments import Read, Window, Write
from mcuplan.ir.candidate import Copy
from mcuplan.ir.graph import Tensor
from mcuplan.ir.program import Layer
from mcuplan.memory.problem import Buffer, Place
from mcuplan.schedule.steps import Call, Schedule
from mcuplan.schedule.storage import Excerpt, Program


class _Content(NamedTuple):
    tensor: Tensor
    """One tensor stands for all that are views of each other."""
    lap: int
    """How often its writer had gone round the ring. This tells apart the rows that take turns in the same bytes."""


class _Extent(NamedTuple):
    pool: str
    start: int
    stop: int
    content: _Content


class _Pool:
    """What each run of bytes holds: contents[i] lies from starts[i] to starts[i + 1]."""

    def __init__(self) -> None:
        self._starts = [0]
        self._contents: list[_Content | None] = [None]

    def read(self, extent: _Extent) -> list[_Content | None]:
        first = bisect.bisect_right(self._starts, extent.start) - 1
        return self._contents[first : bisect.bisect_left(self._starts, extent.stop)]

    def write(self, extent: _Extent) -> None:
        first, stop = bisect.bisect_left(self._starts, extent.start), bisect.bisect_right(self._starts, extent.stop)
        self._contents[first:stop] = [extent.content, self._contents[stop - 1]]
        self._starts[first:stop] = [extent.start, extent.stop]


def audit(schedule: Schedule, places: Mapping[Buffer, Place]) -> None:
    """Raises InvalidPlanError if a call would read bytes that were overwritten, or never written.

    `places` has only the buffers in pools. The state and the caller's own buffers share bytes with no other buffer.
    """
    program, lowering = schedule.program, schedule.program.lowering
    _audit_views_of_the_state(program)
    pools: dict[str, _Pool] = defaultdict(_Pool)
    stand_ins = _stand_ins(program)

    def extents(operand: Read | Write, span: range) -> list[_Extent]:
        """Where those bytes of the operand lie: in two places if they go round the end of a ring."""
        storage, offset = program.parts[operand.tensor]
        buffer = schedule.buffers[storage]
        if buffer not in places or not span:
            return []
        start, stop, size, place = offset + span.start, offset + span.stop, buffer.size, places[buffer]
        laps = range(start // size, (stop - 1) // size + 1)
        if len(laps) > (2 if isinstance(operand.access, Window) else 1):
            raise InvalidPlanError(f"a call runs over the end of the ring of {buffer.name!r}")
        tensor = operand.tensor.whole if isinstance(operand.tensor, Excerpt) else operand.tensor
        return [
            _Extent(
                place.pool,
                place.offset + max(start - lap * size, 0),
                place.offset + min(stop - lap * size, size),
                _Content(stand_ins.get(tensor, tensor), lap),
            )
            for lap in laps
        ]

    def expect(extent: _Extent, when: str) -> None:
        for found in pools[extent.pool].read(extent):
            if found != extent.content:
                culprit = f"overwritten by {found.tensor.name!r}" if found else "not written yet"
                raise InvalidPlanError(f"{when}, {extent.content.tensor.name!r} is read but {culprit}")

    for tensor in lowering.before_run:
        for extent in extents(Write(tensor), range(tensor.bytes)):
            pools[extent.pool].write(extent)
    for index, step in enumerate(schedule.steps):
        for call in step.calls:
            layer = program.layers[call.layer]
            # A layer that writes only the later channels of each pixel relies on the earlier ones being there.
            needed: list[Read | Write] = [*layer.reads, *(write for write in layer.writes if write.offset)]
            reads = [extent for operand in needed for extent in extents(operand, _touched(operand, layer, call))]
            writes = [extent for write in layer.writes for extent in extents(write, _touched(write, layer, call))]
            for read in reads:
                expect(read, f"at step {index}")
            for write in writes:
                pools[write.pool].write(write)
            # A kernel reads and writes in any order, so its writes must spare its reads, unless it works in place.
            for read in reads:
                if not (layer.in_place and any(read[:3] == write[:3] for write in writes)):
                    expect(read, f"at step {index}")
    for tensor in lowering.after_run:
        for extent in extents(Read(tensor), range(tensor.bytes)):
            expect(extent, "after the run")


def _is_view(copy: Copy, program: Program) -> bool:
    """Whether the plan has the copy's source and target at the same place."""
    source, target = program.parts.get(copy.source), program.parts.get(copy.target)
    if source is None or target is None or source.storage is not target.storage:
        return False
    return source.offset + copy.source_offset == target.offset + copy.target_offset


def _stand_ins(program: Program) -> dict[Tensor, Tensor]:
    """For each tensor that is a view of others, the one that stands for them all."""
    families: dict[Tensor, list[Tensor]] = {}
    for copy in program.lowering.items:
        if isinstance(copy, Copy) and _is_view(copy, program):
            family, other = (families.setdefault(tensor, [tensor]) for tensor in (copy.source, copy.target))
            if family is not other:
                family += other
                families |= dict.fromkeys(other, family)
    return {tensor: family[0] for tensor, family in families.items()}


def _audit_views_of_the_state(program: Program) -> None:
    """A tensor that lies in a variable is good only until that variable is next written."""
    variable_of: dict[Tensor, Tensor] = {}
    stale: set[Tensor] = set()
    for item in program.lowering.items:
        if isinstance(item, Copy):
            read, written = [item.source], [item.target]
        else:
            read, written = [each.tensor for each in item.reads], [each.tensor for each in item.writes]
        for tensor in stale.intersection(read):
            raise InvalidPlanError(f"{tensor.name!r} is read after {variable_of[tensor].name!r} has changed under it")
        if isinstance(item, Copy) and _is_view(item, program):
            if item.source.variable or item.source in variable_of:
                variable_of[item.target] = variable_of.get(item.source, item.source)
            continue
        for tensor in written:
            if tensor.variable:
                stale.update(view for view, variable in variable_of.items() if variable is tensor)
            elif tensor.count and program.parts[tensor].storage.home == "state":
                raise InvalidPlanError(f"{tensor.name!r} is written over the state")


def _touched(operand: Read | Write, layer: Layer, call: Call) -> range:
    """The bytes of the operand that one call may touch."""
    size, last = operand.tensor.bytes, call.first_row + call.rows - 1
    if operand.access == "whole" or layer.batch > 1 or not size:
        return range(size)
    if isinstance(window := operand.access, Window):
        return range(size // window.rows * window.first[call.first_row], size // window.rows * window.stop[last])
    return range(size // layer.rows * call.first_row, size // layer.rows * (last + 1))
