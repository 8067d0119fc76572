"""The ways in which a driver brings windows into a tile's buffer: templates/kernels/gathering.c.j2.

Each walks over the window and deals with padding. Where moving the inputs takes special instructions, the microkernel
supplies those.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from mcuplan.integers import ceil_div
from mcuplan.ir.arguments import Code, c_type
from mcuplan.ir.problems import Axis
from mcuplan.kernels.routine import Routine
from mcuplan.kernels.windows import WindowedKernel

MOST_STACK_BYTES = 448
"""A buffer that is no larger may lie on the stack, where a table of pointers would take nearly as much."""
COPIED_AT_ONCE = 16
"""The elements that one pass of a copying loop moves."""


@dataclass(frozen=True, kw_only=True)
class Gatherer:
    """Its routines take `lines`, where the window starts as `left` or `column`, its slot `to`, and perhaps `pixels`."""

    type: str
    """The C type of the buffer's elements."""
    element_bytes: int
    tile_length: int
    """The elements of one full tile."""
    slot_step: int = 0
    """The elements from one pixel's slot to the next one's."""
    slack: int = 0
    """Elements behind the last window that may be read."""
    may_use_stack: bool = False
    anywhere: Routine | None = None
    inside: Routine | None = None
    """A faster one, for the windows of a full tile that start from 0 to `last_left`."""
    last_left: int = -1
    by_tile: tuple[Routine, ...] = ()
    """In place of those, for a pointwise layer: functions (input, to) for a full tile and for a narrow one."""


def runs_per_row(x: Axis) -> int:
    """A row of the window is one run of adjacent inputs, unless padding or dilation makes each tap one."""
    return x.taps if x.is_padded or x.dilation > 1 else 1


def _routine(
    kernel: WindowedKernel[Any], macro: str, parameters: list[str], cycles: float, bytes: float, **facts: object
) -> Routine:
    geometry, type = kernel.geometry, kernel.problem.input.type
    name = f"{macro}_{geometry.y.taps}x{geometry.x.taps}x{geometry.input_channels}"
    facts |= {"type": type, "height": geometry.y.taps, "x": geometry.x, "depth": geometry.input_channels}
    parameters = [f"const {c_type(type)} *const *lines", *parameters]
    return replace(Routine.in_c(f"gathering.{macro}", name, parameters, cycles, bytes, **facts), passes=0)


def pointers(
    kernel: WindowedKernel[Any], pixels: int, per_row: int, *, has_padding_rows: bool, by_columns: bool = False
) -> Gatherer:
    """Copies nothing. The buffer is a table [pixel][run], with so many runs for each row of the window."""
    geometry, pointer = kernel.geometry, f"const {c_type(kernel.problem.input.type)} *"
    runs, tests_rows = geometry.y.taps * per_row, geometry.y.is_padded and not has_padding_rows
    parameters = ["int32_t column", f"{pointer}*to", *[f"{pointer}padding"] * (tests_rows or geometry.x.is_padded)]
    cycles = kernel.chip.prices.of(
        load=geometry.y.taps, store=runs, step=runs * (1 + tests_rows + geometry.x.is_padded)
    )
    facts = {"runs": per_row, "tests_rows": tests_rows, "by_columns": by_columns}
    routine = _routine(kernel, "find_runs", parameters, cycles, 10 * min(runs, 16), **facts)
    # The table counts as empty, since it always lies on the stack.
    return Gatherer(
        type=pointer, element_bytes=0, tile_length=pixels * runs, slot_step=runs, may_use_stack=True, anywhere=routine
    )


