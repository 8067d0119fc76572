"""The verbs that build and run the generated code. They stand apart, so that compiling imports none of this."""

import contextlib
import functools
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from numpy.typing import ArrayLike

from mcuplan.api import plan, plan_with
from mcuplan.formats import load
from mcuplan.ir.graph import Model
from mcuplan.options import Options
from mcuplan.verification.progress import sample_progress
from mcuplan.verification.result import Verification
from mcuplan.verification.running import Run, run_plan
from mcuplan.verification.settings import BuildSettings, Settings
from mcuplan.verification.stored import Arrays
from mcuplan.verification.verifying import verify_targets


def verify(
    model: Model | Path | str,
    *,
    target: str | Sequence[str] = "portable",
    progress: Callable[[str, str], None] = lambda target, activity: None,
    **options: Any,
) -> Verification:
    """Build and run the model on each target. The options are the command line's, with underscores.

    Wrong outputs, a crash or an exceeded budget raise nothing: the result is then false, and says why.
    """
    settings = Settings.take_from(options)
    names = [target] if isinstance(target, str) else dict.fromkeys(target)
    targets = [Options(target=name, **options) for name in names]
    loaded = model if isinstance(model, Model) else load(model)
    return Verification(loaded.path, verify_targets(targets, functools.partial(plan_with, loaded), settings, progress))


def run(
    model: Model | Path | str,
    samples: Arrays,
    *,
    labels: ArrayLike | Path | None = None,
    min_accuracy: float | None = None,
    progress: Callable[[int, int], None] | None = None,
    **options: Any,
) -> Run:
    """Run the generated C on the samples, natively or on a `target` under QEMU, and return its outputs.

    `progress` is told how many samples are done, and how many there are. By default a terminal shows a bar.
    """
    settings = BuildSettings.take_from(options)
    planned = plan(model, **options)
    with contextlib.nullcontext(progress) if progress else sample_progress(log=False) as report:
        return run_plan(planned, samples, labels, min_accuracy, settings, report)
