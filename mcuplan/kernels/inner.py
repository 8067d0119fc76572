"""Lets one kernel call the candidates that other kernels offer for a part of its problem.

The outer kernel says what the inner layer's tensors and rows are called in its own C. The inner layer's constants and
structs become further parameters of the outer function, which only hands them on.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from mcuplan.chips.chip import Chip
from mcuplan.ir.arguments import (
    Argument,
    Code,
    Constant,
    FirstRow,
    IsFirstCall,
    Read,
    RingRows,
    RowCount,
    Scratch,
    Struct,
    Write,
)
from mcuplan.ir.candidate import Candidate, KernelProblem
from mcuplan.ir.graph import OMITTED, Tensor
from mcuplan.kernels.common import joined_blocks
from mcuplan.kernels.offers import offered


class Value(NamedTuple):
    """A number or a variable of the outer function, plus an offset, plus a step for each `block`."""

    base: str | float
    offset: int = 0
    block_step: int = 0


@dataclass(frozen=True)
class InnerCall:
    """For templates/kernels/inner.j2."""

    part: str
    """Sets the names of its functions apart from those of the outer layer's other calls."""
    code: Code
    arguments: tuple[tuple[str, Value], ...]
    parameters: tuple[tuple[str, str | Code], ...]
    """The pointers that the outer function gains, each with the type of its elements or its struct."""


@dataclass(frozen=True)
class Surroundings:
    """The outer function's variables, for an inner call of one row. It may also have a `scratch` and a `block`."""

    tensors: Mapping[Tensor, Value]
    input_row: str | None = None
    """For an input that is read by rows, if that is not where the tensor starts."""
    row: str | int = 0
    ring_rows: str | int = 1
    given: Mapping[str, Value] = field(default_factory=dict)
    """What the parameters of these names get, whatever the inner layer's arguments are."""


def candidates_for(problem: KernelProblem, chip: Chip) -> list[Candidate]:
    """Those whose calls are independent of each other and have one scratch at most, the fastest first."""
    choice = offered(problem, replace(chip, longest_call=None))  # The outer kernel calls whole rows.
    layers = [layer for layer in choice.candidates if not layer.is_expanded] if choice else []
    return [
        layer for layer in layers if not layer.ordered and [each.carried for each in layer.scratches] in ([], [False])
    ]


def inner_call(blocks: Sequence[Candidate], prefix: str, outer: Surroundings) -> tuple[InnerCall, dict[str, Argument]]:
    """Also gives the arguments that the outer layer gains. The blocks differ only in the values of their constants."""
    layer = blocks[0]
    values, parameters, arguments = {}, dict[str, str | Code](), dict[str, Argument]()
    for name, argument in layer.arguments.items():
        own = f"{prefix}_{name}"
        if name in outer.given:
            values[name] = outer.given[name]
        elif isinstance(argument, Constant):
            joined, step = joined_blocks(blocks, name)
            parameters[own], arguments[own] = joined.data.dtype.name, Constant(own, joined.data)
            values[name] = Value(own, block_step=step)
        elif isinstance(argument, Struct):
            parameters[own], arguments[own], values[name] = argument.type, argument, Value(own)
        else:
            values[name] = _value(argument, outer)
    return InnerCall(prefix, layer.kernel, tuple(values.items()), tuple(parameters.items())), arguments


def _value(argument: Argument, outer: Surroundings) -> Value:
    match argument:
        case Read(tensor) if tensor is OMITTED:
            return Value("NULL")
        case Read(tensor, access):
            return Value(outer.input_row) if access == "rows" and outer.input_row else outer.tensors[tensor]
        case Write(tensor, _, offset):
            return outer.tensors[tensor]._replace(offset=offset)
        case Scratch():
            return Value("scratch")
        case FirstRow():
            return Value(outer.row)
        case RowCount(times):
            return Value(times)
        case RingRows():
            return Value(outer.ring_rows)
        case IsFirstCall():
            return Value(1)
    assert isinstance(argument, int | float)
    return Value(argument)
