"""IF and WHILE. Their subgraphs are lowered inline, between markers, and so are planned in the same arena."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Self

from mcuplan.ir.arguments import Read
from mcuplan.ir.candidate import Context, Copy, Flow, Lowered, Marker
from mcuplan.ir.graph import Graph, Operator, Shape, Tensor
from mcuplan.ops.lowering import lower_graph
from mcuplan.ops.registry import register, supported_only_if, valid_only_if


def _is_flag(tensor: Tensor) -> bool:
    return tensor.type == "bool" and tensor.count == 1


def _same_types(these: Sequence[Tensor], those: Sequence[Tensor]) -> bool:
    return [tensor.type for tensor in these] == [tensor.type for tensor in those]


def _same_sizes(these: Sequence[Tensor], those: Sequence[Tensor]) -> bool:
    return [tensor.count for tensor in these] == [tensor.count for tensor in those]


def _applied(graph: Graph, arguments: Sequence[Tensor]) -> Graph:
    """The subgraph, reading these tensors in place of its inputs. An input that was folded to a constant stays."""
    pairs = zip(graph.inputs, arguments, strict=True)
    return graph.substituted({parameter: argument for parameter, argument in pairs if not parameter.is_constant})


class ControlFlow(Operator):
    optional_inputs = None
    output_count = None
    variant = "any"

    @property
    def arguments(self) -> tuple[Tensor, ...]:
        """What the subgraphs' inputs receive."""
        return self.inputs

    def is_invariant(self, argument: int) -> bool:
        """Whether the argument at this position has the same value each time that a subgraph runs."""
        return True


@register("IF", types=["any"])
class If(ControlFlow):
    @property
    def arguments(self) -> tuple[Tensor, ...]:
        return self.inputs[1:]

    @valid_only_if
    def has_a_condition_and_two_branches(self) -> bool:
        """The condition is one bool, and both branches give the operator's output types."""
        results_match = [_same_types(branch.outputs, self.outputs) for branch in self.subgraphs]
        return _is_flag(self.input) and results_match == [True, True]

    @supported_only_if
    def branches_agree(self) -> bool:
        """Both branches give outputs of the same sizes."""
        return _same_sizes(self.subgraphs[0].outputs, self.subgraphs[1].outputs)

    def output_shapes(self) -> Sequence[Shape]:
        return [tensor.shape for tensor in self.subgraphs[0].outputs]

    def lower(self, context: Context) -> Iterator[Lowered]:
        openings = Marker(Flow.IF, {"condition": Read(self.input)}), Marker(Flow.ELSE, {})
        for opening, branch in zip(openings, self.subgraphs, strict=True):
            applied = _applied(branch, self.arguments)
            yield opening
            yield from lower_graph(applied, context)
            yield from map(Copy, applied.outputs, self.outputs)
        yield Marker(Flow.END_IF, {})


@register("WHILE", types=["any"])
class While(ControlFlow):
    """The loop keeps its variables in the operator's outputs: they start as the inputs, and each round updates them."""

    def is_invariant(self, argument: int) -> bool:
        body = self.subgraphs[-1]  # This may run before the limits are checked, so it slices and never indexes.
        return body.outputs[argument : argument + 1] == body.inputs[argument : argument + 1]

    def keeping(self, positions: Sequence[int]) -> Self:
        """The loop with only the variables at these positions."""

        def kept(tensors: Sequence[Tensor]) -> tuple[Tensor, ...]:
            return tuple(tensors[position] for position in positions)

        condition, body = (replace(graph, inputs=kept(graph.inputs)) for graph in self.subgraphs)
        subgraphs = condition, replace(body, outputs=kept(body.outputs)).without_dead_code()
        return replace(self, inputs=kept(self.inputs), outputs=kept(self.outputs), subgraphs=subgraphs)

    @valid_only_if
    def has_a_condition_and_a_body(self) -> bool:
        """The condition gives one bool, and the body gives the types that it takes."""
        if len(self.subgraphs) != 2:
            return False
        condition, body = self.subgraphs
        gives_a_flag = [_is_flag(tensor) for tensor in condition.outputs] == [True]
        return gives_a_flag and _same_types(body.outputs, self.inputs) and _same_types(self.outputs, self.inputs)

    @supported_only_if
    def keeps_its_sizes(self) -> bool:
        """No loop variable changes its size from one iteration to the next."""
        return _same_sizes(self.subgraphs[1].outputs, self.inputs)

    def output_shapes(self) -> Sequence[Shape]:
        return [tensor.shape for tensor in self.inputs]

    def lower(self, context: Context) -> Iterator[Lowered]:
        changing = [i for i in range(len(self.inputs)) if not self.is_invariant(i)]
        variables = [self.outputs[i] if i in changing else tensor for i, tensor in enumerate(self.inputs)]
        condition, body = (_applied(graph, variables) for graph in self.subgraphs)
        body = _updated_in_place(body, [variables[i] for i in changing])

        yield from map(Copy, self.inputs, self.outputs)
        yield Marker(Flow.LOOP, {})
        yield from lower_graph(condition, context)
        yield Marker(Flow.BREAK_UNLESS, {"condition": Read(condition.outputs[0])})
        yield from lower_graph(body, context)
        # All variables change at once, as in `a, b = b, a`, so each result is first set aside. The scheduler makes
        # that copy a view, which costs nothing, unless the result is itself one of the variables.
        updates = [(body.outputs[i], variables[i]) for i in changing if body.outputs[i] is not variables[i]]
        aside = [replace(variable, origin=None) for _, variable in updates]
        yield from (Copy(result, held) for (result, _), held in zip(updates, aside, strict=True))
        yield from (Copy(held, variable) for (_, variable), held in zip(updates, aside, strict=True))
        yield Marker(Flow.END_LOOP, {})


def _updated_in_place(body: Graph, variables: Sequence[Tensor]) -> Graph:
    """Let a slice update write straight into its variable, where nothing needs the old value afterwards."""
    readers = body.readers()
    results = dict(zip(body.inputs, body.outputs, strict=True))
    updates = {}
    for variable in variables:
        last = readers.get(variable, [None])[-1]
        if last and last.kind == "DYNAMIC_UPDATE_SLICE" and last.output is results[variable]:
            needed_elsewhere = variable in body.outputs or variable in last.inputs[1:]
            if not needed_elsewhere and body.outputs.count(last.output) == 1:
                updates[last.output] = variable
    return body.substituted(updates)
