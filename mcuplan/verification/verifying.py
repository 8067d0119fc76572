"""Verifies one model on several targets, against the same samples and the same references."""

import functools
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from pathlib import Path

from mcuplan.errors import DoesNotFitError, UsageError
from mcuplan.formats.image import Image
from mcuplan.formats.samples import Samples
from mcuplan.options import Options
from mcuplan.plans import Plan
from mcuplan.toolchain import Toolchain, toolchain_for
from mcuplan.toolchain.compilers import CrossCompiler
from mcuplan.toolchain.runners import Qemu
from mcuplan.toolchain.tools import RunError
from mcuplan.verification.budgets import Budgets
from mcuplan.verification.case import Case
from mcuplan.verification.cycles import CycleCounter
from mcuplan.verification.figures import with_figures
from mcuplan.verification.front_end import converted_rows, plan_alone, reference_for
from mcuplan.verification.guest import Guest, build_folder
from mcuplan.verification.hops import fed_ports
from mcuplan.verification.image_guest import ImageGuest, image_toolchain
from mcuplan.verification.judging import Judge
from mcuplan.verification.known_answer import sources
from mcuplan.verification.references import Stored
from mcuplan.verification.remarks import remarks
from mcuplan.verification.result import Difference, TargetResult
from mcuplan.verification.settings import Settings


def verify_targets(
    targets: Sequence[Options],
    make_plan: Callable[[Options], Plan],
    settings: Settings,
    image: Image | None,
    progress: Callable[[str, str], None],
) -> tuple[TargetResult, ...]:
    if not targets:
        raise UsageError("there is no target to verify")
    budgets = Budgets(settings, targets)
    cflags = ["-g" if settings.keep else "-g1", *settings.cflags]
    toolchains = [toolchain_for(each.target, settings.cc, cflags, each, settings.runner) for each in targets]

    results, case = [], None
    for options, toolchain in zip(targets, toolchains, strict=True):
        report = functools.partial(progress, options.target)
        report("planning")
        try:
            plan = make_plan(options)
        except DoesNotFitError as error:
            results.append(TargetResult(target=options.target, failures=(str(error),)))
            continue
        case = case or Case.of(plan, settings)
        needs_rows = plan.front_end and not isinstance(case.references[0], Stored)
        with build_folder(settings.keep, options.target) as folder:
            result = (_verify_both_models if needs_rows else _verify_target)(
                plan, case, toolchain, settings, image, folder, report
            )
        results.append(replace(result, failures=(*result.failures, *budgets.exceeded_by(result))))
    return tuple(results)


def _verify_target(
    plan: Plan,
    case: Case,
    toolchain: Toolchain,
    settings: Settings,
    image: Image | None,
    folder: Path,
    progress: Callable[[str], None],
) -> TargetResult:
    counter, counter_notes = (None, []) if image else _cycle_counter(plan, toolchain, settings)
    samples = Samples.of(case.inputs)
    shipped = guest = Guest(plan, sources(plan), samples, toolchain, folder, settings.link, counter=counter)
    if image:
        shipped = ImageGuest(plan, {}, samples, image_toolchain(image, plan.options, settings), folder, image=image)
    judges = [Judge(plan, case.features or case.inputs, reference, settings.tolerance) for reference in case.references]
    result = TargetResult(target=plan.options.target, plan=plan, samples=guest.answers, ram_bytes=plan.ram_bytes)
    checked = difference = None
    try:
        if settings.checked:
            progress("running the checked build")
            checked = guest.run(checked=True, timeout=case.timeout)
            progress("comparing each operator")
            difference = _first(judge.check_operators(checked) for judge in judges)
        progress("running the image" if image else "running the plain build")
        plain = shipped.run(checked=False, timeout=case.timeout)
        difference = difference or _first(judge.check_plain(plain, checked) for judge in judges)
        if difference and not checked and any(j.rounds_differently or not j.check_accumulated(plain) for j in judges):
            # Rounding may explain the difference, but only a look at each operator can show that it does.
            return _verify_target(plan, case, toolchain, replace(settings, checked=True), image, folder, progress)
        result = replace(result, outputs=tuple(seen.values for seen in plain.outputs))
        result = with_figures(result, shipped, plain, checked)
    except RunError as error:
        result = replace(result, failures=(str(error),))
    judged = (note for judge in judges for note in (*judge.reference.notes, *judge.notes))
    return replace(
        result,
        references=tuple(reference.name for reference in case.references),
        difference=difference,
        failures=(*([str(difference)] if difference else []), *result.failures),
        notes=(*case.notes, *judged, *remarks(result, case, checked), *shipped.toolchain.notes, *counter_notes),
    )


def _verify_both_models(
    plan: Plan,
    case: Case,
    toolchain: Toolchain,
    settings: Settings,
    image: Image | None,
    folder: Path,
    progress: Callable[[str], None],
) -> TargetResult:
    """The front end alone, and then the joined code. `verification.front_end` says why."""
    alone, features, notes = plan_alone(plan), list(case.inputs), dict.fromkeys(case.notes)
    own = replace(settings, against=reference_for(alone), cycles=False, max_cycles=None)
    for position, (port, blocks) in enumerate(zip(fed_ports(plan), case.inputs, strict=True)):
        if not port.window:
            continue
        # The harness starts a shorter window later, so that all signatures answer together.
        own = replace(own, inputs=[blocks[plan.answers.first - port.window.answers.first :]])
        front = _verify_target(alone, Case.of(alone, own), toolchain, own, None, folder / "front_end", progress)
        if front.failures:
            failures = tuple(f"in the front end, {failure}" for failure in front.failures)
            return replace(front, plan=plan, ram_bytes=plan.ram_bytes, failures=failures)
        notes |= dict.fromkeys(f"in the front end, {note}" for note in front.notes if note not in toolchain.notes)
        features[position] = converted_rows(plan, port.window.tensor, front.outputs[0], len(blocks))
    joined = replace(case, features=features, notes=list(notes))
    return _verify_target(plan, joined, toolchain, settings, image, folder, progress)


def _first(differences: Iterable[Difference | None]) -> Difference | None:
    return next(filter(None, differences), None)


def _cycle_counter(plan: Plan, toolchain: Toolchain, settings: Settings) -> tuple[CycleCounter | None, list[str]]:
    compiler, runner = toolchain.compiler, toolchain.runner
    is_wanted = settings.cycles or settings.max_cycles is not None
    if not (isinstance(compiler, CrossCompiler) and isinstance(runner, Qemu) and is_wanted):
        return None, []
    try:
        return CycleCounter.of(plan.options, compiler, runner), []
    except RunError as error:
        return None, [f"{error}, so there are only instructions, and no estimate of cycles"]
