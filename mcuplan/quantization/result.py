"""What `mcuplan.quantize` returns."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple

from mcuplan.errors import DoesNotFitError
from mcuplan.planning import make_plan
from mcuplan.plans import Plan
from mcuplan.quantization.calibration import Calibration
from mcuplan.quantization.comparison import Examiner, LayerError, Match, decibels
from mcuplan.quantization.dials import Setting
from mcuplan.quantization.search import TradeSearch
from mcuplan.quantization.workbench import Workbench


class TradeOff(NamedTuple):
    """Another model that the search could have made."""

    plan: Plan
    match: Match
    fits: bool


@dataclass(frozen=True)
class Quantized:
    """Its public attributes are `content`, `plan`, `agreement`, `snr`, `accuracy`, `float_accuracy` and `passed`."""

    source: Path
    plan: Plan = field(repr=False)
    """Of the integer model, for the target and within the limits."""
    match: Match
    float_accuracy: float | None
    min_agreement: float
    layers: Sequence[LayerError] = field(repr=False)
    calibrated_on: int
    compared_on: int
    weights: int
    activations: int
    was_searched: bool
    others: Callable[[], Sequence[TradeOff]] = field(repr=False)
    """Fits and measures some of the search's other models, which takes seconds for each."""

    @property
    def content(self) -> bytes:
        """The .tflite file."""
        return self.plan.model.content

    @property
    def agreement(self) -> float:
        """Of the output that agrees least."""
        return self.match.agreement

    @property
    def snr(self) -> float:
        """The signal-to-noise ratio of the noisiest output, in decibels."""
        return decibels(max(each.noise for each in self.match.outputs))

    @property
    def accuracy(self) -> float | None:
        return self.match.accuracy

    @property
    def passed(self) -> bool:
        return self.agreement >= self.min_agreement

    def __bool__(self) -> bool:
        """So that `assert mcuplan.quantize(...)` can fail."""
        return self.passed


def trade_offs(
    search: TradeSearch, chosen: Setting, calibration: Calibration, bench: Workbench, examiner: Examiner
) -> list[TradeOff]:
    """The best model, one halfway to the result, and one as far beyond it."""
    position = sum(search.dials.loss(each) < search.dials.loss(chosen) for each in search.path)
    last = len(search.path) - 1
    settings = dict.fromkeys(search.path[min(n, last)] for n in (0, position * 2 // 3, position + 1 + position // 4))
    options = bench.options
    unlimited = replace(options, flash_limit=None, ram_limit=None, time_limit=None, pools=None)
    goal = "size" if options.flash_limit else "ram" if options.ram_limit else options.optimize
    found = []
    for setting in (each for each in settings if each != chosen):
        graph = calibration.draft(search.dials.recipe(setting), lambda activity: None).in_integers()
        for attempt in options, replace(unlimited, optimize=goal):
            try:
                plan = make_plan(bench.model(graph), attempt)
            except DoesNotFitError:
                continue
            found.append(TradeOff(plan, examiner.match(graph), fits=attempt is options))
            break
    return found
