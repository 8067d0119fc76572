"""A mean or a sum of integers over the whole window, as a running total to which each hop adds its own rows."""

from collections.abc import Iterator
from dataclasses import dataclass

from mcuplan.ir.arguments import Argument, Code, FirstRow, Read, RowCount, Write
from mcuplan.ir.candidate import Candidate, Context, Lowered
from mcuplan.ir.cost import Cost
from mcuplan.ir.graph import OMITTED, Operator
from mcuplan.ops.pooling import PoolOperator
from mcuplan.ops.reduction import Total
from mcuplan.ops.scalings import is_quantized
from mcuplan.passes.hopping.motion import Motion

_SLOWNESS = 4
"""The running total takes about so many times longer for an element than a tuned kernel does for the whole window."""


def suits_running_total(operator: Operator, motion: Motion) -> bool:
    """Whether it adds up the integers of each channel over the whole window, of which a hop changes only a little."""
    input, channels = operator.input, operator.output.count if operator.outputs else 0
    if isinstance(operator, PoolOperator):
        covers_all = all(axis.output == 1 and axis.taps - axis.padding >= axis.input for axis in operator.axes())
        is_sum = operator.kind == "AVERAGE_POOL_2D" and input.type != "float32" and covers_all and input.shape[0] == 1
    elif isinstance(operator, Total):
        kept = [axis for axis, size in enumerate(input.shape) if size > 1 and axis not in operator.axes]
        is_sum = is_quantized(input) and all(axis < min(kept, default=axis + 1) for axis in operator.axes)
    else:
        return False
    touched = motion.head + motion.tail + 2 * motion.shift
    return is_sum and not any(count % channels for count in motion) and _SLOWNESS * touched < input.count


@dataclass(frozen=True, eq=False, kw_only=True)
class RunningTotal(Operator):
    """Takes the place of `whole`. A ring holds the rows between the input's head and tail, and `totals` their sums.

    Its inputs are that ring, the position of its oldest element, the totals, the new tail, and the new head if any.
    """

    whole: Operator
    shift: int

    def lower(self, context: Context) -> Iterator[Lowered]:
        ring, position, totals, tail, head, *_ = *self.inputs, OMITTED
        channels, touched = self.output.count, tail.count + head.count + 2 * self.shift
        arguments: dict[str, Argument] = {"ring": Write(ring), "position": Write(position), "totals": Write(totals)}
        arguments |= {"head": Read(head), "tail": Read(tail), "output": Write(self.output)}
        arguments |= {"first_channel": FirstRow(), "count": RowCount()}
        if isinstance(self.whole, Total):
            (problem,) = self.whole.lower(context)
            arguments |= problem.formula.arguments
        else:
            assert isinstance(self.whole, PoolOperator)
            low, high = self.whole.output_range
            arguments |= {"depth": self.whole.input.count // channels, "low": int(low), "high": int(high)}
        sizes = {"channels": channels, "ring": ring.count, "head": head.count, "tail": tail.count, "shift": self.shift}
        code = Code("state.running_total", type=tail.type, is_pool=isinstance(self.whole, PoolOperator), **sizes)
        work = {"load": touched + channels, "store": self.shift + 2 * channels}
        work["instruction"] = 5 * touched + 30 * channels
        yield Candidate(code, arguments, rows=channels, ordered=True, cost=Cost(work=work, code_bytes=250))
