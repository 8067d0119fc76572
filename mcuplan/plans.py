"""A finished plan: all that the code generator, the reports and verification need to know."""

import itertools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal, NamedTuple

from mcuplan.formats.tflite.sampling import sampling_of
from mcuplan.integers import round_up
from mcuplan.ir.graph import Array, Graph, Model, Signature, Tensor
from mcuplan.ir.program import Cadence, Delimiter, EntryPoint, Layer
from mcuplan.memory.problem import Buffer, Pool, Problem, Solution
from mcuplan.options import Options
from mcuplan.schedule.steps import Schedule, Step


@dataclass(frozen=True, eq=False)
class Region:
    """A stretch of memory with one base address: a pool, the state, a heap, or a buffer that the caller lends."""

    name: str
    member: str
    """Its name in C, which is a member of the `memory` struct unless the region is internal."""
    kind: Literal["workspace", "constant", "state", "imported", "heap"]
    size: int
    alignment: int
    pool: Pool | None = None
    """Set for the pools of the user's pools file."""

    @property
    def is_internal(self) -> bool:
        """Whether the generated code provides it, so that the caller passes no pointer to it."""
        return self.kind == "heap" or bool(self.pool and self.pool.is_internal)

    @property
    def variable(self) -> str:
        """The local variable that points to it during a run. The suffix keeps users' names clear of other locals."""
        return f"{self.member}_base" if self.pool else self.member


class RegionAddress(NamedTuple):
    region: Region
    offset: int


class Location(NamedTuple):
    """Byte i of a tensor is byte (offset + i) % buffer.size of its buffer. Only a streamed tensor wraps around."""

    buffer: Buffer
    offset: int


@dataclass(frozen=True, eq=False)
class StoredConstant:
    name: str
    data: Array
    address: RegionAddress | None
    """Its place in a constant pool. None if there are no such pools, and it is a C array of its own."""


ConstantKey = tuple[str, bytes]


def constant_key(data: Array) -> ConstantKey:
    """Arrays with the same key are stored only once."""
    return data.dtype.name, data.tobytes()


@dataclass(frozen=True, eq=False)
class Layout:
    """A schedule whose buffers all have addresses."""

    schedule: Schedule
    problem: Problem
    """The buffers that are planned in workspace pools."""
    solution: Solution
    regions: Sequence[Region]
    addresses: Mapping[Buffer, RegionAddress]
    """The address of every buffer, in the order of the generated buffer table."""
    borrowed: Sequence[Buffer]
    """The buffers that a memory manager places at run time. Under `simple`, their offsets here mean nothing."""

    @property
    def shared_pools(self) -> list[Region]:
        """The workspaces that all instances of the model share, because the generated code owns them."""
        return [region for region in self.regions if region.kind == "workspace" and region.is_internal and region.size]

    @property
    def static_bytes(self) -> int:
        """The size of the record of which instance holds those pools: two pointers, and a flag for each input."""
        inputs = sum(len(entry.inputs) for entry in self.schedule.program.lowering.entries)
        return round_up(9 + max(1, inputs), 4) if self.shared_pools else 0

    @property
    def ram_bytes(self) -> int:
        in_regions = sum(region.size for region in self.regions if region.kind in ("workspace", "state", "heap"))
        return in_regions + self.static_bytes


@dataclass(frozen=True, eq=False)
class FrontEnd:
    """The model whose output 0 gives the rows of the main model's input 0."""

    model: Model
    options: Options
    """Those with which it compiles on its own to the same arithmetic."""
    graph: Graph
    cadence: Cadence
    """The runs in which it has new rows, counted from the first with a whole frame."""
    filling_runs: int = 0
    """Under `--step`, the runs before that."""

    @property
    def row(self) -> Tensor:
        return self.graph.outputs[0]


@dataclass(frozen=True, eq=False)
class Plan(Layout):
    """Its public attributes are `name`, `ram_bytes`, `arena_bytes`, `state_bytes` and `constant_bytes`."""

    model: Model
    options: Options
    name: str
    graph: Graph
    """The graph after the passes. Several signatures follow each other, as in `layers`, `inputs` and `outputs`."""
    constants: Mapping[ConstantKey, StoredConstant]
    constant_pools: tuple[Problem, Solution] | None
    front_end: FrontEnd | None = None
    """Its operators are among the `layers`, but not in `graph`."""

    @property
    def arena_bytes(self) -> int:
        return sum(region.size for region in self.regions if region.kind == "workspace")

    @property
    def state_bytes(self) -> int:
        return sum(region.size for region in self.regions if region.kind == "state")

    @property
    def constant_bytes(self) -> int:
        return sum(constant.data.nbytes for constant in self.constants.values())

    @property
    def layers(self) -> Sequence[Layer]:
        return self.schedule.program.layers

    @property
    def steps(self) -> Sequence[Step]:
        return self.schedule.steps

    @property
    def signatures(self) -> Sequence[Signature]:
        return [entry.signature for entry in self.entries]

    @property
    def signature(self) -> Signature:
        """The only signature, or the first of several."""
        return self.signatures[0]

    @cached_property
    def entries(self) -> Sequence[EntryPoint]:
        starts = [index for index, layer in enumerate(self.layers) if isinstance(layer, Delimiter) and layer.is_start]
        edges = itertools.pairwise([0, *starts[1:], len(self.layers)])
        entries = self.schedule.program.lowering.entries
        return [replace(entry, layers=range(*edge)) for entry, edge in zip(entries, edges, strict=True)]

    @property
    def inputs(self) -> Sequence[Tensor]:
        return tuple(port.tensor for entry in self.entries for port in entry.inputs)

    @property
    def whole_inputs(self) -> Sequence[Tensor]:
        """The inputs as `graph` has them. They differ only under `--hop` and `--front-end`."""
        return tuple((port.window or port).tensor for entry in self.entries for port in entry.inputs)

    @property
    def answers(self) -> Cadence:
        """The runs in which every signature gives outputs."""
        return max(entry.answers for entry in self.entries)

    @property
    def rate(self) -> float | None:
        """The samples or rows that input 0 gets in a second, if that is known."""
        sampling = sampling_of(self.front_end.model if self.front_end else self.model)
        return sampling.rate if sampling else self.options.rate

    @property
    def outputs(self) -> Sequence[Tensor]:
        return tuple(port.tensor for entry in self.entries for port in entry.outputs)

    def address(self, tensor: Tensor) -> RegionAddress:
        buffer, offset = self.location(tensor)
        region, start = self.addresses[buffer]
        return RegionAddress(region, start + offset)

    def location(self, tensor: Tensor) -> Location:
        storage, offset = self.schedule.program.parts[tensor]
        return Location(self.schedule.buffers[storage], offset)

    def __repr__(self) -> str:
        return f"<Plan of {self.name}: {self.ram_bytes:,} bytes of RAM>"


class PoolUse(NamedTuple):
    """What one model takes of a pool. The fields are those of the JSON report."""

    name: str
    member: str
    kind: str
    bytes: int
    limit_bytes: int | None
    alignment: int
    is_internal: bool

    @property
    def can_be_shared(self) -> bool:
        return self.kind == "workspace" and not self.is_internal


class Member(NamedTuple):
    """A model of a group."""

    name: str
    pools: Sequence[PoolUse]


class ModelGroup(NamedTuple):
    """Models that take turns on the same workspace pools."""

    name: str
    members: Sequence[Member]
    plans: Sequence[Plan]
    """Those of the members that were not compiled before."""
    internal_pools: Mapping[str, Pool]
    """The pools whose storage the group provides, by their names in C."""
