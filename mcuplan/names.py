"""Makes C identifiers and safe messages of users' text."""

import re
import unicodedata
from collections.abc import Iterable

from mcuplan.errors import UsageError
from mcuplan.targets import BACKENDS

# The keywords of C and C++, since the header serves both, and macros that compilers or standard headers define.
KEYWORDS = """
    alignas alignof and and_eq asm auto bitand bitor bool break case catch char char8_t char16_t char32_t class
    co_await co_return co_yield compl concept const const_cast consteval constexpr constinit continue decltype
    default delete do double dynamic_cast else enum errno explicit export extern false float for friend goto
    i386 if inline int linux long mutable namespace new noexcept not not_eq nullptr operator or or_eq private
    protected public register reinterpret_cast requires restrict return short signed sizeof static static_assert
    static_cast stderr stdin stdout struct switch template this thread_local throw true try typedef typeid
    typename typeof typeof_unqual union unix unsigned using virtual void volatile wchar_t while xor xor_eq
""".split()

# A generated header of such a name would hide the system's from every file that has it on its include path.
_SYSTEM_HEADERS = """
    alloca assert complex ctype endian errno features fenv float ieeefp inttypes iso646 limits
    locale math memory newlib picolibc reent setjmp signal stdalign stdarg stdatomic stdbool stddef stdint stdio
    stdlib string strings tgmath threads time unistd wchar wctype
""".split()


def is_identifier(text: str) -> bool:
    return text.isascii() and text.isidentifier() and text not in KEYWORDS


def identifier(text: str, fallback: str) -> str:
    """A C identifier of the text's letters and digits: "café/2" gives "cafe_2", and "2d" gives `fallback` + "_2d"."""
    letters = unicodedata.normalize("NFKD", text).encode("ascii", "ignore").decode()
    cleaned = "_".join(re.findall(r"[A-Za-z0-9]+", letters))[:64].rstrip("_")
    return cleaned if cleaned[:1].isalpha() else f"{fallback}_{cleaned}".rstrip("_")


def model_name(given: str | None, stem: str) -> str:
    """The prefix of the model's C names and files. It comes from `--name`, or else from the stem of its file."""
    name = stem if given is None else given
    if not re.fullmatch(r"[A-Za-z][A-Za-z0-9_]*", name):
        name = identifier(name, "model")
    if not any(name.lower() in headers for headers in (_SYSTEM_HEADERS, *(each.system_headers for each in BACKENDS))):
        return name
    if given is not None:
        raise UsageError(f"the name {given!r} would hide the system's {name.lower()}.h: choose another")
    return f"{name}_model"


class Namespace:
    """Hands out unique names. They differ by more than letter case, since macros spell them in capitals."""

    def __init__(self, reserved: Iterable[str] = ()) -> None:
        self._uses = dict.fromkeys(reserved, 1)

    def __contains__(self, name: str) -> bool:
        return name.lower() in self._uses

    def reserve(self, name: str) -> str:
        """Keep later claims off a name that cannot change."""
        self._uses.setdefault(name.lower(), 1)
        return name

    def claim(self, wanted: str) -> str:
        """The wanted name, or that name with `_2`, `_3` and so on if it is taken."""
        name = wanted
        while name.lower() in self._uses:
            self._uses[wanted.lower()] += 1
            name = f"{wanted}_{self._uses[wanted.lower()]}"
        self._uses[name.lower()] = 1
        return name


def printable(text: str) -> str:
    """Escapes control characters and other unprintable ones, so that a terminal only shows them. Line breaks stay."""
    return "".join(c if c.isprintable() or c == "\n" else c.encode("unicode_escape").decode() for c in text)
