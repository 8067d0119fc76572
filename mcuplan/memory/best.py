"""The planners by name, and `best`, which tries all of them and two searches of its own."""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

from mcuplan.integers import round_up
from mcuplan.memory import greedy
from mcuplan.memory.assignment import Assigner
from mcuplan.memory.hill_climb import hill_climb
from mcuplan.memory.online import BumpHeap, FirstFitHeap, replay
from mcuplan.memory.placement import Placement, Placer
from mcuplan.memory.skyline import skyline
from mcuplan.memory.sweep import sweep
from mcuplan.options import Effort

Planner = Callable[[Placer, Effort], Placement]

ONLINE: dict[str, Planner] = {
    "bump": lambda placer, _: replay(placer, BumpHeap),
    "first-fit": lambda placer, _: replay(placer, FirstFitHeap),
}
PAIRWISE: dict[str, Planner] = {
    "wic": lambda placer, _: greedy.wic(placer),
    "tflm": lambda placer, _: greedy.tflm(placer),
    "circle": lambda placer, _: greedy.circle(placer),
    "greedy-by-size": lambda placer, _: greedy.by_size(placer),
    "greedy-by-conflicts": lambda placer, _: greedy.by_conflicts(placer),
    "hill-climb": hill_climb,
}
"""These look at every pair of buffers that are live together."""
_CROWD_PAIRS = 80_000
"""A little more than the 79,800 pairs that 400 buffers have if all are live together."""


def is_crowded(placer: Placer) -> bool:
    """Whether so many buffers are live together that the pairwise planners would take too long."""
    return placer.pair_count > max(_CROWD_PAIRS, 16 * len(placer.buffers))


def best(placer: Placer, effort: Effort) -> Placement:
    if len(placer.limits) == 1:
        return _pack(placer, effort)
    # With several pools, first compare ways to share the buffers out, packing each quickly. Then spend the full
    # effort only on packing the winner's pools.
    assigner = Assigner(placer)
    winner = min([*assigner.placements(partial(_pack, effort="low")), *_rivals(placer, effort)], key=assigner.cost)
    return min(winner, assigner.packed(winner.pools, partial(_pack, effort=effort)), key=assigner.cost)


def _rivals(placer: Placer, effort: Effort) -> Iterator[Placement]:
    planners = ONLINE if is_crowded(placer) else ONLINE | PAIRWISE
    return (planner(placer, effort) for planner in planners.values())


def _pack(placer: Placer, effort: Effort) -> Placement:
    """The smallest placement that it can find for one pool."""
    placement = _longest_first(placer) if is_crowded(placer) else sweep(placer, greedy.wic(placer), effort)
    rivals = _rivals(placer, effort)
    while not placer.is_optimal(placement) and (rival := next(rivals, None)):
        placement = min(placement, rival, key=lambda placement: placement.cost)
    return placement if is_crowded(placer) else skyline(placer, placement, effort)


def _longest_first(placer: Placer) -> Placement:
    """Lays each buffer on top of the earlier ones, the longest-lived first. It needs no list of conflicts.

    This leaves few gaps where lifetimes lie inside each other, as they do in wide graphs.
    """

    def rank(index: int) -> tuple[int, int, int]:
        span, alignment = placer.spans[index], placer.choices[index][0]
        return span.start - span.stop, -alignment, -placer.sizes[index] % alignment

    heights = np.zeros(len(placer.buffers), np.int64)
    offsets = [0] * len(placer.buffers)
    for index in sorted(placer.indices, key=rank):
        offsets[index] = round_up(int(heights[placer.spans[index]].max()), placer.choices[index][0])
        heights[placer.spans[index]] = offsets[index] + placer.sizes[index]
    return placer.placement([0] * len(offsets), offsets)
