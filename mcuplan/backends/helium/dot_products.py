"""The sums of one tile: 1, 2 or 4 pixels by one block of output channels.

Each `VMLADAV` adds the dot product of two vectors to a core register, and only the eight even registers can take one.
So the pointers live in the odd ones, and a tile of four pixels takes two passes, of two channels each.
"""

from collections.abc import Mapping, Sequence

from mcuplan.backends.arm.assembler import Lane, Register
from mcuplan.backends.arm.assembler.vectors import Cursor, VectorAssembler, is_even, is_odd, load_of
from mcuplan.backends.helium.matrix import Matrix
from mcuplan.chips.chip import Chip

LONGEST_UNROLLED = 16
"""Steps along the depth. More than that go into a loop."""

Sums = Mapping[tuple[int, int], Register]
"""By pixel and channel."""


def loop_steps(matrix: Matrix, pixels: int, chip: Chip) -> int:
    """The steps in one pass of the loop along the depth, or 0 for no loop.

    The code is kept short for leftover pixels, and where it should fit the cache of a slow flash.
    """
    steps, is_leftover = len(matrix.steps), pixels != matrix.tiles[0]
    is_short = is_leftover or chip.flash.wait_states > 0
    if steps <= (6 if is_short else LONGEST_UNROLLED):
        return 0
    return 2 if is_leftover or steps < 10 else 4 if is_short or pixels > 1 or steps < 20 else 8


class DotProducts:
    """Its instructions belong inside `asm.interleaved`. `inputs` has a cursor for each pixel, which may be shared."""

    def __init__(self, asm: VectorAssembler, matrix: Matrix, inputs: Sequence[Cursor], weights: Cursor) -> None:
        self.asm, self.matrix, self.inputs, self.weights = asm, matrix, inputs, weights
        self._order = list(range(len(inputs)))

    def into(self, vectors: Sequence[Register]) -> None:
        """Each vector gets four channels of one pixel."""
        asm, pixels, count = self.asm, len(self.inputs), self.matrix.multiplied
        for channels in ([0, 2], [1, 3]) if pixels == count == 4 else [list(range(count))]:
            places = [(pixel, channel) for pixel in range(pixels) for channel in channels]
            with asm.borrow(len(places), "dot products", where=is_even) as registers:
                sums = dict(zip(places, registers, strict=True))
                with asm.borrow(4, "weights and inputs", "q") as operands:
                    self._pass(channels, sums, operands)
                for pixel, channel in places:
                    if (lane := channel % 4) < 2:
                        vector = vectors[pixel + channel // 4]
                        halves = Lane(vector, lane + 2), Lane(vector, lane)
                        asm.op("vmov", *halves, sums[pixel, channel], sums[pixel, channel + 2 * (count > 2)])

    def _pass(self, channels: Sequence[int], sums: Sums, operands: Sequence[Register]) -> None:
        """The first step starts the sums, and the last may be narrower, so neither is part of the loop."""
        asm, steps = self.asm, self.matrix.steps
        step = self._step_of_four if len(self.inputs) == 4 else self._step_of_few
        step(0, channels, sums, operands)
        unrolled = loop_steps(self.matrix, len(self.inputs), asm.chip)
        whole = self.matrix.depth // steps[0].lanes
        rounds = (whole - 2) // unrolled if unrolled else 0
        if rounds:
            starts = {cursor: cursor.position for cursor in (*self.inputs, self.weights)}
            with asm.borrow(1, "the counter along the depth", where=is_odd) as (counter,):
                asm.constant(counter, rounds)
                with asm.in_order(), asm.loop(rounds) as loop:
                    with asm.interleaved():
                        for index in range(1, 1 + unrolled):
                            step(index, channels, sums, operands)
                        asm.op("subs", counter, counter, 1)
                    asm.repeat(loop, "ne")
            for cursor, start in starts.items():
                cursor.position += (rounds - 1) * (cursor.position - start)
        for index in range(1 + rounds * unrolled, len(steps)):
            step(index, channels, sums, operands)

    def _step_of_four(self, index: int, channels: Sequence[int], sums: Sums, operands: Sequence[Register]) -> None:
        """The weights of one or two channels stay in registers, and the pixels stream past."""
        if index == 0:
            self._load_weights(operands[0], index, channels[0])
        for channel in channels[1:]:
            self._load_weights(operands[1], index, channel)
        for turn, pixel in enumerate(self._order):
            self._load_inputs(inputs := operands[2 + turn % 2], index, pixel)
            for weights, channel in zip(operands, channels, strict=False):
                self._multiply(index, sums[pixel, channel], inputs, weights)
        if index + 1 < len(self.matrix.steps):  # This is a step early, so that a loop need not start with two loads.
            self._load_weights(operands[0], index + 1, channels[0])
        if len(set(self.inputs)) < 4:  # A shared pointer walks up through the pixels, and then down again.
            self._order.reverse()

    def _step_of_few(self, index: int, channels: Sequence[int], sums: Sums, operands: Sequence[Register]) -> None:
        """The inputs of one or two pixels stay in registers, and the weights stream past."""
        held = operands[:2] if len(self.inputs) == 2 else [operands[index % 2]]
        for pixel, inputs in enumerate(held):
            self._load_inputs(inputs, index, pixel)
        for channel in channels:
            self._load_weights(weights := operands[2 + channel % 2], index, channel)
            for pixel, inputs in enumerate(held):
                self._multiply(index, sums[pixel, channel], inputs, weights)

    def _load_weights(self, vector: Register, index: int, channel: int) -> None:
        steps = self.matrix.steps
        position = index * self.matrix.block * steps[0].lanes + channel * steps[index].lanes
        self.weights.walk(load_of(1, steps[index].lanes, self.matrix.sign), vector, position)

    def _load_inputs(self, vector: Register, index: int, pixel: int) -> None:
        matrix, (first, lanes) = self.matrix, self.matrix.steps[index]
        position = (pixel * matrix.pitch + first) * matrix.input_bytes
        self.inputs[pixel].walk(load_of(matrix.input_bytes, lanes, matrix.sign), vector, position)

    def _multiply(self, index: int, total: Register, inputs: Register, weights: Register) -> None:
        type = f"{self.matrix.sign}{128 // self.matrix.steps[index].lanes}"
        self.asm.op(f"vmladav{'a' * (index > 0)}.{type}", total, inputs, weights)
