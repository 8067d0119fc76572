"""Sound files and pictures as samples: one file, a folder of them, or a folder with a subfolder for each class."""

import contextlib
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from mcuplan.errors import UsageError, naming
from mcuplan.files import protect
from mcuplan.formats.samples import pictures, sounds
from mcuplan.formats.samples.arrays import StoredArray, reading
from mcuplan.ir.graph import Array, Tensor
from mcuplan.ir.program import Cadence

_SUFFIXES = sounds.SUFFIXES | pictures.SUFFIXES


class Intake(NamedTuple):
    """What the model expects of sound and pictures, beyond what its input tensor says."""

    rate: float | None = None
    answers: Cadence = Cadence()
    pixel_range: tuple[float, float] = (0, 255)
    takes_frames: bool = False
    """Whether each run takes a whole frame of sound, whose overlap with the last is up to the caller."""


class Media(NamedTuple):
    array: StoredArray
    labels: Array | None
    """One for each answer."""
    streams: Sequence[int]
    """The number of samples of each clip. Pictures have none."""


def is_media(path: Path) -> bool:
    return path.suffix.lower() in _SUFFIXES or path.is_dir()


def read_media(path: Path, tensor: Tensor, intake: Intake, notes: list[str]) -> Media:
    """Only the files' headers are read, until the array's values are needed."""
    with reading():
        files = _files_in(path) if path.is_dir() else [path]
    protect(*files)
    if not files:
        raise UsageError(f"holds no sound files or pictures ({', '.join(sorted(_SUFFIXES))})")
    are_sounds = {file.suffix.lower() in sounds.SUFFIXES for file in files}
    if len(are_sounds) > 1:
        raise UsageError("holds both sound files and pictures")
    if (is_sound := are_sounds.pop()) and intake.takes_frames:
        raise UsageError(
            "is sound, but the front end takes whole frames and does not say how far they overlap: "
            "give the new samples of each frame as --step, or as --hop if it runs alone"
        )
    form = (
        sounds.SoundForm(tensor, intake.rate, intake.answers)
        if is_sound
        else pictures.PictureForm(tensor, intake.pixel_range)
    )

    def each_file(work: Callable[[Path], Iterable[Any]]) -> Iterator[Any]:
        for file in files:
            with naming(file.relative_to(path)) if file != path else contextlib.nullcontext(), reading():
                yield from work(file)

    counts = list(each_file(lambda file: [form.samples_in(file)]))
    notes += form.notes
    array = StoredArray((sum(counts), *tensor.shape), form.dtype, lambda sizes: _recut(each_file(form.read), sizes))
    labels = _labels(path, files, notes) if path.is_dir() else None
    if labels is not None and is_sound:
        labels = labels.repeat(list(map(intake.answers.among, counts)), axis=0)
    return Media(array, labels, counts if is_sound else ())


def _files_in(folder: Path) -> list[Path]:
    """In the order of their names. Hidden files, and those of other kinds, are left out."""
    visible = [each for each in sorted(folder.iterdir()) if not each.name.startswith((".", "__MACOSX"))]
    nested = (_files_in(each) if each.is_dir() else [each] for each in visible)
    return [file for files in nested for file in files if file.suffix.lower() in _SUFFIXES]


def _labels(folder: Path, files: Sequence[Path], notes: list[str]) -> Array | None:
    """Each file's class: the number at the start of its subfolder's name, or else that name's place in order."""
    parts = [file.relative_to(folder).parts for file in files]
    if not (names := sorted({each[0] for each in parts if each[1:]})):
        return None
    if loose := [each[0] for each in parts if not each[1:]]:
        raise UsageError(f"{loose[0]} has no class, since it lies beside the subfolders: move it into one")
    numbers = {name: int(match[1]) for name in names if (match := re.match(r"([0-9]{1,5})(?:$|[ _.-])", name))}
    if len(numbers) == len(names):
        return np.array([numbers[each[0]] for each in parts])
    notes.append(f"the classes are {', '.join(names)}, in this order; names such as 0_{names[-1]} set another")
    # One-hot rows tell the number of classes too, so a missing subfolder cannot shift the others unnoticed.
    return np.array([each[0] for each in parts])[:, None] == np.array(names) if names[1:] else None


def _recut(pieces: Iterator[Array], sizes: Iterable[int]) -> Iterator[Array]:
    """The same elements, in flat pieces of these sizes."""
    rest: list[Array] = []
    for size in sizes:
        held = sum(map(len, rest))
        while held < size:
            rest.append(next(pieces).ravel())
            held += len(rest[-1])
        joined = np.concatenate(rest) if rest[1:] else rest[0]
        yield joined[:size]
        rest = [joined[size:]]
