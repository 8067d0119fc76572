"""Collects the operators that nodes become, and remembers which node each came from."""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from mcuplan import limits
from mcuplan.formats.onnx.constants import int32
from mcuplan.formats.onnx.protos import checked_shape
from mcuplan.ir.graph import Operator, Origin, Quantization, Tensor, Untranslated, constant
from mcuplan.ops.movement import SMALL_CONSTANT
from mcuplan.ops.registry import make_operator


@dataclass(frozen=True)
class Node:
    """What a translator may need to know of its node, beside the operands and attributes."""

    op_type: str = ""
    opset: int = 0
    outputs: tuple[str, ...] = ()
    """The names of its outputs, which are empty for those that the file leaves out."""
    label: str = ""
    origin: Origin | None = None


class Emitter:
    def __init__(self) -> None:
        self.node = Node()
        """The node that is being translated."""
        self.operators: list[Operator] = []
        """The operators of the innermost graph that is being built."""
        self.writers: dict[Tensor, Operator] = {}
        self.reserved_bytes = 0

    @property
    def name(self) -> str:
        """What new tensors are called. Those that hold a value of the file get that value's name in the end."""
        return f"{next(filter(None, self.node.outputs), '')} (part)"

    def tensor(self, type: str, shape: Sequence[int], quantization: Quantization | None = None) -> Tensor:
        return Tensor(self.name, type, checked_shape(shape, type), quantization)

    def constant(self, value: Any, type: str | None = None) -> Tensor:
        return constant(self.name, np.asarray(value, type))

    def reserve(self, type: str, shape: Sequence[int]) -> None:
        """Call before computing a constant, so that a small file cannot ask for endless memory or time."""
        self.reserved_bytes += math.prod(checked_shape(shape, type)) * np.dtype(type).itemsize
        limits.require("the number of bytes to compute at compile time", self.reserved_bytes, limits.ARENA_BYTES)

    def emit(
        self,
        kind: str,
        inputs: Sequence[Tensor],
        shape: Sequence[int],
        type: str | None = None,
        quantization: Quantization | None = None,
        **options: Any,
    ) -> Tensor:
        """Add an operator with one output, which by default has the first input's type. An empty result needs none."""
        output = self.tensor(type or inputs[0].type, shape, quantization)
        if not output.count:
            return self.constant(np.zeros(output.shape, output.type))
        self.add(kind, inputs, [output], **options)
        return output

    def add(self, kind: str, inputs: Sequence[Tensor], outputs: Sequence[Tensor], **options: Any) -> None:
        operands = [self.stored(tensor) for tensor in inputs]
        self.append(make_operator(kind, operands, outputs, origin=self.node.origin, node=self.node.label, **options))

    def refuse(self, inputs: Sequence[Tensor], outputs: Sequence[Tensor], reason: str) -> None:
        """Leave a marker in place of the node. It is an error later on, unless the graph is cut before it."""
        fields: dict[str, Any] = {"origin": self.node.origin, "node": self.node.label, "reason": reason}
        self.append(Untranslated(kind="ONNX", inputs=tuple(inputs), outputs=tuple(outputs), **fields))

    def append(self, operator: Operator) -> None:
        self.operators.append(operator)
        self.writers.update(dict.fromkeys(operator.outputs, operator))

    def stored(self, tensor: Tensor) -> Tensor:
        """An operand as the C will hold it. A large constant that only repeats a small one is repeated at run time."""
        if not tensor.is_constant or tensor.value.flags.c_contiguous:
            return tensor
        values = tensor.value
        distinct = values[tuple(slice(None) if stride else slice(1) for stride in values.strides)]
        if values.size - distinct.size <= SMALL_CONSTANT:
            return replace(tensor, data=values.copy())
        if distinct.size == 1:
            return self.emit("FILL", [int32(values.shape), self.constant(distinct.flat[0])], values.shape, tensor.type)
        return self.emit("BROADCAST_TO", [self.constant(distinct), int32(values.shape)], values.shape)

    @contextmanager
    def nested(self) -> Iterator[list[Operator]]:
        """Collects the operators of a branch or a loop's body in a list of their own."""
        outer, self.operators = self.operators, []
        try:
            yield self.operators
        finally:
            self.operators = outer

    def operands_of(self, tensor: Tensor, *kinds: str) -> tuple[Tensor, ...]:
        """The inputs of the operator that writes a tensor, if it is of one of these kinds."""
        writer = self.writers.get(tensor)
        return writer.inputs if writer and writer.kind in kinds else ()
