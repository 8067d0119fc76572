"""Arithmetic on two operands that broadcast. Plain integers wrap around, and give 0 when divided by 0."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

import numpy as np

from mcuplan.ir.arguments import Argument, Constant
from mcuplan.ir.graph import Array, Shape, Tensor
from mcuplan.ir.problems import Formula, Product, Sum
from mcuplan.ir.problems.arithmetic import Elementary, Rescaled
from mcuplan.ops.elementwise import Elementwise, Rescaling, SameType, broadcast
from mcuplan.ops.integer_math import bit_length, ratio, reciprocal, shift_right
from mcuplan.ops.quantized import CLAMPS, Activation, Fused, finite
from mcuplan.ops.registry import register, supported_only_if, valid_only_if
from mcuplan.ops.scalings import QUANTIZED, Scaling, Scalings, is_quantized, summing_scalings
from mcuplan.options import Rounding

NUMBERS = ("float32", *QUANTIZED, "int32", "int64")
_FEWEST_FOR_TABLES = 64
"""A shorter 8-bit division is not worth the 1,280 bytes of tables that make it several times faster."""


def _quotient(a: Array, b: Array) -> Array:
    return np.asarray(a / b if a.dtype.kind == "f" else (a - np.fmod(a, b)) // b)


def _floor_quotient(a: Array, b: Array) -> Array:
    return np.asarray(np.floor(a.astype(np.float64) / b) if a.dtype.kind == "f" else a // b)


def _real_power(a: Array, b: Array | int) -> Array:
    return np.asarray(np.power(a, b, dtype=np.float64), a.dtype)


PLAIN: Mapping[str, Callable[[Array, Array], Array]] = {
    "ADD": np.add,
    "SUB": np.subtract,
    "MUL": np.multiply,
    "DIV": _quotient,
    "FLOOR_DIV": _floor_quotient,
    "FLOOR_MOD": np.mod,
    "MAXIMUM": lambda a, b: np.where(a > b, a, b),
    "MINIMUM": lambda a, b: np.where(a < b, a, b),
    "ATAN2": lambda a, b: np.arctan2(a, b, dtype=np.float64).astype(a.dtype),
    "SQUARED_DIFFERENCE": lambda a, b: np.square(a - b),
}


@register("MAXIMUM", "MINIMUM", types=NUMBERS)
@register("ATAN2", types=["float32"])
@register("FLOOR_DIV", types=["float32", "int8", "int16", "int32"])
@register("FLOOR_MOD", types=["float32", "int8", "int16", "int32", "int64"])
class Binary(SameType, Elementwise):
    """It computes on the stored values, and ignores their scales."""

    required_inputs = 2

    def formula(self, rounding: Rounding) -> Formula:
        form = Elementary(tuple(self.inputs), self.kind.lower())
        return Formula("arithmetic.plain", PLAIN.get(self.kind), {}, {"operation": form.operation}, [form])


@register("POW", types=["float32", "int32"])
class Power(Binary):
    @property
    def small_exponent(self) -> int | None:
        """A constant 2, 3 or 4, as in an exported GELU. Multiplying is then far quicker than the general function."""
        exponent = self.inputs[1]
        is_single = exponent.is_constant and exponent.count == 1 and exponent.type == "float32"
        is_small = is_single and exponent.value.item() in (2, 3, 4)
        return int(exponent.value.item()) if is_small and not self.keeps_last_bit else None

    @property
    def operands(self) -> Sequence[Tensor]:
        return self.inputs[:1] if self.small_exponent else self.inputs

    def output_shapes(self) -> Sequence[Shape]:
        return [broadcast([tensor.shape for tensor in self.inputs])]

    def formula(self, rounding: Rounding) -> Formula:
        if exponent := self.small_exponent:
            return Formula("arithmetic.small_power", lambda a: _real_power(a, exponent), {}, {"exponent": exponent})
        return replace(super().formula(rounding), evaluate=_real_power if self.variant == "float32" else None)


class BinaryArithmetic(Rescaling, Fused, Binary):
    def formula(self, rounding: Rounding) -> Formula:
        if is_quantized(self.output):
            return self.quantized_formula()
        plain, bounds = super().formula(rounding), finite(CLAMPS[self.fused_activation_function])
        is_bounded = self.output.type == "float32" and not self.keeps_infinity
        if not is_bounded and self.fused_activation_function == Activation.NONE:
            return plain
        if self.output.type != "float32":
            info = np.iinfo(self.output.dtype)
            bounds = int(max(bounds[0], info.min)), int(min(bounds[1], info.max))
        return Formula(
            "arithmetic.bounded",
            lambda a, b: np.clip(PLAIN[self.kind](a, b), *bounds),
            {"low": bounds[0], "high": bounds[1]},
            plain.parameters,
            [Elementary(tuple(self.inputs), self.kind.lower(), bounds=bounds)],
        )

    def quantized_formula(self) -> Formula:
        raise NotImplementedError


def _common_scale(tensors: Sequence[Tensor]) -> float:
    return 2 * max(tensor.scale for tensor in tensors) or 1.0


@register("ADD", "SUB", types=NUMBERS)
class Add(BinaryArithmetic):
    pot_scale_int16: bool = False
    """Lets LiteRT, but not TFLM, use a simpler rounding where all int16 scales are powers of two."""

    def formula(self, rounding: Rounding) -> Formula:
        if rounding != "litert" or (shifts := self.power_of_two_shifts()) is None:
            return super().formula(rounding)
        (a_shift, b_shift), (low, high), function = shifts, self.output_range, PLAIN[self.kind]
        return Formula(
            "arithmetic.shifted",
            lambda a, b: function(shift_right(a.astype(int), a_shift), shift_right(b.astype(int), b_shift)).clip(
                low, high
            ),
            {"low": low, "high": high},
            {"operation": self.kind.lower(), "shifts": shifts},
        )

    def power_of_two_shifts(self) -> tuple[int, int] | None:
        """How far LiteRT shifts each input to the right before it adds, if that is all the rescaling that it does."""
        scales = [tensor.scale for tensor in (*self.inputs, self.output)]
        if not (self.pot_scale_int16 and self.variant == "int16" and min(scales) > 0):
            return None
        exponents = [math.log2(scale) for scale in scales]
        if any(abs(exponent - round(exponent)) >= 1e-3 for exponent in exponents):
            return None
        a, b, y = map(round, exponents)
        # LiteRT refuses the model unless one input has the output's scale and the other no larger one.
        return (min(y - a, 31), min(y - b, 31)) if max(a, b) == y else None

    @property
    def headroom(self) -> int:
        return 15 if self.output.type == "int16" else 20

    def scalings(self) -> Scalings:
        common = _common_scale(self.inputs)
        a, b = (Scaling.of(tensor, tensor.scale / common) for tensor in self.inputs)
        factor = common / (2**self.headroom * self.output.scale)
        return Scalings.of(a, b, self.output, factor, self.fused_activation_function)

    def quantized_formula(self) -> Formula:
        s, headroom, function = self.scalings(), self.headroom, PLAIN[self.kind]
        forms: list[Rescaled | Sum] = [s.rescaled("add" if self.kind == "ADD" else "sub", self.inputs, headroom)]
        if self.variant == "int8" and s.y.shift <= 0:
            signs = 1, (1 if self.kind == "ADD" else -1)
            forms.append(Sum(tuple(self.inputs), (s.a.factor, s.b.factor), s.requantization, signs))
        return Formula(
            "arithmetic.aligned",
            lambda a, b: s.requantized(function(s.a.aligned(a, headroom), s.b.aligned(b, headroom))),
            {"scalings": s.struct()},
            {"operation": self.kind.lower(), "headroom": headroom},
            forms,
        )


@register("MUL", types=NUMBERS)
class Mul(BinaryArithmetic):
    def scalings(self) -> Scalings:
        a, b = self.inputs
        factor = a.scale * b.scale / self.output.scale
        return Scalings.of(Scaling.of(a), Scaling.of(b), self.output, factor, self.fused_activation_function)

    def quantized_formula(self) -> Formula:
        s = self.scalings()
        forms: list[Rescaled | Product] = [s.rescaled("mul", self.inputs)]
        if self.variant == "int8":
            forms.append(Product(tuple(self.inputs), s.requantization))
        return Formula(
            "arithmetic.product",
            lambda a, b: s.requantized(s.a.centred(a) * s.b.centred(b)),
            {"scalings": s.struct()},
            arithmetic=forms,
        )


@register("DIV", types=["float32", *QUANTIZED, "int32", "int64"])
class Div(BinaryArithmetic):
    @valid_only_if
    def divisor_has_scale(self) -> bool:
        """A quantised divisor's scale is above 0."""
        return not is_quantized(self.output) or self.inputs[1].scale > 0

    def quantized_formula(self) -> Formula:
        a, b = self.inputs
        factor = a.scale / (b.scale * self.output.scale)
        s = Scalings.of(Scaling.of(a), Scaling.of(b), self.output, factor, self.fused_activation_function)
        arguments: dict[str, Argument] = {}
        if has_tables := self.output.dtype.itemsize == 1 and self.output.count >= _FEWEST_FOR_TABLES:
            sizes = np.arange(256)
            arguments["reciprocals"] = Constant("reciprocals", reciprocal(sizes.clip(1)).astype(np.int32))
            arguments["bit_lengths"] = Constant("bit_lengths", bit_length(sizes).astype(np.uint8))
        return Formula(
            "arithmetic.byte_ratio" if has_tables else "arithmetic.ratio",
            lambda a, b: s.stored(ratio(s.a.centred(a), s.b.centred(b), s.y.multiplier, s.y.shift)),
            arguments | {"scalings": s.struct()},
        )


