"""What the operators that only move elements share."""

import math
from collections.abc import Sequence

from mcuplan.errors import InvalidModelError, UnsupportedModelError
from mcuplan.ir.cost import Cost
from mcuplan.ir.graph import Array, Operator, Shape, Tensor
from mcuplan.ops.registry import valid_only_if

TYPES = ("float32", "int8", "int16", "uint8", "int32", "int64", "bool")
INDEX_TYPES = ("int32", "int64")
SMALL_CONSTANT = 256
"""Folding may add this many elements to flash. Anything larger is cheaper to compute."""
_LONGEST_INLINE_COPY = 64


class Movement(Operator):
    """Stored values move unchanged, whatever their quantisation, as they do in the references."""

    @property
    def source(self) -> Tensor:
        """The operand whose elements move."""
        return self.input

    @property
    def variant(self) -> str:
        return self.source.type

    @valid_only_if
    def types_match(self) -> bool:
        """The input and the output have the same type."""
        return all(output.type == self.source.type for output in self.outputs)

    def evaluate(self) -> Sequence[Array]:
        """The outputs, given that every input is constant."""
        raise NotImplementedError

    def fold(self) -> Sequence[Array] | None:
        growth = sum(map(math.prod, self.output_shapes())) - sum(tensor.count for tensor in self.inputs)
        return self.evaluate() if growth <= SMALL_CONSTANT and all(x.is_constant for x in self.inputs) else None


def integers(operand: Tensor) -> tuple[int, ...]:
    """The values of an operand that decides the output's shape."""
    if operand.type not in INDEX_TYPES:
        raise InvalidModelError(f"{operand.name!r} is {operand.type}, but must be int32 or int64")
    if not operand.is_constant:
        raise depends_on_data(operand)
    return tuple(operand.value.ravel().tolist())


def given_shape(operand: Tensor, output: Tensor) -> Shape:
    """As in TFLM, a shape that the file fixes stands, even if its operand is only known at run time."""
    return integers(operand) if operand.is_constant or output.unknown_axes else output.shape


def depends_on_data(operand: Tensor) -> UnsupportedModelError:
    return UnsupportedModelError(f"the output's shape depends on {operand.name!r}, which is known only at run time")


def axis_of(axis: int, rank: int) -> int:
    """An axis that may count from the end, counted from the start."""
    if not -rank <= axis < rank:
        raise InvalidModelError(f"a tensor of rank {rank} has no axis {axis}")
    return axis % rank


def single_axis(operand: Tensor, rank: int) -> int:
    if operand.count != 1:
        raise InvalidModelError(f"{operand.name!r} must hold one axis, but holds {operand.count}")
    return axis_of(integers(operand)[0], rank)


def fixed_run(run: int) -> int:
    """The length to build into a kernel that copies runs of this many bytes, or 0 to pass it at run time.

    With a constant length of 1, 2, 4 or 8, the compiler turns memcpy into a load and a store.
    """
    return run if run in (1, 2, 4, 8) else 0


def copying_cost(total: int, run: int, *, by: str = "memcpy", each: str | None = None) -> Cost:
    """The cost of a kernel that moves `total` bytes in contiguous runs of `run` bytes.

    `by` is the function that moves a run, or "inline memcpy" if the compiler knows the run's length. `each` names the
    work that finds a run, where that takes more than stepping a pointer.
    """
    runs = total / max(run, 1)
    if by != "memset" and fixed_run(run):
        work = {f"copy of {run}": runs}
    else:
        by = "memcpy" if by == "inline memcpy" and run > _LONGEST_INLINE_COPY else by
        work = {f"{by} call": runs, f"{by} byte{', unaligned' if run % 4 and by != 'memset' else ''}": total}
    return Cost(work=work | ({each: runs} if each else {}), code_bytes=120)
