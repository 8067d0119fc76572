"""Tensors that a pass made from those of the file, and how to convert values between the two forms.

All arrays here have a first axis of samples.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from mcuplan.ir.graph import Array, Quantization, Tensor

Values = Mapping[Tensor, Array]


@dataclass(frozen=True, eq=False, kw_only=True)
class Derived(Tensor):
    """Holds the values of `source` in another shape, order of axes or type, or with fewer channels.

    It has no `origin`, since no tensor of the file holds the same bytes.
    """

    source: Tensor
    axes: tuple[int, ...]
    """Its axis i is axis axes[i] of the source, once that has been reshaped if need be."""
    channels: tuple[int, ...] | None = None
    """The indices that it keeps of the last axis, if some were pruned."""


def transposed(tensor: Tensor, axes: Sequence[int]) -> Derived:
    shape = tuple(tensor.shape[axis] for axis in axes)
    return Derived(tensor.name, tensor.type, shape, tensor.quantization, source=tensor, axes=tuple(axes))


def reshaped(tensor: Tensor, shape: Sequence[int]) -> Derived:
    axes = tuple(range(len(shape)))
    return Derived(tensor.name, tensor.type, tuple(shape), tensor.quantization, source=tensor, axes=axes)


def narrowed(tensor: Tensor, channels: Sequence[int]) -> Derived:
    shape, axes = (*tensor.shape[:-1], len(channels)), tuple(range(len(tensor.shape)))
    return Derived(
        tensor.name, tensor.type, shape, tensor.quantization, source=tensor, axes=axes, channels=tuple(channels)
    )


def retyped(tensor: Tensor, type: str, quantization: Quantization | None) -> Derived:
    return Derived(tensor.name, type, tensor.shape, quantization, source=tensor, axes=tuple(range(len(tensor.shape))))


def in_file(tensor: Tensor) -> Tensor:
    """The tensor that this one was derived from in the end, which for most is the tensor itself."""
    return in_file(tensor.source) if isinstance(tensor, Derived) else tensor


def from_file_form(tensor: Tensor, values: Array) -> Array:
    """The values of `tensor`, given those of `in_file(tensor)`."""
    if not isinstance(tensor, Derived):
        return values
    shape = tensor.source.shape if tensor.channels else [tensor.shape[axis] for axis in np.argsort(tensor.axes)]
    values = from_file_form(tensor.source, values).reshape(len(values), *shape)
    values = values.transpose(0, *(axis + 1 for axis in tensor.axes))
    values = values if tensor.channels is None else values.take(tensor.channels, axis=-1)
    return np.ascontiguousarray(_converted(values, tensor.source, tensor))


def to_file_form(tensor: Tensor, values: Array, whole: Array | None = None) -> Array:
    """The values of `in_file(tensor)`, given those of `tensor`.

    Pruned channels are taken from `whole`, which is in the file's form.
    """
    if not isinstance(tensor, Derived):
        return values
    values = _converted(values.reshape(len(values), *tensor.shape), tensor, tensor.source)
    if tensor.channels is not None:
        assert whole is not None
        widened = from_file_form(tensor.source, whole).reshape(len(values), *tensor.source.shape).copy()
        widened[..., tensor.channels] = values
        values = widened
    values = np.ascontiguousarray(values.transpose(0, *np.argsort(tensor.axes) + 1))
    return to_file_form(tensor.source, values.reshape(len(values), *tensor.source.shape), whole)


def through_the_file(
    run: Callable[[Values, Sequence[Tensor]], Values], given: Values, wanted: Sequence[Tensor]
) -> dict[Tensor, Array]:
    """Lets `run(given, wanted)`, which only knows the tensors of the file, take and give derived ones too.

    A pruned tensor is completed with the channels that `run` itself computes, so that a channel which was pruned
    by mistake makes the next operator differ.
    """
    pruned = [tensor for tensor in given if tensor.count < in_file(tensor).count]
    known = {in_file(tensor): to_file_form(tensor, given[tensor]) for tensor in given if tensor not in pruned}
    if pruned:
        whole = run(known, [in_file(tensor) for tensor in pruned])
        known |= {in_file(tensor): to_file_form(tensor, given[tensor], whole[in_file(tensor)]) for tensor in pruned}
    found = run(known, [in_file(tensor) for tensor in wanted])
    return {tensor: from_file_form(tensor, found[in_file(tensor)]) for tensor in wanted}


def _converted(values: Array, old: Tensor, new: Tensor) -> Array:
    """Converts between float32 and 8 bits, or between int8 and uint8 of the same scale."""
    if old.type == new.type:
        return values
    if new.type == "float32":
        return np.asarray((values.astype(np.float32) - old.zero_point) * np.float32(old.scale))
    if old.type != "float32":
        return (values.astype(np.int32) - old.zero_point + new.zero_point).astype(new.dtype)
    steps, limits = values.astype(np.float32) / np.float32(new.scale), np.iinfo(new.dtype)
    rounded = np.trunc(steps.astype(np.float64) + np.copysign(0.5, steps))
    return np.asarray(np.clip(rounded + new.zero_point, limits.min, limits.max), new.dtype)
