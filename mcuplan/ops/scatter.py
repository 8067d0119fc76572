"""SCATTER_ND, which adds blocks into a tensor of zeros at a list of indices."""

import math
from collections.abc import Iterator, Sequence

import numpy as np

from mcuplan.ir.arguments import Argument, Code, Read, Struct, Write
from mcuplan.ir.candidate import Candidate, Context
from mcuplan.ir.cost import Cost
from mcuplan.ir.graph import Array, Shape, Tensor
from mcuplan.ops.movement import INDEX_TYPES, Movement, integers
from mcuplan.ops.registry import register, valid_only_if


@register("SCATTER_ND", types=["float32", "int8", "uint8", "int32", "int64", "bool"])
class ScatterNd(Movement):
    """The inputs are the indices, the updates and the output's shape. As in LiteRT, it adds the stored values."""

    required_inputs = 3

    @property
    def source(self) -> Tensor:
        return self.inputs[1]

    @property
    def limits(self) -> Shape:
        """The lengths of the axes that are indexed."""
        return integers(self.inputs[2])[: self.input.shape[-1]]

    @valid_only_if
    def shapes_agree(self) -> bool:
        """The last axis of the int32 or int64 indices chooses along the output's first axes, and there is one block of
        the remaining axes for each choice."""
        indices, shape = self.input, integers(self.inputs[2])
        if indices.type not in INDEX_TYPES or not indices.shape or not 0 < indices.shape[-1] <= len(shape):
            return False
        return self.source.shape == indices.shape[:-1] + shape[indices.shape[-1] :]

    @valid_only_if
    def constant_indices_are_in_range(self) -> bool:
        """No constant index is out of range."""
        return not self.input.is_constant or bool(np.all((self.input.value >= 0) & (self.input.value < self.limits)))

    def output_shapes(self) -> Sequence[Shape]:
        return [integers(self.inputs[2])]

    def evaluate(self) -> Sequence[Array]:
        result = np.zeros(self.output.shape, self.output.dtype)
        np.add.at(result, tuple(np.moveaxis(self.input.value, -1, 0)), self.source.value)
        return [result]

    def lower(self, context: Context) -> Iterator[Candidate]:
        depth, picks = len(self.limits), math.prod(self.input.shape[:-1])
        fields = {"batches": 1, "slices": 1, "picks": picks, "run": self.output.bytes // math.prod(self.limits)}
        arguments: dict[str, Argument] = {
            "indices": Read(self.input),
            "updates": Read(self.source),
            "output": Write(self.output),
            "bytes": self.output.bytes,
            "layout": Struct(Code("gather.picking", depth=depth), {**fields, "limits": self.limits}),
        }
        floats = self.source.count * (self.variant == "float32")
        work = {"instruction": 12 * self.input.count + 6 * self.source.count, "float_operation": floats}
        cost = Cost(work=work | {"memset byte": self.output.bytes}, code_bytes=140)
        kernel = Code("gather.scatter", index=self.input.type, type=self.variant, depth=depth)
        yield Candidate(kernel, arguments, fallible=True, cost=cost)
