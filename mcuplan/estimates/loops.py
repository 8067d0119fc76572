"""How often the body of a WHILE runs, where that does not depend on the data."""

import functools
from collections.abc import Mapping

from mcuplan.ir.graph import Graph, Operator, Tensor

_MOST_ROUNDS = 2_000
"""Following a loop takes time, so a longer one counts as unknown."""


@functools.lru_cache(maxsize=16)
def rounds_of(loop: Operator) -> int | None:
    """Follows the variables that the condition depends on, such as a counter, for as long as they are known."""
    condition, body = loop.subgraphs
    variables = {position: tensor for position, tensor in enumerate(loop.inputs) if tensor.is_constant}
    for rounds in range(_MOST_ROUNDS + 1):
        goes_on = _known(condition.outputs[0], condition, variables)
        if goes_on is None or not goes_on.value.all():
            return None if goes_on is None else rounds
        results = {position: _known(body.outputs[position], body, variables) for position in variables}
        variables = {position: tensor for position, tensor in results.items() if tensor is not None}
    return None


def _known(wanted: Tensor, graph: Graph, variables: Mapping[int, Tensor]) -> Tensor | None:
    """The tensor as a constant, if it follows from the graph's inputs at these positions."""
    known = {graph.inputs[position]: tensor for position, tensor in variables.items()}
    for operator in graph.operators:
        if wanted in known or wanted.is_constant:
            break
        if all(each in known or each.is_constant for each in operator.inputs):
            known |= operator.substituted(known).folded()
    return wanted if wanted.is_constant else known.get(wanted)
