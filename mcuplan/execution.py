"""The verbs that build and run the generated code. They stand apart, so that compiling imports none of this."""

import contextlib
import functools
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, Unpack

from numpy.typing import ArrayLike

from mcuplan.api import plan, plan_with
from mcuplan.files import one_command
from mcuplan.formats import load
from mcuplan.formats.samples import Arrays
from mcuplan.ir.graph import Model
from mcuplan.options import Options
from mcuplan.verification.image_guest import image_of
from mcuplan.verification.progress import sample_progress
from mcuplan.verification.result import Verification
from mcuplan.verification.running import Run, State, run_plan
from mcuplan.verification.settings import BuildSettings, RunKeywords, Settings, VerifyKeywords
from mcuplan.verification.verifying import verify_targets


@one_command()
def verify(
    model: Model | Path | str,
    *,
    target: str | Sequence[str] = "",
    progress: Callable[[str, str], None] = lambda target, activity: None,
    **options: Unpack[VerifyKeywords],
) -> Verification:
    """Build and run the model on each target. The options are the command line's, with underscores.

    Wrong outputs, a crash or an exceeded budget raise nothing: the result is then false, and says why.
    """
    keywords: dict[str, Any] = dict(options)
    settings = Settings.take_from(keywords)
    loaded = load(model)
    image = None if settings.image is None else image_of(loaded, Path(settings.image), settings)
    names = [target] if isinstance(target, str) else dict.fromkeys(target)
    targets = [Options(target=name or (image.target if image else ""), **keywords) for name in names]
    results = verify_targets(targets, functools.partial(plan_with, loaded), settings, image, progress)
    return Verification(loaded.path, results)


@one_command()
def run(
    model: Model | Path | str,
    samples: Arrays,
    *,
    labels: ArrayLike | Path | None = None,
    min_accuracy: float | None = None,
    state: State | None = None,
    progress: Callable[[int, int], None] | None = None,
    **options: Unpack[RunKeywords],
) -> Run:
    """Run the generated C on the samples, on the host, under QEMU or on a board, and return its outputs.

    `state` says whether each sample starts "fresh", or with the state "carried" over from the one before.
    `progress` is told how many samples are done, and how many there are. By default a terminal shows a bar.
    """
    keywords: dict[str, Any] = dict(options)
    settings = BuildSettings.take_from(keywords)
    planned = plan(model, **keywords)
    with contextlib.nullcontext(progress) if progress else sample_progress(log=False) as report:
        return run_plan(planned, samples, labels, min_accuracy, state, settings, report)
