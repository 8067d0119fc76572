"""Activation functions. Those that are missing here, such as Mish, come from the functions that define them."""

import math

from mcuplan.formats.onnx.builder import Builder
from mcuplan.formats.onnx.constants import single_value
from mcuplan.formats.onnx.registry import refuse, translates
from mcuplan.ir.graph import Tensor
from mcuplan.ops.activations import BOUNDS
from mcuplan.ops.movement import axis_of


@translates("Relu")
def relu(b: Builder, x: Tensor) -> Tensor:
    return b.apply("RELU", x) if x.type == "float32" else b.apply("MAXIMUM", x, 0)


@translates("Clip")
def clip(b: Builder, x: Tensor, min: Tensor | float | None = None, max: Tensor | float | None = None) -> Tensor:
    low, high = (each if isinstance(each, Tensor | None) else b.constant(each, x.type) for each in (min, max))
    bounds = single_value(low) if low else -math.inf, single_value(high) if high else math.inf
    for kind, own in BOUNDS.items():
        if own == bounds and x.type == "float32":
            return b.apply(kind, x)
    x = b.apply("MAXIMUM", b.reshape(low, ()), x) if low else x
    return b.apply("MINIMUM", b.reshape(high, ()), x) if high else x


@translates("LeakyRelu")
def leaky_relu(b: Builder, x: Tensor, *, alpha: float = 0.01) -> Tensor:
    return b.apply("LEAKY_RELU", x, alpha=alpha)


@translates("Elu")
def elu(b: Builder, x: Tensor, *, alpha: float = 1.0) -> Tensor:
    y = b.apply("ELU", x)
    return y if alpha == 1 else b.apply("LEAKY_RELU", y, alpha=alpha)


@translates("Selu")
def selu(b: Builder, x: Tensor, *, alpha: float = 1.6732632, gamma: float = 1.050701) -> Tensor:
    return b.apply("MUL", elu(b, x, alpha=alpha), gamma)


@translates("Gelu")
def gelu(b: Builder, x: Tensor, *, approximate: str = "none") -> Tensor:
    refuse(approximate not in ("none", "tanh"), f"the approximation {approximate!r}")
    return b.apply("GELU", x, approximate=approximate == "tanh")


@translates("HardSigmoid")
def hard_sigmoid(b: Builder, x: Tensor, *, alpha: float = 0.2, beta: float = 0.5) -> Tensor:
    return b.apply("RELU_0_TO_1", b.apply("ADD", b.apply("MUL", x, alpha), beta))


@translates("Swish")
def swish(b: Builder, x: Tensor, *, alpha: float = 1.0) -> Tensor:
    return b.apply("MUL", x, b.apply("LOGISTIC", x if alpha == 1 else b.apply("MUL", x, alpha)))


@translates("Softplus")
def softplus(b: Builder, x: Tensor) -> Tensor:
    """log(1 + exp(x)) is max(x, 0) + log(1 + exp(-|x|)), which cannot overflow."""
    small = b.apply("EXP", b.apply("NEG", b.apply("ABS", x)))
    return b.apply("ADD", b.apply("RELU", x), b.apply("LOG", b.apply("ADD", small, 1)))


@translates("Softmax LogSoftmax Hardmax")
def along_an_axis(b: Builder, x: Tensor, *, axis: int | None = None) -> Tensor:
    return softmax(b, x, axis, b.node.opset, b.node.op_type)


def softmax(b: Builder, x: Tensor, axis: int | None = None, opset: int = 13, op_type: str = "Softmax") -> Tensor:
    """Before opset 13, it works on all the axes from `axis` on at once."""
    axis = axis_of((1 if opset < 13 else -1) if axis is None else axis, len(x.shape))
    rows = b.reshape(x, (*x.shape[:axis], -1)) if opset < 13 else b.move_axis(x, axis, -1)
    if op_type == "Hardmax":
        best = b.emit("ARG_MAX", [rows, b.constant(-1, "int32")], rows.shape[:-1], "int32")
        positions = b.constant(range(rows.shape[-1]), "int32")
        y = b.cast(b.apply("EQUAL", b.reshape(best, (*best.shape, 1)), positions), x.type)
    else:
        y = b.apply("SOFTMAX", rows, beta=1.0) if op_type == "Softmax" else b.apply("LOG_SOFTMAX", rows)
    return b.reshape(y, x.shape) if opset < 13 else b.move_axis(y, -1, axis)
