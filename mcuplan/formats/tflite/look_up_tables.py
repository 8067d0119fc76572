"""Expands the weights that older releases of TFLM's compression tool describe in the file's metadata.

Newer releases insert a TFLM_DECODE operator, with the same encoding. The metadata is a flatbuffer of its own:
`{version, subgraphs: [{tensors: [{tensor, buffer of the values, bits of an index}]}]}`.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

from flatbuffers import encode, number_types, packer
from flatbuffers.table import Table

from mcuplan import limits
from mcuplan.errors import UnsupportedModelError
from mcuplan.formats.tflite.schema import vtable_offset
from mcuplan.ir.graph import Origin

METADATA_NAME = b"COMPRESSION_METADATA"
_VERSION = 1


class LookUpTable(NamedTuple):
    buffer: int
    index_bits: int


def look_up_tables(metadata: memoryview) -> dict[Origin, LookUpTable]:
    root = Table(metadata, encode.Get(packer.uoffset, metadata, 0))
    if (version := root.GetSlot(vtable_offset(0), _VERSION, number_types.Uint32Flags)) > _VERSION:
        raise UnsupportedModelError(
            f"its weights are compressed in version {version} of TFLM's format, which is unknown"
        )
    fields = number_types.Int32Flags, number_types.Uint32Flags, number_types.Uint8Flags
    found, count = {}, 0
    for number, subgraph in enumerate(_tables(root, slot=1)):
        for entry in _tables(subgraph, slot=0):
            limits.require("the number of compressed tensors", count := count + 1, limits.TENSORS)
            tensor, buffer, bits = (entry.GetSlot(vtable_offset(slot), 0, flags) for slot, flags in enumerate(fields))
            found[number, tensor] = LookUpTable(buffer, bits)
    return found


def _tables(table: Any, slot: int) -> Iterator[Any]:
    """The tables in a vector, which may be absent."""
    offset = table.Offset(vtable_offset(slot))
    for index in range(table.VectorLen(offset) if offset else 0):
        yield Table(table.Bytes, table.Indirect(table.Vector(offset) + 4 * index))
