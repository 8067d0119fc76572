"""Replaces each operator that moves with the window by two: one for its head, and one for its tail.

It first goes backwards, to learn which rows of each tensor are read at all. Those at the ends are computed, and those
between the ends come from the state.
"""

from collections.abc import Iterable

from mcuplan.integers import ceil_div
from mcuplan.ir.graph import Graph, Operator, Tensor
from mcuplan.ir.program import Cadence
from mcuplan.ops.reshape import Reshaping
from mcuplan.passes.hopping.keeping import AwaitWindow, counter
from mcuplan.passes.hopping.motion import Motions
from mcuplan.passes.hopping.rings import SlideOnRing, can_read_ring
from mcuplan.passes.hopping.series import Need, Series, common
from mcuplan.passes.hopping.sliding import for_rows, part_of, row_size, rows_read, varying_inputs, with_rows
from mcuplan.passes.hopping.summing import running_total, suits_running_total, summed_spans


def for_hops(motions: Motions, recomputed: float = 0, *, reads_rings: bool = True) -> Graph:
    """The graph whose input 0 has only the newest rows of the window.

    A reader's head needs a few rows beyond its input's head, and keeping those takes a ring of nearly the whole tensor.
    The first operators, as many as the share `recomputed`, compute those rows again instead.
    """
    return _HopRewriter(motions, reads_rings).rewritten(recomputed)


class _HopRewriter:
    def __init__(self, motions: Motions, reads_rings: bool) -> None:
        self._graph, self._slides, self._reads_rings = motions.graph, motions.slides, reads_rings
        self._operators: list[Operator] = []
        self._wholes: set[Tensor] = set()
        self._series: dict[Tensor, Series] = {}
        writers = self._graph.writers()
        for tensor, motion in motions.of.items():
            if isinstance(writer := writers.get(tensor), Reshaping):
                self._series[tensor] = self._series[writer.input]
            else:
                self._series[tensor] = Series(tensor, motion, writer, self._operators)
        staying = [each for each in self._graph.operators if not (each.outputs and each.output in motions.of)]
        self._summing = [each for each in staying if suits_running_total(each, motions.of)]
        self._others = [each for each in staying if each not in self._summing]
        self._moving = [each for each in self._slides if each.output in motions.of]
        unsliced = (tensor for each in self._others if each not in self._slides for tensor in each.inputs)
        self._read_whole = [tensor for tensor in (*unsliced, *self._graph.outputs) if tensor in motions.of]

    def rewritten(self, recomputed: float) -> Graph:
        self._note_all_needs(recomputed)
        window, *other_inputs = self._graph.inputs
        series = self._series[window]
        newest = with_rows(window, series.motion.shift // row_size(window))
        series.pieces[range(series.between.stop, window.count)] = newest
        series.keep()
        for operator in self._moving:
            for rows in self._series[operator.output].computed_rows():
                self._compute(operator, rows)
            self._series[operator.output].keep()
        for operator in self._summing:
            self._operators.append(running_total(operator, self._series[operator.input]))
        runs = Cadence(ceil_div(window.count, newest.count) - 1)
        self._operators.append(AwaitWindow(kind="AWAIT_WINDOW", inputs=(counter("runs"),), outputs=(), cadence=runs))
        for tensor in self._read_whole:
            self._take(tensor, range(tensor.rows))
        for operator in self._others:
            if operator in self._slides:
                self._compute(operator, range(self._slides[operator].output))
            else:
                self._operators.append(operator)
        return Graph((newest, *other_inputs), self._graph.outputs, tuple(self._operators))

    def _note_all_needs(self, recomputed: float) -> None:
        for tensor in self._read_whole:
            self._series[tensor].needs.append(Need(range(tensor.count)))
        summed = [self._series[operator.input] for operator in self._summing]
        for series in summed:
            series.needs += map(Need, summed_spans(series))
        for operator in (each for each in self._others if each in self._slides):
            self._note_needs(operator, [range(self._slides[operator].output)])
        for position, operator in reversed(list(enumerate(self._moving))):
            series = self._series[operator.output]
            # A running total must take out the very values that it took in.
            if position < recomputed * len(self._moving) and series not in summed:
                series.lengthen_head()
            self._note_needs(operator, series.computed_rows())

    def _note_needs(self, operator: Operator, parts: Iterable[range]) -> None:
        for rows in parts:
            for tensor in varying_inputs(operator):
                self._series[tensor].needs.append(self._need(operator, tensor, rows))

    def _need(self, operator: Operator, tensor: Tensor, rows: range) -> Need:
        """What the operator reads of one input for those rows of its output."""
        slide, series = self._slides[operator], self._series[tensor]
        span, step = _elements(tensor, rows_read(slide, rows)), slide.stride * row_size(tensor)
        between, shift = series.between, series.motion.shift
        # Copying up to a hop's old rows next to the new ones is as fast as the ring, and keeps the new ones out of it.
        suits_ring = span.start >= between.start and len(common(span, between)) > shift and shift % step == 0
        return Need(span, step if self._reads_rings and suits_ring and can_read_ring(operator, slide, rows) else 0)

    def _compute(self, operator: Operator, rows: range) -> None:
        slide, inputs, result = self._slides[operator], varying_inputs(operator), operator.output
        if series := self._series.get(result):
            span = _elements(result, rows)
            end = "head" if span.start < series.between.start else "tail"
            result = series.pieces[span] = with_rows(result, len(rows), name=f"{end} of {result.name}")
        if ring := self._series[inputs[0]].rings.get(self._need(operator, inputs[0], rows)):
            fields = {"whole": operator, "slide": slide, "rows": rows, **part_of(operator)}
            self._operators.append(SlideOnRing(inputs=ring, outputs=(result,), **fields))
            return
        parts = {tensor: self._take(tensor, rows_read(slide, rows)) for tensor in inputs} | {operator.output: result}
        is_unchanged = all(whole is part for whole, part in parts.items())
        self._operators.append(operator if is_unchanged else for_rows(operator, slide, rows, parts))

    def _take(self, tensor: Tensor, rows: range) -> Tensor:
        """Some rows of a tensor that moves. All of its rows are the tensor itself."""
        series, span = self._series[tensor], _elements(tensor, rows)
        if len(rows) < tensor.rows:
            return series.take(span, with_rows(tensor, len(rows), name=f"rows of {tensor.name}"))
        if tensor not in self._wholes:
            self._wholes.add(series.take(span, tensor))
        return tensor


def _elements(tensor: Tensor, rows: range) -> range:
    return range(rows.start * row_size(tensor), rows.stop * row_size(tensor))
