"""Turns pictures into the values of a model's input."""

import contextlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from mcuplan.errors import UsageError
from mcuplan.ir.graph import Array, Tensor

SUFFIXES = frozenset({".bmp", ".jpeg", ".jpg", ".png"})
_WHITE = 255
_KINDS = {1: "grey, with 1 channel", 3: "in colour, with 3 channels"}


def is_channels_first(tensor: Tensor) -> bool:
    return len(tensor.shape) > 2 and tensor.shape[-3] in _KINDS and tensor.shape[-1] not in _KINDS


class PictureForm:
    """The input is [height, width, channels] or [channels, height, width]. A grey one may also be flat."""

    def __init__(self, tensor: Tensor, pixel_range: tuple[float, float]) -> None:
        sizes = [size for size in tensor.shape if size > 1]
        self._is_transposed = len(sizes) == 3 and is_channels_first(tensor)
        self._channels = sizes.pop(0 if self._is_transposed else -1) if len(sizes) == 3 else 1
        if len(sizes) not in (1, 2) or self._channels not in _KINDS:
            raise UsageError(f"is a picture, but input 0 is {list(tensor.shape)}, which is none")
        self._sizes, self._range = sizes, pixel_range
        self.dtype: np.dtype[Any] = np.dtype(np.float32)
        self.notes = ["black became {:g}, and white {:g}; --pixel-range changes that".format(*pixel_range)]

    def samples_in(self, file: Path) -> int:
        with _opened(file):
            return 1

    def read(self, file: Path) -> Iterator[Array]:
        from PIL import ImageOps

        with _opened(file) as stored:
            picture = ImageOps.exif_transpose(stored)
            if self._sizes not in ([picture.height, picture.width], [picture.height * picture.width]):
                wanted = " x ".join(map(str, self._sizes[::-1]))
                raise UsageError(
                    f"has {picture.width} x {picture.height} pixels, but the model takes {wanted}: resize it"
                )
            if picture.mode.startswith(("I", "F")):
                raise UsageError("has more than 8 bits in a channel")
            if (channels := 1 if picture.mode in ("1", "L", "LA") else 3) != self._channels:
                raise UsageError(
                    f"is {_KINDS[channels]}, but the model takes pictures that are {_KINDS[self._channels]}"
                )
            pixels = np.asarray(picture.convert("L" if channels == 1 else "RGB"))
        black, white = self._range
        values = (black + pixels * ((white - black) / _WHITE)).astype(np.float32)
        yield values.transpose(2, 0, 1) if self._is_transposed else values


@contextlib.contextmanager
def _opened(file: Path) -> Iterator[Any]:
    from PIL import Image  # Few runs need it.

    try:
        with Image.open(file) as picture:
            yield picture
    except Image.DecompressionBombError as error:
        raise UsageError(str(error)) from None
