"""Stores weights in 4 bits each, as indices into a table of 16 values, and unpacks them into scratch for any kernel.

A kernel's weights are a stream of words, often with biases and factors between them. The packed form is the table, and
then records: a header word with two counts, that many words copied unchanged, and that many words stored as four 4-bit
indices each. Any word whose bytes are not in the table is copied, so nothing can be lost, and nothing has to be known
of the kernel.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

import numpy as np

from mcuplan.chips.chip import Chip
from mcuplan.ir.arguments import Code, Constant
from mcuplan.ir.candidate import PLAIN_C, Candidate, Problem
from mcuplan.ir.graph import Array
from mcuplan.ir.problems import Contraction
from mcuplan.kernels.caching import Loader, loading_weights
from mcuplan.kernels.common import call_outline, padded
from mcuplan.targets import InstructionSet
from mcuplan.timings import Flash

LEAST_SAVING = 256
"""In bytes. Less would not repay the code around the kernel."""
LONGEST_RUN = 0xFFFE
MOST_BLOCKS = 16


def is_int4(problem: Contraction) -> bool:
    """Whether it has 4-bit weights, and enough of them to be worth packing."""
    weights = problem.weights
    return weights.size >= 4 * LEAST_SAVING and weights.min() >= -8 and weights.max() <= 7


def packed_candidates(
    problem: Problem, chip: Chip, offers: Callable[[Problem, Chip], Sequence[Candidate]]
) -> Iterator[Candidate]:
    """For 4-bit weights, and where flash is short for clustered ones. `offers` gives the kernels' own candidates."""
    if not (isinstance(problem, Contraction) and problem.is_int8 and (chip.saves_flash or is_int4(problem))):
        return
    values = np.flatnonzero(np.bincount(problem.weights.ravel().astype(np.int16) + 128)) - 128
    if len(values) > 16:
        return
    table = np.append(values, np.zeros(16 - len(values), int)).astype(np.int8)  # Kernels pad their weights with zeros.
    in_ram = replace(chip, flash=Flash())
    for blocks in _block_counts(problem.divisible_channels):
        width = problem.geometry.output_channels // blocks
        parts = (
            [problem.of_channels(range(i * width, (i + 1) * width)) for i in range(blocks)] if blocks > 1 else [problem]
        )
        # Each kernel's fastest candidate, for each block.
        fastest = [{layer.kernel_name: layer for layer in reversed(offers(part, in_ram))} for part in parts]
        for name, first in fastest[0].items():
            layers = [
                each[name] for each in fastest if name in each and call_outline(each[name]) == call_outline(first)
            ]
            can_pack = name != PLAIN_C and not first.is_packed and isinstance(first.arguments.get("weights"), Constant)
            if can_pack and len(layers) == blocks and (layer := _packed(layers, table, width, chip)):
                yield layer


def _block_counts(channels: int) -> Iterator[int]:
    """Blocks of a multiple of 4 channels, each about half as large as the one before."""
    yield (count := 1)
    for more in range(2, min(MOST_BLOCKS, channels // 4) + 1):
        if channels % (4 * more) == 0 and more >= 2 * count:
            yield (count := more)


def _packed(blocks: Sequence[Candidate], table: Array, width: int, chip: Chip) -> Candidate | None:
    streams = [padded(np.frombuffer(_weights(layer).tobytes(), np.int8), 4) for layer in blocks]
    encodings = {is_paired: [encode(stream, table, is_paired) for stream in streams] for is_paired in (False, True)}
    is_paired = min(encodings, key=lambda each: sum(map(len, encodings[each])))
    words = max(map(len, encodings[is_paired]))
    if len(blocks) * (len(streams[0]) - 4 * words) < LEAST_SAVING:
        return None
    data = np.concatenate([np.pad(each, (0, words - len(each))) for each in encodings[is_paired]])
    per_byte = 5.5 if chip.target.instruction_set is InstructionSet.THUMB1 else 4.2
    code = Code("caching.unpack", name="unpack_weights" + "_paired" * is_paired, is_paired=is_paired)
    loader = Loader(code, len(streams[0]) * per_byte + chip.flash_waits(4 * words), code_bytes=40)
    layer = loading_weights(blocks, width, Constant("weights", data), len(streams[0]), loader)
    return replace(layer, kernel_name=f"{layer.kernel_name}, from 4 bits", is_packed=True)


def _weights(layer: Candidate) -> Array:
    weights = layer.arguments["weights"]
    assert isinstance(weights, Constant)
    return weights.data


def encode(stream: Array, table: Array, is_paired: bool) -> Array:
    """The words that `unpack` in templates/kernels/caching.c.j2 turns back into these bytes.

    With `is_paired`, a halfword is 256 * second + first, so a negative first weight has taken 1 from the second's byte.
    """
    values = stream.astype(np.int16)
    if is_paired:
        values[1::2] += values[::2] < 0
    index_of = np.full(257, -1)
    index_of[table.astype(int) + 128] = np.arange(16)
    indices = index_of[values + 128].reshape(-1, 4)
    is_known = (indices >= 0).all(axis=1)
    words, packed = stream.view("<u4"), (indices << [0, 4, 8, 12]).sum(axis=1).astype("<u2")
    edges = np.flatnonzero(np.diff(is_known, prepend=False, append=False)).reshape(-1, 2)

    parts, done = [table.view("<u4")], 0
    # A run is packed two words at a time, and one of under 4 words would not repay its header.
    runs = [(start, stop - (stop - start) % 2) for start, stop in edges.tolist() if stop - start >= 4]
    for start, stop in [*runs, (len(words), len(words))]:
        while done < stop:
            plain = min(max(start - done, 0), LONGEST_RUN)
            indexed = min(stop - done - plain, LONGEST_RUN) if done + plain >= start else 0
            header = np.array([plain | indexed << 16], "<u4")
            parts += [header, words[done : done + plain], packed[done + plain : done + plain + indexed].view("<u4")]
            done += plain + indexed
    return np.concatenate([*parts, np.zeros(1, "<u4")]).view("<i4")