@register("SQUARED_DIFFERENCE", types=["float32", "int8", "int16", "int32"])
class SquaredDifference(Rescaling, Binary):
    def formula(self, rounding: Rounding) -> Formula:
        if not is_quantized(self.output):
            return super().formula(rounding)
        headroom = 0 if self.output.type == "int16" else 7
        common = _common_scale(self.inputs)
        left, right = (Scaling.of(tensor, tensor.scale / common) for tensor in self.inputs)
        s = Scalings.of(left, right, self.output, common * common / (4**headroom * self.output.scale))
        return Formula(
            "arithmetic.aligned",
            lambda a, b: s.requantized(np.square(left.aligned(a, headroom) - right.aligned(b, headroom))),
            {"scalings": s.struct()},
            {"operation": "squared_difference", "headroom": headroom},
            [s.rescaled("squared_difference", self.inputs, headroom)],
        )


@register("ADD_N", types=["float32", "int8", "int32"])
class AddN(Rescaling, Elementwise):
    optional_inputs = None

    @valid_only_if
    def inputs_are_alike(self) -> bool:
        """The inputs have one shape, scale and zero point."""
        return len({(tensor.shape, tensor.scale, tensor.zero_point) for tensor in self.inputs}) == 1

    @supported_only_if
    def fits_one_call(self) -> bool:
        """There are at most 100 inputs."""
        return len(self.inputs) <= 100

    def formula(self, rounding: Rounding) -> Formula:
        if is_quantized(self.output):
            return Formula(
                "arithmetic.scaled_total", arguments={"scalings": summing_scalings(self.input, self.output).struct()}
            )
        return Formula("arithmetic.total", lambda first, *others: sum(others, first))
