"""Writes graphs as a .tflite file. The same graphs always give the same bytes.

It builds the tables with Circle's generated classes, since Circle's schema contains TFLite's and only its package can
write whole tables.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import flatbuffers
import numpy as np
from circle_schema import circle

from mcuplan.errors import UnsupportedModelError
from mcuplan.formats.tflite.bits import NARROW_TYPES, packed
from mcuplan.formats.tflite.option_tables import builtin_options, custom_options
from mcuplan.formats.tflite.spelling import initialiser, resource_names, spelt_out
from mcuplan.ir.graph import OMITTED, Graph, Operator, Origin, Signature, Tensor
from mcuplan.ops.custom import Custom
from mcuplan.ops.registry import OPERATORS
from mcuplan.ops.variables import AssignVariable, ReadVariable

_CODES = circle.BuiltinOperator.BuiltinOperator
_SCHEMA_VERSION = 3
_BUFFER_ALIGNMENT = 16
_OPERATOR_VERSIONS = {"BROADCAST_TO": 2}
"""Each operator gets the lowest version that LiteRT registers, which is 1 for all others.

A version selects no behaviour in either runtime: TFLM ignores it, and LiteRT only refuses one outside its range. That
range is shorter for LiteRT's reference kernels than for its converter, even where the kernel takes the newer types.
"""
_WITH_EVERY_INPUT = ("FULLY_CONNECTED", "UNIDIRECTIONAL_SEQUENCE_LSTM")
"""The runtimes want these to list omitted inputs at the end too. For others, they count the inputs."""


@dataclass(frozen=True)
class WrittenFile:
    content: bytes = field(repr=False)
    tensors: Mapping[Tensor, Origin] = field(repr=False)
    """Where each tensor of the graphs lies in the file. For one that several subgraphs have, it gives the first."""
    operators: Mapping[Operator, Origin] = field(repr=False)
    """The same for each operator. For one that was written as several, it gives the last."""


def write_tflite(
    graphs: Sequence[Graph], signatures: Sequence[Signature] = (), weight_bits: Mapping[Tensor, int] | None = None
) -> WrittenFile:
    """The graphs become the file's first subgraphs, and those nested in them follow.

    `weight_bits` names the int8 constants that are to be stored in 4 or 2 bits.
    """
    writer = _FileWriter(graphs, weight_bits or {})
    model = _table(
        "Model",
        version=_SCHEMA_VERSION,
        description="Written by mcuplan",
        subgraphs=writer.subgraphs(),
        operatorCodes=[_code_table(*code) for code in writer.codes],
        buffers=[_AlignedBuffer(data) for data in writer.buffers],
    )
    model.signatureDefs = [_signature_table(each, model.subgraphs[each.subgraph]) for each in signatures] or None
    builder = flatbuffers.Builder(sum(map(len, writer.buffers)) + 1024)
    builder.Finish(model.Pack(builder), b"TFL3")
    return WrittenFile(bytes(builder.Output()), writer.tensor_places, writer.operator_places)


class _FileWriter:
    def __init__(self, graphs: Sequence[Graph], weight_bits: Mapping[Tensor, int]) -> None:
        self.codes: dict[tuple[str, bool], int] = {}
        """The index of each kind of operator, by its name and whether it is custom."""
        self.buffers: dict[bytes, int] = {b"": 0}
        self.tensor_places: dict[Tensor, Origin] = {}
        self.operator_places: dict[Operator, Origin] = {}
        self._weight_bits = weight_bits
        self._resources = resource_names(graphs)
        nested = {inner for graph in graphs for operator in graph.walk() for inner in operator.subgraphs}
        self._entry_points = set(graphs) - nested
        self._prologue = [initialiser(self._resources)] if self._resources else []
        self._graphs = list(graphs)

    def subgraphs(self) -> list[Any]:
        # The list grows during the loop, as operators add their nested graphs.
        return [self._subgraph(number, graph) for number, graph in enumerate(self._graphs)]

    def _subgraph(self, number: int, graph: Graph) -> Any:
        indices: dict[Tensor, int] = {}

        def indices_of(tensors: Iterable[Tensor]) -> list[int]:
            return [-1 if tensor is OMITTED else indices.setdefault(tensor, len(indices)) for tensor in tensors]

        # Shape inference can make a nested graph's input constant. Operators then read the constant, and not the input.
        ports = {tensor: replace(tensor, data=None) for tensor in graph.inputs if tensor.is_constant}
        inputs = indices_of(ports.get(tensor, tensor) for tensor in graph.inputs)
        operators: list[Any] = []
        for whole in (*(self._prologue if graph in self._entry_points else ()), *graph.operators):
            for operator in spelt_out(whole, self._resources):
                table = self._operator(operator)
                table.inputs, table.outputs = indices_of(_listed_inputs(operator)), indices_of(operator.outputs)
                table.intermediates = indices_of(operator.intermediates) or None
                self.operator_places[whole] = number, len(operators)
                operators.append(table)
        outputs = indices_of(ports.get(tensor, tensor) for tensor in graph.outputs)
        for tensor, index in indices.items():
            self.tensor_places.setdefault(tensor, (number, index))
        tensors, name = list(map(self._tensor, indices)), f"subgraph_{number}" if number else "main"
        return _table("SubGraph", name=name, tensors=tensors, inputs=inputs, outputs=outputs, operators=operators)

    def _operator(self, operator: Operator) -> Any:
        """Its table, still without operands."""
        definition, is_access = OPERATORS.get(operator.kind), isinstance(operator, ReadVariable | AssignVariable)
        if definition and not isinstance(operator, definition.cls):
            definition = None  # A pass made it, and it has this kind only for the sake of messages.
        if not is_access and any(t.variable and t.data is not None and t.data.any() for t in operator.inputs):
            raise UnsupportedModelError(f"{operator} cannot be written: in a .tflite file its state starts at zero")
        table = _table("Operator")
        if isinstance(operator, Custom):
            code, table.customOptions = (operator.name, True), np.frombuffer(operator.settings, np.uint8)
        elif definition and definition.is_custom:
            code, table.customOptions = (operator.kind, True), np.frombuffer(custom_options(operator), np.uint8)
        elif definition and hasattr(_CODES, operator.kind):
            self._graphs += [graph for graph in dict.fromkeys(operator.subgraphs) if graph not in self._graphs]
            code, subgraphs = (operator.kind, False), [self._graphs.index(graph) for graph in operator.subgraphs]
            table.builtinOptionsType, table.builtinOptions = builtin_options(operator, subgraphs)
        else:
            raise UnsupportedModelError(f"{operator} cannot be written to a .tflite file")
        table.opcodeIndex = self.codes.setdefault(code, len(self.codes))
        return table

    def _tensor(self, tensor: Tensor) -> Any:
        table = _table("Tensor", name=tensor.name, shape=list(tensor.shape), isVariable=tensor.variable)
        table.type, table.hasRank = getattr(circle.TensorType.TensorType, tensor.type.upper()), not tensor.unknown_rank
        if tensor.unknown_axes:
            table.shapeSignature = [-1 if axis in tensor.unknown_axes else n for axis, n in enumerate(tensor.shape)]
        if quantization := tensor.quantization:
            table.quantization = _table(
                "QuantizationParameters",
                scale=np.array(quantization.scales, np.float32),
                zeroPoint=np.array(quantization.zero_points, np.int64),
                quantizedDimension=quantization.axis,
            )
        if tensor.is_constant:
            if (bits := self._weight_bits.get(tensor, 8)) == 8:
                data = tensor.value.astype(tensor.dtype.newbyteorder("<")).tobytes()
            else:
                table.type, data = {n: type for type, n in NARROW_TYPES.items()}[bits], packed(tensor.value, bits)
            table.buffer = self.buffers.setdefault(data, len(self.buffers))
        return table


def _listed_inputs(operator: Operator) -> Sequence[Tensor]:
    inputs = list(operator.inputs)
    while inputs and inputs[-1] is OMITTED and operator.kind not in _WITH_EVERY_INPUT:
        inputs.pop()
    return inputs


def _code_table(name: str, is_custom: bool) -> Any:
    number = _CODES.CUSTOM if is_custom else getattr(_CODES, name)
    return _table(
        "OperatorCode",
        builtinCode=number,
        deprecatedBuiltinCode=min(number, _CODES.PLACEHOLDER_FOR_GREATER_OP_CODES),
        customCode=name if is_custom else None,
        version=_OPERATOR_VERSIONS.get(name, 1),
    )


def _signature_table(signature: Signature, subgraph: Any) -> Any:
    inputs, outputs = (
        [_table("TensorMap", name=name, tensorIndex=tensors[position]) for name, position in positions.items()]
        for positions, tensors in ((signature.inputs, subgraph.inputs), (signature.outputs, subgraph.outputs))
    )
    key, index = signature.key, signature.subgraph
    return _table("SignatureDef", signatureKey=key, subgraphIndex=index, inputs=inputs, outputs=outputs)


def _table(schema_name: str, /, **fields: Any) -> Any:
    table = getattr(getattr(circle, schema_name), f"{schema_name}T")()
    vars(table).update(fields)
    return table


@dataclass(frozen=True)
class _AlignedBuffer:
    """Takes the place of the generated class, which does not align the data as the schema asks."""

    data: bytes

    def Pack(self, builder: Any) -> int:
        builder.Prep(_BUFFER_ALIGNMENT, len(self.data))
        vector = builder.CreateByteVector(self.data) if self.data else 0
        circle.Buffer.Start(builder)
        circle.Buffer.AddData(builder, vector)
        return int(circle.Buffer.End(builder))
