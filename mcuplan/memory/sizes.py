"""Byte counts, as people write them."""

import re
from fractions import Fraction

from mcuplan.errors import UsageError

LARGEST = 1 << 48
_SIZE = re.compile(r"(?:0x([0-9a-f]{1,20})|([0-9]{1,20}(?:\.[0-9]{1,20})?))\s*(?:([kmg])(?:i?b)?|b|bytes?)?")
_UNITS = {None: 1, "k": 1 << 10, "m": 1 << 20, "g": 1 << 30}


def parse_size(size: int | str) -> int:
    """Reads 16384, "0x4000", "16K", "16 KiB" or "1.5M". As in a linker script, K and KB are 1,024 bytes."""
    match = _SIZE.fullmatch(without_zero_fraction(str(size).strip().lower()))
    if not match:
        raise UsageError(f"{size!r} is not a size; write it like 16384, 0x4000, 16K or 16 KiB")
    hexadecimal, decimal, unit = match.groups()
    count = Fraction(decimal or int(hexadecimal, 16)) * _UNITS[unit]
    if count.denominator != 1 or ("." in match[0] and not unit):
        raise UsageError(f"{size!r} is not a whole number of bytes; write it without any separator")
    if count > LARGEST:
        raise UsageError(f"{size!r} is more than the largest size, {LARGEST:,} bytes")
    return int(count)


def without_zero_fraction(number: str) -> str:
    """Spreadsheets write 4096 as "4096.0" or "4096,00". But "16.000" stays, since it may mean sixteen thousand."""
    match = re.fullmatch(r"(?![1-9][0-9]{0,2}[.,]000$)([0-9]+)[.,]0+", number)
    return match[1] if match else number
