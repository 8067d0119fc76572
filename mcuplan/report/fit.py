"""The figures of a plan that decide whether it suits a chip: RAM, flash and time, against the user's limits."""

from typing import Any
from weakref import WeakKeyDictionary

from mcuplan.estimates import CycleEstimate, FlashEstimate, estimate_flash
from mcuplan.options import Options
from mcuplan.plans import Plan
from mcuplan.units import parse_clock, parse_size

Report = dict[str, Any]
_FLASH = WeakKeyDictionary[Plan, FlashEstimate]()


def flash_of(plan: Plan) -> FlashEstimate:
    """It is kept, since it takes about as long as generating the C."""
    if plan not in _FLASH:
        _FLASH[plan] = estimate_flash(plan, plan.options)
    return _FLASH[plan]


def chip_facts(options: Options) -> Report:
    return {
        "clock_hz": None if options.clock is None else parse_clock(options.clock),
        "flash_wait_states": options.flash_wait_states,
        "ram_limit_bytes": None if options.ram_limit is None else parse_size(options.ram_limit),
        "flash_limit_bytes": None if options.flash_limit is None else parse_size(options.flash_limit),
    }


def figures(ram_bytes: int, flash: FlashEstimate, cycles: CycleEstimate | None, chip: Report) -> Report:
    needs = {"ram_limit_bytes": ram_bytes, "flash_limit_bytes": flash.at_most}
    return {
        "ram_bytes": ram_bytes,
        "estimated_flash_bytes": flash.total,
        "flash_bytes_at_most": flash.at_most,
        "estimated_cycles": cycles.total if cycles else None,
        "estimated_seconds": cycles.total / chip["clock_hz"] if cycles and chip["clock_hz"] else None,
        "fits": all(chip[limit] is None or needed <= chip[limit] for limit, needed in needs.items()),
    }
