"""Turns the way that Keras loops store a step's result, concatenate(x[:i], item, x[i + 1:]), into an update of x.

The two slices change their size from step to step, so this must come before shapes are inferred.
"""

from functools import partial

import numpy as np

from mcuplan.ir.graph import Graph, Operator, Tensor, constant
from mcuplan.ops.concatenation import Concatenation, Pack
from mcuplan.ops.quantized import Activation
from mcuplan.ops.registry import supported_only_if
from mcuplan.ops.reshape import Reshaping
from mcuplan.ops.slices import Slice, UpdateSlice
from mcuplan.passes.rewriting import Writers


class StoreStep(UpdateSlice):
    """Like the slices that it replaces, it fails on a step that is out of range."""

    clamps = False

    @supported_only_if
    def stores_one_step(self) -> bool:
        """What a loop stores fills one index of the first axis."""
        return self.inputs[1].shape == (1, *self.input.shape[1:])

    def fold(self) -> None:
        """It is never folded, because only the kernel checks that the step is in range."""


def update_in_place(graph: Graph) -> Graph:
    return graph.rewritten(partial(_update, writers=graph.writers()))


def _update(joint: Operator, writers: Writers) -> list[Operator] | None:
    """What replaces this operator, if it is such a concatenation."""
    if not isinstance(joint, Concatenation) or len(joint.inputs) != 3 or joint.axis != 0:
        return None
    head, item, tail = writers.get(joint.inputs[0]), joint.inputs[1], writers.get(joint.inputs[2])
    if not (isinstance(head, Slice) and isinstance(tail, Slice)) or head.input is not tail.input or head.is_stateful:
        return None
    if joint.fused_activation_function != Activation.NONE or any(map(joint.differs, joint.inputs)):
        return None

    # These are the begin and the size of x[:i], and then those of x[i + 1:]. A size of -1 means "to the end".
    bounds = [_elements(bound, writers) for bound in (*head.inputs[1:], *tail.inputs[1:])]
    step, following = (next(iter(bound), None) for bound in bounds[1:3])
    rest = len(bounds[0]) - 1
    if not isinstance(step, Tensor) or not isinstance(following, Tensor) or not _is_next(following, step, writers):
        return None
    if bounds != [[0] + [0] * rest, [step] + [-1] * rest, [following] + [0] * rest, [-1] + [-1] * rest]:
        return None

    zero = constant("zero", np.zeros(step.shape, step.dtype))
    start = Tensor(f"{joint.output.name} start", step.type, ())
    return [
        Pack(kind="PACK", inputs=(step, *[zero] * rest), outputs=(start,), origin=joint.origin),
        StoreStep(
            kind="DYNAMIC_UPDATE_SLICE", inputs=(head.input, item, start), outputs=joint.outputs, origin=joint.origin
        ),
    ]


def _elements(vector: Tensor, writers: Writers) -> list[object]:
    """Each element of a vector that was packed from scalars: a number if it is constant, else the scalar's tensor."""
    writer = writers.get(vector)
    elements: list[object] = []
    for part in writer.inputs if isinstance(writer, Concatenation | Pack) else [vector]:
        while isinstance(reshape := writers.get(part), Reshaping):
            part = reshape.input
        elements += part.value.ravel().tolist() if part.is_constant else [part]
    return elements


def _is_next(following: Tensor, step: Tensor, writers: Writers) -> bool:
    """Whether `following` is computed as `step` + 1."""
    sum_ = writers.get(following)
    if sum_ is None or sum_.kind != "ADD" or step.type != "int32" or step.count != 1 or step.variable:
        return False
    terms = [element for term in sum_.inputs for element in _elements(term, writers)]
    return terms in ([step, 1], [1, step])
