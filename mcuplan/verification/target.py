"""Verifies one plan on its target."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path

from mcuplan.errors import UsageError
from mcuplan.formats.samples import Samples
from mcuplan.ir.graph import Operator
from mcuplan.memory.bounds import live_bytes
from mcuplan.planning.constants import data_of
from mcuplan.plans import Plan
from mcuplan.toolchain import Toolchain
from mcuplan.toolchain.tools import RunError
from mcuplan.verification import toolchain as old
from mcuplan.verification.case import Case
from mcuplan.verification.cycles import CannotCountError, CycleCounter
from mcuplan.verification.guest import Guest
from mcuplan.verification.judging import Judge
from mcuplan.verification.known_answer import sources
from mcuplan.verification.result import OperatorResult, TargetResult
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
    judge = Judge(plan, case.inputs, case.reference, settings.tolerance)
    result = TargetResult(target=plan.options.target, plan=plan, samples=guest.samples.count, ram_bytes=plan.ram_bytes)
    checked = difference = None
    try:
        if settings.checked:
            progress("running the checked build")
            checked = guest.run(checked=True, timeout=case.timeout)
            progress("comparing each operator")
            difference = judge.check_operators(checked)
        progress("running the plain build")
        plain = guest.run(checked=False, timeout=case.timeout)
        difference = difference or (judge.check_plain(plain, checked) if checked else judge.check_outputs(plain))
        if difference and not checked and (judge.rounds_differently or not judge.check_accumulated(plain)):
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
    remarks = (*_accuracy(result, case), *_warnings(result, toolchain), *counter_notes)
    return replace(
        result,
        reference=case.reference.name,
        difference=difference,
        failures=(*([str(difference)] if difference else []), *result.failures),
        notes=(*case.notes, *case.reference.notes, *judge.notes, *remarks),
    )


def _cycle_counter(plan: Plan, toolchain: Toolchain, settings: Settings) -> tuple[CycleCounter | None, list[str]]:
    if not (toolchain.is_cross and (settings.cycles or settings.max_cycles is not None)):
        return None, []
    try:
        return CycleCounter.of(plan.options, old.toolchain_for(plan.options.target)), []  # type: ignore[arg-type]
    except CannotCountError as error:
        return None, [f"{error}, so there are only instructions, and no estimate of cycles"]


def _accuracy(result: TargetResult, case: Case) -> Iterator[str]:
    if case.labels and result.outputs:
        try:
            yield f"the labels give {case.labels.score(result.outputs)}; `mcuplan run` can require a least accuracy"
        except UsageError as error:
            yield f"the labels were not used: {error}"


def _warnings(result: TargetResult, toolchain: Toolchain) -> Iterator[str]:
    constant = [str(i) for i, values in enumerate(result.outputs) if len({sample.tobytes() for sample in values}) == 1]
    if result.samples > 1 and constant:
        which = "the outputs" if len(constant) == len(result.outputs) else f"output {', '.join(constant)}"
        yield f"{which} did not vary with the inputs, so a match there proves little: give real samples with --inputs"
    yield from toolchain.notes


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
