"""The operators that work with their axes in any order, and what each becomes in another order."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from mcuplan.ir.graph import Operator, Shape, Tensor, constant
from mcuplan.ops.concatenation import Concatenation
from mcuplan.ops.gather import Gather
from mcuplan.ops.movement import axis_of, integers
from mcuplan.ops.padding import Bordering
from mcuplan.ops.rearrange import Reverse, Tile
from mcuplan.ops.reduction import OverAxes
from mcuplan.ops.slices import Slice, StridedSlice
from mcuplan.ops.split import Split, SplitBySizes, Unpack
from mcuplan.passes.rewriting import integer_operand, is_plain_elementwise
from mcuplan.passes.shuffles import Axes, inverse


@dataclass(frozen=True)
class Freedom:
    """How an operator can run on transposed operands."""

    operands: Sequence[Tensor]
    """The computed inputs that must be transposed. Those of a lower rank are broadcast."""
    in_order: Callable[[Axes], Operator]
    """Gives the operator with its options and constants changed for these axes. Its other tensors stay."""
    dropped: Axes = ()
    """The axes that its outputs lack."""

    @property
    def rank(self) -> int:
        return max(len(tensor.shape) for tensor in self.operands)

    def input_shape(self, tensor: Tensor) -> Shape:
        return _widened(tensor.shape, self.rank)

    def output_shape(self, tensor: Tensor) -> Shape:
        """The output's shape with an axis of length 1 for each that was dropped."""
        sizes = iter(tensor.shape)
        return tuple(1 if axis in self.dropped else next(sizes) for axis in range(self.rank))

    def output_axes(self, axes: Axes) -> Axes:
        return inverse(inverse([axis for axis in axes if axis not in self.dropped]))


def freedom_of(operator: Operator) -> Freedom | None:
    if operator.is_stateful or not all(tensor.count for tensor in operator.outputs):
        return None
    freedom = _freedom(operator)
    if not (freedom and freedom.operands) or any(tensor.is_constant or not tensor.count for tensor in freedom.operands):
        return None
    ranks = {len(tensor.shape) + len(freedom.dropped) for tensor in operator.outputs}
    return freedom if ranks == {freedom.rank} and freedom.rank > 1 else None


def _freedom(operator: Operator) -> Freedom | None:
    computed = list(dict.fromkeys(tensor for tensor in operator.inputs if not tensor.is_constant))

    def with_integers(values: Callable[[Axes], object], position: int = 1) -> Callable[[Axes], Operator]:
        """Gives `in_order` for an operator of which only the constant at this position depends on the order."""
        before, after = operator.inputs[:position], operator.inputs[position + 1 :]
        return lambda axes: replace(operator, inputs=(*before, integer_operand(values(axes)), *after))

    if is_plain_elementwise(operator):
        return Freedom(computed, lambda axes: _with_constants_transposed(operator, axes))
    if isinstance(operator, Concatenation):
        joined = operator.joined_axis
        return Freedom(
            computed, lambda axes: _with_constants_transposed(replace(operator, axis=axes.index(joined)), axes)
        )
    if len(computed) != 1 or computed[0] is not (operator.source if isinstance(operator, Split) else operator.input):
        return None
    rank = len(computed[0].shape)
    match operator:
        case Bordering():
            return Freedom(computed, with_integers(lambda axes: [operator.amounts[axis] for axis in axes]))
        case Tile():
            return Freedom(computed, with_integers(lambda axes: [operator.multiples[axis] for axis in axes]))
        case Reverse():
            turned = [axis_of(axis, rank) for axis in integers(operator.inputs[1])]
            return Freedom(computed, with_integers(lambda axes: sorted(map(axes.index, turned))))
        case OverAxes() if not _depends_on_order(operator):
            dropped = operator.axes if len(operator.output.shape) < rank else ()
            return Freedom(computed, with_integers(lambda axes: list(map(axes.index, operator.axes))), dropped)
        case Split() | SplitBySizes():
            position = 0 if isinstance(operator, Split) else 2
            return Freedom(computed, with_integers(lambda axes: axes.index(operator.split_axis), position))
        case Unpack():
            axis = operator.split_axis
            return Freedom(computed, lambda axes: replace(operator, axis=axes.index(axis)), (axis,))
        case Gather() if not operator.batch_dims and len(operator.indices.shape) < 2:
            axis, is_dropped = axis_of(operator.axis, rank), not operator.indices.shape
            return Freedom(computed, lambda axes: replace(operator, axis=axes.index(axis)), (axis,) * is_dropped)
        case Slice():
            return Freedom(computed, lambda axes: _slice_in_order(operator, axes))
        case StridedSlice() if not operator.entries(operator.new_axis_mask):
            cuts = operator.cuts()[0]
            dropped = tuple(axis for axis, (entry, _) in cuts.items() if operator.shrink_axis_mask >> entry & 1)
            return Freedom(computed, lambda axes: _strided_slice_in_order(operator, axes, dropped), dropped)
    return None


def _depends_on_order(reduction: OverAxes) -> bool:
    """A quantised product is rounded after each factor, and a float sum after each term."""
    is_rounded = reduction.kind == "REDUCE_PROD" or reduction.keeps_last_bit
    return is_rounded and sum(reduction.input.shape[axis] > 1 for axis in reduction.axes) > 1


def _widened(shape: Shape, rank: int) -> Shape:
    return (1,) * (rank - len(shape)) + shape


def _with_constants_transposed(operator: Operator, axes: Axes) -> Operator:
    def moved(tensor: Tensor) -> Tensor:
        if not tensor.is_constant or not tensor.shape:
            return tensor
        values = tensor.value.reshape(_widened(tensor.shape, len(axes))).transpose(axes)
        return constant(tensor.name, np.ascontiguousarray(values), tensor.quantization)

    return replace(operator, inputs=tuple(map(moved, operator.inputs)))


def _slice_in_order(operator: Slice, axes: Axes) -> Operator:
    bounds = (integer_operand([integers(bound)[axis] for axis in axes]) for bound in operator.inputs[1:])
    return replace(operator, inputs=(operator.input, *bounds))


def _strided_slice_in_order(operator: StridedSlice, axes: Axes, dropped: Axes) -> Operator:
    cuts = operator.cuts()[0]
    ranges = [cuts[axis][1] if axis in cuts else range(operator.input.shape[axis]) for axis in axes]
    bounds = zip(*((each.start, each.stop, each.step) for each in ranges), strict=True)
    return replace(
        operator,
        inputs=(operator.input, *map(integer_operand, bounds)),
        begin_mask=0,
        end_mask=sum(1 << entry for entry, each in enumerate(ranges) if each.stop < 0),  # Backwards, up to index 0.
        ellipsis_mask=0,
        shrink_axis_mask=sum(1 << axes.index(axis) for axis in dropped),
        offset=False,
    )
