"""Some of the references' operators leave part of a result undefined: unwritten, or in an order that their C++ picks.

The generated code gives those elements a defined value. This puts the same value into the reference's results.
"""

from collections.abc import Mapping

import numpy as np

from mcuplan.ir.graph import Array, Graph, Operator, Tensor
from mcuplan.ops.detection import DetectionPostProcess
from mcuplan.ops.signal import Energy
from mcuplan.ops.streams import Framer, Stacker
from mcuplan.passes.strides import HeldOutput


def needed_to_define(graph: Graph) -> list[Tensor]:
    """The tensors that `define_results` needs, beside those that it is to change."""
    detectors = (each for each in graph.operators if isinstance(each, DetectionPostProcess))
    return [tensor for each in detectors for tensor in (*each.inputs, *each.outputs) if not tensor.is_constant]


def define_results(graph: Graph, given: Mapping[Tensor, Array], results: Mapping[Tensor, Array]) -> None:
    """Changes `results`. All values have a first axis of the runs since the state was reset."""
    runs = max(map(len, results.values()), default=0)

    def values_of(tensor: Tensor, known: Mapping[Tensor, Array]) -> Array | None:
        if tensor.is_constant:
            return np.broadcast_to(tensor.value, (runs, *tensor.shape))
        return known[tensor].reshape(runs, *tensor.shape) if tensor in known else None

    for operator in graph.operators:
        if isinstance(operator, (Energy, Framer, Stacker, HeldOutput, DetectionPostProcess)):
            outputs = [values_of(tensor, results) for tensor in operator.outputs]
            _fill(operator, [values_of(tensor, {**results, **given}) for tensor in operator.inputs], outputs)


def _fill(operator: Operator, inputs: list[Array | None], outputs: list[Array | None]) -> None:
    match operator, outputs:
        case Energy(), [np.ndarray() as energies]:
            energies[:, : operator.start_index] = energies[:, operator.end_index :] = 0
        case Framer(), [np.ndarray() as frames, _]:
            for run, own in enumerate(frames):
                own[..., : max(0, operator.incomplete_frames - run * own.shape[-2]), :] = 0
        case Stacker(), [np.ndarray() as stacks, _]:
            _hold(stacks, first=operator.stacker_right_context, period=operator.stacker_step, before=0)
        case HeldOutput(), [np.ndarray() as values]:
            _hold(values, first=operator.period - 1, period=operator.period, before=operator.output.zero_point)
        case DetectionPostProcess(), [*lists, np.ndarray() as counts]:
            _clear_detections(operator, [values for values in lists if values is not None], counts)
            operands = [values for values in (*inputs, *outputs) if values is not None]
            if len(operands) == 7 and operator.max_classes_per_detection > 1 and not operator.use_regular_nms:
                for own in zip(*operands, strict=True):
                    _order_equal_classes(operator, *own)


def _hold(values: Array, first: int, period: int, before: int) -> None:
    """Run `first` computes a value, and so does every `period`-th after it. The others repeat the last."""
    later = np.arange(first, len(values))
    values[later] = values[later - (later - first) % period]
    values[:first] = before


def _clear_detections(operator: DetectionPostProcess, lists: list[Array], counts: Array) -> None:
    per_box = 1 if operator.use_regular_nms else operator.max_classes_per_detection
    boxes, ranks = np.divmod(np.arange(operator.outputs[1].count), per_box)
    is_unwritten = (boxes >= counts) | (ranks >= operator.num_classes)
    for values in lists:
        values[:, 0][is_unwritten] = 0


def _order_equal_classes(operator: DetectionPostProcess, *operands: Array) -> None:
    """In one run, ranks each box's equal scores by class, where LiteRT leaves that to an unstable sort."""
    offsets, scores, anchors = map(_real, operator.inputs, operands[:3])
    boxes, classes, box_scores, count = operands[3:]
    scores, per_box = scores[0, :, -operator.num_classes :], operator.max_classes_per_detection
    ranks = min(per_box, operator.num_classes)
    with np.errstate(all="ignore"):
        steps = offsets[0, :, :4] / operator.offset_scales
        centres, halves = steps[:, :2] * anchors[:, 2:] + anchors[:, :2], np.exp(steps[:, 2:]) * anchors[:, 2:] / 2
        corners = np.hstack([centres - halves, centres + halves])
        for start in range(0, int(count[0]) * per_box, per_box):
            own = slice(start, start + ranks)
            # The outputs do not name the box's anchor. It is the nearest of those that have the box's scores.
            fitting = np.flatnonzero(
                np.isclose(scores[:, classes[0, own].astype(int)], box_scores[0, own], 1e-6, 0).all(1)
            )
            if len(fitting):
                anchor = fitting[np.abs(corners[fitting] - boxes[0, start]).sum(axis=1).argmin()]
                classes[0, own] = np.argsort(-scores[anchor], kind="stable")[:ranks]


def _real(tensor: Tensor, values: Array) -> Array:
    return np.asarray((values.astype(np.float64) - tensor.zero_point) * (tensor.scale or 1))
