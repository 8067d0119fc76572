"""The generated accessors for a format: the `tflite` package for .tflite files, and `circle-schema` for .circle.

Circle's schema extends TFLite's, so the two have the same accessors and one reader serves both.
"""

import functools
import importlib
from typing import Any, Literal

import flatbuffers

Format = Literal["tflite", "circle"]


class Schema:
    def __init__(self, format: Format) -> None:
        self.format = format

    def root(self, content: bytes) -> Any:
        return self.generated("Model").GetRootAs(content, 0)

    def generated(self, name: str) -> Any:
        """The class of a table or an enum."""
        return _generated(self.format, name)

    def name_in(self, enum: str, value: int) -> str | None:
        """Some tools put Circle's own operators into .tflite files, so what TFLite lacks is looked up in Circle."""
        name = _names(self.generated(enum)).get(value)
        return name if name or self.format == "circle" else Schema("circle").name_in(enum, value)

    def member(self, union: str, tag: int, raw: Any) -> Any:
        """The table that a union holds, or None if it is absent or unknown."""
        name = _names(self.generated(union)).get(tag)
        if name is None and self.format != "circle":
            return Schema("circle").member(union, tag, raw)
        if name in (None, "NONE") or raw is None:
            return None
        table = self.generated(name or "")()
        table.Init(raw.Bytes, raw.Pos)
        return table


@functools.cache
def _generated(format: Format, name: str) -> Any:
    # Each package takes a noticeable time to import, so only the one that is needed is imported.
    if format == "tflite":
        return getattr(importlib.import_module("tflite"), name)
    return getattr(getattr(importlib.import_module("circle_schema").circle, name), name)


def fields_of(table: Any) -> dict[str, Any]:
    """The scalars, strings and vectors of a table, by their names in lower case without underscores."""
    values = {}
    for name, is_vector in _accessors(table.__class__).items():
        if not (is_vector and getattr(table, f"{name}IsNone")()):
            values[name.lower()] = getattr(table, f"{name}AsNumpy" if is_vector else name)()
    return {name: value for name, value in values.items() if value is not None}


def has_unknown_fields(table: Any) -> bool:
    """Whether the file sets a field of this table that was added after our copy of the schema."""
    raw = table._tab
    vtable = raw.Pos - raw.Get(flatbuffers.number_types.SOffsetTFlags, raw.Pos)
    vtable_bytes = raw.Get(flatbuffers.number_types.VOffsetTFlags, vtable)
    return any(map(raw.Offset, range(vtable_offset(_slot_count(table.__class__)), vtable_bytes, 2)))


def scalar_in_slot(table: Any, slot: int, flags: Any) -> int:
    """Reads a field that the generated accessors lack, or do not return as it is stored. It is 0 if absent."""
    return int(table._tab.GetSlot(vtable_offset(slot), 0, flags))


def vtable_offset(slot: int) -> int:
    """A table's vtable has 4 bytes of header, and then 2 for each field. A field's slot is its index in the schema."""
    return 4 + 2 * slot


@functools.cache
def _names(enum: type) -> dict[int, str]:
    return {value: name for name, value in vars(enum).items() if isinstance(value, int) and not name.startswith("_")}


@functools.cache
def _accessors(cls: Any) -> dict[str, bool]:
    """The name of each field's accessor, in the schema's order, and whether the field is a vector."""
    methods = [name for name in vars(cls) if name[0].isupper() and not name.startswith("GetRootAs")]
    vectors = [name.removesuffix("IsNone") for name in methods if name.endswith("IsNone")]
    others = {"Init", f"{cls.__name__}BufferHasIdentifier"}
    others |= {vector + suffix for vector in vectors for suffix in ("AsNumpy", "Length", "IsNone")}
    return {name: name in vectors for name in methods if name not in others}


@functools.cache
def _slot_count(cls: Any) -> int:
    """How many fields a table has. We ask its generated writer, since deprecated fields have a slot but no accessor."""
    builder = flatbuffers.Builder(0)
    importlib.import_module(cls.__module__).Start(builder)
    return len(builder.current_vtable)
