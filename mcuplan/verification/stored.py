"""The user's own inputs and outputs, from files or Python, as one array per tensor with a first axis of samples."""

import contextlib
import zipfile
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from mcuplan.errors import UsageError, naming
from mcuplan.ir.graph import Array, Shape, Tensor
from mcuplan.passes.derived import from_file_form, in_file
from mcuplan.plans import Plan

Arrays = Path | str | Mapping[str, ArrayLike] | Sequence[ArrayLike] | Array
"""A .npy or .npz file, or arrays by name or in the model's order."""

LABELS = "labels"


def fed_inputs(plan: Plan) -> dict[int, Tensor]:
    """The inputs that the caller writes, by position: all but those of `--feedback`."""
    return {position: tensor for position, tensor in enumerate(plan.inputs) if not tensor.variable}


def batches(samples: int, sample_size: int) -> Iterator[slice]:
    """Spans of samples of about 64K elements, so that converting them takes little memory beside the result."""
    step = max(1, (1 << 16) // max(1, sample_size))
    return (slice(start, start + step) for start in range(0, samples, step))


def load_arrays(source: Arrays) -> dict[str, Array]:
    """Arrays without names get those of numpy.savez: arr_0, arr_1 and so on."""
    if isinstance(source, np.ndarray):
        source = [source]
    if isinstance(source, Mapping):
        return {name: np.asarray(array) for name, array in source.items()}
    if not isinstance(source, Path | str):
        return {f"arr_{index}": np.asarray(array) for index, array in enumerate(source)}
    try:
        with Path(source).open("rb") as file:
            return load_arrays(np.load(file))
    except OSError as error:
        raise UsageError(f"cannot be read: {error.strerror}") from None
    except (ValueError, EOFError, zipfile.BadZipFile):
        raise UsageError("is not a .npy or .npz file of numbers") from None


class StoredArrays:
    def __init__(self, source: Arrays, side: str) -> None:
        self._subject = source if isinstance(source, Path | str) else f"the given {side}s"
        self._is_list = not isinstance(source, Path | str | Mapping)
        with naming(self._subject):
            self.arrays = load_arrays(source)
        self.unused = [name for name in self.arrays if name != LABELS and not self._is_list]

    def pick(self, plan: Plan, side: str, notes: list[str]) -> list[Array]:
        """The array for each input that is fed, or for each output, in the form that the generated code has."""
        tensors = fed_inputs(plan) if side == "input" else dict(enumerate(plan.outputs))
        aliases = getattr(plan.signature, f"{side}s") if len(plan.signatures) == 1 else {}
        with naming(self._subject):
            arrays = self._named(side, tensors, aliases)
            picked = [
                _in_compiled_form(array, tensor, f"{side}_{position}", notes)
                for array, (position, tensor) in zip(arrays, tensors.items(), strict=True)
            ]
            if len({len(array) for array in picked}) > 1:
                raise UsageError(f"the {side}s hold different numbers of samples: {[len(each) for each in picked]}")
        return picked

    def _named(self, side: str, tensors: Mapping[int, Tensor], aliases: Mapping[str, int]) -> list[Array]:
        """The tensors and the signature's `aliases` are given by position."""
        arrays = self.arrays
        if self._is_list and len(tensors) == 1 < len(arrays) and len({each.shape for each in arrays.values()}) == 1:
            return [np.stack(list(arrays.values()))]  # For a single tensor, a list can only be one of samples.
        numbered = [f"{side}_{position}" for position in tensors]
        by_position = {position: name for name, position in aliases.items()}
        others = [name for name in arrays if name != LABELS]
        # One scheme must name them all, since a tensor called input_1 is often input 0.
        schemes = [
            numbered,
            [by_position.get(position, "") for position in tensors],
            [tensor.name for tensor in tensors.values()],
            [f"arr_{index}" for index in range(len(others))],
            [name for name in others if len(others) == 1 and not name.startswith(("input_", "output_"))],
        ]
        for names in schemes:
            if len(set(names) & set(arrays)) == len(names) == len(tensors):
                self.unused = [name for name in self.unused if name not in names]
                return [arrays[name] for name in names]
        raise UsageError(f"expected arrays named {', '.join(numbered)}, or after the {side}s; found {list(arrays)}")


def _in_compiled_form(array: Array, tensor: Tensor, label: str, notes: list[str]) -> Array:
    """Options such as --channels-last change the form of an input. Arrays made for the file's form still work."""
    original = in_file(tensor)
    has_original_type = array.dtype.name == original.type != tensor.type
    fits, fits_original = (_count_samples(array.shape, each.shape) is not None for each in (tensor, original))
    if fits_original and (has_original_type or not fits):
        with contextlib.suppress(UsageError):
            values = from_file_form(tensor, _typed(_shaped(array, original, label), original, label, []))
            notes.append(f"{label} was converted from the model file's form to {tensor.type} {list(tensor.shape)}")
            return values
    return _typed(_shaped(array, tensor, label), tensor, label, notes)


def _count_samples(shape: Shape, wanted: Shape) -> int | None:
    """Axes of length 1 do not change the order of the elements, so they may come and go."""
    whole, each, wanted = (tuple(size for size in sizes if size != 1) for sizes in (shape, shape[1:], wanted))
    if whole == wanted:
        return 1
    return shape[0] if each == wanted and shape[0] else None


def _shaped(array: Array, tensor: Tensor, label: str) -> Array:
    if count := _count_samples(array.shape, tensor.shape):
        return array.reshape(count, *tensor.shape)
    raise UsageError(
        f"{label} has shape {list(array.shape)}; expected {list(tensor.shape)}, or an axis of samples before that"
    )


def _typed(array: Array, tensor: Tensor, label: str, notes: list[str]) -> Array:
    kinds = array.dtype.kind + tensor.dtype.kind
    if kinds in ("fi", "fu") and tensor.scale > 0:
        notes.append(f"{label} was quantised to {tensor.type}: scale {tensor.scale:g}, zero point {tensor.zero_point}")
        return _quantized(array, tensor, label)
    # Python's own integers arrive as int64, which is harmless; uint8 for int8 is a mistake, whatever the values.
    narrows = array.dtype == np.int64 and np.array_equal(array, array.astype(tensor.dtype))
    if array.dtype.name == tensor.type or kinds in ("ff", "cc") or narrows:
        return array.astype(tensor.dtype, copy=False)
    raise UsageError(f"{label} has type {array.dtype.name}; expected {tensor.type}")


def _quantized(array: Array, tensor: Tensor, label: str) -> Array:
    limits, result = np.iinfo(tensor.dtype), np.empty(array.shape, tensor.dtype)
    for batch in batches(len(array), tensor.count):
        steps = array[batch].astype(np.float64) / tensor.scale
        if np.isnan(steps).any():
            raise UsageError(f"{label} holds NaN, which cannot be quantised")
        result[batch] = np.clip(np.trunc(steps + np.copysign(0.5, steps)) + tensor.zero_point, limits.min, limits.max)
    return result
