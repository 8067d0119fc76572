"""Real functions of quantised tensors, tabulated with the references' own order of float operations."""

from collections.abc import Callable

import numpy as np

from mcuplan.ir.graph import Array, Tensor

Function = Callable[[Array], Array]
Pair = tuple[float, int]
"""A scale and a zero point."""


def exactly(function: Function) -> Function:
    """The function, computed in float64 and rounded once, so that it does not depend on the host's math library."""
    return lambda x: function(x.astype(np.float64)).astype(x.dtype)


def round_away(x: Array) -> Array:
    whole = np.trunc(x)
    return np.asarray(whole + np.where(np.abs(x - whole) >= 0.5, np.sign(x), 0))


def saturated(x: Array, type: str) -> Array:
    """Clamps whole-numbered floats into an integer type of fewer than 64 bits. NaN becomes its lowest value."""
    info = np.iinfo(type)
    return np.asarray(np.fmin(np.fmax(x.astype(np.float64), info.min), info.max).astype(type))


def real(stored: Array, tensor: Tensor) -> Array:
    return (stored.astype(np.float32) - tensor.zero_point) * np.float32(tensor.scale)


def through_reals(function: Function, input: Tensor, output: Tensor) -> Function:
    """The function on stored 8-bit values: it dequantises them, applies `function`, and quantises the result."""

    def evaluate(stored: Array) -> Array:
        steps = function(real(stored, input)) * (1 / np.float32(output.scale))
        return saturated(round_away(steps) + output.zero_point, output.type)

    return evaluate


@np.errstate(all="ignore")
def interpolation_table(function: Function, input: Pair, output_scale: float, precision: str = "float32") -> Array:
    """The function at 513 evenly spaced int16 inputs, between which a kernel interpolates.

    A straight line between two points misses the curve most in the middle. As in the references, each point is moved
    by half of that error, which spreads it over the interval.
    """
    ends = np.array([-32768, 32767], precision)
    first, last = (ends - input[1]) * input[0]
    step = (last - first) / 512
    gain = 65536 / np.diff(ends * output_scale)
    x = first + np.arange(513, dtype=precision) * step
    y = function(x) * gain
    points = round_away(y[:-1])
    error = round_away((y[1:] + points) / 2) - round_away(function(x[:-1] + step / 2) * gain)
    points -= round_away(np.where(np.isfinite(error), error, 0) / 2)
    return saturated(np.append(points, round_away(function(np.array([last])) * gain)), "int16")
