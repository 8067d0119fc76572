"""Replaces TensorFlow's lists of tensors, which a Keras LSTM or GRU with an open batch uses, by plain tensors.

Once the batch is chosen, each list has a fixed length and items of a fixed shape, so it is a tensor with one more axis.
This runs before shapes are inferred. It therefore states shapes as operators, which inference then folds.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np

from mcuplan.errors import InvalidModelError, UnsupportedModelError, naming
from mcuplan.ir.graph import Graph, Operator, Tensor, constant, everywhere
from mcuplan.ops.control import ControlFlow, While
from mcuplan.ops.custom import TENSOR_LIST_PREFIX, Custom
from mcuplan.ops.registry import OPERATORS
from mcuplan.passes.loop_updates import StoreStep
from mcuplan.passes.rewriting import connected, identity_of, integer_operand

_OPERANDS = {
    "Reserve": "ii:l",
    "FromTensor": "ei:l",
    "SetItem": "lie:l",
    "GetItem": "lii:e",
    "Stack": "li:e",
    "Length": "l:i",
}
"""The inputs and the output of each operator: a list, a tensor with the type of its elements, or integers."""


def replace_tensor_lists(graph: Graph, batch: int) -> Graph:
    """`batch` takes the place of the open size in the shape of a list's items."""
    if not any(map(_action, graph.walk())):
        return graph
    plain = _plain_tensors(graph)

    def rewritten(graph: Graph) -> Graph:
        graph, operators = graph.substituted(plain), []
        for operator in graph.operators:
            with naming(operator):
                operators += _ListSteps(operator).replacement(batch) if _action(operator) else [operator]
        return replace(graph, operators=tuple(operators))

    return everywhere(rewritten, graph)


def _action(operator: Operator) -> str | None:
    name = operator.name if isinstance(operator, Custom) else None
    return next((action for action in _OPERANDS if name == TENSOR_LIST_PREFIX + action), None)


def _plain_tensors(graph: Graph) -> Mapping[Tensor, Tensor]:
    """A tensor of unknown shape for each list. The file has the type only on the elements that go in or come out."""
    plain = {}
    for tensors in connected(link for operator in graph.walk() for link in _same_elements(operator)):
        element = next((tensor for tensor in tensors if tensor.is_numeric), None)
        for tensor in tensors:
            if element and tensor.type == "variant":
                plain[tensor] = Tensor(tensor.name, element.type, (), element.quantization, unknown_rank=True)
    return plain


def _same_elements(operator: Operator) -> Iterator[Sequence[Tensor]]:
    """Groups of lists and tensors whose elements have one type."""
    if action := _action(operator):
        roles, operands = _OPERANDS[action].replace(":", ""), (*operator.inputs, *operator.outputs)
        if len(operator.outputs) != 1 or [t.type == "variant" for t in operands] != [role == "l" for role in roles]:
            raise InvalidModelError(f"{operator}: these are not the operands of a {TENSOR_LIST_PREFIX}{action}")
        yield [tensor for tensor, role in zip(operands, roles, strict=True) if role != "i"]
    elif isinstance(operator, ControlFlow):
        results = operator.subgraphs[-1:] if isinstance(operator, While) else operator.subgraphs
        for graph in operator.subgraphs:
            yield from zip(operator.arguments, graph.inputs, strict=False)
        for graph in results:
            yield from zip(operator.outputs, graph.outputs, strict=False)
        if isinstance(operator, While):
            yield from zip(operator.inputs, operator.outputs, strict=False)


class _ListSteps:
    """Collects the operators that replace one operator on lists."""

    def __init__(self, operator: Operator) -> None:
        self._replaced = operator
        self._operators: list[Operator] = []

    def replacement(self, batch: int) -> list[Operator]:
        add, (first, *others), output = self._add, self._replaced.inputs, self._replaced.output
        match _action(self._replaced):
            case "Reserve":
                if not first.shape:
                    raise UnsupportedModelError("it reserves a list without saying what shape its items have")
                is_open = add("LESS", first, integer_operand(0), type="bool")
                sizes = add("SELECT_V2", is_open, integer_operand(batch), first, type="int32")
                zero = constant("zero", np.zeros((), output.dtype if output.is_numeric else np.float32))
                add("FILL", add("CONCATENATION", self._as_vector(others[0]), sizes), zero)
            case "SetItem":
                index, item = others
                start = add("CONCATENATION", self._as_vector(index), add("ZEROS_LIKE", self._shape(item)))
                inputs = first, add("EXPAND_DIMS", item, integer_operand(0)), start
                self._operators.append(StoreStep(kind="DYNAMIC_UPDATE_SLICE", inputs=inputs, outputs=()))
            case "GetItem":
                add("GATHER", first, others[0])
            case "Length":
                add("GATHER", self._shape(first), integer_operand(0))
            case _:
                add("RESHAPE", first, self._shape(first))
        operators = *self._operators[:-1], replace(self._operators[-1], outputs=(output,))
        return [replace(operator, **identity_of(self._replaced)) for operator in operators]

    def _add(self, kind: str, *inputs: Tensor, type: str | None = None) -> Tensor:
        result = Tensor(f"{self._replaced.output.name} {kind.lower()}", type or inputs[0].type, (), unknown_rank=True)
        self._operators.append(OPERATORS[kind].cls(kind=kind, inputs=inputs, outputs=(result,)))
        return result

    def _as_vector(self, number: Tensor) -> Tensor:
        return self._add("RESHAPE", number, integer_operand([1]))

    def _shape(self, tensor: Tensor) -> Tensor:
        return self._add("SHAPE", tensor, type="int32")
