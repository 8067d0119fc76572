"""Functions that give each output element from one element of each operand."""

import itertools
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, Self

from mcuplan.ir.arguments import Argument, Constant
from mcuplan.ir.candidate import KernelProblem
from mcuplan.ir.graph import Array, Shape, Tensor
from mcuplan.ir.problems.arithmetic import Arithmetic, ByteTable


@dataclass(frozen=True)
class Formula:
    """One function, stated in C, in NumPy, or exactly alike in both."""

    macro: str | None = None
    """For a map, it is built on `each` of elementwise.c.j2. An 8-bit function needs none, as it becomes a table."""
    evaluate: Callable[..., Array] | None = None
    arguments: Mapping[str, Argument] = field(default_factory=dict)
    parameters: Mapping[str, object] = field(default_factory=dict)
    arithmetic: Sequence[Arithmetic] = ()
    """The same function once more, in each form that tuned kernels know."""


class Loops(NamedTuple):
    """A nest of loops over the output. Neighbouring axes that broadcast alike are one loop.

    So [4, 5, 8] + [8] has the extents ("nn", "1n") and the sizes (20, 8).
    """

    extents: tuple[str, ...]
    """For each operand, a letter for each loop: "n" where the operand moves with it, "1" where it is broadcast."""
    sizes: tuple[int, ...]

    @classmethod
    def of(cls, shapes: Sequence[Shape], output: Shape) -> "Loops":
        shapes = [(1,) * (len(output) - len(shape)) + shape for shape in shapes]
        long_axes = [axis for axis, size in enumerate(output) if size > 1]
        runs = itertools.groupby(long_axes, key=lambda axis: ["n" if shape[axis] > 1 else "1" for shape in shapes])
        loops = [(spans, math.prod(output[axis] for axis in axes)) for spans, axes in runs]
        spans, sizes = zip(*loops or [(["n"] * len(shapes), 1)], strict=True)
        return cls(tuple("".join(extent) for extent in zip(*spans, strict=True)), sizes)

    def strides(self, extent: str) -> tuple[int, ...]:
        """The number of elements by which each loop moves an operand."""
        lengths = [size if letter == "n" else 1 for letter, size in zip(extent, self.sizes, strict=True)]
        return tuple(math.prod(lengths[loop + 1 :]) * (letter == "n") for loop, letter in enumerate(extent))


@dataclass(frozen=True, eq=False)
class ElementwiseMap(KernelProblem):
    formula: Formula
    operands: Sequence[Tensor]
    shapes: Sequence[Shape]
    """How each operand is viewed when it is broadcast to the output's shape."""
    output: Tensor

    @classmethod
    def of_table(cls, entries: Array, input: Tensor, output: Tensor) -> Self:
        arguments = {"table": Constant("table", entries)}
        formula = Formula("elementwise.look_up", arguments=arguments, arithmetic=[ByteTable((input,), entries)])
        return cls(formula, [input], [output.shape], output)

    def __str__(self) -> str:
        return f"{self.operands[0].type} elementwise map"
