"""A transposed convolution is several ordinary ones, one for each phase of the output.

With a stride of 2 and three taps, the even outputs get taps 2 and 0 of two neighbouring inputs, and the odd outputs get
tap 1 of one input. Each phase is an ordinary filter with a stride of 1, whose outputs lie 2 apart. So no product with
an inserted zero is ever computed.

The phases along x can also be merged into one filter with more channels, since their outputs lie side by side. That
takes less code, but zeros for the taps that a phase lacks.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from statistics import fmean

import numpy as np

from mcuplan.ir.arguments import Code, Scratch, Window
from mcuplan.ir.candidate import Candidate
from mcuplan.ir.cost import Cost
from mcuplan.ir.graph import Array, Tensor
from mcuplan.ir.problems import Axis, Contraction, Dequantization
from mcuplan.kernels.common import shape_name
from mcuplan.kernels.inner import Surroundings, Value, inner_call
from mcuplan.kernels.kernel import Kernel, only_if, register
from mcuplan.kernels.rewritten.ordinary import fastest_and_leanest, in_place_of, ordinary_candidates
from mcuplan.kernels.windows import ring_arguments

MOST_FILTERS = 16
MOST_MERGED = 256


@dataclass(frozen=True, eq=False)
class Phases:
    """Some phases of one axis as one ordinary filter."""

    first: int
    axis: Axis
    taps: Array
    """[phase, tap]: the original tap, or -1 where the weight must be 0."""


def phases(axis: Axis, *, merged: bool) -> list[Phases]:
    found = []
    for group in [range(axis.stride)] if merged else [[each] for each in range(min(axis.stride, axis.output))]:
        # Output stride * i + phase gets tap `phase + padding - stride * d` of input i + d.
        lowest = np.array(group) + axis.padding
        before, after = max(0, (axis.taps - 1 - int(lowest.min())) // axis.stride), int(lowest.max()) // axis.stride
        taps = lowest[:, np.newaxis] - axis.stride * np.arange(-before, after + 1)
        ordinary = Axis(axis.input, len(range(group[0], axis.output, axis.stride)), taps.shape[1], padding=before)
        taps = np.where((taps >= 0) & (taps < axis.taps), taps, -1)
        if (taps < 0).all():  # These outputs are only the bias. A filter that lies in the padding reads no input.
            ordinary, taps = replace(ordinary, taps=1, padding=ordinary.output), taps[:, :1]
        found.append(Phases(group[0], ordinary, taps))
    return found


@register
class TransposedByPhases(Kernel[Contraction]):
    name = "phases"
    solves = Contraction

    def applies(self) -> bool:
        return self.problem.is_transposed

    @only_if
    def filter_is_constant(self) -> bool:
        """The weights and the bias are constant."""
        return self.problem.is_constant

    @only_if
    def has_a_cut(self) -> bool:
        """At most 16 ordinary filters cover all phases. In float32 none of them needs a weight of 0, which would
        spread a NaN."""
        return bool(self._cuts())

    def candidates(self) -> Iterator[Candidate]:
        for ys, xs in self._cuts():
            if len(ys) == len(xs) == 1 and self._can_merge_columns:
                yield from self._as_one(ys[0], xs[0])
                continue
            offers = [[self._offers(y, x) for x in xs] for y in ys]
            choices = (tuple(tuple(offer[index] for offer in row) for row in offers) for index in (0, 1))
            yield from (self._row_by_row(layers, ys) for layers in dict.fromkeys(choices))

    def _offers(self, y: Phases, x: Phases) -> tuple[Candidate, Candidate]:
        rows = y.axis.output if self._is_series else 1
        return fastest_and_leanest(ordinary_candidates(self._filter(y, x), self.chip), rows)

    @property
    def _is_series(self) -> bool:
        """Whether each row is one pixel. The outputs of a phase then lie at equal distances from row to row too."""
        return self.problem.geometry.x.output == 1 < self.problem.geometry.y.stride < self.problem.geometry.y.output

    @property
    def _can_merge_columns(self) -> bool:
        x, is_whole = self.problem.geometry.x, self.problem.pixel_pitch == self.problem.geometry.output_channels
        return x.stride == 1 or (is_whole and x.output % x.stride == 0 and x.stride <= MOST_MERGED)

    def _cuts(self) -> list[tuple[list[Phases], list[Phases]]]:
        y, x = self.problem.geometry.y, self.problem.geometry.x
        rows = min(y.stride, y.output)
        mergings = [False] if rows * min(x.stride, x.output) <= MOST_FILTERS else []
        mergings += [True] if x.stride > 1 and self._can_merge_columns and rows <= MOST_FILTERS else []
        cuts = [(phases(y, merged=False), phases(x, merged=merged)) for merged in mergings]
        takes_zeros = self.problem.input.type != "float32"
        return [(ys, xs) for ys, xs in cuts if takes_zeros or all((each.taps >= 0).all() for each in ys + xs)]

    def _filter(self, y: Phases, x: Phases) -> Contraction:
        problem, geometry = self.problem, self.problem.geometry
        with_zeros = np.pad(
            problem.weights, [(0, 0), (0, 1), (0, 1), (0, 0)], constant_values=problem.weight_zero_point
        )
        weights = np.moveaxis(with_zeros[:, y.taps[0]][:, :, x.taps], 2, 0)
        channels = np.tile(np.arange(geometry.output_channels), len(x.taps))
        apart = geometry.y.stride if self._is_series else min(geometry.x.stride, geometry.x.output)
        pitch = problem.pixel_pitch * apart
        shape = geometry.batch, y.axis.output, x.axis.output, pitch
        return replace(
            problem,
            output=Tensor("phase", problem.output.type, shape, problem.output.quantization),
            geometry=replace(geometry, y=y.axis, x=x.axis, output_channels=len(channels)),
            weights=weights.reshape(len(channels), y.axis.taps, x.axis.taps, -1),
            bias=problem.bias[channels],
            stage=problem.stage.of_channels(channels),
            first_channel=x.first * problem.pixel_pitch,
            is_transposed=False,
        )

    def _as_one(self, y: Phases, x: Phases) -> Iterator[Candidate]:
        problem = self.problem
        ordinary = replace(self._filter(y, x), output=problem.output, first_channel=problem.first_channel)
        return in_place_of(problem, ordinary, self.name, self.chip)

    def _row_by_row(self, layers: Sequence[Sequence[Candidate]], ys: Sequence[Phases]) -> Candidate:
        """`layers` are [phase along y, filter along x]."""
        problem, geometry = self.problem, self.problem.geometry
        arguments = ring_arguments(problem, self._window(ys))
        every = [layer for row in layers for layer in row]
        if scratches := [scratch for layer in every for scratch in layer.scratches]:
            size, alignment = max(each.bytes for each in scratches), max(each.alignment for each in scratches)
            arguments["scratch"] = Scratch(size, alignment=alignment)
        ranges = {}
        if isinstance(problem.stage, Dequantization):
            arguments["range"], ranges[problem.stage.input_ranges] = problem.read_range, Value("range")
        calls, output = [], Value("to" if self._is_series else "output")
        counts = dict.fromkeys(("rows", "pixels") if self._is_series else (), Value("steps"))
        for y, row in enumerate(layers):
            for x, layer in enumerate(row):
                tensors = {problem.input: Value("ring"), layer.writes[0].tensor: output, **ranges}
                outer = Surroundings(tensors, "input_row", "step", "ring_rows", counts)
                call, gained = inner_call([layer], f"phase{y}_{x}", outer)
                calls.append((y, call))
                arguments |= gained
        code = Code(
            "rewritten.by_phases",
            name=f"transposed_{shape_name(geometry)}",
            types=(problem.input.type, problem.output.type),
            stride=geometry.y.stride,
            row_lengths=(geometry.x.input * geometry.input_channels, geometry.x.output * problem.pixel_pitch),
            extras=tuple(name for name in ("scratch", "range") if name in arguments),
            has_pointwise=any(read.access == "rows" for layer in every for read in layer.reads),
            is_series=self._is_series,
            calls=tuple(calls),
        )
        by_phase = [sum(layer.cost.cycles(1) + 15 * geometry.batch for layer in row) for row in layers]
        # Some phases have more taps than others, and a time slice may hold just one row.
        per_row = max(by_phase) if self.chip.longest_call else fmean(by_phase)
        code_bytes = 100 + sum({layer.kernel: layer.cost.code_bytes for layer in every}.values()) + 50 * len(every)
        cost, grain = Cost(per_call=40, per_row=per_row, code_bytes=code_bytes), 1
        if self._is_series:
            per_call = sum(layer.cost.cycles(0) + 30 * geometry.batch for layer in every)
            cost = replace(cost, per_call=per_call, per_row=sum(layer.cost.per_row for layer in every) / len(layers))
            grain = min(geometry.y.output, most * len(layers)) if (most := max(each.grain for each in every)) > 1 else 1
        return Candidate(
            code,
            arguments,
            geometry.y.output,
            grain,
            batch=geometry.batch,
            multiplies=problem.multiplies,
            cost=cost,
            kernel_name=f"{self.name} on {every[0].kernel_name}",
        )

    def _window(self, ys: Sequence[Phases]) -> Window:
        """The input rows that the filters read, those under a weight of 0 included."""
        y = self.problem.geometry.y
        steps, phase = np.divmod(np.arange(y.output), y.stride)
        first = steps - np.array([each.axis.padding for each in ys])[phase]
        stop = first + np.array([each.axis.taps for each in ys])[phase]
        reads_nothing = np.array([(each.taps < 0).all() for each in ys])[phase]
        first, stop = np.where(reads_nothing, y.input, first), np.where(reads_nothing, 0, stop)
        first, stop = np.minimum.accumulate(first[::-1])[::-1], np.maximum.accumulate(stop)
        return Window(y.input, np.minimum(first, stop).clip(0, y.input), stop.clip(0, y.input))
