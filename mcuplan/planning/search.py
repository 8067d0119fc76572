"""Chooses among schedules: the fastest, the smallest, or the fastest within a limit."""

import contextlib
import functools
import itertools
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from mcuplan import limits
from mcuplan.errors import DoesNotFitError
from mcuplan.memory.problem import Pool
from mcuplan.options import Options
from mcuplan.planning import shortages
from mcuplan.planning.regions import lay_out
from mcuplan.plans import Layout
from mcuplan.schedule.boundary import Lowering
from mcuplan.schedule.choice import Price
from mcuplan.schedule.cuts import Cut, Cuts
from mcuplan.schedule.steps import make_schedule
from mcuplan.schedule.variants import Variants

_TRIES = {"low": 3, "normal": 8, "high": 24}
"""How many more schedules are laid out when gaps between buffers spoil the one that should have been best."""
_CROWDING = (0.1, 1.0)
"""How much dearer a step that fills the budget is made to look, in the first of those tries. See `Cuts.within`."""
_TRADES = {"low": 8, "normal": 32, "high": 128}
"""How many trades of RAM for time are looked at for the default plan."""
_WORTH_OF_TIME = 3 / 2
"""The default plan spends 3% more RAM where that saves 2% of the time."""
_SLOWEST = 1.18
_LARGEST = 1.05
"""Where the smallest plan takes over _SLOWEST times the cycles of the fastest, `--optimize ram` may take up to _LARGEST
times its RAM: 1% more for each 1% of the cycles that this saves."""
_WORTH_HAVING = 0.99
"""Under --ram-limit, a plan that is larger than the default must cost less than this share of the default's price."""


class RamGoal(NamedTuple):
    limit: int | None
    is_frugal: bool = False
    """Whether the least RAM is wanted. Otherwise a limit is a budget to spend on speed."""

    @property
    def is_short(self) -> bool:
        return self.is_frugal or self.limit is not None


class Search:
    """`lowerings` are the same model in different forms, such as with its operators in another order."""

    def __init__(self, lowerings: Sequence[Lowering], pools: Sequence[Pool], options: Options, price: Price) -> None:
        self._pools, self._options = pools, options
        self._variants = Variants(lowerings, options, price=price)

    def best(self, goal: RamGoal) -> Layout:
        limit, is_frugal = goal
        if not goal.is_short:
            return self._layout(self._variants.without_chains, self._default)
        for layout in self._nearly_smallest() if limit is None or is_frugal else self._fastest_first(limit):
            if limit is None or layout.ram_bytes <= limit:
                return layout
        smallest = self._smallest()
        if limit is not None and smallest.ram_bytes > limit:
            raise shortages.of_ram(smallest.ram_bytes, limit)
        return smallest

    def cheapest_within(self, limit: int, *, with_chains: bool) -> Layout | None:
        """The cheapest cut whose live bytes keep the limit. Gaps between its buffers may take it beyond that."""
        cuts = self._variants.with_chains[0] if with_chains else self._variants.without_chains
        return next(self._laid_out(cuts, [cuts.within(max(limit, cuts.lowest_peak))]), None)

    @functools.cached_property
    def _default(self) -> Cut:
        """Starts from the lowest peak without chains, and takes more RAM only where that saves enough time."""
        cuts = self._variants.without_chains
        best = cuts.within(cuts.lowest_peak)
        fastest = cuts.within(limits.ARENA_BYTES + cuts.lowest_peak)
        highest = min(fastest.peak, int(best.peak * (best.price / max(1, fastest.price)) ** _WORTH_OF_TIME))
        others = itertools.islice(cuts.frontier(highest), _TRADES[self._options.effort])
        return min([best, *others], key=lambda cut: cut.peak * cut.price**_WORTH_OF_TIME)

    def _fastest_first(self, limit: int) -> Iterator[Layout]:
        """The default plan stands unless more RAM makes a difference worth having."""
        unchained = self._variants.without_chains
        if self._default.peak <= limit:
            worth_having = _WORTH_HAVING * self._default.price
            faster = itertools.takewhile(lambda cut: cut.price < worth_having, unchained.frontier(limit))
            yield from self._laid_out(unchained, [*itertools.islice(faster, _TRIES["high"]), self._default])
        chained = self._variants.with_chains[0]
        yield from self._laid_out(chained, chained.frontier(limit))

    def _nearly_smallest(self) -> Iterator[Layout]:
        """A slightly larger plan, if the smallest is too slow for the few bytes that it saves. Mostly there is none."""
        unchained, cuts = self._variants.without_chains, self._variants.with_chains[0]
        acceptable = _SLOWEST * unchained.within(limits.ARENA_BYTES + unchained.lowest_peak).price
        tightest = cuts.within(cuts.lowest_peak)
        if tightest.price > acceptable:
            most = int(_LARGEST * tightest.peak)
            others = itertools.islice(cuts.frontier(most), _TRADES[self._options.effort])
            best = min([tightest, *others], key=lambda cut: cut.peak * max(cut.price, acceptable))
            layouts = [] if best is tightest else self._laid_out(cuts, [best])
            yield from (layout for layout in layouts if layout.ram_bytes <= most)

    def _smallest(self) -> Layout:
        """The cut with the lowest peak. Where gaps between its buffers spoil it, others get a try."""
        cuts, *others = self._variants.with_chains
        best = self._layout(cuts, cuts.within(cuts.lowest_peak))
        if sum(best.solution.sizes.values()) <= best.solution.lower_bound:
            return best
        trials = itertools.chain(
            ((cuts, cuts.within(cuts.lowest_peak, crowding=crowding)) for crowding in _CROWDING),
            ((other, other.within(other.lowest_peak)) for other in (*others, self._variants.without_chains)),
            ((cuts, cut) for cut in cuts.frontier(best.ram_bytes - 1)),
        )
        tried = {_outline(cuts, cuts.within(cuts.lowest_peak))}
        for variant, cut in trials:
            if len(tried) > _TRIES[self._options.effort] or best.ram_bytes <= cuts.lowest_peak:
                break
            if cut.peak < best.ram_bytes and _outline(variant, cut) not in tried:
                tried.add(_outline(variant, cut))
                best = min([best, *self._laid_out(variant, [cut])], key=lambda layout: layout.ram_bytes)
        return best

    def _layout(self, cuts: Cuts, cut: Cut) -> Layout:
        program = replace(cuts.offered, layers=cut.layers)
        return lay_out(
            make_schedule(program, cut.segments, reuse=self._variants.reuses_bytes), self._pools, self._options
        )

    def _laid_out(self, cuts: Cuts, candidates: Iterable[Cut]) -> Iterator[Layout]:
        """The layouts of those candidates that fit the pools."""
        for cut in candidates:
            with contextlib.suppress(DoesNotFitError):
                yield self._layout(cuts, cut)


def _outline(cuts: Cuts, cut: Cut) -> object:
    """A value that is equal for two cuts that give the planner the same buffers."""
    return cuts, tuple(cut.segments), cut.peak
