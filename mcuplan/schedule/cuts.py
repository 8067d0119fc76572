"""Cuts a program into steps and chooses each layer's kernel, for the lowest price within a budget of live bytes."""

import functools
import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from mcuplan.errors import UnsupportedModelError
from mcuplan.ir.graph import Tensor
from mcuplan.ir.program import Choice, Layer
from mcuplan.schedule.chains import LONGEST_CHAIN, Segment, chains_from, whole
from mcuplan.schedule.choice import Contender, Contenders
from mcuplan.schedule.cursors import cursors_of
from mcuplan.schedule.storage import Program


class Cut(NamedTuple):
    """One way to run the whole program."""

    segments: Sequence[Segment]
    layers: Sequence[Layer]
    """The chosen candidate of each layer."""
    peak: int
    """The most bytes that are live at once, the state included."""
    price: float


class _Step(NamedTuple):
    """A segment that could be a step. Its layers take turns with the same scratch."""

    segment: Segment
    menus: Sequence[Sequence[Contender]]
    """For each layer, the candidates that suit this step, the cheapest first."""
    fixed_bytes: int
    """All that is live during the step but the shared scratch."""
    least_scratch: int
    best_price: float
    best_scratch: int
    """The bytes of shared scratch with which every layer can have its cheapest candidate, at `best_price` in all."""

    @property
    def least_bytes(self) -> int:
        return self.fixed_bytes + self.least_scratch

    def chosen(self, budget: int) -> list[Contender]:
        """For each layer, the cheapest candidate whose scratch keeps the step within this many live bytes."""
        return [next(each for each in menu if self.fixed_bytes + each.scratch <= budget) for menu in self.menus]


