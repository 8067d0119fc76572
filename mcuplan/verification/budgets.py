"""Limits on the measured figures, which fail a target that exceeds them."""

from collections.abc import Iterator, Sequence

from mcuplan.errors import UsageError, naming
from mcuplan.files.units import parse_size
from mcuplan.options import Options
from mcuplan.targets import TARGETS
from mcuplan.verification.result import TargetResult
from mcuplan.verification.settings import Settings


def runs_on_slower_core(options: Options) -> bool:
    """Whether only a stand-in can run the code, and the chip has a faster core, whose cycles therefore stay unknown."""
    chip = options.processor
    architecture = chip.target.backend.architecture
    return bool(architecture and architecture.is_for_stand_in) and chip.core != chip.target.timings


def unheld_slices(options: Options) -> str | None:
    """Why the measured slices say nothing about --max-slice, if they do not."""
    if options.memory_manager == "simple":
        return "the slices include the harness's slow allocator"
    return "the slices ran on a slower core than the chip's" if runs_on_slower_core(options) else None


class Budgets:
    def __init__(self, settings: Settings, targets: Sequence[Options]) -> None:
        self.limits = {}
        levels = [flag for flag in settings.cflags if flag.startswith("-O")]
        self._level_advice = (
            f"; slices are planned for -O2, not {levels[-1]}" if levels[-1:] not in ([], ["-O2"]) else ""
        )
        for name in ("ram", "flash", "stack", "instructions", "cycles"):
            if (limit := getattr(settings, f"max_{name}")) is None:
                continue
            if name != "ram" and not any(TARGETS[each.target].board for each in targets):
                raise UsageError(f"--max-{name} needs a --target that runs under QEMU, since nothing else measures it")
            if name == "cycles" and any(map(runs_on_slower_core, targets)):
                raise UsageError("--max-cycles cannot be checked for this chip, since a slower core stands in for it")
            with naming(f"--max-{name}"):
                self.limits[name] = parse_size(limit)

    def exceeded_by(self, result: TargetResult) -> Iterator[str]:
        measured = {
            "ram": result.ram_bytes and result.ram_bytes + (result.static_ram_bytes or 0),
            "flash": result.flash_bytes,
            "stack": result.stack_bytes,
            "instructions": result.instructions,
            "cycles": result.measured_cycles or result.cycles,
        }
        cycles = "cycles" if result.measured_cycles else "estimated cycles"
        if result.plan and (longest := result.plan.options.slice_cycles) and not unheld_slices(result.plan.options):
            # Where no cycles were counted, the instructions show the fewest that the slice can take.
            figure = result.slice_cycles or result.slice_instructions or 0
            pipeline = result.plan.options.processor.pipeline
            width = 1 if result.slice_cycles or not pipeline else pipeline.issue_width
            unit = cycles if result.slice_cycles else "instructions"
            if figure > width * longest:
                limit_text = f"--max-slice allows {longest:,} cycles{self._level_advice}"
                yield f"the longest slice takes {figure:,} {unit}, and {limit_text}"
        for name, limit in self.limits.items():
            if measured[name] is None and result.flash_bytes is not None:  # It ran to its end, and not on the host.
                advice = "; --max-instructions can" if result.instructions else ""
                yield f"--max-{name} cannot be checked, since no {name} were counted{advice}"
            elif (figure := measured[name] or 0) > limit:
                unit = {"instructions": "instructions", "cycles": cycles}.get(name, "bytes")
                yield f"{figure:,} {unit} exceed --max-{name} {limit:,} by {figure - limit:,}"
