"""Nodes on quantised tensors. Each becomes float operators between DEQUANTIZE and QUANTIZE, as in a QDQ file.

`integers` later makes one integer operator of each such group, whichever way the file spelled it.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from onnx import TensorProto

from mcuplan.errors import InvalidModelError, UnsupportedModelError
from mcuplan.formats.onnx import protos
from mcuplan.formats.onnx.builder import Builder
from mcuplan.formats.onnx.constants import dequantized, integers, known
from mcuplan.formats.onnx.nodes import activations, convolutions, pools, products
from mcuplan.formats.onnx.registry import ONNXRUNTIME, refuse, translates
from mcuplan.ir.graph import Array, Quantization, Tensor
from mcuplan.ops.movement import axis_of
from mcuplan.ops.scalings import QUANTIZED


def _spread(values: Array, x: Tensor, axis: int, block_size: int) -> Array:
    """Scales or zero points, in a shape that broadcasts against `x`."""
    if values.size == 1:
        return values.reshape(())
    axis = axis_of(axis, len(x.shape))
    if block_size:
        return values.take(np.arange(x.shape[axis]) // block_size, axis)
    return values.reshape(x.shape[axis], *[1] * (len(x.shape) - axis - 1))


def _quantization(
    x: Tensor, type: str, scale: Tensor, zero_point: Tensor | None, axis: int, blocks: int
) -> Quantization:
    refuse(type not in QUANTIZED, f"a quantised tensor of {type}")
    refuse(blocks, "quantising an activation in blocks")
    scales = _spread(known(scale), x, axis, 0).ravel()
    if not (np.isfinite(scales) & (scales > 0)).all():
        raise InvalidModelError("its scale must be finite and above 0")
    points = np.broadcast_to(integers(zero_point or 0), scales.shape)
    return Quantization(tuple(scales.tolist()), tuple(points.tolist()), axis % len(x.shape) if scales.size > 1 else 0)


@translates("QuantizeLinear", ignores="saturate")
@translates("QuantizeLinear", domain=ONNXRUNTIME)
def quantize(
    b: Builder,
    x: Tensor,
    scale: Tensor,
    zero_point: Tensor | None = None,
    *,
    axis: int = 1,
    block_size: int = 0,
    output_dtype: int = 0,
) -> Tensor:
    has_4_bits = isinstance(zero_point, protos.Nibbles)
    refuse(has_4_bits and not x.is_constant, "a 4-bit activation")
    type = zero_point.type if zero_point else protos.type_name(output_dtype or TensorProto.UINT8, protos.TYPES)
    if not x.is_constant:
        quantization = _quantization(x, type, scale, zero_point, axis, block_size)
        return b.emit("QUANTIZE", [b.cast(x, "float32")], x.shape, type, quantization)
    b.reserve("int64", x.shape)
    steps = np.rint(x.value / _spread(known(scale), x, axis, block_size)).astype(np.float64)
    steps += _spread(known(zero_point), x, axis, block_size) if zero_point else 0
    shift = 4 if has_4_bits else 0
    return b.constant(steps.clip(np.iinfo(type).min >> shift, np.iinfo(type).max >> shift), type)


@translates("DequantizeLinear", ignores="output_dtype", keeps_scales=True)
@translates("DequantizeLinear", domain=ONNXRUNTIME, keeps_scales=True)
def dequantize(
    b: Builder, x: Tensor, scale: Tensor, zero_point: Tensor | None = None, *, axis: int = 1, block_size: int = 0
) -> Tensor:
    if x.dtype.kind not in "iu" or (zero_point and zero_point.type != x.type):
        raise InvalidModelError("its input and its zero point must be integers of one type")
    if x.is_constant:
        b.reserve("int64", x.shape)
        points = _spread(known(zero_point), x, axis, block_size) if zero_point else np.array(0)
        return dequantized(x.name, x.value, _spread(known(scale), x, axis, block_size), points)
    quantization = _quantization(x, x.type, scale, zero_point, axis, block_size)
    return b.emit(
        "DEQUANTIZE", [x if x.quantization == quantization else b.relabel(x, quantization)], x.shape, "float32"
    )


def _real(b: Builder, operands: Sequence[Tensor], axis: int = 1) -> Tensor:
    """The floats of an integer tensor, a scale and a zero point."""
    return dequantize(b, *operands[:3], axis=axis)


def _like(b: Builder, y: Tensor, source: Tensor, scale: Tensor, zero_point: Tensor | None = None) -> Tensor:
    """Without a zero point, the result has the type of the node's input."""
    return quantize(b, y, scale, zero_point or b.constant(0, source.type))


