"""The rows of the generated tables: tensors, allocations and releases, first values, and constant pools."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from mcuplan.integers import round_up
from mcuplan.ir.graph import Array, Tensor
from mcuplan.ir.program import Port
from mcuplan.memory.buddy import SMALLEST_BLOCK
from mcuplan.memory.problem import Buffer
from mcuplan.plans import Plan, Region, RegionAddress, StoredConstant


class TensorRow(NamedTuple):
    tensor: Tensor
    buffer: int
    address: RegionAddress
    bytes: int
    """Its size in RAM. For a streamed tensor, that is only the size of its ring."""


class Heap(NamedTuple):
    """What the `simple` and `buddy` managers hand out during a run."""

    buffers: range
    start: int
    """Where the buddy allocator's blocks begin in the arena."""
    smallest_block: int


class Tenancy(NamedTuple):
    """The memory that all instances of the model share, because the generated code owns it."""

    pools: Sequence[Region]
    ports: Sequence[Port]
    """The inputs and outputs that the caller finds there."""


class Event(NamedTuple):
    step: int
    is_release: bool
    buffer: int


class FirstValue(NamedTuple):
    """What `init` writes into a variable."""

    tensor: Tensor
    address: RegionAddress
    byte: int | None
    """The value of its bytes if they are all equal, so that a memset will do. Otherwise None, and `data` is copied."""
    data: Array


def tensor_table(plan: Plan) -> list[TensorRow]:
    """Inputs first, then outputs, then the other tensors that are in RAM."""
    named = [tensor for tensor in plan.schedule.program.parts if tensor.origin or tensor.variable]
    edge = [*plan.inputs, *plan.outputs]
    listed = {tensor.origin for tensor in edge}
    others = [tensor for tensor in named if tensor.origin is None or tensor.origin not in listed]
    indices = buffer_indices(plan)
    return [
        TensorRow(tensor, indices[buffer], plan.address(tensor), min(tensor.bytes, buffer.size))
        for tensor in (*edge, *others)
        for buffer in [plan.location(tensor).buffer]
    ]


def overlaps(plan: Plan) -> list[tuple[int, int]]:
    """For each step whose output overlaps its input, the indices of the input's buffer and of the output's."""
    indices = buffer_indices(plan)
    return [(indices[step.overlap.drained], indices[step.overlap.filled]) for step in plan.steps if step.overlap]


def heap(plan: Plan) -> Heap:
    first = buffer_indices(plan)[plan.borrowed[0]] if plan.borrowed else 0
    start = round_up(plan.solution.sizes.get("arena", 0), SMALLEST_BLOCK)
    return Heap(range(first, first + len(plan.borrowed)), start, SMALLEST_BLOCK)


def tenancy(plan: Plan) -> Tenancy:
    pools = plan.shared_pools
    ports = (port for entry in plan.entries for port in entry.ports if port.tensor.count and not port.is_streamed)
    return Tenancy(pools, [port for port in ports if plan.address(port.tensor).region in pools])


def events(plan: Plan) -> list[Event]:
    """When each buffer is allocated and released. No event allocates an input or releases an output."""
    lasting = {buffer for storage, buffer in plan.schedule.buffers.items() if storage.last == len(plan.layers)}
    lasting |= {plan.location(tensor).buffer for entry in plan.entries for tensor in entry.after_run}
    arriving = {buffer for storage, buffer in plan.schedule.buffers.items() if storage.first < 0}
    found = []
    for index, (buffer, address) in enumerate(plan.addresses.items()):
        if address.region.kind in ("workspace", "heap") and plan.steps:
            if buffer not in arriving:
                found.append(Event(buffer.lower, False, index))
            if buffer not in lasting and plan.options.memory_manager != "test":
                found.append(Event(buffer.upper - 1, True, index))
    return sorted(found)


def first_values(plan: Plan) -> Iterator[FirstValue]:
    for tensor in plan.schedule.program.parts:
        if tensor.variable and tensor.count:
            data = np.full(tensor.count, tensor.zero_point, tensor.dtype) if tensor.data is None else tensor.data
            raw = np.frombuffer(data.tobytes(), np.uint8)
            yield FirstValue(tensor, plan.address(tensor), int(raw[0]) if np.all(raw == raw[0]) else None, data)


def pool_image(plan: Plan, region: Region) -> Sequence[tuple[int, StoredConstant]]:
    """The constants of one pool by address, each with the padding before it."""
    placed = [(c.address.offset, c) for c in plan.constants.values() if c.address and c.address.region is region]
    image, end = [], 0
    for offset, constant in sorted(placed, key=lambda pair: pair[0]):
        image.append((offset - end, constant))
        end = offset + constant.data.nbytes
    return image


def buffer_indices(plan: Plan) -> dict[Buffer, int]:
    return {buffer: index for index, buffer in enumerate(plan.addresses)}
