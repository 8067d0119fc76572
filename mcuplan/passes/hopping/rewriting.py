"""Replaces each operator that moves with the window by two: one for its head, and one for its tail.

Those read the ends of their inputs. What they need beyond the ends that were just computed comes from the state.
"""

from collections import defaultdict
from dataclasses import replace
from typing import NamedTuple

from mcuplan.integers import ceil_div, round_up
from mcuplan.ir.graph import Graph, Operator, Tensor
from mcuplan.ir.problems import Axis
from mcuplan.ir.program import Cadence
from mcuplan.ops.reshape import Reshaping
from mcuplan.ops.windows import Padding, Windowed
from mcuplan.passes.hopping.keeping import AwaitWindow, DelayRows, KeepRows, TakeRows, counter, kept_rows
from mcuplan.passes.hopping.motion import Motions, row_size, sliding_axis, time_axis
from mcuplan.passes.hopping.summing import RunningTotal, suits_running_total
from mcuplan.passes.rewriting import identity_of


class _End(NamedTuple):
    """The first or the last `size` elements of a tensor."""

    tensor: Tensor
    size: int
    is_tail: bool

    def new_tensor(self, name: str = "") -> Tensor:
        whole, shape = self.tensor, list(self.tensor.shape)
        shape[time_axis(whole)] = self.size // row_size(whole)
        name = name or f"{'tail' if self.is_tail else 'head'} of {whole.name}"
        return Tensor(name, whole.type, tuple(shape), whole.quantization)


def for_hops(graph: Graph, motions: Motions, recomputed: float = 0) -> Graph:
    """The graph whose input 0 has only the newest rows of the window.

    A reader's head needs a few rows beyond its input's head, and keeping those takes a ring of nearly the whole tensor.
    The first operators, as many as the share `recomputed`, compute those rows again instead.
    """
    return _HopRewriter(graph, motions, recomputed).graph


