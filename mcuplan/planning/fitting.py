"""Finds the layout that keeps all the limits: of RAM, of flash, of time and of a time slice.

There are two things to turn: how much RAM the search may use, and the price in cycles of a byte of flash. Each starts
where `--optimize` puts it, and moves only as far as a limit or a slow memory demands.
"""

import contextlib
import functools
import itertools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

from mcuplan import limits
from mcuplan.chips.chip import Chip
from mcuplan.errors import DoesNotFitError, UsageError
from mcuplan.estimates import estimate_cycles, estimate_flash, has_timing_model
from mcuplan.estimates.stalls import stalls_of
from mcuplan.memory.problem import Pool
from mcuplan.memory.traffic import pool_waits
from mcuplan.options import Options
from mcuplan.planning import ceilings, shortages
from mcuplan.planning.constants import store_constants
from mcuplan.planning.flash import CHEAPEST_BYTE, DEAREST_BYTE, FlashTrades, Lower
from mcuplan.planning.search import RamGoal
from mcuplan.planning.shortages import ShortageError
from mcuplan.planning.slices import overruns
from mcuplan.plans import Layout
from mcuplan.schedule.boundary import Lowering

_HALVINGS = 8
_WORTH_HAVING = 0.99
"""A plan that departs from the default must take less than this share of the default's cycles."""


def layout_within_limits(lower: Lower, pools: Sequence[Pool], options: Options) -> Layout:
    try:
        return _fitted(lower, pools, options)
    except ShortageError as error:
        if error.resource != "slice":
            raise
        raise shortages.naming_least_slice(error, _least_slice(lower, pools, options, error.needed)) from None


def _least_slice(lower: Lower, pools: Sequence[Pool], options: Options, needed: int) -> int:
    """A longer slice cuts the layers anew, and those pieces may be too long in turn. So each guess is tried."""
    for _ in range(_HALVINGS):
        try:
            _fitted(lower, pools, replace(options, max_slice=needed))
        except DoesNotFitError as error:
            if isinstance(error, ShortageError) and error.resource == "slice":
                needed = error.needed
                continue
        break
    return needed


def _fitted(lower: Lower, pools: Sequence[Pool], options: Options) -> Layout:
    try:
        return _Fitting(lower, pools, options).best()
    except ShortageError as error:
        has_slow_ram = pools or (options.datasheet and options.datasheet.ram.wait_states)
        if error.resource != "slice" or not has_slow_ram:
            raise
        share = (options.slice_cycles or 0) / error.needed / 2

    def with_shorter_rows(chosen: Options, chip: Chip) -> Sequence[Lowering]:
        """Rows are cut before it is known how long they wait for RAM, so they may have come out too long."""
        return lower(chosen, replace(chip, longest_call=share * (chip.longest_call or 0)))

    return _Fitting(with_shorter_rows, pools, options).best()


