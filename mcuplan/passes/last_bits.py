"""Finds the float operators whose last bit matters.

A float sum that is added up in another order differs only in its last bits. But if it is then quantised, and lies near
the middle between two steps, that makes the integer differ by one. So these operators must round as the reference does.
"""

from collections import defaultdict
from dataclasses import replace

from mcuplan.ir.graph import Graph, Operator, Tensor
from mcuplan.ops.variables import AssignVariable

_ROUNDING_KINDS = ("QUANTIZE", "FLOOR", "CEIL", "ROUND", "SIGN", "FLOOR_DIV", "FLOOR_MOD")


def mark_last_bits(graph: Graph) -> Graph:
    """Sets `keeps_last_bit` on every operator whose floats lead to one that rounds them to steps."""
    writers: dict[Tensor, list[Operator]] = defaultdict(list)
    for operator in graph.operators:
        for tensor in _written(operator):
            writers[tensor].append(operator)
    pending = [operator for operator in graph.operators if any(map(_rounds_to_steps, operator.walk()))]
    found = set(pending)
    while pending:
        operands = (tensor for each in pending.pop().walk() for tensor in each.inputs)
        earlier = {writer for tensor in filter(_has_floats, operands) for writer in writers[tensor]} - found
        found |= earlier
        pending += earlier
    return graph.with_each(lambda each: _marked(each) if each in found else each)


def _rounds_to_steps(operator: Operator) -> bool:
    """Comparisons and ARG_MAX are left out, since only a near tie can change their results."""
    is_truncation = operator.kind == "CAST" and operator.output.dtype.kind in "iu"
    return (is_truncation or operator.kind in _ROUNDING_KINDS) and operator.input.type == "float32"


def _has_floats(tensor: Tensor) -> bool:
    return tensor.type in ("float32", "complex64")


def _written(operator: Operator) -> list[Tensor]:
    return [*operator.outputs, *(each.input for each in operator.walk() if isinstance(each, AssignVariable))]


def _marked(operator: Operator) -> Operator:
    """In a branch or a loop, every float operator is marked."""
    nested = operator.with_subgraphs(lambda graph: graph.with_each(_marked))
    return replace(nested, keeps_last_bit=any(map(_has_floats, operator.outputs)))
