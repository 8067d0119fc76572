"""The equivalent forms of a graph among which the search chooses, because none is always the smallest."""

import functools
from collections.abc import Sequence

from mcuplan.ir.graph import Graph, everywhere
from mcuplan.options import Options
from mcuplan.passes.pinned import sparing_pinned
from mcuplan.passes.sliding_state import slide_state_in_place
from mcuplan.schedule.order import order_for_lowest_peak, orders_for_chains


def arrangements(graph: Graph, options: Options, *, shares_state: bool) -> list[Graph]:
    """Up to four forms of the graph: variables grow to save copies or not, in the file's order or the leanest.

    A variable cannot grow if the graph `shares_state` with another entry point, which expects its old size.
    """
    forms = [graph]
    if options.memory_manager != "test":  # That manager shares no bytes.
        slides = (functools.partial(slide_state_in_place, may_grow=grows) for grows in (False, not shares_state))
        forms = [sparing_pinned(graph, options, slide, nested=False) for slide in slides]
    return _distinct([each for form in _distinct(forms) for each in (form, everywhere(order_for_lowest_peak, form))])


def arrangements_for_chains(others: Sequence[Graph], options: Options) -> list[Graph]:
    """Further orders, which are no better for whole tensors but may be once chains are allowed."""
    if options.optimize != "ram" and options.ram_limit is None:
        return []
    return _distinct([*others, *orders_for_chains(others[0])])[len(others) :]


def _distinct(graphs: Sequence[Graph]) -> list[Graph]:
    found: dict[object, Graph] = {}
    for graph in graphs:
        found.setdefault(tuple(operator.outputs for operator in graph.walk()), graph)
    return list(found.values())
