"""The user's own samples and labels, from a file or from Python. A file is read in pieces, however large it is."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from mcuplan.errors import UsageError, naming
from mcuplan.files import protect
from mcuplan.formats.samples.arrays import PIECE_ELEMENTS, StoredArray, numpy_arrays
from mcuplan.formats.samples.conversion import Binding, FileForm, bind
from mcuplan.formats.samples.media import Intake, is_media, read_media
from mcuplan.formats.samples.table import LABEL_NAMES, SUFFIXES, table_arrays
from mcuplan.ir.graph import Array, Tensor

Arrays = Path | str | Mapping[str, ArrayLike] | Sequence[ArrayLike] | Array
"""A .npy, .npz or .csv file, sound files or pictures, or arrays by name or in the model's order."""

LABELS = "labels"


@dataclass(frozen=True)
class Samples:
    """Values for some tensors. Each batch has one array for each of them, with a first axis of samples."""

    count: int
    read: Callable[[int], Iterator[list[Array]]]
    """Gives batches of this many samples, from the first on. The last may be shorter."""
    notes: Sequence[str] = ()
    batch_size: int = 64
    streams: Sequence[int] = ()
    """If they come from sound files, the number of samples of each."""

    @classmethod
    def of(cls, arrays: Sequence[Array]) -> Self:
        """A model without inputs has one sample."""
        count = len(arrays[0]) if arrays else 1
        return cls(count, lambda size: ([each[at : at + size] for each in arrays] for at in range(0, count, size)))

    def batches(self, size: int | None = None) -> Iterator[list[Array]]:
        return self.read(size or self.batch_size)

    def whole(self) -> list[Array]:
        return [np.concatenate(parts) for parts in zip(*self.batches(), strict=True)]