def _real_bias(b: Builder, bias: Tensor | None, input_scale: Tensor, weight_scale: Tensor) -> Tensor | None:
    return bias and dequantize(b, bias, b.apply("MUL", input_scale, weight_scale), axis=-1)


@translates("QLinearConv", ignores="kernel_shape", keeps_scales=True)
def convolution(b: Builder, *operands: Tensor, **attributes: Any) -> Tensor:
    bias = _real_bias(b, operands[8] if len(operands) > 8 else None, operands[1], operands[4])
    x, weights = _real(b, operands), _real(b, operands[3:], axis=0)
    return quantize(b, convolutions.convolution(b, x, weights, bias, **attributes), *operands[6:8])


@translates("QLinearMatMul", keeps_scales=True)
def matrix_product(b: Builder, *operands: Tensor) -> Tensor:
    y = products.matrix_product(b, _real(b, operands, axis=-2), _real(b, operands[3:], axis=-1))
    return quantize(b, y, *operands[6:], axis=-2)


@translates("QGemm", domain=ONNXRUNTIME, keeps_scales=True)
def general_product(b: Builder, *operands: Tensor, alpha: float = 1.0, transA: int = 0, transB: int = 0) -> Tensor:
    """The output is float, unless the node gives a scale for it."""
    refuse(alpha != 1, "an alpha other than 1")
    bias = _real_bias(b, operands[6] if len(operands) > 6 else None, operands[1], operands[4])
    x, weights = _real(b, operands), _real(b, operands[3:], axis=0 if transB else 1)
    y = products.general_product(b, x, weights, bias, transA=transA, transB=transB)
    return _like(b, y, operands[0], *operands[7:]) if len(operands) > 7 else y


@translates("QLinearAdd QLinearMul", domain=ONNXRUNTIME, keeps_scales=True)
def arithmetic(b: Builder, *operands: Tensor) -> Tensor:
    y = b.apply(b.node.op_type.removeprefix("QLinear").upper(), _real(b, operands), _real(b, operands[3:]))
    return _like(b, y, operands[0], *operands[6:])


@translates("QLinearSigmoid", domain=ONNXRUNTIME, keeps_scales=True)
def sigmoid(b: Builder, *operands: Tensor) -> Tensor:
    return _like(b, b.apply("LOGISTIC", _real(b, operands)), operands[0], *operands[3:])


@translates("QLinearLeakyRelu", domain=ONNXRUNTIME, keeps_scales=True)
def leaky_relu(b: Builder, *operands: Tensor, alpha: float = 0.01) -> Tensor:
    return _like(b, activations.leaky_relu(b, _real(b, operands), alpha=alpha), operands[0], *operands[3:])


@translates("QLinearSoftmax", domain=ONNXRUNTIME, keeps_scales=True)
def softmax(b: Builder, *operands: Tensor, opset: int, axis: int = -1) -> Tensor:
    return _like(b, activations.softmax(b, _real(b, operands), axis, opset), operands[0], *operands[3:])


@translates("QLinearConcat", domain=ONNXRUNTIME, keeps_scales=True)
def concatenate(b: Builder, scale: Tensor, zero_point: Tensor, *operands: Tensor, axis: int) -> Tensor:
    parts = [_real(b, operands[i:]) for i in range(0, len(operands), 3)]
    return quantize(b, b.concatenate(parts, axis), scale, zero_point)


@translates("QLinearGlobalAveragePool", domain=ONNXRUNTIME, keeps_scales=True)
def global_pool(b: Builder, *operands: Tensor, channels_last: int = 0) -> Tensor:
    x = _real(b, operands)
    axes = range(1, len(x.shape) - 1) if channels_last else range(2, len(x.shape))
    return _like(b, b.reduce("MEAN", x, axes), operands[0], *operands[3:])


@translates("QLinearAveragePool", domain=ONNXRUNTIME, keeps_scales=True)
def pool(b: Builder, *operands: Tensor, channels_last: int = 0, **attributes: Any) -> Tensor:
    channels = -1 if channels_last else 1
    y = pools.pool(b, b.move_axis(_real(b, operands), channels, 1), **attributes)
    return _like(b, b.move_axis(y, 1, channels), operands[0], *operands[3:])


@translates(
    "DynamicQuantizeLinear ConvInteger MatMulInteger", ignores="auto_pad dilations group kernel_shape pads strides"
)
def dynamic(b: Builder, *operands: Tensor) -> Tensor:
    raise UnsupportedModelError("dynamic quantisation is not supported: give the float model to `mcuplan quantize`")
