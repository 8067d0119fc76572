"""Writes output so that a failure leaves the earlier files whole.

A file that already holds the right bytes is left alone, so that a build system sees only real changes.
"""

import contextlib
import os
import secrets
import shutil
import sys
from collections.abc import Mapping
from pathlib import Path

from mcuplan.errors import UsageError
from mcuplan.files.reading import protected_as

Content = str | bytes | Path
"""What a file is to hold. A path stands for a copy of that file, which stays executable if it is."""


def as_bytes(content: Content) -> bytes:
    if isinstance(content, Path):
        return content.read_bytes()
    return content.encode() if isinstance(content, str) else content


def refuse_overwriting(*outputs: Path | str | None) -> None:
    """No output may be a file that the command reads, or another output, by any name or link.

    `write_files` checks this. A command that works for long, or that writes more than once, also checks it first.
    """
    earlier: dict[Path, Path] = {}
    for output in (path for path in map(Path, filter(None, outputs)) if not is_stream(path)):
        for other, use in (protected_as(output), "is read"), (earlier.get(_real(output)), "is also written"):
            if other:
                raise UsageError(f"{output} would overwrite {other}, which {use} by this command: choose another name")
        earlier[_real(output)] = output


def write_files(files: Mapping[Path, Content]) -> None:
    """Every file is first written under another name, and only then are all renamed.

    A symbolic link stays, and the file that it points to is replaced. A pipe or a device is written to directly.
    """
    refuse_overwriting(*files)
    contents = {path: as_bytes(content) for path, content in files.items()}
    streams = [path for path in contents if is_stream(path)]
    staged: dict[Path, Path] = {}
    try:
        for path, data in contents.items():
            if path not in streams and not _holds(path, data):
                target = _real(path)
                with contextlib.suppress(FileExistsError):  # If the parent is a file, the write reports it.
                    target.parent.mkdir(parents=True)
                staged[path] = target.with_name(f".{target.name}.{secrets.token_hex(4)}.tmp")
                staged[path].write_bytes(data)
                if isinstance(original := files[path], Path):
                    shutil.copymode(original, staged[path])
        for path in streams:
            _write_stream(path, contents[path])
        for path, temporary in staged.items():
            temporary.replace(_real(path))
    except OSError as error:
        raise UsageError(f"{path}: cannot be written: {error.strerror}") from error
    finally:
        for temporary in staged.values():
            with contextlib.suppress(OSError):
                temporary.unlink()


def _holds(path: Path, data: bytes) -> bool:
    try:
        return path.read_bytes() == data
    except FileNotFoundError:
        return False


def _real(path: Path) -> Path:
    return Path(os.path.realpath(path))


def is_stream(path: Path) -> bool:
    """Whether it is a pipe, a device or the standard output, none of which may be read first or replaced."""
    with contextlib.suppress(OSError):
        return path.exists() and (not (path.is_file() or path.is_dir()) or _is_standard_output(path))
    return False


def _is_standard_output(path: Path) -> bool:
    """Recognises /dev/stdout even when the shell redirects it, which makes it a link to a regular file."""
    return path.is_symlink() and os.path.samestat(path.stat(), os.fstat(1))


def _write_stream(path: Path, data: bytes) -> None:
    sys.stdout.flush()
    # Opening the standard output again would start at its beginning, over what else is printed.
    with os.fdopen(os.dup(1), "wb") if _is_standard_output(path) else path.open("wb") as stream:
        stream.write(data)
