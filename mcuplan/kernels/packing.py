"""Stores weights in 2 to 7 bits each, and unpacks them into scratch for any kernel, a block of channels at a time.

A kernel's weights are a stream of words, often with biases and factors between them. A word is *narrow* if it is
`(fields + offset) ^ flip`, where each of the four bytes of `fields` has only the low bits that we store. Any other word
is stored whole, so nothing has to be known of the kernel.

A *record* is some whole words and then some narrow ones. A header word gives those two counts, in its bits 0 to 7 and
16 to 31, and between them how many such records follow. A header of 0 ends the stream.

The fields of narrow words follow each other within each of the four bytes of the packed words. One shift and one mask
therefore bring out four weights at once. For clustered weights the fields are indices into a table.
"""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from mcuplan.chips.chip import Chip
from mcuplan.integers import ceil_div, round_up
from mcuplan.ir.arguments import Code, Constant
from mcuplan.ir.candidate import Candidate
from mcuplan.ir.graph import Array
from mcuplan.ir.problems import Contraction
from mcuplan.kernels.caching import Loader, Offers, blocked_candidates, loading_weights, weight_words

GROUP = 8
"""The unpacking loop makes this many words at a time, from as many words as a weight has bits."""
LEAST_SAVING = 128
"""The fewest bytes that packing must save. Less would not repay the code around the kernel."""
_MOST_CLUSTERS, _MOST_CLUSTERS_FOR_FLASH = 16, 64
"""Ordinary int8 weights often use under 128 values. A table for those would save one bit, and triple the time."""
_MOST_WHOLE, _MOST_RECORDS, _MOST_NARROW = 0xFF, 0xFF, 0xFFF8
_EACH_BYTE = 0x01010101


class Codebook(NamedTuple):
    """What the stored bits of a weight mean: its distance from the lowest value, or its index in a table."""

    bits: int
    table: tuple[int, ...] = ()
    """The distances from -128."""

    @property
    def lowest(self) -> int:
        return -128 if self.table else -(1 << self.bits - 1)


class Spelling(NamedTuple):
    """How a kernel writes four weights as a word. Adding the offset carries nothing from one weight to another."""

    offset: int
    flip: int


class Encoding(NamedTuple):
    words: Array
    unpacked_words: int
    """The room that unpacking needs. The last group of a run may write beyond the run's end."""


