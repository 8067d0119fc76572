"""The inner loop of convolutions and dense layers: the sums of a few pixels by a few output channels.

SMLAD multiplies two pairs of int16 and adds both products, so a step takes two inputs of each pixel. One word of
weights serves a step of two neighbouring channels, an even and an odd one.
"""

import math
from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from mcuplan.backends.arm.assembler import Assembler, Register, Slot, after, at, shifted
from mcuplan.backends.dsp.outputs import FusedRequantizer, store

PAIRED_HEADROOM = 8
BESIDE_LOOP_BYTES = 84
"""The few instructions around a tile, which must stay in the code cache with it."""

Sums = Sequence[Sequence[Register]]
"""By pixel, and then by channel."""


@dataclass(frozen=True)
class PairTile:
    pixels: int
    channels: int
    """An even number."""
    steps: int
    requantizer: FusedRequantizer
    first_word_bytes: int | None = None
    """Bytes in the first, partial word of a pixel (1 to 4). None if the input is widened into scratch first."""
    loads_singly: bool = False
    """LDM takes a cycle more than its words, and so does a row of LDR. But such a row can serve both pointers."""

    @property
    def is_paired(self) -> bool:
        """Whether a halfword holds 256 * odd weight + even weight, so that only the even one needs extracting.

        The sum of such halfwords, less the even channel's, is 256 times the odd channel's. Otherwise a halfword is just
        the two bytes, and both are extracted.
        """
        return self.requantizer.headroom == PAIRED_HEADROOM

    @property
    def input_bytes(self) -> int:
        return 2 * self.steps - 4 + self.first_word_bytes if self.first_word_bytes else 4 * self.steps * self.pixels

    def weight_bytes(self, pairs: int) -> int:
        """Of the biases and the weights of so many pairs of channels."""
        return pairs * (8 + 4 * self.steps)

    def accumulate(
        self, asm: Assembler, input: Register, weights: Register, pairs: int, until: tuple[Register, Slot]
    ) -> Sums:
        """Leaves both pointers behind what they read. `until` is one of them, and the slot that holds its end."""
        steps = (_SingleLoads if self.loads_singly else _MultipleLoads)(self, asm, input, weights, pairs)
        head, body = self._unrolling(steps.period, asm.chip.loop_bytes(beside=BESIDE_LOOP_BYTES))
        steps.run(head, is_first=True)
        if body:
            with asm.loop((self.steps - head) // body) as loop:
                steps.run(body, is_first=False)
                asm.op("ldr", steps.loaded[0], until[1])
                asm.op("cmp", until[0], steps.loaded[0])
                asm.repeat(loop, "ne")
        asm.release(*steps.loaded, *steps.spare)
        return steps.sums

    def requantize(
        self,
        asm: Assembler,
        sums: Sums,
        factors: Register | Sequence[Slot],
        output: Register,
        channels: int,
        pitch: int,
    ) -> None:
        """Stores so many channels, and moves `output` past them. `factors` points to them, or holds shared ones."""
        with asm.borrow(self.requantizer.registers, "requantisation") as registers:
            if not isinstance(factors, Register):
                asm.op("ldrd", *registers[:2], factors[0])
                asm.op("ldr", registers[2], factors[2])
            for channel in range(channels):
                if isinstance(factors, Register):
                    asm.load_next(factors, registers[:3])
                for pixel, own in enumerate(sums):
                    if self.is_paired and channel % 2 == 0 and channel + 1 < channels:
                        asm.op("subs", own[channel + 1], own[channel + 1], own[channel])
                    if channel % 2 == 0 or not self.is_paired:
                        asm.op("lsls", own[channel], own[channel], self.requantizer.headroom)
                    self.requantizer.apply(asm, own[channel], registers)
                    store(asm, own[channel], output, pixel * pitch + channel, channels)
        asm.release(*(register for own in sums for register in own))

    def _unrolling(self, period: int, loop_bytes: int) -> tuple[int, int]:
        """The steps before the loop, and those in its body, which are a multiple of `period`."""
        pairs = self.channels // 2
        inputs = 6 if self.first_word_bytes else 3 * self.pixels if self.loads_singly else min(4, 2 * self.pixels)
        step_bytes = pairs * (8 * self.pixels + 8 - 4 * self.is_paired + (3 if self.loads_singly else 1.35)) + inputs
        output_bytes = (
            self.channels
            * (self.pixels * (18 + 8 * self.requantizer.corrects_sign + 4 * self.requantizer.has_negated_sums) + 2)
            + 30
        )
        most = max(int((loop_bytes - output_bytes) // step_bytes), 2 * period)
        if self.steps <= most:
            return self.steps, 0
        # With several pixels, the first step also copies the biases, so it cannot be in the loop.
        least_head = int((self.pixels > 1 and not self.loads_singly) or self.first_word_bytes not in (None, 4))
        least_head *= 2 if self.first_word_bytes else 1
        splits = (
            ((self.steps - least_head) % body + least_head, body) for body in range(most // period * period, 0, -period)
        )
        return next(split for split in splits if sum(split) <= most or split[1] == period)


class _Loads:
    period: int
    """After this many steps, every register that was loaded has been used."""

    def __init__(self, tile: PairTile, asm: Assembler, input: Register, weights: Register, pairs: int) -> None:
        self.tile, self.asm, self.input, self.weights, self.pairs = tile, asm, input, weights, pairs
        self.sums: list[list[Register]] = []
        self.loaded: list[Register] = []
        self.spare: list[Register] = []

    def run(self, count: int, is_first: bool) -> None:
        raise NotImplementedError

    def take_sums(self) -> None:
        taken, width = self.asm.take(2 * self.pairs * self.tile.pixels, "sums, by pixel and channel"), 2 * self.pairs
        self.sums = [taken[first : first + width] for first in range(0, len(taken), width)]
        self.spare += self.asm.take(not self.tile.is_paired, "an odd channel's weights")

    def widen(self, word: Register, even: Register) -> None:
        self.asm.op("sxtb16", even, word)
        self.asm.op("sxtb16", word, shifted(word, "ror", 8))

    def multiply(self, inputs: Sequence[Register], word: Register, pair: int, starts: Sums) -> None:
        """One step of one pair of channels. Each sum continues from its register in `starts`."""
        for channel in (2 * pair + 1, 2 * pair):
            factor = word
            if channel % 2 == 0:
                self.asm.op("sxtb16", word, word)
            elif not self.tile.is_paired:
                self.asm.op("sxtb16", factor := self.spare[-1], shifted(word, "ror", 8))
            for own, start, values in zip(self.sums, starts, inputs, strict=True):
                self.asm.op("smlad", own[channel], values, factor, start[channel])


class _MultipleLoads(_Loads):
    """Inputs and weights each have registers of their own, which one LDM refills when all are used."""

    def __init__(self, tile: PairTile, asm: Assembler, input: Register, weights: Register, pairs: int) -> None:
        super().__init__(tile, asm, input, weights, pairs)
        self.take_sums()
        input_count = 2 if tile.pixels == 1 else 3 if tile.pixels == 3 else 4
        self._words = asm.take(min(asm.free() - input_count, 4), "weights")
        self._inputs = asm.take(input_count, "inputs")
        self.loaded = [*self._words, *self._inputs]
        self.period = math.lcm(input_count // tile.pixels, len(self._words) // math.gcd(len(self._words), pairs))

    def run(self, count: int, is_first: bool) -> None:
        asm, pixels, pairs = self.asm, self.tile.pixels, self.pairs
        if is_first and not count:
            asm.load_next(self.weights, self.sums[-1])
        for step in range(count):
            slot = step * pixels % len(self._inputs)
            if slot == 0 and (first_bytes := self.tile.first_word_bytes):
                asm.op("ldr", self._inputs[1], after(self.input, first_bytes if is_first and step == 0 else 4))
                self.widen(self._inputs[1], self._inputs[0])
            elif slot == 0:
                asm.load_next(self.input, self._inputs[: (count - step) * pixels])
            # The last pixel's sums are loaded with the biases, and the other pixels start from those.
            starts = [self.sums[-1]] * pixels if is_first and step == 0 else self.sums
            for pair in range(pairs):
                index = step * pairs + pair
                if index % len(self._words) == 0:
                    biases = self.sums[-1] if is_first and index == 0 else []
                    asm.load_next(self.weights, [*biases, *self._words[: count * pairs - index]])
                self.multiply(self._inputs[slot : slot + pixels], self._words[index % len(self._words)], pair, starts)


class _SingleLoads(_Loads):
    """Whenever a word is missing, a row of LDR fills every free register with the next words of either kind."""

    def __init__(self, tile: PairTile, asm: Assembler, input: Register, weights: Register, pairs: int) -> None:
        super().__init__(tile, asm, input, weights, pairs)
        is_direct = bool(tile.first_word_bytes)
        # These come first, since a load of a low register is half as long.
        self.loaded = asm.take(
            asm.free() - 2 * pairs * tile.pixels - is_direct - (not tile.is_paired), "inputs and weights"
        )
        self.spare = asm.take(is_direct, "the even inputs of a word")
        self.take_sums()
        self.period = 1 + is_direct

    def run(self, count: int, is_first: bool) -> None:
        asm, first_bytes = self.asm, self.tile.first_word_bytes
        if is_first:
            asm.load_next(self.weights, self.sums[0])
            for own in self.sums[1:]:
                for sum, bias in zip(own, self.sums[0], strict=True):
                    asm.op("mov", sum, bias)
        free, waiting = deque(self.loaded), deque[Register]()
        offsets = {self.input: 0, self.weights: 0}
        pointers = deque(self._pointers(count))

        def next_word() -> Register:
            if not waiting:
                while free and pointers:
                    pointer = pointers.popleft()
                    waiting.append(free.popleft())
                    asm.op("ldr", waiting[-1], at(pointer, offsets[pointer]))
                    is_partial = is_first and pointer == self.input and not offsets[pointer]
                    offsets[pointer] += first_bytes if first_bytes and is_partial else 4
            return waiting.popleft()

        held: list[Register] = []
        for step in range(count):
            if not first_bytes or step % 2 == 0:
                free.extend(held)
                held = [next_word() for _ in range(self.tile.pixels)]
            for pair in range(self.pairs):
                word = next_word()
                if first_bytes and step % 2 == pair == 0:
                    self.widen(held[0], self.spare[0])
                self.multiply(self.spare[:1] if first_bytes and step % 2 == 0 else held, word, pair, self.sums)
                free.append(word)
        for pointer, offset in offsets.items():
            asm.add(pointer, pointer, offset)

    def _pointers(self, count: int) -> Iterator[Register]:
        """Where each word comes from, in the order of use."""
        for step in range(count):
            if not self.tile.first_word_bytes or step % 2 == 0:
                yield from [self.input] * self.tile.pixels
            yield from [self.weights] * self.pairs
