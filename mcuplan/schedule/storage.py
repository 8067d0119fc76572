"""Finds which tensors can be the same bytes: views in place of copies, and layers that work in place."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal, NamedTuple

import numpy as np

from mcuplan.integers import ceil_div
from mcuplan.ir.arguments import Argument, Code, FirstRow, Read, RowCount, Write
from mcuplan.ir.candidate import Candidate, Copy, Flow, Marker
from mcuplan.ir.cost import Cost
from mcuplan.ir.graph import Tensor, constant
from mcuplan.ir.program import Choice, Layer, Offer
from mcuplan.ops.movement import calling_work
from mcuplan.schedule.boundary import Lowering

_COPIED_BLOCK = 64
"""Under `--max-slice`, a copy has rows of this many bytes."""


@dataclass(eq=False)
class Storage:
    """A run of bytes that one or more tensors lie in, such as a tensor and its views. It becomes one buffer."""

    size: int
    tensors: list[Tensor]
    home: Literal["arena", "state", "imported"]
    pool: str | None
    """The pool that one of its tensors is pinned to."""
    is_input: bool
    """Whether the caller writes to it before the run."""
    is_preserved: bool
    first: int = field(init=False)
    """The first layer that needs it; -1 if it is filled before the run."""
    last: int = field(init=False)
    """The last layer that needs it; the number of layers if it is read after the run."""


@dataclass(frozen=True, eq=False, kw_only=True)
class Excerpt(Tensor):
    """The bytes of a larger tensor that one copy reads or writes."""

    whole: Tensor


class Part(NamedTuple):
    """Where a tensor lies."""

    storage: Storage
    offset: int


@dataclass(frozen=True, eq=False)
class Program:
    """Layers in the order in which they run, and the storage of every tensor that they touch."""

    offers: Sequence[Offer]
    layers: Sequence[Layer]
    """One for each offer. Until the scheduler has chosen, a choice is represented by its fastest candidate."""
    parts: Mapping[Tensor, Part]
    storages: Sequence[Storage]
    lowering: Lowering

    def spans(self, tensor: Tensor) -> bool:
        """Whether the tensor is all of its storage, and not a view of a part."""
        return self.parts[tensor].storage.size == tensor.bytes


def assign_storage(lowering: Lowering, *, in_place: bool) -> Program:
    storages = _Storages(lowering)
    offers = storages.without_copies()
    layers = [each.calls[0] if isinstance(each, Choice) else each for each in offers]
    storages.measure_lifetimes(layers)
    if in_place:
        storages.share_in_place(layers)
    return Program(offers, layers, storages.parts, storages.all(), lowering)


class _Storages:
    def __init__(self, lowering: Lowering) -> None:
        self._lowering = lowering
        self._results = {tensor for tensor, port in lowering.ports.items() if port.is_output}
        self.parts: dict[Tensor, Part] = {}
        self._writers: dict[Tensor, list[int]] = defaultdict(list)
        self._written_bytes: dict[Tensor, int] = defaultdict(int)
        for position, item in enumerate(lowering.items):
            for tensor in [item.target] if isinstance(item, Copy) else [write.tensor for write in item.writes]:
                self._writers[tensor].append(position)
                self._written_bytes[tensor] += item.bytes if isinstance(item, Copy) else tensor.bytes

    def all(self) -> list[Storage]:
        return list(dict.fromkeys(part.storage for part in self.parts.values()))

    def _part(self, tensor: Tensor) -> Part:
        if tensor not in self.parts:
            port = self._lowering.ports.get(tensor)
            storage = Storage(
                tensor.bytes,
                [tensor],
                home="state" if tensor.variable else "imported" if port and port.storage == "imported" else "arena",
                pool=self._lowering.pins.get(tensor),
                is_input=bool(port and not port.is_output and not port.is_streamed),
                is_preserved=bool(port and port.is_preserved),
            )
            self.parts[tensor] = Part(storage, 0)
        return self.parts[tensor]

    def _nest(self, inner: Tensor, outer: Tensor, offset: int) -> bool:
        """Moves `inner`, and all that shares its bytes, into `outer` at that offset. False if it cannot move.

        It cannot if it is itself only a part of something, or if the move would break a pin, an import or a promise
        to preserve an input.
        """
        guest, (host, base) = self._part(inner).storage, self._part(outer)
        if guest is host or guest.size != inner.bytes or guest.home != "arena":
            return False
        # The caller looks for outputs and pinned tensors in a pool, not in the state.
        if host.home == "state" and (guest.pool or not self._results.isdisjoint(guest.tensors)):
            return False
        if guest.is_preserved or (guest.pool and host.pool not in (None, guest.pool)):
            return False
        if host.home == "imported" and (guest.is_input or guest.pool):
            return False
        for tensor in guest.tensors:
            self.parts[tensor] = Part(host, base + offset + self.parts[tensor].offset)
        host.tensors += guest.tensors
        host.pool = host.pool or guest.pool
        host.is_input |= guest.is_input
        return True

    def without_copies(self) -> list[Offer]:
        """Makes a view of each copy that can be one, and a layer of each that cannot."""
        copies = [(position, item) for position, item in enumerate(self._lowering.items) if isinstance(item, Copy)]
        views = {copy for position, copy in copies if not copy.bytes or self._as_view(copy, position)}
        kept = (item for item in self._lowering.items if item not in views)
        return [Choice([self._as_call(item)]) if isinstance(item, Copy) else item for item in kept]

    def _as_view(self, copy: Copy, position: int) -> bool:
        source, target = copy.source, copy.target
        # Two tensors can only be the same bytes if neither is written again, as a variable or a loop's value is.
        changes_later = self._writers[source][-1:] > [position] or self._written_bytes[target] > target.bytes
        if source.is_constant or changes_later or copy in self._lowering.kept_copies:
            return False
        # A streamed input is never whole, so no part of it has a fixed place.
        if self._part(source).storage.tensors[0] in self._lowering.streamed and source.bytes != target.bytes:
            return False
        # A slice moves into its source, and an operand of a concatenation into the result.
        if target.bytes == copy.bytes and self._nest(target, source, copy.source_offset):
            return True
        may_hold_source = source.bytes == copy.bytes and self._part(target).storage.home != "state"
        return may_hold_source and self._nest(source, target, copy.target_offset)

    def _as_call(self, copy: Copy) -> Candidate:
        source = self._excerpt(copy.source, copy.source_offset, copy.bytes)
        target = self._excerpt(copy.target, copy.target_offset, copy.bytes)
        arguments: dict[str, Argument] = {"from": Read(source), "to": Write(target), "bytes": copy.bytes}
        chip, code, rows = self._lowering.chip, Code("transfer.copy_bytes"), 1
        if chip.longest_call is not None and copy.bytes > _COPIED_BLOCK:
            code, rows = Code("transfer.copy_blocks", block_bytes=_COPIED_BLOCK), ceil_div(copy.bytes, _COPIED_BLOCK)
            arguments |= {"first_block": FirstRow(), "blocks": RowCount()}
        alignment = math.gcd(copy.source_offset, copy.target_offset)
        cost = Cost(work=calling_work("memcpy", copy.bytes, copy.bytes, alignment), code_bytes=120).on(chip, rows)
        if rows > 1:  # Every piece calls memcpy again.
            cost = replace(cost, per_call=cost.per_call + chip.prices.of(**{"memcpy call": 1}))
        return Candidate(code, arguments, rows, cost=cost, operator=copy.operator)

    def _excerpt(self, tensor: Tensor, offset: int, size: int) -> Tensor:
        if size == tensor.bytes:
            return tensor
        first, count = offset // tensor.dtype.itemsize, size // tensor.dtype.itemsize
        if tensor.is_constant:
            return constant(tensor.name, np.ravel(tensor.value)[first : first + count])
        excerpt = Excerpt(f"part of {tensor.name}", tensor.type, (count,), whole=tensor)
        storage, base = self._part(tensor)
        self.parts[excerpt] = Part(storage, base + offset)
        storage.tensors.append(excerpt)
        return excerpt

    def measure_lifetimes(self, layers: Sequence[Layer]) -> None:
        lowering = self._lowering
        uses = [(-1, tensor) for tensor in lowering.before_run]
        uses += [(i, operand.tensor) for i, layer in enumerate(layers) for operand in layer.operands]
        uses += [(len(layers), tensor) for tensor in lowering.after_run]
        for _, tensor in uses:
            self._part(tensor)
        for storage in self.all():
            storage.first, storage.last = len(layers), -1
        for position, tensor in uses:
            storage = self.parts[tensor].storage
            storage.first, storage.last = min(storage.first, position), max(storage.last, position)

        blocks = blocks_of(layers)
        for storage in self.all():
            storage.first = min(storage.first, storage.last)  # An empty tensor may never be touched.
            # What enters or leaves a branch or a loop must last throughout it, whichever way the run goes.
            for opening, middle, closing in blocks:
                is_local = any(
                    a < storage.first and storage.last <= b for a, b in [(opening, middle), (middle, closing)]
                )
                if not is_local and storage.first <= closing and storage.last > opening:
                    storage.first, storage.last = min(storage.first, opening), max(storage.last, closing)

    def share_in_place(self, layers: Sequence[Layer]) -> None:
        """Gives the output of each layer that can work in place the bytes of an input that nothing needs afterwards."""
        reads_of: dict[Storage, int] = defaultdict(int)
        for layer in layers:
            for read in layer.reads:
                reads_of[self.parts[read.tensor].storage] += 1
        for position, layer in enumerate(layers):
            if not layer.in_place:
                continue
            output = layer.writes[0].tensor
            result = self.parts[output].storage
            if result.first != position or result.size != output.bytes or result.home == "state":
                continue
            # The input with the fewest readers is best. In a chain, this layer must wait for all of them.
            candidates = [read.tensor for read in layer.reads if self._can_overwrite(read, layer, position)]
            for input in sorted(candidates, key=lambda tensor: reads_of[self.parts[tensor].storage]):
                first = self.parts[input].storage.first
                if self._nest(output, input, 0) or self._nest(input, output, 0):
                    shared = self.parts[output].storage
                    shared.first, shared.last = first, result.last
                    reads_of[shared] = reads_of[result]
                    break

    def _can_overwrite(self, read: Read, layer: Layer, position: int) -> bool:
        """Whether this layer is the last to need the input, and reads each element only where it writes its result."""
        (write,), storage = layer.writes, self.parts[read.tensor].storage
        alike = (write.tensor.bytes, write.tensor.dtype.itemsize, write.access)
        is_spent = storage.home == "arena" and storage.last == position and storage.size == write.tensor.bytes
        return is_spent and all(
            (other.tensor.bytes, other.tensor.dtype.itemsize, other.access) == alike
            for other in layer.reads
            if self.parts[other.tensor].storage is storage
        )


def blocks_of(layers: Sequence[Layer]) -> list[tuple[int, int, int]]:
    """The positions of each IF, ELSE and END_IF, and of each LOOP, BREAK_UNLESS and END_LOOP. Inner ones come first."""
    found = []
    open_blocks: list[list[int]] = []
    for position, layer in enumerate(layers):
        if not isinstance(layer, Marker):
            continue
        if layer.flow in (Flow.IF, Flow.LOOP):
            open_blocks.append([position])
        elif layer.flow in (Flow.ELSE, Flow.BREAK_UNLESS):
            open_blocks[-1].append(position)
        else:
            opening, middle = open_blocks.pop()
            found.append((opening, middle, position))
    return found
