"""A C definition, and the typed arguments that a layer can pass to it."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, NamedTuple

from mcuplan.ir.graph import Array, Tensor


def c_type(type: str) -> str:
    """The C type of a tensor's elements. A complex number is two floats, the real part first."""
    special = {"float32": "float", "complex64": "float", "float64": "double", "float16": "uint16_t", "bool": "uint8_t"}
    return special.get(type, f"{type}_t")


class Code:
    """A C definition: `Code("pooling.max_pool", type="int8")` is macro max_pool of templates/kernels/pooling.c.j2.

    It is emitted once for each distinct set of parameters, which must be hashable. `name` says what it computes, such
    as "depthwise_3x3_s2_24x24x16", and follows the model's prefix in C. Without one, the macro's name is used.
    """

    def __init__(self, macro: str, /, *, name: object = None, **parameters: object) -> None:
        self.macro = macro
        self.name = None if name is None else str(name)
        self.parameters = parameters

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Code) and (self.macro, self.parameters) == (other.macro, other.parameters)

    def __hash__(self) -> int:
        return hash((self.macro, frozenset(self.parameters.items())))


@dataclass(frozen=True, eq=False)
class Window:
    """Row r of the layer needs input rows first[r] to stop[r] - 1, of `rows` in all. Neither array ever decreases."""

    rows: int
    first: Array
    stop: Array


@dataclass(frozen=True, eq=False)
class Read:
    """A `const T *` to a tensor, constant or not; NULL for OMITTED.

    - "whole": its start.
    - "rows": the tensor is cut evenly into the layer's rows; the first row of the call, with the others behind it.
    - a Window: the start of a ring, in which row y lies in slot `y % RingRows(tensor)`.
    """

    tensor: Tensor
    access: Literal["whole", "rows"] | Window = "whole"


@dataclass(frozen=True, eq=False)
class Write:
    """A `T *` to a tensor, as for Read. A layer that writes a tensor "whole" may also read what it held before."""

    tensor: Tensor
    access: Literal["whole", "rows"] = "whole"
    offset: int = 0
    """Elements that the pointer lies further on, for a layer that writes only some channels of each pixel."""


@dataclass(frozen=True)
class Scratch:
    """A `void *` to bytes that last for one call or, if `carried`, from the first call of the layer to its last."""

    bytes: int
    carried: bool = False
    alignment: int = 4


class Packing(NamedTuple):
    """Data whose size is known, but which is only worked out if its candidate is chosen."""

    bytes: int
    pack: Callable[[], Array]


@dataclass(frozen=True, eq=False)
class Constant:
    """A `const T *` to data in flash. Equal arrays are stored once."""

    name: str
    source: Array | Packing

    @property
    def bytes(self) -> int:
        return self.source.bytes if isinstance(self.source, Packing) else self.source.nbytes

    @cached_property
    def data(self) -> Array:
        data = self.source.pack() if isinstance(self.source, Packing) else self.source
        assert data.nbytes == self.bytes, f"{self.name} was offered as {self.bytes} bytes, and packs to {data.nbytes}"
        return data


@dataclass(frozen=True)
class RingRows:
    """The number of row slots behind a windowed Read of this tensor: all its rows, unless it is streamed."""

    tensor: Tensor


@dataclass(frozen=True)
class FirstRow:
    """The index of the call's first row."""


@dataclass(frozen=True)
class TurningRow:
    """The index of the call's first row, plus what the int32 variable `position` holds at that moment."""

    position: Tensor


@dataclass(frozen=True)
class IsFirstCall:
    """1 in the layer's first call, whichever rows that has, and 0 in the later ones."""


@dataclass(frozen=True)
class RowCount:
    """The number of rows in the call, times a factor such as the elements in a row."""

    times: int = 1


@dataclass(frozen=True)
class CallerMemory:
    """The caller's `memory` struct."""


@dataclass(frozen=True, eq=False)
class Struct:
    """A pointer to a const struct of numbers; nested in another, the struct itself. `type` is its typedef."""

    type: Code
    fields: Mapping[str, Field]


Field = int | float | RingRows | Struct | Sequence["Field"]
CallFact = FirstRow | TurningRow | RowCount | IsFirstCall | RingRows
Argument = int | float | Read | Write | Scratch | Constant | Struct | CallFact | CallerMemory
