"""Turns the messages of an ONNX file into plain values: texts, arrays and shapes."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import AttributeProto, TensorProto

from mcuplan import limits
from mcuplan.errors import InvalidModelError, UnsupportedModelError, naming
from mcuplan.ir.graph import Shape, Tensor

TYPES: dict[int, str] = {
    TensorProto.FLOAT: "float32",
    TensorProto.FLOAT16: "float32",
    TensorProto.BOOL: "bool",
    TensorProto.INT8: "int8",
    TensorProto.INT16: "int16",
    TensorProto.INT32: "int32",
    TensorProto.INT64: "int64",
    TensorProto.UINT8: "uint8",
    TensorProto.UINT16: "uint16",
    TensorProto.UINT32: "uint32",
}
"""The element types that inputs and outputs may have, and what they are in C."""
INNER_TYPES = TYPES | {TensorProto.DOUBLE: "float32"}
CONSTANT_TYPES = INNER_TYPES | {TensorProto.BFLOAT16: "float32", TensorProto.INT4: "int8", TensorProto.UINT4: "uint8"}


def text(name: str | bytes) -> str:
    """Protobuf gives bytes for a string that is not valid UTF-8."""
    limits.require("the length of a name", len(name), limits.NAME_BYTES)
    return name if isinstance(name, str) else name.decode(errors="replace")


def type_name(code: int, among: dict[int, str]) -> str:
    if code not in among:
        name = TensorProto.DataType.Name(code).lower() if code in TensorProto.DataType.values() else code
        raise UnsupportedModelError(f"the type {name} is not supported")
    return among[code]


def checked_shape(sizes: Sequence[int], type: str) -> Shape:
    shape = tuple(map(int, sizes))
    if min(shape, default=0) < 0:
        raise InvalidModelError(f"the shape {list(shape)} has a negative size")
    limits.require("the rank of a tensor", len(shape), limits.RANK)
    size = math.prod(filter(None, shape)) * np.dtype(type).itemsize
    limits.require("the size in bytes of a tensor", size, limits.TENSOR_BYTES)
    return shape


@dataclass(frozen=True, eq=False)
class Nibbles(Tensor):
    """A constant of 4-bit integers, held in 8 bits."""


def constant_of(tensor: TensorProto) -> Tensor:
    type = type_name(tensor.data_type, CONSTANT_TYPES)
    shape = checked_shape(tensor.dims, type)
    if tensor.data_location == TensorProto.EXTERNAL:  # The library would look for it in the working directory.
        raise UnsupportedModelError("external data is not supported in this place")
    try:
        with np.errstate(all="ignore"):
            data = onnx.numpy_helper.to_array(tensor).astype(type, copy=False)
    except (ValueError, TypeError) as error:
        raise InvalidModelError(f"the data of {text(tensor.name)!r} does not fill its shape {list(shape)}") from error
    cls = Nibbles if tensor.data_type in (TensorProto.INT4, TensorProto.UINT4) else Tensor
    return cls(text(tensor.name), type, shape, data=data)


def declared_sizes(value: onnx.ValueInfoProto) -> list[int | str] | None:
    """Each size, or the name of an open one, which may be empty. None if not even the rank is declared."""
    if not value.type.tensor_type.HasField("shape"):
        return None
    axes = value.type.tensor_type.shape.dim
    return [
        axis.dim_value if axis.HasField("dim_value") and axis.dim_value >= 0 else text(axis.dim_param) for axis in axes
    ]


def plain_attribute(attribute: AttributeProto) -> Any:
    """The value of an attribute other than a graph."""
    match attribute.type:
        case AttributeProto.TENSOR:
            return constant_of(attribute.t)
        case AttributeProto.STRING:
            return text(attribute.s)
        case AttributeProto.STRINGS:
            return [text(each) for each in attribute.strings]
        case AttributeProto.INT | AttributeProto.INTS | AttributeProto.FLOAT | AttributeProto.FLOATS:
            return onnx.helper.get_attribute_value(attribute)
    raise UnsupportedModelError(f"the kind of its attribute {text(attribute.name)!r} is not supported")


def load_external_data(model: onnx.ModelProto, folder: Path, room: int) -> tuple[Path, ...]:
    """Move the weights that lie in other files into the model, up to `room` bytes. Returns those files."""
    files: dict[Path, None] = {}
    nodes = [*model.graph.node, *(node for function in model.functions for node in function.node)]
    for tensor in (*model.graph.initializer, *_tensors_in(nodes)):
        if tensor.data_location != TensorProto.EXTERNAL:
            continue
        entries = {entry.key: text(entry.value) for entry in tensor.external_data}
        location = entries.get("location", "")
        with naming(f"its weight file {location!r}"):
            try:
                path = (folder / location).resolve()
                if not path.is_relative_to(folder.resolve()):
                    raise InvalidModelError("lies outside the model's folder")
                if not path.is_file():
                    raise InvalidModelError("is missing: copy it into the model's folder")
                size, offset = path.stat().st_size, int(entries.get("offset", 0))
                length = int(entries.get("length", size - offset))
                if not 0 <= offset <= offset + length <= size:
                    raise InvalidModelError(f"is too short for {text(tensor.name)!r}, and may be truncated")
                room -= length
                limits.require("the model's size with it", limits.FILE_BYTES - room, limits.FILE_BYTES)
                with path.open("rb") as file:
                    file.seek(offset)
                    tensor.raw_data = file.read(length)
            except (OSError, ValueError, RuntimeError) as error:
                raise InvalidModelError(f"cannot be read: {error}") from error
        tensor.data_location = TensorProto.DEFAULT
        del tensor.external_data[:]
        files[path] = None
    return tuple(files)


def _tensors_in(nodes: Sequence[onnx.NodeProto]) -> Iterator[TensorProto]:
    for node in nodes:
        for attribute in node.attribute:
            if attribute.HasField("t"):
                yield attribute.t
            if attribute.HasField("g"):
                yield from attribute.g.initializer
                yield from _tensors_in(attribute.g.node)
