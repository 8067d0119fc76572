"""Finds groups of operators that compute one tensor from one other, so that a single operator can replace them."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from mcuplan.ir.graph import Graph, Operator, Tensor

_MOST_OPERATORS = 16


class OperatorGroup(NamedTuple):
    """Its operators read only `source`, constants and each other's results. Others read only the last result."""

    source: Tensor
    operators: tuple[Operator, ...]

    @property
    def output(self) -> Tensor:
        return self.operators[-1].output


def replace_groups(
    graph: Graph, belongs: Callable[[Operator], bool], replacement: Callable[[OperatorGroup], Sequence[Operator]]
) -> Graph:
    """Tries the largest groups first. `replacement` gives no operators for a group that has to stay."""
    members = [each for each in graph.operators if len(each.outputs) == 1 and not each.is_stateful and belongs(each)]
    positions = {operator.output: position for position, operator in enumerate(members)}
    readers: dict[Tensor, Sequence[Operator | None]] = {**graph.readers(), **dict.fromkeys(graph.outputs, (None,))}
    replaced: dict[Operator, Sequence[Operator]] = {}
    for last in reversed(members):
        for group in reversed([] if last in replaced else list(_ending_in(last, members, positions, readers))):
            if operators := replacement(group):
                replaced |= dict.fromkeys(group.operators, ()) | {last: operators}
                break
    return replace(graph, operators=tuple(each for old in graph.operators for each in replaced.get(old, [old])))


def _ending_in(
    last: Operator,
    members: Sequence[Operator],
    positions: Mapping[Tensor, int],
    readers: Mapping[Tensor, Sequence[Operator | None]],
) -> Iterator[OperatorGroup]:
    """The groups of two operators or more, from the smallest up. Each step adds the writer of the latest input."""
    operators, inputs = [last], {tensor for tensor in last.inputs if not tensor.is_constant}
    while inputs and len(operators) < _MOST_OPERATORS:
        latest = max(inputs, key=lambda tensor: positions.get(tensor, -1))
        if latest not in positions or not all(reader in operators for reader in readers[latest]):
            return
        operators.insert(0, members[positions[latest]])
        inputs = inputs - {latest} | {tensor for tensor in operators[0].inputs if not tensor.is_constant}
        if len(inputs) == 1:
            yield OperatorGroup(next(iter(inputs)), tuple(operators))
