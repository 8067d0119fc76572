"""One tensor that moves with the window: which of its elements a run computes, and how it keeps the others."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from mcuplan.integers import ceil_div, round_up
from mcuplan.ir.graph import Operator, Tensor
from mcuplan.ops.concatenation import Concatenation
from mcuplan.ops.strided import View
from mcuplan.passes.hopping.keeping import KeepRows, counter, kept_rows
from mcuplan.passes.hopping.motion import Motion
from mcuplan.passes.hopping.rings import CopyRing
from mcuplan.passes.hopping.sliding import TakeView, part_of, row_size


class Need(NamedTuple):
    """The elements that a reader needs in each run."""

    span: range
    step: int = 0
    """If the reader can take them from a ring where they lie, the elements in its stride."""


@dataclass(eq=False)
class Series:
    """Its reshapes only rename its elements, so they belong to it too. All `needs` must be known before `keep`."""

    tensor: Tensor
    motion: Motion
    writer: Operator | None
    operators: list[Operator]
    """Those of the new graph, to which it appends."""
    needs: list[Need] = field(default_factory=list)
    pieces: dict[range, Tensor] = field(default_factory=dict)
    """The spans that a run has at hand so far."""
    rings: dict[Need, tuple[Tensor, Tensor]] = field(default_factory=dict)
    """The ring and its position, for a need that is met where the rows lie."""

    @property
    def between(self) -> range:
        """The elements that are the last window's."""
        return range(self.motion.head, self.tensor.count - self.motion.tail)

    @property
    def entering(self) -> range:
        """The part of the tail that the next run finds between the ends, if any reader looks there."""
        is_kept = any(common(need.span, self.between) for need in self.needs)
        return range(self.between.stop, self.between.stop + self.motion.shift * is_kept)

    def computed_rows(self) -> list[range]:
        """The rows of the head that are needed, and those of the tail."""
        spans, size = [self.entering, *(need.span for need in self.needs)], row_size(self.tensor)
        ends = range(self.between.start), range(self.between.stop, self.tensor.count)
        needed = (_hull(common(span, end) for span in spans) for end in ends)
        return [range(span.start // size, ceil_div(span.stop, size)) for span in needed if span]

    def lengthen_head(self) -> None:
        """Makes the head as long as its readers need, so that no rows after it have to be kept."""
        head = max((span.stop for span, _ in self.needs if span.start <= self.motion.head), default=0)
        if (head := round_up(head, row_size(self.tensor))) in self.between:
            self.motion = self.motion._replace(head=head)

    def take(self, span: range, target: Tensor | None = None) -> Tensor:
        """Fills `target`, or a flat tensor, from the shortest piece that holds the span. Mostly that takes no copy."""
        target = target or self._flat(span)
        if span:
            piece = min(self._holding(span), key=len)
            view = View((len(span),), (1,), span.start - piece.start)
            self._add(TakeView, [self.pieces[piece]], [target], view=view)
        return target

    def keep(self) -> None:
        """Once the ends are computed, this keeps what is needed from between them, and makes the missing pieces."""
        needs = [need for need in dict.fromkeys(self.needs) if common(need.span, self.between)]
        needs.sort(key=lambda need: -len(need.span))
        # One position serves one span and stride, which filters side by side mostly share.
        on_ring = next((need for need in needs if need.step), None)
        copied = [need.span for need in needs if need != on_ring]
        kept = _hull([self.entering, *(need.span for need in needs)])
        # If most of the kept rows would be copied out of a ring, moving them up is as fast and needs less RAM.
        if any(2 * len(common(span, self.between)) > len(kept) for span in copied):
            self._keep_in_order(kept)
        elif needs:
            self._keep_in_ring(copied, on_ring)

    def _keep_in_order(self, kept: range) -> None:
        ends = range(self.between.stop, kept.stop), range(kept.start, self.between.start)
        inputs = [kept_rows(self.tensor, len(kept)), *(self.take(end) for end in ends if end)]
        self.pieces[kept] = self._flat(kept)
        self._add(KeepRows, inputs, [self.pieces[kept]], shift_bytes=self.motion.shift * self.tensor.dtype.itemsize)

    def _keep_in_ring(self, copied: Sequence[range], on_ring: Need | None) -> None:
        """The `copied` spans are read before the ring turns, and so lie `shift` further on in it."""
        between, shift = self.between, self.motion.shift
        spans = [range(max(span.start, between.start) + shift, self.entering.stop) for span in copied]
        held = _hull([*spans, on_ring.span, self.entering] if on_ring else spans)
        origin, step = held.start, math.gcd(shift, len(held)) if len(held) > shift else len(held)
        if on_ring:
            origin, step = on_ring.span.start, on_ring.step
        ring = kept_rows(self.tensor, round_up(len(held), step)), counter(f"position in {self.tensor.name}")
        for span in (span for span in copied if not self._holding(span)):
            old = common(span, between)
            parts = self.take(range(span.start, old.start)), self._flat(old), self.take(range(old.stop, span.stop))
            self._add(CopyRing, ring, parts[1:2], step=step, offset=old.start + shift - origin)
            self.pieces[span] = self._flat(span)
            self._add(Concatenation, [part for part in parts if part.count], [self.pieces[span]])
        new = range(max(held.start, between.stop), held.stop)
        self._add(CopyRing, [*ring, self.take(new)], [], step=step, offset=new.start - origin, turn=shift // step)
        if on_ring:
            self.rings[on_ring] = ring

    def _holding(self, span: range) -> list[range]:
        return [piece for piece in self.pieces if common(piece, span) == span]

    def _flat(self, span: range) -> Tensor:
        return Tensor(f"rows of {self.tensor.name}", self.tensor.type, (len(span),))

    def _add(self, kind: type[Operator], inputs: Sequence[Tensor], outputs: Sequence[Tensor], **fields: Any) -> None:
        self.operators.append(kind(inputs=tuple(inputs), outputs=tuple(outputs), **part_of(self.writer), **fields))


def common(one: range, other: range) -> range:
    return range(max(one.start, other.start), min(one.stop, other.stop))


def _hull(spans: Iterable[range]) -> range:
    filled = [span for span in spans if span] or [range(0)]
    return range(min(span.start for span in filled), max(span.stop for span in filled))
