"""Checks each operator, infers its output shapes, and folds what is known at compile time.

These go together because each needs the others: a shape may depend on a folded value, and that value on a shape.
"""

import contextlib
import math
from collections.abc import Sequence
from dataclasses import replace

from mcuplan import limits
from mcuplan.errors import Error, InvalidModelError, UnsupportedModelError, naming
from mcuplan.formats.tflite.custom import built_in
from mcuplan.ir.conditions import conditions_of
from mcuplan.ir.graph import Graph, Operator, Shape, Tensor
from mcuplan.ops.control import ControlFlow
from mcuplan.ops.custom import Custom
from mcuplan.ops.registry import OPERATORS, Limit
from mcuplan.ops.spare_options import unhonoured_option
from mcuplan.passes.support import RefusedOperatorsError


def infer_shapes(graph: Graph) -> Graph:
    """An input's placeholder sizes stand as they are, so a batch of -1 means 1."""
    for tensor in graph.inputs:
        _check_type(tensor)
    return _infer(graph, [replace(tensor, unknown_axes=()) for tensor in graph.inputs])


def _infer(graph: Graph, inputs: list[Tensor]) -> Graph:
    known = dict(zip(graph.inputs, inputs, strict=True))
    operators: list[Operator] = []
    refusals: dict[tuple[str, str], str] = {}
    refused: list[Operator] = []
    for declared in graph.operators:
        try:
            operator = _with_subgraphs_inferred(declared.substituted(known))
            with naming(operator):
                outputs = _outputs_of(operator)
        except UnsupportedModelError as error:
            # Carry on with the declared shapes, so as to report every refusal at once.
            refusals.setdefault((declared.kind, str(error).partition(": ")[2]), str(error))
            refused.append(declared)
            continue
        except InvalidModelError:
            if refusals:
                break  # It may only follow from a refused operator.
            raise
        known.update(zip(declared.outputs, outputs, strict=True))
        if not outputs or not outputs[0].is_constant:
            operators.append(replace(operator, outputs=outputs))
    if refusals:
        raise RefusedOperatorsError(*refusals.values(), operators=refused)
    for tensor in graph.outputs:
        _check_type(tensor)
    return Graph(tuple(inputs), tuple(known.get(tensor, tensor) for tensor in graph.outputs), tuple(operators))


def _with_subgraphs_inferred(operator: Operator) -> Operator:
    if not isinstance(operator, ControlFlow):
        return operator

    def inferred(graph: Graph) -> Graph:
        if [tensor.type for tensor in graph.inputs] != [tensor.type for tensor in operator.arguments]:
            raise InvalidModelError(f"{operator}: its operands do not match the inputs of its subgraph")
        inputs = [
            replace(own, shape=given.shape, unknown_axes=(), data=given.data if is_fixed else None, variable=False)
            for i, (own, given) in enumerate(zip(graph.inputs, operator.arguments, strict=True))
            for is_fixed in [given.is_constant and operator.is_invariant(i)]
        ]
        return _infer(graph, inputs)

    return operator.with_subgraphs(inferred)


def _outputs_of(operator: Operator) -> tuple[Tensor, ...]:
    _check(operator)
    shapes = [tuple(map(int, shape)) for shape in _output_shapes(operator)]
    if len(shapes) != len(operator.outputs):
        raise InvalidModelError(f"it has {len(operator.outputs)} outputs, and should have {len(shapes)}")
    outputs = tuple(map(_shaped, operator.outputs, shapes))
    return tuple(replace(operator, outputs=outputs).folded().values()) or outputs


def _output_shapes(operator: Operator) -> Sequence[Shape]:
    """A user's function that replaces a built-in operator gets that operator's shapes, if the file leaves them open."""
    if isinstance(operator, Custom) and operator.open_outputs:
        with contextlib.suppress(Error):  # The function may exist because the built-in operator refuses this case.
            if replaced := built_in(operator):
                _check(replaced)
                return replaced.output_shapes()
    return operator.output_shapes()


def _check(operator: Operator) -> None:
    for tensor in (*operator.inputs, *operator.outputs):
        _check_type(tensor)
    definition = OPERATORS.get(operator.kind)
    if definition and operator.variant not in definition.types:
        raise UnsupportedModelError(f"{operator.variant} is not supported, only {', '.join(definition.types)}")
    for limit in conditions_of(type(operator), Limit):
        if not limit.holds(operator):
            verdict = "invalid" if limit.error is InvalidModelError else "not supported"
            raise limit.error(f"{verdict}, as it breaks this rule: {limit.sentence}")
    # The options of a custom operator have no schema, so a runtime ignores those that it does not know, and so do we.
    if not (definition and definition.is_custom) and (problem := unhonoured_option(operator)):
        raise UnsupportedModelError(problem)


def _check_type(tensor: Tensor) -> None:
    if not tensor.is_numeric:
        raise UnsupportedModelError(f"tensor {tensor.name!r} has the unsupported type {tensor.type}")


def _shaped(declared: Tensor, shape: Shape) -> Tensor:
    if min(shape, default=0) < 0 or not _agrees(declared, shape):
        raise InvalidModelError(
            f"its output {declared.name!r} is declared as {list(declared.shape)}, but its inputs give {list(shape)}"
        )
    limits.require(f"the rank of {declared.name!r}", len(shape), limits.RANK)
    size = math.prod(filter(None, shape)) * declared.dtype.itemsize
    limits.require(f"the size in bytes of {declared.name!r}", size, limits.TENSOR_BYTES)
    return replace(declared, shape=shape, unknown_axes=(), unknown_rank=False)


def _agrees(declared: Tensor, shape: Shape) -> bool:
    # Converters write no shape where they do not know the rank, and may give a single value any rank.
    if not declared.shape or declared.count == math.prod(shape) == 1:
        return True
    sizes = enumerate(zip(declared.shape, shape, strict=False))
    return len(shape) == len(declared.shape) and all(a == b or axis in declared.unknown_axes for axis, (a, b) in sizes)
