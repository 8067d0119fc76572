"""The operators into which `passes.fusing` turns groups of smaller ones."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from mcuplan.ir.arguments import Argument, Read
from mcuplan.ir.candidate import Context
from mcuplan.ir.graph import OMITTED, Array, Operator, Tensor
from mcuplan.ir.problems import Formula, VectorMap
from mcuplan.ir.problems.arithmetic import FloatSigmoid
from mcuplan.ops.composer import Composer
from mcuplan.ops.compound import Compound
from mcuplan.ops.elementwise import Elementwise
from mcuplan.ops.functions import Unary
from mcuplan.ops.softmax import AlongLastAxis
from mcuplan.options import Rounding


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


class Silu(Compound, Unary):
    """x * logistic(x), in float32."""

    def plain_formula(self) -> Formula:
        return replace(super().plain_formula(), arithmetic=[FloatSigmoid((self.input,), False, gate=(1.0, 0.0))])

    def parts(self) -> Sequence[Operator]:
        new = Composer(self)
        new.add("MUL", self.input, new.add("LOGISTIC", self.input))
        return new.finished()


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
        new, (x, gamma, beta), last = Composer(self), self.inputs, [len(self.input.shape) - 1]
        x = new.add("SUB", x, new.add("MEAN", x, last, keep_dims=True)) if self.centres else x
        x = of_unit_power(new, x, last, self.epsilon)
        for kind, operand in ("MUL", gamma), ("ADD", beta):
            x = x if operand is OMITTED else new.add(kind, x, operand)
        return new.finished()


def of_unit_power(new: Composer, x: Tensor, axes: Sequence[int], epsilon: float) -> Tensor:
    """Adds the operators that divide `x` by its root mean square along these axes."""
    power = new.add("MEAN", new.add("MUL", x, x), axes, keep_dims=True)
    return new.add("MUL", x, new.add("RSQRT", new.add("ADD", power, float(epsilon))))
