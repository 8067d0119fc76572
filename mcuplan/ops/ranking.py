"""Operators that pick the best of many: TOPK_V2, and non-maximum suppression of boxes that are already decoded.

Their time depends on the data. So each is a series of rows whose work has a bound, with rows enough for any input, and
every row is priced at that bound. Time slices and time limits then hold whatever the scores are.
"""

from collections.abc import Iterator, Sequence
from typing import ClassVar, NamedTuple, Self

import numpy as np

from mcuplan.chips.chip import Chip
from mcuplan.integers import ceil_div
from mcuplan.ir.arguments import Argument, Code, FirstRow, IsFirstCall, Read, RowCount, Scratch, Write
from mcuplan.ir.candidate import Candidate, Context
from mcuplan.ir.cost import Cost
from mcuplan.ir.graph import Operator, Shape
from mcuplan.ops.registry import register, supported_only_if, valid_only_if

_CANDIDATE_BYTES = 12
"""The size of `candidate` in templates/kernels/ranking.c.j2, which is what soft suppression queues."""
_PROGRESS_BYTES = 32
"""The size of the larger `suppression_progress` in that file."""


def index_type(count: int) -> str:
    """The type that a queue of this many boxes stores their indices in."""
    return "uint16" if count <= 1 << 16 else "int32"


class WorstCycles(NamedTuple):
    """The most that the parts of templates/kernels/ranking.c.j2 take."""

    enqueue: float
    dequeue: float
    overlap: float
    exponential: float

    @classmethod
    def of(cls, chip: Chip, box_count: int, score_type: str) -> Self:
        price, levels, floats = chip.prices.of, box_count.bit_length(), 2 * (score_type == "float32")
        enqueue = price(instruction=20 + 22 * levels, float_operation=floats * levels)
        return cls(
            enqueue,
            dequeue=enqueue + price(instruction=20 + 26 * levels, float_operation=floats * levels),
            overlap=price(instruction=70, float_operation=20, float_division=1),
            exponential=price(instruction=50, float_operation=25),
        )


@register("TOPK_V2", types=["float32", "int8", "uint8", "int16", "int32", "int64"])
class TopK(Operator):
    """The k largest values along the last axis, and their indices. Of equal values, the earlier comes first."""

    required_inputs = 2
    output_count = 2

    @property
    def k(self) -> int:
        return int(self.inputs[1].value.item())

    @valid_only_if
    def operands_agree(self) -> bool:
        """The input has an axis, k is one int32 or int16, the values have the input's type, and the indices are int32,
        or int16 if they fit."""
        k, (values, indices) = self.inputs[1], self.outputs
        if not self.input.shape or k.type not in ("int32", "int16") or k.count != 1 or values.type != self.input.type:
            return False
        return indices.type == "int32" or (indices.type == "int16" and self.input.shape[-1] < 1 << 15)

    @supported_only_if
    def k_is_constant(self) -> bool:
        """k is a constant."""
        return self.inputs[1].is_constant

    @valid_only_if
    def k_is_in_range(self) -> bool:
        """k is from 0 to the length of the input's last axis."""
        return 0 <= self.k <= self.input.shape[-1]

    def output_shapes(self) -> Sequence[Shape]:
        return [(*self.input.shape[:-1], self.k)] * 2

    def lower(self, context: Context) -> Iterator[Candidate]:
        values, indices = self.outputs
        price, is_float = context.chip.prices.of, self.variant == "float32"
        each_move = price(instruction=8 + self.input.dtype.itemsize, float_operation=is_float)
        yield Candidate(
            Code("ranking.top_k", type=self.variant, index_type=indices.type),
            {
                "input": Read(self.input),
                "values": Write(values),
                "indices": Write(indices),
                "first_row": FirstRow(),
                "rows": RowCount(),
                "length": self.input.shape[-1],
                "k": self.k,
            },
            rows=self.input.count,
            ordered=True,
            # In rising order, every value passes all that are kept.
            cost=Cost(per_call=price(instruction=25, division=2), per_row=(2 + self.k) * each_move, code_bytes=160),
        )


