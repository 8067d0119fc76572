"""Recovers a model's bytes from C or C++ source, as `xxd -i`, the Arduino examples and Edge Impulse write it."""

import re
from typing import NamedTuple

from mcuplan.errors import InvalidModelError

SUFFIXES = (".c", ".cc", ".cpp", ".cxx", ".h", ".hh", ".hpp", ".inc", ".ino")

_COMMENT = rb"//[^\n]*|/\*.*?(?:\*/|\Z)"
_STRING = rb'"(?P<text>[^"\\\n]*+(?:\\(?:\r\n|.)[^"\\\n]*+)*+)"?'
_COMMENT_OR_STRING = re.compile(_COMMENT + b"|" + _STRING, re.DOTALL)
_DIRECTIVE = re.compile(rb"^[ \t]*+#.*", re.MULTILINE)
# The innermost braces: a std::array has two pairs of them, and std::to_array has them in parentheses.
_LIST = re.compile(rb"\{(\s*+-?\d[^{};]*+)(\}?)")
_BYTE_TYPE = re.compile(rb"\b(?:u?char|u?int8(?:_t)?|byte|u8)\b", re.IGNORECASE)
_NUMBER = re.compile(rb"\s*+(-?(?:0[xX]0*[0-9a-fA-F]{1,2}|0[0-7]{0,3}|[1-9][0-9]{0,2}))[uU]?\s*+")
_ESCAPE = re.compile(rb"\\(?:x([0-9a-fA-F]+)|([0-7]{1,3})|\r?\n|(.))")
_CONTROL_CHARACTERS = dict(zip(b"abfnrtv", b"\a\b\f\n\r\t\v", strict=True))
_MODEL = re.compile(rb"....(TFL3|CIR0)", re.DOTALL)
_LONGEST_DECLARATION = 400


class ByteArray(NamedTuple):
    name: str
    content: bytes | InvalidModelError
    """Its bytes, or why they cannot be read. That matters only if the source holds no model elsewhere."""


def byte_arrays(source: bytes) -> list[ByteArray]:
    """Each list of bytes that the source defines, and each string literal that is a model."""
    source = source.removeprefix(b"\xef\xbb\xbf")
    code = _COMMENT_OR_STRING.sub(b" ", source)
    if _NUMBER.match(code) and b"{" not in code and b"," in code:  # What `xxd -i` writes when it reads a pipe.
        return [_listed("", code, is_closed=True)]
    arrays = [ByteArray("a string", content) for content in _strings(source) if _MODEL.match(content)]
    for match in _LIST.finditer(code):
        before = code[max(0, match.start() - _LONGEST_DECLARATION) : match.start()].rstrip(b"{( \t\r\n")
        declaration = re.split(rb"[;{}]", _DIRECTIVE.sub(b"", before))[-1]
        if _BYTE_TYPE.search(declaration):
            name = re.search(rb"\b(\w+)\s*(?:\[|=|$)", declaration)
            arrays.append(_listed(name[1].decode() if name else "", match[1], is_closed=bool(match[2])))
    return arrays


def content_of(arrays: list[ByteArray]) -> bytes:
    """The bytes of the one model among the arrays. None or several are an error."""
    models = [(name, content) for name, content in arrays if isinstance(content, bytes) and _MODEL.match(content)]
    if len(models) == 1:
        return models[0][1]
    if models:
        names = ", ".join(name or "one without a name" for name, _ in models[:5]) + ", ..." * (len(models) > 5)
        raise InvalidModelError(f"defines {len(models)} models ({names}): put each in a file of its own")
    for array in arrays:
        if isinstance(array.content, InvalidModelError):
            raise array.content
    if not arrays:
        raise InvalidModelError("is C source, but defines no array of bytes: pass the file with the model's numbers")
    raise InvalidModelError(
        "is C source, but none of its arrays is a .tflite or .circle model. If a compiler such as Edge Impulse's EON"
        " wrote it, pass the model file that it was made from"
    )


def _strings(source: bytes) -> list[bytes]:
    """C joins string literals that have only white space and comments between them."""
    joined = [bytearray()]
    end = 0
    for match in _COMMENT_OR_STRING.finditer(source):
        if source[end : match.start()].strip(b" \t\r\n\\"):
            joined.append(bytearray())
        joined[-1] += _ESCAPE.sub(_unescaped, match["text"] or b"")
        end = match.end()
    return [bytes(content) for content in joined]


def _unescaped(escape: re.Match[bytes]) -> bytes:
    hexadecimal, octal, character = escape.groups()
    if hexadecimal or octal:
        return bytes([(int(hexadecimal, 16) if hexadecimal else int(octal, 8)) % 256])
    return bytes(_CONTROL_CHARACTERS.get(byte, byte) for byte in character or b"")


def _listed(name: str, text: bytes, *, is_closed: bool) -> ByteArray:
    subject = f"its C array {name}".rstrip()
    if not is_closed:
        return ByteArray(name, InvalidModelError(f"{subject} has no closing brace: the file may be truncated"))
    items = text.rstrip().removesuffix(b",").split(b",")
    # There are millions of items but few distinct ones, so each of those is parsed once.
    values = {}
    for item in dict.fromkeys(items):
        if (value := _byte(item)) is None:
            shown = item.strip()[:40].decode(errors="replace")
            return ByteArray(name, InvalidModelError(f"{subject} holds {shown!r}, which is not a byte"))
        values[item] = value
    return ByteArray(name, bytes(map(values.__getitem__, items)))


def _byte(item: bytes) -> int | None:
    if not (match := _NUMBER.fullmatch(item)):
        return None
    digits = match[1].lstrip(b"-").lower()
    value = int(match[1], 16 if digits.startswith(b"0x") else 8 if digits.startswith(b"0") else 10)
    return value % 256 if -128 <= value <= 255 else None
