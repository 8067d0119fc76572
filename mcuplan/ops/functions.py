"""Mathematical functions of one operand."""

import math
from collections.abc import Mapping

import numpy as np

from mcuplan.ir.arguments import Constant
from mcuplan.ir.graph import Array
from mcuplan.ir.problems import Formula
from mcuplan.ops import integer_math
from mcuplan.ops.elementwise import Elementwise, Rescaling
from mcuplan.ops.registry import register, supported_only_if
from mcuplan.ops.scalings import Scaling, Scalings, is_quantized, single
from mcuplan.ops.tables import Function, exactly, interpolation_table, real, saturated, through_reals
from mcuplan.options import Rounding

FUNCTIONS: Mapping[str, Function] = {
    "abs": np.abs,
    "ceil": np.ceil,
    "cos": exactly(np.cos),
    "elu": lambda x: np.where(x < 0, exactly(np.expm1)(x), x),
    "erf": exactly(np.vectorize(math.erf, [float])),
    "exp": exactly(np.exp),
    "floor": np.floor,
    "gelu": lambda x: 0.5 * x * exactly(np.vectorize(math.erfc, [float]))(x * -math.sqrt(0.5)),
    "gelu_tanh": lambda x: 0.5 * x * (1 + exactly(np.tanh)(math.sqrt(2 / math.pi) * (x + 0.044715 * x * x * x))),
    "hard_swish": lambda x: x * np.clip(x + 3, 0, 6) / 6,
    "log": exactly(np.log),
    "logical_not": np.logical_not,
    "logistic": lambda x: 1 / (1 + exactly(np.exp)(-x)),
    "neg": np.negative,
    "round": np.rint,
    "rsqrt": lambda x: 1 / np.sqrt(x),
    "sign": lambda x: (x > 0).astype(x.dtype) - (x < 0),
    "silu": lambda x: x / (1 + exactly(np.exp)(-x)),
    "sin": exactly(np.sin),
    "sqrt": np.sqrt,
    "square": np.square,
    "tanh": exactly(np.tanh),
}


@register("CEIL", "COS", "ERF", "FLOOR", "ROUND", "SIN", "SQUARE", types=["float32"])
@register("SIGN", types=["float32", "int32"])
@register("LOGICAL_NOT", types=["bool"])
@register("NEG", types=["float32", "int32", "int64"])
class Unary(Rescaling, Elementwise):
    """A function of one operand. Of these kinds, ERF comes only from ONNX files."""

    @property
    def name(self) -> str:
        """The key in FUNCTIONS, and in the table of templates/kernels/functions.c.j2."""
        return self.kind.lower()

    def formula(self, rounding: Rounding) -> Formula:
        return self.quantized_formula(rounding) if is_quantized(self.input) else self.plain_formula()

    def plain_formula(self) -> Formula:
        return Formula("functions.plain", FUNCTIONS[self.name], parameters={"function": self.name})

    def quantized_formula(self, rounding: Rounding) -> Formula:
        return self.tabulated(FUNCTIONS[self.name])

    def tabulated(self, function: Function) -> Formula:
        if self.input.type != "int16":
            return Formula(evaluate=through_reals(function, self.input, self.output))
        table = interpolation_table(function, (self.input.scale, 0), self.output.scale)
        return Formula("functions.interpolated", arguments={"table": Constant("table", table)})


@register("EXP", types=["float32", "int8", "int16"])
class RealFunction(Unary):
    @supported_only_if
    def integers_are_quantized(self) -> bool:
        """Integer operands are quantised."""
        return self.input.type == "float32" or is_quantized(self.input)


@register("ABS", types=["float32", "int8", "int16", "int32"])
class Abs(Unary):
    def quantized_formula(self, rounding: Rounding) -> Formula:
        s = Scalings.of(Scaling.of(self.input), Scaling(), self.output, self.input.scale / self.output.scale)
        return Formula("functions.magnitude", lambda a: s.requantized(np.abs(s.a.centred(a))), {"scalings": s.struct()})


@register("LOG", types=["float32", "int8", "int16"])
class Log(RealFunction):
    def quantized_formula(self, rounding: Rounding) -> Formula:
        lowest = single((np.iinfo(self.output.dtype).min - self.output.zero_point) * self.output.scale)
        return self.tabulated(lambda x: np.where(x > 0, FUNCTIONS["log"](x), lowest))


@register("SQRT", types=["float32", "int8", "int16"])
class Sqrt(RealFunction):
    def quantized_formula(self, rounding: Rounding) -> Formula:
        def evaluate(stored: Array) -> Array:
            steps = np.sqrt(real(stored, self.input).clip(0)) / np.float32(self.output.scale)
            return saturated(np.trunc(steps) + self.output.zero_point, self.output.type)

        return Formula(
            "functions.square_root", evaluate, {"input_scale": self.input.scale, "output_scale": self.output.scale}
        )


@register("RSQRT", types=["float32", "int8", "int16"])
class Rsqrt(RealFunction):
    """From zero down, where the references stop with an error below zero, the result is the largest value."""

    def quantized_formula(self, rounding: Rounding) -> Formula:
        if self.input.type == "int16" and rounding == "litert":
            return self.tabulated(lambda x: np.where(x > 0, FUNCTIONS["rsqrt"](x), single(32767 * self.output.scale)))
        divisor = math.sqrt(self.input.scale) * self.output.scale
        factor = 2**-20 / max(divisor, 2**-23)  # At 8, every result saturates already.
        s = Scalings.of(Scaling.of(self.input), Scaling(), self.output, factor)
        if self.input.type == "int16":
            return Formula("functions.reciprocal_root", arguments={"scalings": s.struct()})

        def evaluate(stored: Array) -> Array:
            x = s.a.centred(stored)
            return np.where(x > 0, s.requantized(integer_math.inverse_square_root(x.clip(1))), 127)

        return Formula(evaluate=evaluate)
