"""Runs a time series a block of steps at a time, each block as one row of an image.

Each step is a row of its own. Where an output reads few channels, finding its inputs takes longer than the products.
Side by side, the steps of a block share that work and their loads, and the taps of a window are contiguous. A block
that meets padding, or the end of a ring, is first copied to scratch.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from mcuplan.integers import ceil_div, round_up
from mcuplan.ir.arguments import Code, Scratch, Struct
from mcuplan.ir.candidate import PLAIN_C, Candidate
from mcuplan.ir.cost import Cost
from mcuplan.ir.problems import Axis, Contraction, Geometry
from mcuplan.kernels.common import shape_name
from mcuplan.kernels.inner import Surroundings, Value, candidates_for, inner_call
from mcuplan.kernels.kernel import Kernel, register
from mcuplan.kernels.windows import ring_arguments

BLOCKS = (16, 12, 8)
"""The output steps of a block, among which the one that wastes the least is taken."""
WIDEST = 8
"""The input channels that one output channel reads. With more, little of the time is spent on finding them."""
SHARE_AT_RING_END = 1 / 8
"""Of the blocks. It is a guess, since only the scheduler knows whether the input is a ring."""
LONGEST_INLINE_COPY = 64
"""The most bytes that gcc copies without calling memcpy."""


@register
class SeriesInBlocks(Kernel[Contraction]):
    name = "blocks of steps"
    solves = Contraction

    def applies(self) -> bool:
        problem = self.problem.simplified
        geometry, y = problem.geometry, problem.geometry.y
        is_series = geometry.x.is_identity and geometry.x.input == 1 and y.stride < y.extent and y.output >= BLOCKS[0]
        is_whole = problem.is_constant and not problem.is_transposed and problem.pixel_pitch == geometry.output_channels
        if not (is_series and is_whole) or problem.depth > WIDEST or problem.variant == "hybrid":
            return False
        return bool(np.isfinite(problem.weights).all())  # Padding is multiplied too, and 0 times infinity is not 0.

    def candidates(self) -> Iterator[Candidate]:
        problem = self.problem.simplified
        geometry, y = problem.geometry, problem.geometry.y
        steps = min(BLOCKS, key=lambda size: -y.output % size)
        along = Axis((steps - 1) * y.stride + y.extent, steps, y.taps, y.stride, y.dilation)
        block = replace(
            problem,
            input=replace(problem.input, shape=(along.input, geometry.input_channels)),
            output=replace(problem.output, shape=(steps, geometry.output_channels)),
            geometry=Geometry(1, Axis(1, 1), along, geometry.input_channels, geometry.output_channels),
            weights=problem.weights.swapaxes(-3, -2),
        )
        for layer in candidates_for(block, self.chip):
            # A struct describes the input's ring, which a block in scratch has not.
            is_shared = any(isinstance(argument, Struct) for argument in layer.values)
            if not (is_shared or layer.is_packed or layer.kernel_name == PLAIN_C):
                yield self._in_blocks(block, layer)
                return

    @property
    def _copies_by_elements(self) -> bool:
        """Whether to write the copy of a step out. Where words must be aligned, the compiler would call memcpy."""
        return not self.chip.reads_unaligned and self.problem.geometry.input_channels <= 2 * WIDEST

    @property
    def _copying_cycles(self) -> float:
        prices, channels = self.chip.prices, self.problem.geometry.input_channels
        size = channels * self.problem.input.dtype.itemsize
        if self._copies_by_elements or (self.chip.reads_unaligned and size <= LONGEST_INLINE_COPY):
            moves = channels if self._copies_by_elements else ceil_div(size, 4)
            return prices.of(load=moves, store=moves)
        return prices.of(**{"memcpy call": 1, "memcpy byte, unaligned" if size % 4 else "memcpy byte": size})

    def _in_blocks(self, block: Contraction, layer: Candidate) -> Candidate:
        problem, geometry, along = self.problem, self.problem.geometry, block.geometry.x
        tensors = {block.input: Value("inputs"), block.output: Value("outputs")}
        call, gained = inner_call([layer], "block", Surroundings(tensors))
        inputs_bytes = round_up(block.input.bytes, 4)
        arguments = ring_arguments(problem, problem.window) | {"block": Scratch(inputs_bytes + block.output.bytes)}
        arguments |= {"scratch": layer.scratches[0]} if layer.scratches else {}
        code = Code(
            "rewritten.by_blocks",
            name=f"series_{shape_name(geometry)}",
            types=(problem.input.type, problem.output.type),
            extras=tuple(name for name in ("block", "scratch") if name in arguments),
            geometry=replace(geometry, batch=1),
            along=along,
            by_elements=self._copies_by_elements,
            span=replace(geometry.y, taps=geometry.y.extent, dilation=1),
            inputs_length=inputs_bytes // problem.input.dtype.itemsize,
            fill=problem.input.zero_point if problem.input.type != "float32" else 0,
            each=call,
        )
        return Candidate(
            code,
            arguments | gained,
            geometry.y.output,
            grain=along.output,
            batch=geometry.batch,
            multiplies=problem.multiplies,
            cost=self._cost(block, layer.cost),
            is_bulky=True,
            kernel_name=f"{layer.kernel_name} on {self.name}",
        )

    def _cost(self, block: Contraction, inner: Cost) -> Cost:
        geometry, along = self.problem.geometry, block.geometry.x
        gathering = along.input * (self.chip.prices.of(step=6, loop=1) + self._copying_cycles)
        # Blocks are copied at the padded ends, and at the end of a ring. A time slice must allow for all being copied.
        ends = 2 * geometry.y.is_padded * along.output / geometry.y.output
        copied = 1 if self.chip.longest_call else min(1, ends + SHARE_AT_RING_END)
        each_block = geometry.batch * (45 + copied * gathering + inner.cycles(1))
        cost = Cost(per_call=20, per_row=each_block / along.output, code_bytes=inner.code_bytes + 200)
        # A short block takes the time of a whole one, and both its inputs and its outputs are copied. Any time slice
        # may end in one.
        short = each_block + geometry.batch * ((1 - copied) * gathering + block.output.bytes)
        rest = geometry.y.output % along.output
        if self.chip.longest_call:
            return replace(cost, per_call=cost.per_call + short)
        return replace(cost, once=short - rest * cost.per_row) if rest else cost
