"""Reads users' files, and remembers them until the command ends, so that it cannot replace one.

A command therefore need not know what is read for it, such as an ONNX model's weights or the clips in a folder.
"""

import contextlib
from collections.abc import Iterator
from contextvars import ContextVar
from pathlib import Path

from mcuplan import limits
from mcuplan.errors import UsageError

_Identity = tuple[int, int]
_INPUTS: ContextVar[dict[_Identity, Path]] = ContextVar("inputs")


@contextlib.contextmanager
def one_command() -> Iterator[None]:
    """Encloses a command, or a verb of the Python API that writes. Inside another one, it is a part of that."""
    token = _INPUTS.set(_INPUTS.get({}))
    try:
        yield
    finally:
        _INPUTS.reset(token)


def protect(*paths: Path | str) -> None:
    """Remembers files that the functions below do not read, such as those that are read in pieces or by a compiler."""
    _INPUTS.get({}).update({identity: path for path in map(Path, paths) if (identity := _identity(path))})


def unprotect(path: Path) -> None:
    if identity := _identity(path):
        _INPUTS.get({}).pop(identity, None)


def protected_as(path: Path) -> Path | None:
    """The name under which the command reads this file, if it does."""
    return _INPUTS.get({}).get(identity) if (identity := _identity(path)) else None


def read_text(path: Path | str) -> str:
    protect(path)
    try:
        return Path(path).read_text(encoding="utf-8-sig")
    except OSError as error:
        raise UsageError(f"{path}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise UsageError(f"{path}: this is not UTF-8 text; save it as UTF-8") from None


def read_bytes(path: Path) -> bytes:
    """The caller names the file in any error, with `naming`."""
    protect(path)
    try:
        limits.require("the file's size", path.stat().st_size, limits.FILE_BYTES)
        return path.read_bytes()
    except OSError as error:
        raise UsageError(f"cannot be read: {error.strerror}") from error


def _identity(path: Path) -> _Identity | None:
    """It is the same under all names and links of a file. Only a regular file can be lost, so only that has one."""
    with contextlib.suppress(OSError):
        if path.is_file():
            status = path.stat()
            return status.st_dev, status.st_ino
    return None
