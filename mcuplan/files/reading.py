"""Reads users' files."""

from pathlib import Path

from mcuplan import limits
from mcuplan.errors import UsageError


def read_text(path: Path | str) -> str:
    try:
        return Path(path).read_text(encoding="utf-8-sig")
    except OSError as error:
        raise UsageError(f"{path}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise UsageError(f"{path}: this is not UTF-8 text; save it as UTF-8") from None


def read_bytes(path: Path) -> bytes:
    """The caller names the file in any error, with `naming`."""
    try:
        limits.require("the file's size", path.stat().st_size, limits.FILE_BYTES)
        return path.read_bytes()
    except OSError as error:
        raise UsageError(f"cannot be read: {error.strerror}") from error
