"""Reads the file of `--custom-spec`, in which users say what their own operators need."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import jinja2
from jinja2.sandbox import SandboxedEnvironment

from mcuplan.errors import InvalidModelError, UsageError, naming
from mcuplan.files.toml import Table, as_table, one_of, read_toml
from mcuplan.files.units import parse_size
from mcuplan.names import is_identifier
from mcuplan.ops.flexbuffer import converted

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
    """The value for a model that gives none. If it is None, the model must give one."""


@dataclass(frozen=True, eq=False)
class CustomSpec:
    function: str
    init: str | None = None
    state_bytes: Size = 0
    scratch_bytes: Size = 0
    output_shapes: tuple[Expression | tuple[Size, ...], ...] | None = None
    options: Mapping[str, Option] = field(default_factory=dict)


class _SpecFile(Table):
    operators: dict[str, dict[str, Any]] = {}


class _OperatorTable(Table):
    function: str | None = None
    init: str | None = None
    state_bytes: int | str = 0
    scratch_bytes: int | str = 0
    output_shapes: tuple[str | tuple[int | str, ...], ...] | None = None
    options: dict[str, str | dict[str, Any]] = {}


class _OptionTable(Table):
    type: str
    default: Any = None


def read_custom_specs(path: Path | str) -> dict[str, CustomSpec]:
    """The spec of each operator in the file, by the operator's name."""
    specs = {}
    for name, entries in read_toml(path, _SpecFile).operators.items():
        with naming(f"{path}: operator {name!r}"):
            specs[name] = _spec(as_table(entries, _OperatorTable))
    if not specs:
        raise UsageError(f"{path}: there are no operators; start each with a line like [operators.MyOperator]")
    functions = [function for spec in specs.values() for function in (spec.function, spec.init) if function]
    if repeated := [function for function in functions if functions.count(function) > 1]:
        raise UsageError(f"{path}: the function {repeated[0]} is named twice, but its C type differs with each use")
    return specs


def _spec(table: _OperatorTable) -> CustomSpec:
    if table.function is None:
        raise UsageError('it needs a line like function = "run_my_operator"')
    for name in (table.function, table.init, *table.options):
        if name is not None and not is_identifier(name):
            raise UsageError(f"{name!r} is not a name that C allows")
    shapes = None if table.output_shapes is None else tuple(map(_shape, table.output_shapes))
    sizes = _size("state_bytes", table.state_bytes), _size("scratch_bytes", table.scratch_bytes)
    return CustomSpec(table.function, table.init, *sizes, shapes, _options(table.options))


def _size(key: str, value: int | str) -> Size:
    with naming(key):
        try:
            return parse_size(value)
        except UsageError:
            if not isinstance(value, str):
                raise
        return Expression(str(value))


def _shape(value: str | tuple[int | str, ...]) -> Expression | tuple[Size, ...]:
    if not isinstance(value, str):
        return tuple(_size("output_shapes", size) for size in value)
    with naming("output_shapes"):
        return Expression(value)


def _options(entries: Mapping[str, str | dict[str, Any]]) -> dict[str, Option]:
    options = {}
    for name, entry in entries.items():
        with naming(name):
            table = as_table({"type": entry} if isinstance(entry, str) else entry, _OptionTable)
            type = one_of(table.type, OPTION_TYPES, "type")
            try:
                default = None if table.default is None else converted("default", table.default, OPTION_TYPES[type])
            except InvalidModelError as error:
                raise UsageError(str(error)) from None
            options[name] = Option(type, default)
    members = [name.lower() for name in options]
    members += [f"{name.lower()}_count" for name, option in options.items() if option.type.endswith("[]")]
    if repeated := [member for member in members if members.count(member) > 1]:
        raise UsageError(f"two options would be called {repeated[0]}")
    return options
