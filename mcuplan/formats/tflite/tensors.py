"""Reads one tensor."""

import math
from typing import Any

import numpy as np
from flatbuffers import number_types

from mcuplan import limits
from mcuplan.errors import InvalidModelError, UnsupportedModelError
from mcuplan.formats.tflite.bits import NARROW_TYPES, unpacked
from mcuplan.formats.tflite.schema import Schema, scalar_in_slot
from mcuplan.formats.tflite.sparse import expanded
from mcuplan.formats.tflite.tables import numbers, text
from mcuplan.integers import ceil_div
from mcuplan.ir.graph import NUMERIC_TYPES, Array, Origin, Quantization, Shape, Tensor

_STORAGE_SLOT = 10
"""Holds Circle's compression type, but the external buffer in TFLite schemas that are newer than ours."""


def read_tensor(table: Any, stored: memoryview, origin: Origin, schema: Schema) -> Tensor:
    bits = NARROW_TYPES.get(table.Type())
    type = f"int{bits}" if bits else (schema.name_in("TensorType", table.Type()) or f"type {table.Type()}").lower()
    shape = tuple(numbers(table, "Shape", limits.RANK))
    if min(shape, default=0) < 0:
        raise InvalidModelError(f"its shape {list(shape)} has a negative size")
    itemsize = np.dtype(type).itemsize if type in NUMERIC_TYPES else 1
    limits.require("its size in bytes", math.prod(filter(None, shape)) * itemsize, limits.TENSOR_BYTES)
    is_circle = schema.format == "circle"
    if scalar_in_slot(table, _STORAGE_SLOT, number_types.Int8Flags if is_circle else number_types.Uint32Flags):
        raise UnsupportedModelError(f"{'compressed' if is_circle else 'external'} weights are not supported")

    if table.IsVariable():
        data = None  # The references reset a variable to zero, whatever the file stores for it.
    elif sparsity := table.Sparsity():
        if type not in NUMERIC_TYPES:
            raise UnsupportedModelError(f"sparse weights of type {type} are not supported")
        data = expanded(sparsity, _values(stored, type, (len(stored) // itemsize,)), shape, schema)
    else:
        data = _values(stored, type, shape, bits) if len(stored) and (bits or type in NUMERIC_TYPES) else None
    if data is not None:
        type = data.dtype.name
    signature = numbers(table, "ShapeSignature", limits.RANK)
    return Tensor(
        name=text(table.Name()) or f"tensor_{origin[1]}",
        type=type,
        shape=shape,
        quantization=_quantization(table.Quantization(), type, shape, data),
        data=data,
        variable=bool(table.IsVariable()),
        unknown_axes=tuple(axis for axis, size in enumerate(signature) if size < 0 and data is None),
        origin=origin,
        unknown_rank=not shape and not table.HasRank(),
        stored_sparse=table.Sparsity() is not None,
    )


def _values(stored: memoryview, type: str, shape: Shape, bits: int | None = None) -> Array:
    count = math.prod(shape)
    expected = ceil_div(count * bits, 8) if bits else count * np.dtype(type).itemsize
    if len(stored) != expected:
        raise InvalidModelError(f"its buffer has {len(stored):,} bytes, but {type} {list(shape)} takes {expected:,}")
    if bits:
        return unpacked(stored, bits)[:count].reshape(shape)
    if type == "bool":
        return np.frombuffer(stored, np.uint8).astype(bool).reshape(shape)
    return np.frombuffer(stored, np.dtype(type).newbyteorder("<")).reshape(shape)


def _quantization(table: Any, type: str, shape: Shape, data: Array | None) -> Quantization | None:
    if table is None or not type.startswith(("int", "uint")):
        return None
    if table.DetailsType():
        raise UnsupportedModelError("custom, blockwise and multi-axis quantisation are not supported")
    most = max(shape, default=1) or 1
    if table.ScaleLength() > most:
        raise InvalidModelError(f"it has {table.ScaleLength():,} scales, but its shape is {list(shape)}")
    scales = numbers(table, "Scale", most)
    if not scales:
        return None
    # The converter may give weights that are all zero an infinite scale, and their bias a scale of NaN.
    if data is not None and not data.any():
        is_bias = data.itemsize >= 4
        scales = [1.0 if scale == math.inf or (is_bias and math.isnan(scale)) else scale for scale in scales]
    if bad := [scale for scale in scales if not 0 <= scale < math.inf]:
        raise InvalidModelError(f"its scale is {bad[0]}, and must be finite and not negative")
    # A bias has only axis 0, but old converters wrote the axis of its weights here.
    axis = table.QuantizedDimension() if len(scales) > 1 and len(shape) > 1 else 0
    if len(scales) > 1 and not (0 <= axis < len(shape) and shape[axis] == len(scales)):
        raise InvalidModelError(f"it has {len(scales)} scales along axis {axis}, but its shape is {list(shape)}")
    zero_points = numbers(table, "ZeroPoint", most) or [0]
    if len(zero_points) not in (1, len(scales)):
        raise InvalidModelError(f"it has {len(scales)} scales but {len(zero_points)} zero points")
    info = np.iinfo(type if type in NUMERIC_TYPES else "int8")
    # Some tools leave an unsigned zero point on int8 weights, where the kernels ignore it.
    highest = max(info.max, 255) if data is not None else info.max
    if bad := [point for point in zero_points if not info.min <= point <= highest]:
        raise InvalidModelError(f"its zero point {bad[0]} lies outside {type}")
    return Quantization(tuple(scales), tuple(zero_points * (len(scales) // len(zero_points))), axis)
