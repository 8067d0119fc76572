"""Arrays that are read a piece at a time: from .npy and .npz files, or from memory."""

import contextlib
import functools
import math
import tokenize
import zipfile
import zlib
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any, Self

import numpy as np
from numpy.typing import ArrayLike

from mcuplan import limits
from mcuplan.errors import UsageError
from mcuplan.ir.graph import Array, Shape

PIECE_ELEMENTS = 1 << 16

# What zipfile, its decompressors and NumPy's parser of headers raise on bad bytes.
_DAMAGE = (ValueError, EOFError, RuntimeError, SyntaxError, tokenize.TokenError, zipfile.BadZipFile, zlib.error)

_Opener = Callable[[], contextlib.AbstractContextManager[IO[bytes]]]


@dataclass(frozen=True)
class StoredArray:
    shape: Shape
    dtype: np.dtype[Any]
    read: Callable[[Iterable[int]], Iterator[Array]]
    """Gives the elements in C order, as flat pieces of the given lengths."""

    @classmethod
    def of(cls, values: ArrayLike) -> Self:
        try:
            array = np.asarray(values)
        except ValueError:
            raise UsageError("the rows of an array differ in length") from None

        def read(lengths: Iterable[int]) -> Iterator[Array]:
            flat, start = array.reshape(-1) if array.flags.c_contiguous else array.flat, 0
            for length in lengths:
                yield flat[start : start + length]
                start += length

        return cls(array.shape, array.dtype, read)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def is_numeric(self) -> bool:
        return self.dtype.kind in "biufc"

    def pieces(self, length: int = PIECE_ELEMENTS) -> Iterator[Array]:
        return self.read(min(length, self.size - start) for start in range(0, self.size, length))

    def whole(self) -> Array:
        if not self.is_numeric:
            return np.broadcast_to(np.empty((), self.dtype), self.shape)  # Only its type is of use, for the error.
        if self.size * self.dtype.itemsize > limits.TENSOR_BYTES:
            raise UsageError(f"an array of {list(self.shape)} is above the limit of {limits.TENSOR_BYTES:,} bytes")
        (flat,) = self.read([self.size])
        return flat.reshape(self.shape)


@contextlib.contextmanager
def reading() -> Iterator[None]:
    """Turns whatever can go wrong with a file into a message."""
    try:
        yield
    except OSError as error:
        raise UsageError(f"cannot be read: {error.strerror or error}") from None
    except _DAMAGE as error:
        raise UsageError(f"is damaged ({error}): save or copy it again") from None


def numpy_arrays(path: Path) -> dict[str, StoredArray] | None:
    """The arrays of a .npy or .npz file by name, or None for any other file. Only their headers are read."""
    with reading(), path.open("rb") as file:
        start = file.read(len(np.lib.format.MAGIC_PREFIX))
        if start == np.lib.format.MAGIC_PREFIX:
            return {"arr_0": _npy(lambda: path.open("rb"), path.stat().st_size)}
        if not start.startswith(b"PK"):
            return None
        with zipfile.ZipFile(file) as archive:
            sizes = {each.filename: each.file_size for each in archive.infolist() if each.filename.endswith(".npy")}
        arrays = {name[:-4]: _npy(functools.partial(_member, path, name), size) for name, size in sizes.items()}
        return arrays or None


@contextlib.contextmanager
def _member(path: Path, name: str) -> Iterator[IO[bytes]]:
    with zipfile.ZipFile(path) as archive, archive.open(name) as stream:
        yield stream


def _npy(open_stream: _Opener, file_bytes: int) -> StoredArray:
    """An array of Python objects is only described. Reading it would run the code in its pickle."""
    with open_stream() as stream:
        is_first_version = np.lib.format.read_magic(stream) == (1, 0)
        read_header = np.lib.format.read_array_header_1_0 if is_first_version else np.lib.format.read_array_header_2_0
        shape, is_by_columns, dtype = read_header(stream)
        start = stream.tell()
    if min(shape, default=0) < 0 or (not dtype.hasobject and start + math.prod(shape) * dtype.itemsize > file_bytes):
        raise EOFError(f"it ends before its array of {list(shape)} does")

    def read(lengths: Iterable[int]) -> Iterator[Array]:
        with reading(), open_stream() as stream:
            stream.read(start)
            for length in lengths:
                yield np.frombuffer(stream.read(length * dtype.itemsize), dtype, length)

    def read_columns(lengths: Iterable[int]) -> Iterator[Array]:
        """Each sample is spread over the whole file, so all of it must be in memory."""
        if math.prod(shape) * dtype.itemsize > limits.TENSOR_BYTES:
            raise UsageError("holds a large array in Fortran order: save np.ascontiguousarray(x) instead")
        return StoredArray.of(StoredArray(shape[::-1], dtype, read).whole().T).read(lengths)

    return StoredArray(shape, dtype, read_columns if is_by_columns else read)