class Cuts:
    """All the steps that a program could be cut into, with chains of up to `longest` layers.

    No chain is followed further once its rings alone take more than `ceiling` bytes.
    """

    def __init__(
        self,
        program: Program,
        contenders: Callable[[Choice], Contenders],
        *,
        overlap: bool,
        longest: int = 1,
        ceiling: float = math.inf,
    ) -> None:
        self._contenders = {i: contenders(offer) for i, offer in enumerate(program.offers) if isinstance(offer, Choice)}
        self.longest, self._ceiling = longest, ceiling
        self.offered = program
        """The program as it was given, with all candidates of each layer."""
        leanest = {i: each.leanest for i, each in self._contenders.items()}
        self.program = replace(program, layers=[leanest.get(i, layer) for i, layer in enumerate(program.layers)])
        """The program with the least demanding candidate of each layer, on which the chains are worked out."""
        self._overlap = overlap
        self._cursors = [cursors_of(layer, program) for layer in program.layers]
        count = len(program.layers)
        # The bytes that are live during a step are those born up to its last layer, less those dead before its first.
        born, dead = [0] * (count + 1), [0] * (count + 2)
        for storage in program.storages:
            if storage.home == "state":
                born[0] += storage.size
            elif storage.home == "arena":
                born[max(storage.first, 0)] += storage.size
                dead[max(storage.last, 0) + 1] += storage.size
        self._born_by, self._dead_by = list(itertools.accumulate(born)), list(itertools.accumulate(dead))
        # Of two equally cheap steps the first is taken, and the smaller one leaves the planner more room.
        self._steps = [sorted(self._starting_at(i, longest), key=lambda step: step.least_bytes) for i in range(count)]

    def _starting_at(self, start: int, longest: int) -> Iterator[_Step]:
        """The layer in one call, the layer in bands, and the chains that it heads.

        The layer that reads a streamed input may only head a chain in which that input is a ring.
        """
        if input := self.program.lowering.streamed_by(self.program.layers[start]):
            yield from self._streaming(input, start)
            return
        if start not in self._contenders:  # A marker or a delimiter has no kernel to choose.
            yield self._step(whole(self.program, start), [[Contender(0, 0, self.program.layers[start])]], 0, 0, 0, 0)
            return
        grains = self._contenders[start].grains
        yield self._alone(whole(self.program, start), grains[-1])
        for grain in grains:
            for segment in itertools.islice(chains_from(self.program, self._cursors, start, grain), 1):
                yield self._alone(segment, grain)
        # A chain cannot start where the tensors that are handed from one step to the next already take too much.
        if longest > 1 and (start == 0 or self._born_by[start - 1] - self._dead_by[start] <= self._ceiling):
            yield from itertools.islice(self._chains(start, longest, self._ceiling), 1, None)

    def _streaming(self, input: Tensor, start: int) -> list[_Step]:
        storage = self.program.parts[input].storage
        if steps := [
            step
            for step in self._chains(start, LONGEST_CHAIN)
            if any(storage in ring.storages and ring.size < input.bytes for ring in step.segment.rings)
        ]:
            return steps
        reason = "it is also an output"
        if storage.last < len(self.program.layers):
            reason = f"all of it would have to be held for {self.program.layers[storage.last].operator or 'a copy'}"
        raise UnsupportedModelError(f"input {input.name!r} cannot be streamed: {reason}")

    def _alone(self, segment: Segment, grain: int) -> _Step:
        menu = self._contenders[segment.start].alone(grain, segment.calls[0])
        least = min(contender.scratch for contender in menu)
        return self._step(segment, [menu], 0, least, menu[0].price, menu[0].scratch)

    def _chains(self, start: int, longest: int, ceiling: float = math.inf) -> Iterator[_Step]:
        """The chains that begin at `start`. Each is one layer longer than the last, so we only update its totals."""
        menus: list[Sequence[Contender]] = []
        price, best, least, carried = 0.0, 0, 0, 0
        for segment in itertools.islice(chains_from(self.program, self._cursors, start), longest):
            if sum(ring.size for ring in segment.rings) > ceiling:
                return
            contenders = self._contenders[segment.stop - 1]
            menu = contenders.chained(segment.calls[-1])
            menus = [*menus, menu]
            price, best = price + menu[0].price, max(best, menu[0].scratch)
            least, carried = max(least, min(each.scratch for each in menu)), carried + contenders.carried
            yield self._step(segment, menus, carried, least, price, best)

    def _step(
        self, segment: Segment, menus: Sequence[Sequence[Contender]], carried: int, least: int, price: float, best: int
    ) -> _Step:
        segment = segment if self._overlap else replace(segment, sharing=None)
        touched = self._born_by[segment.stop - 1] - self._dead_by[segment.start]
        saved = sum(ring.saving for ring in segment.rings)
        saved += segment.sharing.saving if segment.sharing else 0
        return _Step(segment, menus, touched - saved + carried, least, price, best)

    @functools.cached_property
    def _peak_from(self) -> list[int]:
        """For each layer, the lowest peak with which the program can be finished by steps that start there."""
        peaks = [0] * (len(self._steps) + 1)
        for start, steps in reversed(list(enumerate(self._steps))):
            peaks[start] = min(max(step.least_bytes, peaks[step.segment.stop]) for step in steps)
        return peaks

    @property
    def lowest_peak(self) -> int:
        return self._peak_from[0]

    @functools.cached_property
    def bottleneck(self) -> int:
        """How many layers from the start can run with less than the lowest peak."""
        reached = {0}
        for start, steps in enumerate(self._steps):
            if start in reached:
                reached.update(step.segment.stop for step in steps if step.least_bytes < self.lowest_peak)
        return max(reached)

    def frontier(self, budget: int) -> Iterator[Cut]:
        """The cheapest cut within the budget, and then cuts with ever lower peaks, each the cheapest for its peak."""
        while budget >= self.lowest_peak:
            yield (cut := self.within(budget))
            budget = cut.peak - 1

    def within(self, budget: int, *, crowding: float = 0) -> Cut:
        """The cheapest cut, by dynamic programming from the last layer. `budget` is at least the lowest peak.

        A step that fills the budget counts as dearer by the share `crowding`, and one that nearly does by a little
        less. That leaves the planner room where a cheaper cut could not be packed without gaps.
        """
        price_from = [math.inf] * len(self._steps) + [0]
        first_step: dict[int, _Step] = {}
        for start, steps in reversed(list(enumerate(self._steps))):
            for step in steps:
                rest = price_from[step.segment.stop]
                if step.least_bytes <= budget and step.best_price + rest < price_from[start]:
                    is_roomy = step.fixed_bytes + step.best_scratch <= budget
                    price = step.best_price if is_roomy else sum(each.price for each in step.chosen(budget))
                    price *= 1 + crowding * (step.least_bytes / max(1, budget)) ** 8 if crowding else 1
                    if price + rest < price_from[start]:
                        price_from[start], first_step[start] = price + rest, step

        segments: list[Segment] = []
        layers: list[Layer] = []
        peak, total = 0, 0.0
        while len(layers) < len(self._steps):
            step = first_step[len(layers)]
            chosen = step.chosen(budget)
            peak = max(peak, step.fixed_bytes + max(contender.scratch for contender in chosen))
            total += sum(contender.price for contender in chosen)
            segments.append(step.segment)
            layers += (contender.layer for contender in chosen)
        return Cut(segments, layers, peak, total)
