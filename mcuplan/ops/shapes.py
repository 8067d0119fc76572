"""Operators that compute shapes, or make a tensor from one. Almost all of them fold away."""

import math
from collections.abc import Iterator, Sequence

import numpy as np

from mcuplan.errors import InvalidModelError
from mcuplan.ir.arguments import Argument, Code, Read, RowCount, Write
from mcuplan.ir.candidate import Candidate, Context
from mcuplan.ir.cost import Cost
from mcuplan.ir.graph import Array, Operator, Shape, Tensor, constant
from mcuplan.ops.movement import INDEX_TYPES, SMALL_CONSTANT, TYPES, Movement, copying_cost, depends_on_data, integers
from mcuplan.ops.registry import register, supported_only_if, valid_only_if

LONGEST_RANGE = 2**20


def fill(value: Tensor, output: Tensor) -> Candidate:
    arguments: dict[str, Argument] = {
        "value": Read(value),
        "output": Write(output, "rows"),
        "bytes": RowCount(output.bytes // output.rows),
    }
    size = output.dtype.itemsize
    cost = copying_cost(output.bytes, size)
    if size == 1:
        cost = copying_cost(output.bytes, output.bytes, by="memset")
    return Candidate(Code("shapes.fill", size=size), arguments, rows=output.rows, cost=cost)


@register("SHAPE", types=INDEX_TYPES)
@register("RANK", types=["int32"])
class ShapeOf(Operator):
    @property
    def variant(self) -> str:
        return self.output.type

    def output_shapes(self) -> Sequence[Shape]:
        return [self.fold()[0].shape]

    def fold(self) -> Sequence[Array]:
        return [np.array(self.input.shape if self.kind == "SHAPE" else len(self.input.shape), self.output.dtype)]


@register("RANGE", types=["float32", *INDEX_TYPES])
class Range(Movement):
    required_inputs = 3

    @property
    def length(self) -> float:
        if unknown := [operand for operand in self.inputs if not operand.is_constant]:
            raise depends_on_data(unknown[0])
        start, limit, delta = (operand.value.ravel()[0] for operand in self.inputs)
        if self.variant in INDEX_TYPES:
            return -((int(start) - int(limit)) // int(delta)) if delta else math.nan
        with np.errstate(all="ignore"):
            return float(np.ceil((limit - start) / delta))

    @valid_only_if
    def reaches_its_limit(self) -> bool:
        """Start, limit and delta are single numbers of one type, and delta leads to the limit."""
        return all(x.count == 1 and x.type == self.variant for x in self.inputs) and self.length >= 0

    @supported_only_if
    def is_short(self) -> bool:
        """The range has at most 1,048,576 elements."""
        return self.length <= LONGEST_RANGE

    def output_shapes(self) -> Sequence[Shape]:
        return [(int(self.length),)]

    def fold(self) -> Sequence[Array]:
        steps = np.full(int(self.length), self.inputs[2].value.item(), self.output.dtype)
        steps[:1] = self.input.value.item()
        return [steps.cumsum(dtype=steps.dtype)]  # LiteRT adds delta again and again, with its rounding errors.


@register("BROADCAST_ARGS", types=INDEX_TYPES)
class BroadcastArgs(Movement):
    required_inputs = 2

    @valid_only_if
    def takes_two_shapes(self) -> bool:
        """The inputs are vectors of one type."""
        return all(len(x.shape) == 1 and x.type == self.variant for x in self.inputs)

    def output_shapes(self) -> Sequence[Shape]:
        return [max(x.shape for x in self.inputs)]

    def evaluate(self) -> Sequence[Array]:
        (rank,) = self.output_shapes()[0]
        a, b = (np.pad(x.value, (rank - x.count, 0), constant_values=1) for x in self.inputs)
        if np.any((a != b) & (a != 1) & (b != 1)):
            raise InvalidModelError(f"shapes {a.tolist()} and {b.tolist()} do not broadcast")
        return [np.where(a == 1, b, a)]

    def lower(self, context: Context) -> Iterator[Candidate]:
        short, long = sorted(self.inputs, key=lambda x: x.count)
        arguments: dict[str, Argument] = {
            "longer": Read(long),
            "shorter": Read(short),
            "output": Write(self.output),
            "rank": long.count,
            "missing": long.count - short.count,
        }
        cost = Cost(work={"instruction": 10 * long.count}, code_bytes=70)
        yield Candidate(Code("shapes.broadcast_shapes", type=self.variant), arguments, fallible=True, cost=cost)


class Filling(Movement):
    """Repeats `source`, a single element."""

    def fold(self) -> Sequence[Array] | None:
        shape = self.output_shapes()[0]
        if self.source.is_constant and math.prod(shape) <= SMALL_CONSTANT:
            return [np.full(shape, self.source.value.item(), self.source.dtype)]
        return None

    def lower(self, context: Context) -> Iterator[Candidate]:
        yield fill(self.source, self.output)


@register("FILL", types=TYPES)
class Fill(Filling):
    required_inputs = 2

    @property
    def source(self) -> Tensor:
        return self.inputs[1]

    @valid_only_if
    def fills_a_shape_with_one_value(self) -> bool:
        """The value is a single element, and no size is negative."""
        return self.source.count == 1 and min(integers(self.input), default=0) >= 0

    def output_shapes(self) -> Sequence[Shape]:
        return [integers(self.input)]


@register("ZEROS_LIKE", types=TYPES)
class ZerosLike(Filling):
    """As in the references, it stores 0 whatever the zero point."""

    @property
    def variant(self) -> str:
        return self.input.type

    @property
    def source(self) -> Tensor:
        return constant("zero", np.zeros((), self.input.dtype))
