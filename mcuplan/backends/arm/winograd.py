"""The products of Winograd's convolution in Thumb-2: one at a time by MLA, or two by the DSP extension's SMLAD."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import lru_cache

from mcuplan.backends.arm.assembler import Assembler, Function, at
from mcuplan.backends.arm.assembler.encoding import LONGEST_OFFSET
from mcuplan.backends.portable.winograd import ScalarWinograd
from mcuplan.chips.chip import Chip
from mcuplan.kernels.routine import Routine
from mcuplan.kernels.sizes import TileShape
from mcuplan.kernels.winograd.driver import ProductBlock

_PARAMETERS = "const void *input", "const int16_t *weights", "uint32_t *sums", "int32_t blocks"
_MNEMONICS = {1: ("ldrsh", "mul", "mla"), 2: ("ldr", "smuad", "smlad")}
"""For one lane and for two, the instructions that load them, that start a sum, and that add to one."""
_BESIDE_LOOP_BYTES = 120
"""The instructions that store a block's sums and move on to the next."""


class ThumbWinograd(ScalarWinograd):
    def shapes(self, depth: int) -> Sequence[TileShape]:
        """Three tiles are as fast as four, which need every register. One pointer must reach the inputs of all."""
        counts = (3,) if self.chip.reserves_r9 else (4, 3)
        return [(tiles, 2) for tiles in counts if 2 * tiles * depth <= LONGEST_OFFSET + 1]

    def multiply(self, block: ProductBlock, blocks: int) -> Routine:
        return Routine.of(_multiply(block, blocks, self.lanes.width, self.chip))


@lru_cache(maxsize=1024)
def _multiply(block: ProductBlock, blocks: int, lanes: int, chip: Chip) -> Function:
    return _Products(block, lanes, chip).function(blocks)


class _Products:
    """Two pointers, the sums and their factors fill the registers, so all that the loops need lies in the frame."""

    def __init__(self, block: ProductBlock, lanes: int, chip: Chip) -> None:
        self._block, self._steps, self._mnemonics = block, block.length // lanes, _MNEMONICS[lanes]
        self._load_bytes = 2 * lanes
        self._step_bytes = self._load_bytes * block.channels
        asm = self._asm = Assembler(chip)
        self._input, self._weights, sums, count = map(asm.parameter, _PARAMETERS)
        with asm.borrow(5, "room in the frame") as room:
            asm.constant(room[0], 4 * block.sums)
            asm.op("mla", count, count, room[0], sums)
            # The first two are pairs: where the next sums go and where they end; and a part's first input and sums.
            self._next_sums, _, self._part_start, _, *self._loop_ends = asm.keep(sums, count, *room)
        asm.release(sums, count)
        self._sums = asm.take(block.tiles * block.channels, "sums, by tile and channel")
        self._loaded = asm.take(min(asm.free(), block.channels + block.tiles), "weights and inputs")

    def function(self, blocks: int) -> Function:
        """The weights of one part serve every block before the next are read, so they stay in the flash's cache."""
        asm, block, input, sums = self._asm, self._block, self._input, self._loaded[0]
        asm.op("ldr", sums, self._next_sums)
        with self._repeated(block.products, block.slices * self._steps):
            with self._repeated(block.slices, self._steps):
                asm.op("strd", input, sums, self._part_start)
                with asm.loop(blocks) as each_block:
                    self._store(input_moved=self._accumulate())
                    asm.repeat(each_block, "lo")
                asm.comment("Back to the first block, for the next part.")
                asm.op("ldrd", input, sums, self._part_start)
                asm.add(input, input, 2 * block.length)
                asm.add(self._weights, self._weights, self._steps * self._step_bytes)
                asm.add(sums, sums, 4 * block.channels)
                asm.op("str", sums, self._next_sums)
            asm.add(input, input, 2 * (block.tiles - 1) * block.depth)
        return asm.finish(block.name, block.summary)

    @contextmanager
    def _repeated(self, times: int, steps: int) -> Iterator[None]:
        """A loop whose every pass moves on by the weights of so many steps."""
        if times == 1:
            yield
            return
        asm, end, slot = self._asm, self._loaded[1], self._loop_ends.pop()
        asm.add(end, self._weights, times * steps * self._step_bytes)
        asm.op("str", end, slot)
        with asm.loop(times) as loop:
            yield
            asm.op("ldr", end, slot)
            asm.op("cmp", self._weights, end)
            asm.repeat(loop, "ne")

    def _accumulate(self) -> int:
        """Computes one part of one block. The weights' pointer ends where it began, and the input's so much later."""
        asm, block = self._asm, self._block
        most = asm.chip.loop_bytes(_BESIDE_LOOP_BYTES) // (4 * (len(self._sums) + block.tiles + block.channels))
        # The first step starts the sums, so it cannot be in the loop.
        splits = (((self._steps - 1) % body + 1, body) for body in range(most - 1, 0, -1))
        head, body = (self._steps, 0) if self._steps <= most else next(each for each in splits if sum(each) <= most)
        self._multiply(range(head))
        if body:
            with self._repeated((self._steps - head) // body, body):
                self._multiply(range(head, head + body))
                asm.add(self._input, self._input, body * self._load_bytes)
                asm.add(self._weights, self._weights, body * self._step_bytes)
            asm.add(self._weights, self._weights, (head - self._steps) * self._step_bytes)
        return (self._steps - head) * self._load_bytes

    def _multiply(self, steps: range) -> None:
        """A step takes one load of every tile. Loads stand in rows, where each after the first takes one cycle."""
        asm, block, (load, start, add) = self._asm, self._block, self._mnemonics
        factors, values = self._loaded[: block.channels], self._loaded[block.channels :]
        for step in steps:
            for channel, factor in enumerate(factors):
                asm.op(load, factor, at(self._weights, step * self._step_bytes + channel * self._load_bytes))
            for first in range(0, block.tiles, len(values)):
                tiles = list(zip(range(first, block.tiles), values, strict=False))
                for tile, value in tiles:
                    asm.op(load, value, at(self._input, 2 * tile * block.depth + step * self._load_bytes))
                for tile, value in tiles:
                    for sum, factor in zip(self._sums[tile * block.channels :], factors, strict=False):
                        asm.op(add if step else start, sum, value, factor, *[sum] * bool(step))

    def _store(self, input_moved: int) -> None:
        """Stores the sums, moves on to the next block, and compares its sums' address with their end."""
        asm, block, (pointer, end) = self._asm, self._block, self._loaded[:2]
        asm.comment("Store the sums, and move on to the next block.")
        asm.op("ldrd", pointer, end, self._next_sums)
        for index, sum in enumerate(self._sums):
            tile, channel = divmod(index, block.channels)
            asm.op("str", sum, at(pointer, 4 * (tile * block.parts * block.channels + channel)))
        asm.add(self._input, self._input, 2 * block.inputs - input_moved)
        asm.add(pointer, pointer, 4 * block.sums)
        asm.op("str", pointer, self._next_sums)
        asm.op("cmp", pointer, end)
