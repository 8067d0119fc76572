"""What the operators that only move elements share."""

import math
from collections import Counter
from collections.abc import Sequence

from mcuplan.errors import InvalidModelError, UnsupportedModelError
from mcuplan.integers import ceil_div
from mcuplan.ir.cost import Cost
from mcuplan.ir.graph import Array, Operator, Shape, Tensor
from mcuplan.ops.registry import valid_only_if

TYPES = ("float32", "int8", "int16", "uint8", "int32", "int64", "bool")
INDEX_TYPES = ("int32", "int64")
SMALL_CONSTANT = 256
"""Folding may add this many elements to flash. Anything larger is cheaper to compute."""
_LONGEST_FIXED_RUN = 32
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

    The compiler turns a memcpy of a short, constant length into loads and stores.
    """
    return run if run <= _LONGEST_FIXED_RUN else 0


def calling_work(function: str, total: int, run: int, alignment: int = 4) -> Counter[str]:
    """The work of moving `total` bytes by one call of a function such as memcpy for each `run` of them.

    Every run starts at a multiple of `alignment`, in the source and in the target.
    """
    moved = {1: ", unaligned", 2: ", in halfwords", 4: ""}[4 if function == "memset" else math.gcd(4, run, alignment)]
    is_other_call = function == "inline memcpy" and moved  # Some cores write out only the copies of whole words.
    call = f"{function} call{', unaligned' if is_other_call else ''}"
    return Counter({call: ceil_div(total, max(run, 1)), f"{function} byte{moved}": total})


def copying_work(total: int, run: int, *, by: str = "memcpy", alignment: int = 4) -> Counter[str]:
    """The same for a kernel with a `fixed_run`. `by` is "inline memcpy" if the compiler knows any length of a run."""
    if by != "memset" and 0 < run < 8:
        return Counter({f"copy of {run}": total // run})
    if by.endswith("memcpy"):
        is_inline = run <= (_LONGEST_FIXED_RUN if by == "memcpy" else _LONGEST_INLINE_COPY)
        by = "inline memcpy" if is_inline else "memcpy"
    return calling_work(by, total, run, alignment)


def copying_cost(total: int, run: int, *, by: str = "memcpy", alignment: int = 4, each: str | None = None) -> Cost:
    """The cost of a kernel that only copies. `each` names the work that finds a run, if that is more than a step."""
    finding = {each: total / max(run, 1)} if each else {}
    return Cost(work={**copying_work(total, run, by=by, alignment=alignment), **finding}, code_bytes=120)
