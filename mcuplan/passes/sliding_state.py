"""Updates the history of a streaming model where it lies, in the state.

Such a model reads a variable, appends the newest rows to it, and writes the end of that window back: three copies.
Here the variable is the window itself. Each run moves it up and appends to it, and its readers read the state.
"""

from collections import Counter
from dataclasses import replace

import numpy as np

from mcuplan.ir.graph import Graph, Operator, Tensor
from mcuplan.ops.concatenation import Concatenation
from mcuplan.ops.reshape import Reshaping
from mcuplan.ops.slices import BoxSlice
from mcuplan.ops.variables import AssignVariable, ReadVariable
from mcuplan.passes.hopping.keeping import KeepRows
from mcuplan.passes.rewriting import Writers, private_tensors


def slide_state_in_place(graph: Graph, *, may_grow: bool) -> Graph:
    """A variable that holds less than its window would have to grow, so it is rewritten only with `may_grow`."""
    writers, private = graph.writers(), private_tensors(graph)
    uses = Counter(tensor for operator in graph.walk() for tensor in operator.inputs if tensor.variable)
    replacements: dict[Operator, list[Operator]] = {}
    for assign in graph.operators:
        if not isinstance(assign, AssignVariable) or uses[assign.input] != 2:
            continue
        variable, window = assign.input, _tails(assign.inputs[1], writers)[-1]
        joint = writers.get(window)
        if not _appends(joint) or joint in replacements or (window.count > variable.count and not may_grow):
            continue
        assert joint
        history = _tails(joint.input, writers)
        read = writers.get(history[-1])
        if isinstance(read, ReadVariable) and read.input is variable and private.issuperset(history):
            slide = KeepRows(
                kind=joint.kind,
                inputs=(_as_large_as(window, variable), joint.inputs[1]),
                outputs=joint.outputs,
                origin=joint.origin,
                shift_bytes=joint.inputs[1].bytes,
            )
            replacements |= {read: [], joint: [slide], assign: []}
    if not replacements:
        return graph
    operators = (each for operator in graph.operators for each in replacements.get(operator, [operator]))
    return replace(graph, operators=tuple(operators)).without_dead_code()


def _appends(joint: Operator | None) -> bool:
    """Whether its output is the bytes of its first input, followed by those of a second one."""
    if not isinstance(joint, Concatenation) or len(joint.inputs) != 2 or joint.is_stateful:
        return False
    is_contiguous = set(joint.output.shape[: joint.joined_axis]) <= {1}
    return is_contiguous and all(part.count for part in joint.inputs) and joint.inputs[0] is not joint.inputs[1]


def _tails(tensor: Tensor, writers: Writers) -> list[Tensor]:
    """The tensor, then the one whose last bytes it was sliced or reshaped from, and so on."""
    writer = writers.get(tensor)
    if isinstance(writer, BoxSlice) and writer.moving_bound is None:
        view = writer.views()[0].collapsed()
        is_tail = view.strides in ((), (1,)) and view.offset + tensor.count == writer.input.count
    else:
        is_tail = isinstance(writer, Reshaping)
    return [tensor, *_tails(writer.input, writers)] if writer and is_tail else [tensor]


def _as_large_as(window: Tensor, variable: Tensor) -> Tensor:
    """The variable, grown to the window's size. Its first value goes at the end, and no run reads what is before it."""
    if window.count == variable.count:
        return variable
    data = variable.data
    if data is not None:
        data = np.pad(data.ravel(), (window.count - variable.count, 0), "edge").reshape(window.shape)
    return replace(variable, shape=window.shape, data=data)
