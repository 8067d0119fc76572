"""Arithmetic, comparisons, logic and casts."""

import functools
import math

import numpy as np
from onnx import TensorProto

from mcuplan.formats.onnx import protos
from mcuplan.formats.onnx.builder import Builder
from mcuplan.formats.onnx.constants import integers, single_value
from mcuplan.formats.onnx.registry import refuse, translates
from mcuplan.ir.graph import Tensor

_UNARY = {
    **{name: name.upper() for name in "Abs Ceil Cos Erf Exp Floor Log Neg Round Sin Sqrt Tanh".split()},
    "HardSwish": "HARD_SWISH",
    "Not": "LOGICAL_NOT",
    "Sigmoid": "LOGISTIC",
}
_BINARY = {
    **{name: name.upper() for name in "Add Sub Mul Div Greater Less PRelu".split()},
    "And": "LOGICAL_AND",
    "Or": "LOGICAL_OR",
    "Xor": "NOT_EQUAL",
    "GreaterOrEqual": "GREATER_EQUAL",
    "LessOrEqual": "LESS_EQUAL",
}
_VARIADIC = {"Max": "MAXIMUM", "Min": "MINIMUM", "Sum": "ADD", "Mean": "ADD"}


@translates(" ".join(_UNARY))
def unary(b: Builder, x: Tensor) -> Tensor:
    return b.apply(_UNARY[b.node.op_type], x)


@translates(" ".join(_BINARY))
def binary(b: Builder, x: Tensor, y: Tensor) -> Tensor:
    return b.apply(_BINARY[b.node.op_type], x, y)


@translates(" ".join(_VARIADIC))
def variadic(b: Builder, *operands: Tensor) -> Tensor:
    result = functools.reduce(functools.partial(b.apply, _VARIADIC[b.node.op_type]), operands)
    return b.apply("DIV", result, len(operands)) if b.node.op_type == "Mean" else result


@translates("Equal")
def equal(b: Builder, x: Tensor, y: Tensor) -> Tensor:
    """TFLite's maximum is never below the lowest float, so whether it is minus infinity is asked of each element."""
    if single_value(y) == -math.inf and (operands := b.operands_of(x, "REDUCE_MAX")):
        each = b.apply("EQUAL", operands[0], -math.inf)
        return b.reshape(b.reduce("REDUCE_ALL", each, integers(operands[1])), np.broadcast_shapes(x.shape, y.shape))
    return b.apply("EQUAL", x, y)


@translates("Pow")
def power(b: Builder, x: Tensor, exponent: Tensor) -> Tensor:
    kind = {2.0: "SQUARE", 0.5: "SQRT", -0.5: "RSQRT"}.get(single_value(exponent))
    if kind and x.type == "float32" and len(exponent.shape) <= len(x.shape):
        return b.apply(kind, x)
    type = "float32" if "float32" in (x.type, exponent.type) else x.type
    return b.cast(b.apply("POW", b.cast(x, type), b.cast(exponent, type)), x.type)


@translates("Mod")
def modulo(b: Builder, x: Tensor, y: Tensor, *, fmod: int = 0) -> Tensor:
    """With `fmod` the result has the sign of x, and otherwise that of y."""
    if not fmod:
        return b.apply("FLOOR_MOD", x, y)
    if x.type != "float32":
        return b.apply("SUB", x, b.apply("MUL", b.apply("DIV", x, y), y))
    size = b.apply("FLOOR_MOD", b.apply("ABS", x), b.apply("ABS", y))
    return b.apply("SELECT_V2", b.apply("LESS", x, 0), b.apply("NEG", size), size)


@translates("Reciprocal")
def reciprocal(b: Builder, x: Tensor) -> Tensor:
    return b.apply("DIV", 1, x)


@translates("Sign")
def sign(b: Builder, x: Tensor) -> Tensor:
    return b.apply("SUB", *(b.cast(b.apply(test, x, 0), x.type) for test in ("GREATER", "LESS")))


@translates("Tan")
def tangent(b: Builder, x: Tensor) -> Tensor:
    return b.apply("DIV", b.apply("SIN", x), b.apply("COS", x))


@translates("Sinh Cosh")
def hyperbolic(b: Builder, x: Tensor) -> Tensor:
    cosh = b.apply("MUL", b.apply("ADD", b.apply("EXP", x), b.apply("EXP", b.apply("NEG", x))), 0.5)
    return cosh if b.node.op_type == "Cosh" else b.apply("MUL", cosh, b.apply("TANH", x))


@translates("Atan Asin Acos")
def inverse_trigonometry(b: Builder, x: Tensor) -> Tensor:
    if b.node.op_type == "Atan":
        return b.apply("ATAN2", x, b.expand(b.constant(1, x.type), x.shape))
    other = b.apply("SQRT", b.apply("MUL", b.apply("SUB", 1, x), b.apply("ADD", x, 1)))
    return b.apply("ATAN2", x, other) if b.node.op_type == "Asin" else b.apply("ATAN2", other, x)


@translates("Expm1")
def exp_minus_one(b: Builder, x: Tensor) -> Tensor:
    """tanh(x / 2) * (exp(x) + 1) is the same, and loses no digits near 0."""
    return b.apply("MUL", b.apply("TANH", b.apply("MUL", x, 0.5)), b.apply("ADD", b.apply("EXP", x), 1))


@translates("Log1p")
def log_of_one_plus(b: Builder, x: Tensor) -> Tensor:
    """Near 0 the sum with 1 is rounded, and the quotient makes up for what that loses."""
    total = b.apply("ADD", x, 1, keeps_infinity=True)
    logarithm, rounded = b.apply("LOG", total), b.apply("SUB", total, 1)
    corrected = b.apply(
        "SELECT_V2", b.apply("EQUAL", rounded, 0), x, b.apply("MUL", logarithm, b.apply("DIV", x, rounded))
    )
    return b.apply("SELECT_V2", b.apply("LESS", b.apply("ABS", x), 0.5), corrected, logarithm)


@translates("IsNaN")
def is_nan(b: Builder, x: Tensor) -> Tensor:
    return b.apply("NOT_EQUAL", x, x)


@translates("IsInf")
def is_infinite(b: Builder, x: Tensor, *, detect_negative: int = 1, detect_positive: int = 1) -> Tensor:
    largest = float(np.finfo(np.float32).max)
    below = b.apply("LESS", x, -largest if detect_negative else -math.inf)
    return b.apply("LOGICAL_OR", below, b.apply("GREATER", x, largest if detect_positive else math.inf))


@translates("Where")
def where(b: Builder, condition: Tensor, x: Tensor, y: Tensor) -> Tensor:
    return b.apply("SELECT_V2", condition, x, y)


@translates("Cast", ignores="saturate round_mode")
def cast(b: Builder, x: Tensor, *, to: int) -> Tensor:
    """All floats are computed as float32, so only a constant is rounded to float16."""
    if to == TensorProto.FLOAT16 and x.is_constant:
        b.reserve("float32", x.shape)
        return b.constant(x.value.astype(np.float16), "float32")
    refuse(
        to == TensorProto.DOUBLE and x.type in ("int32", "int64") and not x.is_constant, "a cast of integers to double"
    )
    return b.cast(x, protos.type_name(to, protos.INNER_TYPES))


@translates("CastLike", ignores="saturate round_mode")
def cast_like(b: Builder, x: Tensor, like: Tensor) -> Tensor:
    refuse(isinstance(like, protos.Nibbles), "a cast to 4 bits")
    return b.cast(x, like.type)
