"""Drops operators that neither the outputs nor the state depend on."""

from dataclasses import replace

from mcuplan.ir.graph import Graph


def drop_dead_code(graph: Graph) -> Graph:
    needed = set(graph.outputs)
    kept = []
    for operator in reversed(graph.operators):
        if operator.is_stateful or not needed.isdisjoint(operator.outputs):
            needed.update(operator.inputs)
            kept.append(operator)
    return replace(graph, operators=tuple(reversed(kept)))
