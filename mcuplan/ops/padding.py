"""Operators that put a border around a tensor."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from enum import IntEnum

import numpy as np

from mcuplan.ir.arguments import Argument, Code, FirstRow, Read, RingRows, RowCount, Struct, Window, Write
from mcuplan.ir.candidate import Candidate, Context, Copy, Lowered
from mcuplan.ir.cost import Cost
from mcuplan.ir.graph import OMITTED, Array, Shape, Tensor, constant
from mcuplan.ops.movement import TYPES, Movement, calling_work, copying_cost, copying_work, fixed_run, integers
from mcuplan.ops.registry import register, valid_only_if
from mcuplan.ops.shapes import fill

Amounts = Sequence[tuple[int, int]]
"""(before, after) for each axis."""


def amounts_of(operand: Tensor) -> Amounts:
    values = integers(operand)
    return list(zip(values[::2], values[1::2], strict=False))


def padded_shape(shape: Shape, amounts: Amounts) -> Shape:
    return tuple(size + sum(pair) for size, pair in zip(shape, amounts, strict=True))


def zero_of(tensor: Tensor) -> Tensor:
    """The constant that stands for 0.0. The references look at the zero point of 8-bit tensors only."""
    zero = tensor.zero_point if tensor.type in ("int8", "uint8") else 0
    return constant("zero", np.array(zero).astype(tensor.dtype))


def border(input: Tensor, amounts: Amounts, output: Tensor) -> tuple[int, int, int, Struct]:
    """Describe the padding to a kernel, which loops from the output's axis of rows to the last axis that is padded.

    Returns the axis of rows, the number of axes to loop over, the bytes in one step of the innermost loop, and the
    C `border` of templates/kernels/padding.c.j2.
    """
    first = next(axis for axis, size in enumerate(output.shape) if size > 1)
    stop = max(axis for axis, pair in enumerate(amounts) if any(pair)) + 1
    axes = range(first, stop)
    strides = [math.prod(output.shape[axis + 1 :]) * output.dtype.itemsize for axis in axes]
    fields = {
        "before": [amounts[axis][0] for axis in axes],
        "sizes": input.shape[first:stop],
        "after": [amounts[axis][1] for axis in axes],
        "strides": strides,
    }
    row_bytes = input.bytes // input.shape[first]
    struct = Struct(
        Code("padding.border", rank=len(axes)), {**fields, "row_bytes": row_bytes, "ring_rows": RingRows(input)}
    )
    return first, len(axes), strides[-1], struct


def pad(input: Tensor, amounts: Amounts, value: Tensor, output: Tensor, context: Context) -> Lowered:
    if input.count == output.count:
        return Copy(input, output)
    if input.count == 0:
        return fill(value, output)
    axis, rank, step, struct = border(input, amounts, output)
    y, rows = np.arange(output.rows) - amounts[axis][0], input.shape[axis]
    window = Window(rows, y.clip(0, rows), (y + 1).clip(0, rows))
    arguments: dict[str, Argument] = {
        "input": Read(input, window),
        "value": Read(value),
        "output": Write(output, "rows"),
        "first": FirstRow(),
        "rows": RowCount(),
        "sizes": struct,
    }
    # A value whose bytes are all the same, such as 0.0, can be filled in byte by byte, which memset does fast.
    is_one_byte = value.is_constant and len(set(value.value.tobytes())) == 1
    size = 1 if is_one_byte else output.dtype.itemsize
    last = axis + rank - 1
    before, after = (step * amount * (rank > 1) for amount in amounts[last])
    run = step * (input.shape[last] if rank > 1 else 1)
    is_short = bool(fixed_run(max(before, after))) and context.options.optimize != "size"
    lines, alignment = input.bytes // run, math.gcd(before, run, after)
    work = Counter({"padded run": lines})
    for copied in filter(None, (before, run, after) if is_short else (run,)):
        work += copying_work(lines * copied, copied, alignment=alignment)
    # Whole rows are filled, and both ends of each inner axis, even those that have no border.
    ends = sum(2 * math.prod(input.shape[axis:inner]) for inner in range(axis + 1, last + 1 - is_short))
    filled = output.bytes - input.bytes - is_short * lines * (before + after)
    fills = Counter({"memset call": ends + output.rows - rows, "memset byte": filled})
    work += copying_work(filled, size) if size > 1 else fills
    kernel = Code("padding.pad", rank=rank, size=size, short=(before, fixed_run(run), after) if is_short else ())
    return Candidate(kernel, arguments, rows=output.rows, cost=Cost(work=work, code_bytes=200))


class Bordering(Movement):
    required_inputs = 2

    @property
    def amounts(self) -> Amounts:
        return amounts_of(self.inputs[1])

    @valid_only_if
    def has_amounts_per_axis(self) -> bool:
        """There are two amounts for each axis, and none is negative."""
        return self.inputs[1].count == 2 * len(self.input.shape) and all(min(pair) >= 0 for pair in self.amounts)

    def output_shapes(self) -> Sequence[Shape]:
        return [padded_shape(self.input.shape, self.amounts)]


@register("PAD", "PADV2", types=TYPES)
class Pad(Bordering):
    optional_inputs = 1

    @property
    def filler(self) -> Tensor:
        """The one stored value of the border, which need not be constant."""
        return zero_of(self.output) if self.inputs[2] is OMITTED else self.inputs[2]

    @valid_only_if
    def has_one_filler(self) -> bool:
        """The border's value is a single element of the input's type."""
        return self.filler.count == 1 and self.filler.type == self.input.type

    def evaluate(self) -> Sequence[Array]:
        return [np.pad(self.input.value, self.amounts or 0, constant_values=self.filler.value.item())]

    def lower(self, context: Context) -> Iterator[Lowered]:
        yield pad(self.input, self.amounts, self.filler, self.output, context)


class Mirror(IntEnum):
    REFLECT = 0
    SYMMETRIC = 1
    """Repeats the edge."""


@register("MIRROR_PAD", types=TYPES)
class MirrorPad(Bordering):
    mode: Mirror = Mirror.REFLECT

    @valid_only_if
    def mirrors_once(self) -> bool:
        """No amount is larger than what there is to mirror."""
        pairs = zip(self.amounts, self.input.shape, strict=True)
        return all(max(pair) <= max(0, size - (self.mode == Mirror.REFLECT)) for pair, size in pairs)

    def mirrored(self, array: Array, amounts: Amounts) -> Array:
        return np.pad(array, amounts or 0, "reflect" if self.mode == Mirror.REFLECT else "symmetric")

    def evaluate(self) -> Sequence[Array]:
        return [self.mirrored(self.input.value, self.amounts)]

    def lower(self, context: Context) -> Iterator[Lowered]:
        input, output = self.input, self.output
        if input.count == output.count:
            yield Copy(input, output)
            return
        axis, rank, run, struct = border(input, self.amounts, output)
        y = self.mirrored(np.arange(input.shape[axis]), [self.amounts[axis]])
        # Mirrored rows run backwards at the edges, but a window may only move forwards. So each row's window starts
        # at the lowest input row that is still to be read, and ends after the highest that has been read so far.
        window = Window(input.shape[axis], np.minimum.accumulate(y[::-1])[::-1], np.maximum.accumulate(y) + 1)
        kernel = Code("padding.mirror_pad", mode=self.mode.name.lower(), rank=rank, run=fixed_run(run))
        arguments: dict[str, Argument] = {
            "input": Read(input, window),
            "output": Write(output, "rows"),
            "first": FirstRow(),
            "rows": RowCount(),
            "border": struct,
        }
        cost = copying_cost(output.bytes, run, each="mirrored run")
        if rank > 1:  # Along the last axis the input is one copy, and only the edges go run by run.
            line, whole = (run * tensor.shape[axis + rank - 1] for tensor in (input, output))
            lines = output.bytes // whole
            work = copying_work(lines * (whole - line), run) + calling_work("memcpy", lines * line, line, run)
            cost = Cost(work={**work, "mirrored run": lines}, code_bytes=200)
        yield Candidate(kernel, arguments, rows=output.rows, cost=cost)
