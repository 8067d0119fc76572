"""Builds a few float operators that take the place of one."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from mcuplan.ir.graph import OMITTED, Graph, Operator, Shape, Tensor, constant
from mcuplan.ops.registry import OPERATORS
from mcuplan.passes.rewriting import identity_of

Operand = Tensor | float | Sequence[int]
"""A number stands for a constant of its own kind, float32 or int32, and a sequence for a vector of int32."""


class Composer:
    def __init__(self, replaced: Operator) -> None:
        self.operators: list[Operator] = []
        self._replaced = replaced

    def add(self, kind: str, *operands: Operand, into: Tensor | None = None, **options: Any) -> Tensor:
        """Appends an operator and returns its output, which is a new tensor unless `into` is given."""
        return self.add_many(kind, operands, [into or self.tensor(())], sized=not into, **options)[0]

    def add_many(
        self, kind: str, operands: Sequence[Operand], outputs: Sequence[Tensor], *, sized: bool = False, **options: Any
    ) -> Sequence[Tensor]:
        """With `sized`, the outputs are only placeholders, and new ones get the shapes that the operands give."""
        cls, inputs = OPERATORS[kind].cls, [_as_tensor(each) for each in operands]
        inputs += [OMITTED] * (cls.required_inputs + (cls.optional_inputs or 0) - len(inputs))
        fields = {"kind": kind, "inputs": tuple(inputs), **identity_of(self._replaced), **options}
        if sized:
            draft = cls(outputs=tuple(outputs), **fields)
            outputs = [self.tensor(shape, draft.variant) for shape in draft.output_shapes()]
        self.operators.append(cls(outputs=tuple(outputs), **fields))
        return outputs

    def tensor(self, shape: Shape, type: str = "float32") -> Tensor:
        return Tensor(f"{self._replaced.output.name}/{len(self.operators)}", type, tuple(shape))

    def split(self, whole: Tensor, parts: int) -> Sequence[Tensor]:
        """Along the last axis."""
        return self.add_many("SPLIT", [len(whole.shape) - 1, whole], [whole] * parts, sized=True)

    def scan(
        self, sequence: Tensor, first: Sequence[Tensor], step: Callable[..., Sequence[Tensor]], *, keeps_all: bool
    ) -> Sequence[Tensor]:
        """A loop over the first axis of the sequence.

        `step(composer, item, *states)` gives the next states. The results are the last states and, with `keeps_all`,
        also every value that the first state took.
        """
        start = [_as_tensor(0), sequence, *first]
        if keeps_all:
            start.append(self.add("FILL", (sequence.shape[0], *first[0].shape), 0.0))
        tested, given, results = ([self.tensor(each.shape, each.type) for each in start] for _ in range(3))
        condition, body = Composer(self._replaced), Composer(self._replaced)
        goes_on = condition.add("LESS", tested[0], sequence.shape[0], into=self.tensor((), "bool"))
        states = list(step(body, body.add("GATHER", given[1], given[0]), *given[2 : 2 + len(first)]))
        if keeps_all:
            place = body.add("PACK", given[0], *[0] * len(first[0].shape))
            item = body.add("RESHAPE", states[0], (1, *first[0].shape))
            states.append(body.add("DYNAMIC_UPDATE_SLICE", given[-1], item, place))
        following = body.add("ADD", given[0], 1), given[1], *states
        subgraphs = (
            Graph(tuple(tested), (goes_on,), tuple(condition.operators)),
            Graph(tuple(given), following, tuple(body.operators)),
        )
        return self.add_many("WHILE", start, results, subgraphs=subgraphs)[2:]


def _as_tensor(operand: Operand) -> Tensor:
    if isinstance(operand, Tensor):
        return operand
    return constant("constant", np.array(operand, np.float32 if isinstance(operand, float) else np.int32))
