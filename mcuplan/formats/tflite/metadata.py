"""Reads the named metadata of a .tflite or .circle file."""

from circle_schema import circle

from mcuplan.formats.tflite.tables import refusing_damage
from mcuplan.ir.graph import Model


def metadata_of(model: Model, name: str) -> bytes | None:
    if model.format == "onnx":
        return None
    with refusing_damage():
        root = circle.Model.Model.GetRootAs(model.content, 0)
        for entry in map(root.Metadata, range(root.MetadataLength())):
            if entry.Name() == name.encode():
                return bytes(root.Buffers(entry.Buffer()).DataAsNumpy())
    return None
