"""Tells a model's format by its identifier, and says what a file that is no model seems to be."""

import re

from mcuplan.errors import InvalidModelError
from mcuplan.formats import c_array
from mcuplan.formats.tflite.schema import Format

_IDENTIFIERS: dict[bytes, Format] = {b"TFL3": "tflite", b"CIR0": "circle"}
_NO_MODEL = "is not a .tflite or .circle model: its identifier is neither TFL3 nor CIR0"
_CONVERT = "convert it to .tflite first"
_LOOKALIKES = {
    rb"\Z": "is empty",
    rb"(\xef\xbb\xbf)?version https://git-lfs": "is a Git LFS pointer, not the model itself: run `git lfs pull`",
    rb"\x89HDF": f"seems to be a Keras HDF5 file: {_CONVERT}",
    rb"PK\x03\x04.*(metadata\.json|config\.json)": f"seems to be a Keras file (a zip archive): {_CONVERT}",
    rb"PK(\x03\x04|\x05\x06)": "seems to be a zip archive: unpack the model from it",
    rb"\x1f\x8b": "seems to be a gzip archive: unpack the model from it",
    rb"\x08[\x01-\x20][\x12\x1a\x22\x28\x32\x3a\x42]": f"seems to be an ONNX file or another protobuf: {_CONVERT}",
    rb"\s*<(!DOCTYPE|!doctype|html)": "seems to be a web page: download the raw file instead",
}


def model_in(content: bytes, suffix: str) -> tuple[Format, bytes]:
    """The format and the bytes of the model that a file is, or that it defines as a C array."""
    if content[4:8] in _IDENTIFIERS:
        return _IDENTIFIERS[content[4:8]], content
    for pattern, verdict in _LOOKALIKES.items():
        if re.match(pattern, content[:8192], re.DOTALL):
            raise InvalidModelError(verdict)
    arrays = [] if b"\0" in content[:8192] else c_array.byte_arrays(content)
    if not arrays and suffix.lower() not in c_array.SUFFIXES:
        raise InvalidModelError(_NO_MODEL)
    content = c_array.content_of(arrays)
    if content[4:8] not in _IDENTIFIERS:
        raise InvalidModelError(f"its C array {_NO_MODEL}")
    return _IDENTIFIERS[content[4:8]], content
