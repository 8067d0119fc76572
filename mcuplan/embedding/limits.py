"""Keeps the limits that `quantize` met in the model's file, so that compiling it meets them too.

Limits decide which weights are packed and which kernels run. Without them, the same model can take far more memory.
"""

import warnings
import zlib
from dataclasses import replace

import msgspec

from mcuplan.embedding.metadata import with_metadata
from mcuplan.errors import InvalidModelError, ModelWarning
from mcuplan.formats.tflite.metadata import metadata_of
from mcuplan.ir.graph import Model
from mcuplan.options import Options

_METADATA_NAME = "mcuplan_limits"


class _StoredLimits(msgspec.Struct):
    target: str
    hertz: int | None
    flash_limit: str | None
    ram_limit: str | None
    time_limit: str | None
    model_bytes: int
    checksum: int
    """It covers the file's last `model_bytes`, which are the model itself. The limits hold for no other model."""


def store_limits(content: bytes, options: Options) -> bytes:
    """The file is unchanged if the options have no limit."""
    limits = options.flash_limit, options.ram_limit, options.time_limit
    flash, ram, time = (None if each is None else str(each) for each in limits)
    if not (flash or ram or time):
        return content
    stored = _StoredLimits(options.target, options.hertz, flash, ram, time, len(content), zlib.crc32(content))
    return with_metadata(content, _METADATA_NAME, msgspec.json.encode(stored))


def with_stored_limits(options: Options, model: Model) -> Options:
    """Adds each limit that the options lack, if they are for the same target. A time also needs the same clock."""
    if (data := metadata_of(model, _METADATA_NAME)) is None:
        return options
    try:
        stored = msgspec.json.decode(data, type=_StoredLimits)
    except (msgspec.DecodeError, UnicodeError):
        raise InvalidModelError(f"{model.path}: its metadata {_METADATA_NAME} is damaged") from None
    if stored.target != options.target or zlib.crc32(model.content[-stored.model_bytes :]) != stored.checksum:
        return options
    names = "flash_limit", "ram_limit", *["time_limit"] * (stored.hertz == options.hertz)
    limited = replace(options, **{name: getattr(stored, name) for name in names if getattr(options, name) is None})
    if added := [flag for flag in limited.flags() if flag not in options.flags()]:
        message = f"{model.path} was quantised for {' '.join(added)}, which holds until you give another"
        warnings.warn(message, ModelWarning, stacklevel=2)
    return limited
