"""The operators into which `passes.fusing` turns groups of smaller ones."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from mcuplan.ir.arguments import Argument, Read
from mcuplan.ir.candidate import Context
from mcuplan.ir.graph import OMITTED, Array, Operator, Tensor, constant
from mcuplan.ir.problems import Formula, VectorMap
from mcuplan.ir.problems.arithmetic import FloatSigmoid
from mcuplan.ops.compound import Compound
from mcuplan.ops.elementwise import Elementwise
from mcuplan.ops.functions import Unary
from mcuplan.ops.reduction import Total
from mcuplan.ops.registry import OPERATORS
from mcuplan.ops.softmax import AlongLastAxis
from mcuplan.options import Rounding


@dataclass(frozen=True, eq=False, kw_only=True)
class Tabulated(Compound, Elementwise):
    """Elementwise operators from one 8-bit tensor and single constants to another 8-bit tensor. They become a table."""

    source: Tensor
    """What the steps call its input."""
    steps: tuple[Elementwise, ...]

    def formula(self, rounding: Rounding) -> Formula:
        def evaluate(stored: Array) -> Array:
            known = {self.source: stored}
            for step in self.steps:
                operands = [known[tensor] if tensor in known else tensor.value.ravel() for tensor in step.operands]
                result = step.evaluate(step.formula(rounding), operands)
                assert result is not None
                known[step.output] = result
            return known[self.steps[-1].output]

        return Formula(evaluate=evaluate)

    def parts(self) -> Sequence[Operator]:
        inner = (step.output for step in self.steps)  # Pruning may have changed the shape since they were made.
        tensors = {each: Tensor(each.name, each.type, self.output.shape, each.quantization) for each in inner}
        tensors |= {self.source: self.input, self.steps[-1].output: self.output}
        return [step.substituted(tensors) for step in self.steps]


@dataclass(frozen=True, eq=False, kw_only=True)
class Silu(Compound, Unary):
    """x * logistic(x), in float32."""

    def plain_formula(self) -> Formula:
        return replace(super().plain_formula(), arithmetic=[FloatSigmoid((self.input,), False, gate=(1.0, 0.0))])

    def parts(self) -> Sequence[Operator]:
        steps = FloatSteps(self.output)
        steps.add("MUL", self.input, steps.add("LOGISTIC", self.input))
        return steps.finished()


@dataclass(frozen=True, eq=False, kw_only=True)
class LayerNorm(Compound, AlongLastAxis):
    """(x - mean) / sqrt(variance + epsilon) * gamma + beta. The inputs are x, gamma and beta; those may be OMITTED."""

    epsilon: float
    centres: bool
    """If not, the mean counts as 0, which makes it an RMS normalisation."""

    optional_inputs = 2

    def lower(self, context: Context) -> Iterator[VectorMap]:
        given = zip(("gamma", "beta"), self.inputs[1:], strict=True)
        weights: dict[str, Argument] = {name: Read(tensor) for name, tensor in given if tensor is not OMITTED}
        arguments = weights | {"epsilon": self.epsilon}
        yield self.problem("normalization.layer_normalize", arguments, centres=self.centres, weights=tuple(weights))

    def parts(self) -> Sequence[Operator]:
        steps, (x, gamma, beta) = FloatSteps(self.output), self.inputs
        x = steps.add("SUB", x, steps.mean(x)) if self.centres else x
        x = steps.add("MUL", x, steps.add("RSQRT", steps.add("ADD", steps.mean(steps.add("SQUARE", x)), self.epsilon)))
        for kind, operand in ("MUL", gamma), ("ADD", beta):
            x = x if operand is OMITTED else steps.add(kind, x, operand)
        return steps.finished()


class FloatSteps:
    """Collects the float operators that lead to an output."""

    def __init__(self, output: Tensor) -> None:
        self._output = output
        self._operators: list[Operator] = []

    def add(self, kind: str, first: Tensor, *others: Tensor | float) -> Tensor:
        """The result has the shape of the first input."""
        inputs = first, *(x if isinstance(x, Tensor) else constant("number", np.array(x, np.float32)) for x in others)
        result = Tensor(f"{self._output.name} {kind.lower()}", "float32", first.shape)
        self._operators.append(OPERATORS[kind].cls(kind=kind, inputs=inputs, outputs=(result,)))
        return result

    def mean(self, input: Tensor) -> Tensor:
        """Along the last axis, which stays with a length of 1."""
        axis = constant("axis", np.array([len(input.shape) - 1], np.int32))
        result = Tensor(f"{input.name} mean", "float32", (*input.shape[:-1], 1))
        self._operators.append(Total(kind="MEAN", inputs=(input, axis), outputs=(result,), keep_dims=True))
        return result

    def finished(self) -> list[Operator]:
        return [*self._operators[:-1], replace(self._operators[-1], outputs=(self._output,))]
