"""What the checked build records after each call of a layer, and how to read the harness's output back."""

import itertools
import struct
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import numpy as np

from mcuplan.errors import UsageError
from mcuplan.ir.candidate import Copy
from mcuplan.ir.graph import Array, Operator, Tensor
from mcuplan.plans import Plan
from mcuplan.verification.compare import Observed

_CALL = struct.Struct("<iii")
_CALL_FIGURES = struct.Struct("<QQ")
_RUN_FIGURES = struct.Struct("<5Q")
_END_OF_RUN = -1

RESULT_BYTES = 512 << 20
"""The most that one program may record of all its samples, since that is held in memory."""


@dataclass(frozen=True)
class Dump:
    """A tensor that the checked build records: whole, or if it has `row_bytes`, only the rows of each call."""

    tensor: Tensor
    operator: Operator
    images: int = 1
    row_bytes: int = 0

    @property
    def image_bytes(self) -> int:
        return self.tensor.bytes // self.images


def choose_dumps(plan: Plan) -> list[list[Dump]]:
    """For each layer, the tensors to record after it: the results of the operators that it completes.

    An operator that became a view has no layer and is not recorded. Nor is one inside a loop or a branch.
    """
    program = plan.schedule.program
    positions = {write.tensor: index for index, layer in enumerate(plan.layers) for write in layer.writes}
    last_layers = {layer.operator: index for index, layer in enumerate(plan.layers) if layer.operator}
    # A loop and an operator in its body may both write the loop's result. It belongs to the loop, which ends last.
    operators = {tensor: each for each in sorted(last_layers, key=last_layers.__getitem__) for tensor in each.outputs}
    last_writers = {
        tensor: item
        for item in program.lowering.items
        for tensor in ([item.target] if isinstance(item, Copy) else [write.tensor for write in item.writes])
    }
    dumps: list[list[Dump]] = [[] for _ in plan.layers]
    for tensor in plan.graph.writers():
        if not (tensor.count and tensor in program.parts and tensor in operators):
            continue
        operator, writer, storage = operators[tensor], last_writers.get(tensor), program.parts[tensor].storage
        if writer and not isinstance(writer, Copy) and writer.operator is operator:
            is_by_rows = any(write.tensor is tensor and write.access == "rows" for write in writer.writes)
            cut = (writer.batch, tensor.bytes // writer.batch // writer.rows) if is_by_rows else ()
            dumps[positions[tensor]].append(Dump(tensor, operator, *cut))
        elif last_layers[operator] <= storage.last and plan.location(tensor).buffer.size == storage.size:
            # It was put together from copies or by a loop, and is still whole in memory after the last of them.
            dumps[last_layers[operator]].append(Dump(tensor, operator))
    return dumps


def plain_sample_bytes(plan: Plan) -> int:
    """What the plain build writes for one sample."""
    return len(plan.entries) * _RUN_FIGURES.size + sum(tensor.bytes for tensor in plan.outputs)


def require_room(plan: Plan, samples: int, others: Iterable[Tensor] = ()) -> None:
    """Refuses at once a job whose outputs, and the `others` that are held with them, are too large."""
    sample_bytes = sum(tensor.bytes for tensor in (*plan.outputs, *others))
    if samples * sample_bytes > RESULT_BYTES:
        most = RESULT_BYTES // sample_bytes
        advice = f"take at most {most:,} at a time" if most else "the model is too large to run"
        raise UsageError(
            f"{samples:,} samples would hold {samples * sample_bytes:,} bytes of tensors in memory, above mcuplan's "
            f"limit of {RESULT_BYTES:,}: {advice}"
        )


@dataclass
class Recording:
    """What one program wrote. The figures are those of its slowest and its deepest run."""

    outputs: list[Observed] = field(default_factory=list)
    inner: list[Observed] = field(default_factory=list)
    counted: int = 0
    """What the runner counts: instructions under QEMU, and cycles on a board."""
    cycles: int = 0
    """The estimate of QEMU's plugin."""
    slice_counted: int = 0
    slice_cycles: int = 0
    """The count and the cycles of the longest step of a sliced run."""
    stack_bytes: int = 0
    layer_counts: list[int] = field(default_factory=list)
    layer_cycles: list[int] = field(default_factory=list)
    layer_stack_bytes: dict[int, int] = field(default_factory=dict)


class _Figures(NamedTuple):
    counted: int
    cycles: int
    lowest_stack: int


class TraceReader:
    """`dumps` is None for the plain build, which has no trace."""

    def __init__(self, plan: Plan, dumps: Sequence[Sequence[Dump]] | None, samples: int) -> None:
        self.plan = plan
        self.dumps = dumps
        self.samples = samples
        self.inner = {dump: self._space(dump.tensor) for listed in dumps or () for dump in listed}
        self.running: int | None = None
        """The layer that had begun but not ended where the output stops."""
        self.sample = 0
        """The sample in which the output stops."""

    def read(self, path: Path, cycles: Iterable[int] = ()) -> Recording:
        """Raises EOFError if the program did not finish. `cycles` has one count for each slice, or for each call."""
        self.cycles = iter(cycles)
        with path.open("rb") as self.stream:
            return self._read_samples()

    def _read_samples(self) -> Recording:
        outputs = [self._space(tensor) for tensor in self.plan.outputs]
        recording = Recording(
            [_observed(tensor, space) for tensor, space in zip(self.plan.outputs, outputs, strict=True)],
            [_observed(dump.tensor, space, dump.operator) for dump, space in self.inner.items()],
        )
        recording.layer_counts, recording.layer_cycles = ([0] * len(self.dumps or ()) for _ in range(2))
        entries = self.plan.entries
        for sample in range(self.samples):
            self.sample, spaces = sample, iter(outputs)
            for entry in entries:
                self._read_run(recording, slice(entry.layers.start, entry.layers.stop))
                for space in itertools.islice(spaces, len(entry.outputs)):
                    self._fill(space[sample])
        return recording

    def _read_run(self, recording: Recording, own_layers: slice) -> None:
        layers = self._read_trace(self.sample, self.dumps) if self.dumps is not None else []
        counted, slices, slice_counted, top, bottom = self._unpack(_RUN_FIGURES)
        cycles = list(itertools.islice(self.cycles, slices if self.dumps is None else 0))
        recording.counted = max(recording.counted, counted)
        recording.cycles = max(recording.cycles, sum(cycles))
        recording.slice_counted = max(recording.slice_counted, slice_counted)
        recording.slice_cycles = max([recording.slice_cycles, *cycles])
        recording.stack_bytes = max(recording.stack_bytes, top - bottom)
        recording.layer_stack_bytes |= {i: top - x.lowest_stack for i, x in enumerate(layers) if x.lowest_stack}
        for slowest, counts in [
            (recording.layer_counts, [layer.counted for layer in layers[own_layers]]),
            (recording.layer_cycles, [layer.cycles for layer in layers[own_layers]]),
        ]:
            slowest[own_layers] = max(slowest[own_layers], counts, key=sum)

    def _read_trace(self, sample: int, dumps: Sequence[Sequence[Dump]]) -> list[_Figures]:
        """For each layer, the figures of all its calls together."""
        calls: dict[int, list[_Figures]] = defaultdict(list)
        while _END_OF_RUN not in calls:
            layer, first_row, rows = self._unpack(_CALL)
            if not _END_OF_RUN <= layer < len(dumps):
                raise EOFError
            self.running = layer
            counted, lowest_stack = self._unpack(_CALL_FIGURES)
            calls[layer].append(_Figures(counted, next(self.cycles, 0), lowest_stack))
            self.running = None
            for dump in dumps[layer] if layer != _END_OF_RUN else ():
                span = slice(first_row * dump.row_bytes, (first_row + rows) * dump.row_bytes or None)
                for image in self.inner[dump][sample].reshape(dump.images, -1):
                    self._fill(image[span])
        (hooks,) = calls[_END_OF_RUN]
        return [
            _Figures(
                sum(max(0, call.counted - hooks.counted) for call in calls[layer]),
                sum(max(0, call.cycles - hooks.cycles) for call in calls[layer]),
                min((call.lowest_stack for call in calls[layer]), default=0),
            )
            for layer in range(len(dumps))
        ]

    def _space(self, tensor: Tensor) -> Array:
        return np.zeros((self.samples, tensor.bytes), np.uint8)

    def _fill(self, space: Array) -> None:
        if self.stream.readinto(space.data) < len(space):
            raise EOFError

    def _unpack(self, record: struct.Struct) -> tuple[int, ...]:
        if len(content := self.stream.read(record.size)) < record.size:
            raise EOFError
        return record.unpack(content)


def _observed(tensor: Tensor, space: Array, operator: Operator | None = None) -> Observed:
    return Observed(tensor, np.ndarray((len(space), *tensor.shape), tensor.dtype, space.data), operator)
