"""Finds the setting that loses least, among those whose real plan fits the limits."""

from __future__ import annotations

import bisect
import contextlib
import itertools
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from mcuplan.errors import DoesNotFitError
from mcuplan.ir.graph import Graph
from mcuplan.options import Options
from mcuplan.plans import Plan
from mcuplan.quantization.calibration import Calibration, Draft, Recipe
from mcuplan.quantization.dials import RESOURCES, Dials, Setting
from mcuplan.quantization.progress import Progress
from mcuplan.quantization.workbench import Workbench

_REFINEMENTS = 2


def best_that_fits(
    calibration: Calibration, bench: Workbench, best: Recipe, progress: Progress
) -> tuple[Draft, Plan, TradeSearch | None]:
    """There is no search if the best recipe fits."""
    draft = calibration.draft(best, progress)
    try:
        progress("planning")
        return draft, bench.plan(draft.in_integers()), None
    except DoesNotFitError:
        if not _limited_resources(bench.options):
            raise
    search = TradeSearch(calibration, bench, best, progress)
    return *search.result(), search


def _limited_resources(options: Options) -> list[str]:
    """A chip or a file of pools limits both kinds of memory."""
    has_sizes = bool(options.chip or options.pools)
    limits = {"flash": options.flash_limit, "time": options.time_limit, "ram": options.ram_limit}
    return [name for name in RESOURCES if limits[name] is not None or (has_sizes and name != "time")]


class TradeSearch:
    def __init__(self, calibration: Calibration, bench: Workbench, best: Recipe, progress: Progress) -> None:
        self._calibration, self._bench, self._progress = calibration, bench, progress
        self._resources = _limited_resources(bench.options)
        self._dials = Dials(calibration, best, progress)
        self._top: Setting = (0,) * len(self._dials.all)
        self._refusals: dict[Setting, DoesNotFitError | None] = {}
        self._path: Sequence[Setting] = []
        """The settings that led to the result, and those beyond it."""
        self._chosen = self._top

    def result(self) -> tuple[Draft, Plan]:
        """Fitted weights can take a few bytes more than the plainly rounded ones that were tried. It then goes on."""
        for setting in self._dials.path(self._least_harmful(), self._resources):
            if self._fits(setting):
                self._chosen = setting
                draft = self._calibration.draft(self._dials.recipe(setting), self._progress)
                try:
                    return draft, self._bench.plan(draft.in_integers())
                except DoesNotFitError as error:
                    self._refusals[setting] = error
        raise self._failure(setting)

    def others(self) -> Iterator[tuple[Graph, Plan, bool]]:
        """The models to chart: the best, one on the way to the result and one beyond it, each with whether it fits."""
        position = sum(self._dials.loss(each) < self._dials.loss(self._chosen) for each in self._path)
        places = 0, position * 2 // 3, min(position + 1 + position // 4, len(self._path) - 1)
        options = self._bench.options
        goal = "size" if options.flash_limit else "ram" if options.ram_limit else options.optimize
        unlimited = replace(options, flash_limit=None, ram_limit=None, time_limit=None, optimize=goal)
        for setting in dict.fromkeys(self._path[n] for n in places if self._path[n] != self._chosen):
            graph = self._calibration.draft(self._dials.recipe(setting), self._progress).in_integers()
            for attempt in options, unlimited:
                with contextlib.suppress(DoesNotFitError):  # A chip's own sizes hold even without limits.
                    yield graph, self._bench.plan(graph, attempt), attempt is options
                    break

    def _least_harmful(self) -> Setting:
        # Which of several limits is the tight one shows only in plans, so each combination gets a path.
        sizes = range(len(self._resources), 0, -1)
        best, way = None, self._resources
        for resources in (each for size in sizes for each in itertools.combinations(self._resources, size)):
            path = list(self._dials.path(self._top, resources))
            if found := self._first_that_fits(path, best):
                best, way, self._path = found, list(resources), path
        if best is None:
            raise self._failure(list(self._dials.path(self._top, self._resources))[-1])
        return self._refined(best, way)

    def _refined(self, best: Setting, resources: Sequence[str]) -> Setting:
        """The last notch may have saved far more than was needed. Either smaller ones can take its place, or it makes
        some of the earlier ones needless."""
        path = list(self._path)
        for _ in range(_REFINEMENTS):
            if not (position := path.index(best)):
                break
            before = path[position - 1]
            last = next(n for n, (old, new) in enumerate(zip(before, best, strict=True)) if old != new)
            taken_first = [(*each[:last], best[last], *each[last + 1 :]) for each in path[:position]]
            for other in list(self._dials.path(before, resources, frozen=last)), list(dict.fromkeys(taken_first)):
                if found := self._first_that_fits(other, best):
                    best, path = found, other
        return best

    def _first_that_fits(self, path: Iterable[Setting], rival: Setting | None) -> Setting | None:
        """The path's first setting that fits, or None if no such setting loses less than the rival."""
        better = [each for each in path if rival is None or self._dials.loss(each) < self._dials.loss(rival)]
        if not better or not self._fits(better[-1]):
            return None
        return better[bisect.bisect_left(better, True, hi=len(better) - 1, key=self._fits)]

    def _fits(self, setting: Setting) -> bool:
        if setting not in self._refusals:
            self._progress(f"planning trial {len(self._refusals) + 1}")
            options = self._bench.options
            if options.flash_limit and not (options.time_limit or options.ram_limit):
                options = replace(options, optimize="size")  # The smallest plan is found sooner than the fastest.
            try:
                self._bench.plan(self._calibration.draft(self._dials.recipe(setting)).in_integers(), options)
            except DoesNotFitError as error:
                self._refusals[setting] = error
        return self._refusals.setdefault(setting, None) is None

    def _failure(self, smallest: Setting) -> DoesNotFitError:
        reason = str(self._refusals[smallest]).removeprefix(f"{self._bench.path}: ")
        return DoesNotFitError(f"nothing fits. The smallest model, with the fewest bits and channels, {reason}")
