"""Keeps rewrites away from the inner tensors that the user's pools file names."""

from collections.abc import Callable
from dataclasses import replace

from mcuplan.ir.graph import Graph, everywhere
from mcuplan.memory.pools import read_pools
from mcuplan.options import Options

Rewrite = Callable[[Graph], Graph]


def sparing_pinned(graph: Graph, options: Options, *rewrites: Rewrite, nested: bool = True) -> Graph:
    """Applies the rewrites in turn. None changes a graph's outputs, so the pinned tensors pose as outputs meanwhile."""
    names = {name for pool in (read_pools(options.pools) if options.pools else ()) for name in pool.tensors}

    def rewritten(graph: Graph) -> Graph:
        pinned = [t for t in graph.writers() if t.name in names or (t.origin and f"#{t.origin[1]}" in names)]
        result = replace(graph, outputs=(*graph.outputs, *pinned))
        for rewrite in rewrites:
            result = rewrite(result)
        return replace(result, outputs=graph.outputs)

    return everywhere(rewritten, graph) if nested else rewritten(graph)
