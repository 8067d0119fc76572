"""Decides which tensors need more than 8 bits."""

import heapq
import itertools
from collections.abc import Iterable, Sequence

from mcuplan.ir.graph import Graph, Operator, Tensor
from mcuplan.ops.control import While
from mcuplan.ops.lstm import Lstm
from mcuplan.ops.variables import AssignVariable, ReadVariable
from mcuplan.quantization.precision import Family
from mcuplan.quantization.rules import FLOAT, keeps_grid
from mcuplan.quantization.simulation import Hooks
from mcuplan.quantization.yardstick import Yardstick

_BEARABLE = {8: 10**-2.4, 16: 10**-1.7}
"""The noise that all tensors of a width may cause together: 24 and 17 dB below the signal. Float is so slow without an
FPU that it is only for what 16 bits would ruin."""
_ONCE_WIDENED = {8: 10**-2.8, 16: _BEARABLE[16]}
"""A model that pays for 16 bits at all should not stop at the very edge of what is bearable."""
_MOST_TIES = 0.012
"""A few extreme scores can make the steps so coarse that close classes tie, although the noise is small."""
_MOST_RUNS = 80


def needed_widths(
    graph: Graph, families: Sequence[Family], yardstick: Yardstick, feedback: Sequence[tuple[int, int]], least: int
) -> dict[Family, int]:
    recurrent = _recurrent_tensors(graph, feedback)
    widths = {family: least if recurrent.isdisjoint(family.tensors) else 16 for family in families}
    for family in families:
        if (grid := family.grid(8)) and any(yardstick.ties(t, grid.scale) > _MOST_TIES for t in family.tensors):
            widths[family] = 16
    for bits, wider in (8, 16), (16, FLOAT):
        suspects = [family for family in families if widths[family] == bits and family.span]
        widths |= dict.fromkeys(_culprits(suspects, bits, yardstick), wider)
    return widths


def _culprits(families: Sequence[Family], bits: int, yardstick: Yardstick) -> list[Family]:
    """The few families without which the others' noise is bearable. Halving the noisiest set saves runs."""
    runs = itertools.count(1)
    sets: list[tuple[float, int, Sequence[Family]]] = []

    def measure(some: Sequence[Family]) -> None:
        grids = {tensor: grid for family in some for grid in [family.grid(bits)] for tensor in family.tensors}
        heapq.heappush(sets, (-yardstick.loss(Hooks(lambda _, tensor: grids.get(tensor))), next(runs), some))

    if families:
        measure(families)
    found: list[Family] = []
    while -sum(loss for loss, _, _ in sets) > (_ONCE_WIDENED if found else _BEARABLE)[bits]:
        is_out_of_runs = max(run for _, run, _ in sets) >= _MOST_RUNS
        _, _, worst = heapq.heappop(sets)
        if len(worst) == 1 or is_out_of_runs:
            found += worst
        else:
            measure(worst[: len(worst) // 2])
            measure(worst[len(worst) // 2 :])
    return found


def _recurrent_tensors(graph: Graph, feedback: Sequence[tuple[int, int]]) -> set[Tensor]:
    """The tensors whose errors pile up: all that a loop computes, and all on a circle through the state.

    State that only delays values, as in a streaming convolution, has no arithmetic on its circle and does not count.
    """
    bodies = [each.subgraphs[1] for each in graph.walk() if isinstance(each, While)]
    found = _computed(operator for body in bodies for operator in body.walk())
    found |= {each.cell for each in graph.walk() if isinstance(each, Lstm)}
    circles = [(graph.inputs[target], graph.outputs[source]) for source, target in feedback]
    reads = [each for each in graph.operators if isinstance(each, ReadVariable)]
    assignments = [each for each in graph.operators if isinstance(each, AssignVariable)]
    circles += [(read.output, each.inputs[1]) for read in reads for each in assignments if each.input is read.input]
    for start, end in circles:
        later, earlier = {start}, {end}
        for operator in graph.operators:
            later.update(() if later.isdisjoint(operator.inputs) else operator.outputs)
        for operator in reversed(graph.operators):
            earlier.update(() if earlier.isdisjoint(operator.outputs) else operator.inputs)
        found |= _computed(graph.operators) & later & earlier
    return found


def _computed(operators: Iterable[Operator]) -> set[Tensor]:
    return {tensor for operator in operators if not keeps_grid(operator) for tensor in operator.outputs}
