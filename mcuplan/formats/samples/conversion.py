"""What the numbers of a user's array mean for a tensor, and how they become its values."""

import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from mcuplan.errors import UsageError
from mcuplan.formats.samples.arrays import StoredArray
from mcuplan.ir.graph import Array, Shape, Tensor


class FileForm(NamedTuple):
    """How the model's file has a tensor whose form an option such as --channels-last changed."""

    tensor: Tensor
    convert: Callable[[Array], Array]
    """From samples in the file's form to those in the changed one."""


@dataclass(frozen=True)
class Binding:
    """An array that holds `count` samples for a tensor."""

    name: str
    array: StoredArray
    tensor: Tensor
    count: int
    convert: Callable[[Array], Array]
    """From some samples of the array, each as a flat row, to those of the tensor."""
    is_real: bool
    """Whether the array holds real numbers, as opposed to stored integers."""


def bind(name: str, array: StoredArray, tensor: Tensor, in_file: FileForm | None, notes: list[str]) -> Binding:
    """The array may have the tensor's own form, or the one that it has in the file."""
    if not array.is_numeric:
        hint = ": do its samples differ in size?" if array.dtype.hasobject else ""
        raise UsageError(f"{name} holds {'Python objects' if hint else 'text'}, and no plain numbers{hint}")
    original = in_file.tensor if in_file else tensor
    # A flat row does not show the order of its axes, so it is taken only where there is one order.
    may_be_flat = _long_axes(original.shape) == _long_axes(tensor.shape)
    count, original_count = (_count_samples(array.shape, each.shape, may_be_flat) for each in (tensor, original))
    has_original_type = array.dtype.name == original.type != tensor.type
    has_compiled_type = array.dtype.name == tensor.type != original.type
    form = tensor
    if original_count and not has_compiled_type and (has_original_type or not count):
        notes.append(f"{name} was converted from the model file's form to {tensor.type} {list(tensor.shape)}")
        count, form = original_count, original
    if not count:
        raise UsageError(
            f"{name} has shape {list(array.shape)}; expected {list(tensor.shape)}, or an axis of samples before that"
        )
    typed = _conversion(name, array, form, notes)

    def convert(rows: Array) -> Array:
        values = typed(rows).reshape(len(rows), *form.shape)
        return in_file.convert(values) if in_file and form is not tensor else values

    return Binding(name, array, tensor, count, convert, form.dtype.kind == "f" or array.dtype.name != form.type)


def _long_axes(shape: Shape) -> Shape:
    """Axes of length 1 do not change the order of the elements, so they may come and go."""
    return tuple(size for size in shape if size != 1)


def _count_samples(shape: Shape, wanted: Shape, may_be_flat: bool) -> int:
    """0 if an array of this shape holds no samples of the wanted one."""
    forms = [_long_axes(wanted), *([_long_axes((int(np.prod(wanted)),))] if may_be_flat else [])]
    if _long_axes(shape) in forms:
        return 1
    return shape[0] if shape and _long_axes(shape[1:]) in forms else 0


def _conversion(name: str, array: StoredArray, tensor: Tensor, notes: list[str]) -> Callable[[Array], Array]:
    """Only a quantised tensor's own type means stored values. Any other array holds real ones."""
    kind, wanted = array.dtype.kind, tensor.dtype.kind
    if array.dtype.name == tensor.type or wanted == "c" or (wanted == "f" and kind != "c"):
        return lambda values: values.astype(tensor.dtype, copy=False)
    if kind != "c" and wanted in "iu" and tensor.scale > 0:
        if kind in "iu" and (tensor.scale, tensor.zero_point) != (1, 0) and _fits(array, tensor):
            raise UsageError(
                f"{name} has type {array.dtype.name}, so its numbers could be real values or stored ones, which have "
                f"scale {tensor.scale:g} and zero point {tensor.zero_point}. Save real values with "
                f"np.save(file, x.astype(np.float32)), or stored ones with x.astype(np.{tensor.type})"
            )
        notes.append(f"{name} was quantised to {tensor.type}: scale {tensor.scale:g}, zero point {tensor.zero_point}")
        return functools.partial(_quantized, name, tensor)
    if kind != "c" and _fits(array, tensor):
        return lambda values: values.astype(tensor.dtype)
    raise UsageError(f"{name} has type {array.dtype.name}, with values that {tensor.type} cannot hold")


def _fits(array: StoredArray, tensor: Tensor) -> bool:
    """Whether the tensor's type holds every value exactly."""
    with np.errstate(invalid="ignore"):
        return all(np.array_equal(piece, piece.astype(tensor.dtype)) for piece in array.pieces())


def _quantized(name: str, tensor: Tensor, values: Array) -> Array:
    steps, ends = values.astype(np.float64) / tensor.scale, np.iinfo(tensor.dtype)
    if np.isnan(steps).any():
        raise UsageError(f"{name} holds NaN, which cannot be quantised")
    stored = np.trunc(steps + np.copysign(0.5, steps)) + tensor.zero_point
    return np.asarray(np.clip(stored, ends.min, ends.max), tensor.dtype)
