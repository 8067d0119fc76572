"""Turns a GATHER at evenly spaced constant indices, such as one that cuts audio into frames, into a strided copy.

That works row by row, so its output need never be whole, and it needs no table of indices.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from mcuplan.ir.graph import Graph, Operator
from mcuplan.ops.compound import Compound
from mcuplan.ops.gather import Gather
from mcuplan.ops.strided import Strided, View
from mcuplan.passes.rewriting import identity_of


class RegularGather(Strided, Compound):
    view: View
    gather: Gather
    """The operator that it replaces."""

    def parts(self) -> Sequence[Operator]:
        return [replace(self.gather, inputs=(self.input, self.gather.indices), outputs=self.outputs)]

    def views(self) -> Sequence[View]:
        return [self.view]


def stride_regular_gathers(graph: Graph) -> Graph:
    return replace(graph, operators=tuple(_strided(operator) or operator for operator in graph.operators))


def _strided(gather: Operator) -> Operator | None:
    if not (isinstance(gather, Gather) and gather.indices.is_constant and gather.output.count):
        return None
    batch_axes, (axis,), picks = gather.layout()
    if batch_axes or gather.indices.count == 1:
        return None
    indices = gather.indices.value.astype(np.int64)
    first = int(indices.flat[0])
    # The indices are evenly spaced if the first step along each of their axes predicts all of them.
    steps = [int(indices.take([1], i, mode="clip").flat[0]) - first for i in range(len(picks))]
    if not np.array_equal(indices, first + np.tensordot(steps, np.indices(picks), 1)):
        return None
    strides = View.of(gather.input.shape).strides
    own = (step * strides[axis] for step in steps)
    view = View(gather.output.shape, (*strides[:axis], *own, *strides[axis + 1 :]), first * strides[axis])
    return RegularGather(
        **identity_of(gather),
        kind=gather.kind,
        inputs=(gather.input,),
        outputs=gather.outputs,
        view=view,
        gather=gather,
    )
