"""Operators that pick the best of many: TOPK_V2, and non-maximum suppression of boxes that are already decoded."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from mcuplan.ir.arguments import Argument, Code, Read, Scratch, Write
from mcuplan.ir.candidate import Candidate, Context
from mcuplan.ir.graph import Operator, Shape
from mcuplan.ops.estimates import plain_cost
from mcuplan.ops.registry import register, supported_only_if, valid_only_if

_CANDIDATE_BYTES = 12
"""The size of `candidate` in templates/kernels/ranking.c.j2, which is what soft suppression queues."""


def index_type(count: int) -> str:
    """The type that a queue of this many boxes stores their indices in."""
    return "uint16" if count <= 1 << 16 else "int32"


@register("TOPK_V2", types=["float32", "int8", "uint8", "int16", "int32", "int64"])
@dataclass(frozen=True, eq=False, kw_only=True)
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
        yield Candidate(
            Code("ranking.top_k", type=self.variant, index_type=indices.type),
            {
                "input": Read(self.input),
                "values": Write(values),
                "indices": Write(indices),
                "rows": math.prod(self.input.shape[:-1]),
                "length": self.input.shape[-1],
                "k": self.k,
            },
            cost=plain_cost(context, 8 * self.input.count + 6 * self.k * values.count, 130),
        )


@register("NON_MAX_SUPPRESSION_V4", types=["float32"])
@dataclass(frozen=True, eq=False, kw_only=True)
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
        arguments: dict[str, Argument] = {
            "boxes": Read(boxes),
            "scores": Read(scores),
            "overlap_threshold": Read(overlap_threshold),
            "score_threshold": Read(score_threshold),
            **({"sigma": Read(sigma[0])} if is_soft else {}),
            "selected": Write(indices),
            **({"selected_scores": Write(selected_scores[0])} if selected_scores else {}),
            "selected_count": Write(count),
            "queue": Scratch(entry_bytes * max(1, scores.count)),
            "box_count": scores.count,
            "most": self.most,
        }
        comparisons = min(self.most, scores.count) ** 2 * 2  # We guess that half the boxes tried are selected.
        floats = 3 * scores.count + 15 * comparisons
        yield Candidate(
            Code("ranking.suppress_boxes", soft=is_soft, scored=bool(sigma), index=index),
            arguments,
            cost=plain_cost(context, 40 * scores.count + 60 * comparisons, 900, floats=floats),
        )


@register("NON_MAX_SUPPRESSION_V5", types=["float32"])
@dataclass(frozen=True, eq=False, kw_only=True)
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
