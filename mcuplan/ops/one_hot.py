"""ONE_HOT: each index becomes a vector that is `on` at that index and `off` elsewhere."""

import math
from collections.abc import Iterator, Sequence

import numpy as np

from mcuplan.ir.arguments import Argument, Code, Read, RowCount, Write
from mcuplan.ir.candidate import Candidate, Context
from mcuplan.ir.cost import Cost
from mcuplan.ir.graph import Array, Shape, Tensor
from mcuplan.ops.movement import INDEX_TYPES, TYPES, Movement, axis_of, integers
from mcuplan.ops.registry import register, valid_only_if


@register("ONE_HOT", types=TYPES)
class OneHot(Movement):
    """The operands are the indices, the depth, `on` and `off`. An index out of range gives a vector of `off`."""

    axis: int = 0

    required_inputs = 4

    @property
    def source(self) -> Tensor:
        return self.inputs[2]

    @property
    def depth(self) -> int:
        return integers(self.inputs[1])[0]

    @property
    def new_axis(self) -> int:
        return axis_of(self.axis, len(self.input.shape) + 1)

    @valid_only_if
    def operands_suit(self) -> bool:
        """The indices are int32 or int64, the depth is one number that is not negative, and the values for on and off
        are single elements of one type."""
        indices, depth, on, off = self.inputs
        are_single = depth.count == on.count == off.count == 1
        return are_single and indices.type in INDEX_TYPES and on.type == off.type and self.depth >= 0

    def output_shapes(self) -> Sequence[Shape]:
        return [(*self.input.shape[: self.new_axis], self.depth, *self.input.shape[self.new_axis :])]

    def evaluate(self) -> Sequence[Array]:
        is_on = np.moveaxis(self.input.value[..., None] == np.arange(self.depth), -1, self.new_axis)
        return [np.where(is_on, *(operand.value.ravel()[0] for operand in self.inputs[2:]))]

    def lower(self, context: Context) -> Iterator[Candidate]:
        indices, _, on, off = self.inputs
        outer = math.prod(indices.shape[: self.new_axis])
        inner, rows = indices.count // outer, self.output.rows if outer > 1 else 1
        arguments: dict[str, Argument] = {
            "indices": Read(indices, "rows"),
            "on": Read(on),
            "off": Read(off),
            "output": Write(self.output, "rows"),
            "outer": RowCount(outer // rows),
            "depth": self.depth,
            **({"inner": inner} if inner > 1 else {}),
        }
        kernel = Code("one_hot.one_hot", type=on.type, index=indices.type, strided=inner > 1)
        yield Candidate(
            kernel, arguments, rows=rows, cost=Cost(work={"instruction": 7 * self.output.count}, code_bytes=60)
        )
