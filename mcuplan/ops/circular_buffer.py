"""TFLM's CIRCULAR_BUFFER, which holds the last few inputs of a streaming convolution and gives it its stride."""

from collections.abc import Iterator, Sequence

from mcuplan.ir.arguments import Code, Read, Write
from mcuplan.ir.candidate import Candidate, Context, Copy, Lowered
from mcuplan.ir.cost import Cost
from mcuplan.ir.graph import Shape
from mcuplan.ops.movement import copying_cost
from mcuplan.ops.registry import register, supported_only_if, valid_only_if
from mcuplan.ops.streams import Stateful

_UNSTRIDED_SLOTS = (5, 13, 25)
"""Old models have no cycles_max. TFLM gives their buffers a stride of 1 at these lengths, and of 2 at others."""


@register("CIRCULAR_BUFFER", types=["int8"], custom=True)
class CircularBuffer(Stateful):
    """The operators after it run only once in `stride` runs. `passes.strides` puts them into an IF for that."""

    cycles_max: int = 0

    @property
    def stride(self) -> int:
        return self.cycles_max or (1 if self.output.shape[1] in _UNSTRIDED_SLOTS else 2)

    @valid_only_if
    def operands_agree(self) -> bool:
        """The input is [batch, 1, width, depth], and the output is int8 [batch, slots, width, depth], not empty."""
        shape = self.output.shape
        fits = len(shape) == 4 and self.input.shape == (shape[0], 1, *shape[2:])
        return fits and self.output.type == "int8" and self.output.count > 0

    @valid_only_if
    def stride_is_in_range(self) -> bool:
        """cycles_max is not negative."""
        return self.cycles_max >= 0

    @supported_only_if
    def is_one_stream(self) -> bool:
        """The batch is 1."""
        return self.input.shape[0] == 1

    @supported_only_if
    def stride_is_known(self) -> bool:
        """cycles_max is given if the input is [1, 1, 2, 96], where TFLM guesses it from the models loaded before."""
        return self.cycles_max > 0 or self.stride == 1 or self.input.shape[2:] != (2, 96)

    def output_shapes(self) -> Sequence[Shape]:
        return [self.output.shape]

    def lower(self, context: Context) -> Iterator[Lowered]:
        slots = self.output
        if not slots.variable:
            slots = self.state("slots", "int8", self.output.count, self.output.quantization)
        yield Candidate(
            Code("signal/streams.append", type="int8"),
            {"history": Write(slots), "kept": slots.count, "input": Read(self.input), "length": self.input.count},
            cost=copying_cost(slots.bytes, slots.bytes, by="memmove"),
        )
        if slots is not self.output:
            yield Copy(slots, self.output)


class IsDue(Stateful):
    """Gives true on every `stride`-th run."""

    stride: int

    variant = "int8"

    def lower(self, context: Context) -> Iterator[Candidate]:
        runs = self.state(f"the count for {self.output.name}", "int32")
        yield Candidate(
            Code("signal/streams.count_runs"),
            {"runs": Write(runs), "is_due": Write(self.output), "stride": self.stride},
            cost=Cost(work={"instruction": 10}, code_bytes=30),
        )
