"""Small helpers over the schema's generated accessors."""

import struct
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from mcuplan import limits
from mcuplan.errors import InvalidModelError


@contextmanager
def refusing_damage() -> Iterator[None]:
    """Reports a damaged file. Python's flatbuffers cannot verify one first, so a bad offset raises these errors."""
    try:
        yield
    except (struct.error, IndexError, TypeError, ValueError) as error:
        raise InvalidModelError("is truncated or damaged: it points outside its own bytes") from error


def numbers(table: Any, field: str, limit: int) -> list[Any]:
    """A vector of scalars, which may be absent."""
    length = getattr(table, f"{field}Length")()
    vector = getattr(table, f"{field}AsNumpy")() if length else None
    limits.require(f"the length of its {field.lower()} list", length, limit)
    return [] if vector is None else list(vector.tolist())


def text(raw: bytes | None) -> str:
    limits.require("the length of a name", len(raw or b""), limits.NAME_BYTES)
    return (raw or b"").decode(errors="replace")


def checked_index(index: int, count: int, what: str) -> int:
    if not 0 <= index < count:
        raise InvalidModelError(f"{what} index {index} is out of range: there are {count}")
    return index
