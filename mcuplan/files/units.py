"""Sizes, clocks and times, as people write them."""

import re
from fractions import Fraction

from mcuplan.errors import UsageError

LARGEST = 1 << 48
_SIZE = re.compile(r"(?:0x([0-9a-f]{1,20})|([0-9]{1,20}(?:\.[0-9]{1,20})?))\s*(?:([kmg])(?:i?b)?|b|bytes?)?")
_BYTES = {None: 1, "k": 1 << 10, "m": 1 << 20, "g": 1 << 30}

_NUMBER = r"([0-9]{1,12}(?:\.[0-9]{1,12})?(?:e[0-9])?)\s*"
_HERTZ = {"": 1, "k": 10**3, "m": 10**6, "g": 10**9}
_SLOWEST_CLOCK = 10_000
"""Below a watch crystal's rate, a number has surely lost its unit."""
_SECONDS = {"s": Fraction(1), "ms": Fraction(1, 10**3), "us": Fraction(1, 10**6)}


def parse_size(size: int | str) -> int:
    """Reads 16384, "0x4000", "16K", "16 KiB" or "1.5M". As in a linker script, K and KB are 1,024 bytes."""
    match = _SIZE.fullmatch(without_zero_fraction(str(size).strip().lower()))
    if not match:
        raise UsageError(f"{size!r} is not a size; write it like 16384, 0x4000, 16K or 16 KiB")
    hexadecimal, decimal, unit = match.groups()
    count = Fraction(decimal or int(hexadecimal, 16)) * _BYTES[unit]
    if count.denominator != 1 or ("." in match[0] and not unit):
        raise UsageError(f"{size!r} is not a whole number of bytes; write it without any separator")
    if count > LARGEST:
        raise UsageError(f"{size!r} is more than the largest size, {LARGEST:,} bytes")
    return int(count)


def without_zero_fraction(number: str) -> str:
    """Spreadsheets write 4096 as "4096.0" or "4096,00". But "16.000" stays, since it may mean sixteen thousand."""
    match = re.fullmatch(r"(?![1-9][0-9]{0,2}[.,]000$)([0-9]+)[.,]0+", number)
    return match[1] if match else number


def parse_clock(clock: int | str) -> int:
    """Hertz, from 120000000, "120M" or "120 MHz". Unlike in a size, M is a million."""
    match = re.fullmatch(_NUMBER + "([kmg]?)(?:hz)?", str(clock).strip().lower())
    hertz = round(float(match[1]) * _HERTZ[match[2]]) if match else 0
    if hertz < _SLOWEST_CLOCK:
        raise UsageError(f"{clock!r} is not a processor's clock; write it like 120M, 120 MHz or 120000000")
    return hertz


def parse_time(time: str) -> Fraction:
    """Seconds, from "20ms", "1.5 s" or "500us". A bare number is refused, since it could be in any of those units."""
    match = re.fullmatch(_NUMBER + "([mu]?s)", re.sub("[\u00b5\u03bc]", "u", str(time).strip().lower()))
    if not match or not Fraction(match[1]):
        raise UsageError(f"{time!r} is not a time above 0; write it with its unit, like 20ms, 500us or 1.5s")
    return Fraction(match[1]) * _SECONDS[match[2]]
