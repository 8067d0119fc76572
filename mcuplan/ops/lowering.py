"""Turns a graph's operators into problems, layers and copies."""

from collections.abc import Iterator
from dataclasses import replace

from mcuplan.errors import naming
from mcuplan.ir.candidate import Candidate, Context, Lowerable, Lowered
from mcuplan.ir.graph import Graph


def lower_graph(graph: Graph, context: Context) -> Iterator[Lowered]:
    chip = context.chip
    for operator in graph.operators:
        if operator.acts_beyond_outputs or any(tensor.count for tensor in operator.outputs):
            assert isinstance(operator, Lowerable)
            with naming(operator):
                lowered = list(operator.lower(context))
            for item in lowered:
                if isinstance(item, Candidate):
                    item = replace(item, cost=item.cost.on(chip, item.rows))
                yield item if item.operator else replace(item, operator=operator)
