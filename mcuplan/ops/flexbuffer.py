"""Reads the FlexBuffer map in which a custom operator keeps its options."""

import math
import struct
import typing
from collections.abc import Container, Iterable
from enum import Enum
from types import NoneType, UnionType
from typing import Any

from flatbuffers import flexbuffers

from mcuplan import limits
from mcuplan.errors import InvalidModelError, UnsupportedModelError

_LONGEST_LIST = 10_000
_TYPE_NAMES = {int: "a whole number of 32 bits", float: "a finite number", bool: "true or false", str: "text"}
_DAMAGE = (struct.error, LookupError, TypeError, ValueError, OverflowError, AssertionError)


def decoded_options(settings: bytes, types: dict[str, Any], required: Iterable[str]) -> dict[str, Any]:
    """The entries of a FlexBuffer map that `types` names, each converted to its type. Keys match in any case."""
    names = {name.lower(): name for name in types}
    try:
        entries = {key.lower(): entry for key, entry in _entries(settings).items()} if types and settings else {}
        stored = {name: _plain(entries[key]) for key, name in names.items() if key in entries}
    except _DAMAGE as error:
        raise InvalidModelError("its options are damaged, or are not a FlexBuffer map of plain values") from error
    options = {name: converted(name, value, types[name]) for name, value in stored.items() if value is not None}
    if missing := [name for name in required if name not in options]:
        raise InvalidModelError(f"its options lack {', '.join(missing)}")
    return options


def other_options(settings: bytes, known: Container[str]) -> dict[str, Any]:
    """The whole numbers in a FlexBuffer map under keys that are not `known`. They do not affect our result.

    A written file needs them, because TFLM finds an option by its position among the sorted keys.
    """
    try:
        entries = _entries(settings) if settings else {}
        return {key: entry.AsInt for key, entry in entries.items() if key.lower() not in known and entry.IsInt}
    except _DAMAGE:
        return {}


def _entries(settings: bytes) -> dict[str, Any]:
    entries = flexbuffers.GetRoot(settings).AsMap
    limits.require("the number of its options", len(entries), _LONGEST_LIST)
    return {entries.Keys[index].AsKey: entries[index] for index in range(len(entries))}


def _plain(reference: Any, may_be_list: bool = True) -> Any:
    """A scalar, a string or a flat list. Nesting is refused, since a damaged buffer can nest without end."""
    if not (reference.IsVector or reference.IsTypedVector or reference.IsFixedTypedVector):
        return reference.Value
    if reference.IsMap or not may_be_list:
        raise TypeError
    kind = "Vector" if reference.IsVector else "TypedVector" if reference.IsTypedVector else "FixedTypedVector"
    items = getattr(reference, f"As{kind}")
    limits.require("the length of a list in its options", len(items), _LONGEST_LIST)
    return [_plain(items[index], may_be_list=False) for index in range(len(items))]


def converted(name: str, value: Any, to: Any) -> Any:
    if isinstance(to, UnionType):
        to = next(member for member in typing.get_args(to) if member is not NoneType)
    if typing.get_origin(to) is tuple:
        if not isinstance(value, list):
            raise InvalidModelError(f"its option {name} is {value!r:.40}, and must be a list")
        return tuple(converted(name, item, typing.get_args(to)[0]) for item in value)
    if issubclass(to, Enum):
        if value not in [member.value for member in to]:
            raise UnsupportedModelError(f"its option {name} has the unknown value {value!r:.40}")
    elif not _fits(value, to):
        raise InvalidModelError(f"its option {name} is {value!r:.40}, and must be {_TYPE_NAMES[to]}")
    return to(value)


def _fits(value: Any, to: type) -> bool:
    if to is str:
        return isinstance(value, str)
    if not (isinstance(value, int | float) and math.isfinite(value)):
        return False
    return value in (0, 1) if to is bool else to is float or (value == int(value) and -(2**31) <= value < 2**31)
