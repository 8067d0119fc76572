"""Operators that convert from one type or scale to another."""

from collections.abc import Iterator, Sequence

import numpy as np

from mcuplan.ir.candidate import Context, Copy, Lowered
from mcuplan.ir.graph import Array, Tensor, constant
from mcuplan.ir.problems import Formula
from mcuplan.ir.problems.arithmetic import Conversion
from mcuplan.ops.elementwise import Elementwise
from mcuplan.ops.registry import register, supported_only_if, valid_only_if
from mcuplan.ops.scalings import QUANTIZED, Scaling, Scalings, has_one_scale
from mcuplan.ops.tables import round_away, saturated
from mcuplan.options import Rounding


def _is_affine(tensor: Tensor) -> bool:
    q = tensor.quantization
    if q is None or len(q.scales) == 1:
        return has_one_scale(tensor)
    info = np.iinfo(tensor.dtype)
    fits = all(info.min <= zero_point <= info.max for zero_point in q.zero_points)
    return fits and 0 <= q.axis < len(tensor.shape) and tensor.shape[q.axis] == len(q.scales) == len(q.zero_points)


def _scales_and_zero_points(tensor: Tensor) -> list[Tensor]:
    """As operands that broadcast against the tensor, so that one kernel serves one scale or one per channel."""
    q = tensor.quantization
    assert q is not None
    shape = () if len(q.scales) == 1 else (-1,) + (1,) * (len(tensor.shape) - q.axis - 1)
    return [
        constant("scale", np.array(q.scales, np.float32).reshape(shape)),
        constant("zero_point", np.array(q.zero_points, np.int32).reshape(shape)),
    ]


def _conversions(input: Tensor, quantized: Tensor) -> list[Conversion]:
    return [Conversion((input,), quantized.scale, quantized.zero_point)] if has_one_scale(quantized) else []


def requantizing(s: Scalings, input: Tensor, output: Tensor) -> Formula:
    forms = [s.rescaled("requantize", [input])] if input.type in QUANTIZED and output.type in QUANTIZED else []
    return Formula(
        "conversion.requantize", lambda a: s.requantized(s.a.centred(a)), {"scalings": s.struct()}, {}, forms
    )


@register("QUANTIZE", types=["float32", *QUANTIZED, "int32"])
class Quantize(Elementwise):
    @supported_only_if
    def output_is_an_integer(self) -> bool:
        """The output is int8, uint8 or int16; from an integer input, also int32."""
        return self.output.type in QUANTIZED or (self.output.type == "int32" and self.input.type != "float32")

    @valid_only_if
    def output_has_scales(self) -> bool:
        """The output has scales above 0 and zero points within its type."""
        q = self.output.quantization
        return q is not None and _is_affine(self.output) and min(q.scales) > 0

    @supported_only_if
    def requantizes_per_tensor(self) -> bool:
        """Between integer types, the input and the output each have one scale."""
        return self.input.type == "float32" or (has_one_scale(self.input) and has_one_scale(self.output))

    @property
    def can_multiply(self) -> bool:
        """Whether multiplying a float by 1 / scale is near enough to dividing to settle almost every result."""
        return has_one_scale(self.output) and self.output.dtype.itemsize == 1 and 1e-30 < self.output.scale < 1e30

    @property
    def operands(self) -> Sequence[Tensor]:
        has_constants = self.input.type == "float32" and not self.can_multiply
        return [self.input, *_scales_and_zero_points(self.output)] if has_constants else self.inputs

    def formula(self, rounding: Rounding) -> Formula:
        if self.input.type != "float32":
            s = Scalings.of(Scaling.of(self.input), Scaling(), self.output, self.input.scale / self.output.scale)
            return requantizing(s, self.input, self.output)
        y, forms = self.output, _conversions(self.input, self.output)

        def evaluate(a: Array, scale: Array | float = y.scale, zero_point: Array | int = y.zero_point) -> Array:
            return saturated(round_away(a / scale) + zero_point, y.type)

        if not self.can_multiply:
            return Formula("conversion.quantize", evaluate, arithmetic=forms)
        arguments = {"scale": y.scale, "factor": 2**16 / y.scale, "zero_point": y.zero_point}
        return Formula("conversion.quantize_by_product", evaluate, arguments, arithmetic=forms)


@register("DEQUANTIZE", types=[*QUANTIZED, "float16"])
class Dequantize(Elementwise):
    @supported_only_if
    def output_is_float(self) -> bool:
        """The output is float32."""
        return self.output.type == "float32"

    @supported_only_if
    def float16_is_constant(self) -> bool:
        """A float16 input is constant."""
        return self.input.type != "float16" or self.input.is_constant

    @valid_only_if
    def input_has_scales(self) -> bool:
        """An integer input has scales, and zero points within its type."""
        return self.input.type == "float16" or _is_affine(self.input)

    @property
    def operands(self) -> Sequence[Tensor]:
        return self.inputs if self.input.type == "float16" else [self.input, *_scales_and_zero_points(self.input)]

    def formula(self, rounding: Rounding) -> Formula:
        if self.input.type == "float16":
            return Formula(evaluate=np.asarray)
        return Formula(
            "conversion.dequantize",
            lambda a, scale, zero_point: (a - zero_point) * scale,
            arithmetic=_conversions(self.input, self.input),
        )


CASTABLE = ("float32", "bool", "int8", "uint8", "int16", "uint16", "int32", "uint32", "int64")


@register("CAST", types=CASTABLE)
class Cast(Elementwise):
    """It converts the stored values. Integers wrap around; floats are truncated and saturate, with NaN as 0."""

    @supported_only_if
    def output_is_castable(self) -> bool:
        """The output has one of the same types."""
        return self.output.type in CASTABLE

    def formula(self, rounding: Rounding) -> Formula:
        if self.input.type != "float32" or self.output.dtype.kind not in "iu":
            return Formula("conversion.cast", np.asarray)
        info = np.iinfo(self.output.dtype)

        def evaluate(a: Array) -> Array:
            whole = np.nan_to_num(a).clip(info.min).astype(self.output.dtype)
            return np.where(a >= float(info.max + 1), info.max, whole)

        return Formula("conversion.truncate", evaluate)

    def lower(self, context: Context) -> Iterator[Lowered]:
        source, target = self.input.dtype, self.output.dtype
        changes_only_sign = {source.kind, target.kind} == {"i", "u"} and source.itemsize == target.itemsize
        if source == target or changes_only_sign:
            yield Copy(self.input, self.output)
        else:
            yield from super().lower(context)