def copies(kernel: WindowedKernel[Any], pixels: int, type: str, step: int) -> Gatherer:
    """Each window becomes one run of this type, `step` elements after the one before. Rows of padding are NULL."""
    geometry, element, per_row = kernel.geometry, c_type(type), runs_per_row(kernel.geometry.x)
    parameters = ["int32_t column", f"{element} *to", *[f"{element} fill"] * geometry.is_padded]
    x, depth, prices = geometry.x, geometry.input_channels, kernel.chip.prices
    inside = Axis(x.taps, 1, x.taps) if per_row > 1 and x.dilation == 1 and len(x.unpadded) > 1 else None

    def copying(runs: int, most: int) -> tuple[float, int]:
        """The cycles and the bytes of a window whose rows are so many runs."""
        length = x.taps // runs * depth
        loops = length // most * (length >= 2 * most)
        run = prices.of(load=length, store=length, loop=1 + loops, step=4 + 2 * loops)
        return geometry.y.taps * runs * run, 60 + 6 * (length - most * max(0, loops - 1))

    cycles, size = copying(per_row, 4 if inside else COPIED_AT_ONCE)
    if inside:
        quick, extra = copying(1, COPIED_AT_ONCE)
        cycles, size = cycles + (quick - cycles) * len(x.unpadded) / x.output, size + extra
    facts = {"runs": per_row, "tests_rows": geometry.y.is_padded, "inside": inside, "most": COPIED_AT_ONCE}
    routine = _routine(kernel, "copy_window", parameters, cycles, size, **facts)
    return Gatherer(
        type=element,
        element_bytes=np.dtype(type).itemsize,
        tile_length=pixels * step,
        slot_step=step,
        may_use_stack=True,
        anywhere=routine.given(fill=f"({element}){kernel.fill}"),
    )


def words(kernel: WindowedKernel[Any], pixels: int, length: int, load: Code, puts: tuple[Code, Code]) -> Gatherer:
    """Reads bytes four at a time, and interleaves the pixels word by word. Each gets `length` words.

    A span is the adjacent bytes under the filter: a row of it, or one pixel if it is dilated. Nothing past it may be
    read, so if its length is no multiple of 4, the second word starts inside the first. `load` gives the word at an
    address. `puts` are functions (to, stride, word) that return the next `to`: for such a first word, and for others.
    """
    x, depth, height = kernel.geometry.x, kernel.geometry.input_channels, kernel.geometry.y.taps
    spans = x.taps if x.dilation > 1 else 1
    span = x.taps // spans * depth
    count, per_word = spans * ceil_div(span, 4), 6 if kernel.chip.reads_unaligned else 13
    cycles, facts = 8 + height * (4 + count * per_word), {"spans": spans, "load": load, "puts": puts}
    parameters = ["int32_t left", "uint32_t *to"]
    inside = _routine(kernel, "gather_inside", parameters, cycles, 15 * min(height * count, 18), pixels=pixels, **facts)
    parameters += ["int32_t pixels", *["const float *range"] * isinstance(kernel.fill, str)]
    cycles += 20 + height * count * 9
    anywhere = _routine(
        kernel, "gather_anywhere", parameters, cycles, 200 + 60 * min(count, 3), fill=kernel.fill, **facts
    )
    last_left = (x.input - (spans - 1) * x.dilation) * depth - max(span, 4)
    return Gatherer(
        type="uint32_t",
        element_bytes=4,
        tile_length=pixels * length,
        slot_step=1,
        anywhere=anywhere,
        inside=inside if last_left >= 0 else None,
        last_left=last_left,
    )


def columns(kernel: WindowedKernel[Any], count: int, gap: int, copy: Routine, fill: Routine) -> Routine:
    """Lays so many columns of the window's rows, `gap` apart, side by side in `to`: [x, y, channel].

    Overlapping windows then share their inputs. `copy` is a function (strip, lines, offset, columns) for those inside
    the image, and `fill` is like memset.
    """
    x, type = kernel.geometry.x, kernel.problem.input.type
    parameters = ["int32_t column", "int32_t columns", f"{c_type(type)} *to", *["int32_t fill"] * x.is_padded]
    # Only the two ends of a row need filling.
    filling = (fill.cycles + 8) * min(2, 2 * count / x.input if count > x.taps else 2 / x.output) * x.is_padded
    cycles, size = copy.cycles + filling + (12 if x.output > 1 else 0), copy.bytes + (90 + fill.bytes) * x.is_padded
    facts = {
        "size": kernel.problem.input.dtype.itemsize,
        "copy": copy.code,
        "filler": fill.code if x.is_padded else None,
    }
    routine = _routine(kernel, "gather_columns", parameters, cycles, size, gap=gap, **facts)
    return routine.given(columns=count, fill=kernel.fill if isinstance(kernel.fill, str) else int(kernel.fill))
