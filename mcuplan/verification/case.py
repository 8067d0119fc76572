"""What every target is held to: the samples, and the reference for them."""

from dataclasses import dataclass
from pathlib import Path
from typing import Self

from mcuplan.errors import UsageError
from mcuplan.ir.graph import Array
from mcuplan.plans import Plan
from mcuplan.verification.accuracy import Labels
from mcuplan.verification.guest import default_timeout
from mcuplan.verification.references import TITLES, Runtime, Stored
from mcuplan.verification.samples import SAMPLES, random_samples
from mcuplan.verification.settings import Settings
from mcuplan.verification.stored import LABELS, StoredArrays, fed_inputs


@dataclass(frozen=True)
class Case:
    inputs: list[Array]
    reference: Runtime | Stored
    labels: Labels | None
    timeout: float
    notes: list[str]

    @classmethod
    def of(cls, plan: Plan, settings: Settings) -> Self:
        notes: list[str] = []
        against, stored_inputs = settings.against, None
        if settings.inputs is not None:
            stored_inputs = StoredArrays(settings.inputs, "input")
        outputs = None
        if against is not None and not (isinstance(against, str) and against in TITLES):
            if isinstance(against, str) and not Path(against).exists():
                raise UsageError(f"--against takes tflm, litert or a file of outputs, and {against!r} is none of them")
            stored_outputs = StoredArrays(against, "output")
            outputs = stored_outputs.pick(plan, "output", notes)
            if not stored_inputs and fed_inputs(plan) and len(stored_outputs.arrays) == len(outputs):
                raise UsageError(
                    "stored outputs need their inputs: give --inputs, or put input_0 and so on in the file"
                )
            stored_inputs = stored_inputs or stored_outputs

        inputs = stored_inputs.pick(plan, "input", notes) if stored_inputs else _seeded_inputs(plan, settings)
        count = len(inputs[0]) if inputs else 1
        labels = _labels(plan, stored_inputs, count, notes) if stored_inputs else None
        timeout = settings.timeout or default_timeout(plan, count)
        if outputs is None:
            assert against is None or isinstance(against, str)
            return cls(inputs, Runtime(against, plan, max(timeout, 60)), labels, timeout, notes)
        if len(outputs[0]) != count:
            raise UsageError(f"there are inputs for {count} samples, but outputs for {len(outputs[0])}")
        return cls(inputs, Stored(against, outputs), labels, timeout, notes)


def _seeded_inputs(plan: Plan, settings: Settings) -> list[Array]:
    # State takes a while to fill.
    count = settings.samples or SAMPLES * (4 if plan.state_bytes else 1)
    return random_samples(list(fed_inputs(plan).values()), count, settings.seed, plan.graph)


def _labels(plan: Plan, stored: StoredArrays, count: int, notes: list[str]) -> Labels | None:
    """Labels have no say in whether the code is right, so those that do not fit the model are only a note."""
    if LABELS not in stored.arrays:
        return None
    try:
        return Labels(plan, stored.arrays[LABELS], count, notes)
    except UsageError as error:
        notes.append(f"the labels were not used: {error}")
        return None
