"""Orders a graph's operators for the lowest peak of live bytes."""

import heapq
import itertools
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import NamedTuple

from mcuplan.ir.graph import Graph, Operator, Tensor
from mcuplan.passes.hopping.keeping import AwaitWindow

_WORK = 20_000
"""About how many partial orders are extended in all. That is enough to try every order of a small graph."""
_CHOICES = 8
"""How many of the operators that are ready, earliest first, each partial order tries next."""


class _Partial(NamedTuple):
    """The start of an order. Sets of operators are integers, with one bit for each operator."""

    peak: int
    live: int
    done: int
    ready: int
    """The operators that could come next."""
    last: int
    before: "_Partial | None"
    """The same order without its last operator."""


def order_for_lowest_peak(graph: Graph) -> Graph:
    """The best of three orders: the file's, which wins a tie; one by demand; and the result of a beam search."""
    search = _OrderSearch(graph)
    orders = range(len(graph.operators)), _on_demand(search.dependencies)
    best = min(map(search.along, orders), key=lambda partial: partial.peak)
    step = search.below(best.peak) or best
    order = []
    while step.before:
        order.append(graph.operators[step.last])
        step = step.before
    return replace(graph, operators=tuple(reversed(order)))


def orders_for_chains(graph: Graph) -> list[Graph]:
    """Two orders that keep each branch together, so that it can be one chain: long branches first, and short ones."""
    dependencies = _dependencies(graph.operators)
    orders = _on_demand(dependencies), _short_branches_first(dependencies)
    return [replace(graph, operators=tuple(graph.operators[index] for index in order)) for order in orders]


def _short_branches_first(dependencies: Sequence[set[int]]) -> list[int]:
    """Follows each result to its readers at once, and to the one that is nearest to the end of the graph first.

    A detector then runs the heads on a large feature map before it goes on, and is rid of the map.
    """
    followers = _followers(dependencies)
    heights = [0] * len(dependencies)
    for index in reversed(range(len(dependencies))):
        heights[index] = 1 + max((heights[other] for other in followers[index]), default=0)
    missing = [len(earlier) for earlier in dependencies]
    ready = [index for index in reversed(range(len(dependencies))) if not missing[index]]
    order = []
    while ready:
        order.append(ready.pop())
        for other in sorted(followers[order[-1]], key=lambda other: (heights[other], other), reverse=True):
            missing[other] -= 1
            ready += [] if missing[other] else [other]
    return order


def _on_demand(dependencies: Sequence[set[int]]) -> list[int]:
    """Runs each operator only when its result is needed, and the operand with the longest history first.

    In an unrolled recurrent network, that leaves each step's input product until the step before it is done. The beam
    search cannot find this, since it looks at only a few of the many operators that are ready from the start.
    """
    depths: list[int] = []
    for earlier in dependencies:
        depths.append(1 + max((depths[other] for other in earlier), default=0))
    needed = set[int]().union(*dependencies)
    waiting = [index for index in reversed(range(len(dependencies))) if index not in needed]
    order: dict[int, None] = {}
    while waiting:
        if missing := [other for other in dependencies[waiting[-1]] if other not in order]:
            waiting.append(max(missing, key=lambda other: (depths[other], -other)))
        else:
            order[waiting.pop()] = None
    return list(order)


class _OrderSearch:
    def __init__(self, graph: Graph) -> None:
        self.dependencies = _dependencies(graph.operators)
        self._needs = [sum(1 << other for other in earlier) for earlier in self.dependencies]
        self._followers = _followers(self.dependencies)
        readers: dict[Tensor, int] = {}
        for index, operator in enumerate(graph.operators):
            for tensor in _activations(operator):
                readers[tensor] = readers.get(tensor, 0) | 1 << index
        outputs = set(graph.outputs)
        self._written = [sum(tensor.bytes for tensor in operator.outputs) for operator in graph.operators]
        # For each operator, the size and the readers of each tensor that it may be the last to need.
        self._may_free = [
            [(t.bytes, readers.get(t, 0)) for t in (*_activations(operator), *operator.outputs) if t not in outputs]
            for operator in graph.operators
        ]
        live = sum(tensor.bytes for tensor in graph.inputs if tensor in readers or tensor in outputs)
        ready = sum(1 << index for index, needs in enumerate(self._needs) if not needs)
        self._start = _Partial(live, live, 0, ready, -1, None)

    def along(self, order: Iterable[int]) -> _Partial:
        partial = self._start
        for index in order:
            partial = self._extended(partial, index)
        return partial

    def below(self, peak: int) -> _Partial | None:
        """A whole order with a lower peak, if a beam search over the sets of operators done finds one."""
        beam = [self._start]
        width = max(1, min(256, _WORK // max(1, len(self._needs)) // _CHOICES))
        for _ in self._needs:
            best: dict[int, _Partial] = {}
            for partial in beam:
                for index in _lowest_bits(partial.ready, _CHOICES):
                    candidate = self._extended(partial, index)
                    if candidate.peak < (best[candidate.done].peak if candidate.done in best else peak):
                        best[candidate.done] = candidate
            beam = heapq.nsmallest(width, best.values(), key=lambda partial: partial[:3])
            if not beam:
                return None
        return beam[0]

    def _extended(self, partial: _Partial, index: int) -> _Partial:
        done = partial.done | 1 << index
        during = partial.live + self._written[index]
        freed = sum(size for size, readers in self._may_free[index] if not readers & ~done)
        unblocked = sum(1 << other for other in self._followers[index] if not self._needs[other] & ~done)
        ready = partial.ready & ~done | unblocked
        return _Partial(max(partial.peak, during), during - freed, done, ready, index, partial)


def _activations(operator: Operator) -> list[Tensor]:
    return [tensor for tensor in dict.fromkeys(operator.inputs) if tensor.data is None and not tensor.variable]


def _dependencies(operators: Sequence[Operator]) -> list[set[int]]:
    """For each operator, those that must run before it. Operators that touch the state keep their order."""
    writer = {tensor: index for index, operator in enumerate(operators) for tensor in operator.outputs}
    found = [{writer[tensor] for tensor in operator.inputs if tensor in writer} for operator in operators]
    stateful = [index for index, operator in enumerate(operators) if operator.is_stateful]
    for earlier, later in itertools.pairwise(stateful):
        found[later].add(earlier)
    # No operator may move ahead of the point at which a run waits for its window to fill.
    for gate in (index for index in stateful if isinstance(operators[index], AwaitWindow)):
        for earlier_ones in found[gate + 1 :]:
            earlier_ones.add(gate)
    return found


def _followers(dependencies: Sequence[set[int]]) -> list[list[int]]:
    found: list[list[int]] = [[] for _ in dependencies]
    for index, earlier in enumerate(dependencies):
        for other in earlier:
            found[other].append(index)
    return found


def _lowest_bits(bits: int, most: int) -> list[int]:
    found: list[int] = []
    while bits and len(found) < most:
        found.append((bits & -bits).bit_length() - 1)
        bits &= bits - 1
    return found
