"""Works out which rows of each tensor are those of the last window, moved, and which must be computed again."""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from mcuplan.integers import ceil_div, round_up
from mcuplan.ir.graph import Graph, Operator, Tensor
from mcuplan.ir.problems import Axis
from mcuplan.ops.concatenation import Concatenation
from mcuplan.ops.convolution import Conv2D, DepthwiseConv2D
from mcuplan.ops.dense import BatchMatMul, FullyConnected
from mcuplan.ops.padding import Pad
from mcuplan.ops.pooling import PoolOperator
from mcuplan.ops.rearrange import Transpose
from mcuplan.ops.reduction import Reducing
from mcuplan.ops.reshape import Reshaping
from mcuplan.ops.softmax import AlongLastAxis
from mcuplan.ops.windows import Windowed
from mcuplan.passes.rewriting import is_plain_elementwise


class Motion(NamedTuple):
    """How a tensor differs from the last window's. All three count elements, and are whole rows.

    Between its head and its tail, element i is the last window's element i + shift.
    """

    shift: int
    head: int
    """The first elements, which depend on the padding before the window."""
    tail: int
    """The last elements, which are new or depended on the padding after the last window."""


class Motions(NamedTuple):
    of: Mapping[Tensor, Motion]
    """The tensors that move with the window. All others are computed in full."""
    depth: int
    """How many of the operators that write them look at several rows, and so need some to be kept."""
    is_out_of_step: bool
    """Whether an operator is left out only because its stride does not divide the hop."""


def time_axis(tensor: Tensor) -> int:
    """The axis of the rows, which is the first that is longer than 1."""
    return next((axis for axis, size in enumerate(tensor.shape) if size > 1), 0)


def row_size(tensor: Tensor) -> int:
    return tensor.count // tensor.rows


def window_row_size(graph: Graph) -> int:
    """The elements in one row of input 0. A flat input has the rows that its first RESHAPE gives it."""
    tensor, readers = graph.inputs[0], graph.readers()
    while row_size(tensor) == 1 and (reader := readers.get(tensor, [None])[0]):
        if not (isinstance(reader, Reshaping) or is_plain_elementwise(reader)) or reader.output.count != tensor.count:
            break
        tensor = reader.output
    return row_size(tensor)


def sliding_axis(operator: Operator) -> Axis | None:
    """How a convolution or a pool slides along the rows of its input, if it does."""
    if isinstance(operator, Windowed) and time_axis(operator.input) in (1, 2):
        return operator.axes()[time_axis(operator.input) - 1]
    return None


def trace_motions(graph: Graph, hop: int, deepest: float = math.inf) -> Motions:
    """Follows the window through the graph, but through no more than `deepest` operators that look at several rows."""
    window, new = graph.inputs[0], hop * window_row_size(graph)
    motions = {window: Motion(new, 0, new)}
    depth, is_out_of_step = 0, False
    for operator in graph.operators:
        varying = [tensor for tensor in operator.inputs if not tensor.is_constant]
        if not (varying and all(tensor in motions for tensor in varying) and _keeps_time(operator, varying)):
            continue
        axis, size = sliding_axis(operator), row_size(operator.output)
        if len(shifts := {motions[tensor].shift // row_size(tensor) for tensor in varying}) > 1:
            continue
        if isinstance(operator, Reshaping):
            shift, head, tail = motions[operator.input]
            is_in_step, motion = shift % size == 0, Motion(shift, round_up(head, size), round_up(tail, size))
        else:
            head = max(motions[tensor].head // row_size(tensor) for tensor in varying)
            tail = max(motions[tensor].tail // row_size(tensor) for tensor in varying)
            axis, shift = axis or Axis(operator.output.rows, operator.output.rows), shifts.pop()
            is_in_step = shift % axis.stride == 0
            motion = Motion(*(rows * size for rows in _through(axis, shift, head, tail)))
        is_deeper = axis is not None and axis.extent > 1
        if motion.head + motion.tail < operator.output.count and depth + is_deeper <= deepest:
            is_out_of_step |= not is_in_step
            if is_in_step:
                motions[operator.output], depth = motion, depth + is_deeper
    return Motions(motions, depth, is_out_of_step)


def _through(axis: Axis, shift: int, head: int, tail: int) -> tuple[int, int, int]:
    """The output's shift, head and tail from the input's, in rows. A row only moves if all that it reads does."""
    shift //= axis.stride
    stop = min((axis.input - tail + axis.padding - axis.extent) // axis.stride + 1, axis.output - shift)
    return shift, ceil_div(head + axis.padding, axis.stride), axis.output - stop


def _keeps_time(operator: Operator, varying: Sequence[Tensor]) -> bool:
    """Whether each row of the output comes from some consecutive rows of the inputs, in the same way for every row."""
    if len(operator.outputs) != 1 or not operator.output.count or operator.output.rows == 1:
        return False
    input, output, axis = operator.input, operator.output, time_axis(varying[0])
    if any(t.quantization and len(t.quantization.scales) > 1 for t in (*varying, output)):
        return False
    if is_plain_elementwise(operator):
        return _broadcasts_within_rows(operator)
    if isinstance(operator, Concatenation):
        return operator.joined_axis > axis and len(varying) == len(operator.inputs)
    if list(varying) != [input]:
        return False
    match operator:
        case Reshaping():
            smaller, larger = sorted(map(row_size, (input, output)))
            return larger % smaller == 0
        case Conv2D() | DepthwiseConv2D() | PoolOperator():
            # A hybrid layer scales by the range of its whole input. A row must also read more than padding.
            sliding = sliding_axis(operator)
            is_in_reach = sliding is None or sliding.padding < sliding.extent
            return operator.variant != "hybrid" and axis == time_axis(output) < 3 and is_in_reach
        case FullyConnected():
            return output.rows == input.rows and row_size(input) % operator.weights.shape[1] == 0
        case BatchMatMul():
            return operator.has_one_filter and axis < len(input.shape) - 1
        case AlongLastAxis():
            return axis < len(input.shape) - 1
        case Reducing():
            return all(reduced > axis for reduced in operator.axes)
        case Pad():
            return not any(map(any, operator.amounts[: axis + 1]))
        case Transpose():
            return operator.axes[time_axis(output)] == axis
    return False


def _broadcasts_within_rows(operator: Operator) -> bool:
    """Whether every operand that varies has the output's rows, and no constant differs from row to row."""
    output = operator.output
    axes = len(output.shape) - time_axis(output)  # Broadcasting lines shapes up at their ends.
    lengths = {tensor: tensor.shape[-axes] if len(tensor.shape) >= axes else 1 for tensor in operator.inputs}
    return all(length == (1 if tensor.is_constant else output.rows) for tensor, length in lengths.items())
