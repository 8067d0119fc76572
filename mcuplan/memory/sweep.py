"""A beam search through time, for problems with few buffers live at once.

It decides only which buffer lies above which, and leaves the offsets open. So it can start a chain of overlaps high
enough to drift all the way down, which no planner that fixes offsets one at a time can foresee.

A state is a matrix whose rows and columns are the pool's floor, its ceiling and the live buffers. Entry (i, j) is how
many bytes j must start above i, or negative if j is not above i. It is the longest path from i to j, so it still counts
buffers that lay between the two and have ended since. Entry (floor, ceiling) is the size of the pool.

For example, with A of 10 bytes under B of 20, (floor, B) is 10, (B, ceiling) is 20, and (floor, ceiling) is 30.
"""

from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import NDArray

from mcuplan.integers import round_up
from mcuplan.memory.placement import Placement, Placer
from mcuplan.options import Effort

States = NDArray[np.float64]
_FLOOR, _CEILING, _FIRST_BUFFER = 0, 1, 2
_BEAMS: dict[Effort, tuple[int, ...]] = {"low": (12,), "normal": (12, 64, 512), "high": (12, 64, 512, 4096)}
_WORK: dict[Effort, int] = {"low": 2_000_000, "normal": 8_000_000, "high": 150_000_000}
"""The budget of one search, which sets how many states a large problem may keep.

A buffer that joins k others costs about k cubed for each state.
"""
_ALWAYS_AFFORDABLE = 8_000
"""The work that each buffer may cost, however many there are."""
_MOST_ENTRIES = 2_000_000
"""Bounds the size of the largest temporary array."""
_NARROWEST_BEAM = 3
_LEADERS = 24


def sweep(placer: Placer, best: Placement, effort: Effort) -> Placement:
    """Tries to improve on `best`, in a problem with one pool."""
    if placer.is_optimal(best):
        return best
    order = sorted(placer.indices, key=lambda i: (placer.buffers[i].lower, -placer.buffers[i].upper, -placer.sizes[i]))
    costs = [200 + (len(live) + _FIRST_BUFFER) ** 3 for _, live in _arrivals(placer, order)]
    widest = min(max(_WORK[effort], _ALWAYS_AFFORDABLE * len(order)) // sum(costs), _MOST_ENTRIES // max(costs))
    if widest < _NARROWEST_BEAM:
        return best
    for beam in sorted({min(beam, widest) for beam in _BEAMS[effort]}):
        best = min(best, placer.place(_stacking_order(placer, order, beam)), key=lambda placement: placement.cost)
        if placer.is_optimal(best):
            break
    return best


def _arrivals(placer: Placer, order: Sequence[int]) -> Iterator[tuple[int, list[int]]]:
    """Each buffer, with those before it that are still live."""
    live: list[int] = []
    for index in order:
        live = [other for other in live if placer.buffers[other].upper > placer.buffers[index].lower]
        yield index, live
        live = [*live, index]


def _stacking_order(placer: Placer, order: Sequence[int], beam: int) -> list[int]:
    """Searches with `beam` states at a time, and returns the buffers of the best final state from the bottom up."""
    alignments = [choices[0] for choices in placer.choices]
    states = np.array([[[0, 0], [-np.inf, 0]]])
    history = []
    members: list[int] = []
    for index, live in _arrivals(placer, order):
        states = _restricted(states, [member in live for member in members])
        up_to = [round_up(placer.clearance(other, index), alignments[index]) for other in live]
        up_from = [round_up(placer.clearance(index, other), alignments[other]) for other in live]
        states = _extended(states, np.array([0, -np.inf, *up_to]), np.array([-np.inf, placer.sizes[index], *up_from]))
        members = [*live, index]
        lasting = [placer.buffers[member].upper > placer.buffers[index].lower + 1 for member in members]
        kept = _ranking(states, lasting, placer.bound)[:beam]
        states = states[kept]
        history.append((index, [None, *live], kept))

    # Follow the best final state back through its parents, to learn which buffer each one was put directly above.
    state = 0
    supports = []
    for index, choices, kept in reversed(history):
        state, choice = divmod(int(kept[state]), len(choices))
        supports.append((index, choices[choice]))
    stack: list[int] = []
    for index, support in reversed(supports):
        stack.insert(0 if support is None else stack.index(support) + 1, index)
    return stack


def _restricted(states: States, keep: Sequence[bool]) -> States:
    """The states without the rows and columns of the buffers that are not kept."""
    rows = np.flatnonzero([True, True, *keep])
    return states[:, rows[:, None], rows]


def _extended(states: States, up_to: States, up_from: States) -> States:
    """Every state with one more buffer, once right above the floor and once right above each live buffer.

    `up_to[i]` is how far the new buffer must start above member i if it lies higher, and `up_from[i]` is the reverse.
    """
    size = len(up_to)
    # The new buffer's support is what it lies directly on. Under it are then its support and all that is under that.
    is_under = states.transpose(0, 2, 1)[:, [_FLOOR, *range(_FIRST_BUFFER, size)]] >= 0  # [state, support, member]
    # The longest path from each member up to the new buffer, and from the new buffer up to each member.
    to_new = (states[:, None] + np.where(is_under, up_to, -np.inf)[:, :, None, :]).max(axis=3)
    from_new = (np.where(is_under, -np.inf, up_from)[:, :, :, None] + states[:, None]).max(axis=2)
    extended = np.zeros((len(states), size - 1, size + 1, size + 1))
    # The path between two old members may now be longer by way of the new buffer.
    extended[..., :size, :size] = np.maximum(states[:, None], to_new[..., :, None] + from_new[..., None, :])
    extended[..., :size, size] = to_new
    extended[..., size, :size] = from_new
    return extended.reshape(-1, size + 1, size + 1)


def _ranking(states: States, lasting: Sequence[bool], bound: int) -> NDArray[np.intp]:
    """The states' indices, best first: by the size of the pool, then by the room that they leave to later steps.

    A state goes to the end if one of the first _LEADERS is at least as good in every distance that still matters,
    since it could never overtake that one.
    """
    distances = np.maximum(states, -1)
    distances[:, _FLOOR, _CEILING] = np.maximum(distances[:, _FLOOR, _CEILING], bound)
    later = _restricted(distances, lasting).reshape(len(states), -1)
    order = np.lexsort((distances.sum(axis=(1, 2)), later.sum(axis=1), distances[:, _FLOOR, _CEILING]))
    later = later[order]
    beats = (later[:_LEADERS, None] <= later).all(axis=2)  # [leader, state]
    # `triu` keeps only the leaders that rank before a state, so that of two equal states one survives.
    return order[np.argsort(np.triu(beats, 1).any(axis=0), kind="stable")]
