"""Tensors: their types, shapes and quantisation, and the values of constants."""

import math
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Shape = tuple[int, ...]
Origin = tuple[int, int]
"""The index of a subgraph in the file, and that of a tensor or an operator within it.

An ONNX file has only subgraph 0. All operators that one of its nodes becomes have that node's index.
"""

NUMERIC_TYPES = (
    *("bool", "int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "float16", "float32"),
    *("uint64", "complex64"),
)
"""A type's position is its value in the generated C's `net_type`, so new types go at the end."""


@dataclass(frozen=True)
class Quantization:
    """real = scale * (stored - zero_point), with one pair for the tensor or one per index of `axis`."""

    scales: tuple[float, ...]
    zero_points: tuple[int, ...]
    axis: int = 0

    @classmethod
    def symmetric(cls, scales: Array, axis: int = 0) -> Self:
        """These scales, rounded to float32 as a file holds them, with zero points of 0."""
        return cls(tuple(scales.astype(np.float32).tolist()), (0,) * len(scales), axis)


@dataclass(frozen=True, eq=False)
class Tensor:
    name: str
    type: str
    """One of NUMERIC_TYPES, by the time an operator's limits see it. Constants stored as int4 are read as int8."""
    shape: Shape
    quantization: Quantization | None = None
    data: Array | None = field(default=None, repr=False)
    """The value of a constant, or the value that `init` gives a variable."""
    variable: bool = False
    """A variable lives in the state, from one run to the next."""
    unknown_axes: tuple[int, ...] = ()
    """Axes whose size in `shape` is only a placeholder, until shapes are inferred."""
    origin: Origin | None = None
    """Where the file has a tensor with the same values, if it has one. Verification compares the two."""
    unknown_rank: bool = False
    """The file gives no shape, and does not say that it is a scalar either."""
    stored_sparse: bool = False
    """The file holds it in a sparse format, which `data` no longer shows."""
    batch_axes: tuple[int, ...] | None = None
    """The axes of an input that count samples, if the file tells. ONNX does, by the names of its open sizes."""

    @property
    def open_lengths(self) -> tuple[int, ...]:
        """The unknown axes other than the batch, which is by default the first axis of any input but a vector."""
        usual = (0,) if len(self.shape) > 1 else ()
        batch = usual if self.batch_axes is None else self.batch_axes
        return tuple(axis for axis in self.unknown_axes if axis not in batch)

    @property
    def is_numeric(self) -> bool:
        return self.type in NUMERIC_TYPES

    @property
    def dtype(self) -> np.dtype[Any]:
        return np.dtype(self.type)

    @property
    def count(self) -> int:
        return math.prod(self.shape)

    @property
    def bytes(self) -> int:
        return self.count * self.dtype.itemsize

    @property
    def rows(self) -> int:
        """The length of the first axis that is longer than 1, such as 96 for an image of [1, 96, 64, 3]."""
        return next((size for size in self.shape if size > 1), 1)

    @property
    def is_constant(self) -> bool:
        return self.data is not None and not self.variable

    @property
    def value(self) -> Array:
        """`data`, for callers that already know that the tensor is constant."""
        assert self.data is not None
        return self.data

    @property
    def scale(self) -> float:
        return self.quantization.scales[0] if self.quantization else 0.0

    @property
    def zero_point(self) -> int:
        return self.quantization.zero_points[0] if self.quantization else 0


def constant(name: str, data: Array, quantization: Quantization | None = None) -> Tensor:
    return Tensor(name, data.dtype.name, data.shape, quantization, data)


OMITTED = Tensor("omitted", "float32", (0,), data=np.zeros(0, np.float32))
"""Stands for an optional operand that the model leaves out."""
