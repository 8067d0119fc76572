"""Verifies one model on several targets, against the same samples and the same reference."""

import functools
from collections.abc import Callable, Sequence
from dataclasses import replace

from mcuplan.errors import DoesNotFitError, UsageError
from mcuplan.options import Options
from mcuplan.plans import Plan
from mcuplan.toolchain import toolchain_for
from mcuplan.verification.budgets import Budgets
from mcuplan.verification.case import Case
from mcuplan.verification.guest import build_folder
from mcuplan.verification.result import TargetResult
from mcuplan.verification.settings import Settings
from mcuplan.verification.target import verify_target


def verify_targets(
    targets: Sequence[Options],
    make_plan: Callable[[Options], Plan],
    settings: Settings,
    progress: Callable[[str, str], None],
) -> tuple[TargetResult, ...]:
    if not targets:
        raise UsageError("there is no target to verify")
    budgets = Budgets(settings, targets)
    cflags = ["-g" if settings.keep else "-g1", *settings.cflags]
    toolchains = [toolchain_for(options.target, settings.cc, cflags, options) for options in targets]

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
        with build_folder(settings.keep, options.target) as folder:
            result = verify_target(plan, case, toolchain, settings, folder, report)
        results.append(replace(result, failures=(*result.failures, *budgets.exceeded_by(result))))
    return tuple(results)
