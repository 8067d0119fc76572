"""Cuts a schedule's calls into pieces that are short enough for `--max-slice`.

A piece touches only bytes that its call would have touched, so the cuts change no buffer and no address.
"""

import bisect
import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from mcuplan.chips.chip import MANAGER_CYCLES, SLICE_FILL, SLICED_CALL_CYCLES
from mcuplan.integers import ceil_div, round_up
from mcuplan.ir.program import Delimiter, KernelCall, Layer
from mcuplan.kernels.margins import margin_of
from mcuplan.ops.custom import Custom
from mcuplan.options import Options
from mcuplan.schedule.steps import Schedule


class Slicing(NamedTuple):
    """How the calls of one layer are cut. A slice can end after any piece."""

    rows: int
    """The most rows in a piece. Each call is cut from its own first row, so only its last piece is shorter."""
    images: int
    """The most images in a piece. It is 1 wherever rows are cut."""
    cycles: float
    """The estimate for the longest piece, with its margin and without `once`."""
    once: float
    """The cycles that the layer's very first piece takes on top."""
    bands: int
    """How often the kernel is called for each image, over all the layer's calls."""
    pieces: int


def slice_budget(options: Options) -> float:
    """The estimated cycles that one `net_step` may spend on pieces."""
    return SLICE_FILL * (options.slice_cycles or math.inf) - options.processor.step_cycles


def slicings(schedule: Schedule, options: Options) -> list[Slicing]:
    """One for each layer. Without `--max-slice`, every call is one piece."""
    budget, layers = slice_budget(options), schedule.program.layers
    lengths: list[list[int]] = [[] for _ in layers]
    for call in (call for step in schedule.steps for call in step.calls):
        lengths[call.layer].append(call.rows)
    stalls = schedule.stalls or [0] * len(layers)
    facts = zip(layers, (own or [0] for own in lengths), stalls, _managing(schedule, options), strict=True)
    return [_slicing(*each, budget) for each in facts]


def _managing(schedule: Schedule, options: Options) -> Iterator[float]:
    """By layer, the cycles of the memory manager. When a run ends, one with a heap also visits every buffer."""
    layers, per_buffer = schedule.program.layers, MANAGER_CYCLES[options.memory_manager]
    has_heap = options.memory_manager in ("simple", "buddy")
    ending = options.processor.prices.of(load=2, loop=1) * len(schedule.buffers) * has_heap
    for layer, following in itertools.zip_longest(layers, layers[1:]):
        is_last = following is None or isinstance(following, Delimiter)
        yield per_buffer * max(2, len(layer.operands) + len(layer.scratches)) + ending * is_last


def piece_cycles(layer: Layer, rows: int, images: int, stall: float = 0, margin: float = 1) -> float:
    """`stall` is the whole layer's wait for slow RAM. Like its costs, that covers all its images together."""
    # A tile that is not full takes as long as a full one.
    rows = min(round_up(rows, layer.grain), layer.rows) if layer.multiplies else rows
    per_row = layer.cost.per_row + stall / max(1, layer.rows)
    return SLICED_CALL_CYCLES + margin * images * (layer.cost.per_call + rows * per_row) / max(1, layer.batch)


def _slicing(layer: Layer, call_rows: Sequence[int], stall: float, managing: float, budget: float) -> Slicing:
    """Takes whole images if one fits the budget, and otherwise bands of rows, image by image.

    The memory manager's cycles come before the first piece and after the last, so each piece leaves room for them.
    """
    margin = margin_of(layer.kernel) if isinstance(layer, KernelCall) and math.isfinite(budget) else 1
    longest, once = max(call_rows), margin * layer.cost.once
    room = budget - once - managing
    images = _most(layer.batch, 1, lambda count: piece_cycles(layer, longest, count, stall, margin) <= room)
    rows = _most(longest, layer.grain, lambda count: piece_cycles(layer, count, 1, stall, margin) <= room)
    # Nothing is known of the user's own function, so it gets a slice to itself.
    is_unknown = isinstance(layer.operator, Custom) and math.isfinite(budget)
    cycles = budget - once if is_unknown else managing + piece_cycles(layer, rows, images, stall, margin)
    bands = sum(max(1, ceil_div(count, rows)) for count in call_rows)
    return Slicing(rows, images, cycles, once, bands, bands * ceil_div(layer.batch, images))


def _most(whole: int, grain: int, fits: Callable[[int], bool]) -> int:
    """The largest count that fits, and at least 1. Short of the whole, it is a multiple of the grain if one fits."""
    most = bisect.bisect_left(range(1, whole + 1), True, key=lambda count: not fits(count))
    return max(1, most if most == whole else most // grain * grain or most)
