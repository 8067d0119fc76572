"""Holds an integer model against the float one."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from mcuplan.formats.samples import Samples
from mcuplan.ir.graph import Array, Graph, Tensor
from mcuplan.ops.movement import Movement
from mcuplan.plans import Plan
from mcuplan.quantization.scores import may_be_scores
from mcuplan.quantization.workbench import Workbench, in_reals
from mcuplan.quantization.yardstick import noise_share
from mcuplan.verification.accuracy import Labels

Meaning = Literal["classes", "scores", "probability", "perhaps scores", "values"]


def decibels(noise: float) -> float:
    """The signal-to-noise ratio for a share of noise. An exact result counts as 100 dB."""
    return round(-10 * math.log10(max(noise, 1e-10)), 1)


@dataclass(frozen=True)
class OutputMatch:
    name: str
    meaning: Meaning
    same_class: float | None
    """The share of answers in which both models pick the same class, if there are classes."""
    noise: float
    typical_noise: float
    """The noise of the median sample, which a few extreme ones do not sway."""

    @property
    def agreement(self) -> float:
        """What `min_agreement` is held against. For plain values it is 1 less the relative size of the error."""
        if self.same_class is None:
            return max(1 - math.sqrt(self.noise), 0)
        # Values that were only taken for scores could be ruined, and still have their largest in the same place.
        is_guess = self.meaning == "perhaps scores"
        return min(self.same_class, max(1 - self.typical_noise, 0)) if is_guess else self.same_class


@dataclass(frozen=True)
class Match:
    outputs: Sequence[OutputMatch]
    accuracy: float | None

    @property
    def agreement(self) -> float:
        return min(each.agreement for each in self.outputs)


class Examiner:
    """Runs the generated C of the float model once, and then that of any integer model, on the same samples."""

    def __init__(self, bench: Workbench, plan: Plan, samples: Samples, labels: Array | None) -> None:
        self._bench, self._plan, self.samples, self._labels = bench, plan, samples, labels
        stored = bench.run(plan, samples)
        self.float_accuracy = self._accuracy(plan, stored)
        self._exact = list(map(in_reals, stored, plan.outputs))

    def match(self, graph: Graph) -> Match:
        plan = self._bench.host_plan(graph)
        stored = self._bench.run(plan, self.samples)
        everything = range(len(stored))
        answers = [n for n in everything if all(n != source for source, _ in self._bench.feedback)] or everything
        outputs = [self._output_match(n, in_reals(stored[n], plan.outputs[n])) for n in answers]
        return Match(outputs, self._accuracy(plan, stored))

    def _accuracy(self, plan: Plan, stored: Sequence[Array]) -> float | None:
        if self._labels is None:
            return None
        return Labels(plan, self._labels, self.samples.count, []).score(stored).accuracy

    def _output_match(self, position: int, actual: Array) -> OutputMatch:
        exact, tensor = self._exact[position], self._plan.graph.outputs[position]
        meaning = _meaning(self._plan.graph, tensor, exact, is_labelled=position == 0 and self._labels is not None)
        same = None
        if meaning != "values":
            same = float(np.mean(_classes(exact, meaning) == _classes(actual, meaning)))
        noise = typical = 0 if meaning == "classes" else noise_share(exact, actual)
        if meaning == "perhaps scores":
            typical = float(np.median(np.square(actual - exact).reshape(len(exact), -1).mean(1)) / exact.var())
        return OutputMatch(tensor.name, meaning, same, noise, typical)


def _meaning(graph: Graph, output: Tensor, values: Array, *, is_labelled: bool) -> Meaning:
    writers = graph.writers()
    writer = writers.get(output)
    while isinstance(writer, Movement):
        writer = writers.get(writer.source)
    kind = writer.kind if writer else None
    if values.dtype.kind in "biu":
        return "classes"
    if output.count == 1:
        return "probability" if kind == "LOGISTIC" else "values"
    if is_labelled or (kind in ("SOFTMAX", "LOG_SOFTMAX") and writer and writer.output.shape[-1:] == output.shape[-1:]):
        return "scores"
    return "perhaps scores" if may_be_scores(graph, output, values) else "values"


def _classes(values: Array, meaning: Meaning) -> Array:
    if meaning in ("classes", "probability"):
        return values.ravel() > 0.5 if meaning == "probability" else values.ravel()
    return np.asarray(values.reshape(-1, next(size for size in values.shape[::-1] if size > 1)).argmax(1))
