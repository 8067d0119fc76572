"""Operators that read or replace a box within a tensor, at a place that may be known only at run time."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import ClassVar

from mcuplan.errors import InvalidModelError
from mcuplan.ir.arguments import Argument, Code, Read, Struct, Write
from mcuplan.ir.candidate import Candidate, Context, Copy, Lowered
from mcuplan.ir.graph import Array, Shape, Tensor
from mcuplan.ops.movement import INDEX_TYPES, TYPES, Movement, copying_cost, depends_on_data, integers
from mcuplan.ops.registry import register, valid_only_if
from mcuplan.ops.strided import Strided, View


class BoxSlice(Strided):
    @property
    def moving_bound(self) -> Tensor | None:
        """An operand that places the box at run time. `views` then has the box's size, but no place."""
        return next((bound for bound in self.inputs[1:3] if not bound.is_constant), None)

    def declared_size(self, axis: int) -> int:
        """What the file says of an output axis whose length is given at run time. The kernel checks it."""
        if axis >= len(self.output.shape) or axis in self.output.unknown_axes:
            raise depends_on_data(self.moving_bound or self.input)
        return self.output.shape[axis]

    def checked_copy(self) -> tuple[Code, str, Struct]:
        """For a box that is placed at run time: the kernel, the name of its parameter for the third operand ("size"
        or "end"), and the struct against which it checks the bounds."""
        raise NotImplementedError

    def lower(self, context: Context) -> Iterator[Lowered]:
        if self.moving_bound is None:
            yield from super().lower(context)
            return
        (kernel, extent_name, bounds), (parameters, block) = self.checked_copy(), self.views()[0].block(self.input)
        input, begin, extent = map(Read, self.inputs[:3])
        arguments: dict[str, Argument] = {
            "input": input,
            "begin": begin,
            extent_name: extent,
            "output": Write(self.output),
            "bounds": bounds,
            "block": block,
        }
        cost = copying_cost(self.output.bytes, self.views()[0].run_bytes(self.input))
        yield Candidate(Code(kernel.macro, **kernel.parameters, **parameters), arguments, fallible=True, cost=cost)


@register("SLICE", types=TYPES)
class Slice(BoxSlice):
    required_inputs = 3

    @valid_only_if
    def has_bounds_per_axis(self) -> bool:
        """Begin and size are both int32 or both int64, with one number for each axis."""
        _, begin, size = self.inputs
        return begin.type == size.type in INDEX_TYPES and begin.count == size.count == len(self.input.shape) > 0

    def views(self) -> Sequence[View]:
        _, begin, size = self.inputs
        view = View.of(self.input.shape)
        for axis, length in enumerate(self.input.shape):
            start = integers(begin)[axis] if begin.is_constant else 0
            count = integers(size)[axis] if size.is_constant else -1
            if count == -1:
                count = self.declared_size(axis) if self.moving_bound else length - start
            if not 0 <= start <= start + count <= length:
                raise InvalidModelError(f"axis {axis} of length {length} has no range {start}:{start + count}")
            view = view.narrowed(axis, 0 if self.moving_bound else start, count)
        return [view]

    def checked_copy(self) -> tuple[Code, str, Struct]:
        axes = len(self.input.shape)
        return Code("slices.slice", index=self.inputs[1].type, axes=axes), "size", box(self.input, self.output)


