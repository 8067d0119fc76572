"""Works out which rows of each tensor are those of the last window, moved, and which must be computed again."""

import math
from collections.abc import Mapping
from dataclasses import replace
from fractions import Fraction
from typing import NamedTuple

from mcuplan.integers import ceil_div
from mcuplan.ir.graph import Graph, Operator, Tensor
from mcuplan.ir.problems import Axis
from mcuplan.ops.reshape import Reshaping
from mcuplan.passes.hopping.forms import moving_form
from mcuplan.passes.hopping.sliding import row_size, slide_of, varying_inputs
from mcuplan.passes.rewriting import is_plain_elementwise


class Motion(NamedTuple):
    """How a tensor differs from the last window's. All three count elements, so that a reshape changes nothing.

    Between its head and its tail, element i is the last window's element i + shift.
    """

    shift: int
    head: int
    """The first elements, which depend on the padding before the window."""
    tail: int
    """The last elements, which are new or depended on the padding after the last window."""


class Motions(NamedTuple):
    graph: Graph
    """With the `moving_form` of each operator whose inputs move."""
    of: Mapping[Tensor, Motion]
    """The tensors that move with the window. All others are computed in full."""
    slides: Mapping[Operator, Axis]
    """For the operators that slide along the rows of such tensors, whether or not their own output moves."""
    depth: int
    """How many of the operators that move read a row more than once, and so need some to be kept."""
    period: int
    """The strides of the operators that move, or that only their stride holds back, divide any multiple of so many
    new elements."""


def window_row_size(graph: Graph) -> int:
    """The elements in one row of input 0. A flat input has the rows that its first RESHAPE gives it."""
    tensor, readers = graph.inputs[0], graph.readers()
    while row_size(tensor) == 1 and (reader := readers.get(tensor, [None])[0]):
        if not (isinstance(reader, Reshaping) or is_plain_elementwise(reader)) or reader.output.count != tensor.count:
            break
        tensor = reader.output
    return row_size(tensor)


def trace_motions(graph: Graph, new: int, deepest: float = math.inf) -> Motions:
    """Follows a window that gets so many `new` elements through the graph, but to no greater depth than `deepest`."""
    motions, slides = {graph.inputs[0]: Motion(new, 0, new)}, {}
    depth, period = 0, 1
    operators: list[Operator] = []

    def moves(operator: Operator) -> bool:
        return all(tensor in motions for tensor in varying_inputs(operator))

    for operator in (each for old in graph.operators for each in (moving_form(old) if moves(old) else [old])):
        operators.append(operator)
        if not (moves(operator) and (varying := varying_inputs(operator))):
            continue
        if isinstance(operator, Reshaping) and varying == [operator.input]:
            motions[operator.output] = motions[operator.input]
        if not (slide := slide_of(operator)):
            continue
        slides[operator] = slide
        shifts, heads, tails = zip(*([ceil_div(n, row_size(t)) for n in motions[t]] for t in varying), strict=True)
        shift, head, tail = _through(slide, max(shifts), max(heads), max(tails))
        is_deeper = slide.extent > slide.stride
        if len(set(shifts)) > 1 or head + tail >= slide.output or depth + is_deeper > deepest:
            continue
        # For each new element of the window, the operator goes on by these fractions of its stride.
        strides = (Fraction(motions[tensor].shift, new * slide.stride * row_size(tensor)) for tensor in varying)
        own_period = math.lcm(*(each.denominator for each in strides))
        period = math.lcm(period, own_period)
        if new % own_period == 0:
            motions[operator.output] = Motion(*(rows * row_size(operator.output) for rows in (shift, head, tail)))
            depth += is_deeper
    return Motions(replace(graph, operators=tuple(operators)), motions, slides, depth, period)


def _through(slide: Axis, shift: int, head: int, tail: int) -> tuple[int, int, int]:
    """The output's shift, head and tail from the input's, in rows. A row only moves if all that it reads does."""
    shift = ceil_div(shift, slide.stride)
    stop = min((slide.input - tail + slide.padding - slide.extent) // slide.stride + 1, slide.output - shift)
    return shift, max(0, ceil_div(head + slide.padding, slide.stride)), slide.output - stop
