"""`--hop`: chooses how deep into the model rows are kept. From there on, each run computes them all again."""

import contextlib
import math
import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

from mcuplan.errors import DoesNotFitError, ModelWarning, UsageError
from mcuplan.ir.graph import Graph, Tensor
from mcuplan.ir.program import Cadence, Window
from mcuplan.ops.rearrange import Transpose
from mcuplan.options import Options
from mcuplan.passes.hopping.motion import trace_motions, window_row_size
from mcuplan.passes.hopping.rewriting import for_hops
from mcuplan.passes.pinned import sparing_pinned
from mcuplan.passes.rewriting import before_reshapes
from mcuplan.plans import Layout

LayOut = Callable[[Sequence[Graph], Mapping[Tensor, Window], Options], Layout]
"""Plans the graphs under the options. The mapping has the whole window of each input that takes hops."""
_FARTHEST_ADVICE = 64


def layout_for_hops(graphs: Sequence[Graph], hop: int, options: Options, lay_out: LayOut, unit: int = 1) -> Layout:
    """Keeping more rows saves time, and mostly costs RAM. So this keeps the most that fit, unless RAM is the goal.

    One row of the user's `--hop` is `unit` rows of the graph.
    """
    if hop > (longest := max(map(_window_rows, graphs))):
        raise UsageError(f"--hop {hop} is more than the window, since input 0 has {longest} rows")
    moving = [graph for graph in graphs if hop < _window_rows(graph)]
    for graph in moving:
        _warn_of_better_hops(graph, hop, unit)
        if not options.front_end:
            _warn_of_channels_as_rows(graph)
    depths = range(max((trace_motions(graph, hop).depth for graph in moving), default=0), -1, -1)

    def at_depth(depth: int, chosen: Options) -> Layout:
        def rewrite(graph: Graph) -> Graph:
            return for_hops(graph, trace_motions(graph, hop, depth))

        hopping = {graph: sparing_pinned(graph, options, rewrite, nested=False) for graph in moving}
        windows = {
            new.inputs[0]: Window(graph.inputs[0], Cadence((_window_rows(graph) - 1) // hop))
            for graph, new in hopping.items()
        }
        return lay_out([hopping.get(graph, graph) for graph in graphs], windows, chosen)

    unlimited = replace(options, optimize="ram", ram_limit=None, flash_limit=None, time_limit=None)
    errors: dict[int, DoesNotFitError] = {}
    layouts = []
    for depth in depths:
        try:
            layouts.append(at_depth(depth, options))
        except DoesNotFitError as error:
            errors[depth] = error
        if layouts and options.optimize != "ram":
            break
    if layouts:
        return min(layouts, key=lambda layout: layout.ram_bytes)
    # An error names the least limit that would fit. For RAM that is the smallest plan's, and for time the deepest's.
    sizes = dict.fromkeys(depths, math.inf)
    for depth in depths if options.time_limit is None else ():
        with contextlib.suppress(DoesNotFitError):
            sizes[depth] = at_depth(depth, unlimited).ram_bytes
    raise errors[min(depths, key=sizes.__getitem__)]


def _window_rows(graph: Graph) -> int:
    return graph.inputs[0].count // window_row_size(graph) if graph.inputs and graph.inputs[0].count else 0


def _warn_of_better_hops(graph: Graph, hop: int, unit: int) -> None:
    """Names the nearest hops on either side with which more of the model moves with the window."""
    own = trace_motions(graph, hop)
    if not own.is_out_of_step:
        return
    sides = (
        side[:_FARTHEST_ADVICE] for side in (range(hop - unit, 0, -unit), range(hop + unit, _window_rows(graph), unit))
    )
    nearest = (next((n for n in side if len(trace_motions(graph, n).of) > len(own.of)), None) for side in sides)
    if better := [f"--hop {n // unit}" for n in nearest if n]:
        message = f"the model's strides do not divide --hop {hop // unit}, so {' or '.join(better)} would save more"
        warnings.warn(message, ModelWarning, stacklevel=1)


def _warn_of_channels_as_rows(graph: Graph) -> None:
    window, writers = graph.inputs[0], graph.writers()
    sources = (before_reshapes(each.input, writers) for each in graph.operators if isinstance(each, Transpose))
    if window in sources and window.shape[1:2] == (window.rows,):
        message = (
            f"--hop moves along the {window.rows} rows of {list(window.shape)}, which the model transposes first: "
            "if those are its channels, add --channels-last"
        )
        warnings.warn(message, ModelWarning, stacklevel=1)
