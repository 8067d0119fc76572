"""Tells a model's format by its first bytes, and says what a file that is no model seems to be."""

import re
from typing import Literal

from mcuplan.errors import InvalidModelError
from mcuplan.formats import c_array
from mcuplan.formats.tflite.schema import Format

_IDENTIFIERS: dict[bytes, Format] = {b"TFL3": "tflite", b"CIR0": "circle"}
_ONNX = re.compile(rb"\x08[\x01-\x20][\x12\x1a\x22\x28\x32\x3a\x42]")
"""ONNX has no identifier. Its files start with a small version number, and then another of a model's fields."""
_NO_MODEL = "is not an .onnx, .tflite or .circle model: it is no protobuf, and its identifier is neither TFL3 nor CIR0"

_TORCH = (
    "seems to be a PyTorch file: load your model in Python, and export it with "
    '`torch.onnx.export(model.eval(), (example_input,), "model.onnx")`'
)
_TORCH_PROGRAM = (
    'seems to be a PyTorch program: export it with `torch.onnx.export(torch.export.load("model.pt2"), f="model.onnx")`'
)
_KERAS = (
    "seems to be a Keras file: export it with "
    '`open("model.tflite", "wb").write(tf.lite.TFLiteConverter.from_keras_model('
    "keras.saving.load_model(path)).convert())`"
)
_PICKLE = (
    "seems to be a Python pickle, which mcuplan never loads: for scikit-learn, export the model with "
    '`open("model.onnx", "wb").write(skl2onnx.to_onnx(model, X[:1].astype("float32")).SerializeToString())`'
)
_NO_FILE = {
    rb"\Z": "is empty",
    rb"(\xef\xbb\xbf)?version https://git-lfs": "is a Git LFS pointer, not the model itself: run `git lfs pull`",
    rb"\s*<(!DOCTYPE|!doctype|html)": "seems to be a web page: download the raw file instead",
}
_SUFFIXES = {
    **dict.fromkeys((".pt", ".pth", ".ckpt", ".safetensors"), _TORCH),
    ".pt2": _TORCH_PROGRAM,
    **dict.fromkeys((".keras", ".h5", ".hdf5"), _KERAS),
    **dict.fromkeys((".pkl", ".pickle", ".joblib"), _PICKLE),
}
_LOOKALIKES = {
    rb"\x89HDF|PK\x03\x04.*(metadata\.json|config\.json)": _KERAS,
    rb"PK\x03\x04.*data\.pkl": _TORCH,
    rb"\x80[\x02-\x05]": _PICKLE,
    rb"....ORTM": "is in onnxruntime's own format: pass the .onnx file that it was made from",
    rb"PK(\x03\x04|\x05\x06)": "seems to be a zip archive: unpack the model from it",
    rb"\x1f\x8b": "seems to be a gzip archive: unpack the model from it",
    rb"\xff\xfe|\xfe\xff": "is UTF-16 text, as PowerShell's > writes it: save it as UTF-8",
}


def model_in(content: bytes, suffix: str) -> tuple[Format | Literal["onnx"], bytes]:
    """The format and the bytes of the model that a file is, or that it defines as a C array."""
    if format := _format_of(content):
        return format, content
    suffix, start = suffix.lower(), content[:8192]
    if verdict := _verdict(_NO_FILE, start) or _SUFFIXES.get(suffix) or _verdict(_LOOKALIKES, start):
        raise InvalidModelError(verdict)
    if suffix == ".onnx":
        return "onnx", content
    arrays = [] if b"\0" in start else c_array.byte_arrays(content)
    if not arrays and suffix not in c_array.SUFFIXES:
        raise InvalidModelError(_NO_MODEL)
    content = c_array.content_of(arrays)
    if not (format := _format_of(content)):
        raise InvalidModelError(f"its C array {_NO_MODEL}")
    return format, content


def _format_of(content: bytes) -> Format | Literal["onnx"] | None:
    return _IDENTIFIERS.get(content[4:8]) or ("onnx" if _ONNX.match(content) else None)


def _verdict(verdicts: dict[bytes, str], start: bytes) -> str | None:
    return next((verdict for pattern, verdict in verdicts.items() if re.match(pattern, start, re.DOTALL)), None)
