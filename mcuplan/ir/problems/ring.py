"""A filter or a pool whose input lies in a ring that turns from run to run."""

from dataclasses import dataclass

from mcuplan.ir.candidate import KernelProblem
from mcuplan.ir.graph import Tensor
from mcuplan.ir.problems.contraction import Contraction
from mcuplan.ir.problems.pooling import Pooling


@dataclass(frozen=True, eq=False)
class RingWindows(KernelProblem):
    """`output` is `rows` rows of the output of `unrolled`, from the row on that the variable `position` holds.

    Row y of that problem's input lies in slot `y % slots` of `ring`, and it has no padding above or below.
    """

    unrolled: Contraction | Pooling
    ring: Tensor
    slots: int
    position: Tensor
    output: Tensor
    rows: int

    def __str__(self) -> str:
        return f"{self.unrolled} on a ring"
