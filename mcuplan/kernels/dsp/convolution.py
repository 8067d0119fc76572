"""Convolutions and dense layers by im2col: a few windows are widened into scratch, and multiplied with every filter."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property

from mcuplan.assembler import Assembler, Function
from mcuplan.assembler.encoding import LONGEST_OFFSET
from mcuplan.integers import ceil_div
from mcuplan.ir.arguments import Argument, Code, Read, RowCount, Scratch
from mcuplan.ir.candidate import Candidate, Cost
from mcuplan.kernels.caching import with_weights_in_ram
from mcuplan.kernels.common import grain, shape_name
from mcuplan.kernels.dsp.filters import FilterKernel, narrowed
from mcuplan.kernels.dsp.multiply import Matrix, multiply, multiply_group, widen
from mcuplan.kernels.kernel import register
from mcuplan.targets import Feature

GROUPS = (2, 3, 4, 6)
"""How many tiles of pixels may share one reading of the weights from flash."""
SMALLEST_BLOCK_BYTES = 4096
"""Smaller blocks of weights would not repay gathering every window once more."""


@register
class DspConvolution(FilterKernel):
    name = "DSP convolution"
    widens_input = True

    @cached_property
    def is_contiguous(self) -> bool:
        """Whether the windows are just the input's pixels, one behind the other, and are whole words."""
        depth = self.geometry.input_channels
        is_in_words = depth % 4 == 0 and 2 * depth <= LONGEST_OFFSET and self.chip.has(Feature.UNALIGNED)
        return self.geometry.is_pointwise and is_in_words

    @cached_property
    def is_in_place(self) -> bool:
        """A tile is in scratch before its outputs are stored, so they can replace it if they are equally long."""
        geometry = self.geometry
        keeps_size = geometry.input_channels == geometry.output_channels == self.problem.pixel_pitch
        return self.is_contiguous and keeps_size and geometry.y.output * geometry.x.output > 1

    def candidates(self) -> Iterator[Candidate]:
        geometry, flash = self.geometry, self.chip.flash
        pixels = min(geometry.y.output * geometry.x.output, 1 + (LONGEST_OFFSET - 6) // self.problem.pixel_pitch)
        if pixels == 1:
            yield from (self._layer(self.matrix(1, 6, loads_singly=each)) for each in self.ways_to_load)
            return
        # Three pixels are a little faster than two, but not worth the code for a remainder where two leave none.
        width = geometry.x.output
        sizes = (2, 3) if pixels > 2 and width > 2 and (width % 3 == 0 or width % 2 == 1) else (2,)
        matrices = [self.matrix(size, 2) for size in sizes]
        yield from map(self._layer, matrices)
        fastest = matrices[-1]
        if flash.wait_states and fastest.bytes > flash.data_cache_bytes:
            if fastest.tile_bytes < flash.data_cache_bytes and fastest.channels % 2 == 0:
                yield from (self._layer(fastest, tiles) for tiles in GROUPS if (tiles - 1) * sizes[-1] < pixels)
            for matrix in fastest, *self._wide_matrices():
                yield from self._from_ram(matrix)

    def _wide_matrices(self) -> Iterator[Matrix]:
        """Two pixels by four channels load the fewest inputs, but read the weights too often to leave them in flash."""
        matrix = self.matrix(2, 4, loads_singly=True)
        tile = matrix.tile
        registers = Assembler(self.chip).free() - 2 - 8  # Those that the two pointers and the eight sums leave.
        if self.may_load_singly and registers >= max(tile.requantizer.registers, 4 - tile.is_paired):
            yield matrix

    def _from_ram(self, matrix: Matrix) -> Iterator[Candidate]:
        for blocks in (1, 2, 4, 8):
            block = replace(matrix, channels=matrix.channels // blocks)
            is_even = matrix.channels % (4 * blocks) == 0 and block.bytes >= SMALLEST_BLOCK_BYTES
            if blocks == 1 or (is_even and not self.is_in_place):
                layer = self._layer(block, waits_for_weights=False)
                yield with_weights_in_ram(layer, blocks, block.channels, self.chip)

    def _layer(self, matrix: Matrix, tiles: int = 1, waits_for_weights: bool = True) -> Candidate:
        problem, geometry, chip, pixels = self.problem, self.geometry, self.chip, matrix.tile.pixels
        full = multiply(matrix, chip) if tiles == 1 else multiply_group(matrix, tiles, chip)
        # Where the pixels of a call do not divide into full tiles, narrow tiles of one pixel fewer come first.
        narrow = multiply(narrowed(matrix, pixels - 1), chip) if geometry.x.output % pixels else None
        functions = [each for each in (full, narrow) if each]
        parameters = {"pixels": pixels, "tiles": tiles, "steps": self.steps, "pitch": matrix.pitch}
        parameters_of_code = {"multiply": full.code, "narrow": narrow and narrow.code, **parameters}
        arguments: dict[str, Argument]
        if self.is_contiguous:
            wideners = [widen(pixels - index, geometry.input_channels, chip) for index in range(len(functions))]
            gathering = Cost(
                per_row=geometry.x.output / pixels * (wideners[0].cycles + 10), code_bytes=70 * len(functions)
            )
            functions += wideners
        else:
            gathering = self._gathering()
        cost = self._cost(matrix, tiles, functions, gathering, waits_for_weights)
        segments = self._segments(cost, pixels * tiles)
        if self.is_contiguous:
            name = f"pointwise_{geometry.input_channels}_to_{matrix.channels}"
            code = Code(
                "dsp/convolution.pointwise", name=name, widen=tuple(w.code for w in wideners), **parameters_of_code
            )
            arguments = {"input": Read(problem.input, "rows"), "output": problem.write}
            arguments["pixels"] = RowCount(geometry.x.output // segments)
        else:
            window = {"geometry": geometry, "span": self.span, "spans": self.spans_per_row, "segments": segments}
            name, zero_point = f"convolve_{shape_name(geometry)}", problem.input.zero_point
            code = Code("dsp/convolution.convolve", name=name, zero_point=zero_point, **window, **parameters_of_code)
            arguments = self.window_arguments(zero_point, segments)
        arguments |= {"weights": self.packed(matrix), "scratch": Scratch(4 * self.steps * pixels * tiles)}
        return Candidate(
            code,
            arguments,
            geometry.y.output * segments,
            grain(geometry, pixels),
            geometry.batch,
            in_place=self.is_in_place,
            multiplies=problem.multiplies,
            cost=replace(cost, per_row=cost.per_row / segments + (self.row_table_cycles() if segments > 1 else 0)),
        )

    def _segments(self, cost: Cost, group: int) -> int:
        """Into how many of the layer's rows each row of the image is cut, so that one of them fits a time slice.

        Unlike a cut by channels, this gathers no window twice, and the output can still overlap the input.
        """
        width, longest = self.geometry.x.output, self.chip.longest_call
        if longest is None or group == 1 or cost.cycles(1) <= longest:
            return 1
        counts = [count for count in range(1, width // group + 1) if width % (count * group) == 0] or [1]
        fixed = cost.per_call + self.row_table_cycles()
        return next((count for count in counts if fixed + cost.per_row / count <= longest), counts[-1])

    def _cost(self, matrix: Matrix, tiles: int, functions: list[Function], gathering: Cost, waits: bool) -> Cost:
        geometry, chip, pixels = self.geometry, self.chip, matrix.tile.pixels
        code_bytes = gathering.code_bytes + sum(function.bytes for function in functions)
        is_cached = matrix.bytes <= chip.flash.data_cache_bytes
        reading = chip.flash_waits(matrix.bytes) if waits else 0
        per_group = functions[0].cycles + (0 if is_cached else reading)
        # The gathering and the product take turns in the code cache.
        overflow = gathering.code_bytes / 2 + functions[0].bytes - chip.flash.code_cache_bytes
        per_group += chip.code_waits(min(max(0, 5 * overflow), overflow + chip.flash.code_cache_bytes))
        per_row = gathering.per_row + geometry.x.output / (pixels * tiles) * per_group
        per_call = 30 + chip.code_waits(code_bytes) + (reading if is_cached else 0 if tiles == 1 else reading / 2)
        remainder = 0.0
        if geometry.x.output % pixels:
            narrow = functions[1].cycles + (0 if is_cached else reading)
            remainder = (pixels - 1) / 2 * max(0, narrow - per_group / tiles * (pixels - 1) / pixels)
        # A time series is cut at multiples of the tile, so only its last call has narrow ones.
        once, per_call = (remainder, per_call) if geometry.x.output == 1 else (0, per_call + remainder)
        batch = geometry.batch
        return Cost(once=batch * once, per_call=batch * per_call, per_row=batch * per_row, code_bytes=code_bytes)

    def _gathering(self) -> Cost:
        """What the C of `convolve` in the template takes, apart from the products."""
        geometry, x = self.geometry, self.geometry.x
        words = self.spans_per_row * ceil_div(self.span.bytes, 4)
        last_left = x.input - x.extent - (4 - min(4, self.span.bytes)) / geometry.input_channels
        inside = sum(0 <= pixel * x.stride - x.padding <= last_left for pixel in range(min(x.output, 4096)))
        border = min(x.output, 4096) - inside
        per_word = 6 if self.chip.has(Feature.UNALIGNED) else 13
        per_pixel = 18 + geometry.y.taps * (4 + words * per_word)
        per_row = self.row_table_cycles() + x.output * per_pixel + border * (20 + geometry.y.taps * words * 9)
        return Cost(per_row=per_row, code_bytes=330 + 15 * min(geometry.y.taps * words, 18) + 60 * min(words, 3))
