"""A finished function of assembly, as templates/backends/assembly.c.j2 prints it."""

from dataclasses import dataclass, field
from typing import NamedTuple

from mcuplan.ir.arguments import Code


class Printed(NamedTuple):
    mnemonic: str
    operands: str = ""


@dataclass(frozen=True)
class Function:
    summary: str
    parameters: tuple[str, ...]
    """Each is a C declaration, such as "const int8_t *input"."""
    registers: tuple[tuple[str, str], ...]
    """Registers and what they hold, in the order in which they were taken."""
    lines: tuple[Printed | str, ...]
    """A str is a comment."""
    requirements: frozenset[str]
    """What the build must allow, for the guards in templates/model/configuration.c.j2."""
    name: str = field(compare=False)
    bytes: int = field(compare=False)
    cycles: float = field(compare=False)
    """An estimate for one call, with the branch to it and back. Waiting for data in flash is not included."""

    @property
    def code(self) -> Code:
        return Code("assembly.function", name=self.name, function=self)
