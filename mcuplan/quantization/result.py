"""What `mcuplan.quantize` returns."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from mcuplan.plans import Plan
from mcuplan.quantization.comparison import Examiner, Match, decibels
from mcuplan.quantization.diagnosis import LayerError
from mcuplan.quantization.search import TradeSearch
from mcuplan.quantization.selection import Selection


@dataclass(frozen=True)
class Quantized:
    """Its public attributes are `content`, `plan`, `agreement`, `snr`, `accuracy`, `float_accuracy` and `passed`."""

    source: Path
    plan: Plan = field(repr=False)
    """The plan of the integer model, for the target and within the limits."""
    match: Match
    min_agreement: float
    layers: Sequence[LayerError] = field(repr=False)
    weights: int
    activations: int
    selection: Selection = field(repr=False)
    examiner: Examiner = field(repr=False)
    search: TradeSearch | None = field(repr=False)
    """The search for a model within the limits, or None if the model fitted as it was."""

    @property
    def content(self) -> bytes:
        """The .tflite file."""
        return self.plan.model.content

    @property
    def agreement(self) -> float:
        """The agreement of the output that agrees least."""
        return self.match.agreement

    @property
    def snr(self) -> float:
        """The signal-to-noise ratio of the noisiest output, in decibels."""
        return decibels(max(each.noise for each in self.match.outputs))

    @property
    def accuracy(self) -> float | None:
        return self.match.accuracy

    @property
    def float_accuracy(self) -> float | None:
        return self.examiner.float_accuracy

    @property
    def passed(self) -> bool:
        return self.agreement >= self.min_agreement

    def __bool__(self) -> bool:
        """So that `assert mcuplan.quantize(...)` can fail."""
        return self.passed
