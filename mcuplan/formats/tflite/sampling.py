"""What a front end's file says about its signal. `mcuplan features` stores this as a metadata entry of 32-bit words."""

import struct
from typing import NamedTuple

from circle_schema import circle

from mcuplan.errors import InvalidModelError
from mcuplan.formats.tflite.tables import refusing_damage
from mcuplan.ir.graph import Model

METADATA_NAME = "mcuplan_sampling"


class Sampling(NamedTuple):
    rate: int
    """The samples in a second."""
    incomplete_runs: int
    """How many runs of a stream come before the one that completes its first frame."""


def sampling_of(model: Model) -> Sampling | None:
    if model.format == "onnx":
        return None
    with refusing_damage():
        root = circle.Model.Model.GetRootAs(model.content, 0)
        for entry in map(root.Metadata, range(root.MetadataLength())):
            if entry.Name() == METADATA_NAME.encode():
                sampling = Sampling(*struct.unpack_from("<2i", root.Buffers(entry.Buffer()).DataAsNumpy()))
                if sampling.rate < 1 or sampling.incomplete_runs < 0:
                    raise InvalidModelError(f"its metadata {METADATA_NAME} is damaged")
                return sampling
    return None
