"""Cuts sound files into the blocks that a model's runs take."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from mcuplan.errors import UsageError
from mcuplan.formats.samples.arrays import PIECE_ELEMENTS
from mcuplan.ir.graph import Array, Tensor
from mcuplan.ir.program import Cadence

SUFFIXES = frozenset({".wav", ".flac"})
_FULL_SCALE = 32768
_MOST_CHANNELS = 8


class SoundForm:
    """A plain int16 input gets 16-bit samples, and any other gets real values from -1 to 1."""

    def __init__(self, tensor: Tensor, rate: float | None, answers: Cadence) -> None:
        self._frames, *channels = [size for size in tensor.shape if size > 1] or [1]
        self._channels = channels[0] if channels else 1
        if channels[1:] or self._channels > _MOST_CHANNELS:
            raise UsageError(
                f"is sound, but input 0 is {list(tensor.shape)}, which is not samples by channels: "
                "if the model takes features, give the --front-end that computes them"
            )
        self._rate, self._answers = rate, answers
        self._rate_owner = "the model takes" if rate else "the first file has"
        self.dtype: np.dtype[Any] = np.dtype(np.int16 if tensor.type == "int16" and not tensor.scale else np.float32)
        self.notes: list[str] = []

    def samples_in(self, file: Path) -> int:
        """The blocks up to the last answer. A clip that is too short for one answer is filled up with silence."""
        with _opened(file) as sound:
            if self._rate is None:
                self._rate = sound.samplerate
                self.notes.append(
                    f"the model does not tell its --rate, so the sound's {self._rate:,} Hz went unchecked; "
                    f"each run takes the next {self._frames:,} samples"
                )
            if sound.samplerate != self._rate:
                raise UsageError(
                    f"has a rate of {sound.samplerate:,} Hz, but {self._rate_owner} {self._rate:,.0f} Hz: resample it"
                )
            if sound.channels != self._channels:
                raise UsageError(f"has {sound.channels} channels, but the model takes {self._channels}")
            if not sound.frames:
                raise UsageError("holds no sound")
            return self._answers.runs_for(max(1, self._answers.among(sound.frames // self._frames)))

    def read(self, file: Path) -> Iterator[Array]:
        total = self.samples_in(file) * self._frames
        with _opened(file) as sound:
            for start in range(0, total, PIECE_ELEMENTS):
                # The library would not scale a file of floats to integers, so it is always asked for floats.
                real = sound.read(min(PIECE_ELEMENTS, total - start), "float32", fill_value=0)
                stored = np.rint(real * _FULL_SCALE).clip(-_FULL_SCALE, _FULL_SCALE - 1)
                yield stored.astype(np.int16) if self.dtype == np.int16 else real


def _opened(file: Path) -> Any:
    import soundfile  # type: ignore[import-untyped]  # Few runs need it.

    file.stat()  # The library gives no reason why a file is missing.
    return soundfile.SoundFile(file)
