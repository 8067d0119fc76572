"""`--front-end`: reads that model, checks that its rows suit input 0, and plans the two as one."""

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import replace

from mcuplan.errors import ModelWarning, UsageError, naming
from mcuplan.formats import load
from mcuplan.formats.tflite.sampling import sampling_of
from mcuplan.ir.graph import Graph, Tensor
from mcuplan.ir.program import Cadence, MovingWindow
from mcuplan.ops.streams import Framer
from mcuplan.options import Options
from mcuplan.passes import prepare
from mcuplan.passes.derived import transposed
from mcuplan.passes.hopping.joining import cadence_of, joined
from mcuplan.passes.hopping.motion import trace_motions, window_row_size
from mcuplan.passes.hopping.rewriting import for_hops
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
    """Under `--step`, a front end's frame is a moving window of its own."""
    assert options.front_end
    model, step = load(options.front_end), options.step
    own = Options(name="front_end", **{name: getattr(options, name) for name in _FOR_BOTH_MODELS})
    with naming(model.path):
        graph, sampling = prepare(model, own), sampling_of(model)
        if len(graph.inputs) != 1 or not graph.inputs[0].count or not graph.outputs[0].count:
            raise UsageError("a front end must have exactly one input, and neither that nor output 0 may be empty")
        if sampling and options.rate not in (None, sampling.rate):
            raise UsageError(f"it was made for {sampling.rate:,} samples a second, not for --rate {options.rate:g}")
        front = FrontEnd(model, own, graph, cadence_of(graph, sampling.incomplete_runs if sampling else 0))
        block, unit = graph.inputs[0], window_row_size(graph)
        step = step and step * row_size(block)  # A sample has a value for each channel.
        if step in (None, block.count):
            return front
        if sampling or any(isinstance(operator, Framer) for operator in graph.walk()):
            raise UsageError(f"it cuts its own frames from blocks of {block.rows:,} samples, so it takes no --step")
        if not step or step > block.count or step % unit:
            multiple = f"a multiple of {unit} and " * (unit > row_size(block))
            raise UsageError(f"--step must be {multiple}at most the {block.rows:,} samples of its frame")
    hopping = for_hops(trace_motions(graph, step), reads_rings=not options.max_slice)
    return replace(front, options=replace(own, hop=step // unit), graph=hopping, filling_runs=(block.count - 1) // step)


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


def layout_behind(front: FrontEnd, graphs: Sequence[Graph], options: Options, lay_out: LayOut) -> Layout:
    """Each signature whose input 0 suits the rows gets a front end, with a state of its own.

    Without `--hop`, every new output of the front end leads to an answer.
    """
    given, (first, period) = front.row.count, front.cadence
    if not (suited := [graph for graph in graphs if _suits(graph, given)]):
        if not graphs[0].inputs:
            raise UsageError("it has no input for the front end's rows to go to")
        raise UsageError(
            f"the front end gives {given:,} values in a run, which do not fill input 0 evenly: "
            f"that is {list(graphs[0].inputs[0].shape)}, with rows of {window_row_size(graphs[0]):,}"
        )
    # A flat input has no rows of its own, so it gets those of the front end.
    row = next((size for size in map(window_row_size, suited) if size > 1), given)
    hop, shortest = (options.hop or given // row) * row, min(graph.inputs[0].count for graph in suited)
    if hop % given or hop > shortest:
        rows = f"the {given // row} rows of a run, and at most the window's {shortest // row}"
        raise UsageError(f"--hop must be a multiple of {rows}")
    fronts = {graph: read_front_end(options) if index else front for index, graph in enumerate(suited)}

    def lay_out_both(hopping: Sequence[Graph], _: Mapping[Tensor, MovingWindow], chosen: Options) -> Layout:
        both, windows = list(hopping), {}
        for index, graph in enumerate(graphs):
            if own := fronts.get(graph):
                both[index] = joined(own.graph, own.cadence, hopping[index], window := graph.inputs[0])
                waiting = front.filling_runs + first + (window.count // given - 1) * period
                windows[own.graph.inputs[0]] = MovingWindow(window, Cadence(waiting, hop // given * period))
        return lay_out(both, windows, chosen)

    return layout_for_hops(graphs, hop // row, options, lay_out_both, dict.fromkeys(suited, row))


def _suits(graph: Graph, given: int) -> bool:
    """Whether so many values are whole rows of input 0, and fill it evenly."""
    count = graph.inputs[0].count if graph.inputs else 0
    return count > 0 and count % given == given % window_row_size(graph) == 0
