"""The errors for limits that no plan keeps. Each says how much would be needed."""

from collections.abc import Mapping
from typing import Literal

from mcuplan.errors import DoesNotFitError
from mcuplan.integers import ceil_div
from mcuplan.options import Options
from mcuplan.planning.ceilings import flash_limit, lowest

_MOST_NAMED = 3
Resource = Literal["ram", "flash", "time", "slice"]


class ShortageError(DoesNotFitError):
    """`needed` is in bytes or in cycles. A pool that is too small gives a plain DoesNotFitError instead."""

    def __init__(self, message: str, resource: Resource, needed: int) -> None:
        super().__init__(message)
        self.resource, self.needed = resource, needed


def of_ram(needed: int, limit: int) -> ShortageError:
    problem = f"does not fit in {limit:,} bytes of RAM: it needs {needed - limit:,} more"
    return ShortageError(f"{problem}. The least that would fit is --ram-limit {needed}", "ram", needed)


def of_chip_ram(needed: int, stack: int, options: Options) -> ShortageError:
    chip = options.datasheet
    assert chip
    problem = f"does not fit in the {chip.ram.size:,} bytes of RAM of {chip.name}"
    return ShortageError(f"{problem}: it needs {needed:,}, and {stack:,} for its stack", "ram", needed)


def of_flash(needed: int, options: Options) -> ShortageError:
    limit = flash_limit(options) or 0
    if (chip := options.datasheet) and limit != lowest(options.flash_limit):
        problem = f"does not fit in the {limit:,} bytes of flash of {chip.name}"
        return ShortageError(f"{problem}: it may need {needed:,}", "flash", needed)
    problem = f"does not fit in {limit:,} bytes of flash: it may need {needed - limit:,} more"
    return ShortageError(f"{problem}. The least that would fit is --flash-limit {needed}", "flash", needed)


def written_time(cycles: int, options: Options) -> str:
    """The time of so many cycles as `--time-limit` takes it, rounded up."""
    microseconds = ceil_div(cycles * 10**6, options.hertz or 1)
    return f"{microseconds}us" if microseconds < 1000 else f"{ceil_div(microseconds, 10) / 100:.2f}ms"


def of_time(cycles: int, options: Options) -> ShortageError:
    problem = f"does not run in {options.time_limit}: its fastest plan takes about {cycles:,} cycles"
    least = written_time(cycles, options)
    return ShortageError(f"{problem}. The least that would fit is --time-limit {least}", "time", cycles)


def of_slice(needs: Mapping[str, int], options: Options) -> ShortageError:
    """`needs` has the slice that each operator at fault would need, the longest first."""
    named, needed = [f"{name} needs {cycles:,}" for name, cycles in needs.items()], max(needs.values())
    named[_MOST_NAMED:] = [f"and {len(named) - _MOST_NAMED} more"] if len(named) > _MOST_NAMED else []
    problem = f"cannot be cut into slices of {options.slice_cycles:,} cycles: {', '.join(named)}"
    return ShortageError(problem, "slice", needed)


def naming_least_slice(error: ShortageError, least: int) -> ShortageError:
    return ShortageError(f"{error}. The least that would fit is --max-slice {least}", "slice", least)
