"""Some of the references' operators leave part of an output unwritten, so that it holds whatever lay in their arena.

The generated code gives those elements a defined value. This puts the same value into the reference's results.
"""

from collections.abc import Mapping

import numpy as np

from mcuplan.ir.graph import Array, Graph, Operator, Tensor
from mcuplan.ops.detection import DetectionPostProcess
from mcuplan.ops.signal import Energy
from mcuplan.ops.streams import Framer, Stacker
from mcuplan.passes.strides import HeldOutput


def fill_unwritten(graph: Graph, results: Mapping[tuple[int, int] | None, Array]) -> None:
    """Changes `results`: the values of tensors by their origin, with a first axis of runs since the state was reset."""

    def values_of(tensor: Tensor) -> Array | None:
        values = results.get(tensor.origin)
        return None if values is None else values.reshape(len(values), *tensor.shape)

    for operator in graph.operators:
        if isinstance(operator, (Energy, Framer, Stacker, HeldOutput, DetectionPostProcess)):
            _fill(operator, [values_of(tensor) for tensor in operator.outputs])


def _fill(operator: Operator, outputs: list[Array | None]) -> None:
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
