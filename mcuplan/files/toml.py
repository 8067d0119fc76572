"""Reads users' TOML files into typed tables. An unknown key or a wrong value is an error that names the key."""

import difflib
import re
import tomllib
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any, Self, TypeVar

import msgspec

from mcuplan.errors import UsageError, naming
from mcuplan.files.reading import read_text
from mcuplan.files.units import parse_size


class Table(msgspec.Struct, forbid_unknown_fields=True):
    """The base of every kind of table. A subclass declares its keys as fields."""


class Bytes(int):
    """A field's type for a number of bytes, which the file may write as "16K".

    A field may have any class that checks a value from the file in its constructor, as this one does.
    """

    def __new__(cls, value: int | str) -> Self:
        return super().__new__(cls, parse_size(value))


T = TypeVar("T", bound=Table)


def read_toml(path: Path | str, kind: type[T]) -> T:
    content = read_text(path)
    with naming(path):
        try:
            return as_table(tomllib.loads(content), kind)
        except ValueError as error:
            raise UsageError(str(error)) from None
        except RecursionError:
            raise UsageError("values are nested too deeply") from None


def as_table(entries: Mapping[str, Any], kind: type[T]) -> T:
    """The table's own keys match in any case."""
    by_key: dict[str, Any] = {}
    for spelling, entry in entries.items():
        if (key := one_of(spelling, kind.__struct_fields__, "key")) in by_key:
            raise UsageError(f"{key} is given twice")
        by_key[key] = entry
    try:
        return msgspec.convert(by_key, kind, dec_hook=_constructed)
    except msgspec.ValidationError as error:
        message = str(error).replace(" | null", "")  # TOML has no null: such a key is left out instead.
        raise UsageError(re.sub(r"(?s)(.*) - at `\$\.(.*)`", r"\2: \1", message)) from None


def one_of(spelling: str, choices: Collection[str], noun: str) -> str:
    """The choice that is meant, in any case."""
    word = spelling.lower()
    if word not in choices:
        close = difflib.get_close_matches(word, choices, n=1)
        hint = f"did you mean {close[0]}?" if close else f"choose from {', '.join(choices)}"
        raise UsageError(f"unknown {noun} {spelling!r}; {hint}")
    return word


def _constructed(kind: type, value: object) -> object:
    try:
        return kind(value)
    except UsageError as error:
        raise ValueError(str(error)) from None  # msgspec adds the key to the message of a ValueError.
