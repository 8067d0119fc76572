"""The outputs that `--self-test` builds into the generated code. Its inputs are noise, which costs no flash."""

from dataclasses import dataclass

import numpy as np

from mcuplan.codegen import render
from mcuplan.errors import UsageError
from mcuplan.ir.graph import Array, Tensor
from mcuplan.ir.program import Cadence
from mcuplan.plans import Plan
from mcuplan.verification.front_end import reference_rows
from mcuplan.verification.hops import windows_of
from mcuplan.verification.margins import Spread, float_margins, rows_of
from mcuplan.verification.ranges import value_limits
from mcuplan.verification.references import runtimes_for
from mcuplan.verification.runtime import TITLES
from mcuplan.verification.samples import fed_inputs

# Each sample is (how many bits quieter than full scale, how many neighbouring elements are equal).
# Loud noise alone saturates many models.
_PATTERNS = [(0, 29), (3, 1), (0, 1)]
_TOLERANCE = 1e-4
# Hybrid layers quantise at run time, which turns the last bit of a float into a whole step.
_HYBRID_TOLERANCE = 0.02


@dataclass(frozen=True)
class Answer:
    """What one output must be, with a row of elements for each sample."""

    values: Array
    margins: Array | None = None
    """For floats, how far each element may be off."""
    steps: int = 0
    count: int = 0
    """Integers that are computed from floats may be off by `steps`, in `count` elements of a sample."""


@dataclass(frozen=True)
class KnownAnswer:
    reference: str
    patterns: list[tuple[int, int]]
    limits: list[int | None]
    """For each input that holds indices, the number that they stay below."""
    outputs: list[Answer]


def sources(plan: Plan) -> dict[str, str]:
    """The header and the source that ship, by file name."""
    return render(plan, known_answer(plan) if plan.options.self_test else None)


def known_answer(plan: Plan) -> KnownAnswer:
    inputs = plan.whole_inputs
    fed = {position: inputs[position] for position in fed_inputs(plan)}
    # The reference knows nothing of feedback or of the runs between whole windows, so it can only tell the first run.
    patterns = (
        _PATTERNS if len(fed) == len(inputs) and plan.answers == Cadence() and not plan.front_end else _PATTERNS[:1]
    )
    limits = [None if (each := value_limits(plan.graph, t)) is None else int(each.min()) for t in inputs]
    given = {tensor: np.full((1, tensor.count), tensor.zero_point, tensor.dtype) for tensor in inputs}
    for position, tensor in fed.items():
        count = tensor.count * (2 if tensor.dtype.kind == "c" else 1)
        noise = np.stack([_noise(count, position, sample, *pattern) for sample, pattern in enumerate(patterns)])
        given[tensor] = _stored(noise, tensor, limits[position])
    other_windows: list[dict[Tensor, Array]] = []
    for position, port in enumerate(port for entry in plan.entries for port in entry.inputs):
        if plan.front_end and port.window:
            limits[position], window, first = None, port.window.tensor, port.window.answers.first
            sound = _stored(_noise((first + 1) * port.tensor.count, position, 0, *patterns[0]), port.tensor, None)
            rows = reference_rows(plan, window, sound.reshape(first + 1, -1), _TOLERANCE)
            given[window], *bounds = (windows_of(plan, window, each, first) for each in rows)
            other_windows += ({window: each} for each in bounds)
    runtime = runtimes_for(plan, None, timeout=600)[0]
    expected = runtime.expect(plan, given, plan.outputs)
    if runtime.rounding_steps(plan, ()):
        raise UsageError(f"--self-test needs --rounding litert here: {runtime.notes[-1]}")
    # The user's build may have another math library, or fuse multiplications with additions, and so round otherwise.
    spreads = runtime.spreads(plan, given, expected, _TOLERANCE)
    # The same holds for a front end's features, which may then fall on the other side of a step.
    others = [runtime.expect(plan, given | each, plan.outputs) for each in other_windows]
    for tensor in plan.outputs if others else ():
        moved = Spread.of(rows_of(tensor, expected[tensor]), (rows_of(tensor, each[tensor]) for each in others))
        own = spreads.get(tensor, moved)
        spreads[tensor] = Spread(np.maximum(own.margins, moved.margins), max(own.count, moved.count))
    tolerance = _HYBRID_TOLERANCE if any(each.variant == "hybrid" for each in plan.graph.walk()) else _TOLERANCE
    outputs = [_answer(rows_of(tensor, expected[tensor]), spreads.get(tensor), tolerance) for tensor in plan.outputs]
    return KnownAnswer(TITLES[runtime.name], patterns, limits, outputs)


def _answer(values: Array, spread: Spread | None, tolerance: float) -> Answer:
    if values.dtype.kind == "f":
        margins = float_margins(values, tolerance) + (spread.margins if spread else 0)
        return Answer(values, margins.clip(max=np.finfo(np.float32).max).astype(np.float32))
    return Answer(values, steps=int(spread.margins.max(initial=0)), count=spread.count) if spread else Answer(values)


def _noise(count: int, position: int, sample: int, quiet: int, plateau: int) -> Array:
    """From 0 to 65535. This and `_stored` compute what templates/model/self_test.c.j2 does."""
    mixed = (np.arange(count, dtype=np.uint32) // plateau + 7919 * (3 * position + sample + 1)) * 2654435761
    return np.asarray(((mixed ^ mixed >> 15) * 2246822519 >> 16 + quiet).astype(np.int32) + 32768 - (32768 >> quiet))


def _stored(noise: Array, tensor: Tensor, limit: int | None) -> Array:
    if limit is not None:
        return np.asarray(noise.astype(np.int64) % limit, tensor.dtype)
    if tensor.dtype.kind in "fc":
        return np.asarray(noise / 32768 - 1, np.float32).view(tensor.dtype)
    stored = {"bool": noise & 1, "uint8": noise >> 8, "int16": noise - 32768}
    return np.asarray(stored.get(tensor.type, noise if tensor.dtype.kind == "u" else (noise >> 8) - 128), tensor.dtype)