@register("NON_MAX_SUPPRESSION_V4", types=["float32"])
class Suppression(Operator):
    """The inputs are the boxes, their scores, the most boxes to select, and the thresholds of overlap and of score.
    The outputs are the selected indices, padded with zeros, and their number."""

    required_inputs = 5
    output_count = 2
    output_types: ClassVar[tuple[str, ...]] = ("int32", "int32")

    @property
    def most(self) -> int:
        return int(self.inputs[2].value.item())

    @valid_only_if
    def operands_agree(self) -> bool:
        """The boxes are [n, 4], the scores [n], and every other input is one number. Counts and indices are int32,
        and all else is float32."""
        boxes, scores, most, *settings = self.inputs
        fits = boxes.shape == (scores.count, 4) and len(scores.shape) == 1
        are_numbers = all(tensor.count == 1 for tensor in (most, *settings))
        are_typed = most.type == "int32" and all(tensor.type == "float32" for tensor in (scores, *settings))
        return fits and are_numbers and are_typed and tuple(t.type for t in self.outputs) == self.output_types

    @supported_only_if
    def size_is_constant(self) -> bool:
        """max_output_size is a constant."""
        return self.inputs[2].is_constant

    @valid_only_if
    def size_is_in_range(self) -> bool:
        """max_output_size is not negative."""
        return self.most >= 0

    def output_shapes(self) -> Sequence[Shape]:
        return [(self.most,)] * (len(self.outputs) - 1) + [()]

    def lower(self, context: Context) -> Iterator[Candidate]:
        boxes, scores, _, overlap_threshold, score_threshold, *sigma = self.inputs
        indices, *selected_scores, count = self.outputs
        is_soft = bool(sigma) and not (sigma[0].is_constant and sigma[0].value.item() == 0)
        index = index_type(scores.count)
        entry_bytes = _CANDIDATE_BYTES if is_soft else np.dtype(index).itemsize
        chip, most = context.chip, min(self.most, scores.count)
        worst, price = WorstCycles.of(chip, scores.count, "float32"), chip.prices.of
        comparison = worst.overlap + price(instruction=50, float_operation=8) + worst.exponential * is_soft
        row = worst.dequeue + comparison * (1 if is_soft else most) + worst.enqueue + price(instruction=50)
        boxes_per_row = max(1, int(row / (worst.enqueue + price(instruction=25, float_operation=1))))
        # A box is tried once, and again if it was selected. With soft suppression it meets each selected box once.
        tries = scores.count * (most if is_soft else 1) + most
        arguments: dict[str, Argument] = {
            "boxes": Read(boxes),
            "scores": Read(scores),
            "overlap_threshold": Read(overlap_threshold),
            "score_threshold": Read(score_threshold),
            **({"sigma": Read(sigma[0])} if is_soft else {}),
            "selected": Write(indices),
            **({"selected_scores": Write(selected_scores[0])} if selected_scores else {}),
            "selected_count": Write(count),
            "queue": Scratch(entry_bytes * max(1, scores.count), carried=True),
            "progress": Scratch(_PROGRESS_BYTES, carried=True),
            "is_first_call": IsFirstCall(),
            "rows": RowCount(),
            "box_count": scores.count,
            "boxes_per_row": boxes_per_row,
            "most": self.most,
        }
        yield Candidate(
            Code("ranking.suppress_boxes", soft=is_soft, scored=bool(sigma), index=index),
            arguments,
            rows=max(1, ceil_div(scores.count, boxes_per_row) + tries),
            ordered=True,
            cost=Cost(
                once=price(instruction=6 * self.most),
                per_call=price(instruction=40, float_operation=is_soft, float_division=is_soft),
                per_row=row + chip.code_waits(900),
                code_bytes=900,
            ),
        )


@register("NON_MAX_SUPPRESSION_V5", types=["float32"])
class SoftSuppression(Suppression):
    """One more input, sigma, lowers the scores of boxes that overlap a selected one. One more output has the scores."""

    required_inputs = 6
    output_count = 3
    output_types = ("int32", "float32", "int32")

    @valid_only_if
    def sigma_is_in_range(self) -> bool:
        """A constant sigma is not negative."""
        sigma = self.inputs[5]
        return not sigma.is_constant or bool(sigma.value.item() >= 0)
