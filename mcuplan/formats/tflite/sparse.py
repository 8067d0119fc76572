"""Expands sparse weights, so that nothing after the reader has to know of them.

A sparse tensor is a tree with one level for each axis, in the file's traversal order. A dense level has every index,
and a compressed one lists the indices under each node of the level above. The leaves are the stored values. An axis
that is cut into blocks has two levels: one that counts the blocks, and a dense one within a block.
"""

import math
from typing import Any

import numpy as np

from mcuplan import limits
from mcuplan.errors import InvalidModelError
from mcuplan.formats.tflite.schema import Schema
from mcuplan.formats.tflite.tables import numbers
from mcuplan.ir.graph import Array, Shape

_DENSE, _COMPRESSED = 0, 1


def expanded(sparsity: Any, values: Array, shape: Shape, schema: Schema) -> Array:
    """The dense array. As in LiteRT, an element that is not stored is 0, whatever the zero point."""
    limits.require("its size in bytes once expanded", math.prod(shape) * values.itemsize, limits.FILE_BYTES)
    positions = np.zeros(1, np.int64)  # Where each node of the current level starts in the flat dense array.
    for level, (length, stride) in enumerate(_axes(sparsity, shape)):
        table = sparsity.DimMetadata(level)
        if table.Format() == _DENSE:
            # Every node takes at least a byte of the file further down, which bounds the memory that this needs.
            _require(table.DenseSize() == length and len(positions) * length <= len(table._tab.Bytes), "sizes")
            positions = np.add.outer(positions, np.arange(length) * stride).ravel()
            continue
        segments = _vector(schema, table.ArraySegmentsType(), table.ArraySegments())
        indices = _vector(schema, table.ArrayIndicesType(), table.ArrayIndices())
        counts = np.diff(segments)
        _require(table.Format() == _COMPRESSED and len(segments) == len(positions) + 1, "segments")
        _require(segments[0] == 0 and segments[-1] == len(indices) and counts.min(initial=0) >= 0, "segments")
        _require(((indices >= 0) & (indices < length)).all(), "indices")
        positions = np.repeat(positions, counts) + indices * stride
    _require(len(positions) == len(values) == len(np.unique(positions)), "values")
    dense = np.zeros(math.prod(shape), values.dtype)
    dense[positions] = values
    return dense.reshape(shape)


def _axes(sparsity: Any, shape: Shape) -> list[tuple[int, int]]:
    """For each level, how many indices it has, and how far apart they lie in the flat dense tensor."""
    order, blocked = (numbers(sparsity, field, 2 * limits.RANK) for field in ("TraversalOrder", "BlockMap"))
    _require(sorted(order) == list(range(len(shape) + len(blocked))), "traversal order")
    _require(sparsity.DimMetadataLength() == len(order), "levels")
    _require(len(set(blocked) & set(range(len(shape)))) == len(blocked), "blocks")
    axes = [(size, math.prod(shape[axis + 1 :])) for axis, size in enumerate(shape)]
    for axis in blocked:
        block = sparsity.DimMetadata(order.index(len(axes))).DenseSize()
        length, stride = axes[axis]
        _require(block > 0 and length % block == 0, "blocks")
        axes[axis] = length // block, stride * block
        axes.append((block, stride))
    return [axes[axis] for axis in order]


def _vector(schema: Schema, tag: int, raw: Any) -> Array:
    table = schema.member("SparseIndexVector", tag, raw)
    return np.array(table.ValuesAsNumpy() if table and table.ValuesLength() else [], np.int64)


def _require(holds: object, part: str) -> None:
    if not holds:
        raise InvalidModelError(f"it is sparse, but its shape and its {part} do not agree")
