"""Checks the user's samples, and takes from them as many as fit in a fixed amount of memory."""

import contextlib
import hashlib
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from mcuplan.errors import UsageError, naming
from mcuplan.formats.samples import Arrays, Samples
from mcuplan.ir.graph import Array, Graph, Tensor
from mcuplan.quantization.sources import SampleSource
from mcuplan.verification.samples import fed_inputs

FEWEST_SAMPLES = 16
_FEWEST_USED, _MOST_USED = 32, 512
_VALUES_PER_TENSOR = 3_300_000
"""Calibration holds a few tensors at a time for all its samples, and the comparison holds every output."""
_SHORTEST_STRETCH = 128


class Selection(NamedTuple):
    given: Sequence[Array]
    """The samples to calibrate on, as one array for each input."""
    held_out: Samples
    labels: Array | None
    """The labels of the held-out samples."""
    notes: Sequence[str]

    @property
    def given_count(self) -> int:
        return len(self.given[0])


def select(source: Arrays, test: Arrays | None, graph: Graph, sources: SampleSource, is_sequence: bool) -> Selection:
    """Without other samples for a test, a quarter of them is held out."""
    samples, labels = _opened(source, graph, sources, is_test=False)
    notes, most_held = list(samples.notes), _most_samples(graph.outputs)
    holds_out = test is None or _are_same(source, test)
    held_count = min(samples.count // 4, _MOST_USED, most_held) if holds_out else 0
    most_given = min(_most_samples([*graph.inputs, *graph.writers()]), _MOST_USED)
    order = _drawn(samples.count, min(samples.count, most_given + held_count), is_sequence)
    used, held = map(np.sort, np.split(order, [len(order) - held_count]))
    given = _subset(samples, used).whole()
    if test is not None and not holds_out:
        samples, labels = _opened(test, graph, sources, is_test=True)
        held = np.sort(_drawn(samples.count, min(samples.count, most_held), is_sequence))
        notes += [note for note in samples.notes if note not in notes]
    return Selection(given, _subset(samples, held), None if labels is None else labels[held], notes)


def _are_same(source: Arrays, test: Arrays) -> bool:
    if isinstance(source, Path | str) and isinstance(test, Path | str):
        return Path(source).resolve() == Path(test).resolve()
    return source is test


def _opened(source: Arrays, graph: Graph, sources: SampleSource, *, is_test: bool) -> tuple[Samples, Array | None]:
    """The checked samples and their labels. An array that only looks like labels counts in a test set alone."""
    samples, file = sources.open(source)
    inputs = [graph.inputs[position] for position in fed_inputs(sources.float_plan)]
    labels = file.labels if is_test or file.has_named_labels else None
    with naming(source) if isinstance(source, Path | str) else contextlib.nullcontext():
        _screen(samples, inputs, graph.outputs)
        if labels is not None and labels.shape[:1] != (samples.count,):
            raise UsageError(f"the labels have shape {list(labels.shape)}; expected {samples.count:,} of them")
    return samples, labels


def _screen(samples: Samples, inputs: Sequence[Tensor], outputs: Sequence[Tensor]) -> None:
    """Refuses samples that could only mislead. `outputs` help to recognise an input that is state."""
    if samples.count < FEWEST_SAMPLES:
        raise UsageError(
            f"{samples.count} sample{'s are' if samples.count > 1 else ' is'} too few: give at least "
            f"{FEWEST_SAMPLES} typical inputs, and better 200"
        )
    seen: list[set[bytes]] = [set() for _ in inputs]
    start = 0
    for arrays in samples.batches():
        for tensor, values, digests in zip(inputs, arrays, seen, strict=True):
            is_finite = np.isfinite(values).reshape(len(values), -1).all(axis=1)
            if not is_finite.all():
                first = int(is_finite.argmin())
                culprit = "NaN" if np.isnan(values[first]).any() else "an infinity"
                raise UsageError(f"sample {start + first:,} holds {culprit} in the input {tensor.name!r}")
            for sample in values:
                if len(digests) < FEWEST_SAMPLES:
                    digests.add(hashlib.sha256(sample.tobytes()).digest())
        start += len(arrays[0])
    if (kinds := max(map(len, seen))) < FEWEST_SAMPLES:
        fault = "are constant: all are the same" if kinds == 1 else f"are too few: only {kinds} of them differ"
        raise UsageError(f"the samples {fault}. Give inputs such as the device will see")
    for tensor, digests in zip(inputs, seen, strict=True):
        if len(digests) == 1 and tensor.type == "float32" and any(each.shape == tensor.shape for each in outputs):
            raise UsageError(
                f"the input {tensor.name!r} is constant, and an output has its shape. If it is state, leave it out "
                "of the samples and give --feedback OUT:IN, so that it takes the values that it has in use"
            )


def _most_samples(tensors: Sequence[Tensor]) -> int:
    """How many samples' worth of the largest of these tensors may be in memory."""
    largest = max(1, *(tensor.count for tensor in tensors))
    return max(_VALUES_PER_TENSOR // largest, _FEWEST_USED)


def _drawn(count: int, wanted: int, is_sequence: bool) -> Array:
    """The positions of that many samples, in an order that may be cut anywhere to give two fair sets.

    They are random, since a set may be sorted or repeat a pattern. A sequence gives a few stretches from all over it,
    step by step, so that a cut parts the start of each stretch from its end.
    """
    if not is_sequence:
        return np.random.default_rng(0).choice(count, wanted, replace=False)
    stretches = 1 if wanted == count else min(max(wanted // _SHORTEST_STRETCH, 1), 8)
    length = wanted // stretches
    return np.asarray(np.arange(length)[:, None] + np.linspace(0, count - length, stretches, dtype=int)).ravel()


def _subset(samples: Samples, positions: Array) -> Samples:
    """The positions are sorted. The samples stay in their file until they are read."""

    def one_by_one() -> Iterator[list[Array]]:
        start = 0
        for arrays in samples.batches():
            first, stop = np.searchsorted(positions, [start, start + len(arrays[0])])
            yield from ([each[at - start].copy() for each in arrays] for at in positions[first:stop])
            if stop == len(positions):
                return
            start += len(arrays[0])

    def read(size: int) -> Iterator[list[Array]]:
        rows = one_by_one()
        for start in range(0, len(positions), size):
            batch = [next(rows) for _ in positions[start : start + size]]
            yield [np.stack(each) for each in zip(*batch, strict=True)]

    return Samples(len(positions), read, batch_size=samples.batch_size)
