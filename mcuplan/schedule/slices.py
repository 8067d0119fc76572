"""Cuts a schedule's calls into pieces that are short enough for `--max-slice`.

A piece touches only bytes that its call would have touched, so the cuts change no buffer and no address.
"""

import bisect
import math
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from mcuplan.chips.chip import SLICE_FILL, SLICED_CALL_CYCLES, Chip
from mcuplan.ir.program import Layer
from mcuplan.measured import on_chip
from mcuplan.ops.custom import Custom
from mcuplan.options import Options
from mcuplan.schedule.steps import Call, Schedule, Step


class Piece(NamedTuple):
    """One call of a kernel for each of its images."""

    layer: int
    rows: range
    images: range
    cycles: float
    """An estimate."""


def slice_budget(options: Options) -> float:
    """The estimated cycles that one `net_step` may spend."""
    return SLICE_FILL * (options.slice_cycles or math.inf)


def pieces_of(schedule: Schedule, options: Options) -> list[list[Piece]]:
    """For each step, in the order in which they run. Every layer has at least one."""
    layers = [on_chip(layer, Chip.of(options)) for layer in schedule.program.layers]
    return [list(_pieces_of_step(step, layers, slice_budget(options))) for step in schedule.steps]


def _pieces_of_step(step: Step, layers: Sequence[Layer], budget: float) -> Iterator[Piece]:
    begun = set()
    for call in step.calls or [Call(step.layers.start, 0, 0)]:
        yield from _pieces_of_call(call, layers[call.layer], budget, is_first=call.layer not in begun)
        begun.add(call.layer)


def _pieces_of_call(call: Call, layer: Layer, budget: float, *, is_first: bool) -> Iterator[Piece]:
    """Whole images if one fits the budget, and otherwise bands of rows, image by image."""
    once = layer.cost.once if is_first else 0

    def cycles(rows: int, images: int) -> float:
        each_image = (layer.cost.per_call + rows * layer.cost.per_row) / max(1, layer.batch)
        return once + SLICED_CALL_CYCLES + images * each_image

    all_rows = range(call.first_row, call.first_row + call.rows)
    for images in _bands(range(layer.batch), 1, lambda count: cycles(call.rows, count) <= budget):
        for rows in _bands(all_rows, layer.grain, lambda count: cycles(count, 1) <= budget):
            # Nothing is known of the user's own function, so it gets a slice to itself.
            is_unknown = isinstance(layer.operator, Custom) and math.isfinite(budget)
            yield Piece(call.layer, rows, images, budget if is_unknown else cycles(len(rows), len(images)))
            once = 0


def _bands(whole: range, grain: int, fits: Callable[[int], bool]) -> Iterator[range]:
    """The longest stretches that fit, in multiples of the grain if one grain fits, and at least 1 long."""
    while len(whole) > 1 and not fits(len(whole)):
        most = bisect.bisect_left(range(1, len(whole)), True, key=lambda count: not fits(count))
        length = most // grain * grain or most or 1
        yield whole[:length]
        whole = whole[length:]
    yield whole
