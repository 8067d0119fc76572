"""Reads an .onnx, .tflite or .circle file, or a C array of one, into a validated Model."""

from pathlib import Path

from mcuplan.errors import naming
from mcuplan.files import protect, read_bytes
from mcuplan.formats.recognition import model_in
from mcuplan.formats.tflite.graphs import ModelReader
from mcuplan.formats.tflite.schema import Schema
from mcuplan.formats.tflite.tables import refusing_damage
from mcuplan.ir.graph import Model


def load(path: Model | Path | str) -> Model:
    """Read a model, unless it is one already.

    Its operators are only checked once it is planned, since `outputs` may cut some away.
    """
    model = path if isinstance(path, Model) else _read(Path(path))
    protect(*model.files)
    return model


def _read(path: Path) -> Model:
    with naming(path):
        format, content = model_in(read_bytes(path), path.suffix)
        if format == "onnx":
            from mcuplan.formats.onnx.reading import read_model  # The onnx package is slow to import.

            return read_model(path, content)
        with refusing_damage():
            reader = ModelReader(content, Schema(format))
            graphs = reader.graphs()
            return Model(path, format, content, graphs, reader.signatures())
