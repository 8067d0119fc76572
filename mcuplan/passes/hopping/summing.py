"""A mean or a sum of integers over the whole window, as a running total to which each hop adds its own rows."""

from collections.abc import Iterator, Mapping

from mcuplan.ir.arguments import Argument, Code, FirstRow, Read, RowCount, Write
from mcuplan.ir.candidate import Candidate, Context, Lowered
from mcuplan.ir.cost import Cost
from mcuplan.ir.graph import Operator, Tensor
from mcuplan.ops.pooling import PoolOperator
from mcuplan.ops.reduction import Total
from mcuplan.ops.scalings import is_quantized
from mcuplan.passes.hopping.forms import reduces_window
from mcuplan.passes.hopping.keeping import counter
from mcuplan.passes.hopping.motion import Motion
from mcuplan.passes.hopping.series import Series
from mcuplan.passes.hopping.sliding import part_of

_SLOWNESS = 4
"""The running total takes about so many times longer for an element than a tuned kernel does for the whole window."""


def suits_running_total(operator: Operator, motions: Mapping[Tensor, Motion]) -> bool:
    """Whether it adds up the integers of each channel over the whole window, of which a hop changes only a little."""
    if not isinstance(operator, PoolOperator | Total) or not (motion := motions.get(operator.input)):
        return False
    input, channels = operator.input, operator.output.count
    is_integer_mean = operator.kind == "AVERAGE_POOL_2D" and input.type != "float32"
    is_sum = is_quantized(input) if isinstance(operator, Total) else is_integer_mean
    touched = motion.head + motion.tail + motion.shift
    is_worthwhile = is_sum and _SLOWNESS * touched < input.count
    return is_worthwhile and reduces_window(operator) and not any(count % channels for count in motion)


def summed_spans(series: Series) -> tuple[range, range]:
    """The head with the elements that leave the total next, and the tail."""
    return range(series.between.start + series.motion.shift), range(series.between.stop, series.tensor.count)


def running_total(whole: Operator, series: Series) -> Operator:
    totals = counter(f"totals of {whole.input.name}", whole.output.count)
    inputs = totals, *map(series.take, summed_spans(series))
    return RunningTotal(inputs=inputs, outputs=whole.outputs, whole=whole, shift=series.motion.shift, **part_of(whole))


class RunningTotal(Operator):
    """Takes the place of `whole`. A variable holds the sums of the rows between the input's head and its tail.

    Its inputs are that variable, the head with the `shift` elements that follow it, and the tail.
    """

    whole: Operator
    shift: int

    def lower(self, context: Context) -> Iterator[Lowered]:
        totals, head, tail = self.inputs
        channels, touched = self.output.count, head.count + tail.count
        arguments: dict[str, Argument] = {"totals": Write(totals), "head": Read(head), "tail": Read(tail)}
        arguments |= {"output": Write(self.output), "first_channel": FirstRow(), "count": RowCount()}
        if isinstance(self.whole, Total):
            (problem,) = self.whole.lower(context)
            arguments |= problem.formula.arguments
        else:
            assert isinstance(self.whole, PoolOperator)
            low, high = self.whole.output_range
            arguments |= {"depth": self.whole.input.count // channels, "low": int(low), "high": int(high)}
        sizes = {"channels": channels, "head": head.count - self.shift, "tail": tail.count, "shift": self.shift}
        code = Code("state.running_total", type=tail.type, is_pool=isinstance(self.whole, PoolOperator), **sizes)
        work = {"load": touched + channels, "store": 2 * channels, "instruction": 4 * touched + 30 * channels}
        yield Candidate(code, arguments, rows=channels, cost=Cost(work=work, code_bytes=250))
