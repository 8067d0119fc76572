"""Replaces TensorFlow's lists of tensors, which a Keras LSTM or GRU with an open batch uses, by plain tensors.

Once the batch is chosen, each list has a fixed length and items of a fixed shape, so it is a tensor with one more axis.
This runs before shapes are inferred. It therefore states shapes as operators, which inference then folds.
"""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from mcuplan.errors import InvalidModelError, UnsupportedModelError, naming
from mcuplan.ir.graph import Graph, Operator, Tensor, constant, everywhere
from mcuplan.ops.composer import Composer, Operand
from mcuplan.ops.control import ControlFlow, While
from mcuplan.ops.custom import TENSOR_LIST_PREFIX, Custom
from mcuplan.passes.loop_updates import StoreStep
from mcuplan.passes.rewriting import connected, identity_of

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

    def replacement(operator: Operator) -> list[Operator]:
        with naming(operator):
            return _replacement(operator, batch) if _action(operator) else []

    return everywhere(lambda each: each.substituted(plain).rewritten(replacement), graph)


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


def _replacement(operator: Operator, batch: int) -> list[Operator]:
    new, (first, *others), output = Composer(operator), operator.inputs, operator.output

    def add(kind: str, first: Tensor, *operands: Operand, type: str | None = None) -> Tensor:
        result = Tensor(f"{output.name} {kind.lower()}", type or first.type, (), unknown_rank=True)
        return new.add(kind, first, *operands, into=result)

    def shape_of(tensor: Tensor) -> Tensor:
        return add("SHAPE", tensor, type="int32")

    match _action(operator):
        case "Reserve":
            if not first.shape:
                raise UnsupportedModelError("it reserves a list without saying what shape its items have")
            sizes = add("SELECT_V2", add("LESS", first, 0, type="bool"), batch, first, type="int32")
            zero = constant("zero", np.zeros((), output.dtype if output.is_numeric else np.float32))
            add("FILL", add("CONCATENATION", add("RESHAPE", others[0], [1]), sizes), zero)
        case "SetItem":
            index, item = others
            start = add("CONCATENATION", add("RESHAPE", index, [1]), add("ZEROS_LIKE", shape_of(item)))
            inputs = first, add("EXPAND_DIMS", item, 0), start
            new.operators.append(
                StoreStep(kind="DYNAMIC_UPDATE_SLICE", inputs=inputs, outputs=(), **identity_of(operator))
            )
        case "GetItem":
            add("GATHER", first, others[0])
        case "Length":
            add("GATHER", shape_of(first), 0)
        case _:
            add("RESHAPE", first, shape_of(first))
    return new.finished()
