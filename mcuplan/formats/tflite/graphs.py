"""Reads a model's subgraphs and signatures, and checks how their operators are wired."""

from collections import Counter
from dataclasses import replace
from typing import Any

import numpy as np

from mcuplan import limits
from mcuplan.errors import InvalidModelError, UnsupportedModelError, naming
from mcuplan.formats.tflite.composites import COMPOSITE, decomposition_index, inlined
from mcuplan.formats.tflite.look_up_tables import METADATA_NAME, LookUpTable, look_up_tables
from mcuplan.formats.tflite.operators import kind_of, read_operator
from mcuplan.formats.tflite.schema import Schema
from mcuplan.formats.tflite.tables import checked_index, numbers, refusing_damage, text
from mcuplan.formats.tflite.tensors import read_tensor
from mcuplan.ir.graph import Graph, Model, Origin, Signature, Tensor
from mcuplan.ops.custom import TENSOR_LIST_PREFIX, Custom
from mcuplan.ops.decode import DECODE, Compressed, looked_up
from mcuplan.ops.registry import OPERATORS


class ModelReader:
    def __init__(self, content: bytes, schema: Schema) -> None:
        self._content = memoryview(content)
        self._schema = schema
        self._model = schema.root(content)
        self._graphs: dict[int, Graph] = {}
        self._look_up_tables: dict[Origin, LookUpTable] = {}
        self._open: list[int] = []
        """The subgraphs that are being read, the outermost first."""
        self._expanded_size: dict[Graph, int] = {}
        """How many operators each graph has, once the subgraphs that it runs are written out inside it."""

    def graphs(self) -> tuple[Graph, ...]:
        model, count = self._model, self._model.SubgraphsLength()
        if not count:
            raise InvalidModelError("it has no subgraph")
        limits.require("the number of subgraphs", count, limits.SUBGRAPHS)
        tables = [model.Subgraphs(index) for index in range(count)]
        limits.require("the number of tensors", sum(table.TensorsLength() for table in tables), limits.TENSORS)
        limits.require("the number of operators", sum(table.OperatorsLength() for table in tables), limits.OPERATORS)
        limits.require("the number of metadata entries", model.MetadataLength(), limits.SUBGRAPHS)
        if (metadata := _compression_metadata(model)) is not None:
            with naming("the metadata of its compressed weights"), refusing_damage():
                self._look_up_tables = look_up_tables(self._buffer(metadata.Buffer()))
        return tuple(self._graph(index) for index in range(count))

    def signatures(self) -> tuple[Signature, ...]:
        limits.require("the number of signatures", self._model.SignatureDefsLength(), limits.SUBGRAPHS)
        return tuple(self._signature(self._model.SignatureDefs(i)) for i in range(self._model.SignatureDefsLength()))

    def _signature(self, table: Any) -> Signature:
        key = text(table.SignatureKey())
        with naming(f"signature {key!r}"):
            index = checked_index(table.SubgraphIndex(), self._model.SubgraphsLength(), "subgraph")

            def positions(side: str) -> dict[str, int]:
                tensors = numbers(self._model.Subgraphs(index), side, limits.TENSORS)
                position = {tensor: i for i, tensor in reversed(list(enumerate(tensors)))}
                count = getattr(table, f"{side}Length")()
                limits.require(f"the number of its {side.lower()}", count, limits.TENSORS)
                entries = [getattr(table, side)(i) for i in range(count)]
                # Tools that cut a graph leave entries behind for tensors that are no longer at its edge.
                return {text(e.Name()): position[e.TensorIndex()] for e in entries if e.TensorIndex() in position}

            return Signature(key, index, positions("Inputs"), positions("Outputs"))

    def _graph(self, index: int) -> Graph:
        if index in self._open:
            raise InvalidModelError(f"subgraph {index} is recursive: it runs itself")
        if checked_index(index, self._model.SubgraphsLength(), "subgraph") not in self._graphs:
            limits.require("the nesting of subgraphs", len(self._open), limits.NESTING)
            self._open.append(index)
            graph = self._graphs[index] = self._read_graph(index)
            self._open.pop()
            # A subgraph is compiled anew for each of its users.
            size = sum(1 + sum(map(self._expanded_size.__getitem__, op.subgraphs)) for op in graph.operators)
            limits.require("the number of operators, counting each use of a subgraph", size, limits.OPERATORS)
            self._expanded_size[graph] = size
        return self._graphs[index]

    def _read_graph(self, index: int) -> Graph:
        table = self._model.Subgraphs(index)
        where = f" of subgraph {index}" if index else ""
        tensors = [self._tensor(table.Tensors(i), (index, i), where) for i in range(table.TensorsLength())]
        inputs, outputs = (
            [
                checked_index(i, len(tensors), f"{side[:-1].lower()} tensor")
                for i in numbers(table, side, limits.TENSORS)
            ]
            for side in ("Inputs", "Outputs")
        )
        for i in inputs:
            tensors[i] = replace(tensors[i], data=None)
        operators = []
        for i in range(table.OperatorsLength()):
            entry = table.Operators(i)
            code_index = checked_index(entry.OpcodeIndex(), self._model.OperatorCodesLength(), "operator code")
            code = self._model.OperatorCodes(code_index)
            with naming(f"{kind_of(code, self._schema)} (operator {i}{where})"):
                operator = read_operator(entry, code, tensors, self._graph, (index, i), self._schema)
                if operator.kind == COMPOSITE:
                    operators += inlined(operator, self._graph(decomposition_index(entry, self._schema)))
                    limits.require("the number of operators, with decompositions", len(operators), limits.OPERATORS)
                else:
                    operators.append(operator)
        graph = Graph(tuple(tensors[i] for i in inputs), tuple(tensors[i] for i in outputs), tuple(operators))
        decoders = (each for each in operators if isinstance(each, Custom) and each.name == DECODE)
        decoded: dict[Tensor, Tensor] = {t: Compressed(**vars(t)) for each in decoders for t in each.outputs}
        return _wired(graph.substituted(decoded) if decoded else graph)

    def _tensor(self, table: Any, origin: tuple[int, int], where: str) -> Tensor:
        with naming(f"tensor {origin[1]}{where} ({text(table.Name())!r})"):
            stored = self._buffer(table.Buffer())
            if (compression := self._look_up_tables.get(origin)) is None:
                return read_tensor(table, stored, origin, self._schema)
            tensor = read_tensor(table, stored[:0], origin, self._schema)
            if not tensor.is_numeric:
                return tensor
            values = bytes(self._buffer(compression.buffer))
            data = looked_up(bytes(stored), compression.index_bits, values, tensor)
            return Compressed(**vars(replace(tensor, data=data)))

    def _buffer(self, index: int) -> memoryview:
        if index == 0 and not self._model.BuffersLength():
            return memoryview(b"")
        buffer = self._model.Buffers(checked_index(index, self._model.BuffersLength(), "buffer"))
        if buffer.Offset() <= 1:  # A larger offset means that the data is stored behind the flatbuffer.
            return memoryview(buffer.DataAsNumpy() if buffer.DataLength() else b"")
        if buffer.Offset() + buffer.Size() > len(self._content):
            raise InvalidModelError("its buffer lies beyond the end of the file, which may be truncated")
        return self._content[buffer.Offset() : buffer.Offset() + buffer.Size()]


