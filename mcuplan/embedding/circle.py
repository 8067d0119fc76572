"""ONE's execution plan table, as luci-interpreter reads it: an order and an offset for each node of luci's graph.

A node is known only by its position in a walk of that graph, so the graph is rebuilt here as luci imports it.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
from circle_schema import circle

from mcuplan.errors import UnsupportedModelError
from mcuplan.ir.graph import NUMERIC_TYPES, OMITTED, Model, Operator, Tensor, constant
from mcuplan.memory import Buffer, Problem, Solution

_ALIGNMENT = 16
_HAS_RESULT_NODES = {
    "BIDIRECTIONAL_SEQUENCE_LSTM",
    "CUSTOM",
    "IF",
    "NON_MAX_SUPPRESSION_V4",
    "NON_MAX_SUPPRESSION_V5",
    "SPLIT",
    "SPLIT_V",
    "TOPK_V2",
    "UNIQUE",
    "UNPACK",
    "WHILE",
}
"""luci gives each result of these operators a node of its own, behind the operator's node."""
_FIXED_OPERANDS = {"FULLY_CONNECTED": 3, "RESHAPE": 2, "TRANSPOSE_CONV": 4}
"""How many operands luci gives these operators. If the file leaves out the last one, luci makes up a node for it."""


@dataclass(frozen=True, eq=False)
class _OnertNode:
    tensor: Tensor | None = None
    operands: Sequence[_OnertNode] = field(default=(), repr=False)
    writer: _OnertNode | None = field(default=None, repr=False)
    """The node of the operator, if this node stands for one of its several results."""


class CirclePlan:
    metadata_name = "ONE_execution_plan_table"

    def __init__(self, model: Model) -> None:
        self._sinks = _sinks(model)
        self._nodes = _post_order(self._sinks)
        steps = {node: step for step, node in enumerate(self._nodes)}
        last_reads = {operand: step for node, step in steps.items() for operand in node.operands}
        outputs = {sink.operands[0] for sink in self._sinks}
        self._buffers: dict[_OnertNode, Buffer] = {}
        for node in self._nodes:
            if tensor := node.tensor:
                if tensor.type not in NUMERIC_TYPES:
                    raise UnsupportedModelError(f"tensor {tensor.name!r} is of type {tensor.type}, which has no size")
                # Inputs and constants are copied into the arena at load, and stay for as long as the interpreter.
                lower = steps[node.writer or node] if node.operands else 0
                upper = last_reads[node] + 1 if node.operands and node not in outputs else len(steps)
                self._buffers[node] = Buffer(tensor.name, tensor.bytes, lower, upper, _ALIGNMENT)
        self.problem = Problem(list(self._buffers.values()))

    def words(self, solution: Solution) -> list[int]:
        """The number of nodes, and for each its id, the length 2 of the rest, its turn to run and its offset."""
        offsets = {node: solution.places[buffer].offset for node, buffer in self._buffers.items()}
        offsets |= {sink: offsets[sink.operands[0]] for sink in self._sinks}
        entries = ((step, 2, step, offsets.get(node, 0)) for step, node in enumerate(self._nodes))
        return [len(self._nodes), *(word for entry in entries for word in entry)]


def _sinks(model: Model) -> list[_OnertNode]:
    """One node for each output, through which all others are reached."""
    table = circle.Model.Model.GetRootAs(model.content, 0).Subgraphs(0)
    nodes: dict[Tensor, _OnertNode] = {}

    def node_of(tensor: Tensor) -> _OnertNode:
        return _OnertNode() if tensor is OMITTED else nodes.setdefault(tensor, _OnertNode(tensor))

    for index, operator in enumerate(model.graphs[0].operators):
        operands = [node_of(tensor) for tensor in _operands(operator, table.Operators(index).InputsLength())]
        if operator.kind in _HAS_RESULT_NODES or len(operator.outputs) != 1:
            writer = _OnertNode(None, operands)
            nodes |= {tensor: _OnertNode(tensor, [writer], writer) for tensor in operator.outputs}
        else:
            nodes[operator.output] = _OnertNode(operator.output, operands)
    return [_OnertNode(None, [node_of(tensor)]) for tensor in model.graphs[0].outputs]


def _operands(operator: Operator, count_in_file: int) -> tuple[Tensor, ...]:
    operands = operator.inputs[:count_in_file]
    if _FIXED_OPERANDS.get(operator.kind) != count_in_file + 1:
        return operands
    if operator.kind == "RESHAPE" and operator.outputs:
        return (*operands, constant("new_shape", np.array(operator.output.shape, np.int32)))
    return (*operands, OMITTED)


def _post_order(roots: Sequence[_OnertNode]) -> list[_OnertNode]:
    """The nodes in a depth-first walk that takes the last root first, and operands from first to last."""
    order = []
    seen = set()
    pending = [(root, False) for root in roots]
    while pending:
        node, is_complete = pending.pop()
        if is_complete:
            order.append(node)
        elif node not in seen:
            seen.add(node)
            pending += [(node, True), *((operand, False) for operand in reversed(node.operands))]
    return order
