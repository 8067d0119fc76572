"""Compares the forms of a model by their lowest peaks, once without chains and once with them."""

import contextlib
import functools
import itertools
import math
from collections.abc import Sequence
from dataclasses import replace

from mcuplan.errors import UnsupportedModelError
from mcuplan.ir.candidate import Copy
from mcuplan.options import Options
from mcuplan.schedule.boundary import Lowering, end_to_end, without_stream
from mcuplan.schedule.chains import LONGEST_CHAIN
from mcuplan.schedule.choice import Contenders, Price
from mcuplan.schedule.cuts import Cuts
from mcuplan.schedule.storage import Program, assign_storage

_CHAINS = {"low": 2_000, "normal": 8_000, "high": 64_000}
"""About how many chains are tried in all, which limits their length in a large graph."""
_SHORTEST_LIMIT = 6
"""However large the graph, chains may have this many layers."""
_LOOKAHEAD = 8
"""Another order is tried with chains only if it differs before the bottleneck, or within so many layers after it."""


class Variants:
    """A variant is one form of each entry point, and all the ways to cut that program into steps.

    `lowerings` has the forms of the first entry point, then those of the next. Each entry point gets the form that
    would be best if it were compiled alone.
    """

    def __init__(self, lowerings: Sequence[Lowering], options: Options, price: Price) -> None:
        self._options = options
        self._contenders = functools.cache(functools.partial(Contenders, price=price))
        self.reuses_bytes = options.memory_manager != "test"
        by_entry = [list(own) for _, own in itertools.groupby(lowerings, lambda each: each.entries[0])]
        self._forms: list[Sequence[Cuts]] = []
        self._for_chains: list[Sequence[Lowering]] = []
        refusals = []
        for own in by_entry:
            try:
                self._forms.append(self._feasible(own))
            except UnsupportedModelError as refusal:  # Its input cannot be streamed, but another's may be.
                refusals.append(refusal)
                if len(refusals) == sum(bool(each[0].streamed) for each in by_entry):
                    raise refusals[0] from None
                own = [without_stream(each, options) for each in own]
                self._forms.append(self._feasible(own))
            self._for_chains.append([each for each in own if each.is_for_chains])

    def _feasible(self, lowerings: Sequence[Lowering]) -> Sequence[Cuts]:
        """Each form with views of parts and without, since a slice that is a view keeps all of its source alive."""
        found, refusals = [], []
        for lowering in (each for each in lowerings if not each.is_for_chains):
            copies = (item for item in lowering.items if isinstance(item, Copy))
            partial = frozenset(copy for copy in copies if copy.source.bytes != copy.target.bytes)
            for kept in dict.fromkeys([frozenset(), partial]):
                try:
                    found.append(self._cuts(self._program(replace(lowering, kept_copies=kept))))
                except UnsupportedModelError as error:  # The input may still be streamable in another form.
                    refusals.append(error)
        if not found:
            raise refusals[0]
        return found

    @functools.cached_property
    def without_chains(self) -> Cuts:
        """The variant that is smallest without chains."""
        best = list(map(_smallest, self._forms))
        return best[0] if len(best) == 1 else self._cuts(self._joined(best))

    @functools.cached_property
    def with_chains(self) -> Sequence[Cuts]:
        """The variants that were tried with chains, the smallest first."""
        if not self.reuses_bytes:
            return [self.without_chains]
        tried = list(map(self._chained, self._forms, self._for_chains))
        if len(tried) == 1:
            return tried[0]
        best = [own[0] for own in tried]
        return [self._cuts(self._joined(best), max(cuts.longest for cuts in best), self.without_chains.lowest_peak)]

    def _chained(self, forms: Sequence[Cuts], further_orders: Sequence[Lowering]) -> list[Cuts]:
        unchained = _smallest(forms)
        share = _CHAINS[self._options.effort] // max(1, len(unchained.program.layers))
        longest = max(_SHORTEST_LIMIT, min(share, LONGEST_CHAIN))
        # The file's order tends to keep chains together, even where another is smaller for whole tensors.
        programs = dict.fromkeys(cuts.offered for cuts in (forms[0], unchained))
        found = [self._cuts(program, longest, unchained.lowest_peak) for program in programs]
        # Each further order costs as much time again, which only a graph of moderate size can afford.
        for lowering in further_orders if share >= LONGEST_CHAIN // 2 else ():
            best, program = _smallest(found), self._program(lowering)
            if _alike_layers(program, best.offered) <= best.bottleneck + _LOOKAHEAD:
                with contextlib.suppress(UnsupportedModelError):
                    found.append(self._cuts(program, longest, best.lowest_peak))
        return sorted(found, key=lambda cuts: cuts.lowest_peak)

    def _joined(self, entries: Sequence[Cuts]) -> Program:
        return self._program(end_to_end([cuts.offered.lowering for cuts in entries]))

    def _program(self, lowering: Lowering) -> Program:
        return assign_storage(lowering, in_place=self.reuses_bytes)

    def _cuts(self, program: Program, longest: int = 1, ceiling: float = math.inf) -> Cuts:
        overlap = self._options.memory_manager == "static"
        return Cuts(program, self._contenders, overlap=overlap, longest=longest, ceiling=ceiling)


def _smallest(variants: Sequence[Cuts]) -> Cuts:
    return min(variants, key=lambda cuts: cuts.lowest_peak)


def _alike_layers(one: Program, other: Program) -> int:
    """The number of layers from the start for which two programs run the same operators."""
    pairs = zip(one.layers, other.layers, strict=False)
    return sum(1 for _ in itertools.takewhile(lambda pair: pair[0].operator is pair[1].operator, pairs))
