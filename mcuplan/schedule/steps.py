"""A cut program as the planner and the code generator need it: steps, their calls, and buffers."""

import itertools
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from mcuplan.integers import round_up
from mcuplan.ir.program import Layer
from mcuplan.memory.problem import Buffer, Overlap, Place
from mcuplan.schedule.chains import Segment
from mcuplan.schedule.cursors import cursors_of, narrowest_band, row_bytes
from mcuplan.schedule.rings import merge_storages
from mcuplan.schedule.scratch import lay_out_scratch
from mcuplan.schedule.storage import Program, Storage

_WORD = 4


class Call(NamedTuple):
    layer: int
    first_row: int
    rows: int


@dataclass(frozen=True, eq=False)
class Step:
    """One layer, or a streamed chain of them. Buffers are allocated before a step and released after it."""

    layers: range
    calls: Sequence[Call]
    scratch: Buffer | None
    scratch_offsets: Sequence[Sequence[int]]
    """For each layer, where each of its Scratch arguments starts in `scratch`."""
    overlap: Overlap | None


@dataclass(frozen=True, eq=False)
class Schedule:
    program: Program
    steps: Sequence[Step]
    buffers: Mapping[Storage, Buffer]
    """A buffer that is smaller than its storage is a ring."""
    stalls: Sequence[float] = ()
    """By layer, the cycles that it waits for slow RAM. Only a sliced schedule that has been laid out has them."""


def make_schedule(program: Program, segments: Sequence[Segment], *, reuse: bool) -> Schedule:
    """One step for each segment. Without `reuse`, every buffer lasts to the end of the run."""
    program, rings = merge_storages(program, [ring for segment in segments for ring in segment.rings])
    end = max(1, len(segments))
    step_of = {layer: step for step, segment in enumerate(segments) for layer in range(segment.start, segment.stop)}
    step_of |= {-1: 0, len(program.layers): end - 1}
    reads, writes = _traffic(program)

    def buffer(storage: Storage) -> Buffer:
        lasts = storage.home != "arena" or not reuse
        return Buffer(
            storage.tensors[0].name,
            rings.get(storage, storage.size),
            lower=0 if storage.home != "arena" else step_of[storage.first],
            upper=end if lasts else step_of[storage.last] + 1,
            alignment=max(_WORD, *(tensor.dtype.itemsize for tensor in storage.tensors)),
            pool=storage.pool,
            bytes_read=reads[storage],
            bytes_written=writes[storage],
        )

    buffers = {storage: buffer(storage) for storage in program.storages}
    return Schedule(program, [_step(program, each, i, buffers, end, reuse) for i, each in enumerate(segments)], buffers)


def _traffic(program: Program) -> tuple[Mapping[Storage, int], Mapping[Storage, int]]:
    """Estimates the bytes read from and written to each storage, by which buffers are given fast or slow pools.

    A layer touches each operand once. Only a layer that multiplies without copying its input to scratch reads that
    input more often: once for each product.
    """
    reads, writes = dict.fromkeys(program.storages, 0), dict.fromkeys(program.storages, 0)
    for layer in program.layers:
        for read in layer.reads:
            products = layer.multiplies * read.tensor.dtype.itemsize
            reads[program.parts[read.tensor].storage] += max(read.tensor.bytes, 0 if layer.scratches else products)
        for write in layer.writes:
            writes[program.parts[write.tensor].storage] += write.tensor.bytes
    return reads, writes


def _step(
    program: Program, segment: Segment, index: int, buffers: Mapping[Storage, Buffer], end: int, reuse: bool
) -> Step:
    layers = program.layers[segment.start : segment.stop]
    size, _, alignment, offsets = lay_out_scratch(layers)
    scratch = None
    if any(layer.scratches for layer in layers):
        users = [layer for layer in layers if layer.scratches]
        written = sum(operand.tensor.bytes for layer in users for operand in layer.reads)
        read = max(written, sum(layer.multiplies for layer in users))  # Kernels stage their input in scratch.
        upper = index + 1 if reuse else end
        scratch = Buffer(f"scratch of step {index}", size, index, upper, alignment, None, read, written)
    overlap = None
    if sharing := segment.sharing:
        overlap = Overlap(buffers[sharing.drained], buffers[sharing.filled], sharing.below, sharing.above)
    calls = list(_calls(program, segment, buffers))
    return Step(range(segment.start, segment.stop), calls, scratch, offsets, overlap)


