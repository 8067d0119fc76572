"""Runs consecutive layers depth-first, on paper, to find what memory that would take.

A chain runs in rounds. In each round, every layer in turn does one band of rows, if its inputs have come that far. A
tensor that lives only inside the chain needs just a ring, as large as the distance between its writer and its slowest
reader ever gets. A chain of one layer is that layer run band by band.

docs/scheduling.md works through an example with small numbers.
"""

import functools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from mcuplan.ir.graph import Array
from mcuplan.ir.program import KernelCall, Layer
from mcuplan.schedule.cursors import OperandCursor, narrowest_band
from mcuplan.schedule.rings import Ring, with_ring
from mcuplan.schedule.storage import Program, Storage

LONGEST_CHAIN = 64


class Sharing(NamedTuple):
    """An output that can take the place of an input's consumed rows, as in `memory.problem.Overlap`."""

    drained: Storage
    filled: Storage
    below: int
    """The output is safe if it starts at least this many bytes below the input, and the rows run forwards."""
    above: int
    """It is also safe if it starts at least this many bytes above the input, and the rows run backwards."""

    @property
    def saving(self) -> int:
        drained, filled = self.drained.size, self.filled.size
        return drained + filled - min(max(self.below + drained, filled), max(self.above + filled, drained))


@dataclass(frozen=True, eq=False)
class Segment:
    """Layers `start` to `stop` - 1, as one step."""

    start: int
    stop: int
    progress: Sequence[Array]
    """For each layer, the rows done before the first round and after each one."""
    rings: Sequence[Ring]
    sharing: Sharing | None
    calls: Sequence[int]
    """For each layer, how many calls its rows are cut into."""


def whole(program: Program, position: int) -> Segment:
    return Segment(position, position + 1, [np.array([0, program.layers[position].rows])], (), None, calls=[1])


def chains_from(
    program: Program, cursors: Sequence[Sequence[OperandCursor]], start: int, grain: int | None = None
) -> Iterator[Segment]:
    """Ever longer chains that begin at one layer, for which `grain` may give another grain than its own."""
    chain = _Chain(program, start)
    for position, layer in enumerate(program.layers[start : start + LONGEST_CHAIN], start):
        if position == start and isinstance(layer, KernelCall) and grain not in (None, layer.grain):
            layer = replace(layer, grain=grain or layer.grain)
        if not chain.add(position, layer, cursors[position]):
            return
        yield chain.segment()


class _Use(NamedTuple):
    """One operand of a layer in the chain. The arrays give the cursor's byte positions after each round."""

    cursor: OperandCursor
    reached: Array
    passed: Array


def _stretched(by_round: Array, rounds: int) -> Array:
    """A layer that has finished stays where it is in the rounds that others still need."""
    return by_round if len(by_round) == rounds else by_round.take(np.arange(rounds), mode="clip")


