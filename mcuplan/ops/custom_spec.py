"""Reads the file of `--custom-spec`, in which users say what their own operators need."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import jinja2
from jinja2.sandbox import SandboxedEnvironment

from mcuplan.errors import InvalidModelError, UsageError, naming
from mcuplan.files.toml import fields, list_of, one_of, read_toml, such_that, table
from mcuplan.names import KEYWORDS
from mcuplan.ops.flexbuffer import converted
from mcuplan.units import parse_size

OPTION_TYPES: Mapping[str, Any] = {
    "int": int,
    "float": float,
    "bool": bool,
    "string": str,
    "int[]": tuple[int, ...],
    "float[]": tuple[float, ...],
}


class Expression:
    """A size or a shape that depends on the operator, such as "4 * inputs[0].shape[-1]"."""

    def __init__(self, source: str) -> None:
        self.source = source
        try:
            environment = SandboxedEnvironment(undefined=jinja2.StrictUndefined)
            self._evaluate = environment.compile_expression(source, undefined_to_none=False)
        except jinja2.TemplateError as error:
            raise UsageError(f"{source!r} is neither a size nor an expression: {error}") from None

    def numbers(self, names: Mapping[str, object], *, is_shape: bool) -> tuple[int, ...]:
        """The sizes of a shape, or else the one number that it gives."""
        try:
            value = self._evaluate(**names)
            shown = str(value)  # Where a name is undefined, this raises an error that says so.
        except (jinja2.TemplateError, ArithmeticError, TypeError, ValueError) as error:
            raise UsageError(f"{self.source!r} cannot be worked out: {error}") from None
        numbers = value if is_shape else [value]
        if not (isinstance(numbers, list | tuple) and all(type(n) is int and n >= 0 for n in numbers)):
            wanted = "a list of whole numbers" if is_shape else "a whole number"
            raise UsageError(f"{self.source!r} gives {shown:.80}, and must give {wanted}, 0 or more")
        return tuple(numbers)


Size = int | Expression


class Option(NamedTuple):
    type: str
    """A key of OPTION_TYPES."""
    default: Any = None
    """None if the model must give a value."""


@dataclass(frozen=True, eq=False)
class CustomSpec:
    function: str
    init: str | None = None
    state_bytes: Size = 0
    scratch_bytes: Size = 0
    output_shapes: tuple[Expression | tuple[Size, ...], ...] | None = None
    options: Mapping[str, Option] = field(default_factory=dict)


def read_custom_specs(path: Path | str) -> dict[str, CustomSpec]:
    """By the name of the operator."""
    return read_toml(path, _specs)


def _specs(document: dict[str, Any]) -> dict[str, CustomSpec]:
    specs = {}
    for name, entry in fields(document, {"operators": table}).get("operators", {}).items():
        with naming(f"operator {name!r}"):
            found = fields(entry, _FIELDS)
            if "function" not in found:
                raise UsageError('it needs a line like function = "run_my_operator"')
            specs[name] = CustomSpec(**found)
    if not specs:
        raise UsageError("there are no operators; start each with a line like [operators.MyOperator]")
    functions = [function for spec in specs.values() for function in (spec.function, spec.init) if function]
    if repeated := [function for function in functions if functions.count(function) > 1]:
        raise UsageError(f"the function {repeated[0]} is named twice, but its C type differs with each use")
    return specs


def _size(value: Any) -> Size:
    try:
        return parse_size(value)
    except UsageError:
        if not isinstance(value, str):
            raise
    return Expression(value)


def _shape(value: Any) -> Expression | tuple[Size, ...]:
    return Expression(value) if isinstance(value, str) else list_of(_size)(value)


def _options(value: Any) -> dict[str, Option]:
    options = {}
    for name, entry in table(value).items():
        with naming(_identifier(name)):
            found = fields({"type": entry} if isinstance(entry, str) else entry, _OPTION_FIELDS)
            if "type" not in found:
                raise UsageError(f"it needs a type, one of {', '.join(OPTION_TYPES)}")
            try:
                if "default" in found:
                    found["default"] = converted("default", found["default"], OPTION_TYPES[found["type"]])
            except InvalidModelError as error:
                raise UsageError(str(error)) from None
            options[name] = Option(**found)
    members = [name.lower() for name in options]
    members += [f"{name.lower()}_count" for name, option in options.items() if option.type.endswith("[]")]
    if repeated := [member for member in members if members.count(member) > 1]:
        raise UsageError(f"two options would be called {repeated[0]}")
    return options


_identifier = such_that(
    "a name that C allows",
    lambda value: isinstance(value, str) and value.isascii() and value.isidentifier() and value not in KEYWORDS,
)
_OPTION_FIELDS = {"type": one_of(OPTION_TYPES, "type"), "default": lambda value: value}
_FIELDS = {
    "function": _identifier,
    "init": _identifier,
    "state_bytes": _size,
    "scratch_bytes": _size,
    "output_shapes": list_of(_shape),
    "options": _options,
}
