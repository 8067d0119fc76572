"""TFLite_Detection_PostProcess, which turns an SSD's offsets from its anchors, and its scores, into a few boxes.

Scores are ranked as they are stored, and a box is decoded only when its turn comes, so neither fills RAM with floats.
As in ranking.py, the work is a series of rows that are priced at their worst.
"""

from collections.abc import Iterator, Sequence

import numpy as np

from mcuplan.chips.chip import Chip
from mcuplan.integers import ceil_div
from mcuplan.ir.arguments import Code, Field, IsFirstCall, Read, RowCount, Scratch, Struct, Write
from mcuplan.ir.candidate import Candidate, Context
from mcuplan.ir.cost import Cost
from mcuplan.ir.graph import Operator, Shape, Tensor
from mcuplan.ops.ranking import WorstCycles, index_type
from mcuplan.ops.registry import register, supported_only_if, valid_only_if
from mcuplan.ops.scalings import has_one_scale

TYPES = ("float32", "uint8", "int8", "int16")
_KEPT_BOX_BYTES = 20
"""The size of `kept_box` in templates/kernels/detection.c.j2: four floats and the index of an anchor."""
_PROGRESS_BYTES = 24
"""The size of `detection_progress` in that file."""
_CODE_BYTES = 1500


def is_readable(tensor: Tensor) -> bool:
    """Whether the kernel can use it without a DEQUANTIZE. A scale above 0 lets it rank values as they are stored."""
    return tensor.type == "float32" or (tensor.type in TYPES and has_one_scale(tensor) and tensor.scale > 0)


