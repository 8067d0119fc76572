"""Activation functions that are operators of their own."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from mcuplan.ir.graph import Array, Tensor
from mcuplan.ir.problems import Formula, arithmetic
from mcuplan.ops import integer_math
from mcuplan.ops.conversion import requantizing
from mcuplan.ops.elementwise import Elementwise, Rescaling
from mcuplan.ops.functions import RealFunction
from mcuplan.ops.quantized import fixed_point, stored_range
from mcuplan.ops.registry import register, supported_only_if, valid_only_if
from mcuplan.ops.scalings import QUANTIZED, Scaling, Scalings, has_one_scale, is_quantized, single
from mcuplan.ops.tables import exactly
from mcuplan.options import Rounding

BOUNDS = {"RELU": (0.0, math.inf), "RELU6": (0.0, 6.0), "RELU_N1_TO_1": (-1.0, 1.0), "RELU_0_TO_1": (0.0, 1.0)}


@register("RELU", "RELU6", types=["float32", *QUANTIZED])
@register("RELU_N1_TO_1", "RELU_0_TO_1", types=["float32", "int8", "uint8"])
class Relu(RealFunction):
    def plain_formula(self) -> Formula:
        """Unlike a fused activation, a RELU of its own keeps an infinity."""
        low, high = bounds = BOUNDS[self.kind]
        forms = [arithmetic.Elementary((self.input,), "clamp", bounds=bounds)]
        return Formula("activations.clamped", lambda a: np.clip(a, low, high), {}, {"bounds": bounds}, forms)

    def quantized_formula(self, rounding: Rounding) -> Formula:
        low, high = (bound - self.output.zero_point for bound in stored_range(BOUNDS[self.kind], self.output))
        y = Scaling.of(self.output, self.input.scale / self.output.scale)
        s = Scalings(Scaling.of(self.input), Scaling(), y, low, high)
        return requantizing(s, self.input, self.output)


@register("LEAKY_RELU", types=["float32", *QUANTIZED])
class LeakyRelu(RealFunction):
    alpha: float = 0.0

    @valid_only_if
    def alpha_is_finite(self) -> bool:
        """Alpha is finite."""
        return math.isfinite(self.alpha)

    def plain_formula(self) -> Formula:
        form, arguments = arithmetic.Elementary((self.input,), "leaky_relu", (self.alpha,)), {"alpha": self.alpha}
        return Formula("activations.leaky_relu", lambda a: np.where(a > 0, a, a * self.alpha), arguments, {}, [form])

    def quantized_formula(self, rounding: Rounding) -> Formula:
        above = Scaling.of(self.input, self.input.scale / self.output.scale)
        below = Scaling.of(self.input, self.input.scale * abs(self.alpha) / self.output.scale)
        s, sign = Scalings.of(above, below, self.output, 0), -1 if self.alpha < 0 else 1

        def evaluate(stored: Array) -> Array:
            x = above.centred(stored)
            return s.stored(np.where(x >= 0, above.scaled(x), sign * below.scaled(x)))

        form = replace(s, y=replace(below, zero_point=s.y.zero_point)).rescaled("requantize", [self.input])
        forms = [replace(form, positive=above.factor)] if sign > 0 else []
        return Formula("activations.two_slopes", evaluate, {"sign": sign, "scalings": s.struct()}, {}, forms)


@register("PRELU", types=["float32", *QUANTIZED])
class Prelu(Rescaling, Elementwise):
    required_inputs = 2

    @property
    def numbers(self) -> Sequence[Tensor]:
        return self.input, self.output

    @supported_only_if
    def alpha_suits_the_input(self) -> bool:
        """Alpha has the input's type, but is int8 for int16. Integer operands have one scale each."""
        alpha = self.inputs[1]
        if alpha.type != {"int16": "int8"}.get(self.input.type, self.input.type):
            return False
        return alpha.type == "float32" or (is_quantized(self.input) and has_one_scale(alpha))

    def formula(self, rounding: Rounding) -> Formula:
        if self.input.type == "float32":
            form = arithmetic.Elementary(tuple(self.inputs), "prelu")
            return Formula("activations.prelu_float", lambda a, b: np.where(a >= 0, a, a * b), arithmetic=[form])
        alpha = self.inputs[1]
        above = Scaling.of(self.input, self.input.scale / self.output.scale)
        below = self.input.scale * alpha.scale / self.output.scale
        s = Scalings.of(above, Scaling.of(alpha), self.output, below)

        def evaluate(a: Array, b: Array) -> Array:
            x = above.centred(a)
            return np.where(x >= 0, s.stored(above.scaled(x)), s.requantized(x * s.b.centred(b)))

        return Formula(
            "activations.prelu", evaluate, {"scalings": s.struct()}, arithmetic=[s.rescaled("prelu", self.inputs)]
        )


@register("ELU", types=["float32", "int8"])
class Elu(RealFunction):
    def quantized_formula(self, rounding: Rounding) -> Formula:
        if rounding == "litert":
            return super().quantized_formula(rounding)
        return self.tabulated(lambda x: np.where(x < 0, exactly(np.exp)(x) - 1, x))


