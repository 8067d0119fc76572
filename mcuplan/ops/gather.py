"""Operators that pick parts of a tensor by a list of indices."""

import math
from collections.abc import Iterator, Sequence

import numpy as np

from mcuplan.ir.arguments import Argument, Code, Constant, Read, Struct, Write
from mcuplan.ir.candidate import Candidate, Context, Lowered
from mcuplan.ir.cost import Cost
from mcuplan.ir.graph import Array, Shape, Tensor
from mcuplan.ops.movement import TYPES, Movement, axis_of, copying_cost, fixed_run
from mcuplan.ops.registry import register, supported_only_if, valid_only_if
from mcuplan.ops.strided import View, strided_copy


class Gathering(Movement):
    """A pick is a tuple of indices into some neighbouring axes. It copies the whole block that they select.

    For example, GATHER along axis 1 of a [2, 10, 4] input indexes one axis, and each pick copies 4 elements.
    """

    required_inputs = 2

    @property
    def indices(self) -> Tensor:
        return self.inputs[1]

    def layout(self) -> tuple[int, range, Shape]:
        """How many leading axes have picks of their own, which axes are indexed, and the shape of the picks."""
        raise NotImplementedError

    @valid_only_if
    def indices_are_integers(self) -> bool:
        """The indices are int16, int32 or int64."""
        return self.indices.type in ("int16", "int32", "int64")

    @valid_only_if
    def indices_fit_the_input(self) -> bool:
        """The input has the axes that are indexed, and any batch axes come first in both operands."""
        (batch_axes, axes, _), shape = self.layout(), self.source.shape
        in_order = 0 <= batch_axes <= axes.start < axes.stop <= len(shape)
        return in_order and shape[:batch_axes] == self.indices.shape[:batch_axes]

    @valid_only_if
    def constant_indices_are_in_range(self) -> bool:
        """No constant index is out of range."""
        _, _, limits, _ = self.extents()
        if not self.indices.is_constant:
            return all(limits) or not self.indices.count
        picks = self.indices.value.reshape(-1, len(limits))
        return bool(np.all((picks >= 0) & (picks < limits)))

    def extents(self) -> tuple[int, int, Shape, int]:
        """The input as [batches, slices, indexed axes, run]. All slices of a batch use the same picks.

        For GATHER along axis 1 of a [2, 10, 4] input, that is 1, 2, (10,) and 4.
        """
        (batch_axes, axes, _), shape = self.layout(), self.source.shape
        parts = shape[:batch_axes], shape[batch_axes : axes.start], shape[axes.stop :]
        batches, slices, run = map(math.prod, parts)
        return batches, slices, shape[axes.start : axes.stop], run

    def output_shapes(self) -> Sequence[Shape]:
        _, axes, picks = self.layout()
        return [(*self.source.shape[: axes.start], *picks, *self.source.shape[axes.stop :])]

    def positions(self) -> Array:
        """Each constant pick as one number, as if the indexed axes were flattened. The shape is [batch, pick]."""
        batches, _, limits, _ = self.extents()
        picks = self.indices.value.reshape(batches, math.prod(self.layout()[2]), len(limits))
        return np.asarray(picks @ View.of(limits).strides)

    def evaluate(self) -> Sequence[Array]:
        batches, slices, limits, run = self.extents()
        table = self.source.value.reshape(batches, slices, math.prod(limits), run)
        return [np.take_along_axis(table, self.positions()[:, None, :, None], 2).reshape(self.output_shapes()[0])]

    def lower(self, context: Context) -> Iterator[Lowered]:
        batches, slices, limits, run = self.extents()
        if self.indices.is_constant and self.indices.count == len(limits):
            view = View.of((slices, math.prod(limits), run)).narrowed(1, self.positions().item(), 1)
            yield strided_copy(self.source, view, self.output, context)
            return
        run *= self.source.dtype.itemsize
        fields = {"batches": batches, "slices": slices, "picks": math.prod(self.layout()[2]), "run": run}
        layout = Struct(Code("gather.picking", depth=len(limits)), {**fields, "limits": limits})
        kernel = Code("gather.gather", index=self.indices.type, depth=len(limits), run=fixed_run(run))
        arguments: dict[str, Argument] = {
            "input": Read(self.source),
            "indices": Read(self.indices),
            "output": Write(self.output),
            "layout": layout,
        }
        yield Candidate(
            kernel, arguments, fallible=True, cost=copying_cost(self.output.bytes, run, each="gathered run")
        )


@register("GATHER", types=TYPES)
class Gather(Gathering):
    axis: int = 0
    batch_dims: int = 0

    def layout(self) -> tuple[int, range, Shape]:
        axis = axis_of(self.axis, len(self.input.shape))
        batch_axes = self.batch_dims + (len(self.indices.shape) if self.batch_dims < 0 else 0)
        return batch_axes, range(axis, axis + 1), self.indices.shape[batch_axes:]


@register("GATHER_ND", types=TYPES)
class GatherNd(Gathering):
    def layout(self) -> tuple[int, range, Shape]:
        *picks, depth = self.indices.shape or (0,)
        return 0, range(depth), tuple(picks)


@register("EMBEDDING_LOOKUP", types=[*TYPES, "hybrid"])
class EmbeddingLookup(Gathering):
    @property
    def source(self) -> Tensor:
        return self.inputs[1]

    @property
    def indices(self) -> Tensor:
        return self.inputs[0]

    @property
    def variant(self) -> str:
        return "hybrid" if (self.source.type, self.output.type) == ("int8", "float32") else self.source.type

    def layout(self) -> tuple[int, range, Shape]:
        return 0, range(1), self.indices.shape

    @valid_only_if
    def types_match(self) -> bool:
        """The output has the table's type, or is float32 for an int8 table."""
        return self.variant in ("hybrid", self.output.type)

    @supported_only_if
    def hybrid_table_is_symmetric(self) -> bool:
        """A hybrid table has zero points of 0, and one scale in all or one for each row."""
        if self.variant != "hybrid":
            return True
        scaling, rows = self.source.quantization, self.source.shape[0]
        if scaling is None or any(scaling.zero_points):
            return False
        return len(scaling.scales) == 1 or (scaling.axis, len(scaling.scales)) == (0, rows)

    def fold(self) -> Sequence[Array] | None:
        return None if self.variant == "hybrid" else super().fold()

    def lower(self, context: Context) -> Iterator[Lowered]:
        table, indices = self.source, self.indices
        if self.variant != "hybrid" or table.quantization is None:
            yield from super().lower(context)
            return
        scales = Constant("scales", np.array(table.quantization.scales, np.float32))
        kernel = Code("gather.dequantize_rows", index=indices.type, per_row=scales.data.size > 1)
        arguments: dict[str, Argument] = {
            "table": Read(table),
            "scales": scales,
            "indices": Read(indices),
            "output": Write(self.output),
            "picks": indices.count,
            "rows": table.shape[0],
            "columns": table.count // table.shape[0],
        }
        yield Candidate(
            kernel,
            arguments,
            fallible=True,
            cost=Cost(
                work={"instruction": 4 * self.output.count, "float_operation": 2 * self.output.count}, code_bytes=100
            ),
        )
