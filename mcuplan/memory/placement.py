"""Turns an order of buffers into offsets. The planners differ mostly in the orders that they try."""

import heapq
import math
from bisect import bisect_left
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

from mcuplan.integers import round_up
from mcuplan.memory.bounds import lower_bound
from mcuplan.memory.problem import Problem

Forbidden = list[tuple[int, int]]
"""Pairs (low, high), one for each conflict that is placed already. A buffer may not start strictly between the two."""
Fit = Callable[[Forbidden, int], int]
"""Chooses an offset, given what is forbidden and the alignment."""


def lowest_gap(forbidden: Forbidden, alignment: int) -> int:
    offset = 0
    for start, end in sorted(forbidden):
        if offset <= start:
            break
        if offset < end:
            offset = round_up(end, alignment)
    return offset


def smallest_gap(forbidden: Forbidden, alignment: int) -> int:
    offset = 0
    gaps = []
    for start, end in sorted(forbidden):
        if offset <= start:
            gaps.append((start - offset, offset))
        offset = max(offset, round_up(end, alignment))
    return min(gaps)[1] if gaps else offset


def on_top(forbidden: Forbidden, alignment: int) -> int:
    return round_up(max((end for _, end in forbidden), default=0), alignment)


@dataclass(frozen=True)
class Placement:
    """A solution in the making, which may still exceed the pools' limits. `pools` and `offsets` go by buffer."""

    pools: Sequence[int]
    offsets: Sequence[int]
    sizes: Sequence[int]
    """The bytes used of each pool."""
    excess: int
    """The bytes by which the pools exceed their limits, in all."""

    @property
    def cost(self) -> tuple[int, int]:
        return self.excess, sum(self.sizes)


class Placer:
    """A problem without empty buffers, prepared for trying many orders. Buffers and pools go by their indices."""

    def __init__(self, problem: Problem) -> None:
        self.problem = problem
        self.buffers = problem.buffers
        self.indices = range(len(self.buffers))
        self.sizes = [buffer.size for buffer in self.buffers]
        self.limits = [math.inf if pool.size_hint_bytes is None else pool.size_hint_bytes for pool in problem.pools]
        self.choices = [
            {
                index: max(buffer.alignment, pool.alignment)
                for index, pool in enumerate(problem.pools)
                if buffer.pool in (None, pool.name)
            }
            for buffer in self.buffers
        ]
        """For each buffer, the pools that may take it, each with the alignment that the buffer has there."""
        self.index_of = {buffer: index for index, buffer in enumerate(self.buffers)}
        self._clearances: dict[tuple[int, int], int] = {}
        for overlap in problem.overlaps:
            filled, drained = self.index_of[overlap.filled], self.index_of[overlap.drained]
            self._clearances[filled, drained] = min(overlap.below, overlap.filled.size)
            self._clearances[drained, filled] = min(overlap.above, overlap.drained.size)

    def clearance(self, under: int, over: int) -> int:
        """How many bytes `over` must start above `under` if both are live: the size of `under`, less any overlap."""
        return self._clearances.get((under, over), self.sizes[under])

    @cached_property
    def bound(self) -> int:
        return lower_bound(self.problem)

    @cached_property
    def by_start(self) -> list[int]:
        return sorted(self.indices, key=lambda index: self.buffers[index].lower)

    @cached_property
    def spans(self) -> list[slice]:
        """The lifetimes on a shorter time axis, which has only the steps at which some buffer starts."""
        starts = sorted({buffer.lower for buffer in self.buffers})
        return [slice(bisect_left(starts, buffer.lower), bisect_left(starts, buffer.upper)) for buffer in self.buffers]

    @cached_property
    def pair_count(self) -> int:
        """How many pairs of buffers are live together, found without listing them."""
        uppers: list[int] = []
        count = 0
        for index in self.by_start:
            while uppers and uppers[0] <= self.buffers[index].lower:
                heapq.heappop(uppers)
            count += len(uppers)
            heapq.heappush(uppers, self.buffers[index].upper)
        return count

    @cached_property
    def conflicts(self) -> list[list[tuple[int, int, int]]]:
        """For each buffer, an (other, under, over) for every other buffer that is live with it.

        The buffer must start at least `under` bytes below the other's start, or at least `over` bytes above it.
        """
        found: list[list[tuple[int, int, int]]] = [[] for _ in self.indices]
        live: list[int] = []
        for index in self.by_start:
            live = [other for other in live if self.buffers[other].upper > self.buffers[index].lower]
            for other in live:
                under, over = self.clearance(index, other), self.clearance(other, index)
                found[index].append((other, under, over))
                found[other].append((index, over, under))
            live.append(index)
        return found

    def place(self, order: Iterable[int], fit: Fit = lowest_gap) -> Placement:
        pools, offsets = [-1] * len(self.buffers), [0] * len(self.buffers)
        conflicts = self.conflicts

        def offset_in(index: int, pool: int, alignment: int) -> int:
            forbidden = [
                (offsets[other] - under, offsets[other] + over)
                for other, under, over in conflicts[index]
                if pools[other] == pool
            ]
            return fit(forbidden, alignment)

        for index in order:
            pools[index], offsets[index] = self.first_pool_that_fits(index, offset_in)
        return self.placement(pools, offsets)

    def first_pool_that_fits(self, index: int, offset_in: Callable[[int, int, int], int]) -> tuple[int, int]:
        """A pool and an offset for this buffer. If it fits nowhere, it gets the pool that it overflows the least.

        `offset_in(index, pool, alignment)` says where the buffer would start in a pool.
        """
        misses = []
        for pool, alignment in self.choices[index].items():
            offset = offset_in(index, pool, alignment)
            excess = offset + self.sizes[index] - self.limits[pool]
            if excess <= 0:
                return pool, offset
            misses.append((excess, pool, offset))
        return min(misses)[1:]

    def placement(self, pools: Sequence[int], offsets: Sequence[int]) -> Placement:
        sizes = [0] * len(self.limits)
        for pool, offset, size in zip(pools, offsets, self.sizes, strict=True):
            if offset + size > sizes[pool]:
                sizes[pool] = offset + size
        return Placement(pools, offsets, sizes, self.excess(sizes))

    def excess(self, sizes: Sequence[int]) -> int:
        return int(sum(max(size - limit, 0) for size, limit in zip(sizes, self.limits, strict=True)))

    def is_optimal(self, placement: Placement) -> bool:
        """Whether searching on is useless. A single pool that overflows at the lower bound can never fit."""
        return sum(placement.sizes) <= self.bound and (not placement.excess or len(self.limits) == 1)
