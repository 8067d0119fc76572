"""`--front-end`: reads that model, checks that its rows suit input 0, and plans the two as one."""

import warnings
from collections.abc import Mapping, Sequence

from mcuplan.errors import ModelWarning, UsageError, naming
from mcuplan.formats import load
from mcuplan.formats.tflite.sampling import sampling_of
from mcuplan.ir.graph import Graph, Tensor
from mcuplan.ir.program import Cadence, MovingWindow
from mcuplan.options import Options
from mcuplan.passes import prepare
from mcuplan.passes.derived import transposed
from mcuplan.passes.hopping.joining import cadence_of, joined
from mcuplan.passes.hopping.motion import window_row_size
from mcuplan.passes.hopping.sliding import row_size, time_axis
from mcuplan.passes.shuffles import inverse
from mcuplan.passes.transposes import transpose
from mcuplan.planning.hops import LayOut, layout_for_hops
from mcuplan.plans import FrontEnd, Layout

_FOR_BOTH_MODELS = (
    *("chip", "target", "optimize", "rounding", "custom", "custom_spec", "reserve_r9", "aligned_access"),
    *("clock", "flash_wait_states", "max_slice", "memory_manager"),
)
"""The options that hold for the front end too. The others name parts of the main model, or limit the whole."""


def read_front_end(options: Options) -> FrontEnd:
    assert options.front_end
    model = load(options.front_end)
    own = Options(name="front_end", **{name: getattr(options, name) for name in _FOR_BOTH_MODELS})
    with naming(model.path):
        graph, sampling = prepare(model, own), sampling_of(model)
        if len(graph.inputs) != 1 or not graph.inputs[0].count or not graph.outputs[0].count:
            raise UsageError("a front end must have exactly one input, and neither that nor output 0 may be empty")
        if sampling and options.rate not in (None, sampling.rate):
            raise UsageError(f"it was made for {sampling.rate:,} samples a second, not for --rate {options.rate:g}")
        cadence = cadence_of(graph, sampling.incomplete_runs if sampling else 0)
    return FrontEnd(model, own, graph, cadence)


def with_time_first(graph: Graph, front: FrontEnd, options: Options) -> Graph:
    """librosa and torchaudio put time last. For a model that was trained so, the window is transposed."""
    if not graph.inputs or options.channels_last:
        return graph
    window, count = graph.inputs[0], front.row.count
    if window.rows != count or row_size(window) == 1:
        return graph
    if row_size(window) == count:
        message = (
            f"both axes of {list(window.shape)} are as long as a row of the front end: the first was taken for time"
        )
        warnings.warn(message, ModelWarning, stacklevel=1)
        return graph
    bands = time_axis(window)
    axes = (*(axis for axis in range(len(window.shape)) if axis != bands), bands)
    edge = transposed(window, axes)
    return Graph((edge, *graph.inputs[1:]), graph.outputs, (transpose(edge, inverse(axes), window), *graph.operators))


def layout_behind(front: FrontEnd, graph: Graph, options: Options, lay_out: LayOut) -> Layout:
    """Without `--hop`, every new output of the front end leads to an answer."""
    if not graph.inputs:
        raise UsageError("it has no input for the front end's rows to go to")
    window, given, row = graph.inputs[0], front.row.count, window_row_size(graph)
    if given % row or window.count % given or not window.count:
        raise UsageError(
            f"the front end gives {given:,} values in a run, which do not fill input 0 evenly: "
            f"that is {list(window.shape)}, with rows of {row:,}"
        )
    # A flat input has no rows of its own, so it gets those of the front end.
    rows_per_run = given // row if row > 1 else 1
    per_hop, rest = divmod(options.hop or rows_per_run, rows_per_run)
    if rest or per_hop * given > window.count:
        rows = window.count // given * rows_per_run
        raise UsageError(
            f"--hop must be a multiple of the {rows_per_run} rows of a run, and at most the window's {rows}"
        )
    first, period = front.cadence
    answers = Cadence(first + (window.count // given - 1) * period, per_hop * period)

    def lay_out_both(graphs: Sequence[Graph], _: Mapping[Tensor, MovingWindow], chosen: Options) -> Layout:
        both = joined(front.graph, front.cadence, graphs[0], window)
        return lay_out([both], {both.inputs[0]: MovingWindow(window, answers)}, chosen)

    return layout_for_hops([graph], per_hop * given // row, options, lay_out_both, unit=given // row // rows_per_run)
