"""Rewrites a model file so that a reference runtime computes chosen tensors, each from values that it is handed."""

import copy
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import flatbuffers
import numpy as np
from circle_schema import circle

from mcuplan.formats.tflite.writer import write_tflite
from mcuplan.ir.graph import Array, Graph, Origin, Tensor
from mcuplan.passes.derived import in_file
from mcuplan.plans import Plan
from mcuplan.verification.insertions import multiply, numbers_in, prevent_overflows


@dataclass(frozen=True)
class TfliteFile:
    """A .tflite or .circle file, and where the parts of a compiled graph lie in it."""

    content: bytes
    subgraphs: Sequence[int]
    """The subgraphs that run, in this order."""
    place: Callable[[Tensor], Origin | None]
    operators: Collection[Origin | None]
    tensors: Sequence[Tensor]
    """The tensors whose shapes the file may leave open."""

    @classmethod
    def of_model(cls, plan: Plan) -> Self:
        graph, subgraphs = plan.graph, [signature.subgraph for signature in plan.signatures]
        operators, tensors = {each.origin for each in graph.operators}, (*graph.inputs, *graph.writers())
        return cls(plan.model.content, subgraphs, lambda tensor: tensor.origin, operators, list(map(in_file, tensors)))

    @classmethod
    def of_graph(cls, graph: Graph) -> Self:
        written = write_tflite([graph])
        tensors = (*graph.inputs, *graph.writers())
        return cls(written.content, [0], written.tensors.get, set(written.operators.values()), tensors)


def probe(
    file: TfliteFile,
    given: Mapping[Tensor, Array],
    wanted: Sequence[Tensor],
    factors: Mapping[Tensor, Array] | None = None,
) -> tuple[bytes, list[Array]]:
    """A .tflite file whose outputs are `wanted`, and the samples for its inputs.

    Every operator that reads a `given` tensor reads those values, and not what the runtime computed for it, so a
    difference cannot spread from one operator to the next.
    A tensor that has `factors` is multiplied by them before any operator reads it.
    """
    root = _unpacked(file.content)
    entry, first_tensors, compiled = _joined(root, file.subgraphs, file.operators)
    root.subgraphs[0] = entry

    def index_of(tensor: Tensor) -> int:
        place = file.place(tensor)
        assert place
        return first_tensors[place[0]] + place[1]

    # TFLM infers no shapes, so it is told those that the file leaves open.
    for tensor in file.tensors:
        if (place := file.place(tensor)) and place[0] in first_tensors:
            table = entry.tensors[index_of(tensor)]
            table.shape = list(tensor.shape) if -1 in numbers_in(table.shapeSignature) else table.shape
    entry.outputs = [index_of(tensor) for tensor in wanted]
    entry.operators = _needed(entry, compiled)
    written = {index for operator in entry.operators for index in operator.outputs}
    read = {index for operator in entry.operators for index in operator.inputs}

    entry.inputs, samples, stand_ins = [], [], {}
    for tensor, values in given.items():
        index = index_of(tensor)
        if index in written and index in read:
            entry.tensors.append(copy.copy(entry.tensors[index]))
            index = stand_ins[index_of(tensor)] = len(entry.tensors) - 1
        elif index in written or not (index in read or index in entry.outputs):
            continue
        entry.inputs.append(index)
        samples.append(values.reshape(len(values), *numbers_in(entry.tensors[index].shape)))
    for operator in entry.operators:
        operator.inputs = [stand_ins.get(index, index) for index in operator.inputs]
    for tensor, values in (factors or {}).items():
        multiply(root, entry, stand_ins.get(index_of(tensor), index_of(tensor)), values)
    prevent_overflows(root)

    builder = flatbuffers.Builder(len(file.content))
    builder.Finish(root.Pack(builder), b"TFL3")
    return bytes(builder.Output()), samples


def _unpacked(content: bytes) -> Any:
    """The file's tables in a form that both runtimes accept. Circle's are TFLite's, but for the version."""
    root = circle.Model.ModelT.InitFromPackedBuf(content, 0)
    root.version = 3
    # A memory plan in the metadata would be wrong for the new graph.
    root.metadata = root.metadataBuffer = root.signatureDefs = None
    for buffer in root.buffers or ():
        if buffer.offset > 1:
            buffer.data = np.frombuffer(content, np.uint8, buffer.size, buffer.offset)
            buffer.offset = buffer.size = 0
    for tensor in (tensor for graph in root.subgraphs for tensor in graph.tensors or ()):
        # Old converters gave a bias the axis of its weights, which LiteRT rejects.
        if tensor.quantization and len(numbers_in(tensor.shape)) == 1:
            tensor.quantization.quantizedDimension = 0
        # The reader lets these through only on all-zero data, and the runtimes would turn them into garbage.
        if tensor.quantization and tensor.quantization.scale is not None:
            tensor.quantization.scale = np.nan_to_num(tensor.quantization.scale, nan=1, posinf=1)
    # TFLM keeps the history of a CIRCULAR_BUFFER in its output, which lasts only if it is a variable.
    for graph in root.subgraphs:
        for operator in graph.operators or ():
            if root.operatorCodes[operator.opcodeIndex].customCode == b"CIRCULAR_BUFFER":
                graph.tensors[operator.outputs[0]].isVariable = True
    return root


def _joined(
    root: Any, subgraphs: Sequence[int], origins: Collection[Origin | None]
) -> tuple[Any, dict[int, int], set[Any]]:
    """One subgraph that runs these in turn, where the tensors of each start in it, and its operators at `origins`."""
    joined = circle.SubGraph.SubGraphT()
    joined.tensors, joined.operators, first_tensors, compiled, initializers = [], [], {}, set(), set()
    for number in subgraphs:
        part = copy.deepcopy(root.subgraphs[number])
        first = first_tensors[number] = len(joined.tensors)
        joined.tensors += part.tensors or []
        for position, operator in enumerate(part.operators or ()):
            # Every signature starts with the same CALL_ONCE, and TFLM would obey each.
            if (initializer := getattr(operator.builtinOptions, "initSubgraphIndex", None)) is not None:
                if initializer in initializers:
                    continue
                initializers.add(initializer)
            operator.inputs, operator.outputs, operator.intermediates = (
                [index if index < 0 else first + index for index in numbers_in(indices)]
                for indices in (operator.inputs, operator.outputs, operator.intermediates)
            )
            operator.intermediates = operator.intermediates or None
            joined.operators.append(operator)
            if (number, position) in origins:
                compiled.add(operator)
    return joined, first_tensors, compiled


def _needed(entry: Any, compiled: set[Any]) -> list[Any]:
    """Drops what `--outputs` cut away, since that is often an operator that no runtime has."""
    needed = set(entry.outputs)
    kept = []
    for operator in reversed(entry.operators):
        if operator in compiled or not operator.outputs or not needed.isdisjoint(operator.outputs):
            needed.update(operator.inputs)
            kept.append(operator)
    return kept[::-1]
