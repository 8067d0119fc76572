"""How quantised elementwise operators take their operands to integers and back, in Python and as a C struct."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Self

import numpy as np

from mcuplan.errors import UnsupportedModelError
from mcuplan.ir.arguments import Code, Struct
from mcuplan.ir.graph import Array, Tensor
from mcuplan.ir.problems import Factor, Requantization
from mcuplan.ir.problems.arithmetic import Operation, Rescaled, Term
from mcuplan.ops import integer_math
from mcuplan.ops.quantized import Activation, clamp_range, fixed_point

QUANTIZED = ("int8", "uint8", "int16")


def is_quantized(tensor: Tensor) -> bool:
    return tensor.type in QUANTIZED and tensor.quantization is not None


def has_one_scale(tensor: Tensor) -> bool:
    """Whether one scale, and a zero point that its type can hold, stand for the whole tensor."""
    if tensor.quantization is None or len(tensor.quantization.scales) != 1:
        return False
    return np.iinfo(tensor.dtype).min <= tensor.zero_point <= np.iinfo(tensor.dtype).max


def single(real: float) -> float:
    """The number rounded to float32. One operation on such values, rounded again, equals that one in float32."""
    with np.errstate(over="ignore"):
        return float(np.float32(real))


@dataclass(frozen=True)
class Scaling:
    """A tensor's zero point, and a factor of multiplier * 2**(shift - 31)."""

    zero_point: int = 0
    multiplier: int = 0
    shift: int = 0

    @classmethod
    def of(cls, tensor: Tensor, factor: float = 0.0) -> Self:
        if not abs(factor) < 2**30:
            raise UnsupportedModelError(f"the scale of tensor {tensor.name!r} is too far from those it is used with")
        return cls(tensor.zero_point, *fixed_point(factor))

    @property
    def factor(self) -> Factor:
        return Factor(self.multiplier, self.shift)

    def centred(self, stored: Array) -> Array:
        return stored.astype(np.int64) - self.zero_point

    def scaled(self, x: Array) -> Array:
        return integer_math.scale(x, self.multiplier, self.shift)

    def aligned(self, stored: Array, headroom: int) -> Array:
        return self.scaled(self.centred(stored) << headroom)

    def struct(self) -> Struct:
        return Struct(Code("fixed_point.scaling"), asdict(self))


@dataclass(frozen=True)
class Scalings:
    """The scalings of the operands a and b and of the result y, with the bounds of y before its zero point is added."""

    a: Scaling
    b: Scaling
    y: Scaling
    low: int
    high: int

    @classmethod
    def of(
        cls, a: Scaling, b: Scaling, output: Tensor, factor: float, activation: Activation = Activation.NONE
    ) -> Self:
        bounds = np.array(clamp_range(activation, output)) - output.zero_point
        low, high = bounds.clip(-integer_math.INT32_MAX - 1, integer_math.INT32_MAX).tolist()
        return cls(a, b, Scaling.of(output, factor), low, high)

    def stored(self, y: Array) -> Array:
        return np.asarray(y.clip(self.low, self.high) + self.y.zero_point)

    def requantized(self, y: Array) -> Array:
        return self.stored(self.y.scaled(y))

    @property
    def requantization(self) -> Requantization:
        """The same as `requantized`, as tuned kernels take it."""
        zero_point = self.y.zero_point
        multipliers, shifts = np.array([self.y.multiplier], np.int32), np.array([self.y.shift], np.int32)
        return Requantization(multipliers, shifts, zero_point, self.low + zero_point, self.high + zero_point)

    def rescaled(self, operation: Operation, inputs: Sequence[Tensor], headroom: int | None = None) -> Rescaled:
        """The operation as tuned kernels take it. With a headroom the inputs are `aligned`, or else `centred`."""
        terms = [
            Term(each.zero_point) if headroom is None else Term(each.zero_point, headroom, each.factor)
            for each in (self.a, self.b)[: len(inputs)]
        ]
        positive = self.a.factor if operation == "prelu" else None
        return Rescaled(tuple(inputs), operation, tuple(terms), self.requantization, positive)

    def struct(self) -> Struct:
        scalings = {"a": self.a.struct(), "b": self.b.struct(), "y": self.y.struct()}
        return Struct(Code("fixed_point.scalings"), {**scalings, "low": self.low, "high": self.high})


def summing_scalings(input: Tensor, output: Tensor) -> Scalings:
    """The scalings for fixed_point.requantized_total, which works as if each term were shifted left by 19 bits."""
    return Scalings.of(Scaling.of(input), Scaling(), output, min(input.scale / output.scale / 2**19, 0.5))
