"""Jinja filters that write values as C. Users' text is escaped, so that it cannot end a string or a comment."""

import itertools
import math
import re
import textwrap
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from mcuplan.ir.graph import Array

_PER_LINE = {1: 20, 2: 14, 4: 8, 8: 4}
"""How many values go on one line of an initialiser, by their size in bytes."""
_ROWS_PER_LINE = 12
_LONGEST_NAME = 200
_ARGUMENT_WIDTH = 96


class CTerm(NamedTuple):
    """`variable * factor`, or `variable % modulus * factor` if it has a modulus."""

    variable: str
    factor: int
    modulus: int = 0


@dataclass(frozen=True)
class CExpression:
    """The value of an argument: a pointer `base`, if there is one, plus a constant and some terms."""

    base: str | None = None
    constant: int | float = 0
    terms: Sequence[CTerm] = ()
    is_bytes: bool = False
    """The base is a `uint8_t *` into RAM."""
    cast: str | None = None


def c_length(data: Array) -> int:
    """How many elements of its `c_type` an array has."""
    return data.nbytes // data.real.itemsize


def c_unsigned(largest: int) -> str:
    """The narrowest type for a table of counts."""
    return "uint8_t" if largest < 2**8 else "uint16_t" if largest < 2**16 else "int32_t"


def c_literal(value: object) -> str:
    if isinstance(value, float | np.floating):
        with np.errstate(over="ignore"):
            single = np.float32(value)
        if math.isfinite(single):
            return f"{single!s}f"
        return "NAN" if math.isnan(single) else "INFINITY" if single > 0 else "-INFINITY"
    assert isinstance(value, int | np.integer | np.bool_)
    if int(value) >= 2**63:
        return f"{int(value)}u"
    # C has no negative literals, so the lowest value of a type would be read as a wider type.
    return f"({int(value) + 1} - 1)" if int(value) in (-(2**31), -(2**63)) else str(int(value))


def c_float_bits(value: float) -> int:
    """The bits of a float32, read as unsigned."""
    return int(np.float32(value).view(np.uint32))


def c_values(data: Array) -> str:
    """An array's initialiser, without its braces."""
    flat = data.ravel().view({"float16": "uint16", "complex64": "float32"}.get(data.dtype.name, data.dtype.name))
    is_plain = flat.dtype.kind in "iu" and int(flat.min(initial=0)) > -(2**31) and int(flat.max(initial=0)) < 2**63
    words = list(map(str if is_plain else repr if flat.dtype == np.float64 else c_literal, flat.tolist()))
    width = _PER_LINE[flat.itemsize]
    return "\n".join(", ".join(words[start : start + width]) + "," for start in range(0, len(words), width))


def c_rows(table: Iterable[Sequence[int]]) -> str:
    """The initialiser of a table of numbers, without its outer braces."""
    rows = [f"{{{', '.join(map(str, row))}}}," for row in table]
    return "\n".join(" ".join(rows[start : start + _ROWS_PER_LINE]) for start in range(0, len(rows), _ROWS_PER_LINE))


def c_times(factor: str, by: int) -> str:
    """A product that leaves out `* 1`. `factor` must be in brackets if it is a sum."""
    return "0" if by == 0 else factor if by == 1 else f"{factor} * {by}"


def c_plus(augend: str, addend: int) -> str:
    """A sum that leaves out `+ 0`, and writes `- 2` for `+ -2`."""
    if augend == "0":
        return str(addend)
    return f"{augend} {'-' if addend < 0 else '+'} {abs(addend)}" if addend else augend


def c_expression(value: CExpression) -> str:
    addends = [value.base] if value.base else []
    if value.constant:
        addends.append(c_literal(value.constant))
    for variable, factor, modulus in value.terms:
        if factor and modulus != 1:
            addends.append(c_times(f"({variable} % {modulus})" if modulus else variable, factor))
    total = " + ".join(addends) or c_literal(value.constant)
    return total if not value.cast else f"({value.cast})({total})" if len(addends) > 1 else f"({value.cast}){total}"


def c_arguments(arguments: Mapping[str, CExpression | int | str]) -> str:
    """A call's arguments, labelled as in `/* rows */ 4` unless their own text says what they are."""
    lines = [""]
    for name, value in arguments.items():
        written = c_expression(value) if isinstance(value, CExpression) else str(value)
        speaks_for_itself = re.search(rf"(^|[_>]){name}$|^&|(^|>)row$", written)
        argument = written if speaks_for_itself else f"/* {name} */ {written}"
        if lines[-1] and len(lines[-1] + argument) > _ARGUMENT_WIDTH:
            lines.append("")
        lines[-1] += f"{argument}, "
    return "\n".join(line.rstrip() for line in lines).removesuffix(",")


def c_users(layers: Iterable[int]) -> str:
    """The comment above a kernel, such as `/* Used by layers 1, 3 to 5. */`."""
    listed = sorted(set(layers))
    # Consecutive numbers all differ from their indices by the same amount, which groups them.
    runs = [[n for _, n in run] for _, run in itertools.groupby(enumerate(listed), lambda pair: pair[1] - pair[0])]
    words = [f"{run[0]} to {run[-1]}" if len(run) > 2 else ", ".join(map(str, run)) for run in runs]
    sentence = f"/* Used by layer{'s' * (len(listed) > 1)} {', '.join(words)}. */"
    return textwrap.fill(sentence, _ARGUMENT_WIDTH, subsequent_indent="   ")


def c_string(text: str) -> str:
    """A string literal. `?` is escaped too, since two of them could start a trigraph."""
    letters = (chr(byte) if 32 <= byte < 127 and chr(byte) not in '"\\?' else f"\\{byte:03o}" for byte in _short(text))
    return f'"{"".join(letters)}"'


def c_comment(text: object) -> str:
    """Text for the inside of a comment. `_` replaces all that could end it, splice lines or start a trigraph."""
    return re.sub(r"[^ -~]|[\\*]|\?(?=\?)", "_", _short(str(text)).decode())


def _short(text: str) -> bytes:
    return (text if len(text) <= _LONGEST_NAME else f"{text[:_LONGEST_NAME]}...").encode(errors="replace")
