"""The operators that write a ring in the state and read it. A ring turns, so the rows that stay in it never move."""

from collections.abc import Iterator
from dataclasses import replace

from mcuplan.integers import ceil_div, round_up
from mcuplan.ir.arguments import Argument, Code, FirstRow, Read, RowCount, Write
from mcuplan.ir.candidate import Candidate, Context, Copy, Lowered
from mcuplan.ir.cost import Cost
from mcuplan.ir.graph import Operator
from mcuplan.ir.problems import Axis, Contraction, Pooling
from mcuplan.ir.problems.ring import RingWindows
from mcuplan.ops.convolution import Convolution
from mcuplan.ops.movement import copying_cost
from mcuplan.ops.pooling import PoolOperator
from mcuplan.ops.windows import simplified
from mcuplan.passes.hopping.keeping import BLOCK_BYTES
from mcuplan.passes.hopping.sliding import for_rows, row_size, time_axis, with_rows

_TILE_ROWS = 12
"""A multiple of the rows in any kernel's tile."""


class CopyRing(Operator):
    """Copies some elements out of a ring. Or, if it has a third input, turns the ring and copies that into it.

    Its first inputs are the ring and its position. The elements start at `position * step + offset`, and wrap around.
    """

    step: int
    offset: int
    turn: int = 0
    """The steps by which the position goes on."""

    def lower(self, context: Context) -> Iterator[Lowered]:
        ring, position, *new = self.inputs
        if ring.count == self.step:  # Each run replaces all of it, so it never turns.
            yield Copy(new[0], ring) if new else Copy(ring, self.output, self.offset * ring.dtype.itemsize)
            return
        (rows,), own, other = (new, Write, Read) if new else (self.outputs, Read, Write)
        arguments: dict[str, Argument] = {"ring": own(ring), "position": own(position), "rows": other(rows)}
        sizes = {"size": ring.count, "step": self.step, "offset": self.offset % ring.count, "length": rows.count}
        in_bytes = {name: count * ring.dtype.itemsize for name, count in sizes.items()}
        work = {**copying_cost(rows.bytes, rows.bytes).work, "instruction": 14}
        yield Candidate(
            Code(f"state.{'write' if new else 'read'}_ring", block=BLOCK_BYTES, turn=self.turn, **in_bytes),
            arguments | {"first_block": FirstRow(), "blocks": RowCount()},
            rows=ceil_div(rows.bytes, BLOCK_BYTES),
            ordered=True,
            cost=Cost(work=work, code_bytes=70),
        )


class SlideOnRing(Operator):
    """Gives some `rows` of the output of `whole`. Its inputs are a ring with the rows under them, and its position."""

    whole: Operator
    slide: Axis
    rows: range

    def lower(self, context: Context) -> Iterator[RingWindows]:
        (ring, position), whole, slide = self.inputs, self.whole, self.slide
        slots = ring.count // row_size(whole.input)
        # More rows let the window start anywhere. Whole tiles of them leave the same rest, and so the same estimates.
        rows = len(self.rows) + round_up(slots // slide.stride, _TILE_ROWS)
        longer = replace(slide, input=(rows - 1) * slide.stride + slide.extent, output=rows, padding=0)
        output = with_rows(whole.output, rows, time_axis(whole.input))
        parts = {whole.input: with_rows(whole.input, longer.input), whole.output: output}
        unrolled = for_rows(whole, longer, range(rows), parts)
        assert isinstance(unrolled, Convolution | PoolOperator)
        (problem,) = unrolled.lower(context)
        assert isinstance(problem, Contraction | Pooling)
        yield RingWindows(problem, ring, slots, position, self.output, len(self.rows))


def can_read_ring(operator: Operator, slide: Axis, rows: range) -> bool:
    """Whether its kernels find each input row by its number, and these rows of its output meet no padding."""
    if not isinstance(operator, Convolution | PoolOperator) or slide.taps == 1:
        return False
    is_unpadded = rows[0] in slide.unpadded and rows[-1] in slide.unpadded
    # A pool of the whole window has faster kernels, which take their input in order.
    is_global_pool = isinstance(operator, PoolOperator) and slide.output == 1 and not operator.is_excerpt
    return is_unpadded and not is_global_pool and simplified(operator.geometry())[0].y == slide