@register("STRIDED_SLICE", types=TYPES)
class StridedSlice(BoxSlice):
    begin_mask: int = 0
    end_mask: int = 0
    ellipsis_mask: int = 0
    new_axis_mask: int = 0
    shrink_axis_mask: int = 0
    offset: bool = False
    """Whether `end` is counted from the beginning of the slice, and not from that of the axis."""

    required_inputs = 4

    @valid_only_if
    def bounds_match(self) -> bool:
        """Begin, end and strides are int32 vectors of one length, and no stride is 0."""
        bounds = self.inputs[1:]
        alike = all(bound.type == "int32" and bound.shape == (bounds[0].count,) for bound in bounds)
        return alike and all(self.steps[entry] for entry in self.cutting_entries)

    @valid_only_if
    def entries_fit_the_rank(self) -> bool:
        """At most one entry is an ellipsis, and no more axes are indexed than the input has."""
        return len(self.entries(self.ellipsis_mask)) <= 1 and len(self.cutting_entries) <= len(self.input.shape)

    @property
    def steps(self) -> tuple[int, ...]:
        return integers(self.inputs[3])

    def entries(self, mask: int) -> list[int]:
        """The entries whose bit is set. An entry is one index of begin, end and strides, like one item in `x[a, b]`."""
        return [entry for entry in range(self.inputs[1].count) if mask >> entry & 1]

    @property
    def cutting_entries(self) -> list[int]:
        """The entries that each select from one axis of the input: all but an ellipsis and the new axes."""
        return self.entries(~(self.ellipsis_mask | self.new_axis_mask))

    def cuts(self) -> tuple[dict[int, tuple[int, range]], Shape]:
        """For each axis that an entry cuts, that entry and the indices that it takes; and the output's shape."""
        cuts: dict[int, tuple[int, range]] = {}
        lengths, axis = self.input.shape, 0
        shape: list[int] = []
        for entry in range(self.inputs[1].count):
            if self.ellipsis_mask >> entry & 1:
                skipped = len(lengths) - len(self.cutting_entries)
                shape += lengths[axis : axis + skipped]
                axis += skipped
            elif self.new_axis_mask >> entry & 1:
                shape.append(1)
            else:
                indices = self.indices(entry, lengths[axis], len(shape))
                if indices and not (0 <= indices[0] < lengths[axis] and 0 <= indices[-1] < lengths[axis]):
                    raise InvalidModelError(f"entry {entry} reaches past the {lengths[axis]} of axis {axis}")
                cuts[axis] = entry, indices
                shape += [] if self.shrink_axis_mask >> entry & 1 else [len(indices)]
                axis += 1
        return cuts, (*shape, *lengths[axis:])

    def indices(self, entry: int, length: int, output_axis: int) -> range:
        """The indices that an entry takes. If its bounds are known only at run time, only their number is right."""
        begin, end, step = *self.inputs[1:3], self.steps[entry]
        has_begin, has_end = (not mask >> entry & 1 for mask in (self.begin_mask, self.end_mask))
        start = integers(begin)[entry] if has_begin and begin.is_constant else None
        stop = integers(end)[entry] if has_end and end.is_constant else None
        if self.shrink_axis_mask >> entry & 1:
            index = start + length if start and start < 0 else start or 0
            return range(index, index + 1)
        first = range(length)[start::step].start
        if self.offset and stop is not None and not begin.is_constant:
            return range(first, first + stop, step)
        if (has_begin and start is None) or (has_end and stop is None):
            return range(first, first + step * self.declared_size(output_axis), step)
        return range(length)[start : first + stop if self.offset and stop is not None else stop : step]

    def output_shapes(self) -> Sequence[Shape]:
        return [self.cuts()[1]]

    def views(self) -> Sequence[View]:
        cuts, shape = self.cuts()[0], self.input.shape
        view = View.of(shape).sliced(cuts[axis][1] if axis in cuts else range(size) for axis, size in enumerate(shape))
        return [replace(view, offset=0) if self.moving_bound else view]

    @property
    def moving_bound(self) -> Tensor | None:
        return super().moving_bound if self.cutting_entries else None

    def checked_copy(self) -> tuple[Code, str, Struct]:
        strides = View.of(self.input.shape).strides
        cuts = [
            {
                "entry": entry,
                "length": self.input.shape[axis],
                "stride": strides[axis] * self.input.dtype.itemsize,
                "step": indices.step,
                "count": len(indices),
                "has_begin": ~self.begin_mask >> entry & 1,
                "has_end": ~self.end_mask >> entry & 1,
                "is_index": self.shrink_axis_mask >> entry & 1,
            }
            for axis, (entry, indices) in self.cuts()[0].items()
        ]
        table = Struct(Code("slices.cuts", axes=len(cuts)), {"axes": [Struct(Code("slices.cut"), cut) for cut in cuts]})
        return Code("slices.strided_slice", axes=len(cuts), relative=self.offset), "end", table


@register("DYNAMIC_UPDATE_SLICE", types=TYPES)
class UpdateSlice(Movement):
    required_inputs = 3
    clamps: ClassVar[bool] = True
    """Whether an update that would stick out is moved inside, or is an error."""

    @valid_only_if
    def update_fits(self) -> bool:
        """The update has the input's type and rank, and no longer axis."""
        input, update, _ = self.inputs
        alike = update.type == input.type and len(update.shape) == len(input.shape)
        return alike and all(size <= length for size, length in zip(update.shape, input.shape, strict=True))

    @valid_only_if
    def has_a_start_per_axis(self) -> bool:
        """The start is int32 or int64, with one number for each axis."""
        return self.inputs[2].type in INDEX_TYPES and self.inputs[2].count == len(self.input.shape)

    def evaluate(self) -> Sequence[Array]:
        input, update, start = self.inputs
        axes = zip(integers(start), update.shape, input.shape, strict=True)
        result = input.value.copy()
        place = [slice(at := min(max(index, 0), length - size), at + size) for index, size, length in axes]
        result[tuple(place)] = update.value
        return [result]

    def lower(self, context: Context) -> Iterator[Lowered]:
        input, update, start = self.inputs
        if update.count in (0, input.count):
            yield Copy(update if update.count else input, self.output)
            return
        view = View.of(input.shape).sliced(map(range, update.shape))
        parameters, block = view.block(input)
        kernel = Code("slices.update_slice", index=start.type, axes=start.count, clamps=self.clamps, **parameters)
        arguments: dict[str, Argument] = {
            "input": Read(input),
            "update": Read(update),
            "start": Read(start),
            "output": Write(self.output),
            "bounds": box(input, update),
            "block": block,
        }
        yield Candidate(
            kernel,
            arguments,
            in_place=True,
            fallible=not self.clamps,
            cost=copying_cost(update.bytes, view.run_bytes(input)),
        )


def box(whole: Tensor, part: Tensor) -> Struct:
    """The C `box` of templates/kernels/slices.c.j2."""
    strides = [stride * whole.dtype.itemsize for stride in View.of(whole.shape).strides]
    return Struct(
        Code("slices.box", axes=len(strides)), {"lengths": whole.shape, "sizes": part.shape, "strides": strides}
    )
