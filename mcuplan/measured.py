"""Costs of plain C kernels, from their amount of work and the cycles that one unit of it was measured to take.

benchmarks/kernel_cycles.py measures each kernel alone, on synthetic layers, and writes the table.
"""

import functools
import tomllib
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

from mcuplan.chips.chip import Chip
from mcuplan.ir.candidate import Candidate, Cost
from mcuplan.targets import TARGETS
from mcuplan.timings import TIMINGS

MEASURED_CYCLES = Path(__file__).parent / "estimates" / "kernel_cycles.toml"
_TYPICAL = Chip(TARGETS["cortex-m4"])


@dataclass(frozen=True, kw_only=True)
class MeasuredCost(Cost):
    units: Mapping[str, float] = field(compare=False)
    """Of one row, by the units of the table."""
    read_bytes: float = 0
    """That one row reads."""

    def priced(self, chip: Chip) -> "MeasuredCost":
        core = next((name for name, timings in TIMINGS.items() if timings is chip.timings), None)
        cycles = sum(
            count * _table()[unit].get(core, _table()[unit]["cortex-m4"]) for unit, count in self.units.items()
        )
        return replace(self, per_row=cycles + chip.flash_waits(self.read_bytes))


def measured_cost(work: Mapping[str, float], code_bytes: int, *, rows: int = 1, flash_bytes: int = 0) -> MeasuredCost:
    """From the work of the whole layer. A layer with only one kernel need not know the chip: `on_chip` comes later."""
    each_row = {unit: count / max(1, rows) for unit, count in work.items()}
    return MeasuredCost(units=each_row, read_bytes=flash_bytes / max(1, rows), code_bytes=code_bytes).priced(_TYPICAL)


def on_chip(layer: Candidate, chip: Chip) -> Candidate:
    return replace(layer, cost=layer.cost.priced(chip)) if isinstance(layer.cost, MeasuredCost) else layer


@functools.cache
def _table() -> Mapping[str, Mapping[str | None, float]]:
    return tomllib.loads(MEASURED_CYCLES.read_text("utf-8"))
