"""What a run does, step by step, for templates/model/run.c.j2 to spell out.

A run that can pause is the same code as one that cannot, with two additions. Calls that are too long for a slice are
cut into pieces by further loops, and the run can stop and resume before each call. The variables of its loops then
live in the caller's `memory`, so that they outlast a pause.
"""

from collections.abc import Collection, Sequence
from typing import NamedTuple

from mcuplan.codegen.calls import Count, Extent, Indices, Resolver, WrittenCall
from mcuplan.ir.candidate import Marker
from mcuplan.ir.program import EntryPoint
from mcuplan.plans import Plan, Region
from mcuplan.schedule.slices import slice_budget, slicings
from mcuplan.schedule.steps import Step

_LONGEST_SLICE = 2**30 - 1
"""The most cycles that a slice may have. The C adds two such numbers in an int32_t."""


class Stepping(NamedTuple):
    """A C loop whose variable goes from `first` up to `stop`, or down to 0 if `stride` is negative."""

    variable: str
    first: Count
    stop: Count
    stride: int


class RunLayer(NamedTuple):
    call: WrittenCall
    loops: Sequence[Stepping]
    """The loops around the call, the outermost first."""
    cycles: Count | None
    """What one call uses up of a slice. It is None without `--max-slice`."""
    takes_rows: bool
    """Whether it reads a streamed input, and so may have to wait for a row."""

    @property
    def can_pause(self) -> bool:
        return self.takes_rows or self.cycles is not None


class RunStep(NamedTuple):
    number: int
    layers: Sequence[RunLayer]
    """Only a chain has several."""
    flow: str | None
    """The value of the layer's Flow, if it opens or closes a block."""
    turns: Sequence[tuple[int, int]]
    """For each call of a chain, the layer's position in the chain and the number of rows."""


class EntryRun(NamedTuple):
    steps: Sequence[RunStep]
    regions: Sequence[Region]
    """The regions that its calls point into. Each needs a local variable."""


class Runs:
    """Describes the run of each entry point."""

    def __init__(self, plan: Plan, resolver: Resolver) -> None:
        self._plan, self._resolver = plan, resolver
        self._slicings = slicings(plan.schedule, plan.options) if plan.options.max_slice else None
        self.budget = max(1, int(min(slice_budget(plan.options), _LONGEST_SLICE)))
        self.at = "progress->" if plan.options.is_sliced else ""
        """What the variables of the loops are prefixed with."""
        self.chained_rows = [[plan.layers[i].rows for i in step.layers] for step in plan.steps if len(step.layers) > 1]
        self.by_entry = {entry: self._run(entry) for entry in plan.entries}

    def _run(self, entry: EntryPoint) -> EntryRun:
        steps = [self._step(n, step) for n, step in enumerate(self._plan.steps) if step.layers.start in entry.layers]
        return EntryRun(steps, self._resolver.take_used_regions())

    def _step(self, number: int, step: Step) -> RunStep:
        head, row = self._plan.layers[step.layers.start], f"{self.at}row"
        rows, loops, turns = Indices(0, head.rows), [], []
        if len(step.layers) > 1:
            rows = Indices(row, f"{self.at}rows")
            turns = [(call.layer - step.layers.start, call.rows) for call in step.calls]
        elif len(step.calls) > 1:
            # A layer whose output overlaps its input runs in bands, in the direction that spares what is unread.
            loop, rows = self._cut("row", rows, [head.rows], max(call.rows for call in step.calls))
            start = step.calls[0].first_row
            loops = [loop._replace(first=start, stride=-loop.stride) if start else loop]
        layers = [self._layer(step, index, rows, loops) for index in step.layers]
        return RunStep(number, layers, head.flow.value if isinstance(head, Marker) else None, turns)

    def _layer(self, step: Step, index: int, rows: Indices, outer: Sequence[Stepping]) -> RunLayer:
        layer, calls = self._plan.layers[index], [call for call in step.calls if call.layer == index]
        loops, images = list(outer), Indices(0, layer.batch)
        slicing = self._slicings[index] if self._slicings else None
        if slicing and slicing.images < layer.batch:
            loop, images = self._cut("image", images, [layer.batch], slicing.images)
            loops.append(loop)
        if slicing and any(slicing.rows < call.rows for call in calls):
            loop, rows = self._cut("piece", rows, {call.rows for call in calls}, slicing.rows)
            loops.append(loop)

        starts = [(rows.first, calls[0].first_row if calls else 0), (images.first, 0)]
        is_first = " && ".join(f"{variable} == {start}" for variable, start in starts if variable) or 1
        cycles: Count | None = None
        if slicing:
            # No call may count for more than a slice, or the run would never get past it.
            first, later = (max(1, round(min(slicing.cycles + once, self.budget))) for once in (slicing.once, 0))
            cycles = first if is_first == 1 or first == later else f"({is_first}) ? {first} : {later}"
        call = self._resolver.call(step, index, Extent(rows, images, is_first))
        return RunLayer(call, loops, cycles, bool(self._plan.schedule.program.lowering.streamed_by(layer)))

    def _cut(self, name: str, whole: Indices, lengths: Collection[int], most: int) -> tuple[Stepping, Indices]:
        """A loop over parts of `whole`, and the part of one round. `lengths` are those that `whole` can have."""
        variable, stop = f"{self.at}{name}", f"{whole.first} + {whole.count}" if whole.first else whole.count
        is_even = all(length % most == 0 for length in lengths)
        count = most if is_even else f"{self._plan.name.upper()}_LESSER({most}, {stop} - {variable})"
        return Stepping(variable, whole.first, stop, most), Indices(variable, count)
