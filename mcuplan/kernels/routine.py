"""One function of a microkernel, as a driver sees it."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Protocol, Self

from mcuplan.ir.arguments import Code


class Assembled(Protocol):
    """What a back end's assembler gives."""

    @property
    def code(self) -> Code: ...
    @property
    def parameters(self) -> tuple[str, ...]: ...
    @property
    def cycles(self) -> float: ...
    @property
    def bytes(self) -> int: ...


@dataclass(frozen=True)
class Routine:
    """A driver passes each parameter its own variable of that name, such as `lines` or `output`, or an operand."""

    code: Code
    parameters: tuple[str, ...]
    """Each is a C declaration, such as "const int32_t *weights"."""
    cycles: float = field(compare=False)
    """The cycles of one call, without waiting for data in flash."""
    bytes: float = field(compare=False)
    passes: float = field(default=1, compare=False)
    """How often one call reads the layer's constants."""
    bindings: tuple[tuple[str, str | int], ...] = ()
    """Parameters that get a number or a C expression instead."""

    @classmethod
    def of(cls, function: Assembled, code: Code | None = None, passes: float = 1) -> Self:
        """`code` is needed where the function's definition is more than its assembly."""
        return cls(code or function.code, function.parameters, function.cycles, function.bytes, passes)

    @classmethod
    def in_c(
        cls, macro: str, name: str, parameters: Sequence[str], cycles: float, bytes: float, **facts: object
    ) -> Self:
        """The macro gets the list of parameters after its name, and then the facts."""
        return cls(Code(macro, name=name, parameters=", ".join(parameters), **facts), tuple(parameters), cycles, bytes)

    def given(self, **values: str | int) -> Self:
        return replace(self, bindings=(*self.bindings, *values.items()))

    @cached_property
    def declarations(self) -> dict[str, str]:
        """The C declarations, by the parameters' names."""
        return {re.split(r"\W", declaration)[-1]: declaration for declaration in self.parameters}

    def arguments(self, variables: Mapping[str, str | int] = {}) -> dict[str, str | int]:
        """What each parameter gets. `variables` has the C for those of the driver that are spelt otherwise there."""
        bound = {name: dict(self.bindings).get(name, name) for name in self.declarations}
        return {name: variables.get(str(value), value) for name, value in bound.items()}

    def reads(self, variable: str) -> bool:
        return any(variable in re.findall(r"\w+", str(value)) for value in self.arguments().values())


def code_bytes(routines: Iterable[Routine]) -> float:
    """A function that is called several times counts once."""
    return sum({routine.code: routine.bytes for routine in routines}.values())
