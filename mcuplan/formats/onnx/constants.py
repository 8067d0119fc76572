"""What translators do with values that are known at compile time."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from mcuplan.errors import InvalidModelError, UnsupportedModelError
from mcuplan.ir.graph import Array, Tensor, constant
from mcuplan.ops.arithmetic import PLAIN
from mcuplan.ops.functions import FUNCTIONS
from mcuplan.ops.logic import TESTS

Numbers = Tensor | Sequence[int] | int
"""An operand that is an attribute in older opsets, and an input in newer ones."""

_FUNCTIONS = "abs ceil cos exp floor log logical_not logistic neg round rsqrt sin sqrt square tanh"
FOLDS: Mapping[str, Callable[..., Any]] = {
    **{name.upper(): FUNCTIONS[name] for name in _FUNCTIONS.split()},
    **PLAIN,
    **TESTS,
    "MAXIMUM": np.maximum,  # ONNX hands a NaN on, whichever operand has it.
    "MINIMUM": np.minimum,
    "POW": np.power,
    "RELU": lambda x: np.maximum(x, 0),
    "SELECT_V2": np.where,
}
"""Elementwise operators on constants. Unlike `Operator.fold`, they take any type and size, and keep infinities."""


@dataclass(frozen=True, eq=False, kw_only=True)
class Dequantized(Tensor):
    """A float constant that the file stores as integers. The three arrays have its shape, so they can move alike."""

    stored: Array = field(repr=False)
    scales: Array = field(repr=False)
    zero_points: Array = field(repr=False)


def dequantized(name: str, stored: Array, scales: Array, zero_points: Array) -> Dequantized:
    stored, scales, zero_points = np.broadcast_arrays(stored, scales, zero_points)
    data = np.asarray((stored.astype(np.float64) - zero_points) * scales, np.float32)
    return Dequantized(name, "float32", data.shape, data=data, stored=stored, scales=scales, zero_points=zero_points)


def moved(source: Tensor, move: Callable[[Array], Array]) -> Tensor:
    """A constant whose elements are rearranged. It remembers its integers, if it has any."""
    if isinstance(source, Dequantized):
        return dequantized(source.name, *map(move, (source.stored, source.scales, source.zero_points)))
    return constant(source.name, np.asarray(move(source.value)))


def known(tensor: Tensor) -> Array:
    """The value of an operand that cannot wait until run time."""
    if not tensor.is_constant:
        raise UnsupportedModelError(f"its operand {tensor.name!r} must be a constant, but is known only at run time")
    return tensor.value


def integers(numbers: Numbers) -> list[int]:
    values = known(numbers) if isinstance(numbers, Tensor) else np.array(numbers, np.int64)
    if values.dtype.kind not in "iu" and values.size:
        raise InvalidModelError(f"it needs integers where it has {values.dtype.name}")
    return [int(value) for value in values.flat]


def integer(number: Numbers) -> int:
    (value,) = integers(number)
    return value


def int32(values: object) -> Tensor:
    """An operand such as a shape or a list of axes."""
    return constant("indices", np.array(values, np.int32))


def single_value(tensor: Tensor) -> float:
    """The value of a constant with one element. For any other tensor it is NaN, which equals nothing."""
    return float(tensor.value.item()) if tensor.is_constant and tensor.count == 1 else math.nan


def extreme(type: str, sign: int) -> Array:
    """The highest value of a type, or the lowest for a negative sign."""
    if type in ("float32", "bool"):
        return np.array(sign * math.inf if type == "float32" else sign > 0, type)
    return np.array(np.iinfo(type).max if sign > 0 else np.iinfo(type).min, type)