@register("GELU", types=["float32", *QUANTIZED])
class Gelu(RealFunction):
    approximate: bool = False

    @property
    def name(self) -> str:
        return "gelu_tanh" if self.approximate else "gelu"

    def plain_formula(self) -> Formula:
        """Since (1 + tanh(u)) / 2 is logistic(2 * u), the approximation is a gated logistic function."""
        linear = 2 * math.sqrt(2 / math.pi)
        forms = [arithmetic.FloatSigmoid((self.input,), False, (linear, 0.044715 * linear))] if self.approximate else []
        return replace(super().plain_formula(), arithmetic=forms)


@register("LOGISTIC", "TANH", types=["float32", *QUANTIZED])
class SigmoidFunction(RealFunction):
    @supported_only_if
    def int16_scales_suit(self) -> bool:
        """In int16, the input's scale is below 100,000 and the output's is 1/32768."""
        return self.input.type != "int16" or (self.input.scale < 1e5 and _log2(self.output.scale) == -15)

    def plain_formula(self) -> Formula:
        return replace(
            super().plain_formula(), arithmetic=[arithmetic.FloatSigmoid((self.input,), self.kind == "TANH")]
        )

    def quantized_formula(self, rounding: Rounding) -> Formula:
        if self.input.type == "int16":
            return self._int16(rounding)
        function, bits, zero_point = (
            (integer_math.tanh, 7, 0) if self.kind == "TANH" else (integer_math.logistic, 8, -128)
        )
        multiplier, shift = fixed_point(self.input.scale * 2**27)
        radius = integer_math.input_radius(4, shift)
        # TFLM assumes the usual output. At a scale so large that the radius is 0, it saturates even an input of 0.
        is_usual = (self.output.type, self.output.scale, self.output.zero_point) == ("int8", 2**-bits, zero_point)
        if rounding == "litert" or not is_usual or radius == 0:
            return super().quantized_formula(rounding)

        def evaluate(stored: Array) -> Array:
            x = stored.astype(np.int64) - self.input.zero_point
            y = integer_math.shift_right(function(integer_math.scale(x, multiplier, shift)), 31 - bits) + zero_point
            return np.where(np.abs(x) < radius, y, x * 256).clip(-128, 127)

        return Formula(evaluate=evaluate)

    def _int16(self, rounding: Rounding) -> Formula:
        """The kernel's argument is (input * multiplier) >> shift, in steps of 1 / (3 * 4096)."""
        exponent = _log2(self.input.scale)
        if exponent == -12 or (exponent == -11 and self.kind == "TANH"):
            multiplier, shift = 3 << (exponent + 12), 0
        else:
            factor = self.input.scale * 3 * 4096
            shift = next((shift for shift in range(30) if factor * 2**shift > 32767 / 2), 30)
            multiplier = int(factor * 2**shift)
        form = arithmetic.Sigmoid((self.input,), self.kind == "TANH", multiplier, shift)
        return Formula(
            "activations.sigmoid", None, {"multiplier": multiplier, "shift": shift}, {"function": self.name}, [form]
        )


def _log2(scale: float) -> int | None:
    """The exponent of a scale that the references take for a power of two."""
    if scale <= 0 or abs(math.log2(scale) - round(math.log2(scale))) >= 1e-3:
        return None
    return round(math.log2(scale))


@register("HARD_SWISH", types=["float32", "int8", "uint8"])
class HardSwish(RealFunction):
    def plain_formula(self) -> Formula:
        parameters = {"function": self.name if self.keeps_last_bit else "hard_swish_by_product"}
        form = arithmetic.Elementary((self.input,), self.name)
        return replace(super().plain_formula(), parameters=parameters, arithmetic=[form])

    def quantized_formula(self, rounding: Rounding) -> Formula:
        """The references work in 16 bits: the input, with 7 more bits, times a gate from 0 to 1."""
        fine_scale = self.input.scale / 128
        rounded = single if rounding == "litert" or self.input.type == "uint8" else float
        value = _narrowed(Scaling.of(self.input, min(rounded(fine_scale / self.output.scale), 2)))
        gate = _narrowed(Scaling.of(self.input, min(rounded(fine_scale / (3 / 32768)), 2**16)))
        if value.shift > 0:  # They refuse so fine an output.
            return super().quantized_formula(rounding)
        s = Scalings.of(value, gate, self.output, 0)

        def int16(x: Array) -> Array:
            return x.clip(-32768, 32767)

        def evaluate(stored: Array) -> Array:
            x = value.centred(stored) << 7
            opening = integer_math.multiply_high(int16(x << max(gate.shift - 1, 0)), gate.multiplier)
            opening = int16(opening * 2) if gate.shift > 0 else integer_math.shift_right(opening, -gate.shift)
            product = ((opening + 2**15) >> 1) * integer_math.multiply_high(x, value.multiplier)
            return s.stored(integer_math.shift_right(np.sign(product) * (np.abs(product) >> 15), -value.shift))

        return Formula(evaluate=evaluate)


def _narrowed(scaling: Scaling) -> Scaling:
    """The scaling with its multiplier rounded to 16 bits."""
    return replace(scaling, multiplier=min((scaling.multiplier + 2**15) >> 16, 32767) << 16)
