"""What several passes need in order to match operators and to make new ones."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any, TypeGuard

import numpy as np

from mcuplan.ir.graph import OMITTED, Array, Graph, Operator, Quantization, Tensor, constant
from mcuplan.ops.elementwise import Elementwise
from mcuplan.ops.reshape import Reshape, Reshaping

Writers = Mapping[Tensor, Operator]


def identity_of(operator: Operator | None) -> dict[str, Any]:
    """The fields with which a new operator takes this one's place in messages and reports."""
    return {"origin": operator.origin, "node": operator.node} if operator else {}


def integer_operand(values: object) -> Tensor:
    """A constant such as axes, amounts or bounds."""
    return constant("integers", np.array(values, np.int32))


def with_values(tensor: Tensor, values: Array, quantization: Quantization | None) -> Tensor:
    """A constant that takes the place of this one. It keeps what is known of how the file stored that."""
    return replace(tensor, shape=values.shape, data=values, quantization=quantization, origin=None)


def reshape(source: Tensor, target: Tensor, replaces: Operator | None = None) -> Reshape:
    return Reshape(kind="RESHAPE", inputs=(source, OMITTED), outputs=(target,), **identity_of(replaces))


def before_reshapes(tensor: Tensor, writers: Writers) -> Tensor:
    """The first tensor that holds the same bytes."""
    while isinstance(writer := writers.get(tensor), Reshaping):
        tensor = writer.input
    return tensor


def writer_of_bytes(tensor: Tensor, writers: Writers) -> Operator | None:
    return writers.get(before_reshapes(tensor, writers))


def private_tensors(graph: Graph) -> set[Tensor]:
    """The tensors that exactly one operator reads, and that are not outputs. A rewrite of that reader may drop them."""
    return {tensor for tensor, readers in graph.readers().items() if len(readers) == 1}.difference(graph.outputs)


def is_plain_elementwise(operator: Operator) -> TypeGuard[Elementwise]:
    """Whether it does the same at every index, so that its operands may be cut or reordered alike."""
    if not isinstance(operator, Elementwise) or operator.is_stateful:
        return False
    tensors = (*operator.inputs, operator.output)
    has_scale_per_channel = any(tensor.quantization and len(tensor.quantization.scales) > 1 for tensor in tensors)
    shapes = zip(operator.inputs, operator.operand_shapes, strict=False)
    return not has_scale_per_channel and all(tensor.shape == shape for tensor, shape in shapes)


def connected(links: Iterable[Sequence[Tensor]]) -> list[list[Tensor]]:
    """Gathers tensors into groups, such that all those of one link are in the same group."""
    group_of: dict[Tensor, list[Tensor]] = {}
    for link in links:
        groups = {id(group): group for tensor in link for group in [group_of.setdefault(tensor, [tensor])]}
        largest, *others = sorted(groups.values(), key=len, reverse=True) or [[]]
        for other in others:
            largest += other
            group_of |= dict.fromkeys(other, largest)
    return list({id(group): group for group in group_of.values()}.values())
