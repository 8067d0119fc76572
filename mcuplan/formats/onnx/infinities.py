"""Keeps infinities where a model tests for them, as attention does to find the rows that its mask hides altogether.

TFLite's float arithmetic clamps to the largest float. Anywhere else that is as good, and the tuned kernels do it.
"""

from dataclasses import replace

import numpy as np

from mcuplan.ir.graph import Graph, Operator, Tensor
from mcuplan.ops.logic import TESTS
from mcuplan.ops.weighted import Weighted


def with_infinities_kept(graph: Graph) -> Graph:
    tested: set[Tensor] = set()
    operators = []
    for operator in reversed(graph.operators):
        leads_to_a_test = not tested.isdisjoint(operator.outputs) and not isinstance(operator, Weighted)
        if leads_to_a_test or _tests_for_infinity(operator):
            tested.update(tensor for tensor in operator.inputs if tensor.type == "float32")
        operators.append(replace(operator, keeps_infinity=True) if leads_to_a_test else operator)
    return replace(graph, operators=tuple(reversed(operators)))


def _tests_for_infinity(operator: Operator) -> bool:
    """A test for NaN counts too, since that is what the difference of two infinities gives."""
    if operator.kind not in TESTS or operator.input.type != "float32":
        return False
    bounds = (np.abs(tensor.value) for tensor in operator.inputs if tensor.is_constant)
    return operator.inputs[0] is operator.inputs[1] or any((each >= np.finfo(np.float32).max).any() for each in bounds)
