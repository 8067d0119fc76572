"""Exact rewrites, from the graph in the file to the one that is scheduled."""

import functools

from mcuplan.ir.graph import Graph, Model
from mcuplan.options import Options
from mcuplan.passes.checked import checked_graphs
from mcuplan.passes.detection_inputs import absorb_dequantize
from mcuplan.passes.dilation import restore_dilation
from mcuplan.passes.edges import change_edges
from mcuplan.passes.framing import stride_regular_gathers
from mcuplan.passes.last_bits import mark_last_bits
from mcuplan.passes.padding import absorb_padding
from mcuplan.passes.pinned import sparing_pinned
from mcuplan.passes.pruning import prune_channels
from mcuplan.passes.shared_weights import mark_shared_weights
from mcuplan.passes.strides import skip_until_due
from mcuplan.passes.transposes import cancel_transposes
from mcuplan.targets import TARGETS


def prepare(model: Model, options: Options) -> Graph:
    """The graph of the first signature, checked and simplified."""
    return simplify(checked_graphs(model, options)[0], options)


def simplify(graph: Graph, options: Options) -> Graph:
    """The rewrites that save time or memory. They need inferred shapes."""
    multiple = TARGETS[options.target].backend.channel_multiple
    may_hide = options.memory_manager != "test"  # That manager promises to show each tensor of the file.
    transposing = [cancel_transposes] if may_hide else []
    pruning = [functools.partial(prune_channels, multiple=multiple)] if may_hide else []
    graph = mark_last_bits(graph)
    graph = sparing_pinned(graph, options, restore_dilation, stride_regular_gathers, *transposing)
    graph = change_edges(graph, options)
    graph = sparing_pinned(graph, options, absorb_padding, absorb_dequantize, Graph.without_dead_code, *pruning)
    return skip_until_due(mark_shared_weights(graph))
