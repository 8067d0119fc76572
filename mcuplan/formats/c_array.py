"""Recovers a model's bytes from C source, as `xxd -i`, the Arduino examples and Edge Impulse write it."""

import re

from mcuplan.errors import InvalidModelError

SUFFIXES = (".c", ".cc", ".cpp", ".cxx", ".h", ".hh", ".hpp", ".inc", ".ino")

_COMMENT_OR_STRING = re.compile(rb'//[^\n]*|/\*.*?(?:\*/|\Z)|"[^"\\\n]*+(?:\\.[^"\\\n]*+)*+"?', re.DOTALL)
_DIRECTIVE = re.compile(rb"^[ \t]*+#.*", re.MULTILINE)
_INITIALISER = re.compile(rb"[=\]]\s*+\{([^{};]*+)(\}?)")
_BYTE_TYPE = re.compile(rb"\b(?:u?char|u?int8(?:_t)?|byte|u8)\b", re.IGNORECASE)
_NUMBER = re.compile(rb"\s*+(-?(?:0[xX]0*[0-9a-fA-F]{1,2}|0[0-7]{0,3}|[1-9][0-9]{0,2}))[uU]?\s*+")
_LONGEST_DECLARATION = 400


def byte_arrays(source: bytes) -> list[tuple[str, bytes | None]]:
    """The name of each array of bytes that the source defines, and the text in its braces if they are closed."""
    code = _COMMENT_OR_STRING.sub(b" ", source.removeprefix(b"\xef\xbb\xbf"))
    if _NUMBER.match(code) and b"{" not in code and b"," in code:  # What `xxd -i` writes when it reads a pipe.
        return [("", code)]
    arrays = []
    for match in _INITIALISER.finditer(code):
        before = code[max(0, match.start() - _LONGEST_DECLARATION) : match.start() + 1]
        declaration = re.split(rb"[;{}]", _DIRECTIVE.sub(b"", before))[-1]
        if _BYTE_TYPE.search(declaration) and b"*" not in declaration and re.search(rb"\d", match[1]):
            name = re.search(rb"\b(\w+)\s*(?:\[|=$)", declaration)
            arrays.append((name[1].decode() if name else "", match[1] if match[2] else None))
    return arrays


def content_of(arrays: list[tuple[str, bytes | None]]) -> bytes:
    """The bytes of the one array that `byte_arrays` has found. None or several are an error."""
    if not arrays:
        raise InvalidModelError(
            "is C source, but defines no array of bytes: pass the file that holds the model's numbers, saved as UTF-8"
        )
    if len(arrays) > 1:
        names = ", ".join(name or "one without a name" for name, _ in arrays[:5]) + ", ..." * (len(arrays) > 5)
        raise InvalidModelError(
            f"defines {len(arrays)} arrays of bytes ({names}): put the model's in a file of its own"
        )
    name, text = arrays[0]
    subject = f"its C array {name}".rstrip()
    if text is None:
        raise InvalidModelError(f"{subject} has no closing brace: the file may be truncated")
    items = text.rstrip().removesuffix(b",").split(b",")
    # There are millions of items but few distinct ones, so each of those is parsed once.
    values = {item: _byte(item, subject) for item in dict.fromkeys(items)}
    return bytes(map(values.__getitem__, items))


def _byte(item: bytes, subject: str) -> int:
    if match := _NUMBER.fullmatch(item):
        digits = match[1].lstrip(b"-").lower()
        value = int(match[1], 16 if digits.startswith(b"0x") else 8 if digits.startswith(b"0") else 10)
        if -128 <= value <= 255:
            return value % 256
    raise InvalidModelError(f"{subject} holds {item.strip()[:40].decode(errors='replace')!r}, which is not a byte")
