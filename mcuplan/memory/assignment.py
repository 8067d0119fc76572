"""Shares buffers out among pools, so that the busiest bytes are in the fastest memory."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

import numpy as np

from mcuplan.integers import round_up
from mcuplan.memory.bounds import shared_bytes
from mcuplan.memory.placement import Placement, Placer
from mcuplan.memory.traffic import delays

_ATTEMPTS = 6


class Assigner:
    """Chooses a pool for each buffer first, and only then has each pool packed on its own."""

    def __init__(self, placer: Placer) -> None:
        self._placer = placer
        self._delays = delays(placer.problem)
        self._overlaps: list[list[tuple[int, int, int]]] = [[] for _ in placer.indices]
        """For each buffer, the overlaps that it is in: the other buffer, the step in `spans`, and the bytes shared."""
        for overlap in placer.problem.overlaps:
            filled, drained = placer.index_of[overlap.filled], placer.index_of[overlap.drained]
            self._overlaps[filled].append((drained, placer.spans[filled].start, shared_bytes(overlap)))
            self._overlaps[drained].append((filled, placer.spans[filled].start, shared_bytes(overlap)))

    def cost(self, placement: Placement) -> tuple[int, int, int]:
        """Lower is better. Fitting comes first, then the time spent on memory accesses, and last the bytes used."""
        return placement.excess, self._delay(placement.pools), sum(placement.sizes)

    def _delay(self, pools: Sequence[int]) -> int:
        return sum(costs[pool] for costs, pool in zip(self._delays, pools, strict=True))

    def placements(self, pack: Callable[[Placer], Placement]) -> Iterator[Placement]:
        """Attempts at a placement. Each keeps the live bytes of every pool within a budget, and then packs the pools.

        Packing leaves gaps, so a pool may still overflow. Its budget then shrinks by that much for the next attempt.
        """
        placer = self._placer
        budgets = list(placer.limits)
        for _ in range(_ATTEMPTS):
            assignments = (self._assign(order, budgets) for order in self._orders())
            pools, peaks = min(assignments, key=lambda found: (placer.excess(found[1]), self._delay(found[0])))
            placement = self.packed(pools, pack)
            yield placement
            if not placement.excess or placer.excess(peaks):
                return
            for pool, (size, limit) in enumerate(zip(placement.sizes, placer.limits, strict=True)):
                if size > limit:
                    budgets[pool] = peaks[pool] - (size - limit)

    def _orders(self) -> Iterator[list[int]]:
        """Several orders in which buffers may choose their pools. Pinned buffers come first in all of them.

        This is a knapsack problem, so no single greedy order is always right.
        """
        placer = self._placer
        gains = np.array([max(costs) - min(costs) for costs in self._delays], float)
        traffic = np.array([buffer.bytes_read + buffer.bytes_written for buffer in placer.buffers], float)
        worth = gains if gains.any() else traffic  # Where all pools are equally fast, no buffer gains any cycles.
        sizes = np.array(placer.sizes, float)
        lengths = np.array([span.stop - span.start for span in placer.spans])
        has_choice = np.array([len(choices) > 1 for choices in placer.choices])
        for merit in (worth / sizes, worth / sizes / lengths, worth, sizes, sizes * lengths):
            yield np.lexsort((-sizes, -merit, has_choice)).tolist()  # lexsort sorts by its last key first.

    def _assign(self, order: Sequence[int], budgets: Sequence[float]) -> tuple[list[int], list[int]]:
        """Gives each buffer the fastest pool that has room. Returns those pools, and each pool's peak of live bytes."""
        placer = self._placer
        loads = np.zeros((len(budgets), len(placer.buffers)), np.int64)  # The live bytes, by pool and step.
        peaks = [0] * len(budgets)
        pools = [-1] * len(placer.buffers)
        for index in order:
            span, size = placer.spans[index], placer.sizes[index]
            options = []
            for pool, alignment in placer.choices[index].items():
                load = loads[pool, span] + round_up(size, alignment)
                for other, step, shared in self._overlaps[index]:
                    load[step - span.start] -= shared * (pools[other] == pool)
                peak = int(load.max()) - -size % alignment  # The topmost buffer needs no padding.
                options.append((max(peak - budgets[pool], 0), self._delays[index][pool], pool, peak, load))
            _, _, pool, peak, load = min(options)
            pools[index], loads[pool, span], peaks[pool] = pool, load, max(peaks[pool], peak)
        return pools, peaks

    def packed(self, pools: Sequence[int], pack: Callable[[Placer], Placement]) -> Placement:
        """The placement with buffer i in pool `pools[i]`, in which `pack` has placed each pool's buffers."""
        placer = self._placer
        offsets = [0] * len(pools)
        for number, pool in enumerate(placer.problem.pools):
            members = [index for index in placer.indices if pools[index] == number]
            part = replace(placer.problem.only(placer.buffers[index] for index in members), pools=[pool])
            for index, offset in zip(members, pack(Placer(part)).offsets, strict=True):
                offsets[index] = offset
        return placer.placement(pools, offsets)
