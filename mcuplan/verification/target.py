"""Verifies one plan on its target."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from pathlib import Path

from mcuplan.formats.samples import Samples
from mcuplan.ir.graph import Operator
from mcuplan.memory.bounds import live_bytes
from mcuplan.planning.constants import data_of
from mcuplan.plans import Plan
from mcuplan.toolchain import Toolchain
from mcuplan.toolchain.compilers import CrossCompiler
from mcuplan.toolchain.runners import Qemu
from mcuplan.toolchain.tools import RunError
from mcuplan.verification.case import Case
from mcuplan.verification.cycles import CycleCounter
from mcuplan.verification.guest import Guest
from mcuplan.verification.judging import Judge
from mcuplan.verification.known_answer import sources
from mcuplan.verification.remarks import remarks
from mcuplan.verification.result import Difference, OperatorResult, TargetResult
from mcuplan.verification.settings import Settings
from mcuplan.verification.trace import Recording


def verify_target(
    plan: Plan,
    case: Case,
    toolchain: Toolchain,
    settings: Settings,
    folder: Path,
    progress: Callable[[str], None],
) -> TargetResult:
    counter, counter_notes = _cycle_counter(plan, toolchain, settings)
    guest = Guest(plan, sources(plan), Samples.of(case.inputs), toolchain, folder, settings.link, counter=counter)
    judges = [Judge(plan, case.inputs, reference, settings.tolerance) for reference in case.references]
    result = TargetResult(target=plan.options.target, plan=plan, samples=guest.answers, ram_bytes=plan.ram_bytes)
    checked = difference = None
    try:
        if settings.checked:
            progress("running the checked build")
            checked = guest.run(checked=True, timeout=case.timeout)
            progress("comparing each operator")
            difference = _first(judge.check_operators(checked) for judge in judges)
        progress("running the plain build")
        plain = guest.run(checked=False, timeout=case.timeout)
        difference = difference or _first(judge.check_plain(plain, checked) for judge in judges)
        if difference and not checked and any(j.rounds_differently or not j.check_accumulated(plain) for j in judges):
            # Rounding may explain the difference, but only a look at each operator can show that it does.
            return verify_target(plan, case, toolchain, replace(settings, checked=True), folder, progress)
        result = replace(result, outputs=tuple(seen.values for seen in plain.outputs))
        if toolchain.is_cross:
            flash, static = guest.measure()
            is_sliced = plan.options.slice_cycles is not None
            result = replace(
                result,
                static_ram_bytes=static,
                flash_bytes=flash,
                stack_bytes=plain.stack_bytes,
                instructions=plain.instructions,
                cycles=plain.cycles or None,
                slice_instructions=plain.slice_instructions if is_sliced else None,
                slice_cycles=(plain.slice_cycles or None) if is_sliced else None,
                layer_instructions=tuple(checked.layer_instructions if checked else ()),
            )
        result = replace(result, operators=tuple(_operators(plan, checked, result.stack_bytes)))
    except RunError as error:
        result = replace(result, failures=(str(error),))
    judged = (note for judge in judges for note in (*judge.reference.notes, *judge.notes))
    return replace(
        result,
        references=tuple(reference.name for reference in case.references),
        difference=difference,
        failures=(*([str(difference)] if difference else []), *result.failures),
        notes=(*case.notes, *judged, *remarks(result, case, checked), *toolchain.notes, *counter_notes),
    )


def _first(differences: Iterable[Difference | None]) -> Difference | None:
    return next(filter(None, differences), None)


def _cycle_counter(plan: Plan, toolchain: Toolchain, settings: Settings) -> tuple[CycleCounter | None, list[str]]:
    compiler, runner, is_wanted = (
        toolchain.compiler,
        toolchain.runner,
        settings.cycles or settings.max_cycles is not None,
    )
    if not (isinstance(compiler, CrossCompiler) and isinstance(runner, Qemu) and is_wanted):
        return None, []
    try:
        return CycleCounter.of(plan.options, compiler, runner), []
    except RunError as error:
        return None, [f"{error}, so there are only instructions, and no estimate of cycles"]


def _operators(plan: Plan, checked: Recording | None, stack_bytes: int | None) -> Iterator[OperatorResult]:
    """In the order in which they run. Those that became views or constants cost nothing, and are left out."""
    live = live_bytes(replace(plan.problem, buffers=[*plan.problem.buffers, *plan.borrowed]))
    steps = {index: position for position, step in enumerate(plan.steps) for index in step.layers}
    layers: dict[Operator | None, list[int]] = defaultdict(list)
    for index, layer in enumerate(plan.layers):
        layers[layer.operator].append(index)
    for operator, indices in layers.items():
        subgraph, position = (operator and operator.origin) or (None, None)
        stack = instructions = cycles = None
        if checked and stack_bytes is not None:
            # The hooks have frames of their own, which the plain build lacks.
            stack = min(stack_bytes, max(checked.layer_stack_bytes.get(index, 0) for index in indices))
            instructions = sum(checked.layer_instructions[index] for index in indices)
            cycles = sum(checked.layer_cycles[index] for index in indices) if any(checked.layer_cycles) else None
        yield OperatorResult(
            operator=operator.kind if operator else "inputs and outputs",
            index=position,
            subgraph=subgraph,
            ram_bytes=plan.state_bytes + max((live[steps[i]] for i in indices if steps[i] < len(live)), default=0),
            flash_bytes=sum(data.nbytes for index in indices for _, data in data_of(plan.layers[index])),
            stack_bytes=stack,
            instructions=instructions,
            cycles=cycles,
        )
