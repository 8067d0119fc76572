"""`--hop`: chooses which rows are kept, and which each run computes again."""

import contextlib
import math
import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from mcuplan.errors import DoesNotFitError, ModelWarning, UsageError
from mcuplan.integers import ceil_div
from mcuplan.ir.graph import Graph, Operator, Tensor
from mcuplan.ir.program import Cadence, MovingWindow
from mcuplan.ops.concatenation import Concatenation
from mcuplan.ops.rearrange import Transpose
from mcuplan.ops.weighted import Weighted
from mcuplan.options import Options
from mcuplan.passes.hopping.motion import trace_motions, window_row_size
from mcuplan.passes.hopping.rewriting import for_hops
from mcuplan.passes.hopping.rings import SlideOnRing
from mcuplan.passes.hopping.sliding import TakeView
from mcuplan.passes.pinned import sparing_pinned
from mcuplan.passes.rewriting import before_reshapes
from mcuplan.planning.ceilings import lowest
from mcuplan.plans import Layout

LayOut = Callable[[Sequence[Graph], Mapping[Tensor, MovingWindow], Options], Layout]
"""Plans the graphs under the options. The mapping has the whole window of each input that takes hops."""
_FARTHEST_ADVICE = 64
_RECOMPUTED_SHARES = 0.25, 0.5, 0.75, 1
_MOST_RECOMPUTING_DEPTHS = 8


@dataclass(frozen=True, eq=False)
class _Rewriting:
    """The graphs, rewritten for one choice of what to keep."""

    graphs: Sequence[Graph]
    windows: Mapping[Tensor, MovingWindow]

    @cached_property
    def work(self) -> int:
        """The products of a run, and for other operators their results. That ranks forms without planning them."""
        return sum(_work_of(operator) for graph in self.graphs for operator in graph.operators)

    @cached_property
    def state_bytes(self) -> int:
        read = {tensor for graph in self.graphs for operator in graph.operators for tensor in operator.inputs}
        return sum(tensor.bytes for tensor in read if tensor.variable)

    def laid_out(self, lay_out: LayOut, options: Options) -> Layout:
        return lay_out(self.graphs, self.windows, options)


def layout_for_hops(graphs: Sequence[Graph], hop: int, options: Options, lay_out: LayOut, unit: int = 1) -> Layout:
    """Keeping more rows saves time, and mostly costs RAM. This takes the least work that fits, or the least RAM.

    One row of the user's `--hop` is `unit` rows of the graph.
    """
    if hop > (longest := max(map(_window_rows, graphs))):
        raise UsageError(f"--hop {hop} is more than the window, since input 0 has {longest} rows")
    moving = [graph for graph in graphs if hop < _window_rows(graph)]
    for graph in moving:
        _warn_of_better_hops(graph, hop, unit)
        if not options.front_end:
            _warn_of_channels_as_rows(graph)
    deepest = max((trace_motions(graph, hop).depth for graph in moving), default=0)

    def form_of(depth: int, recomputed: float) -> _Rewriting:
        def rewrite(graph: Graph) -> Graph:
            return for_hops(trace_motions(graph, hop, depth), recomputed, reads_rings=not options.max_slice)

        hopping = {graph: sparing_pinned(graph, options, rewrite, nested=False) for graph in moving}
        windows = {
            new.inputs[0]: MovingWindow(graph.inputs[0], Cadence((_window_rows(graph) - 1) // hop))
            for graph, new in hopping.items()
        }
        return _Rewriting([hopping.get(graph, graph) for graph in graphs], windows)

    def all_forms() -> list[_Rewriting]:
        """The least work first. One that recomputes is left out if another needs neither more work nor more state."""
        keeping = [form_of(depth, 0) for depth in range(deepest, -1, -1)]
        depths = range(deepest, 0, -ceil_div(max(deepest, 1), _MOST_RECOMPUTING_DEPTHS))
        forms = [*keeping, *(form_of(depth, share) for depth in depths for share in _RECOMPUTED_SHARES)]
        useful: list[_Rewriting] = []
        for form in sorted(forms, key=lambda form: (form.work, form.state_bytes)):
            if form in keeping or all(form.state_bytes < other.state_bytes for other in useful):
                useful.append(form)
        return useful

    if options.optimize != "ram":
        with contextlib.suppress(DoesNotFitError):
            return form_of(deepest, 0).laid_out(lay_out, options)
    forms = all_forms()
    if options.optimize == "ram":
        if found := _smallest(forms, lay_out, options):
            return found[1]
    else:
        limit = lowest(options.ram_limit) or math.inf
        for form in (form for form in forms if form.state_bytes < limit):
            with contextlib.suppress(DoesNotFitError):
                return form.laid_out(lay_out, options)
    # The error must name the least limit that would fit: for RAM the smallest form's, and for time the fastest's.
    unlimited = replace(options, optimize="ram", ram_limit=None, flash_limit=None, time_limit=None)
    smallest = None if options.time_limit else _smallest(forms, lay_out, unlimited)
    return (smallest[0] if smallest else forms[0]).laid_out(lay_out, options)


def _smallest(forms: Sequence[_Rewriting], lay_out: LayOut, options: Options) -> tuple[_Rewriting, Layout] | None:
    """The form that takes the least RAM, and its layout. Among equals it is the first."""
    layouts: dict[_Rewriting, Layout] = {}
    for form in sorted(forms, key=lambda form: form.state_bytes):
        if all(form.state_bytes <= layout.ram_bytes for layout in layouts.values()):
            with contextlib.suppress(DoesNotFitError):
                layouts[form] = form.laid_out(lay_out, options)
    found = ((form, layouts[form]) for form in forms if form in layouts)
    return min(found, key=lambda pair: pair[1].ram_bytes, default=None)


def _work_of(operator: Operator) -> int:
    layer = operator.whole if isinstance(operator, SlideOnRing) else operator
    if isinstance(layer, Weighted):
        return operator.output.count * layer.weights.count // max(1, layer.weights.shape[layer.channel_axis])
    return 0 if isinstance(operator, TakeView | Concatenation) else sum(tensor.count for tensor in operator.outputs)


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
