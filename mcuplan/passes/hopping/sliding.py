"""Which rows of its inputs an operator reads for each row of its output, and the operator for only some rows.

Both are told by an `Axis`. One of a single tap describes an operator that works within each row.
"""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from mcuplan.ir.graph import Operator, Tensor
from mcuplan.ir.problems import Axis
from mcuplan.ops.concatenation import Concatenation
from mcuplan.ops.convolution import Conv2D, DepthwiseConv2D
from mcuplan.ops.dense import BatchMatMul, FullyConnected
from mcuplan.ops.fourier import ComplexPart, Rfft2d
from mcuplan.ops.padding import Pad
from mcuplan.ops.pooling import PoolOperator
from mcuplan.ops.reduction import Reducing
from mcuplan.ops.softmax import AlongLastAxis
from mcuplan.ops.spectrogram import AudioSpectrogram, Mfcc
from mcuplan.ops.strided import Strided, View
from mcuplan.ops.windows import Padding, Windowed
from mcuplan.passes.rewriting import identity_of, integer_operand, is_plain_elementwise


class TakeView(Strided):
    view: View

    def views(self) -> list[View]:
        return [self.view]


def part_of(operator: Operator | None) -> dict[str, Any]:
    """The fields with which reports count a new operator as a part of this one. None stands for input 0."""
    return {"kind": operator.kind if operator else "KEEP_ROWS", **identity_of(operator)}


def time_axis(tensor: Tensor) -> int:
    """The axis of the rows, which is the first that is longer than 1."""
    return next((axis for axis, size in enumerate(tensor.shape) if size > 1), 0)


def row_size(tensor: Tensor) -> int:
    return tensor.count // tensor.rows


def with_rows(tensor: Tensor, rows: int, axis: int | None = None, name: str = "") -> Tensor:
    """A new tensor of the same kind, with so many rows."""
    axis = time_axis(tensor) if axis is None else axis
    shape = (*tensor.shape[:axis], rows, *tensor.shape[axis + 1 :])
    return Tensor(name or tensor.name, tensor.type, shape, tensor.quantization)


def varying_inputs(operator: Operator) -> list[Tensor]:
    return [tensor for tensor in dict.fromkeys(operator.inputs) if not tensor.is_constant]


def slide_of(operator: Operator) -> Axis | None:
    """None unless each row of the output comes from some consecutive rows of the inputs, in the same way for all."""
    varying = varying_inputs(operator)
    if len(operator.outputs) != 1 or not varying or not all(each.count for each in (*varying, operator.output)):
        return None
    input, output, axis = varying[0], operator.output, time_axis(varying[0])
    if any(each.quantization and len(each.quantization.scales) > 1 for each in (*varying, output)):
        return None
    if varying == [operator.input]:
        match operator:
            case Conv2D() | DepthwiseConv2D() | PoolOperator() if axis in (1, 2):
                return _of_filter(operator, axis)
            case Strided():
                return _of_view(operator.views()[0], input, output)
            case Pad() if axis == time_axis(output):
                return Axis(input.rows, output.rows, padding=operator.amounts[axis][0])
            case AudioSpectrogram() if input.shape[1] == 1:
                return Axis(input.rows, output.shape[1], operator.window_size, operator.stride)
    is_row_by_row = all(each.rows == output.rows for each in varying) and _works_within_rows(operator, axis)
    return Axis(output.rows, output.rows) if is_row_by_row else None


def _of_filter(operator: Windowed, axis: int) -> Axis | None:
    """A hybrid layer scales by the range of its whole input. Every row must also read more than padding."""
    slide = operator.axes()[axis - 1]
    is_in_reach = slide.padding < slide.extent and (slide.output - 1) * slide.stride - slide.padding < slide.input
    keeps_axis = set(operator.output.shape[:axis]) == {1}
    return slide if operator.variant != "hybrid" and is_in_reach and keeps_axis else None


