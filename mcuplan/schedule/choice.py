"""Which of a layer's candidates are worth choosing, and in which order."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import NamedTuple

from mcuplan.ir.candidate import Candidate
from mcuplan.ir.program import Choice, KernelCall, Layer
from mcuplan.schedule.scratch import lay_out_scratch

CALL_CYCLES = 30
"""About what the run function spends on one call, for its arguments and its place in the table of calls."""
DEAREST_RIVAL = 1.2
"""However little scratch it needs, another kernel is left out if it costs so many times more than the best one."""

Price = Callable[[Candidate, int], float]
"""What the scheduler minimises, for a candidate whose rows are cut into so many calls."""


def cycles(candidate: Candidate | Layer, calls: int) -> float:
    return candidate.cost.cycles(candidate.rows, calls) + calls * CALL_CYCLES


class Contender(NamedTuple):
    price: float
    scratch: int
    layer: Layer


class Contenders:
    """All candidates of a layer's best kernel, and those of other kernels that come close."""

    def __init__(self, choice: Choice, price: Price) -> None:
        candidates = choice.calls
        self._price = price
        lean = [each for each in candidates if not each.is_bulky] or candidates
        best, cheapest = (min(some, key=lambda each: price(each, 1)) for some in (candidates, lean))
        # The fastest lean kernel always stays, so that a limit on RAM is never harder to meet for a faster one.
        kernels = {_outer_kernel(each) for each in (best, cheapest, lean[0])}
        highest = DEAREST_RIVAL * price(cheapest, 1)
        self._scratch = {
            each: lay_out_scratch([each])
            for each in candidates
            if _outer_kernel(each) in kernels or self._price(each, 1) <= highest
        }
        self._chained: dict[int, list[Contender]] = {}
        self.grains = sorted({each.grain for each in self._scratch})
        finest = (each for each in self._scratch if each.grain == self.grains[0])
        self.leanest = min(finest, key=lambda each: (self._scratch[each].carried, self._scratch[each].size))
        """The candidate that makes the fewest demands. Chains are worked out with it."""
        self.carried = self._scratch[self.leanest].carried

    def alone(self, grain: int, calls: int) -> Sequence[Contender]:
        """For a step of only this layer, in bands of `grain` rows or more. The cheapest comes first."""
        return _ranked(
            # Where the rows are cut for this grain, it must stay whichever candidate runs them.
            Contender(self._price(each, calls), scratch.size, each if calls == 1 else _with_grain(each, grain))
            for each, scratch in self._scratch.items()
            if each.grain <= grain
        )

    def chained(self, calls: int) -> Sequence[Contender]:
        """For a chain, which sets the `carried` bytes aside. Only the scratch beyond those is shared, and counted."""
        if calls not in self._chained:
            self._chained[calls] = _ranked(
                Contender(self._price(each, calls), scratch.size - scratch.carried, each)
                for each, scratch in self._scratch.items()
                if each.grain == self.leanest.grain and scratch.carried <= self.carried
            )
        return self._chained[calls]


def _with_grain(call: KernelCall, grain: int) -> KernelCall:
    return call if call.grain == grain else replace(call, grain=grain)


def _outer_kernel(candidate: Candidate) -> str:
    return candidate.kernel_name.partition(" on ")[0]


def _ranked(contenders: Iterable[Contender]) -> list[Contender]:
    return sorted(contenders, key=lambda contender: (contender.price, contender.scratch))
