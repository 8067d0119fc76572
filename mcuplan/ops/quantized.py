"""Compile-time arithmetic that quantised operators share."""

import math
from enum import IntEnum

import numpy as np

from mcuplan.ir.graph import Operator, Tensor
from mcuplan.ops.registry import supported_only_if


class Activation(IntEnum):
    NONE = 0
    RELU = 1
    RELU_N1_TO_1 = 2
    RELU6 = 3
    TANH = 4
    SIGN_BIT = 5


CLAMPS = {
    Activation.NONE: (-math.inf, math.inf),
    Activation.RELU: (0.0, math.inf),
    Activation.RELU_N1_TO_1: (-1.0, 1.0),
    Activation.RELU6: (0.0, 6.0),
}


class Fused(Operator):
    """An operator with a fused activation."""

    fused_activation_function: Activation = Activation.NONE

    @supported_only_if
    def activation_is_a_clamp(self) -> bool:
        """The fused activation is none, RELU, RELU6 or RELU_N1_TO_1."""
        return self.fused_activation_function in CLAMPS

    @property
    def output_range(self) -> tuple[float, float]:
        """The lowest and the highest value that the output may store."""
        activation, output = self.fused_activation_function, self.output
        return finite(CLAMPS[activation]) if output.type == "float32" else clamp_range(activation, output)


def finite(bounds: tuple[float, float]) -> tuple[float, float]:
    """The bounds with infinity cut to the largest float32. The references clamp to that even with no activation."""
    largest = float(np.finfo(np.float32).max)
    return max(bounds[0], -largest), min(bounds[1], largest)


def round_away(value: float) -> int:
    """Round to the nearest integer, halves away from zero, as C's round() does."""
    whole = math.trunc(value)
    return whole + (int(math.copysign(1, value)) if abs(value - whole) >= 0.5 else 0)


def fixed_point(real: float) -> tuple[int, int]:
    """(multiplier, shift) with real = multiplier * 2**(shift - 31), and the multiplier 0 or at least 2**30 in size."""
    fraction, shift = math.frexp(real)
    multiplier = round_away(fraction * 2**31)
    if multiplier == 2**31:
        multiplier, shift = 2**30, shift + 1
    return (multiplier, shift) if multiplier and shift >= -31 else (0, 0)


def clamp_range(activation: Activation, output: Tensor) -> tuple[int, int]:
    """The stored values that a fused activation leaves possible in a quantised output."""
    return stored_range(CLAMPS[activation], output)


def stored_range(bounds: tuple[float, float], output: Tensor) -> tuple[int, int]:
    """Two real bounds as stored values of a quantised tensor, within the range of its type."""
    info = np.iinfo(output.dtype)

    def stored(bound: float) -> int:
        if math.isinf(bound):
            return int(info.min if bound < 0 else info.max)
        with np.errstate(over="ignore"):
            steps = float(np.float32(bound) / np.float32(output.scale))  # The references divide in float32.
        return int(np.clip(output.zero_point + round_away(max(-(2.0**40), min(steps, 2.0**40))), info.min, info.max))

    return stored(bounds[0]), stored(bounds[1])
