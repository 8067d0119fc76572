"""Finds int8 dense layers that read the same weights with different scales, as the steps of an unrolled LSTM do.

The int8 kernels pack biases and scales in among the weights, so each such layer would store the weights again.
"""

from collections import defaultdict
from dataclasses import replace

from mcuplan.ir.graph import Graph, Operator
from mcuplan.ops.dense import FullyConnected

MOST_WASTE = 2048
"""The bytes of flash that copies of one matrix may take. Sharing it is a little slower."""


def mark_shared_weights(graph: Graph) -> Graph:
    readers: dict[bytes, list[FullyConnected]] = defaultdict(list)
    for operator in graph.walk():
        if isinstance(operator, FullyConnected) and operator.variant == "int8" and operator.weights.is_constant:
            readers[operator.weights.value.tobytes()].append(operator)
    marked = set[Operator]()
    for weights, operators in readers.items():
        packings = {(each.bias, each.input.quantization, each.output.quantization) for each in operators}
        if (len(packings) - 1) * len(weights) > MOST_WASTE:
            marked.update(operators)

    def mark(operator: Operator) -> Operator:
        if isinstance(operator, FullyConnected) and operator in marked:
            return replace(operator, shares_weights=True)
        return operator.with_subgraphs(lambda inner: inner.with_each(mark))

    return graph.with_each(mark) if marked else graph
