"""`--hop`: chooses which rows are kept, and which each run computes again."""

import contextlib
import math
import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial

from mcuplan.errors import DoesNotFitError, ModelWarning, UsageError
from mcuplan.integers import ceil_div, round_up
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
_CHANNELS_ADVICE = ": if those are its channels, add --channels-last"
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


def layout_for_hops(
    graphs: Sequence[Graph], hop: int, options: Options, lay_out: LayOut, row_sizes: Mapping[Graph, int] | None = None
) -> Layout:
    """Keeping more rows saves time, and mostly costs RAM. This takes the least work that fits, or the least RAM.

    A front end tells which graphs take hops, and their `row_sizes`.
    """
    sizes = row_sizes or {graph: window_row_size(graph) for graph in graphs if graph.inputs and graph.inputs[0].count}
    if hop > (longest := max((graph.inputs[0].count // size for graph, size in sizes.items()), default=0)):
        advice = _CHANNELS_ADVICE * any(map(_is_transposed_first, sizes))
        raise UsageError(f"--hop {hop} is more than the window, since input 0 has {longest} rows{advice}")
    shifts = {graph: hop * size for graph, size in sizes.items() if hop * size < graph.inputs[0].count}
    for graph in shifts:
        _warn_of_better_hops(graph, hop, sizes[graph])
        if not row_sizes and _is_transposed_first(graph):
            rows = f"the {graph.inputs[0].rows} rows of {list(graph.inputs[0].shape)}"
            message = f"--hop moves along {rows}, which the model transposes first{_CHANNELS_ADVICE}"
            warnings.warn(message, ModelWarning, stacklevel=1)
    deepest = max((trace_motions(graph, shift).depth for graph, shift in shifts.items()), default=0)

    def form_of(depth: int, recomputed: float, reads_rings: bool = not options.max_slice) -> _Rewriting:
        def rewrite(shift: int, graph: Graph) -> Graph:
            return for_hops(trace_motions(graph, shift, depth), recomputed, reads_rings=reads_rings)

        hopping, windows = {}, {}
        for graph, shift in shifts.items():
            hopping[graph] = new = sparing_pinned(graph, options, partial(rewrite, shift), nested=False)
            windows[new.inputs[0]] = MovingWindow(graph.inputs[0], Cadence((graph.inputs[0].count - 1) // shift))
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
        # A layer on a ring cannot be cut finer than its rows. If one overruns a slice, the other forms do without.
        with contextlib.suppress(DoesNotFitError):
            return form_of(deepest, 0, reads_rings=True).laid_out(lay_out, options)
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


def _warn_of_better_hops(graph: Graph, hop: int, row_size: int) -> None:
    """Names the nearest hops on either side with which more of the model moves with the window."""
    own = trace_motions(graph, hop * row_size)
    period = math.lcm(own.period, row_size) // row_size
    sides = (hop - hop % period, round_up(hop, period)) if hop % period else ()
    nearest = (n for n in sides if 0 < n * row_size < graph.inputs[0].count)
    if better := [f"--hop {n}" for n in nearest if len(trace_motions(graph, n * row_size).of) > len(own.of)]:
        message = f"the model's strides do not divide --hop {hop}, so {' or '.join(better)} would save more"
        warnings.warn(message, ModelWarning, stacklevel=1)


def _is_transposed_first(graph: Graph) -> bool:
    """Whether input 0 may have its channels first."""
    window, writers = graph.inputs[0], graph.writers()
    sources = (before_reshapes(each.input, writers) for each in graph.operators if isinstance(each, Transpose))
    return window in sources and window.shape[1:2] == (window.rows,)
