"""Compares the forms of a model by their lowest peaks, once without chains and once with them."""

import contextlib
import functools
import itertools
import math
from collections.abc import Sequence

from mcuplan.errors import UnsupportedModelError
from mcuplan.options import Options
from mcuplan.schedule.boundary import Lowering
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
    """A variant is one of the `lowerings`, with or without partial views, and all the ways to cut it into steps."""

    def __init__(self, lowerings: Sequence[Lowering], options: Options, price: Price) -> None:
        self._lowerings, self._options = lowerings, options
        self._contenders = functools.cache(functools.partial(Contenders, price=price))
        self.reuses_bytes = options.memory_manager != "test"

    @functools.cached_property
    def _forms(self) -> Sequence[Cuts]:
        """Each form with partial views and without, since a slice that is a view keeps all of its source alive."""
        found, refusals = [], []
        for lowering in (each for each in self._lowerings if not each.is_for_chains):
            for partial_views in (True, False) if lowering.has_partial_copies else (True,):
                try:
                    found.append(self._cuts(self._program(lowering, partial_views)))
                except UnsupportedModelError as error:  # The input may still be streamable in another variant.
                    refusals.append(error)
        if not found:
            raise refusals[0]
        return found

    @functools.cached_property
    def without_chains(self) -> Cuts:
        """The variant that is smallest without chains."""
        return min(self._forms, key=lambda cuts: cuts.lowest_peak)

    @functools.cached_property
    def with_chains(self) -> Sequence[Cuts]:
        """The variants that were tried with chains, the smallest first."""
        if not self.reuses_bytes:
            return [self.without_chains]
        share = _CHAINS[self._options.effort] // max(1, len(self.without_chains.program.layers))
        longest = max(_SHORTEST_LIMIT, min(share, LONGEST_CHAIN))
        # The file's order tends to keep chains together, even where another is smaller for whole tensors.
        programs = dict.fromkeys(cuts.offered for cuts in (self._forms[0], self.without_chains))
        found = [self._cuts(program, longest, self.without_chains.lowest_peak) for program in programs]
        # Each further order costs as much time again, which only a graph of moderate size can afford.
        for lowering in (each for each in self._lowerings if each.is_for_chains and share >= LONGEST_CHAIN // 2):
            best, program = min(found, key=lambda cuts: cuts.lowest_peak), self._program(lowering, True)
            if _alike_layers(program, best.offered) <= best.bottleneck + _LOOKAHEAD:
                with contextlib.suppress(UnsupportedModelError):
                    found.append(self._cuts(program, longest, best.lowest_peak))
        return sorted(found, key=lambda cuts: cuts.lowest_peak)

    def _program(self, lowering: Lowering, partial_views: bool) -> Program:
        return assign_storage(lowering, partial_views=partial_views, in_place=self.reuses_bytes)

    def _cuts(self, program: Program, longest: int = 1, ceiling: float = math.inf) -> Cuts:
        overlap = self._options.memory_manager == "static"
        return Cuts(program, self._contenders, overlap=overlap, longest=longest, ceiling=ceiling)


def _alike_layers(one: Program, other: Program) -> int:
    """For how many layers from the start two programs run the same operators."""
    pairs = zip(one.layers, other.layers, strict=False)
    return sum(1 for _ in itertools.takewhile(lambda pair: pair[0].operator is pair[1].operator, pairs))
