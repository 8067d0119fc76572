"""Gives a CIRCULAR_BUFFER its stride. TFLM ends a run there unless the stride is complete, so here the operators
after it go into an IF, and the outputs that they compute are held in the state between one result and the next."""

from collections.abc import Sequence
from dataclasses import replace

from mcuplan.errors import UnsupportedModelError
from mcuplan.ir.graph import Graph, Operator, Tensor
from mcuplan.ops.circular_buffer import CircularBuffer, IsDue
from mcuplan.ops.control import If
from mcuplan.ops.variables import AssignVariable, ReadVariable


class HeldOutput(ReadVariable):
    period: int
    """The output is new on every run whose number, counted from 1, is a multiple of this."""


def skip_until_due(graph: Graph) -> Graph:
    for operator in graph.walk():
        if _stride(operator) > 1 and operator not in graph.operators:
            raise UnsupportedModelError(f"{operator}: a stride above 1 is only supported in the outermost graph")
    operators: list[Operator] = []
    held: dict[Tensor, Operator] = {}
    period = 1
    for operator in graph.operators:
        operators.append(operator)
        for tensor in operator.outputs:
            if period > 1 and tensor in graph.outputs and not tensor.variable:
                variable = replace(tensor, name=f"last {tensor.name}", variable=True, origin=None)
                operators.append(AssignVariable(kind="ASSIGN_VARIABLE", inputs=(variable, tensor), outputs=()))
                copy = (replace(tensor),)
                held[tensor] = HeldOutput(kind="READ_VARIABLE", inputs=(variable,), outputs=copy, period=period)
        period *= _stride(operator)
    outputs = tuple(held[tensor].output if tensor in held else tensor for tensor in graph.outputs)
    return replace(graph, outputs=outputs, operators=(*_nested(operators), *held.values()))


def _stride(operator: Operator) -> int:
    return operator.stride if isinstance(operator, CircularBuffer) else 1


def _nested(operators: Sequence[Operator]) -> Sequence[Operator]:
    """Puts all that follows the first strided buffer into an IF, and does the same again inside that."""
    for position, operator in enumerate(operators[:-1]):
        if _stride(operator) > 1:
            return [*operators[: position + 1], *_only_when_due(operator, _nested(operators[position + 1 :]))]
    return operators


def _only_when_due(buffer: Operator, rest: Sequence[Operator]) -> list[Operator]:
    due = Tensor(f"whether {buffer} is due", "bool", ())
    written = {tensor for operator in rest for tensor in operator.outputs}
    read = dict.fromkeys(tensor for operator in rest for tensor in operator.inputs)
    arguments = tuple(tensor for tensor in read if tensor not in written and not tensor.is_constant)
    branches = Graph(arguments, (), tuple(rest)), Graph(arguments, (), ())
    return [
        IsDue(kind=buffer.kind, inputs=(), outputs=(due,), stride=_stride(buffer)),
        If(kind="IF", inputs=(due, *arguments), outputs=(), subgraphs=branches),
    ]
