"""The problem that a planner is given, and its solution. Nothing here knows what a tensor is."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal, Self

from mcuplan.errors import UsageError
from mcuplan.files.units import LARGEST


@dataclass(frozen=True, eq=False)
class Buffer:
    """Bytes that are needed from step `lower` up to, but not including, step `upper`."""

    name: str
    size: int
    lower: int
    upper: int
    alignment: int = 1
    pool: str | None = None
    """The pool that it is pinned to."""
    bytes_read: int = 0
    bytes_written: int = 0

    def validate(self) -> None:
        if self.size < 0 or self.lower < 0:
            raise UsageError(f"{self.name!r} has a negative size or step")
        if self.upper <= self.lower:
            raise UsageError(f"{self.name!r} is never live: upper must be above lower, as it is the first step after")
        _validate_alignment(self.name, self.alignment)


def _validate_alignment(name: str, alignment: int) -> None:
    if alignment < 1 or alignment & (alignment - 1):
        raise UsageError(f"the alignment of {name!r}, {alignment}, is not a power of two")


@dataclass(frozen=True)
class Overlap:
    """Lets the output of a step (`filled`) take over bytes of an input that no later step needs (`drained`).

    They may share bytes if `filled` starts at least `below` bytes below `drained`, or at least `above` bytes above it.
    Both are positive, and `below == filled.size` or `above == drained.size` allows nothing on that side.
    """

    drained: Buffer
    filled: Buffer
    below: int
    above: int


@dataclass(frozen=True)
class Pool:
    """A memory, with the fields of TVM's PoolInfo. None stands for unlimited or unknown."""

    name: str
    kind: Literal["workspace", "constant"] = "workspace"
    size_hint_bytes: int | None = None
    alignment: int = 1
    clock_frequency_hz: int | None = None
    read_bandwidth_bytes_per_cycle: float | None = None
    write_bandwidth_bytes_per_cycle: float | None = None
    read_latency_cycles: int = 0
    write_latency_cycles: int = 0
    target_burst_bytes: Mapping[str, int] = field(default_factory=dict, hash=False)
    targets: tuple[str, ...] | None = None
    is_internal: bool = False
    section: str | None = None
    tensors: tuple[str, ...] = ()
    """The names of the tensors that must lie in this pool. `inputs` and `outputs` pin the model's, by position."""
    inputs: tuple[int, ...] = ()
    outputs: tuple[int, ...] = ()


@dataclass(frozen=True)
class Problem:
    buffers: Sequence[Buffer]
    overlaps: Sequence[Overlap] = ()
    pools: Sequence[Pool] = (Pool("arena"),)
    """All of one kind, and all usable on `target`."""
    target: str = "portable"

    def only(self, buffers: Iterable[Buffer]) -> Self:
        """The part of the problem that concerns these buffers."""
        kept = dict.fromkeys(buffers)
        overlaps = [overlap for overlap in self.overlaps if overlap.drained in kept and overlap.filled in kept]
        return replace(self, buffers=list(kept), overlaps=overlaps)

    def validate(self) -> None:
        names = {pool.name for pool in self.pools}
        if not names or len(names) < len(self.pools):
            raise UsageError("there must be at least one pool, and each needs a name of its own")
        for pool in self.pools:
            _validate_alignment(pool.name, pool.alignment)
        for buffer in self.buffers:
            buffer.validate()
            if buffer.pool is not None and buffer.pool not in names:
                raise UsageError(f"{buffer.name!r} is pinned to {buffer.pool!r}, which is not one of the pools")
        padding = max(pool.alignment for pool in self.pools)
        if sum(buffer.size + max(buffer.alignment, padding) for buffer in self.buffers) > LARGEST:
            raise UsageError(f"the buffers add up to more than {LARGEST:,} bytes")
        if any(
            min(overlap.below, overlap.above) < 1 for overlap in self.only(b for b in self.buffers if b.size).overlaps
        ):
            raise UsageError("an overlap's `below` and `above` must be positive")


@dataclass(frozen=True)
class Place:
    pool: str
    offset: int


@dataclass(frozen=True)
class Solution:
    places: Mapping[Buffer, Place]
    sizes: Mapping[str, int]
    """The bytes used of every pool, empty ones included."""
    lower_bound: int
    """No solution's sizes add up to less."""
    planner: str
    """The planner that was asked for."""
    note: str = ""
    """Anything that the report should say about how it was found."""
