"""A program as firmware sees it and as the scheduler hands it on: entry points, their ports, and layers."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import Literal, Self, TypeAlias

from mcuplan.ir.candidate import Candidate
from mcuplan.ir.graph import Signature, Tensor

PortStorage = Literal["arena", "pool", "imported", "stream", "state"]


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
    window: Tensor | None = None
    """Under `--hop`, the model's whole input, of which this one has only the newest rows."""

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
    def waiting_runs(self) -> int:
        """How many runs after `init` give no outputs, because they leave the window partly empty."""
        return max(((port.window.count - 1) // port.tensor.count for port in self.inputs if port.window), default=0)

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
    """The candidate that the scheduler chose."""

    @classmethod
    def of(cls, candidate: Candidate) -> Self:
        return cls(**{field.name: getattr(candidate, field.name) for field in fields(candidate)})


@dataclass(frozen=True, eq=False)
class Delimiter(Candidate):
    """Stands at each end of an entry point where there are several, and computes nothing.

    The first one writes the inputs, and the last one reads the outputs. That gives those tensors their lifetimes.
    """

    @property
    def is_start(self) -> bool:
        return self.kernel.name == "ENTER"


Layer: TypeAlias = Candidate