class SampleFile:
    def __init__(self, source: Arrays, intake: Intake | None = None) -> None:
        self._source, self._intake = source, intake or Intake()
        self.bindings: list[Binding] = []
        self.unused: list[str] = []
        self.labels: Array | None = None
        self.has_named_labels = False
        """Whether they are the array called `labels`. Others only look like labels, and may be something else."""

    def pick(
        self,
        tensors: Mapping[int, Tensor],
        side: str,
        aliases: Mapping[str, int] | None = None,
        file_forms: Mapping[Tensor, FileForm] | None = None,
    ) -> Samples:
        """Finds the array for each input or output, and sets the attributes.

        `side` is "input" or "output". The tensors and the signature's `aliases` for them are given by position.
        """
        subject = self._source if isinstance(self._source, Path | str) else f"the given {side}s"
        notes: list[str] = []
        with naming(subject):
            arrays, streams = self._open(list(tensors.values()), notes)
            names = _names(arrays, tensors, side, aliases or {})
            self.bindings = bindings = [
                bind(f"{side}_{position}", arrays[name], tensor, (file_forms or {}).get(tensor), notes)
                for name, (position, tensor) in zip(names, tensors.items(), strict=True)
            ]
            if len(counts := {each.count for each in bindings} or {1}) > 1:
                raise UsageError(f"the {side}s hold different numbers of samples: {[each.count for each in bindings]}")
            self.unused = [name for name in arrays if name not in names]
            if side == "input":
                self._take_labels(arrays, f"arr_{len(tensors)}")
        (count,) = counts

        def read(size: int) -> Iterator[list[Array]]:
            with naming(subject):
                readers = [_batches(binding, size) for binding in bindings]
                for _ in range(0, count, size):
                    yield [next(reader) for reader in readers]

        sample_size = sum(tensor.count for tensor in tensors.values())
        return Samples(count, read, notes, batch_size=max(1, PIECE_ELEMENTS // max(1, sample_size)), streams=streams)

    def _open(self, tensors: Sequence[Tensor], notes: list[str]) -> tuple[dict[str, StoredArray], Sequence[int]]:
        if not (isinstance(self._source, Path | str) and is_media(Path(self._source))):
            return _open(self._source, tensors), ()
        if len(tensors) != 1:
            raise UsageError(
                f"sound and pictures can feed one input, but the model has {len(tensors)}: use a .npz file"
            )
        array, labels, streams = read_media(Path(self._source), tensors[0], self._intake, notes)
        return {"arr_0": array} | ({} if labels is None else {"arr_1": StoredArray.of(labels)}), streams

    def _take_labels(self, arrays: Mapping[str, StoredArray], unnamed: str) -> None:
        by_lower_case = {name.lower(): name for name in self.unused}
        found = [by_lower_case[each] for each in (*LABEL_NAMES, unnamed) if each in by_lower_case]
        if name := max(found, key=lambda each: each == LABELS or arrays[each].is_numeric, default=None):
            self.unused.remove(name)
            self.labels, self.has_named_labels = arrays[name].whole(), name == LABELS


def read_labels(source: ArrayLike | Path) -> Array:
    """From an array, or from a file that holds one array, or one named `labels`."""
    if not isinstance(source, Path | str):
        return StoredArray.of(source).whole()
    with naming(source):
        arrays = _open(source, [])
        arrays = {name: array for name, array in arrays.items() if array.is_numeric} or arrays
        if LABELS not in arrays and len(arrays) != 1:
            raise UsageError(f"expected one array, or one named {LABELS}; found {list(arrays)}")
        return (arrays.get(LABELS) or next(iter(arrays.values()))).whole()


def _open(source: Arrays, tensors: Sequence[Tensor]) -> dict[str, StoredArray]:
    """Arrays without names get those of numpy.savez: arr_0, arr_1 and so on."""
    if isinstance(source, Path | str):
        protect(source)
        if (arrays := numpy_arrays(Path(source))) is not None:
            return arrays
        if Path(source).suffix.lower() not in SUFFIXES:
            raise UsageError("is not a .npy, .npz or .csv file, nor sound, a picture or a folder of those")
        return table_arrays(Path(source), tensors[0].count if len(tensors) == 1 else None)
    if isinstance(source, Mapping):
        return {name: StoredArray.of(values) for name, values in source.items()}
    listed = [StoredArray.of(each) for each in ([source] if isinstance(source, np.ndarray) else source)]
    if len(tensors) == 1 < len(listed) and len({each.shape for each in listed}) == 1:
        listed = [StoredArray.of(np.asarray(source))]  # For a single tensor, this can only be a list of samples.
    return {f"arr_{index}": array for index, array in enumerate(listed)}


def _names(
    arrays: Mapping[str, StoredArray], tensors: Mapping[int, Tensor], side: str, aliases: Mapping[str, int]
) -> list[str]:
    """The name of each tensor's array. One scheme must name all, since a tensor called input_1 is often input 0."""
    numbered = [f"{side}_{position}" for position in tensors]
    by_position = {position: name for name, position in aliases.items()}
    unnamed = [name for name in arrays if name.startswith("arr_")]
    others = [name for name, array in arrays.items() if array.is_numeric and not name.startswith(("input_", "output_"))]
    is_one_input = len(tensors) == 1 and side == "input"
    schemes = [
        numbered,
        [by_position.get(position, "") for position in tensors],
        [tensor.name for tensor in tensors.values()],
        # np.savez(file, x, y) stores the labels after the inputs.
        [f"arr_{index}" for index in range(len(tensors))] if len(unnamed) <= len(tensors) + (side == "input") else [],
        [name for name in others if name != LABELS] if len(tensors) == 1 else [],
        [name for name in others if name.lower() not in LABEL_NAMES] if is_one_input else [],
        # Keras's data sets hold both parts, and `_take_labels` prefers y_test too.
        [name for name in others if name.lower() == "x_test"] if is_one_input else [],
    ]
    for names in schemes:
        if len(set(names) & set(arrays)) == len(names) == len(tensors):
            return names
    raise UsageError(f"expected arrays named {', '.join(numbered)}, or after the {side}s; found {list(arrays)}")


def _batches(binding: Binding, size: int) -> Iterator[Array]:
    width = binding.array.size // binding.count
    starts = range(0, binding.count, size)
    pieces = binding.array.read(min(size, binding.count - start) * width for start in starts)
    for start, piece in zip(starts, pieces, strict=True):
        yield binding.convert(piece.reshape(min(size, binding.count - start), width))
