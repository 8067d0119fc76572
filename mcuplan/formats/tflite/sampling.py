"""What a front end's file says about its signal. `mcuplan features` stores this as a metadata entry of 32-bit words."""

import struct
from typing import NamedTuple

from mcuplan.errors import InvalidModelError
from mcuplan.formats.tflite.metadata import metadata_of
from mcuplan.ir.graph import Model

METADATA_NAME = "mcuplan_sampling"


class Sampling(NamedTuple):
    rate: int
    """The samples in a second."""
    incomplete_runs: int
    """How many runs of a stream come before the one that completes its first frame."""


def sampling_of(model: Model) -> Sampling | None:
    if (data := metadata_of(model, METADATA_NAME)) is None:
        return None
    sampling = Sampling(*struct.unpack_from("<2i", data)) if len(data) >= 8 else None
    if not sampling or sampling.rate < 1 or sampling.incomplete_runs < 0:
        raise InvalidModelError(f"its metadata {METADATA_NAME} is damaged")
    return sampling
