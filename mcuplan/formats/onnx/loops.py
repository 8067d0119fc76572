"""Builds WHILE and IF operators. ONNX's subgraphs see the values around them, while ours get everything as inputs."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from mcuplan.formats.onnx.builder import Builder
from mcuplan.formats.onnx.constants import int32
from mcuplan.formats.onnx.registry import refuse
from mcuplan.ir.graph import Graph, Tensor
from mcuplan.ops.control import While

Results = tuple[list[Tensor], list[Tensor]]
Step = Callable[[Tensor, list[Tensor]], Results]
"""From the int32 number of a step and the state, to the next state and the items to keep from this step."""


def repeat(b: Builder, count: int, state: Sequence[Tensor], step: Step, backwards: bool = False) -> Results:
    """The final state, and each kind of item stacked along a new first axis in the order of the steps' numbers."""
    refuse(not 0 < count < 2**31, f"a loop of {count:,} steps")
    if count == 1:
        final, items = step(int32(0), list(state))
        return final, [b.stack([item], 0) for item in items]
    with b.nested() as operators:
        counter, before = b.tensor("int32", ()), _like(b, state)
        after, items = step(counter, list(before))
        refuse(_forms(after) != _forms(before), "a loop whose variables change their shapes")
        stacks = [b.tensor(item.type, (count, item.count), item.quantization) for item in items]
        start = b.emit("PACK", [counter, int32(0)], [2])
        updated = [
            b.move("DYNAMIC_UPDATE_SLICE", stack, [b.reshape(item, (1, item.count)), start], stack.shape)
            for stack, item in zip(stacks, items, strict=True)
        ]
        results = [b.apply("ADD", counter, -1 if backwards else 1), *map(b.stored, after), *updated]
    body = Graph((counter, *before, *stacks), tuple(results), tuple(operators)).without_dead_code()
    outer = _read_from_outside(body)
    body = _taking(b, replace(body, outputs=(*body.outputs, *outer)), outer)
    with b.nested() as operators:
        variables = _like(b, body.inputs)
        goes_on = b.apply("GREATER", variables[0], -1) if backwards else b.apply("LESS", variables[0], count)
    condition = Graph(tuple(variables), (goes_on,), tuple(operators))

    first, last = (count - 1, 0) if backwards else (0, count - 1)
    inputs = [int32(first), *state, *(b.zeros(stack.type, stack.shape) for stack in stacks), *outer]
    outputs = _like(b, body.inputs)
    b.add("WHILE", inputs, outputs, subgraphs=(condition, body))
    final, filled = outputs[1 : 1 + len(state)], outputs[1 + len(state) :][: len(items)]
    for stack, item in zip(filled, items, strict=True):
        if item in after:
            b.last_steps[stack] = last, final[after.index(item)]
    return final, [b.reshape(stack, (count, *item.shape)) for stack, item in zip(filled, items, strict=True)]


def choose(b: Builder, condition: Tensor, *branches: Callable[[], list[Tensor]]) -> list[Tensor]:
    """The results of the first branch if the condition holds at run time, and otherwise those of the second."""
    graphs = []
    for branch in branches:
        with b.nested() as operators:
            results = [b.relabel(result, None) for result in branch()]
        graphs.append(Graph((), tuple(results), tuple(operators)).without_dead_code())
    refuse(_forms(graphs[0].outputs) != _forms(graphs[1].outputs), "a choice at run time between different shapes")
    outer = list(dict.fromkeys(tensor for graph in graphs for tensor in _read_from_outside(graph)))
    outputs = _like(b, graphs[0].outputs)
    b.add("IF", [condition, *outer], outputs, subgraphs=tuple(_taking(b, graph, outer) for graph in graphs))
    return outputs


def without_unread_variables(graph: Graph) -> Graph:
    """Drops dead code, and what a loop computes for nobody, such as all states where only the last is read."""
    needed, kept = set(graph.outputs), []
    for operator in reversed(graph.operators):
        if not needed.isdisjoint(operator.outputs):
            kept.append(_trimmed(operator, needed) if isinstance(operator, While) else operator)
            needed.update(kept[-1].inputs)
    return replace(graph, operators=tuple(reversed(kept)))


def _trimmed(loop: While, needed: set[Tensor]) -> While:
    """Keeps the counter, which is variable 0, the variables that are needed, and those that they are computed from."""
    wanted = [i for i, tensor in enumerate(loop.outputs) if i == 0 or tensor in needed]
    while True:
        body = loop.keeping(wanted).subgraphs[1]
        read = {*body.inputs, *body.readers(), *body.outputs}
        wanted, kept = [i for i, tensor in enumerate(loop.subgraphs[1].inputs) if tensor in read], wanted
        if wanted == kept:
            return loop.keeping(kept)


def _like(b: Builder, tensors: Sequence[Tensor]) -> list[Tensor]:
    return [b.tensor(tensor.type, tensor.shape, tensor.quantization) for tensor in tensors]


def _forms(tensors: Sequence[Tensor]) -> list[object]:
    return [(tensor.type, tensor.shape, tensor.quantization) for tensor in tensors]


def _read_from_outside(graph: Graph) -> list[Tensor]:
    own = {*graph.inputs, *graph.writers()}
    return [each for each in dict.fromkeys([*graph.readers(), *graph.outputs]) if not (each in own or each.is_constant)]


def _taking(b: Builder, graph: Graph, outer: Sequence[Tensor]) -> Graph:
    """The graph with one more input for each of these tensors of the graph around it."""
    return replace(graph, inputs=(*graph.inputs, *outer)).substituted(dict(zip(outer, _like(b, outer), strict=True)))
