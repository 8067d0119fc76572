"""Scores a classifier's outputs against labels."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from mcuplan.errors import UsageError
from mcuplan.ir.graph import Array, Graph, Tensor
from mcuplan.ops.lstm import Lstm
from mcuplan.ops.movement import Movement
from mcuplan.plans import Plan

_MOST_CLASSES = 1 << 15


@dataclass(frozen=True)
class Score:
    labels: Array = field(repr=False)
    predictions: Array = field(repr=False)
    classes: int

    @property
    def correct(self) -> int:
        return int(np.count_nonzero(self.labels == self.predictions))

    @property
    def accuracy(self) -> float:
        return self.correct / len(self.labels)

    @property
    def confusion(self) -> Array:
        """Element [label, prediction] counts the samples with that label and that prediction."""
        cells = np.bincount(self.labels * self.classes + self.predictions, minlength=self.classes**2)
        return cells.reshape(self.classes, self.classes)

    def __str__(self) -> str:
        return f"accuracy {self.accuracy:.2%} ({self.correct:,} of {len(self.labels):,})"


def takes_whole_sequences(plan: Plan) -> bool:
    """Whether all state belongs to recurrent layers that step through a sequence of their own in each run."""
    stateful = [each for each in plan.graph.operators if each.is_stateful]
    steps = [each.input.shape[0 if each.time_major else 1] if isinstance(each, Lstm) else 1 for each in stateful]
    return min(steps, default=1) > 1 and not plan.options.feedback


class Labels:
    """The classes that output 0 should give, checked before anything runs.

    That output holds a score for each class along its last axis, or the index of the class, or a single score that
    tells class 1 from class 0.
    """

    def __init__(self, plan: Plan, labels: Array, samples: int, notes: list[str]) -> None:
        self._output = output = plan.outputs[0]
        if not output.count or output.dtype.kind == "c":
            raise UsageError(f"labels need an output of scores or classes, which {output.name!r} is not")
        source = _source_kind(plan.graph, plan.graph.outputs[0])
        is_plain_integer = output.dtype.kind in "iu" and not output.scale
        self._is_index = output.type == "bool" or source in ("ARG_MAX", "ARG_MIN")
        self._is_index |= is_plain_integer and output.count == 1
        self._scores = 1 if self._is_index else next((size for size in output.shape[::-1] if size > 1), 1)
        self._threshold = 0.5 if source == "LOGISTIC" else 0.0
        classes = None if self._is_index else max(self._scores, 2)
        self._values = _class_indices(labels, samples * output.count // self._scores, classes)
        if len(plan.outputs) > 1:
            notes.append(f"the labels are held against output 0, {output.name!r}; --outputs chooses another")
        if classes and self._scores == 1:
            notes.append(f"output 0 is a single score, which means class 1 above {self._threshold:g}")

    def score(self, outputs: Sequence[Array]) -> Score:
        values = outputs[0].reshape(len(self._values), self._scores)
        if self._is_index:
            predictions = values.ravel().astype(np.int64)
            if not 0 <= predictions.min() <= predictions.max() < _MOST_CLASSES:
                raise UsageError(f"labels need an output of scores or classes, which {self._output.name!r} is not")
        elif self._scores == 1:
            stored = self._threshold / (self._output.scale or 1) + self._output.zero_point
            predictions = (values.ravel() > stored).astype(np.int64)
        else:
            predictions = values.argmax(axis=1)
        classes = max(2, self._scores, int(self._values.max()) + 1, int(predictions.max()) + 1)
        return Score(self._values, predictions, classes)


def _class_indices(labels: Array, count: int, classes: int | None) -> Array:
    if labels.dtype.kind not in "biuf":
        raise UsageError(f"the labels have type {labels.dtype.name}; expected the index of each class, or one-hot rows")
    if labels.ndim > 1 and labels.shape[-1] > 1 and labels.size == count * labels.shape[-1]:
        if classes not in (None, labels.shape[-1]):
            raise UsageError(f"the labels are rows of {labels.shape[-1]:,} classes, but the model has {classes:,}")
        return np.asarray(labels.argmax(axis=-1).ravel())
    if labels.size != count:
        raise UsageError(f"the labels have shape {list(labels.shape)}; expected {count:,} of them")
    values, limit = labels.ravel().astype(np.float64), classes or _MOST_CLASSES
    is_valid = (values >= 0) & (values < limit) & (values == np.floor(values))
    if not is_valid.all():
        first = int(is_valid.argmin())
        raise UsageError(f"label {first:,} is {values[first]:g}, but a class is a whole number from 0 to {limit - 1:,}")
    return values.astype(np.int64)


def _source_kind(graph: Graph, tensor: Tensor) -> str | None:
    """The kind of operator that computed these values, before any change of shape or type."""
    writer = graph.writers().get(tensor)
    if writer and (isinstance(writer, Movement) or writer.kind in ("QUANTIZE", "DEQUANTIZE", "CAST")):
        return _source_kind(graph, writer.input)
    return writer.kind if writer else None
