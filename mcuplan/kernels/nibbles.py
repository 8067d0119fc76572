"""Tells 4-bit weights from wider ones."""

from mcuplan.ir.problems import Contraction


def is_int4(problem: Contraction) -> bool:
    """Whether it has 4-bit weights, and enough of them to be worth packing."""
    weights = problem.weights
    return weights.size >= 1024 and weights.min() >= -8 and weights.max() <= 7