class _Fitting:
    def __init__(self, lower: Lower, pools: Sequence[Pool], options: Options) -> None:
        if options.time_limit is not None and not has_timing_model(options):
            raise UsageError(f"--time-limit needs a --chip or a --target whose time is known, not {options.target}")
        self._trades, self._pools, self._options = FlashTrades(lower, pools, options), pools, options
        self._ram_limit, self._flash_limit = ceilings.lowest(options.ram_limit), ceilings.flash_limit(options)
        self._code = functools.cache(functools.partial(estimate_flash, options=options))
        self._time = functools.cache(functools.partial(estimate_cycles, options=options))

    def best(self) -> Layout:
        goal = RamGoal(self._ram_limit, is_frugal=self._options.optimize == "ram")
        layout = self._preferred(goal)
        if self._time(layout).waiting_for_ram and not goal.is_frugal:
            quickest = min([layout, *self._in_fast_ram(layout)], key=self._cycles)
            layout = quickest if self._cycles(quickest) < _WORTH_HAVING * self._cycles(layout) else layout
        layout = layout if self._is_in_time(layout) else self._in_time(layout)
        return self._in_slices(layout) if self._options.max_slice else layout

    def _in_slices(self, layout: Layout) -> Layout:
        """Only now is it known which layers wait for slow RAM, and so must be cut into shorter pieces."""
        layout = replace(layout, schedule=replace(layout.schedule, stalls=list(stalls_of(layout, self._options))))
        if needs := overruns(layout, self._options):
            raise shortages.of_slice(needs, self._options)
        return layout

    def _preferred(self, goal: RamGoal) -> Layout:
        if self._options.optimize == "size":
            return self._smallest_in_flash(goal)
        try:
            return self._within_flash(goal, spends=self._options.flash_limit is not None and not goal.is_frugal)
        except ShortageError as error:
            if not (goal.is_frugal and error.resource == "flash"):
                raise
        # The least RAM leaves no room to unpack weights in, so this looks for the least that does.
        least, fitting = self._trades.default(goal), self._smallest_in_flash(RamGoal(goal.limit))

        def within_ram(limit: float) -> Layout:
            return self._smallest_in_flash(RamGoal(int(limit)))

        leanest = _bisected(within_ram, self._fits_flash, fitting, fitting.ram_bytes, max(1, least.ram_bytes))
        return self._at_lowest_price(RamGoal(leanest.ram_bytes), leanest)

    def _in_fast_ram(self, slow: Layout) -> Iterator[Layout]:
        """The layouts that stream so as to fit the data cache or the faster pools, and the one with the least RAM."""
        pools, sheet = slow.problem.pools, self._options.datasheet
        waits = pool_waits(pools, self._options.processor, self._options.hertz)
        faster = sorted(pools, key=lambda pool: waits[pool.name])[:-1]
        rooms = [*itertools.accumulate(pool.size_hint_bytes or 0 for pool in faster)]
        rooms += [sheet.ram.data_cache_bytes] if sheet else []
        goals = [RamGoal(room) for room in rooms if 0 < room < slow.ram_bytes]
        for goal in *goals, *([RamGoal(self._ram_limit, is_frugal=True)] if faster else []):
            with contextlib.suppress(DoesNotFitError):
                yield self._preferred(goal)

    def _within_flash(self, goal: RamGoal, *, spends: bool) -> Layout:
        """The default plan if it fits, and otherwise the fastest that does. With `spends`, the fastest in any case."""
        default = self._under_ceiling(goal, self._trades.default)
        if not self._fits_flash(default):
            return self._at_lowest_price(goal, self._smallest_in_flash(goal))
        if not (spends and self._trades.can_buy_speed(goal)):
            return default
        fastest = self._at_price(goal, 0)
        fastest = fastest if self._has_room(fastest) else self._at_lowest_price(goal, default)
        return fastest if self._cycles(fastest) < _WORTH_HAVING * self._cycles(default) else default

    def _smallest_in_flash(self, goal: RamGoal) -> Layout:
        if self._fits_flash(layout := self._at_price(goal, DEAREST_BYTE)):
            return layout
        raise shortages.of_flash(self._flash(layout), self._options)

    def _at_lowest_price(self, goal: RamGoal, fitting: Layout) -> Layout:
        at_price = functools.partial(self._at_price, goal)
        return _bisected(at_price, self._has_room, fitting, DEAREST_BYTE, CHEAPEST_BYTE)

    def _at_price(self, goal: RamGoal, cycles_per_byte: float) -> Layout:
        return self._under_ceiling(goal, lambda goal: self._trades.at_price(goal, cycles_per_byte))

    def _under_ceiling(self, goal: RamGoal, lay_out: Callable[[RamGoal], Layout]) -> Layout:
        """The chip's RAM becomes a limit only once a layout exceeds it. The stack may differ in the next layout."""
        layout = lay_out(goal)
        while self._options.datasheet:
            stack = self._code(layout).stack
            room = ceilings.ram_ceiling(layout, self._options, stack)
            if room is None or layout.ram_bytes <= room:
                break
            try:
                layout = lay_out(goal._replace(limit=room))
            except ShortageError as error:
                raise shortages.of_chip_ram(error.needed, stack, self._options) from None
        return layout

    def _in_time(self, slow: Layout) -> Layout:
        """Spends as little more than the `slow` layout as it takes: RAM, and flash too if RAM is not enough."""
        roomy = RamGoal(limits.ARENA_BYTES if self._ram_limit is None else self._ram_limit)
        has_budget = self._options.flash_limit is not None
        fastest = self._within_flash(roomy, spends=has_budget)
        if needs_flash := not (has_budget or self._is_in_time(fastest)):
            fastest = self._within_flash(roomy, spends=True)
        if not self._is_in_time(fastest):
            raise shortages.of_time(min(map(self._cycles, (fastest, slow))), self._options)

        def suits(layout: Layout) -> bool:
            return self._is_in_time(layout) and self._has_room(layout)

        def within_ram(limit: float) -> Layout:
            return self._within_flash(RamGoal(int(limit)), spends=has_budget)

        if needs_flash or self._options.optimize == "size":
            at_price = functools.partial(self._at_price, RamGoal(max(slow.ram_bytes, fastest.ram_bytes)))
            return _bisected(at_price, suits, fastest, CHEAPEST_BYTE, DEAREST_BYTE)
        if fastest.ram_bytes <= slow.ram_bytes:
            return fastest
        return _bisected(within_ram, suits, fastest, fastest.ram_bytes, max(1, slow.ram_bytes))

    def _flash(self, layout: Layout) -> int:
        """The most that it takes of the program's own flash."""
        if not any(ceilings.is_external(pool, self._options) for pool in self._pools):
            return self._code(layout).at_most
        _, regions, _ = store_constants(layout.schedule.program.layers, self._pools, self._options)
        return self._code(layout).at_most - ceilings.external_bytes(regions, self._options)

    def _cycles(self, layout: Layout) -> int:
        return self._time(layout).total

    def _fits_flash(self, layout: Layout) -> bool:
        return self._flash_limit is None or self._flash(layout) <= self._flash_limit

    def _has_room(self, layout: Layout) -> bool:
        """Whether it keeps the limit on flash, and the sizes of the constant pools too."""
        with contextlib.suppress(DoesNotFitError):
            if self._pools:
                store_constants(layout.schedule.program.layers, self._pools, self._options)
            return self._fits_flash(layout)
        return False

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