def _of_view(view: View, input: Tensor, output: Tensor) -> Axis:
    """A view that does not step forward through the input's rows, such as one of the last row, counts as one row."""
    axis, size = _first_long_axis(view), row_size(input)
    stride, rest = divmod(view.strides[axis], size) if view.sizes else (0, 0)
    rows = output.rows if stride > 0 and not rest and view.sizes[axis] == output.rows else 1
    row = view.narrowed(axis, 0, 1) if rows > 1 else view
    reaches = [(length - 1) * step for length, step in zip(row.sizes, row.strides, strict=True)]
    first, last = ((row.offset + sum(pick(reach, 0) for reach in reaches)) // size for pick in (min, max))
    return Axis(input.rows, rows, last - first + 1, max(1, stride), padding=-first)


def _first_long_axis(view: View) -> int:
    return next((axis for axis, size in enumerate(view.sizes) if size > 1), 0)


def _works_within_rows(operator: Operator, axis: int) -> bool:
    input, output = operator.input, operator.output
    if is_plain_elementwise(operator):
        # Broadcasting lines shapes up at their ends. No constant may differ from row to row.
        axes = len(output.shape) - time_axis(output)
        lengths = {tensor: tensor.shape[-axes] if len(tensor.shape) >= axes > 0 else 1 for tensor in operator.inputs}
        return all(length == (1 if tensor.is_constant else output.rows) for tensor, length in lengths.items())
    if isinstance(operator, Concatenation):
        return operator.joined_axis > axis and not any(tensor.is_constant for tensor in operator.inputs)
    if varying_inputs(operator) != [input]:
        return False
    inner_axes = len(input.shape) - 1 - axis
    match operator:
        case Conv2D() | DepthwiseConv2D() | PoolOperator():
            return axis == 0 and operator.variant != "hybrid"
        case FullyConnected():
            return row_size(input) % operator.weights.shape[1] == 0
        case BatchMatMul():
            return operator.has_one_filter and inner_axes > 0
        case AlongLastAxis() | Mfcc():
            return inner_axes > 0
        case Rfft2d():
            return inner_axes > 1
        case Reducing():
            return all(reduced > axis for reduced in operator.axes)
    return isinstance(operator, ComplexPart)


def rows_read(slide: Axis, rows: range) -> range:
    """The rows of the inputs under some rows of the output, without those of the padding."""
    start = rows.start * slide.stride - slide.padding
    stop = start + (len(rows) - 1) * slide.stride + slide.extent
    return range(*(min(max(0, end), slide.input) for end in (start, stop)))


def _padding(slide: Axis, rows: range) -> tuple[int, int]:
    """The rows of padding before the `rows_read`, and after them."""
    length = (len(rows) - 1) * slide.stride + slide.extent
    before = min(max(0, slide.padding - rows.start * slide.stride), length)
    return before, length - before - len(rows_read(slide, rows))


def for_rows(operator: Operator, slide: Axis, rows: range, parts: Mapping[Tensor, Tensor]) -> Operator:
    """The operator that gives only those rows. `parts` take the place of its output and of the `rows_read`."""
    part, read = operator.substituted(parts), rows_read(slide, rows)
    input = varying_inputs(operator)[0]
    axis, padding = time_axis(input), _padding(slide, rows)
    match operator:
        case Windowed() if axis:
            y, x = (_padding(each, range(each.output)) for each in operator.axes())
            both = (padding, x) if axis == 1 else (y, padding)
            # One row of an integer convolution may well become a dense layer. A global pool would only be slower.
            keeps_kind = operator.variant == "float32" or isinstance(operator, PoolOperator)
            is_excerpt = operator.is_excerpt or (keeps_kind and slide.output > 1)
            padded = replace(operator, padding=Padding.VALID, extra_padding=both, is_excerpt=is_excerpt)
            return padded.substituted(parts)
        case Strided():
            (view,) = operator.views()
            view = view.narrowed(_first_long_axis(view), rows.start, len(rows)) if slide.output > 1 else view
            view = replace(view, offset=view.offset - read.start * row_size(input))
            return TakeView(inputs=(part.input,), outputs=part.outputs, view=view, **part_of(operator))
        case Pad():
            amounts = [padding if index == axis else pair for index, pair in enumerate(operator.amounts)]
            return part.substituted({operator.inputs[1]: integer_operand(amounts)})
    return part
