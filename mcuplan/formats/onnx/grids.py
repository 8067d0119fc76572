"""Finds the grids on which a quantised file stores its tensors and its weights."""

import numpy as np

from mcuplan.formats.onnx.constants import Dequantized
from mcuplan.ir.graph import Quantization, Tensor, constant
from mcuplan.ir.grids import Grid


def has_a_grid(tensor: Tensor) -> bool:
    return tensor.quantization is not None and len(tensor.quantization.scales) == 1


def grid_of_constant(tensor: Tensor) -> Grid | None:
    """The grid of a float constant, if the file stores it in 8 or 16 bits with one scale."""
    if not isinstance(tensor, Dequantized) or tensor.stored.itemsize > 2 or not tensor.count:
        return None
    grid = Grid(tensor.stored.dtype.name, float(tensor.scales.flat[0]), int(tensor.zero_points.flat[0]))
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
    quantization = Quantization.symmetric(scales, axis) if np.ptp(scales) else Quantization.symmetric(scales[:1])
    return constant(weights.name, np.ascontiguousarray(centred, np.int8), quantization)
