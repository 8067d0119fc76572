"""What matters in a classifier's scores. All arrays have the classes along their last axis."""

import math

import numpy as np

from mcuplan.ir.graph import Array, Graph, Tensor

_MOST_GUESSED_CLASSES = 100
_NEARBY_STEPS = 4


def softmax_reach(classes: int) -> float:
    """Scores this far below the highest of their row add up to under 0.3% of its probabilities."""
    return 6 + math.log(classes)


def telling_bounds(scores: Array, beta: float = 1.0) -> tuple[Array, Array]:
    """For each row, the bounds to which it can be clipped with hardly any change to its softmax."""
    reach, top_two = softmax_reach(scores.shape[-1]) / beta, np.sort(scores)[..., -2:]
    # A row with only one score that is not masked has no runner-up to go by.
    runner_up = np.where(np.isfinite(top_two[..., :1]), top_two[..., :1], top_two[..., -1:])
    ceiling = np.minimum(top_two[..., -1:], runner_up + reach)
    return ceiling - reach, ceiling


def may_be_scores(graph: Graph, output: Tensor, values: Array) -> bool:
    """PyTorch's classifiers end before the softmax, in a short vector whose largest element moves about."""
    is_short_vector = 1 < output.count == max(output.shape, default=0) <= _MOST_GUESSED_CLASSES
    is_like_an_input = any(tensor.count == output.count for tensor in graph.inputs)
    return is_short_vector and not is_like_an_input and bool(np.ptp(values.reshape(-1, output.count).argmax(1)))


def share_lost_to_ties(scores: Array, step: float) -> float:
    """An estimate of how often rounding to this step changes the class.

    A lead of under one step becomes a tie half of the time, and half of the ties go to the wrong class. Leads of up
    to a few steps are counted, since few samples have a smaller one.
    """
    top_two = np.sort(scores)[..., -2:]
    return float(np.mean(np.diff(top_two) < _NEARBY_STEPS * step)) / _NEARBY_STEPS / 4
