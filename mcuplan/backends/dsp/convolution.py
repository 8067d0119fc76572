"""int8 convolutions and dense layers: a few windows are widened to int16, and multiplied with every filter."""

from collections.abc import Iterator
from dataclasses import replace

from mcuplan.backends.arm.assembler import Assembler
from mcuplan.backends.arm.assembler.encoding import LONGEST_OFFSET
from mcuplan.backends.dsp.filters import PairKernel, narrowed
from mcuplan.backends.dsp.multiply import FilterMatrix, multiply, multiply_group, widen
from mcuplan.ir.arguments import Code
from mcuplan.kernels import gathering
from mcuplan.kernels.gathering import Gatherer
from mcuplan.kernels.kernel import only_if
from mcuplan.kernels.routine import Routine
from mcuplan.kernels.tiles import Tiles

GROUPS = (2, 3, 4, 6)
"""How many tiles of pixels may share one reading of the weights from flash."""
SMALLEST_BLOCK_BYTES = 4096
"""Smaller blocks of weights would not repay gathering every window once more."""


class DspConvolution(PairKernel):
    name = "DSP convolution"

    def ways(self) -> Iterator[Tiles]:
        geometry, flash = self.geometry, self.chip.flash
        pixels = min(geometry.y.output * geometry.x.output, 1 + (LONGEST_OFFSET - 6) // self.pitch)
        if pixels == 1:
            yield from (self.tiles(self.matrix(1, 6, loads_singly=each)) for each in self.ways_to_load)
            return
        # Three pixels are a little faster than two, but not worth the code for a remainder where two leave none.
        width = geometry.x.output
        sizes = (2, 3) if pixels > 2 and width > 2 and (width % 3 == 0 or width % 2 == 1) else (2,)
        matrices = [self.matrix(size, 2) for size in sizes]
        yield from map(self.tiles, matrices)
        fastest = matrices[-1]
        if flash.wait_states and fastest.bytes > flash.data_cache_bytes:
            if fastest.tile_bytes < flash.data_cache_bytes and fastest.channels % 2 == 0:
                yield from (self.tiles(fastest, group) for group in GROUPS if (group - 1) * sizes[-1] < pixels)
            for matrix in fastest, *self._wide_matrices():
                yield from self._in_blocks(matrix)

    def _wide_matrices(self) -> Iterator[FilterMatrix]:
        """Two pixels by four channels load the fewest inputs, but read the weights too often to leave them in flash."""
        matrix = self.matrix(2, 4, loads_singly=True)
        tile = matrix.tile
        registers = Assembler(self.chip).free() - 2 - 8  # Those that the two pointers and the eight sums leave.
        if registers >= max(tile.requantizer.registers, 4 - tile.is_paired):
            yield matrix

    def _in_blocks(self, matrix: FilterMatrix) -> Iterator[Tiles]:
        for blocks in (1, 2, 4, 8):
            block = replace(matrix, channels=matrix.channels // blocks)
            if blocks == 1 or (matrix.channels % (4 * blocks) == 0 and block.bytes >= SMALLEST_BLOCK_BYTES):
                yield replace(self.tiles(block), blocks_in_ram=blocks)

    def tiles(self, matrix: FilterMatrix, group: int = 1) -> Tiles:
        size = matrix.tile.pixels

        def routines(pixels: int) -> list[Routine]:
            if pixels < size or group == 1:
                return [Routine.of(multiply(narrowed(matrix, pixels), self.chip))]
            whole = Routine.of(multiply_group(matrix, group, self.chip))
            return [replace(whole, cycles=whole.cycles * pixels / (size * group))]

        operands = {"weights": self.packed(matrix)}
        return Tiles(pixels=size, group=group, routines=routines, gatherer=self._gatherer(size), operands=operands)

    def _gatherer(self, pixels: int) -> Gatherer:
        """Windows that are just the input's pixels, and whole words, are widened by assembly."""
        depth, type, chip = self.geometry.input_channels, self.problem.input.type, self.chip
        if self.geometry.is_pointwise and depth % 4 == 0 and 2 * depth <= LONGEST_OFFSET and chip.reads_unaligned:
            counts = (pixels, pixels - 1) if self.geometry.x.output % pixels else (pixels,)
            by_tile = tuple(Routine.of(widen(count, depth, type, chip)) for count in counts)
            return Gatherer(type="uint32_t", element_bytes=4, tile_length=pixels * self.steps, by_tile=by_tile)

        def put(bytes: int) -> Code:
            # The bytes that a partial word repeats meet weights of 0, but must not count in a uint8 window's total.
            kept = bytes if bytes == 1 or type == "uint8" else 4
            return Code("dsp/simd.put", name=f"put_{kept}_{type}", bytes=kept, type=type)

        puts = put(self.span.first_word_bytes), put(4)
        return gathering.words(self, pixels, self.steps, Code("dsp/simd.load_word"), puts)


class DspDense(PairKernel):
    """A dense layer with one row reads its input where it lies, and so needs no scratch."""

    name = "DSP dense"
    widens_input = False

    def applies(self) -> bool:
        return super().applies() and self.geometry.is_one_vector

    @only_if
    def can_load_words(self) -> bool:
        """The input has at least 4 values, and words may be loaded from any address."""
        return self.geometry.input_channels >= 4 and self.chip.reads_unaligned

    def ways(self) -> Iterator[Tiles]:
        return (self._one_pixel(self.matrix(pixels=1, channels=6, loads_singly=each)) for each in self.ways_to_load)

    def _one_pixel(self, matrix: FilterMatrix) -> Tiles:
        routine = Routine.of(multiply(matrix, self.chip))
        return Tiles(pixels=1, routines=lambda _: [routine], operands={"weights": self.packed(matrix)})