class _Chain:
    """Arrays are indexed by the number of rounds that are over, so that entry 0 describes the start."""

    def __init__(self, program: Program, start: int) -> None:
        self._program = program
        self._start = start
        self._progress: list[Array] = []
        self._rounds = 0
        self._calls: list[int] = []
        self._open: dict[Storage, list[_Use]] = {}
        """The uses so far of every storage that has not become a ring."""
        self._rings: Sequence[Ring] = ()

    def add(self, position: int, layer: Layer, cursors: Sequence[OperandCursor]) -> bool:
        """Appends a layer and works out how many rows it has done after each round. False if it cannot join.

        The earlier layers never wait for it, so their progress stands. It runs as early as it can, and the rings
        grow to hold whatever it is late for.
        """
        if layer.rows < 2 or not any(cursor.row_bytes for cursor in cursors):
            return False

        # 1. Choose the band: the most rows that it does in one round. The band must be wide enough to finish in as
        # many rounds as the first layer takes, or the rings before it would have to hold the backlog.
        grain = narrowest_band(layer)
        band = narrowest_band(layer, len(self._progress[0]) - 1) if self._progress else grain
        rounds = self._rounds + math.ceil(layer.rows / band) + 1  # Enough even if it starts when all others are done.

        # 2. Find how many of its rows the earlier layers have made possible after each round.
        possible = self._possible_rows(layer, cursors, rounds)
        if possible is None:
            return False

        # 3. Work only in whole grains, but for the last rows, since the kernel is slow on fewer.
        possible = np.where(possible == layer.rows, possible, possible // grain * grain)
        possible[0] = 0

        # 4. Keep to the band: done[r] = min(possible[r], done[r - 1] + band). Written out, that is the least of
        # possible[k] + (r - k) * band over all k up to r, which a running minimum gives without a loop.
        pace = np.arange(rounds) * band
        done = pace + np.minimum.accumulate(possible - pace)

        # 5. Drop the rounds after its last row, and make a ring of each tensor that no later layer needs.
        self._record(position, cursors, done[: done.searchsorted(layer.rows) + 1])
        return True

    def _possible_rows(self, layer: Layer, cursors: Sequence[OperandCursor], rounds: int) -> Array | None:
        """The rows that the layer can have computed by each round.

        It is None if the layer has to wait for all of a tensor that the chain is still working on.
        """
        limits = []
        for cursor in cursors:
            for earlier in self._open.get(cursor.storage, []):
                if not (cursor.is_write or earlier.cursor.is_write):
                    continue  # Two readers do not hold each other up.
                if not (cursor.row_bytes and earlier.cursor.row_bytes):
                    return None
                # It may touch the bytes that an earlier writer has written. If it writes in place, it must also keep
                # to those that the earlier readers are done with. Its limit is the last row that stays within them.
                free = earlier.reached if earlier.cursor.is_write else earlier.passed
                limits.append(cursor.reached.searchsorted(_stretched(free, rounds), side="right") - 1)
        if limits:
            return functools.reduce(np.minimum, limits)
        if not self._progress:
            return np.full(rounds, layer.rows)
        # Nothing in the chain feeds it, as at the start of a second branch. It keeps in step with the first layer,
        # since running ahead would only fill a ring.
        first = self._progress[0]
        return np.asarray(_stretched(first, rounds) * layer.rows // first[-1])

    def _record(self, position: int, cursors: Sequence[OperandCursor], done: Array) -> None:
        self._progress.append(done)
        self._calls.append(int(np.count_nonzero(done[1:] != done[:-1])))
        self._rounds = max(self._rounds, len(done))
        for cursor in cursors:
            positions = (cursor.reached[done], cursor.passed[done]) if cursor.row_bytes else (done[:0], done[:0])
            self._open.setdefault(cursor.storage, []).append(_Use(cursor, *positions))
        for storage in dict.fromkeys(cursor.storage for cursor in cursors):
            if storage.first >= self._start and storage.last == position and self._is_walked(storage):
                self._make_ring(storage)

    def _make_ring(self, storage: Storage) -> None:
        """During a round, it holds all from the oldest byte that was needed before it to the newest one after it."""
        head = self._head(storage)
        tail = np.minimum(self._tail(storage), head)
        whole_rows = math.lcm(*(use.cursor.row_bytes for use in self._open.pop(storage)))
        distance = int((head[1:] - tail[:-1]).max())
        size = min(storage.size, math.ceil(distance / whole_rows) * whole_rows)
        self._rings = with_ring(self._rings, storage, size, is_empty_between_rounds=bool((head == tail).all()))

    def _is_walked(self, storage: Storage) -> bool:
        """Whether every layer of the chain that uses it goes through it row by row."""
        return storage.home == "arena" and all(use.cursor.row_bytes for use in self._open[storage])

    def _head(self, storage: Storage) -> Array:
        """After each round, the end of the bytes that have been touched."""
        return functools.reduce(np.maximum, [_stretched(use.reached, self._rounds) for use in self._open[storage]])

    def _tail(self, storage: Storage) -> Array:
        """After each round, the start of the bytes that are still needed."""
        return functools.reduce(np.minimum, [_stretched(use.passed, self._rounds) for use in self._open[storage]])

    def segment(self) -> Segment:
        """The chain so far. The largest tensor that it uses up may share bytes with the largest that it leaves."""
        stop = self._start + len(self._progress)
        walked = sorted(filter(self._is_walked, self._open), key=lambda storage: -storage.size)
        drained = [storage for storage in walked if storage.first < self._start and storage.last < stop]
        filled = [storage for storage in walked if storage.first >= self._start]
        sharing = self._sharing(drained[0], filled[0]) if drained and filled else None
        return Segment(self._start, stop, tuple(self._progress), self._rings, sharing, tuple(self._calls))

    def _sharing(self, drained: Storage, filled: Storage) -> Sharing | None:
        # What a round writes must end below what was still needed when the round began, while anything is needed.
        tail = self._tail(drained)[:-1]
        below = (self._head(filled)[1:] - tail).max(where=tail < drained.size, initial=1)
        above = drained.size
        if len(self._progress) == 1 and not self._program.layers[self._start].ordered:
            # One layer can also run its bands from last to first, so that tensors need not drift ever downwards.
            above = (self._head(drained)[1:] - self._tail(filled)[:-1]).max(initial=1)
        sharing = Sharing(drained, filled, min(int(below), filled.size), min(int(above), drained.size))
        return sharing if sharing.saving > 0 else None
