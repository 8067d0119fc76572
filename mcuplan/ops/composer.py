"""Builds a few operators that take the place of one."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from mcuplan.ir.graph import Operator, Shape, Tensor, constant
from mcuplan.ops.registry import make_operator

Operand = Tensor | float | Sequence[int]
"""A number stands for a constant of its own kind, float32 or int32, and a sequence for a vector of int32."""


class Composer:
    def __init__(self, replaced: Operator) -> None:
        self.operators: list[Operator] = []
        self.replaced = replaced

    def add(self, kind: str, *operands: Operand, into: Tensor | None = None, **options: Any) -> Tensor:
        """Appends an operator and returns its output, which is a new tensor unless `into` is given."""
        return self.add_many(kind, operands, [into or self.tensor(())], sized=not into, **options)[0]

    def add_many(
        self, kind: str, operands: Sequence[Operand], outputs: Sequence[Tensor], *, sized: bool = False, **options: Any
    ) -> Sequence[Tensor]:
        """With `sized`, the outputs are only placeholders, and new ones get the shapes that the operands give."""
        inputs, replaced = list(map(_as_tensor, operands)), self.replaced
        operator = make_operator(kind, inputs, outputs, origin=replaced.origin, node=replaced.node, **options)
        if sized:
            outputs = [self.tensor(shape, operator.variant) for shape in operator.output_shapes()]
        self.operators.append(replace(operator, outputs=tuple(outputs)))
        return outputs

    def tensor(self, shape: Shape, type: str = "float32") -> Tensor:
        return Tensor(f"{self.replaced.output.name}/{len(self.operators)}", type, tuple(shape))

    def split(self, whole: Tensor, parts: int) -> Sequence[Tensor]:
        """Splits the last axis into equal parts."""
        return self.add_many("SPLIT", [len(whole.shape) - 1, whole], [whole] * parts, sized=True)

    def finished(self) -> list[Operator]:
        """The operators, of which the last now writes the output of the one that they replace."""
        return [*self.operators[:-1], replace(self.operators[-1], outputs=self.replaced.outputs)]


def _as_tensor(operand: Operand) -> Tensor:
    if isinstance(operand, Tensor):
        return operand
    return constant("constant", np.array(operand, np.float32 if isinstance(operand, float) else np.int32))
