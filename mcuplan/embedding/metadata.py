"""Adds a metadata entry to a model without rewriting the model.

A flatbuffer's references all point forwards. So a new root table can go in front of the old file and refer into it,
which keeps every field, even those of schemas newer than ours, and whatever is stored after the flatbuffer.
"""

import struct
from collections.abc import Iterator, Sequence
from typing import Any

import flatbuffers
from circle_schema import circle

from mcuplan.formats.tflite.schema import vtable_offset
from mcuplan.formats.tflite.tables import refusing_damage

_ALIGNMENT = 64
"""The old file moves by a multiple of this, so that its weights stay aligned."""
_VERSION_SLOT, _BUFFERS_SLOT, _METADATA_SLOT = 0, 4, 6
_BUFFER_OFFSET_SLOT, _CUSTOM_OPTIONS_OFFSET_SLOT = 1, 9
_MOST_ROOT_SLOTS = 64


def with_metadata(content: bytes, name: str, data: bytes | Sequence[int]) -> bytes:
    """A copy in which the one entry called `name` holds these bytes, or these 32-bit words."""
    data = data if isinstance(data, bytes) else struct.pack(f"<{len(data)}i", *data)
    with refusing_damage():
        root = circle.Model.Model.GetRootAs(content, 0)
        front = _new_root(root, name, data, content[4:8])
        moved = bytearray(content)
        for position, offset in _file_offsets(root):
            struct.pack_into("<Q", moved, position, offset + len(front))
    return front + moved


def _new_root(root: Any, name: str, data: bytes, identifier: bytes) -> bytes:
    # A builder counts positions backwards from its own end. The old file will follow that end, so to the builder its
    # byte n has the position -n.
    builder = flatbuffers.Builder()
    buffers = [-root.Buffers(index)._tab.Pos for index in range(root.BuffersLength())]
    if not buffers:
        buffers.append(circle.Buffer.BufferT().Pack(builder))  # Buffer 0 means "no data".
    old_entries = (root.Metadata(index) for index in range(root.MetadataLength()))
    entries = [-entry._tab.Pos for entry in old_entries if entry.Name() != name.encode()]

    entry = circle.Metadata.MetadataT()
    entry.name, entry.buffer = name, len(buffers)
    entries.append(entry.Pack(builder))
    builder.Prep(_ALIGNMENT, len(data))
    vector = builder.CreateByteVector(data)
    circle.Buffer.Start(builder)
    circle.Buffer.AddData(builder, vector)
    buffers.append(circle.Buffer.End(builder))

    positions = {slot: _field_position(root, slot) for slot in range(_VERSION_SLOT + 1, _MOST_ROOT_SLOTS)}
    fields = {slot: -root._tab.Indirect(position) for slot, position in positions.items() if position}
    fields |= {_BUFFERS_SLOT: _vector(builder, buffers), _METADATA_SLOT: _vector(builder, entries)}
    builder.StartObject(max(fields) + 1)
    builder.PrependUint32Slot(_VERSION_SLOT, root.Version(), 0)
    for slot, reference in fields.items():
        builder.PrependUOffsetTRelativeSlot(slot, reference, 0)
    builder.Finish(builder.EndObject(), identifier)
    return bytes(builder.Output())


def _vector(builder: Any, references: Sequence[int]) -> int:
    builder.StartVector(4, len(references), 4)
    for reference in reversed(references):
        builder.PrependUOffsetTRelative(reference)
    return int(builder.EndVector())


def _file_offsets(root: Any) -> Iterator[tuple[int, int]]:
    """The position and value of each field that counts from the start of the file. 0 and 1 stand for none."""
    for buffer in map(root.Buffers, range(root.BuffersLength())):
        if buffer.Offset() > 1:
            yield _field_position(buffer, _BUFFER_OFFSET_SLOT), buffer.Offset()
    for subgraph in map(root.Subgraphs, range(root.SubgraphsLength())):
        for operator in map(subgraph.Operators, range(subgraph.OperatorsLength())):
            if operator.LargeCustomOptionsOffset() > 1:
                yield _field_position(operator, _CUSTOM_OPTIONS_OFFSET_SLOT), operator.LargeCustomOptionsOffset()


def _field_position(table: Any, slot: int) -> int:
    """Where in the file a field of this table lies, or 0 if the field is absent."""
    offset = table._tab.Offset(vtable_offset(slot))
    return int(offset and table._tab.Pos + offset)