def needs_own_runtime(model: Model) -> bool:
    """Whether the file needs TensorFlow's lists, or a build of TFLM with compression. The references have neither."""
    if model.format == "onnx":
        return False
    names = (each.name for graph in model.graphs for each in graph.operators if isinstance(each, Custom))
    is_compressed = _compression_metadata(Schema(model.format).root(model.content)) is not None
    return is_compressed or any(name.startswith(TENSOR_LIST_PREFIX) for name in names)


def _compression_metadata(root: Any) -> Any:
    return next(
        (each for each in map(root.Metadata, range(root.MetadataLength())) if each.Name() == METADATA_NAME), None
    )


def _wired(graph: Graph) -> Graph:
    """Check that each tensor is written once, before it is read. An empty tensor that nothing writes is a constant."""
    writers = graph.writers()
    for tensor, times in Counter([*graph.inputs, *(t for op in graph.operators for t in op.outputs)]).items():
        if times > 1 or tensor.is_constant:
            raise InvalidModelError(f"tensor {tensor.name!r} is written twice")
        # TFLM keeps the history of a CIRCULAR_BUFFER in its output, so models mark that as a variable.
        if tensor.variable and tensor in writers and getattr(writers[tensor], "name", "") != "CIRCULAR_BUFFER":
            raise UnsupportedModelError(f"the variable {tensor.name!r} is the output of {writers[tensor]}")
    ready = set(graph.inputs)
    empty: dict[Tensor, Tensor] = {}

    def read(tensor: Tensor, reader: object) -> None:
        if tensor in ready or tensor.variable or tensor.is_constant:
            return
        if tensor in writers:
            raise InvalidModelError(
                f"{reader} reads tensor {tensor.name!r} before {writers[tensor]} writes it: "
                "the graph has a cycle or is out of order"
            )
        if not tensor.is_numeric:
            return  # Such a constant has no data here; its type is refused if it is ever needed.
        # An NPU's custom operator lists its working memory as inputs that nothing writes. We let that pass here, so
        # that the user is told of the operator, which is the real cause.
        if tensor.count and not (isinstance(reader, Custom) and reader.name not in OPERATORS):
            raise InvalidModelError(f"{reader} reads tensor {tensor.name!r}, which has no data and is never written")
        empty.setdefault(tensor, replace(tensor, data=np.zeros(tensor.shape, tensor.dtype)))

    for operator in graph.operators:
        for tensor in operator.inputs:
            read(tensor, operator)
        ready.update(operator.outputs)
    for tensor in graph.outputs:
        read(tensor, "the list of outputs")
    return graph.substituted(empty) if empty else graph
