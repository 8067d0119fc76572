"""The planners that place each buffer as it starts, knowing nothing of those to come."""

import heapq
import math
from bisect import bisect_left

from mcuplan.integers import round_up
from mcuplan.memory.placement import Placement, Placer


class BumpHeap:
    """A heap that never reuses a byte."""

    def __init__(self) -> None:
        self._top = 0

    def find(self, size: int, alignment: int) -> int:
        return round_up(self._top, alignment)

    def take(self, offset: int, size: int) -> None:
        self._top = offset + size

    def give_back(self, offset: int, size: int) -> None:
        pass


class FirstFitHeap:
    """Hands out the lowest gap that fits. The last gap is endless."""

    def __init__(self) -> None:
        self._gaps: list[tuple[int, float]] = [(0, math.inf)]

    def find(self, size: int, alignment: int) -> int:
        starts = ((round_up(start, alignment), end) for start, end in self._gaps if start + size <= end)
        return next(start for start, end in starts if start + size <= end)

    def take(self, offset: int, size: int) -> None:
        index = bisect_left(self._gaps, (offset + 1,)) - 1
        start, end = self._gaps[index]
        self._gaps[index : index + 1] = [gap for gap in ((start, offset), (offset + size, end)) if gap[0] < gap[1]]

    def give_back(self, offset: int, size: int) -> None:
        index = bisect_left(self._gaps, (offset,))
        end = self._gaps.pop(index)[1] if self._gaps[index][0] == offset + size else offset + size
        if index and self._gaps[index - 1][1] == offset:
            self._gaps[index - 1] = (self._gaps[index - 1][0], end)
        else:
            self._gaps.insert(index, (offset, end))


def replay(placer: Placer, heap_type: type[BumpHeap | FirstFitHeap]) -> Placement:
    """Claims and releases the buffers in time order, with one heap for each pool."""
    heaps = [heap_type() for _ in placer.limits]
    pools, offsets = [0] * len(placer.buffers), [0] * len(placer.buffers)
    claims: list[tuple[int, int, int]] = []  # The `upper`, index and padded size of each live buffer, as a heapq.

    def padded(index: int, alignment: int) -> int:
        return round_up(placer.sizes[index], alignment)  # Slivers of padding would clog the list of gaps.

    def offset_in(index: int, pool: int, alignment: int) -> int:
        return heaps[pool].find(padded(index, alignment), alignment)

    for index in placer.by_start:
        while claims and claims[0][0] <= placer.buffers[index].lower:
            _, ended, size = heapq.heappop(claims)
            heaps[pools[ended]].give_back(offsets[ended], size)
        pools[index], offsets[index] = placer.first_pool_that_fits(index, offset_in)
        size = padded(index, placer.choices[index][pools[index]])
        heaps[pools[index]].take(offsets[index], size)
        heapq.heappush(claims, (placer.buffers[index].upper, index, size))
    return placer.placement(pools, offsets)
