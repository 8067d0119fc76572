"""What a run does, step by step, for templates/model/run.c.j2 to spell out."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from mcuplan.codegen.calls import Call, Count, Extent, Resolver, Span
from mcuplan.ir.candidate import Flow
from mcuplan.plans import Plan, Region
from mcuplan.schedule.steps import Step


class Bands(NamedTuple):
    """A loop that computes a layer in bands of `rows` rows. It runs backwards unless `start` is row 0."""

    start: int
    rows: int
    total_rows: int


class Turn(NamedTuple):
    """One call of a streamed chain. `layer` counts from the start of the chain."""

    layer: int
    rows: int


@dataclass(frozen=True)
class RunStep:
    index: int
    calls: Sequence[Call]
    """One for each layer. Only a streamed chain has several."""
    flow: str | None = None
    """The value of the layer's Flow, if it opens or closes a block."""
    bands: Bands | None = None
    turns: Sequence[Turn] = ()


class Run(NamedTuple):
    steps: Sequence[RunStep]
    regions: Sequence[Region]
    """The regions that its calls point into. Each needs a local variable."""


def describe_run(plan: Plan, layers: range, resolver: Resolver) -> Run:
    steps = [_step(plan, index, step, resolver) for index, step in enumerate(plan.steps) if step.layers.start in layers]
    return Run(steps, resolver.take_used_regions())


def _step(plan: Plan, index: int, step: Step, resolver: Resolver) -> RunStep:
    def calls(rows: Span, is_first: Count) -> list[Call]:
        return [resolver.call(step, i, Extent(rows, Span(0, plan.layers[i].batch), is_first)) for i in step.layers]

    layer = plan.layers[step.layers.start]
    if len(step.layers) > 1:
        turns = [Turn(call.layer - step.layers.start, call.rows) for call in step.calls]
        return RunStep(index, calls(Span("row", "rows"), "row == 0"), turns=turns)
    if len(step.calls) > 1:
        bands = Bands(step.calls[0].first_row, max(call.rows for call in step.calls), layer.rows)
        rows = Span("row", "rows" if layer.rows % bands.rows else bands.rows)
        return RunStep(index, calls(rows, f"row == {bands.start}"), bands=bands)
    flow = layer.kernel.value if isinstance(layer.kernel, Flow) else None
    return RunStep(index, calls(Span(0, layer.rows), 1), flow)
