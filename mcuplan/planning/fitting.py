"""Finds the layout that keeps all the user's limits: of RAM, of flash, of time and of a time slice.

There are two things to turn: how much RAM the search may use, and the price in cycles of a byte of flash. Each starts
where `--optimize` puts it, and moves only as far as a limit demands.
"""

import contextlib
import math
from collections.abc import Callable, Sequence
from typing import Literal

from mcuplan import limits
from mcuplan.errors import DoesNotFitError, UsageError
from mcuplan.estimates import estimate_cycles, estimate_flash, has_timing_model
from mcuplan.integers import ceil_div
from mcuplan.memory.problem import Pool
from mcuplan.options import Options
from mcuplan.planning.flash import CHEAPEST_BYTE, DEAREST_BYTE, FlashTrades, Lower
from mcuplan.planning.search import RamGoal
from mcuplan.planning.slices import overruns
from mcuplan.plans import Layout
from mcuplan.units import parse_size

_HALVINGS = 8
_MOST_NAMED = 3
_WORTH_HAVING = 0.99
"""A plan that takes more flash than the default must take less than this share of the default's cycles."""


class ShortageError(DoesNotFitError):
    """Flash, time or a slice does not suffice. A plain DoesNotFitError is about RAM or a pool."""

    def __init__(self, resource: Literal["flash", "time", "slice"], message: str) -> None:
        super().__init__(message)
        self.resource = resource


def written_time(cycles: float, hertz: int) -> str:
    """The time of so many cycles as an option takes it, rounded up."""
    microseconds = ceil_div(math.ceil(cycles) * 10**6, hertz)
    return f"{microseconds}us" if microseconds < 1000 else f"{ceil_div(microseconds, 10) / 100:.2f}ms"


def layout_within_limits(lower: Lower, pools: Sequence[Pool], options: Options) -> Layout:
    return _Fitting(lower, pools, options).best()


class _Fitting:
    def __init__(self, lower: Lower, pools: Sequence[Pool], options: Options) -> None:
        if options.time_limit is not None and not has_timing_model(options):
            raise UsageError(f"--time-limit needs a --chip or a --target whose time is known, not {options.target}")
        self._trades, self._options = FlashTrades(lower, pools, options), options
        self._ram_limit = None if options.ram_limit is None else parse_size(options.ram_limit)
        self._flash_limit = None if options.flash_limit is None else parse_size(options.flash_limit)

    def best(self) -> Layout:
        options = self._options
        goal = RamGoal(self._ram_limit, is_frugal=options.optimize == "ram")
        if options.optimize == "size":
            layout = self._smallest_in_flash(goal)
        else:
            layout = self._within_flash(goal, spends=options.flash_limit is not None and not goal.is_frugal)
        self._refuse_overruns(layout)
        return layout if self._is_in_time(layout) else self._in_time(layout)

    def _within_flash(self, goal: RamGoal, *, spends: bool) -> Layout:
        """The default plan if it fits, and otherwise the fastest that does. With `spends`, the fastest in any case."""
        default = self._trades.default(goal)
        if not self._fits_flash(default):
            return self._at_lowest_price(goal, self._smallest_in_flash(goal))
        if not (spends and self._trades.can_buy_speed(goal)):
            return default
        fastest = self._trades.at_price(goal, 0)
        fastest = fastest if self._fits_flash(fastest) else self._at_lowest_price(goal, default)
        return fastest if self._cycles(fastest) < _WORTH_HAVING * self._cycles(default) else default

    def _smallest_in_flash(self, goal: RamGoal) -> Layout:
        if self._fits_flash(layout := self._trades.at_price(goal, DEAREST_BYTE)):
            return layout
        assert self._flash_limit is not None
        needed = self._flash(layout)
        raise ShortageError(
            "flash",
            f"does not fit in {self._flash_limit:,} bytes of flash: it may need {needed - self._flash_limit:,} more. "
            f"The least that would fit is --flash-limit {needed}",
        )

    def _at_lowest_price(self, goal: RamGoal, fitting: Layout) -> Layout:
        def attempt(price: float) -> Layout:
            return self._trades.at_price(goal, price)

        return _bisected(attempt, self._fits_flash, fitting, DEAREST_BYTE, CHEAPEST_BYTE)

    def _in_time(self, slow: Layout) -> Layout:
        """Spends as little more flash and RAM than the `slow` layout as it takes."""
        roomy = RamGoal(limits.ARENA_BYTES if self._ram_limit is None else self._ram_limit)
        if not self._is_in_time(fastest := self._within_flash(roomy, spends=True)):
            raise self._too_slow(min(map(self._cycles, (fastest, slow))))

        def suits(layout: Layout) -> bool:
            return self._is_in_time(layout) and self._fits_flash(layout)

        def within_ram(limit: float) -> Layout:
            return self._within_flash(RamGoal(int(limit)), spends=True)

        if self._options.optimize == "size":
            goal = RamGoal(max(slow.ram_bytes, fastest.ram_bytes))
            return _bisected(
                lambda price: self._trades.at_price(goal, price), suits, fastest, CHEAPEST_BYTE, DEAREST_BYTE
            )
        if fastest.ram_bytes <= slow.ram_bytes:
            return fastest
        return _bisected(within_ram, suits, fastest, fastest.ram_bytes, max(1, slow.ram_bytes))

    def _refuse_overruns(self, layout: Layout) -> None:
        if not (needs := overruns(layout, self._options)):
            return
        named = [f"{name} needs {cycles:,}" for name, cycles in needs.items()]
        others = [f"and {len(named) - _MOST_NAMED} more"] if len(named) > _MOST_NAMED else []
        raise ShortageError(
            "slice",
            f"cannot be cut into slices of {self._options.slice_cycles:,} cycles: "
            f"{', '.join(named[:_MOST_NAMED] + others)}. The least that would fit is --max-slice {max(needs.values())}",
        )

    def _too_slow(self, cycles: int) -> ShortageError:
        hertz = self._options.hertz
        assert hertz
        return ShortageError(
            "time",
            f"does not run in {self._options.time_limit}: its fastest plan takes about {cycles:,} cycles. "
            f"The least that would fit is --time-limit {written_time(cycles, hertz)}",
        )

    def _flash(self, layout: Layout) -> int:
        return estimate_flash(layout, self._options).at_most

    def _cycles(self, layout: Layout) -> int:
        return estimate_cycles(layout, self._options).total

    def _fits_flash(self, layout: Layout) -> bool:
        return self._flash_limit is None or self._flash(layout) <= self._flash_limit

    def _is_in_time(self, layout: Layout) -> bool:
        return self._options.cycle_limit is None or self._cycles(layout) <= self._options.cycle_limit


def _bisected(
    attempt: Callable[[float], Layout], suits: Callable[[Layout], bool], best: Layout, safe: float, wanted: float
) -> Layout:
    """Moves a setting from `safe`, which gave `best`, as far towards `wanted` as its layout still suits."""
    for _ in range(_HALVINGS):
        middle = (safe * wanted) ** 0.5
        with contextlib.suppress(DoesNotFitError):
            if suits(layout := attempt(middle)):
                best, safe = layout, middle
                continue
        wanted = middle
    return best
