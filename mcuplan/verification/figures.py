"""Turns what the programs recorded into the figures of a target, and of each of its operators."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace

from mcuplan.estimates.cycles import estimate_cycles
from mcuplan.ir.graph import Operator
from mcuplan.memory.bounds import live_bytes
from mcuplan.planning.constants import data_of
from mcuplan.plans import Plan
from mcuplan.verification.guest import Guest
from mcuplan.verification.result import OperatorResult, TargetResult
from mcuplan.verification.trace import Recording


def with_figures(result: TargetResult, guest: Guest, plain: Recording, checked: Recording | None) -> TargetResult:
    """`guest` is the one that recorded `plain`."""
    plan, counts = guest.plan, guest.toolchain.runner.counts
    by_layer: dict[str, Sequence[int]] = {}
    if guest.toolchain.is_cross:
        ram, static, flash = guest.measure()
        result = replace(
            result, ram_bytes=ram, static_ram_bytes=static, flash_bytes=flash, stack_bytes=plain.stack_bytes
        )
    if counts == "instructions":
        result = replace(result, instructions=plain.counted, cycles=plain.cycles or None)
        by_layer = {"instructions": checked.layer_counts, "cycles": checked.layer_cycles} if checked else {}
        result = replace(result, layer_instructions=tuple(by_layer.get("instructions", ())))
    elif counts == "cycles":
        estimate = estimate_cycles(plan, plan.options)
        result = replace(result, measured_cycles=plain.counted, cycles=estimate.total)
        by_layer = {"measured_cycles": checked.layer_counts if checked else (), "cycles": estimate.by_layer}
    if plan.options.slice_cycles and counts == "instructions":
        result = replace(result, slice_instructions=plain.slice_counted, slice_cycles=plain.slice_cycles or None)
    elif plan.options.slice_cycles and counts == "cycles":
        result = replace(result, slice_cycles=plain.slice_counted)
    return replace(result, operators=tuple(_operators(plan, by_layer, checked, result.stack_bytes)))


def _operators(
    plan: Plan, by_layer: dict[str, Sequence[int]], checked: Recording | None, stack_bytes: int | None
) -> Iterator[OperatorResult]:
    """Each operator's figures, in the order of the run. Those that became views or constants are left out."""
    live = live_bytes(replace(plan.problem, buffers=[*plan.problem.buffers, *plan.borrowed]))
    steps = {index: position for position, step in enumerate(plan.steps) for index in step.layers}
    counted = {name: counts for name, counts in by_layer.items() if any(counts)}
    layers: dict[Operator | None, list[int]] = defaultdict(list)
    for index, layer in enumerate(plan.layers):
        layers[layer.operator].append(index)
    for operator, indices in layers.items():
        subgraph, position = (operator and operator.origin) or (None, None)
        stack = None
        if checked and stack_bytes is not None:
            # The hooks have frames of their own, which the plain build lacks.
            stack = min(stack_bytes, max(checked.layer_stack_bytes.get(index, 0) for index in indices))
        yield OperatorResult(
            operator=operator.kind if operator else "inputs and outputs",
            index=position,
            subgraph=subgraph,
            ram_bytes=plan.state_bytes + max((live[steps[i]] for i in indices if steps[i] < len(live)), default=0),
            flash_bytes=sum(data.nbytes for index in indices for _, data in data_of(plan.layers[index])),
            stack_bytes=stack,
            **{name: sum(counts[index] for index in indices) for name, counts in counted.items()},
        )
