"""The strided copy, which runs every operator whose output is a regular walk over its input."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from mcuplan.ir.arguments import Argument, Code, FirstRow, Read, RingRows, RowCount, Struct, Window, Write
from mcuplan.ir.candidate import Candidate, Context, Copy, Lowered
from mcuplan.ir.cost import Cost
from mcuplan.ir.graph import Array, Shape, Tensor
from mcuplan.ops.movement import Movement, copying_work, fixed_run


@dataclass(frozen=True)
class View:
    """Element i of the view is element `offset + i . strides` of a tensor."""

    sizes: Shape
    strides: tuple[int, ...]
    offset: int = 0

    @staticmethod
    def of(shape: Shape) -> View:
        return View(shape, tuple(math.prod(shape[axis + 1 :]) for axis in range(len(shape))))

    def sliced(self, ranges: Iterable[range]) -> View:
        """One range of indices for each axis."""
        pairs = list(zip(ranges, self.strides, strict=True))
        return View(
            tuple(len(indices) for indices, _ in pairs),
            tuple(indices.step * stride for indices, stride in pairs),
            self.offset + sum(indices.start * stride for indices, stride in pairs),
        )

    def narrowed(self, axis: int, start: int, size: int) -> View:
        sizes = (*self.sizes[:axis], size, *self.sizes[axis + 1 :])
        return View(sizes, self.strides, self.offset + start * self.strides[axis])

    def transposed(self, axes: Sequence[int]) -> View:
        return View(tuple(self.sizes[a] for a in axes), tuple(self.strides[a] for a in axes), self.offset)

    def collapsed(self) -> View:
        """The same elements in the same order, on the fewest axes."""
        axes: list[tuple[int, int]] = []
        for size, stride in zip(self.sizes, self.strides, strict=True):
            if axes and axes[-1][1] == size * stride:
                axes[-1] = axes[-1][0] * size, stride
            elif size != 1:
                axes.append((size, stride))
        return View(tuple(size for size, _ in axes), tuple(stride for _, stride in axes), self.offset)

    def take(self, array: Array) -> Array:
        """The elements, flat."""
        view = self.collapsed()
        if 0 in view.sizes:
            return array.ravel()[:0]
        strides = [stride * array.itemsize for stride in view.strides]
        return np.ndarray(view.sizes, array.dtype, array.tobytes(), view.offset * array.itemsize, strides).flatten()

    def run_bytes(self, tensor: Tensor) -> int:
        """The length of the contiguous stretches of the tensor that the view consists of."""
        view = self.collapsed()
        return (view.sizes[-1] if view.strides[-1:] == (1,) else 1) * tensor.dtype.itemsize

    def block(self, tensor: Tensor) -> tuple[dict[str, int], Struct]:
        """The template parameters and the C `block` of templates/kernels/strided.c.j2."""
        view, item = self.collapsed(), tensor.dtype.itemsize
        rank = len(view.sizes) - (view.strides[-1:] == (1,))
        run = self.run_bytes(tensor)
        axes = {"sizes": view.sizes[:rank], "strides": [stride * item for stride in view.strides[:rank]]}
        struct = Struct(
            Code("strided.block", rank=rank), {"offset": view.offset * item, "run": run, **(axes if rank else {})}
        )
        return {"rank": rank, "run": fixed_run(run)}, struct


def strided_copy(source: Tensor, view: View, target: Tensor, context: Context) -> Lowered:
    """Fills `target` with a view of `source`, row by row."""
    item = source.dtype.itemsize
    if view.collapsed().strides in ((), (1,)):
        return Copy(source, target, source_offset=view.offset * item)

    axis = next(axis for axis, size in enumerate(view.sizes) if size > 1)
    rows, stride = view.sizes[axis], view.strides[axis]
    row = view.narrowed(axis, 0, 1)
    # `low` and `high` are the lowest and the highest element of the source that the first output row reads.
    reaches = [(size - 1) * step for size, step in zip(row.sizes, row.strides, strict=True)]
    low, high = (row.offset + sum(pick(reach, 0) for reach in reaches) for pick in (min, max))

    # The input need not be whole if it can be cut into rows of which each output row reads one, in rising order.
    # `length` is the number of elements in such an input row, or 0 if there is no such cut.
    lengths = (source.count // source.rows, stride) if stride > 0 else ()
    length = next((n for n in lengths if stride % n == source.count % n == 0 and low // n == high // n), 0)
    top, step = (low // length, stride // length) if length else (0, 1)
    access: Literal["whole", "rows"] | Window = "rows" if length else "whole"
    if length and rows * length != source.count:
        first = top + step * np.arange(rows)
        access = Window(source.count // length, first, first + 1)

    parameters, block = replace(row, offset=row.offset - top * length).block(source)
    walk = {
        "top": top,
        "step": step,
        "ring_rows": RingRows(source) if isinstance(access, Window) else rows,
        "row_stride": (length or stride) * item,
        "block": block,
    }
    arguments: dict[str, Argument] = {
        "input": Read(source, access),
        "output": Write(target, "rows"),
        "first": 0 if access == "rows" else FirstRow(),
        "rows": RowCount(),
        "walk": Struct(Code("strided.walk", rank=parameters["rank"]), walk),
    }
    # Each row is found first, and the innermost loop starts anew for each index of the axes around it.
    sizes = row.collapsed().sizes[: parameters["rank"]]
    run, loops = row.run_bytes(source), rows * math.prod(sizes[:-1]) * bool(sizes)
    # A pass of the loop takes longer than the copy of a single element. All loops of 5 or more share their code.
    unrolled = min(sizes[-1], 5) if sizes and run in (1, 2, 4) and context.options.optimize != "size" else 0
    work = copying_work(target.bytes, run, alignment=item * math.gcd(view.offset, *view.collapsed().strides[:-1]))
    if unrolled:
        work = Counter({f"copy of {run}, unrolled": target.bytes // run})
    finding = {"strided row": rows, "strided loop, written out" if 0 < unrolled < 5 else "strided loop": loops}
    cost = Cost(work={**work, **finding}, code_bytes=120 + 12 * unrolled)
    return Candidate(Code("strided.copy_rows", **parameters, unrolled=unrolled), arguments, rows=rows, cost=cost)


class Strided(Movement):
    def views(self) -> Sequence[View]:
        """For each output, its elements in order. May raise as `output_shapes` does."""
        raise NotImplementedError

    def output_shapes(self) -> Sequence[Shape]:
        return [view.sizes for view in self.views()]

    def evaluate(self) -> Sequence[Array]:
        pairs = zip(self.views(), self.output_shapes(), strict=True)
        return [view.take(self.source.value).reshape(shape) for view, shape in pairs]

    def lower(self, context: Context) -> Iterator[Lowered]:
        for view, output in zip(self.views(), self.outputs, strict=True):
            if output.count:
                yield strided_copy(self.source, view, output, context)
