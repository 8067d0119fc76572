"""Operators that remember the recent past of a stream: TFLM's framer, delay, stacker, overlap-add and ring buffer."""

import functools
import math
from collections import Counter
from collections.abc import Iterator, Sequence

from mcuplan import limits
from mcuplan.ir.arguments import Code, Read, Write
from mcuplan.ir.candidate import Candidate, Context
from mcuplan.ir.cost import Cost
from mcuplan.ir.graph import Operator, Quantization, Shape, Tensor
from mcuplan.ops.movement import calling_work
from mcuplan.ops.registry import gives, register, valid_only_if
from mcuplan.ops.signal import OnVector, has_types


@functools.cache
def _variable(name: str, type: str, count: int, quantization: Quantization | None) -> Tensor:
    """It is cached, so that an operator has one state even if its subgraph is lowered for several callers."""
    variable = Tensor(name, type, (max(1, count),), quantization, variable=True)
    limits.require("the size in bytes of its state", variable.bytes, limits.TENSOR_BYTES)
    return variable


def _spans(count: int, length: int, kept: int, start: int) -> Counter[str]:
    """The work of so many calls of `copy_span`, each for `length` int16 from `start` on, with `kept` of history."""
    old, alignment = min(max(kept - start, 0), length), 2 * math.gcd(kept, start)
    moving = calling_work("memmove", 2 * count * old, 2 * old, alignment)
    copying = calling_work("memcpy", 2 * count * (length - old), 2 * (length - old), alignment)
    return Counter(instruction=30 * count) + moving + copying


class Stateful(Operator):
    """An operator whose state is its own, and is not among the file's tensors."""

    @property
    def is_stateful(self) -> bool:
        return True

    def state(self, role: str, type: str, count: int = 1, quantization: Quantization | None = None) -> Tensor:
        """A variable that starts at its zero point. It is never empty, so kernels always get a real pointer."""
        return _variable(f"{role} of {self}", type, count, quantization)


class OnStreams(Stateful):
    """The last axis of the input is time, and each index of the other axes is a stream of its own."""

    @valid_only_if
    def has_samples(self) -> bool:
        """The input has an axis, and is not empty."""
        return bool(self.input.shape) and self.input.count > 0

    @property
    def length(self) -> int:
        return self.input.shape[-1]

    @property
    def streams(self) -> int:
        return self.input.count // self.length


@register("SignalDelay", types=["int16"], custom=True)
class Delay(OnStreams):
    delay_length: int

    typed_outputs = gives("int16")

    @valid_only_if
    def looks_back(self) -> bool:
        """delay_length is not negative."""
        return self.delay_length >= 0

    def lower(self, context: Context) -> Iterator[Candidate]:
        streams, length, kept = self.streams, self.length, self.delay_length
        work = _spans(streams, length, kept, 0) + _spans(streams, kept, kept, length)
        yield Candidate(
            Code("signal/streams.delay"),
            {
                "input": Read(self.input),
                "history": Write(self.state("history", "int16", self.streams * self.delay_length)),
                "output": Write(self.output),
                "streams": self.streams,
                "length": self.length,
                "kept": self.delay_length,
            },
            cost=Cost(work=work, code_bytes=180),
        )


