"""The file of a model image, as raw bytes or Intel HEX. templates/image/loader.h.j2 defines its header."""

import io
import struct
import zlib
from dataclasses import dataclass, field
from pathlib import Path

import intelhex

from mcuplan.errors import UsageError, naming
from mcuplan.files import read_bytes

MAGIC = b"MCUP"
_FORMAT = 1
_HEX_SUFFIXES = (".hex", ".ihex")

_START = struct.Struct("<4s3I")
"""The magic, the format, the length and the checksum, which covers all that follows."""
_DESCRIPTION = struct.Struct("<32s4x3I24xI16x")
"""The target, the address, the bytes of the arena and of the state, and the address of the model's SHA-256."""
_DETAILS = struct.Struct("<8s4I")
"""The mark, the user's version, the bytes of the stack, and the address and the length of the user's data."""
_DETAILS_OFFSET = _START.size + _DESCRIPTION.size
_DETAILS_MARK = b"MCUPMORE"


@dataclass(frozen=True)
class Image:
    """What an image's header states. Its public attributes are the four sizes."""

    bytes: int
    arena_bytes: int
    state_bytes: int
    stack_bytes: int | None
    """The most stack that a run takes. It is None if the image does not say, as when it is recursive."""
    target: str
    address: int
    model_sha256: str
    content: bytearray = field(repr=False)


def completed(linked: bytes, address: int, *, version: int, stack_bytes: int | None, data: bytes) -> Image:
    """The linked code with the user's data behind it, and with the parts of the header that the linker cannot know."""
    # A zero byte ends the data, so that firmware can use a text as a C string. Flash is programmed in whole words.
    content = bytearray(linked + data + bytes(4 - len(data) % 4))
    details = version, stack_bytes or 0, address + len(linked), len(data)
    _DETAILS.pack_into(content, _DETAILS_OFFSET, _DETAILS_MARK, *details)
    _START.pack_into(content, 0, MAGIC, _FORMAT, len(content), zlib.crc32(content[_START.size :]))
    return _parsed(content)


def file_content(image: Image, path: Path) -> bytes:
    """Intel HEX if the file's suffix asks for that, and otherwise the raw bytes."""
    if path.suffix.lower() not in _HEX_SUFFIXES:
        return bytes(image.content)
    records, text = intelhex.IntelHex(), io.StringIO()
    records.frombytes(image.content, image.address)
    records.write_hex_file(text)
    return text.getvalue().encode()


def read_image(path: Path) -> Image:
    with naming(path):
        content = read_bytes(path)
        if path.suffix.lower() not in _HEX_SUFFIXES:
            return _parsed(bytearray(content))
        try:
            records = intelhex.IntelHex(io.StringIO(content.decode("latin-1")))
        except intelhex.IntelHexError as error:
            raise UsageError(f"is not Intel HEX: {error}") from None
        if len(records.segments()) != 1:
            raise UsageError("is not one stretch of memory, as an image is")
        return _parsed(bytearray(records.tobinstr()))


def _parsed(content: bytearray) -> Image:
    if len(content) < _DETAILS_OFFSET or not content.startswith(MAGIC):
        raise UsageError("is not an image that `mcuplan image` wrote")
    _, format, length, checksum = _START.unpack_from(content)
    if format != _FORMAT:
        raise UsageError(f"is an image of format {format}, which a later mcuplan wrote")
    if not _DETAILS_OFFSET <= length <= len(content) or zlib.crc32(content[_START.size : length]) != checksum:
        raise UsageError("is truncated or altered: its checksum does not match")
    target, address, arena_bytes, state_bytes, sha256_address = _DESCRIPTION.unpack_from(content, _START.size)
    mark, _, stack_bytes, _, _ = _DETAILS.unpack_from(content.ljust(_DETAILS_OFFSET + _DETAILS.size), _DETAILS_OFFSET)
    return Image(
        bytes=length,
        arena_bytes=arena_bytes,
        state_bytes=state_bytes,
        stack_bytes=stack_bytes if mark == _DETAILS_MARK and stack_bytes else None,
        target=target.rstrip(b"\0").decode(errors="replace"),
        address=address,
        model_sha256=content[sha256_address - address :][:64].decode(errors="replace"),
        content=content[:length],
    )
