"""Replaces resource handles with variable tensors, and runs CALL_ONCE at compile time to find their first values."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from mcuplan.errors import InvalidModelError, UnsupportedModelError
from mcuplan.ir.graph import Graph, Operator, Tensor
from mcuplan.ops.control import ControlFlow, While
from mcuplan.ops.variables import AssignVariable, CallOnce, ReadVariable, VariableHandle
from mcuplan.passes.shapes import infer_shapes

Key = tuple[str, str]
"""The container and the shared name of a VAR_HANDLE."""
Variables = dict[Key, Tensor]


def initialised_variables(graphs: Sequence[Graph]) -> Variables:
    """The variables to which a CALL_ONCE in any of these graphs gives a first value."""
    calls = (operator for graph in graphs for operator in graph.operators if isinstance(operator, CallOnce))
    return {key: variable for call in calls for key, variable in _first_values(call).items()}


def resolve_variables(graph: Graph, variables: Variables) -> Graph:
    """Adds those that are new to `variables`, so that several graphs can share them."""
    kept = tuple(operator for operator in graph.operators if not isinstance(operator, CallOnce))
    return _resolved(replace(graph, operators=kept), {}, variables)


def _first_values(call: CallOnce) -> Variables:
    if len(call.subgraphs) != 1 or call.subgraphs[0].inputs:
        raise InvalidModelError(f"{call}: it needs a subgraph without inputs")
    variables: Variables = {}
    values = {}
    for operator in infer_shapes(_resolved(call.subgraphs[0], {}, variables)).without_dead_code().operators:
        if not (isinstance(operator, AssignVariable) and operator.inputs[1].is_constant):
            raise UnsupportedModelError(f"{call}: its subgraph may only assign constants, but has {operator}")
        values[operator.input] = operator.inputs[1].value.reshape(operator.input.shape)
    return {key: replace(variable, data=values.get(variable)) for key, variable in variables.items()}


def _resolved(graph: Graph, outer: Mapping[Tensor, Key], variables: Variables) -> Graph:
    handles = dict(outer)
    operators: list[Operator] = []
    for operator in graph.operators:
        match operator:
            case VariableHandle():
                handles[operator.output] = operator.container, operator.shared_name
            case CallOnce():
                raise UnsupportedModelError(f"{operator}: it is only supported in the outermost graph")
            case ReadVariable() | AssignVariable():
                if operator.input not in handles:
                    raise UnsupportedModelError(f"{operator}: its variable does not come from a VAR_HANDLE")
                key, like = handles[operator.input], (*operator.inputs, *operator.outputs)[1]
                fresh = Tensor(key[1], like.type, like.shape, like.quantization, variable=True)
                operators.append(operator.substituted({operator.input: variables.setdefault(key, fresh)}))
            case ControlFlow():
                operators.append(_without_handles(operator, handles, variables))
            case _:
                operators.append(operator)
    for tensor in (*graph.outputs, *(tensor for operator in operators for tensor in operator.inputs)):
        if tensor in handles:
            raise InvalidModelError(f"tensor {tensor.name!r} is the handle of a variable, but is used as a value")
    return replace(graph, operators=tuple(operators))


def _without_handles(operator: ControlFlow, handles: dict[Tensor, Key], variables: Variables) -> Operator:
    """Handles are known at compile time, so they need not be passed to subgraphs."""
    passed = {
        i: handles[tensor]
        for i, tensor in enumerate(operator.arguments)
        if tensor in handles and operator.is_invariant(i)
    }

    def by_position(tensors: Sequence[Tensor]) -> dict[Tensor, Key]:
        return {tensor: passed[i] for i, tensor in enumerate(tensors) if i in passed}

    def resolved(graph: Graph) -> Graph:
        inner = by_position(graph.inputs)
        inputs, outputs = (tuple(t for t in side if t not in inner) for side in (graph.inputs, graph.outputs))
        return _resolved(Graph(inputs, outputs, graph.operators), inner, variables)

    if isinstance(operator, While):
        handles |= by_position(operator.outputs)
    inputs, outputs = (tuple(t for t in side if t not in handles) for side in (operator.inputs, operator.outputs))
    if len(inputs) < operator.required_inputs:
        raise InvalidModelError(f"{operator}: it has no inputs but variables")
    return replace(operator.with_subgraphs(resolved), inputs=inputs, outputs=outputs)
