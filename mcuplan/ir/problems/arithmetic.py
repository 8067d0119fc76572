"""Elementwise functions as numbers, for kernels that compute them in a way of their own."""

import math
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np

from mcuplan.ir.graph import Array, Tensor
from mcuplan.ir.problems.requantization import Factor, Requantization, scaled

Bounds = tuple[int, int]
UNBOUNDED = -math.inf, math.inf
EXTREMES = "maximum", "minimum"
SIMPLE_FOR_FLOATS = *EXTREMES, "add", "sub", "mul", "squared_difference", "clamp", "leaky_relu", "prelu"


@dataclass(frozen=True, eq=False)
class Arithmetic:
    inputs: tuple[Tensor, ...]
    """One or two. They broadcast to the output's shape."""


@dataclass(frozen=True, eq=False)
class Sum(Arithmetic):
    """int8 ADD or SUB. Each (input - its zero point) << 20 is scaled, rounding twice, and their sum is requantised."""

    factors: tuple[Factor, Factor]
    """What scales each input."""
    requantization: Requantization
    signs: tuple[int, int] = 1, 1
    """What each input is multiplied by once it has been scaled. SUB has (1, -1)."""

    def terms(self) -> list[Array]:
        """For each input, what each stored value from -128 up adds to the sum."""
        return [
            sign * scaled((np.arange(-128, 128, dtype=np.int64) - tensor.zero_point) << 20, multiplier, -shift)
            for tensor, (multiplier, shift), sign in zip(self.inputs, self.factors, self.signs, strict=True)
        ]

    def gains(self) -> list[float]:
        """For each input, by how many steps the output moves when that input moves by one."""
        output = 2**20 * self.requantization.factor.real
        return [sign * factor.real * output for factor, sign in zip(self.factors, self.signs, strict=True)]


@dataclass(frozen=True, eq=False)
class Product(Arithmetic):
    """int8 MUL. The product of each (input - its zero point) is requantised."""

    requantization: Requantization


class Term(NamedTuple):
    """How a stored value enters a calculation: (value - zero_point) << headroom, scaled by at most 1."""

    zero_point: int
    headroom: int = 0
    factor: Factor = Factor(2**30, 1)

    @property
    def gain(self) -> int | None:
        """What (value - zero_point) is multiplied by, if that is a whole number and so nothing is rounded."""
        gain, rest = divmod(self.factor.multiplier << self.headroom, 1 << 31 - self.factor.shift)
        return None if rest else gain

    def bounds(self, tensor: Tensor) -> Bounds:
        info = np.iinfo(tensor.dtype)
        ends = (np.array([info.min, info.max], np.int64) - self.zero_point) << self.headroom
        low, high = scaled(ends, self.factor.multiplier, -self.factor.shift).tolist()
        return low, high


Operation = Literal["requantize", "add", "sub", "mul", "squared_difference", "prelu"]


@dataclass(frozen=True, eq=False)
class Rescaled(Arithmetic):
    """Any 8-bit or 16-bit operation that combines one term for each input, and requantises the result.

    "requantize" has only one term. "prelu" is as "mul" where the first term is negative.
    """

    operation: Operation
    terms: tuple[Term, ...]
    requantization: Requantization
    positive: Factor | None = None
    """If there is this factor, it alone scales a first term that is not negative, as in PRELU and LEAKY_RELU."""

    @property
    def bounds(self) -> Bounds:
        """The least and the greatest that the terms can be combined into."""
        first, *others = (term.bounds(tensor) for term, tensor in zip(self.terms, self.inputs, strict=True))
        if not others:
            return first
        corners = [(a, b) for a in first for b in others[0]]
        if self.operation == "squared_difference":
            return 0, max((a - b) ** 2 for a, b in corners)
        results = [{"add": a + b, "sub": a - b}.get(self.operation, a * b) for a, b in corners]
        return min(results), max(results)


@dataclass(frozen=True, eq=False)
class ByteTable(Arithmetic):
    """A table that maps each byte to another."""

    entries: Array
    """The result for each input byte, read as unsigned."""

    @property
    def offset(self) -> int | None:
        """What is added to every byte, if that is all that the table does. From uint8 to int8 it is 128."""
        steps = self.entries.view(np.uint8) - np.arange(256, dtype=np.uint8)
        return None if np.ptp(steps) else int(steps[0])


@dataclass(frozen=True, eq=False)
class Sigmoid(Arithmetic):
    """int16 LOGISTIC or TANH, from the table of sigmoid.c.j2, at (input * multiplier) >> shift, rounded."""

    is_tanh: bool
    multiplier: int
    shift: int


@dataclass(frozen=True, eq=False)
class Conversion(Arithmetic):
    """A conversion from float32 to 8 or 16 bits, or back, with one scale. A quotient's halves round away from zero."""

    scale: float
    zero_point: int


@dataclass(frozen=True, eq=False)
class Elementary(Arithmetic):
    """A function of the stored values, such as "maximum", which ignores any scales."""

    operation: str
    constants: tuple[float, ...] = ()
    """The slope of "leaky_relu". It takes the place of a second input."""
    bounds: tuple[float, float] = UNBOUNDED
    """A float result is clamped to these, unless it is NaN. The operation "clamp" does nothing else."""

    @property
    def is_simple(self) -> bool:
        """Whether it takes only a few instructions, so that loading and looping are most of its time."""
        type = self.inputs[0].type
        return self.operation in (SIMPLE_FOR_FLOATS if type == "float32" else EXTREMES if type != "int64" else ())


@dataclass(frozen=True, eq=False)
class FloatSigmoid(Arithmetic):
    """float32 LOGISTIC or TANH, to within a few units of the last place."""

    is_tanh: bool
    gate: tuple[float, float] | None = None
    """With a gate (a, b) it is x * logistic(x * (a + b * x * x)), as SiLU and the approximate GELU are."""

    @property
    def name(self) -> str:
        return "gated_logistic" if self.gate else "tanh" if self.is_tanh else "logistic"
