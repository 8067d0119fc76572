"""Checks the user's samples, and takes from them as many as fit in a fixed amount of memory."""

import hashlib
from collections.abc import Iterator, Sequence

import numpy as np

from mcuplan.errors import UsageError
from mcuplan.formats.samples import Samples
from mcuplan.ir.graph import Array, Graph, Tensor

FEWEST_SAMPLES = 16
_FEWEST_USED, _MOST_USED = 32, 2048
_VALUES_PER_TENSOR = 4_000_000
"""Calibration holds a few tensors at a time for all its samples, and the comparison holds every output."""


def screen(samples: Samples, inputs: Sequence[Tensor], outputs: Sequence[Tensor] = ()) -> None:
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


def most_samples(tensors: Sequence[Tensor]) -> int:
    """How many samples' worth of the largest of these tensors may be in memory."""
    largest = max(1, *(tensor.count for tensor in tensors))
    return max(_VALUES_PER_TENSOR // largest, _FEWEST_USED)


def split(count: int, graph: Graph, *, holds_out: bool, is_sequence: bool) -> tuple[Array, Array]:
    """The positions of the samples to calibrate on, and of a quarter that are held out to judge the result."""
    most = min(most_samples([*graph.inputs, *graph.writers()]), _MOST_USED)
    held_count = min(count // 4, _MOST_USED, most_samples(graph.outputs)) if holds_out else 0
    order = in_order_of_choice(count, min(count, most + held_count), is_sequence)
    cut = len(order) - held_count
    return np.sort(order[:cut]), np.sort(order[cut:])


def in_order_of_choice(count: int, wanted: int, is_sequence: bool) -> Array:
    """A sequence is taken from its start. Other sets are drawn from, since they may be sorted or repeat a pattern."""
    return np.arange(wanted) if is_sequence else np.random.default_rng(0).choice(count, wanted, replace=False)


def subset(samples: Samples, positions: Array) -> Samples:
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