@register("SignalFramer", types=["int16"], custom=True)
class Framer(OnStreams):
    """The second output says whether every frame is complete. Those that are not come out as zeros."""

    frame_size: int
    frame_step: int
    prefill: bool

    output_count = 2

    typed_outputs = gives("int16", "bool")

    @valid_only_if
    def frames_fit(self) -> bool:
        """frame_size and frame_step are above 0, frame_step divides the input's last axis, and with prefill it is at
        most frame_size."""
        is_positive = min(self.frame_size, self.frame_step) > 0
        return is_positive and self.length % self.frame_step == 0 and self.kept >= 0

    @property
    def incomplete_frames(self) -> int:
        """How many frames a stream gives before its first complete one."""
        return 0 if self.prefill else (self.frame_size - 1) // self.frame_step

    @property
    def kept(self) -> int:
        """The samples of history that a stream needs: how far before the newest step its frame starts."""
        return self.frame_size - self.frame_step if self.prefill else self.incomplete_frames * self.frame_step

    def output_shapes(self) -> Sequence[Shape]:
        return [(*self.input.shape[:-1], self.length // self.frame_step, self.frame_size), ()]

    def lower(self, context: Context) -> Iterator[Candidate]:
        streams, kept = self.streams, self.kept
        frames = (_spans(streams, self.frame_size, kept, start) for start in range(0, self.length, self.frame_step))
        work = sum(frames, _spans(streams, kept, kept, self.length))
        yield Candidate(
            Code("signal/streams.cut_frames"),
            {
                "input": Read(self.input),
                "history": Write(self.state("history", "int16", self.streams * self.kept)),
                "frames_skipped": Write(self.state("frames skipped", "int32")),
                "output": Write(self.output),
                "valid": Write(self.outputs[1]),
                "streams": self.streams,
                "frames": self.length // self.frame_step,
                "size": self.frame_size,
                "step": self.frame_step,
                "kept": self.kept,
                "incomplete_frames": self.incomplete_frames,
            },
            cost=Cost(work=work, code_bytes=280),
        )


@register("SignalOverlapAdd", types=["int16", "float32"], custom=True)
class OverlapAdd(Stateful):
    frame_step: int

    @valid_only_if
    def operands_agree(self) -> bool:
        """The input has an axis of frames and one of samples, and the output has its type."""
        return len(self.input.shape) > 1 and self.output.type == self.input.type

    @valid_only_if
    def frames_touch(self) -> bool:
        """frame_step is from 1 to the length of a frame."""
        return 0 < self.frame_step <= self.input.shape[-1]

    def output_shapes(self) -> Sequence[Shape]:
        *outer, frames, _ = self.input.shape
        return [(*outer, frames * self.frame_step)]

    def lower(self, context: Context) -> Iterator[Candidate]:
        *outer, frames, size = self.input.shape
        streams, count = math.prod(outer), self.input.count
        work = {"instruction": 16 * count, "float_operation": count * (self.variant == "float32")}
        yield Candidate(
            Code("signal/streams.overlap_add", type=self.variant),
            {
                "input": Read(self.input),
                "sums": Write(self.state("sums", self.variant, streams * (size - self.frame_step))),
                "output": Write(self.output),
                "streams": streams,
                "frames": frames,
                "size": size,
                "step": self.frame_step,
            },
            cost=Cost(work=work, code_bytes=150),
        )


@register("SignalStacker", types=["int16"], custom=True)
class Stacker(OnVector, Stateful):
    """Gives a frame with its neighbours. The second output says whether that stack is new; if it is not, the first
    repeats the last stack, or is zeros before there is one."""

    num_channels: int
    stacker_left_context: int
    stacker_right_context: int
    stacker_step: int

    output_count = 2

    @property
    def depth(self) -> int:
        """The number of frames in a stack."""
        return self.stacker_left_context + 1 + self.stacker_right_context

    @valid_only_if
    def operands_agree(self) -> bool:
        """The input has num_channels elements, at least 1, and the outputs are int16 and bool."""
        return has_types(self, "int16", "int16", "bool") and self.input.count == self.num_channels > 0

    @valid_only_if
    def stacks_touch(self) -> bool:
        """Neither context is negative, and stacker_step is from 1 to the number of frames in a stack."""
        return min(self.stacker_left_context, self.stacker_right_context) >= 0 and 0 < self.stacker_step <= self.depth

    def output_shapes(self) -> Sequence[Shape]:
        return [(self.depth * self.num_channels,), ()]

    def lower(self, context: Context) -> Iterator[Candidate]:
        history = self.state("history", "int16", (self.depth + self.stacker_step - 1) * self.num_channels)
        # The first run fills every slot by a call of its own, and the others move the history.
        channels, slots = self.num_channels, self.depth + self.stacker_step - 1
        fills = _spans(slots, channels, 0, 0), _spans(1, history.count, history.count, channels)
        work = max(fills, key=lambda each: context.chip.prices.of(**each)) + _spans(1, self.output.count, 0, channels)
        yield Candidate(
            Code("signal/streams.stack_frames"),
            {
                "input": Read(self.input),
                "history": Write(history),
                "frames_seen": Write(self.state("frames seen", "int32")),
                "output": Write(self.output),
                "is_new": Write(self.outputs[1]),
                "channels": self.num_channels,
                "depth": self.depth,
                "step": self.stacker_step,
                "first_stack": self.stacker_right_context + 1,
            },
            cost=Cost(work=work, code_bytes=260),
        )
