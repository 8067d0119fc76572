"""What a candidate costs in cycles and in bytes of code."""

from dataclasses import dataclass, field, replace

from mcuplan.chips.chip import Chip
from mcuplan.chips.prices import Work


@dataclass(frozen=True, kw_only=True)
class Cost:
    """Estimates for one layer. Cycles include the flash's wait states, and all images of a batch.

    A kernel knows the chip, and gives cycles. An operator with C of its own gives only `work`, which lowering prices.
    """

    once: float = 0
    """The cycles that only the first call spends."""
    per_call: float = 0
    per_row: float = 0
    code_bytes: int = 0
    """The size of the kernel and of all that it calls. Layers with an equal `Code` share these bytes."""
    work: Work = field(default_factory=dict, compare=False)
    """The whole layer's work that is not in the cycles yet."""
    flash_bytes: int = 0
    """The constants that this work reads."""

    def on(self, chip: Chip, rows: int = 1) -> "Cost":
        """The same cost with its work turned into cycles, and spread over the layer's rows."""
        cycles = chip.prices.of(**self.work)
        cycles += chip.refetch_waits(self.code_bytes, cycles) + chip.flash_waits(self.flash_bytes)
        per_call = self.per_call + (chip.code_waits(self.code_bytes) if self.work else 0)
        return replace(self, per_call=per_call, per_row=self.per_row + cycles / max(1, rows), work={}, flash_bytes=0)

    def cycles(self, rows: int, calls: int = 1) -> float:
        """For so many rows in all, cut into so many calls."""
        assert not self.work, "the work has not been priced"
        return self.once + calls * self.per_call + rows * self.per_row
