"""Lets TFLite_Detection_PostProcess read quantised tensors, where the converter has put a DEQUANTIZE before it.

The scores of all anchors and classes are often the largest tensor of a detector, and four times as large as floats.
"""

from dataclasses import replace

from mcuplan.ir.graph import Graph, Operator, Tensor
from mcuplan.ops.detection import DetectionPostProcess, is_readable


def absorb_dequantize(graph: Graph) -> Graph:
    writers = graph.writers()

    def stored(tensor: Tensor) -> Tensor:
        writer = writers.get(tensor)
        is_absorbed = writer and writer.kind == "DEQUANTIZE" and is_readable(writer.input) and not writer.is_stateful
        return writer.input if writer and is_absorbed else tensor

    def rewritten(operator: Operator) -> list[Operator]:
        is_detector = isinstance(operator, DetectionPostProcess)
        return [replace(operator, inputs=tuple(map(stored, operator.inputs)))] if is_detector else []

    return graph.rewritten(rewritten)
