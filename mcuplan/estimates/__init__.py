"""How long a layout takes to run, and how much flash and stack it needs, worked out without a compiler."""

from typing import NamedTuple

from mcuplan.estimates.cycles import CycleEstimate, estimate_cycles, has_timing_model
from mcuplan.estimates.flash import FlashEstimate, estimate_flash
from mcuplan.plans import Plan

__all__ = [
    "CycleEstimate",
    "Figures",
    "FlashEstimate",
    "estimate_cycles",
    "estimate_flash",
    "figures_of",
    "has_timing_model",
]


class Figures(NamedTuple):
    """What decides whether a plan suits a chip."""

    cycles: int | None
    """The cycles of one run, or None for a target without a timing model."""
    seconds: float | None
    """The same as a time, which also needs a clock."""
    ram_bytes: int
    flash_bytes: int
    flash_at_most: int


def figures_of(plan: Plan) -> Figures:
    options, flash = plan.options, estimate_flash(plan, plan.options)
    cycles = estimate_cycles(plan, options).total if has_timing_model(options) else None
    seconds = cycles / options.hertz if cycles and options.hertz else None
    return Figures(cycles, seconds, plan.ram_bytes, flash.total, flash.at_most)