def _calls(program: Program, segment: Segment, buffers: Mapping[Storage, Buffer]) -> Iterator[Call]:
    """Yields each layer's band, round by round. A band is cut in two where it would run over the end of a ring."""
    periods = [_ring_rows(layer, program, buffers) for layer in program.layers[segment.start : segment.stop]]
    progress = [done.tolist() for done in segment.progress]
    for round in range(1, max(map(len, progress))):
        for layer, (done, rings) in enumerate(zip(progress, periods, strict=True), segment.start):
            if round < len(done) and done[round - 1] < done[round]:
                first, stop = done[round - 1 : round + 1]
                wraps = {row for rows in rings for row in range(round_up(first, rows), stop, rows)}
                yield from (Call(layer, a, b - a) for a, b in itertools.pairwise(sorted({first, stop, *wraps})))


def _ring_rows(layer: Layer, program: Program, buffers: Mapping[Storage, Buffer]) -> set[int]:
    """The length in rows of each ring that the layer takes as contiguous rows. Windows wrap around by themselves."""
    by_rows = [
        (operand, program.parts[operand.tensor].storage) for operand in layer.operands if operand.access == "rows"
    ]
    rings = [(operand, buffers[storage]) for operand, storage in by_rows if 0 < buffers[storage].size < storage.size]
    return {ring.size // row_bytes(operand, layer) for operand, ring in rings}


def settle_overlaps(schedule: Schedule, places: Mapping[Buffer, Place]) -> Schedule:
    """Once buffers have addresses, give each overlapped layer its direction, and the widest bands that are safe."""
    return replace(schedule, steps=[_settled(step, schedule, places) for step in schedule.steps])


def _settled(step: Step, schedule: Schedule, places: Mapping[Buffer, Place]) -> Step:
    if not step.overlap:
        return step
    drained, filled = places[step.overlap.drained], places[step.overlap.filled]
    distance = filled.offset - drained.offset
    is_apart = drained.pool != filled.pool or not -step.overlap.filled.size < distance < step.overlap.drained.size
    if len(step.layers) > 1:
        return replace(step, overlap=None) if is_apart else step
    index = step.layers.start
    layer = schedule.program.layers[index]
    if is_apart:
        return replace(step, calls=[Call(index, 0, layer.rows)], overlap=None)

    cursors = cursors_of(layer, schedule.program)
    sources, targets = (
        [cursor for cursor in cursors if schedule.buffers[cursor.storage] is buffer]
        for buffer in (step.overlap.drained, step.overlap.filled)
    )
    # With the output below the input, the rows run forwards, and the writer must not catch up with the reader. With
    # the output above, they run backwards and the roles are swapped. Either way, what a band reaches in the lower
    # buffer must end before what it still needs of the upper one.
    lower, upper = (targets, sources) if distance < 0 else (sources, targets)

    def edges(band: int) -> list[int]:
        return [*range(0, layer.rows, band), layer.rows]

    def is_safe(band: int) -> bool:
        firsts, stops = edges(band)[:-1], edges(band)[1:]
        return all(np.max(a.reached[stops] - b.passed[firsts]) <= abs(distance) for a in lower for b in upper)

    narrowest = narrowest_band(layer)
    band = next(filter(is_safe, range(layer.rows // narrowest * narrowest, narrowest, -narrowest)), narrowest)
    calls = [Call(index, first, stop - first) for first, stop in itertools.pairwise(edges(band))]
    return replace(step, calls=calls if distance < 0 else calls[::-1])
