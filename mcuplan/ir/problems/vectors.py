"""Work in which each result depends on many elements of one tensor."""

import itertools
import math
from dataclasses import dataclass
from functools import cached_property

from mcuplan.ir.candidate import KernelProblem
from mcuplan.ir.graph import Array, Tensor
from mcuplan.ir.problems.elementwise import Formula
from mcuplan.ir.problems.requantization import Factor, Requantization


@dataclass(frozen=True, eq=False)
class Reduction(KernelProblem):
    """Folds the elements along some axes into one result. The formula is built on `reduce` of reduction.c.j2."""

    formula: Formula
    input: Tensor
    output: Tensor
    axes: tuple[int, ...]
    total_bytes: int = 0
    """The size of a running total, if that is all that must be remembered from one row of the input to the next."""
    requantization: Requantization | None = None
    """In a quantised SUM or MEAN, this turns the sum of each (input - its zero point) into the result."""

    @cached_property
    def loops(self) -> tuple[str, tuple[int, ...]]:
        """A letter for each loop over the input, "k" if it is kept and "r" if it is reduced, and the size of each.

        Neighbouring axes of one sort are one loop. So [1, 7, 7, 64] over axes 1 and 2 gives "rk" and (49, 64).
        """
        sizes = [("r" if axis in self.axes else "k", size) for axis, size in enumerate(self.input.shape) if size != 1]
        runs = itertools.groupby(sizes or [("k", 1)], key=lambda pair: pair[0])
        roles, counts = zip(*((role, math.prod(size for _, size in run)) for role, run in runs), strict=True)
        return "".join(roles), counts

    @property
    def is_carried(self) -> bool:
        """Whether to take the input as its rows arrive, which pays where the totals are far smaller than it."""
        return self.loops[0][0] == "r" and 0 < 2 * self.total_bytes * self.output.count <= self.input.bytes

    def __str__(self) -> str:
        return f"{self.input.type} reduction"


@dataclass(frozen=True, eq=False)
class VectorMap(KernelProblem):
    """Turns each vector along the last axis into another, as softmax does.

    The formula is a C function (input, output, vectors, depth, its arguments...) that also works in place.
    """

    formula: Formula
    input: Tensor
    output: Tensor
    exponentials: Array | None = None
    """An 8-bit softmax has 2**31 * exp(-real distance) here, for each stored distance from the maximum that counts."""
    exponent: Factor | None = None
    """An int16 softmax scales each distance by this, to its place in the formula's `exponentials`."""
    beta: float | None = None
    """A float softmax multiplies its inputs by this."""

    @property
    def depth(self) -> int:
        return self.input.shape[-1]

    @property
    def vectors(self) -> int:
        return self.input.count // self.depth

    def __str__(self) -> str:
        return f"{self.input.type} map of vectors"
