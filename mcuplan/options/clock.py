"""Clock frequencies, as people write them."""

import re

from mcuplan.errors import UsageError

_CLOCK = re.compile(r"([0-9]{1,12}(?:\.[0-9]{1,12})?(?:e[0-9])?)\s*([kmg]?)(?:hz)?")
_UNITS = {"": 1, "k": 10**3, "m": 10**6, "g": 10**9}
_SLOWEST = 10_000
"""Below a watch crystal's rate, a number has surely lost its unit."""


def parse_clock(clock: int | str) -> int:
    """Hertz, from 120000000, "120M" or "120 MHz". Unlike in a size, M is a million."""
    match = _CLOCK.fullmatch(str(clock).strip().lower())
    hertz = round(float(match[1]) * _UNITS[match[2]]) if match else 0
    if hertz < _SLOWEST:
        raise UsageError(f"{clock!r} is not a processor's clock; write it like 120M, 120 MHz or 120000000")
    return hertz
