"""The integer forms of tensors in a quantised file: their types, scales and zero points."""

from typing import NamedTuple, Self

import numpy as np

from mcuplan.formats.onnx.constants import Dequantized
from mcuplan.ir.graph import Array, Quantization, Tensor, constant

_MIDDLE = {"int8": 0, "uint8": 128}


class IntegerGrid(NamedTuple):
    """The real values that an integer tensor with one scale can hold."""

    type: str
    scale: float
    zero_point: int

    @classmethod
    def of(cls, tensor: Tensor) -> Self:
        return cls(tensor.type, tensor.scale, tensor.zero_point)

    @property
    def quantization(self) -> Quantization:
        return Quantization((float(np.float32(self.scale)),), (self.zero_point,))

    @property
    def bounds(self) -> tuple[float, float]:
        limits = np.iinfo(self.type)
        return (limits.min - self.zero_point) * self.scale, (limits.max - self.zero_point) * self.scale

    def as_type(self, type: str) -> Self:
        """The same values in the other 8-bit type. Any other grid stays as it is."""
        if self.type not in _MIDDLE or type not in _MIDDLE:
            return self
        return self._replace(type=type, zero_point=self.zero_point - _MIDDLE[self.type] + _MIDDLE[type])

    def nearest(self, name: str, values: Array | float) -> Tensor:
        limits, steps = np.iinfo(self.type), np.rint(np.asarray(values, np.float64) / self.scale) + self.zero_point
        return constant(name, np.asarray(steps.clip(limits.min, limits.max), self.type), self.quantization)


def has_a_grid(tensor: Tensor) -> bool:
    return tensor.quantization is not None and len(tensor.quantization.scales) == 1


def grid_of_constant(tensor: Tensor) -> IntegerGrid | None:
    """For a float constant that the file stores in 8 or 16 bits with one scale."""
    if not isinstance(tensor, Dequantized) or tensor.stored.itemsize > 2 or not tensor.count:
        return None
    grid = IntegerGrid(tensor.stored.dtype.name, float(tensor.scales.flat[0]), int(tensor.zero_points.flat[0]))
    is_uniform = (tensor.scales == grid.scale).all() and (tensor.zero_points == grid.zero_point).all()
    return grid if is_uniform and 0 < grid.scale < np.inf and grid.type != "uint16" else None


def symmetric_weights(weights: Tensor, axis: int) -> Tensor | None:
    """The weights as int8 with zero point 0 and a scale for each index of `axis`, if that holds them exactly."""
    if not isinstance(weights, Dequantized):
        return None
    centred = weights.stored.astype(np.int64) - weights.zero_points
    by_channel = np.moveaxis(weights.scales, axis, 0).reshape(weights.shape[axis], -1)
    scales = by_channel[:, 0]
    if centred.min() < -128 or centred.max() > 127 or (by_channel != scales[:, None]).any():
        return None
    if not (np.isfinite(scales) & (scales > 0)).all():
        return None
    own = tuple(scales.tolist() if np.ptp(scales) else scales[:1].tolist())
    quantization = Quantization(own, (0,) * len(own), axis if len(own) > 1 else 0)
    return constant(weights.name, np.ascontiguousarray(centred, np.int8), quantization)