def packed_candidates(problem: Contraction, chip: Chip, offers: Offers) -> Iterator[Candidate]:
    """`offers` gives the kernels' own candidates for a block of channels."""
    for codebook in _codebooks(problem.weights, saves_flash=chip.saves_flash):
        for blocks in blocked_candidates(problem, chip, offers):
            if layer := _packed(blocks, problem.geometry.output_channels // len(blocks), codebook, chip):
                yield layer


def _codebooks(weights: Array, *, saves_flash: bool) -> Iterator[Codebook]:
    """A table is slower to unpack. It must save a further bit, and by default the weights must have been clustered."""
    if weights.dtype != np.int8 or weights.size <= LEAST_SAVING:
        return
    bits = max(2, 1 + max(int(weights.max()), ~int(weights.min())).bit_length())
    if weights.size * (8 - bits) >= 8 * LEAST_SAVING:
        yield Codebook(bits)
    most = _MOST_CLUSTERS_FOR_FLASH if saves_flash else _MOST_CLUSTERS
    if len(set(weights.ravel()[: 4 * most].tolist())) <= most:  # Ordinary weights fail this quickly.
        used = np.flatnonzero(np.bincount(weights.ravel().astype(np.int16) + 128)).tolist()
        index_bits = max(2, (len(used) - 1).bit_length())
        if len(used) <= most and weights.size * (bits - index_bits) >= 8 * (LEAST_SAVING + len(used)):
            # Kernels pad their weights with zeros, so a spare index is worth spending on that value.
            yield Codebook(index_bits, tuple(dict.fromkeys([*used, 128]))[: 1 << index_bits])


def _spellings(lowest: int) -> list[Spelling]:
    """Signed bytes, bytes with 128 added, and signed halfwords that are 256 * second + first."""
    in_bytes, in_halves = (128 + lowest) * _EACH_BYTE, (0x8000 + 257 * lowest) * 0x10001 % 2**32
    return [Spelling(in_bytes, 0x80808080), Spelling(in_bytes, 0), Spelling(in_halves, 0x80008000)]


def _packed(blocks: Sequence[Candidate], channels: int, codebook: Codebook, chip: Chip) -> Candidate | None:
    streams = [weight_words(layer) for layer in blocks]
    spelling = max(_spellings(codebook.lowest), key=lambda each: _fields(streams[0], codebook, each)[1].sum())
    encodings = [encode(stream, codebook, spelling) for stream in streams]
    stored, whole = max(len(each.words) for each in encodings), len(streams[0])
    if 4 * len(blocks) * (whole - stored) < LEAST_SAVING:
        return None
    data = np.concatenate([np.pad(each.words, (0, stored - len(each.words))) for each in encodings])
    parameters = {"bits": codebook.bits, "table": codebook.table, **spelling._asdict()}
    code = Code("caching.unpack", name=f"unpack_{codebook.bits}_bits", **parameters)
    cycles = whole * _cycles_per_word(codebook, chip) + channels * chip.prices.of(load=3, store=3, loop=4, step=4)
    # All layers of one width share the function, unless it holds their table.
    code_bytes = 400 + len(codebook.table) if codebook.table else 20
    loader = Loader(code, cycles + chip.flash_waits(4 * stored), code_bytes)
    # The last group of the last block may read beyond its run.
    weights = Constant("weights", np.pad(data, (0, codebook.bits)).view("<i4"))
    room = 4 * max(each.unpacked_words for each in encodings)
    layer = loading_weights(blocks, channels, weights, stored, room, loader)
    return replace(layer, kernel_name=f"{layer.kernel_name}, from {codebook.bits} bits", is_packed=True)


def _cycles_per_word(codebook: Codebook, chip: Chip) -> float:
    bits, prices = codebook.bits, chip.prices
    straddling = sum(word * bits % 8 + bits > 8 for word in range(GROUP))
    steps = GROUP * (3 + 8 * bool(codebook.table)) + 2 * straddling
    loads = bits + GROUP * 4 * bool(codebook.table)
    return prices.of(step=steps, load=loads, store=GROUP, loop=1) / GROUP


def _fields(stream: Array, codebook: Codebook, spelling: Spelling) -> tuple[Array, Array]:
    """The four fields of each word as [word, byte], and whether the word is narrow."""
    distances = ((stream ^ np.uint32(spelling.flip)) - np.uint32(spelling.offset)).view(np.uint8).reshape(-1, 4)
    field_of = np.full(256, 255, np.uint8)
    known = codebook.table or range(1 << codebook.bits)
    field_of[list(known)] = range(len(known))
    fields = field_of[distances]
    return fields, np.asarray((fields < 255).all(axis=1))


def encode(stream: Array, codebook: Codebook, spelling: Spelling) -> Encoding:
    """What `unpack` in templates/kernels/caching.c.j2 turns back into these uint32 words."""
    fields, is_narrow = _fields(stream, codebook, spelling)
    bit_planes = np.unpackbits(fields[:, np.newaxis], axis=1, count=codebook.bits, bitorder="little")
    parts, done, room = [], 0, len(stream)
    for (whole, narrow), equals in itertools.groupby(_records(is_narrow, codebook.bits)):
        count = len(list(equals))
        for index in range(count):
            if index % _MOST_RECORDS == 0:
                parts.append(np.array([whole | min(count - index, _MOST_RECORDS) << 8 | narrow << 16], "<u4"))
            first = done + whole
            packed = np.packbits(bit_planes[first : first + narrow].reshape(-1, 4), axis=0, bitorder="little")
            parts += [stream[done:first], packed.ravel().view("<u4")]
            done, room = first + narrow, max(room, first + round_up(narrow, GROUP))
    return Encoding(np.concatenate([*parts, np.zeros(1, "<u4")]), room)


def _records(is_narrow: Array, bits: int) -> Iterator[tuple[int, int]]:
    """The numbers of whole and of narrow words in each record. A run of narrow words must save more than a header."""
    edges = np.flatnonzero(np.diff(is_narrow, prepend=False, append=False)).reshape(-1, 2).tolist()
    runs = [(start, stop) for start, stop in edges if ceil_div((stop - start) * bits, 8) + 1 < stop - start]
    done = 0
    for start, stop in [*runs, (len(is_narrow), len(is_narrow))]:
        while done < stop:
            whole = min(max(start - done, 0), _MOST_WHOLE)
            narrow = min(stop - done - whole, _MOST_NARROW) if done + whole >= start else 0
            yield whole, narrow
            done += whole + narrow
