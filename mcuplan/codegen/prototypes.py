"""Reads a kernel's parameters from its C definition, and checks a layer's arguments against them.

The template is thus the only place that states a kernel's signature.
"""

import functools
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import TypeVar

import numpy as np
from tree_sitter import Node

from mcuplan.codegen.syntax import declared, parse, text_of
from mcuplan.errors import InvalidPlanError

_Value = TypeVar("_Value")
_INTEGER_TYPES = {f"{sign}int{bits}_t": np.iinfo(f"{sign}int{bits}") for sign in ("", "u") for bits in (8, 16, 32, 64)}
_INTEGER_TYPES |= {"int": np.iinfo("int32"), "size_t": np.iinfo("uint32")}


@dataclass(frozen=True)
class Parameter:
    name: str
    type: str
    """As a cast would spell it, such as "const int8_t *"."""

    @property
    def is_pointer(self) -> bool:
        return self.type.endswith("*")

    @property
    def is_untyped(self) -> bool:
        return self.type in ("void *", "const void *")

    def takes_pointer(self, element: str | None, *, is_const: bool) -> bool:
        """Whether it accepts a pointer to the C type `element`. None stands for bytes that may be used as any type."""
        if not self.is_pointer or (is_const and not self.type.startswith("const ")):
            return False
        return element is None or self.type in (f"{'const ' * is_const}{each} *" for each in (element, "void"))

    def takes_number(self, value: float) -> bool:
        if self.type in ("float", "double"):
            return True
        limits = _INTEGER_TYPES.get(self.type)
        return limits is not None and not isinstance(value, float | np.floating) and limits.min <= value <= limits.max


@dataclass(frozen=True)
class Prototype:
    name: str
    returns_status: bool
    parameters: Sequence[Parameter]

    def bind(self, arguments: Mapping[str, _Value]) -> list[tuple[Parameter, _Value]]:
        """Each parameter with the argument of its name, in the order of the C function."""
        names = [parameter.name for parameter in self.parameters]
        faults = [f"gets no argument {name!r}" for name in names if name not in arguments]
        faults += [f"has no parameter {name!r}" for name in arguments if name not in names]
        if faults:
            raise InvalidPlanError(f"{self.name}({', '.join(names)}) {' and '.join(faults)}")
        return [(parameter, arguments[parameter.name]) for parameter in self.parameters]


@functools.lru_cache(maxsize=1024)
def read_prototype(name: str, definition: str) -> Prototype:
    for node in _outermost(parse(definition)):
        found, layers = declared(node.child_by_field_name("declarator"))
        if found == name and layers and (listed := layers[-1].child_by_field_name("parameters")):
            parameters = [_parameter(each) for each in listed.named_children if each.child_by_field_name("declarator")]
            return Prototype(name, text_of(node.child_by_field_name("type")) != "void", parameters)
    raise InvalidPlanError(f"the template of {name} defines no function of that name")


def _outermost(node: Node) -> Iterator[Node]:
    """Definitions and declarations, also under an #if."""
    for child in node.named_children:
        yield from _outermost(child) if child.type.startswith("preproc") else [child]


def _parameter(declaration: Node) -> Parameter:
    def const(node: Node) -> str:
        return "const " * any(text_of(child) == "const" for child in node.children)

    name, layers = declared(declaration.child_by_field_name("declarator"))
    type = text_of(declaration.child_by_field_name("type"))
    # Whether the parameter itself is const, as opposed to what it points to, means nothing to the caller.
    stars = "".join(f"*{const(layer)}" for layer in layers[:-1])
    return Parameter(name, f"{const(declaration)}{type} {stars}*" if layers else type)