class _HopRewriter:
    def __init__(self, graph: Graph, motions: Motions, recomputed: float) -> None:
        self._motions = dict(motions.of)
        moving = [each for each in graph.operators if each.outputs and each.output in motions.of]
        summing = [
            each
            for each in graph.operators
            if each.inputs and each.input in motions.of and suits_running_total(each, motions.of[each.input])
        ]
        replaced = {*moving, *summing}
        others = [each for each in graph.operators if each not in replaced]
        self._needed_whole = {*graph.outputs, *(tensor for operator in others for tensor in operator.inputs)}
        self._longest: dict[tuple[Tensor, bool], int] = defaultdict(int)
        """For the head and the tail of each tensor, the most elements that a reader needs."""
        for position, operator in reversed(list(enumerate(moving))):
            if position < recomputed * len(moving):
                self._lengthen_head(operator)
            for end in self._ends(operator.output):
                for tensor, count, is_tail in self._sources(operator, end):
                    self._longest[tensor, is_tail] = max(self._longest[tensor, is_tail], count)
        self._held: dict[tuple[Tensor, bool], list[Tensor]] = defaultdict(list)
        """For the head and the tail of each tensor, the tensors that begin or end with it, the shortest first."""
        self._operators: list[Operator] = []

        window = graph.inputs[0]
        (new_rows,) = self._ends(window)
        newest = new_rows.new_tensor(window.name)
        self._held[window, True].append(newest)
        self._keep(window, None)
        for operator in moving:
            for end in self._ends(operator.output):
                self._compute(operator, end)
            self._keep(operator.output, operator)
        self._operators += map(self._running_total, summing)
        runs = ceil_div(window.count, newest.count) - 1
        gate = AwaitWindow(kind="AWAIT_WINDOW", inputs=(counter("runs so far"),), outputs=(), cadence=Cadence(runs))
        self.graph = Graph((newest, *graph.inputs[1:]), graph.outputs, (*self._operators, gate, *others))

    def _lengthen_head(self, operator: Operator) -> None:
        """Makes the output's head as long as its readers need, so that no rows after it have to be kept."""
        output, motion = operator.output, self._motions[operator.output]
        # A reshape can only give whole rows of its input.
        unit = row_size(operator.input) if isinstance(operator, Reshaping) else 1
        head = round_up(self._longest[output, False], unit)
        if motion.head < head < output.count - motion.tail and output not in self._needed_whole:
            self._motions[output] = motion._replace(head=head)

    def _ends(self, tensor: Tensor) -> list[_End]:
        """The parts of the tensor that each run computes."""
        _, head, tail = self._motions[tensor]
        return [end for end in (_End(tensor, head, False), _End(tensor, tail, True)) if end.size]

    def _sources(self, operator: Operator, end: _End) -> list[_End]:
        """The parts of its inputs that the operator reads for one end of its output."""
        if isinstance(operator, Reshaping):
            return [end._replace(tensor=operator.input)]
        rows = end.size // row_size(end.tensor)
        if axis := sliding_axis(operator):
            rows = _part_of(axis, rows, end.is_tail).input
        varying = dict.fromkeys(tensor for tensor in operator.inputs if not tensor.is_constant)
        return [_End(tensor, rows * row_size(tensor), end.is_tail) for tensor in varying]

    def _compute(self, operator: Operator, end: _End) -> None:
        result = end.new_tensor()
        sources = {source.tensor: self._take(source, operator) for source in self._sources(operator, end)}
        part = operator.substituted(sources | {operator.output: result})
        if axis := sliding_axis(operator):
            assert isinstance(operator, Windowed) and isinstance(part, Windowed)
            axes = list(operator.axes())
            axes[time_axis(end.tensor) - 1] = _part_of(axis, end.size // row_size(end.tensor), end.is_tail)
            y, x = ((a.padding, max(0, (a.output - 1) * a.stride + a.extent - a.padding - a.input)) for a in axes)
            part = replace(part, padding=Padding.VALID, extra_padding=(y, x))
        self._operators.append(part)
        self._held[end.tensor, end.is_tail].append(result)

    def _take(self, end: _End, reader: Operator) -> Tensor:
        holder = next(each for each in self._held[end.tensor, end.is_tail] if each.count >= end.size)
        if holder.count == end.size:
            return holder
        taken = end.new_tensor()
        self._operators.append(
            TakeRows(kind=reader.kind, inputs=(holder,), outputs=(taken,), from_end=end.is_tail, **identity_of(reader))
        )
        return taken

    def _keep(self, tensor: Tensor, writer: Operator | None) -> None:
        """Keeps as much of the tensor in the state as its readers need beyond the ends that a run computes."""
        shift, head, tail = self._motions[tensor]
        prefix, suffix, between = self._longest[tensor, False], self._longest[tensor, True], tensor.count - head - tail
        ends = (*self._held[tensor, True], *self._held[tensor, False])
        common = identity_of(writer)
        common.update(kind=writer.kind if writer else "KEEP_ROWS", shift_bytes=shift * tensor.dtype.itemsize)
        # A ring pays only if most of its rows stay where they are in a run.
        suits_ring = prefix <= head or prefix - head + shift + max(0, suffix - tail) < between
        if tensor in self._needed_whole or not suits_ring or suffix > tensor.count - head:
            kept = kept_rows(tensor, tensor.count)
            self._operators.append(KeepRows(inputs=(kept, *ends), outputs=(tensor,), **common))
            self._held[tensor, False].append(tensor)
            self._held[tensor, True].append(tensor)
            return
        if prefix > head:
            ring = kept_rows(tensor, between), counter(f"position in {tensor.name}")
            oldest = _End(tensor, prefix, False).new_tensor()
            self._operators.append(DelayRows(inputs=(*ring, *ends), outputs=(oldest,), **common))
            self._held[tensor, False].append(oldest)
        if suffix > tail:
            newest = _End(tensor, suffix, True).new_tensor()
            self._operators.append(KeepRows(inputs=(kept_rows(tensor, suffix), ends[0]), outputs=(newest,), **common))
            self._held[tensor, True].append(newest)

    def _running_total(self, operator: Operator) -> RunningTotal:
        input = operator.input
        shift, head, tail = self._motions[input]
        ring = kept_rows(input, input.count - head - tail)
        state = ring, counter(f"position in {input.name}"), counter(f"totals of {input.name}", operator.output.count)
        ends = (self._take(end, operator) for end in reversed(self._ends(input)))
        return RunningTotal(
            kind=operator.kind,
            inputs=(*state, *ends),
            outputs=operator.outputs,
            whole=operator,
            shift=shift,
            **identity_of(operator),
        )


def _part_of(axis: Axis, rows: int, is_tail: bool) -> Axis:
    """The axis of only the first or the last `rows` outputs, whose input is likewise an end of the whole one."""
    if is_tail:
        first = (axis.output - rows) * axis.stride - axis.padding
        return replace(axis, input=axis.input - first, output=rows, padding=0)
    return replace(axis, input=(rows - 1) * axis.stride + axis.extent - axis.padding, output=rows)
