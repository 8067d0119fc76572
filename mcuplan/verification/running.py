"""Runs the generated C on the user's samples, with no reference."""

import tempfile
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from mcuplan.errors import Error, UsageError, naming
from mcuplan.ir.graph import Array
from mcuplan.plans import Plan
from mcuplan.verification.accuracy import Labels, Score
from mcuplan.verification.guest import Guest, default_timeout
from mcuplan.verification.known_answer import sources
from mcuplan.verification.settings import BuildSettings
from mcuplan.verification.stored import LABELS, Arrays, StoredArrays, load_arrays
from mcuplan.verification.toolchain import toolchain_for
from mcuplan.verification.tools import RunError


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
    samples: Arrays,
    labels: ArrayLike | Path | None,
    min_accuracy: float | None,
    settings: BuildSettings,
    progress: Callable[[int, int], None] | None,
) -> Run:
    if min_accuracy is not None and not 0 <= min_accuracy <= 1:
        raise UsageError(f"the least accuracy is a fraction from 0 to 1, such as 0.9, not {min_accuracy:g}")
    notes: list[str] = []
    stored = StoredArrays(samples, "input")
    inputs = stored.pick(plan, "input", notes)
    count = len(inputs[0]) if inputs else 1
    label_values = stored.arrays.get(LABELS) if labels is None else _load_labels(labels)
    if label_values is None and min_accuracy is not None:
        raise UsageError(f"--min-accuracy needs labels: give --labels, or add an array named {LABELS} to the inputs")
    if label_values is None and stored.unused:
        notes.append(f"{', '.join(map(repr, stored.unused))} went unused: an array of classes must be named {LABELS}")
    expected = None if label_values is None else Labels(plan, label_values, count, notes)

    # The sanitizers would make a native run several times slower.
    unsanitized: Sequence[str] = ["-fno-sanitize=all", "-USANITIZED"] if plan.options.target == "portable" else []
    toolchain = toolchain_for(plan.options.target, settings.cc, [*unsanitized, *settings.cflags], plan.options)
    with tempfile.TemporaryDirectory(prefix="mcuplan-") as temporary:
        folder = Path(settings.keep or temporary, plan.options.target)
        guest = Guest(plan, sources(plan), inputs, toolchain, folder, [Path(path) for path in settings.link])
        try:
            timeout = settings.timeout or default_timeout(plan, count)
            recording = guest.run(checked=False, timeout=timeout, progress=progress)
        except RunError as error:
            raise RunFailedError(f"{plan.model.path}: {error}") from None
    outputs = tuple(seen.values for seen in recording.outputs)
    return Run(outputs, tuple(notes), expected.score(outputs) if expected else None, min_accuracy)


def _load_labels(source: ArrayLike | Path) -> Array:
    if not isinstance(source, Path | str):
        return np.asarray(source)
    with naming(source):
        arrays = load_arrays(source)
        if LABELS not in arrays and len(arrays) != 1:
            raise UsageError(f"expected one array, or one named {LABELS}; found {list(arrays)}")
    return arrays[LABELS] if LABELS in arrays else next(iter(arrays.values()))
