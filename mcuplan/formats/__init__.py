"""Reads an .onnx, .tflite or .circle file, or a C array of one, into a validated Model."""

from pathlib import Path

from mcuplan import limits
from mcuplan.errors import UsageError, naming
from mcuplan.formats.recognition import model_in
from mcuplan.formats.tflite.graphs import ModelReader
from mcuplan.formats.tflite.schema import Schema
from mcuplan.formats.tflite.tables import refusing_damage
from mcuplan.ir.graph import Model


def load(path: Path | str) -> Model:
    """Read a model. Its operators are only checked once it is planned, since `outputs` may cut some away."""
    path = Path(path)
    with naming(path):
        try:
            limits.require("the file's size", path.stat().st_size, limits.FILE_BYTES)
            content = path.read_bytes()
        except OSError as error:
            raise UsageError(f"cannot be read: {error.strerror}") from error
        format, content = model_in(content, path.suffix)
        if format == "onnx":
            from mcuplan.formats.onnx.reading import read_model  # The onnx package is slow to import.

            return read_model(path, content)
        with refusing_damage():
            reader = ModelReader(content, Schema(format))
            graphs = reader.graphs()
            return Model(path, format, content, graphs, reader.signatures())
