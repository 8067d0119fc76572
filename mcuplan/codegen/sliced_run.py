"""A run that can stop and resume, as a table of calls, for templates/model/sliced_run.c.j2 to spell out.

The whole progress of such a run is its position in the table. A branch or a loop changes that position.
"""

import itertools
import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from mcuplan.codegen.calls import Call, Extent, Resolver, Span
from mcuplan.ir.candidate import Flow
from mcuplan.ir.program import Layer
from mcuplan.plans import Plan, Region
from mcuplan.schedule.slices import Piece, pieces_of, slice_budget
from mcuplan.schedule.storage import blocks_of

FULL_LOAD = 255
"""The load of a call that fills a whole slice. The table stores lengths as such shares, so that each fits in a byte."""


@dataclass(frozen=True)
class Case:
    """The `case` of the generated switch that makes the calls of one layer."""

    call: Call
    step: int
    is_repeated: bool
    """Whether the table has several calls of this layer."""
    opens_step_at: int | None
    """The position of the step's first call, if it belongs to this layer. That call allocates the step's buffers."""
    closes_step_at: int | None
    """The position of the step's last call, if it belongs to this layer. That call releases buffers."""
    flow: str | None
    partner: int | None
    """The layer after which the run goes on if this one jumps, such as the ELSE of an IF."""
    first_position: int


class SlicedRun(NamedTuple):
    columns: Mapping[str, Sequence[int]]
    """The table. It has only the columns that this model needs."""
    cases: Sequence[Case]
    """One for each layer."""
    positions: Sequence[range]
    """The part of the table that each entry point runs."""
    regions: Sequence[Region]
    full_load: int = FULL_LOAD


def describe_sliced_run(plan: Plan, resolver: Resolver) -> SlicedRun:
    by_step = pieces_of(plan.schedule, plan.options)
    table = list(itertools.chain.from_iterable(by_step))
    own_positions = defaultdict(list)
    for position, piece in enumerate(table):
        own_positions[piece.layer].append(position)

    partners, cases, start = _partners(plan.layers), [], 0
    for number, (step, pieces) in enumerate(zip(plan.steps, by_step, strict=True)):
        last = start + len(pieces) - 1
        for index in step.layers:
            own, kernel = own_positions[index], plan.layers[index].kernel
            case = Case(
                call=resolver.call(step, index, _extent([table[position] for position in own], own[0])),
                step=number,
                is_repeated=len(own) > 1,
                opens_step_at=start if own[0] == start else None,
                closes_step_at=last if own[-1] == last else None,
                flow=kernel.value if isinstance(kernel, Flow) else None,
                partner=partners.get(index),
                first_position=own[0],
            )
            cases.append(case)
        start = last + 1

    starts = [case.first_position for case in cases] + [len(table)]
    positions = [range(starts[point.layers.start], starts[point.layers.stop]) for point in plan.entry_points]
    return SlicedRun(_columns(table, cases, slice_budget(plan.options)), cases, positions, resolver.take_used_regions())


def _extent(pieces: Sequence[Piece], first_position: int) -> Extent:
    """What is the same in all of a layer's calls is a constant in C, and the rest comes from the table."""
    rows, images = {piece.rows for piece in pieces}, {piece.images for piece in pieces}
    return Extent(
        Span("row", "rows") if len(rows) > 1 else Span(0, len(rows.pop())),
        Span("first_image", "images") if len(images) > 1 else Span(0, len(images.pop())),
        f"position == {first_position}" if len(pieces) > 1 else 1,
    )


def _columns(table: Sequence[Piece], cases: Sequence[Case], budget: float) -> dict[str, list[int]]:
    columns = {"layer": [piece.layer for piece in table]}
    if any(case.call.extent.rows.first for case in cases):
        columns["row"] = [piece.rows.start for piece in table]
        columns["rows"] = [len(piece.rows) for piece in table]
    if any(case.call.extent.images.first for case in cases):
        columns["first_image"] = [piece.images.start for piece in table]
        columns["images"] = [len(piece.images) for piece in table]
    if math.isfinite(budget):
        columns["load"] = [min(FULL_LOAD, math.ceil(FULL_LOAD * piece.cycles / budget)) for piece in table]
    return columns


def _partners(layers: Sequence[Layer]) -> dict[int, int]:
    """Where each layer may jump: IF to its ELSE, ELSE to END_IF, BREAK_UNLESS to END_LOOP, END_LOOP back to LOOP."""
    partners: dict[int, int] = {}
    for opening, middle, closing in blocks_of(layers):
        partners[middle] = closing
        partners |= {opening: middle} if layers[opening].kernel is Flow.IF else {closing: opening}
    return partners
