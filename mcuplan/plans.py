"""A finished plan: all that the code generator, the reports and verification need to know."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, NamedTuple

from mcuplan.ir.candidate import Flow
from mcuplan.ir.graph import Array, Graph, Model, Signature, Tensor
from mcuplan.ir.program import Layer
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


class Address(NamedTuple):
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
    address: Address | None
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
    addresses: Mapping[Buffer, Address]
    """The address of every buffer, in the order of the generated buffer table."""
    borrowed: Sequence[Buffer]
    """The buffers that a memory manager places at run time. Under `simple`, their offsets here mean nothing."""

    @property
    def ram_bytes(self) -> int:
        return sum(region.size for region in self.regions if region.kind in ("workspace", "state", "heap"))


@dataclass(frozen=True, eq=False)
class EntryPoint:
    """One signature, as it was compiled."""

    signature: Signature
    inputs: Sequence[Tensor]
    outputs: Sequence[Tensor]
    layers: range


@dataclass(frozen=True, eq=False)
class Plan(Layout):
    """Its public attributes are `name`, `ram_bytes`, `arena_bytes`, `state_bytes` and `constant_bytes`."""

    model: Model
    options: Options
    name: str
    signatures: Sequence[Signature]
    graph: Graph
    """The graph after the passes. Several signatures follow each other, as in `layers`, `inputs` and `outputs`."""
    constants: Mapping[ConstantKey, StoredConstant]
    constant_pools: tuple[Problem, Solution] | None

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
    def signature(self) -> Signature:
        """The only signature, or the first of several."""
        return self.signatures[0]

    @cached_property
    def entry_points(self) -> Sequence[EntryPoint]:
        layers, lowering = self.layers, self.schedule.program.lowering
        if len(self.signatures) == 1:
            return [EntryPoint(self.signature, lowering.inputs, lowering.outputs, range(len(layers)))]
        firsts, lasts = ([i for i, each in enumerate(layers) if each.kernel is end] for end in (Flow.ENTER, Flow.LEAVE))
        return [
            EntryPoint(
                signature,
                [write.tensor for write in layers[first].writes],
                [read.tensor for read in layers[last].reads],
                range(first, last + 1),
            )
            for signature, first, last in zip(self.signatures, firsts, lasts, strict=True)
        ]

    @property
    def inputs(self) -> Sequence[Tensor]:
        return tuple(tensor for point in self.entry_points for tensor in point.inputs)

    @property
    def outputs(self) -> Sequence[Tensor]:
        return tuple(tensor for point in self.entry_points for tensor in point.outputs)

    @property
    def streamed(self) -> Tensor | None:
        """The input that arrives row by row."""
        return self.schedule.program.lowering.streamed

    def address(self, tensor: Tensor) -> Address:
        buffer, offset = self.location(tensor)
        region, start = self.addresses[buffer]
        return Address(region, start + offset)

    def location(self, tensor: Tensor) -> Location:
        storage, offset = self.schedule.program.parts[tensor]
        return Location(self.schedule.buffers[storage], offset)

    def __repr__(self) -> str:
        return f"<Plan of {self.name}: {self.ram_bytes:,} bytes of RAM>"
