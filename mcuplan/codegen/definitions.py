"""Instantiates the kernel templates that a model uses, each once, and those that they use before them."""

import re
import textwrap
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from mcuplan.codegen.jinja import environment
from mcuplan.codegen.prototypes import read_prototype
from mcuplan.codegen.text import c_arguments
from mcuplan.installation import TEMPLATES
from mcuplan.ir.arguments import Code
from mcuplan.ir.candidate import Context
from mcuplan.names import Namespace, identifier

_LONGEST_SUFFIX = 32


@dataclass
class Definition:
    """One C function, type or table."""

    name: str
    text: str
    layers: list[int] = field(default_factory=list)
    """The layers whose kernel it is."""


class Definitions:
    def __init__(self, prefix: str, symbols: Namespace, context: Context) -> None:
        self.headers = {"string.h"}
        self.requirements: set[str] = set()
        """What the kernels need of the compiler's settings, such as "r9". The source refuses to build without it."""
        self._prefix, self._symbols = prefix, symbols
        self._defined: dict[Code, Definition] = {}
        self._first_to_want: dict[str, Code] = {}
        """For each name, the first code that asked for it. Later ones are named for how they differ from that."""
        self._layer = 0
        self._part = ""
        """Which of the current layer's inner calls is being defined, such as "phase0_1". It tells helpers apart."""
        self._modules: dict[str, Any] = {}
        self._variables = {
            "target": context.target,
            "chip": context.chip,
            "rounding": context.rounding,
            "options": context.options,
            "prefix": prefix,
            "PREFIX": prefix.upper(),
            "kernel": f"{prefix.upper()}_KERNEL",
            "helper": f"{prefix.upper()}_HELPER",
            "use": self._use,
            "call": self._call,
            "include": self._include,
            "require": self._require,
        }

    def __iter__(self) -> Iterator[Definition]:
        """Each definition comes after those that it uses."""
        return iter(self._defined.values())

    @property
    def texts(self) -> list[str]:
        return [definition.text for definition in self]

    def define(self, code: Code, layer: int) -> Definition:
        """Renders the code, unless that was done before. `layer` is the index of the layer that needs it."""
        self._layer = layer
        if code not in self._defined:
            file, _, macro = code.macro.rpartition(".")
            if file not in self._modules:
                folder = "backends" if (TEMPLATES / "backends" / f"{file}.c.j2").is_file() else "kernels"
                template = environment().get_template(Path(folder, f"{file}.c.j2").as_posix())
                self._modules[file] = template.make_module(self._variables)
            name = f"{self._prefix}_{self._unique_name(code)}"
            text = getattr(self._modules[file], macro)(name, **code.parameters)
            self._defined[code] = Definition(name, re.sub(r"(?m) +$", "", text.strip()))
        return self._defined[code]

    def _use(self, code: Code | str, /, **parameters: Any) -> str:
        return self.define(code if isinstance(code, Code) else Code(code, **parameters), self._layer).name

    def _call(self, code: Code, arguments: Mapping[str, str | int], part: str = "") -> str:
        """The C call of another definition, without a semicolon. `arguments` are C, by the names of its parameters."""
        outer, self._part = self._part, part or self._part
        definition = self.define(code, self._layer)
        self._part = outer
        bound = read_prototype(definition.name, definition.text).bind(arguments)
        listed = c_arguments({parameter.name: value for parameter, value in bound})
        return f"{definition.name}(\n{textwrap.indent(listed, '    ')})"

    def _require(self, requirement: str) -> str:
        self.requirements.add(requirement)
        return ""

    def _include(self, header: str) -> str:
        self.headers.add(header)
        return ""

    def _unique_name(self, code: Code) -> str:
        """Where the name is taken, add what sets this variant apart, or else the first layer that needs it."""
        wanted = _wanted_name(code)
        rival = self._first_to_want.setdefault(wanted, code)
        difference = _difference(code, rival)
        choices = [wanted, f"{wanted}_for_layer_{self._layer}"]
        if difference:
            choices.insert(1 if len(difference) <= _LONGEST_SUFFIX else 2, f"{wanted}_{difference}")
        if self._part:
            choices.append(f"{wanted}_for_layer_{self._layer}_{self._part}")
        return self._symbols.claim(next((name for name in choices if name not in self._symbols), choices[-1]))


def _wanted_name(code: Code) -> str:
    """The code's own name, or else the macro's with its string and true parameters, such as "pool_int8_mean"."""
    if code.name:
        return identifier(code.name, "kernel").lower()
    suffix = ""
    for key, value in code.parameters.items():
        word = key if value is True else value if isinstance(value, str) else ""
        if len(f"{suffix}_{word}") <= _LONGEST_SUFFIX:
            suffix += f"_{word}"
    return identifier(code.macro.rpartition(".")[2] + suffix, "kernel").lower()


def _difference(code: Code, rival: Code) -> str:
    """A suffix that tells the two apart, such as "rank3". It is empty unless they differ only in counts."""
    differing = {key: value for key, value in code.parameters.items() if rival.parameters.get(key) != value}
    if all(type(value) is int and value >= 0 for value in differing.values()):
        return "_".join(f"{key}{value}" for key, value in differing.items())
    return ""
