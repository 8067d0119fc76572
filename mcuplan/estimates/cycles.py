"""The cycles of one inference, from the costs that the kernels state."""

import operator
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from mcuplan.chips.chip import SLICED_CALL_CYCLES
from mcuplan.estimates.loops import rounds_of
from mcuplan.estimates.stalls import stalls_of
from mcuplan.estimates.zeros import shares_of_cost
from mcuplan.ir.candidate import Flow, Marker
from mcuplan.ir.program import Delimiter, KernelCall, Layer
from mcuplan.options import Options
from mcuplan.plans import Layout
from mcuplan.schedule.choice import CALL_CYCLES
from mcuplan.schedule.slices import slicings

_RUN_CYCLES = 30
"""What a run spends on checking the caller's memory, and on entering and leaving its function."""
_PLAIN_CALL_CYCLES = 10
"""What the arguments of a call take, outside a chain."""
_CALL_BYTES = 32
_BRANCH_CYCLES = 3


class CycleEstimate(NamedTuple):
    total: int
    """The cycles of the slowest signature."""
    by_layer: Sequence[int]
    """Each layer counts in all rounds of its loops. A loop whose length depends on the data counts as one round."""
    waiting_for_ram: int = 0
    """The part of all the layers' cycles that is lost to slow RAM."""


def has_timing_model(options: Options) -> bool:
    """Only `portable` has none. Its estimates can rank plans, but must not be shown."""
    return options.processor.pipeline is not None


def estimate_cycles(layout: Layout, options: Options) -> CycleEstimate:
    layers = layout.schedule.program.layers
    rounds, stalls = list(_rounds(layers)), list(stalls_of(layout, options))
    once = map(operator.add, _cycles_of_one_round(layout, options), stalls)
    by_layer = [round(times * cycles) for times, cycles in zip(rounds, once, strict=True)]
    return CycleEstimate(longest_run(layers, by_layer), by_layer, round(sum(map(operator.mul, rounds, stalls))))


def longest_run(layers: Sequence[Layer], by_layer: Sequence[int]) -> int:
    """Branches and signatures are alternatives, so only the slowest of each set counts."""
    blocks = [[0]]  # For each open block, the cycles of its alternatives so far.
    for layer, spent in zip(layers, by_layer, strict=True):
        if _flow(layer) is Flow.IF:
            blocks.append([0])
        elif _flow(layer) is Flow.ELSE or (isinstance(layer, Delimiter) and layer.is_start):
            blocks[-1].append(0)
        elif _flow(layer) is Flow.END_IF:
            spent += max(blocks.pop())
        blocks[-1][-1] += spent
    return _RUN_CYCLES + max(blocks[0])


def _cycles_of_one_round(layout: Layout, options: Options) -> Iterator[float]:
    chip, schedule = options.processor, layout.schedule
    shares, cuts = list(shares_of_cost(schedule.program, chip)), slicings(schedule, options)
    for step in schedule.steps:
        unsliced_call = CALL_CYCLES if len(step.layers) > 1 else _PLAIN_CALL_CYCLES
        each_call = SLICED_CALL_CYCLES if options.max_slice else unsliced_call
        for index in step.layers:
            layer, cut = schedule.program.layers[index], cuts[index]
            work = shares[index] * layer.cost.cycles(layer.rows, cut.bands)
            calling = cut.pieces * each_call + chip.code_waits(_CALL_BYTES)
            yield work + calling if isinstance(layer, KernelCall) else _BRANCH_CYCLES


def _rounds(layers: Sequence[Layer]) -> Iterator[int]:
    """How often each layer runs. A loop's condition runs once more than its body."""
    stack = [1]
    for layer in layers:
        if _flow(layer) in (Flow.LOOP, Flow.BREAK_UNLESS):
            assert layer.operator
            known = rounds_of(layer.operator)
            rounds = 1 if known is None else known
            if _flow(layer) is Flow.LOOP:
                stack.append(stack[-1] * (rounds + 1))
            else:
                stack[-1] = stack[-2] * rounds
        yield stack[-1]
        if _flow(layer) is Flow.END_LOOP:
            stack.pop()


def _flow(layer: Layer) -> Flow | None:
    return layer.flow if isinstance(layer, Marker) else None
