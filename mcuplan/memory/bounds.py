"""The lower bound on a plan's size: the most bytes that are live at any one step."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from itertools import accumulate

from mcuplan.integers import round_up
from mcuplan.memory.problem import Overlap, Problem


def shared_bytes(overlap: Overlap, grain: int = 1) -> int:
    """The most bytes that the pair can have in common, if sizes and offsets are multiples of `grain`."""
    filled, drained = round_up(overlap.filled.size, grain), round_up(overlap.drained.size, grain)
    from_below = min(filled - round_up(overlap.below, grain), drained)
    from_above = min(drained - round_up(overlap.above, grain), filled)
    return max(from_below, from_above, 0)


def live_bytes(problem: Problem) -> list[int]:
    """The bytes in use at each step, with every overlap at its tightest."""
    changes = _changes(problem, grain=1)
    steps = max((buffer.upper for buffer in problem.buffers), default=0)
    return list(accumulate(changes[step] for step in range(steps)))


def lower_bound(problem: Problem) -> int:
    """The peak of the live bytes, plus the padding that alignment is sure to cost."""
    return max((needed for _, needed in _needs(problem)), default=0)


def busiest_step(problem: Problem) -> int:
    """The first step at which the lower bound is reached."""
    return max(_needs(problem), key=lambda need: need[1])[0]


def _grain(problem: Problem) -> int:
    """An alignment that all buffers have. Every buffer but the topmost takes up a multiple of this many bytes."""
    if len(problem.pools) > 1:
        return 1  # Each pool has a topmost buffer that needs no padding.
    return max(problem.pools[0].alignment, min((buffer.alignment for buffer in problem.buffers), default=1))


def _changes(problem: Problem, grain: int) -> Counter[int]:
    """The amount by which the live bytes grow or shrink at each step."""
    changes: Counter[int] = Counter()
    for buffer in problem.buffers:
        changes[buffer.lower] += round_up(buffer.size, grain)
        changes[buffer.upper] -= round_up(buffer.size, grain)
    for overlap in problem.overlaps:
        changes[overlap.filled.lower] -= shared_bytes(overlap, grain)
        changes[overlap.filled.lower + 1] += shared_bytes(overlap, grain)
    return changes


def _needs(problem: Problem) -> Iterator[tuple[int, int]]:
    """Each step at which a buffer starts or ends, and the fewest bytes that can hold what is live then."""
    grain = _grain(problem)
    padding_changes: defaultdict[int, Counter[int]] = defaultdict(Counter)
    for buffer in problem.buffers:
        padding_changes[buffer.lower][-buffer.size % grain] += 1
        padding_changes[buffer.upper][-buffer.size % grain] -= 1
    live = 0
    paddings: Counter[int] = Counter()  # For each amount of padding, how many of the live buffers have it.
    for step, change in sorted(_changes(problem, grain).items()):
        live += change
        paddings += padding_changes[step]
        yield step, live - max(paddings, default=0)  # The topmost buffer needs no padding.
