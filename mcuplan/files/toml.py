"""Reads users' TOML files strictly: an unknown key or a wrong value is an error that names the key."""

import difflib
import tomllib
from collections.abc import Callable, Collection, Mapping
from pathlib import Path
from typing import Any, TypeVar

from mcuplan.errors import UsageError, naming
from mcuplan.files import read_text

Reader = Callable[[Any], Any]
"""Checks a value from the file, and returns it in the form that the program uses."""
Result = TypeVar("Result")


def read_toml(path: Path | str, read: Callable[[dict[str, Any]], Result]) -> Result:
    content = read_text(path)
    try:
        return read(tomllib.loads(content))
    except (UsageError, ValueError) as error:
        raise UsageError(f"{path}: {error}") from None
    except RecursionError:
        raise UsageError(f"{path}: values are nested too deeply") from None


def fields(value: Any, readers: Mapping[str, Reader]) -> dict[str, Any]:
    """The entries of a table, each passed through the reader for its key. Keys match in any case."""
    found = {}
    for spelling, entry in table(value).items():
        key = one_of(readers, "key")(spelling)
        if key in found:
            raise UsageError(f"{key} is given twice")
        with naming(key):
            found[key] = readers[key](entry)
    return found


def such_that(expected: str, holds: Callable[[Any], object]) -> Reader:
    def read(value: Any) -> Any:
        if not holds(value):
            raise UsageError(f"expected {expected}, but found {value!r}")
        return value

    return read


def one_of(choices: Collection[str], noun: str) -> Reader:
    def read(value: Any) -> str:
        word: str = text(value).lower()
        if word not in choices:
            close = difflib.get_close_matches(word, choices, n=1)
            hint = f"did you mean {close[0]}?" if close else f"choose from {', '.join(choices)}"
            raise UsageError(f"unknown {noun} {value!r}; {hint}")
        return word

    return read


def list_of(read: Reader) -> Reader:
    return lambda value: tuple(map(read, _list(value)))


table = such_that("a table", lambda value: isinstance(value, dict))
text = such_that("text in quotes", lambda value: isinstance(value, str))
_list = such_that("a list in brackets", lambda value: isinstance(value, list))