@register("TFLite_Detection_PostProcess", types=TYPES, custom=True)
class DetectionPostProcess(Operator):
    """The inputs are the offsets, the scores and the anchors. The outputs are the boxes, their classes, their scores
    and their number. Unused places in the outputs are 0."""

    max_detections: int
    max_classes_per_detection: int
    detections_per_class: int = 100
    use_regular_nms: bool = False
    nms_score_threshold: float
    nms_iou_threshold: float
    num_classes: int
    y_scale: float
    x_scale: float
    h_scale: float
    w_scale: float

    required_inputs = 3
    output_count = 4

    @property
    def offset_scales(self) -> list[float]:
        return [self.y_scale, self.x_scale, self.h_scale, self.w_scale]

    @valid_only_if
    def counts_are_positive(self) -> bool:
        """max_detections, max_classes_per_detection and num_classes are above 0, and for regular suppression so is
        detections_per_class."""
        per_class = self.detections_per_class if self.use_regular_nms else 1
        return min(self.max_detections, self.max_classes_per_detection, self.num_classes, per_class) > 0

    @valid_only_if
    def factors_are_in_range(self) -> bool:
        """nms_iou_threshold is above 0 and at most 1, and the four scales are above 0."""
        return 0 < self.nms_iou_threshold <= 1 and min(self.offset_scales) > 0

    @valid_only_if
    def shapes_agree(self) -> bool:
        """For n anchors of [n, 4], at least 1, the offsets are [1, n, 4 or more], and the scores [1, n, num_classes],
        with or without a background class before those."""
        offsets, scores, anchors = (tensor.shape for tensor in self.inputs)
        if (len(offsets), len(scores), len(anchors)) != (3, 3, 2) or not anchors[0]:
            return False
        fits = offsets[:2] == scores[:2] == (1, anchors[0]) and offsets[2] >= 4 and anchors[1] == 4
        return fits and scores[2] - self.num_classes in (0, 1)

    @supported_only_if
    def types_are_known(self) -> bool:
        """Each input has one of these types, with one scale above 0 for an integer, and the outputs are float32."""
        return all(map(is_readable, self.inputs)) and all(tensor.type == "float32" for tensor in self.outputs)

    def output_shapes(self) -> Sequence[Shape]:
        places = self.max_detections * self.max_classes_per_detection
        return [(1, places, 4), (1, places), (1, places), (1,)]

    def lowest_score(self) -> int | float:
        """The lowest stored value that reaches the threshold. It is beyond the type's range if none does."""
        scores = self.inputs[1]
        if scores.type == "float32":
            return self.nms_score_threshold
        info = np.iinfo(scores.dtype)
        with np.errstate(over="ignore"):
            reals = ((np.arange(info.min, info.max + 1) - scores.zero_point) * scores.scale).astype(np.float32)
            return int(info.min + np.searchsorted(reals, np.float32(self.nms_score_threshold)))

    @property
    def most_kept(self) -> int:
        """The most boxes that one round of suppression keeps."""
        anchor_count = self.inputs[2].shape[0]
        return min(
            self.max_detections, anchor_count, self.detections_per_class if self.use_regular_nms else anchor_count
        )

    def _worst_cycles(self, chip: Chip) -> tuple[float, float]:
        """The most cycles that any row takes, and the most that queueing one anchor takes."""
        scores, price = self.inputs[1], chip.prices.of
        worst, is_float = WorstCycles.of(chip, scores.shape[1], scores.type), scores.type == "float32"
        compared = 1 if self.use_regular_nms else self.num_classes
        queueing = worst.enqueue + price(
            instruction=20 + (6 + 3 * is_float) * compared, float_operation=is_float * compared
        )
        decoding = 2 * worst.exponential + price(instruction=100, float_operation=30, float_division=4)
        trying = worst.dequeue + decoding + (self.most_kept - 1) * (worst.overlap + price(instruction=12))
        moves = self.max_detections if self.use_regular_nms else self.max_classes_per_detection
        reporting = price(instruction=60 + 30 * moves, float_operation=4 + moves, division=2)
        return max(queueing, trying, reporting) + price(instruction=30) + chip.code_waits(_CODE_BYTES), queueing

    def lower(self, context: Context) -> Iterator[Candidate]:
        offsets, scores, anchors = self.inputs
        anchor_count = anchors.shape[0]
        row, queueing = self._worst_cycles(context.chip)
        anchors_per_row = int(row / queueing)
        fields: dict[str, Field] = {
            "anchor_count": anchor_count,
            "offsets_per_anchor": offsets.shape[2],
            "scores_per_anchor": scores.shape[2],
            "class_count": self.num_classes,
            "most_kept": self.most_kept,
            "max_detections": self.max_detections,
            "classes_per_detection": self.max_classes_per_detection,
            "anchors_per_row": anchors_per_row,
            "lowest_score": self.lowest_score(),
            "overlap_threshold": self.nms_iou_threshold,
            "divisors": self.offset_scales,
        }
        for name, tensor in {"offsets": offsets, "scores": scores, "anchors": anchors}.items():
            scale, zero_point = (1.0, 0) if tensor.type == "float32" else (tensor.scale, tensor.zero_point)
            fields[name] = Struct(Code("detection.quantization"), {"scale": scale, "zero_point": zero_point})
        rounds, reported_classes = (self.num_classes, 1) if self.use_regular_nms else (1, self.num_classes)
        rows_per_round = ceil_div(anchor_count, anchors_per_row) + anchor_count + self.most_kept * reported_classes + 1
        clearing = context.chip.prices.of(instruction=100 + sum(tensor.bytes for tensor in self.outputs))
        index = index_type(anchor_count)
        types = {"offset_type": offsets.type, "score_type": scores.type, "anchor_type": anchors.type, "index": index}
        yield Candidate(
            Code("detection.detect", by_class=self.use_regular_nms, **types),
            {
                "offsets": Read(offsets),
                "scores": Read(scores),
                "anchors": Read(anchors),
                "boxes": Write(self.outputs[0]),
                "classes": Write(self.outputs[1]),
                "box_scores": Write(self.outputs[2]),
                "box_count": Write(self.outputs[3]),
                "ranked_scores": Scratch(anchor_count * scores.dtype.itemsize, carried=True),
                "queue": Scratch(anchor_count * np.dtype(index).itemsize, carried=True),
                "kept": Scratch(self.most_kept * _KEPT_BOX_BYTES, carried=True),
                "progress": Scratch(_PROGRESS_BYTES, carried=True),
                "is_first_call": IsFirstCall(),
                "rows": RowCount(),
                "layer": Struct(Code("detection.detection_layer", score_type=scores.type), fields),
            },
            rows=rounds * rows_per_round,
            ordered=True,
            cost=Cost(
                once=clearing, per_call=context.chip.prices.of(instruction=40), per_row=row, code_bytes=_CODE_BYTES
            ),
        )
