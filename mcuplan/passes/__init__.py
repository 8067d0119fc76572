"""Rewrites, from the graph in the file to the one that is scheduled. docs/rewrites.md says what each may change."""

from functools import partial

from mcuplan.ir.graph import Graph, Model, everywhere
from mcuplan.options import Options
from mcuplan.passes.ancestry import tie_to_file
from mcuplan.passes.checked import checked_graphs
from mcuplan.passes.detection_inputs import absorb_dequantize
from mcuplan.passes.dilation import restore_dilation
from mcuplan.passes.edges import change_edges
from mcuplan.passes.float_islands import quantize_before_moving
from mcuplan.passes.folding import fold_into_layers
from mcuplan.passes.framing import stride_regular_gathers
from mcuplan.passes.fusing import fuse_activations, fuse_normalizations, tabulate_groups
from mcuplan.passes.last_bits import mark_last_bits
from mcuplan.passes.padding import absorb_padding
from mcuplan.passes.pinned import Rewrite, sparing_pinned
from mcuplan.passes.pruning import prune_channels
from mcuplan.passes.scaling import fuse_scale_and_shift
from mcuplan.passes.shared_weights import mark_shared_weights
from mcuplan.passes.strides import skip_until_due
from mcuplan.passes.transposes import cancel_transposes
from mcuplan.targets import TARGETS


def prepare(model: Model, options: Options) -> Graph:
    """The graph of the first signature, checked and simplified."""
    return simplify(checked_graphs(model, options)[0], options)


def tidy(graph: Graph) -> Graph:
    """The rewrites that suit every target, and that give only operators which .tflite files have."""
    for rewrite in restore_dilation, partial(fuse_activations, with_silu=False), fold_into_layers, cancel_transposes:
        graph = everywhere(rewrite, graph)
    return graph


def simplify(graph: Graph, options: Options) -> Graph:
    """The rewrites that save time or memory. They need inferred shapes."""

    def hiding(*rewrites: Rewrite) -> tuple[Rewrite, ...]:
        """These rewrites remove tensors of the file, each of which the test manager promises to show."""
        return () if options.memory_manager == "test" else rewrites

    quantizing = partial(quantize_before_moving, owns_variables=len(options.signature_keys) == 1)
    pruning = partial(prune_channels, multiple=TARGETS[options.target].backend.channel_multiple)
    folding = hiding(fuse_activations, fold_into_layers, cancel_transposes)
    fusing = hiding(fuse_normalizations, fuse_scale_and_shift, tabulate_groups)

    graph = mark_last_bits(graph)
    graph = sparing_pinned(graph, options, restore_dilation, tie_to_file, *folding, stride_regular_gathers)
    graph = change_edges(graph, options)  # The later rewrites would hide the conversions that this one removes.
    graph = sparing_pinned(graph, options, *hiding(quantizing), nested=False)
    graph = sparing_pinned(graph, options, *fusing, absorb_padding, absorb_dequantize)
    graph = sparing_pinned(graph, options, *hiding(pruning))
    return skip_until_due(mark_shared_weights(graph))
