"""A program as firmware sees it and as the scheduler hands it on: entry points, their ports, and layers."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from functools import cached_property
from typing import Literal, NamedTuple, TypeAlias

from mcuplan.ir.arguments import Argument, Read, Write
from mcuplan.ir.candidate import Candidate, Marker, NoWork, Refusal
from mcuplan.ir.graph import Operator, Signature, Tensor

PortStorage = Literal["arena", "pool", "imported", "stream", "state"]


class Cadence(NamedTuple):
    """Some runs of a stream: run `first`, counted from 0, and every `period`-th after it."""

    first: int = 0
    period: int = 1

    def among(self, runs: int) -> int:
        """How many of them a stream of so many runs has."""
        return len(range(self.first, runs, self.period))

    def runs_for(self, count: int) -> int:
        """The length of the shortest stream that has so many of them."""
        return self.first + (count - 1) * self.period + 1


class MovingWindow(NamedTuple):
    """The model's whole input under `--hop` or `--front-end`, which is put together from what many runs take."""

    tensor: Tensor
    answers: Cadence
    """The runs that give outputs. The others end with WAITING."""


@dataclass(frozen=True, eq=False)
class Port:
    """An input or an output of an entry point.

    Its `storage` says where its bytes are:

    - "arena": wherever the planner puts them.
    - "pool": in the pool that the user pinned it to.
    - "imported": in a buffer that the caller lends.
    - "stream": with the caller, who hands them over row by row during the run.
    - "state": in the state, from one run to the next.
    """

    name: str
    """Its accessor after the prefix, such as "input_0", or "train_input_0" where there are several signatures."""
    tensor: Tensor
    is_output: bool
    storage: PortStorage
    aliases: Sequence[str] = ()
    """Further names of its accessor, made of its names in the signature, such as "in_image"."""
    is_preserved: bool = False
    """Whether it is an input that must be intact after a run."""
    fed_from: int | None = None
    """The position of the output that this input receives after each run."""
    window: MovingWindow | None = None

    @property
    def is_streamed(self) -> bool:
        return self.storage == "stream"


@dataclass(frozen=True, eq=False)
class EntryPoint:
    """One signature, which becomes one run function."""

    signature: Signature
    word: str
    """What sets its C names apart, as in `net_run_train` and `net_train_input_0`. It is empty for a lone signature."""
    inputs: Sequence[Port]
    outputs: Sequence[Port]
    layers: range = range(0)
    """Its part of the plan's layers. Only a finished plan knows this."""

    @property
    def suffix(self) -> str:
        return f"_{self.word}" if self.word else ""

    @property
    def ports(self) -> list[Port]:
        return [*self.inputs, *self.outputs]

    @property
    def stream(self) -> Port | None:
        """The input that arrives row by row."""
        return next((port for port in self.inputs if port.is_streamed), None)

    @property
    def answers(self) -> Cadence:
        """The runs after `init` that give outputs."""
        return next((port.window.answers for port in self.inputs if port.window), Cadence())

    @property
    def before_run(self) -> list[Tensor]:
        """The tensors that hold their values when a run begins."""
        return [port.tensor for port in self.inputs if not port.is_streamed]

    @property
    def after_run(self) -> list[Tensor]:
        """The tensors that the caller may read when a run has ended."""
        return [port.tensor for port in self.ports if port.is_output or port.is_preserved]


@dataclass(frozen=True, eq=False)
class KernelCall(Candidate):
    """A candidate that has been put in its place in a program."""

    refusals: Sequence[Refusal] = ()
    """Why the other kernels that are meant for its problem made no offer."""


@dataclass(frozen=True, eq=False)
class Choice:
    """The candidates for one place in a program, the fastest first.

    They all go through the same operands in the same rows, since tensors get their storage before one is chosen.
    """

    candidates: Sequence[Candidate]
    refusals: Sequence[Refusal] = ()

    @cached_property
    def calls(self) -> Sequence[KernelCall]:
        """What each candidate becomes if it is chosen."""
        names = [field.name for field in fields(Candidate)]
        return [KernelCall(**{n: getattr(each, n) for n in names}, refusals=self.refusals) for each in self.candidates]

    @property
    def fastest(self) -> Candidate:
        return self.candidates[0]

    @property
    def operator(self) -> Operator | None:
        return self.fastest.operator

    @property
    def reads(self) -> list[Read]:
        return self.fastest.reads

    @property
    def writes(self) -> list[Write]:
        return self.fastest.writes

    @property
    def rows(self) -> int:
        return self.fastest.rows

    @property
    def batch(self) -> int:
        return self.fastest.batch


@dataclass(frozen=True, eq=False)
class Delimiter(NoWork):
    """Stands at each end of an entry point where there are several.

    The first one writes the inputs, and the last one reads the outputs. That gives those tensors their lifetimes.
    """

    is_start: bool
    arguments: Mapping[str, Argument]
    operator: Operator | None = None


Offer: TypeAlias = Choice | Marker | Delimiter
"""One place in a program, before the scheduler has chosen."""
Layer: TypeAlias = KernelCall | Marker | Delimiter
"""One place in a program, with its kernel chosen."""
