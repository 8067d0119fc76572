"""Rewrites a model file so that a reference runtime computes chosen tensors, each from values that it is handed."""

import copy
from collections.abc import Mapping, Sequence
from typing import Any

import flatbuffers
import numpy as np
from circle_schema import circle

from mcuplan.errors import naming
from mcuplan.formats.tflite.tables import refusing_damage
from mcuplan.ir.graph import Array, Graph, Model, Tensor
from mcuplan.passes.derived import in_file


def probe(
    model: Model,
    subgraph: int,
    graph: Graph,
    given: Mapping[Tensor, Array],
    wanted: Sequence[Tensor],
    factors: Mapping[Tensor, Array] | None = None,
    then: Sequence[int] = (),
) -> tuple[bytes, list[Array]]:
    """A .tflite file whose outputs are `wanted`, and the samples for its inputs.

    It runs one subgraph, and `then` maybe others. `graph` is what was compiled of them.
    Every operator that reads a `given` tensor reads those values, and not what the runtime computed for it, so a
    difference cannot spread from one operator to the next.
    A tensor that has `factors` is multiplied by them before any operator reads it.
    """
    with naming(model.path), refusing_damage():  # The reader skips fields that this needs.
        root = _unpacked(model)
    entry, first_tensors, compiled = _joined(root, [subgraph, *then], graph)
    root.subgraphs[0] = entry

    def index_of(tensor: Tensor) -> int:
        assert tensor.origin
        return first_tensors[tensor.origin[0]] + tensor.origin[1]

    # TFLM infers no shapes, so it is told those that the file leaves open.
    for tensor in map(in_file, (*graph.inputs, *graph.writers())):
        if tensor.origin and tensor.origin[0] in first_tensors:
            table = entry.tensors[index_of(tensor)]
            table.shape = list(tensor.shape) if -1 in _numbers(table.shapeSignature) else table.shape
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
        samples.append(values.reshape(len(values), *_numbers(entry.tensors[index].shape)))
    for operator in entry.operators:
        operator.inputs = [stand_ins.get(index, index) for index in operator.inputs]
    for tensor, values in (factors or {}).items():
        _multiply(root, entry, stand_ins.get(index_of(tensor), index_of(tensor)), values)

    builder = flatbuffers.Builder(len(model.content))
    builder.Finish(root.Pack(builder), b"TFL3")
    return bytes(builder.Output()), samples


def _unpacked(model: Model) -> Any:
    """As both runtimes accept it. Circle's tables are those of TFLite, so only its version needs to change."""
    root = circle.Model.ModelT.InitFromPackedBuf(model.content, 0)
    root.version = 3
    # A memory plan in the metadata would be wrong for the new graph.
    root.metadata = root.metadataBuffer = root.signatureDefs = None
    for buffer in root.buffers or ():
        if buffer.offset > 1:
            buffer.data = np.frombuffer(model.content, np.uint8, buffer.size, buffer.offset)
            buffer.offset = buffer.size = 0
    for tensor in (tensor for graph in root.subgraphs for tensor in graph.tensors or ()):
        # Old converters gave a bias the axis of its weights, which LiteRT rejects.
        if tensor.quantization and len(_numbers(tensor.shape)) == 1:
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


def _joined(root: Any, subgraphs: Sequence[int], graph: Graph) -> tuple[Any, dict[int, int], set[Any]]:
    """One subgraph that runs these in turn, where the tensors of each start in it, and its operators in `graph`."""
    origins = {operator.origin for operator in graph.operators}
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
                [index if index < 0 else first + index for index in _numbers(indices)]
                for indices in (operator.inputs, operator.outputs, operator.intermediates)
            )
            operator.intermediates = operator.intermediates or None
            joined.operators.append(operator)
            if (number, position) in origins:
                compiled.add(operator)
    return joined, first_tensors, compiled


def _multiply(root: Any, entry: Any, index: int, factors: Array) -> None:
    """Makes the readers of a tensor read its product with the factors."""
    readers = [operator for operator in entry.operators if index in operator.inputs]
    if not readers:
        return
    code, data, multiply = circle.OperatorCode.OperatorCodeT(), circle.Buffer.BufferT(), circle.Operator.OperatorT()
    code.builtinCode = code.deprecatedBuiltinCode = circle.BuiltinOperator.BuiltinOperator.MUL
    data.data = np.frombuffer(factors.astype(np.float32).tobytes(), np.uint8)
    constant, product = copy.copy(entry.tensors[index]), copy.copy(entry.tensors[index])
    constant.shape, constant.shapeSignature, constant.buffer = list(factors.shape), None, len(root.buffers)
    multiply.opcodeIndex = len(root.operatorCodes)
    multiply.inputs, multiply.outputs = [index, len(entry.tensors)], [len(entry.tensors) + 1]
    multiply.builtinOptionsType = circle.BuiltinOptions.BuiltinOptions.MulOptions
    multiply.builtinOptions = circle.MulOptions.MulOptionsT()
    root.operatorCodes.append(code)
    root.buffers.append(data)
    entry.tensors += [constant, product]
    entry.operators.insert(entry.operators.index(readers[0]), multiply)
    for operator in readers:
        operator.inputs = [multiply.outputs[0] if each == index else each for each in operator.inputs]


def _needed(entry: Any, compiled: set[Any]) -> list[Any]:
    """Drops what `--outputs` cut away, since that is often an operator that no runtime has."""
    needed = set(entry.outputs)
    kept = []
    for operator in reversed(entry.operators):
        if operator in compiled or not operator.outputs or not needed.isdisjoint(operator.outputs):
            needed.update(operator.inputs)
            kept.append(operator)
    return kept[::-1]


def _numbers(vector: Any) -> list[int]:
    return [] if vector is None else [int(number) for number in vector]
