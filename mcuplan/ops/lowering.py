"""Turns a graph's operators into problems, layers and copies."""

from collections.abc import Iterator
from dataclasses import replace

from mcuplan.errors import naming
from mcuplan.ir.candidate import Context, Lowerable, Lowered
from mcuplan.ir.graph import Graph


def lower_graph(graph: Graph, context: Context) -> Iterator[Lowered]:
    for operator in graph.operators:
        if operator.acts_beyond_outputs or any(tensor.count for tensor in operator.outputs):
            assert isinstance(operator, Lowerable)
            with naming(operator):
                lowered = list(operator.lower(context))
            yield from (item if item.operator else replace(item, operator=operator) for item in lowered)
