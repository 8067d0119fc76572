"""What decides whether a run that yields is quick enough: its longest pieces, and the work around streamed rows."""

import math
from typing import NamedTuple

from mcuplan.chips.chip import SLICE_FILL
from mcuplan.options import Options
from mcuplan.plans import Layout, Plan
from mcuplan.schedule.slices import piece_cycles, slice_budget, slicings


def overruns(layout: Layout, options: Options) -> dict[str, int]:
    """The operators that cannot be cut finely enough, each with the slice that it needs. The longest comes first."""
    found: dict[str, int] = {}
    for layer, slicing in zip(layout.schedule.program.layers, slicings(layout.schedule, options), strict=True):
        if slicing.cycles > slice_budget(options) - slicing.once:
            name = str(layer.operator or "a copy")
            cycles = options.processor.step_cycles + slicing.once + slicing.cycles
            found[name] = max(found.get(name, 0), math.ceil(cycles / SLICE_FILL) + 1)
    if not found and slice_budget(options) < 0:
        found["a step that computes nothing"] = math.ceil(options.processor.step_cycles / SLICE_FILL) + 1
    return dict(sorted(found.items(), key=lambda pair: -pair[1]))


class RowWork(NamedTuple):
    """The estimated cycles that a run with a streamed input spends around its rows."""

    most_between_rows: int
    mean_between_rows: int
    after_last_row: int
    """With every branch taken, and every loop run once."""


def work_around_rows(plan: Plan) -> RowWork | None:
    """Where several signatures stream, each figure is the largest among them."""
    works = [_work_around_rows(plan, entry.layers, entry.stream.tensor.rows) for entry in plan.entries if entry.stream]
    return RowWork(*map(max, zip(*works, strict=True))) if works else None


def _work_around_rows(plan: Plan, layers: range, rows: int) -> RowWork:
    cuts, stretches, begun = slicings(plan.schedule, plan.options), [0.0], set[int]()
    for call in (call for step in plan.steps for call in step.calls if call.layer in layers):
        layer = plan.layers[call.layer]
        if plan.schedule.program.lowering.streamed_by(layer):
            stretches.append(0)
        bands = max(1, math.ceil(call.rows / cuts[call.layer].rows))
        stretches[-1] += bands * piece_cycles(layer, 0, layer.batch) + call.rows * layer.cost.per_row
        stretches[-1] += 0 if call.layer in begun else layer.cost.once
        begun.add(call.layer)
    *between, after = stretches
    return RowWork(round(max(between)), round(sum(between) / (rows - 1)), round(after))
