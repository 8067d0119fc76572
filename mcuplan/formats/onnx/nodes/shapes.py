"""Nodes that make constants, tell shapes, or give the same elements another shape or order."""

import math
from collections.abc import Sequence

import numpy as np
from onnx import TensorProto

from mcuplan.formats.onnx import protos
from mcuplan.formats.onnx.builder import Builder
from mcuplan.formats.onnx.constants import Numbers, int32, integers, known
from mcuplan.formats.onnx.registry import Value, refuse, translates
from mcuplan.ir.graph import Tensor
from mcuplan.ops.movement import axis_of


@translates("Constant")
def literal(
    b: Builder,
    *,
    value: Tensor | None = None,
    value_float: float | None = None,
    value_floats: Sequence[float] | None = None,
    value_int: int | None = None,
    value_ints: Sequence[int] | None = None,
) -> Tensor:
    (given,) = (each for each in (value, value_float, value_floats, value_int, value_ints) if each is not None)
    return value or b.constant(given, "int64" if given in (value_int, value_ints) else "float32")


@translates("ConstantOfShape")
def constant_of_shape(b: Builder, shape: Tensor, *, value: Tensor | None = None) -> Tensor:
    return b.expand(b.reshape(value, ()) if value else b.constant(0, "float32"), integers(shape))


@translates("Range", ignores="stash_type")
def steps(b: Builder, start: Tensor, limit: Tensor, delta: Tensor) -> Tensor:
    first, stop, step = (known(each).item() for each in (start, limit, delta))
    count = max(math.ceil((stop - first) / step), 0)
    b.reserve("int64", [count])
    return b.constant(first + step * np.arange(count), start.type)


@translates("EyeLike")
def eye_like(b: Builder, x: Tensor, *, dtype: int = TensorProto.UNDEFINED, k: int = 0) -> Tensor:
    (rows, columns), type = x.shape, protos.type_name(dtype, protos.INNER_TYPES) if dtype else x.type
    b.reserve(type, x.shape)
    return b.constant(np.eye(rows, columns, k, type))


@translates("Shape", keeps_scales=True)
def shape_of(b: Builder, x: Tensor, *, start: int = 0, end: int | None = None) -> Tensor:
    return b.constant(x.shape[start:end], "int64")


@translates("Size", keeps_scales=True)
def size_of(b: Builder, x: Tensor) -> Tensor:
    return b.constant(x.count, "int64")


@translates("Identity", keeps_scales=True)
def identity(b: Builder, x: Value) -> Value:
    return x


@translates("Dropout", ignores="seed")
def dropout(
    b: Builder, x: Tensor, ratio: Tensor | float | None = None, training: Tensor | None = None
) -> tuple[Tensor, ...]:
    refuse(training and known(training).any(), "training mode")
    return x, b.expand(b.constant(True), x.shape)


@translates("Reshape", keeps_scales=True)
def reshape(b: Builder, x: Tensor, shape: Tensor, *, allowzero: int = 0) -> Tensor:
    return b.reshape(x, [size if size or allowzero else x.shape[i] for i, size in enumerate(integers(shape))])


@translates("Flatten", keeps_scales=True)
def flatten(b: Builder, x: Tensor, *, axis: int = 1) -> Tensor:
    return b.reshape(x, (math.prod(x.shape[:axis]), math.prod(x.shape[axis:])))


@translates("Squeeze", keeps_scales=True)
def squeeze(b: Builder, x: Tensor, axes: Numbers = ()) -> Tensor:
    named = {axis_of(axis, len(x.shape)) for axis in integers(axes)}
    return b.reshape(x, [size for i, size in enumerate(x.shape) if (i not in named if named else size != 1)])


@translates("Unsqueeze", keeps_scales=True)
def unsqueeze(b: Builder, x: Tensor, axes: Numbers) -> Tensor:
    shape, added = list(x.shape), integers(axes)
    for axis in sorted(axis_of(axis, len(shape) + len(added)) for axis in added):
        shape.insert(axis, 1)
    return b.reshape(x, shape)


@translates("Transpose", keeps_scales=True)
def transpose(b: Builder, x: Tensor, *, perm: Sequence[int] = ()) -> Tensor:
    return b.transpose(x, [axis_of(axis, len(x.shape)) for axis in perm] or range(len(x.shape))[::-1])


@translates("Expand")
def expand(b: Builder, x: Tensor, shape: Tensor) -> Tensor:
    return b.expand(x, integers(shape))


@translates("Tile")
def tile(b: Builder, x: Tensor, repeats: Tensor) -> Tensor:
    shape = [size * times for size, times in zip(x.shape, integers(repeats), strict=True)]
    if x.is_constant:
        b.reserve(x.type, shape)
        return b.constant(np.tile(x.value, integers(repeats)))
    return b.move("TILE", x, [int32(integers(repeats))], shape)


@translates("DepthToSpace")
def depth_to_space(b: Builder, x: Tensor, *, blocksize: int, mode: str = "DCR") -> Tensor:
    batch, channels, height, width = x.shape
    depth, last = channels // blocksize**2, b.move_axis(x, 1, -1)
    shape = batch, height * blocksize, width * blocksize, depth
    if mode == "DCR":
        return b.move_axis(b.move("DEPTH_TO_SPACE", last, [], shape, block_size=blocksize), -1, 1)
    blocks = b.reshape(last, (batch * height, width, depth, blocksize, blocksize))  # This is PyTorch's PixelShuffle.
    return b.move_axis(b.reshape(b.transpose(blocks, (0, 3, 1, 4, 2)), shape), -1, 1)


@translates("SpaceToDepth")
def space_to_depth(b: Builder, x: Tensor, *, blocksize: int, mode: str = "DCR") -> Tensor:
    batch, depth, height, width = x.shape
    shape = batch, height // blocksize, width // blocksize, depth * blocksize**2
    last = b.move("SPACE_TO_DEPTH", b.move_axis(x, 1, -1), [], shape, block_size=blocksize)
    if mode != "DCR":
        last = b.reshape(b.transpose(b.reshape(last, (-1, blocksize**2, depth)), (0, 2, 1)), shape)
    return b.move_axis(last, -1, 1)
