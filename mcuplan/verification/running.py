"""Runs the generated C on the user's samples, with no reference."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, get_args

from numpy.typing import ArrayLike

from mcuplan.errors import Error, UsageError
from mcuplan.formats.samples import LABELS, Arrays, SampleFile, Samples, read_labels
from mcuplan.ir.graph import Array
from mcuplan.ir.program import Cadence
from mcuplan.plans import Plan
from mcuplan.toolchain import toolchain_for
from mcuplan.toolchain.tools import RunError
from mcuplan.verification.accuracy import Labels, Score, takes_whole_sequences
from mcuplan.verification.guest import Guest, build_folder, default_timeout
from mcuplan.verification.hops import answers_by_stream
from mcuplan.verification.known_answer import sources
from mcuplan.verification.ranges import wrong_scale
from mcuplan.verification.samples import intake_of, pick
from mcuplan.verification.settings import BuildSettings

State = Literal["fresh", "carried"]
Progress = Callable[[int, int], None]


class RunFailedError(Error):
    """The generated code did not build, returned an error, crashed or hung."""

    exit_status = 1


@dataclass(frozen=True)
class Run:
    """It can be indexed and unpacked like its `outputs`."""

    outputs: tuple[Array, ...] = field(repr=False)
    """One array for each output of the model, with a first axis of samples."""
    notes: tuple[str, ...]
    score: Score | None
    min_accuracy: float | None

    @property
    def accuracy(self) -> float | None:
        return self.score.accuracy if self.score else None

    @property
    def confusion(self) -> Array | None:
        return self.score.confusion if self.score else None

    @property
    def passed(self) -> bool:
        return (self.accuracy or 0) >= (self.min_accuracy or 0)

    def __bool__(self) -> bool:
        """So that `assert mcuplan.run(..., min_accuracy=0.9)` can fail."""
        return self.passed

    def __getitem__(self, position: int) -> Array:
        return self.outputs[position]

    def __iter__(self) -> Iterator[Array]:
        return iter(self.outputs)

    def __len__(self) -> int:
        return len(self.outputs)


def run_plan(
    plan: Plan,
    source: Arrays,
    labels: ArrayLike | Path | None,
    min_accuracy: float | None,
    state: State | None,
    settings: BuildSettings,
    progress: Progress | None,
) -> Run:
    if min_accuracy is not None and not 0 <= min_accuracy <= 1:
        raise UsageError(f"the least accuracy is a fraction from 0 to 1, such as 0.9, not {min_accuracy:g}")
    file = SampleFile(source, intake_of(plan))
    samples = pick(file, plan, "input")
    notes = list(samples.notes)
    expected = _labels(plan, file, labels, sum(answers_by_stream(plan, samples)), notes)
    if expected is None and min_accuracy is not None:
        advice = f"give --labels, or add an array named {LABELS} to the inputs"
        raise UsageError(f"--min-accuracy needs labels: {'; '.join([*notes[len(samples.notes) :], advice])}")
    for binding in file.bindings:
        if problem := wrong_scale(plan.graph, binding, is_labelled=expected is not None):
            raise UsageError(problem)
    is_fresh = _starts_fresh(plan, state or ("carried" if samples.streams else None), expected is not None, notes)
    outputs = execute(plan, samples, is_fresh, settings, progress)
    return Run(outputs, tuple(notes), expected.score(outputs) if expected else None, min_accuracy)


def execute(
    plan: Plan,
    samples: Samples,
    is_fresh: bool = False,
    settings: BuildSettings | None = None,
    progress: Progress | None = None,
) -> tuple[Array, ...]:
    """One array for each output, with a first axis of samples. With `is_fresh`, each sample starts from `init`."""
    settings, target = settings or BuildSettings(), plan.options.target
    # The sanitizers would make a run on the host several times slower.
    toolchain = toolchain_for(
        target, settings.cc, ["-fno-sanitize=all", *settings.cflags], plan.options, settings.runner
    )
    with build_folder(settings.keep, target) as folder:
        guest = Guest(plan, sources(plan), samples, toolchain, folder, settings.link, is_fresh=is_fresh)
        try:
            timeout = settings.timeout or default_timeout(plan, samples.count)
            recording = guest.run(checked=False, timeout=timeout, progress=progress)
        except RunError as error:
            raise RunFailedError(f"{plan.model.path}: {error}") from None
    return tuple(seen.values for seen in recording.outputs)


def _labels(
    plan: Plan, file: SampleFile, given: ArrayLike | Path | None, count: int, notes: list[str]
) -> Labels | None:
    if given is not None:
        return Labels(plan, read_labels(given), count, notes)
    if file.labels is None:
        if file.unused:
            notes.append(f"{', '.join(map(repr, file.unused))} went unused: an array of classes must be named {LABELS}")
        return None
    try:
        return Labels(plan, file.labels, count, notes)
    except UsageError as error:
        if file.has_named_labels:
            raise
        notes.append(
            f"the labels that came with the inputs went unused, since they are no classes of this model: {error}"
        )
        return None


def _starts_fresh(plan: Plan, state: State | None, is_labelled: bool, notes: list[str]) -> bool:
    if state not in (None, *get_args(State)):
        raise UsageError(f"state cannot be {state!r}; choose from {', '.join(get_args(State))}")
    waits = plan.answers != Cadence()
    if waits and state == "fresh":
        raise UsageError("with --state fresh, the window would never fill")
    if state or waits or not (plan.state_bytes and is_labelled):
        return state == "fresh"
    if not takes_whole_sequences(plan):
        raise UsageError(
            "this model keeps state from run to run, so its accuracy depends on what the samples are. Give "
            "--state fresh if each stands alone, or --state carried if they are the steps of one stream"
        )
    notes.append("each sample is a whole sequence, so each started from a fresh state; --state carried keeps it")
    return True
