"""The output stage of the tuned kernels, which turns sums into stored values exactly as the references do."""

from dataclasses import dataclass
from typing import Self

from mcuplan.ir.problems import Requantization


@dataclass(frozen=True)
class OutputFormat:
    """The part of a requantisation that is the same for every channel, and so can be built into the code."""

    zero_point: int
    low: int
    high: int
    rounds_once: bool

    @classmethod
    def of(cls, requantization: Requantization) -> Self:
        return cls(requantization.zero_point, requantization.low, requantization.high, requantization.rounds_once)

    @property
    def clamps_negatives(self) -> bool:
        """Whether a ReLU or the like follows, so that it makes no difference how negative sums are rounded."""
        return self.low >= self.zero_point

    @property
    def corrects_sign(self) -> bool:
        """Whether the code must look at a sum's sign, since negative halves round away from zero."""
        return not self.rounds_once and not self.clamps_negatives
