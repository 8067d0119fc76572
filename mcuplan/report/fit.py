"""The figures of a plan that decide whether it suits a chip: RAM, flash and time, against the user's limits."""

from typing import Any
from weakref import WeakKeyDictionary

from mcuplan.estimates import CycleEstimate, FlashEstimate, estimate_flash, figures_of
from mcuplan.options import Options
from mcuplan.planning import ceilings
from mcuplan.plans import Plan

Report = dict[str, Any]
LIMITED = (
    ("RAM", "ram_bytes", "ram_limit_bytes"),
    ("flash", "flash_bytes_at_most", "flash_limit_bytes"),
    ("time", "estimated_cycles", "cycle_limit"),
)
"""Each thing that can be limited: its name, and the keys of its figure and of its limit in a report."""
_FLASH = WeakKeyDictionary[Plan, FlashEstimate]()


def flash_of(plan: Plan) -> FlashEstimate:
    """It is kept, since it takes about as long as generating the C."""
    if plan not in _FLASH:
        _FLASH[plan] = estimate_flash(plan, plan.options)
    return _FLASH[plan]


def main_figures(plan: Plan) -> Report:
    figures = figures_of(plan)
    return {
        "ram_bytes": figures.ram_bytes,
        "estimated_flash_bytes": figures.flash_bytes,
        "estimated_cycles": figures.cycles,
        "estimated_seconds": figures.seconds,
    }


def limits_of(plan: Plan, asked: Options) -> Report:
    """The limits that the plan is held against. Each is the lower of what the user asked for and what the chip has."""
    ram_ceiling = ceilings.ram_ceiling(plan, asked, flash_of(plan).stack)
    return {
        "clock_hz": asked.hertz,
        "flash_wait_states": asked.processor.flash.wait_states,
        "ram_limit_bytes": ceilings.lowest(asked.ram_limit, ram_ceiling),
        "flash_limit_bytes": ceilings.flash_limit(asked),
        "cycle_limit": asked.cycle_limit,
    }


def standing(plan: Plan, cycles: CycleEstimate | None, chip: Report) -> Report:
    """The plan's figures, and whether they keep the limits that `limits_of` gave."""
    flash, external = flash_of(plan), ceilings.external_bytes(plan.regions, plan.options)
    found = {
        "ram_bytes": plan.ram_bytes,
        "estimated_flash_bytes": flash.total,
        "external_flash_bytes": external,
        "flash_bytes_at_most": flash.at_most - external,
        "estimated_cycles": cycles.total if cycles else None,
        "estimated_seconds": cycles.total / chip["clock_hz"] if cycles and chip["clock_hz"] else None,
    }
    return found | {"fits": overshoot(found, chip) <= 1}


def overshoot(figures: Report, chip: Report) -> float:
    """The largest ratio of a figure to its limit."""
    limited = ((figures[key], chip[limit]) for _, key, limit in LIMITED if chip[limit] is not None)
    return max((float(needed / max(limit, 0.5)) for needed, limit in limited), default=0)
