"""What every target is held to: the samples, and the references for them."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from mcuplan.errors import UsageError
from mcuplan.formats.samples import Arrays, SampleFile, Samples
from mcuplan.ir.graph import Array
from mcuplan.plans import Plan
from mcuplan.verification.accuracy import Labels
from mcuplan.verification.guest import default_timeout
from mcuplan.verification.hops import answers_to, random_inputs
from mcuplan.verification.ranges import wrong_scale
from mcuplan.verification.references import RUNTIMES, Stored, runtimes_for
from mcuplan.verification.runtime import Runtime
from mcuplan.verification.samples import SAMPLES, fed_inputs, intake_of, pick
from mcuplan.verification.settings import Settings
from mcuplan.verification.trace import require_room


@dataclass(frozen=True)
class Case:
    inputs: list[Array]
    references: Sequence[Runtime | Stored]
    labels: Labels | None
    timeout: float
    notes: list[str]
    features: list[Array] | None = None
    """Behind a front end, what the main model gets in each run on one target, in the place of `inputs`."""

    @classmethod
    def of(cls, plan: Plan, settings: Settings) -> Self:
        against, source, outputs = settings.against, settings.inputs, None
        if against is not None and not (isinstance(against, str) and against in RUNTIMES):
            outputs, holds_more = _stored_outputs(plan, against)
            if source is None and fed_inputs(plan) and not holds_more:
                raise UsageError(
                    "stored outputs need their inputs: give --inputs, or put input_0 and so on in the file"
                )
            source = against if source is None else source

        file = None if source is None else SampleFile(source, intake_of(plan))
        given = file and pick(file, plan, "input")
        # State takes a while to fill.
        count = answers_to(plan, given.count) if given else settings.samples or SAMPLES * (4 if plan.state_bytes else 1)
        require_room(plan, count, [*plan.whole_inputs, *(plan.graph.writers() if settings.checked else ())])
        inputs = given.whole() if given else random_inputs(plan, count, settings.seed)
        count = count if inputs else 1

        notes = [note for each in (outputs, given) if each for note in each.notes]
        labels = _labels(plan, file, count, notes) if file else None
        timeout = settings.timeout or default_timeout(plan, plan.answers.runs_for(count))
        if outputs is None:
            assert against is None or isinstance(against, str)
            return cls(inputs, runtimes_for(plan, against, max(timeout, 60)), labels, timeout, notes)
        if outputs.count != count:
            raise UsageError(f"there are inputs for {count} samples, but outputs for {outputs.count}")
        return cls(inputs, [Stored(against, outputs.whole())], labels, timeout, notes)


def _stored_outputs(plan: Plan, source: Arrays) -> tuple[Samples, bool]:
    """Also tells whether the source holds other arrays, which may be the inputs."""
    if isinstance(source, str) and not Path(source).exists():
        raise UsageError(f"--against takes {', '.join(RUNTIMES)} or a file of outputs, and {source!r} is none of them")
    file = SampleFile(source)
    return pick(file, plan, "output"), bool(file.unused)


def _labels(plan: Plan, file: SampleFile, count: int, notes: list[str]) -> Labels | None:
    """Labels have no say in whether the code is right, so a reason against scoring them is only a note."""
    if file.labels is None:
        return None
    try:
        if plan.state_bytes:
            raise UsageError("the state carries over from sample to sample here; `mcuplan run` can reset it")
        for binding in file.bindings:
            if problem := wrong_scale(plan.graph, binding, is_labelled=True):
                raise UsageError(problem)
        return Labels(plan, file.labels, count, notes)
    except UsageError as error:
        notes.append(f"the labels were not used: {error}")
        return None
