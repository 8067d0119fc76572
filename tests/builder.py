"""Builds a .tflite or .circle model in a few lines.

    net = Builder()
    x = net.input((1, 8, 8, 3), "int8", scale=0.05, zero_point=-3)
    weights = net.constant(values, "int8", scale=[0.01, 0.02], axis=0)
    y = net.tensor((1, 4, 4, 2), "int8", scale=0.1)
    net.add("CONV_2D", [x, weights, None], y, stride_w=2, stride_h=2, padding="SAME")
    z = net.add("RELU", [y], net.like(y))
    content = net.build()

Nothing is validated, so broken models are as easy to build as good ones.
"""

from dataclasses import dataclass
from pathlib import Path

import flatbuffers
import numpy as np
from circle_schema import circle
from flatbuffers import flexbuffers

from mcuplan.formats.tflite.option_tables import table_name

CODES = circle.BuiltinOperator.BuiltinOperator
TABLES = circle.BuiltinOptions.BuiltinOptions
TYPES = circle.TensorType.TensorType
ENUMS = {
    "fused_activation_function": circle.ActivationFunctionType.ActivationFunctionType,
    "padding": circle.Padding.Padding,
    "mode": circle.MirrorPadMode.MirrorPadMode,
    "weights_format": circle.FullyConnectedOptionsWeightsFormat.FullyConnectedOptionsWeightsFormat,
}
# LiteRT accepts version 1 of every other operator, and TFLM ignores versions.
VERSIONS = {"BROADCAST_TO": 2}


@dataclass(frozen=True, eq=False)
class Tensor:
    index: int
    name: str
    shape: tuple
    type: str
    scale: object
    zero_point: object
    table: circle.Tensor.TensorT
    """What is written to the file, for tests that damage it."""


class Subgraph:
    def __init__(self, model, name):
        self.model = model
        self.index = len(model.subgraphs)
        self.table = _table("SubGraph", name=name, tensors=[], inputs=[], outputs=[], operators=[])
        model.subgraphs.append(self.table)

    def tensor(
        self,
        shape,
        type="float32",
        scale=None,
        zero_point=0,
        *,
        axis=0,
        name=None,
        data=None,
        variable=False,
        shape_signature=None,
    ):
        """`scale` and `zero_point` are numbers, or sequences along `axis`. `data` is the buffer's bytes."""
        index = len(self.table.tensors)
        shape = tuple(int(size) for size in shape)
        type = type if isinstance(type, str) else np.dtype(type).name
        name = f"t{index}" if name is None else name
        table = _table("Tensor", name=name, shape=list(shape), type=getattr(TYPES, type.upper()), is_variable=variable)
        table.shapeSignature = None if shape_signature is None else list(shape_signature)
        if scale is not None:
            scales = np.atleast_1d(scale).astype(np.float32)
            zero_points = np.full(len(scales), zero_point) if np.ndim(zero_point) == 0 else np.asarray(zero_point)
            table.quantization = _table(
                "QuantizationParameters",
                scale=scales,
                zero_point=zero_points.astype(np.int64),
                quantized_dimension=axis,
            )
        if data is not None:
            table.buffer = len(self.model.buffers)
            self.model.buffers.append(_AlignedBuffer(data))
        self.table.tensors.append(table)
        return Tensor(index, name, shape, type, scale, zero_point, table)

    def input(self, *arguments, **keywords):
        tensor = self.tensor(*arguments, **keywords)
        self.table.inputs.append(tensor.index)
        return tensor

    def variable(self, *arguments, **keywords):
        return self.tensor(*arguments, variable=True, **keywords)

    def constant(self, values, type=None, *arguments, **keywords):
        """Without a type, arrays keep theirs and Python numbers become int32, float32 or bool."""
        array = np.asarray(values, type)
        if type is None and not isinstance(values, np.ndarray | np.generic):
            array = array.astype({"i": "int32", "f": "float32", "b": "bool"}[array.dtype.kind])
        return self.tensor(array.shape, array.dtype.name, *arguments, data=array.tobytes(), **keywords)

    def sparse(self, values, *arguments, compressed, blocks=None, order=None, **keywords):
        """A constant stored without its zeros. `blocks` maps axes to block sizes, and `compressed` lists the levels of
        the traversal `order` that store indices."""
        blocks = blocks or {}
        split = [
            n for axis, size in enumerate(values.shape) for n in (size // blocks.get(axis, 1), blocks.get(axis, 1))
        ]
        axes = [*range(0, len(split), 2), *(2 * axis + 1 for axis in blocks)]
        tree = values.reshape(split).transpose(axes + [axis for axis in range(len(split)) if axis not in axes])
        order = list(order or range(len(axes)))
        nodes, levels = [tree.reshape(tree.shape[: len(axes)]).transpose(order)], []
        for level, size in enumerate(nodes[0].shape):
            kept = [[i for i in range(size) if level not in compressed or node[i].any()] for node in nodes]
            levels.append(
                _compressed_level(kept) if level in compressed else _table("DimensionMetadata", dense_size=size)
            )
            nodes = [node[i] for node, indices in zip(nodes, kept, strict=True) for i in indices]
        data = np.array(nodes, values.dtype).tobytes()
        tensor = self.tensor(values.shape, values.dtype.name, *arguments, data=data, **keywords)
        tensor.table.sparsity = _table(
            "SparsityParameters", traversal_order=order, block_map=list(blocks), dim_metadata=levels
        )
        return tensor

    def like(self, tensor, **changes):
        """A new tensor of the same shape, type and quantisation, but for `changes`."""
        same = {key: getattr(tensor, key) for key in ("shape", "type", "scale", "zero_point")}
        return self.tensor(**(same | changes))

    def add(self, kind, inputs, outputs, /, *, intermediates=(), custom_options=None, version=None, **options):
        """Append an operator and return `outputs`, one tensor or several. A kind that is not builtin is custom.

        None omits an input, and any other value that is not a tensor becomes a constant. Options have the schema's
        names; an enum or a type may be given by name, and a subgraph as itself. A custom operator's options are
        written as a FlexBuffer map, unless `custom_options` gives the bytes.
        """
        if options and not hasattr(CODES, kind):
            custom_options, options = flexbuffers.Dumps(options), {}
        operator = _table(
            "Operator",
            opcode_index=self._code(kind, version or VERSIONS.get(kind, 1)),
            inputs=[self._operand(operand) for operand in inputs],
            outputs=[tensor.index for tensor in ([outputs] if isinstance(outputs, Tensor) else outputs)],
            intermediates=[tensor.index for tensor in intermediates] or None,
            custom_options=None if custom_options is None else list(custom_options),
        )
        if table := _options_table(kind):
            operator.builtinOptionsType = getattr(TABLES, table)
            operator.builtinOptions = _table(table, **{key: _option(key, value) for key, value in options.items()})
        else:
            assert not options, f"{kind} has no options"
        self.table.operators.append(operator)
        return outputs

    def output(self, *tensors):
        """Where this is never called, the outputs are all the results that no operator reads, in order."""
        self.table.outputs.extend(tensor.index for tensor in tensors)

    def signature(self, key, inputs, outputs):
        """Make this subgraph an entry point. `inputs` and `outputs` map names to its tensors."""
        inputs, outputs = (
            [_table("TensorMap", name=name, tensor_index=tensor.index) for name, tensor in side.items()]
            for side in (inputs, outputs)
        )
        self.model.signatureDefs.append(
            _table("SignatureDef", signature_key=key, subgraph_index=self.index, inputs=inputs, outputs=outputs)
        )

    def _operand(self, operand):
        if operand is None:
            return -1
        return (operand if isinstance(operand, Tensor) else self.constant(operand)).index

    def _code(self, kind, version):
        number = getattr(CODES, kind, CODES.CUSTOM)
        code = _table(
            "OperatorCode",
            builtin_code=number,
            deprecated_builtin_code=min(number, CODES.PLACEHOLDER_FOR_GREATER_OP_CODES),
            custom_code=kind if number == CODES.CUSTOM else None,
            version=version,
        )
        known = [vars(other) for other in self.model.operatorCodes]
        if vars(code) in known:
            return known.index(vars(code))
        self.model.operatorCodes.append(code)
        return len(known)


class Builder(Subgraph):
    """A model and, at the same time, its first subgraph. `model` is the schema's object, free to be changed."""

    def __init__(self, format="tflite"):
        self.format = format
        version = {"tflite": 3, "circle": 0}[format]
        model = _table("Model", version=version, operator_codes=[], subgraphs=[], signature_defs=[])
        model.buffers = [_table("Buffer")]
        super().__init__(model, "main")

    def subgraph(self, name=None):
        return Subgraph(self.model, name)

    def build(self):
        for graph in self.model.subgraphs:
            read = {index for operator in graph.operators for index in operator.inputs}
            unread = [index for operator in graph.operators for index in operator.outputs if index not in read]
            graph.outputs = graph.outputs or unread
        builder = flatbuffers.Builder()
        builder.Finish(self.model.Pack(builder), {"tflite": b"TFL3", "circle": b"CIR0"}[self.format])
        return bytes(builder.Output())

    def save(self, path):
        """Write the model to this file, or as "net" into this folder, and return the file's path."""
        path = Path(path, f"net.{self.format}") if Path(path).is_dir() else Path(path)
        path.write_bytes(self.build())
        return path


class _AlignedBuffer(circle.Buffer.BufferT):
    """The schema asks for 16-byte alignment, which the generated writer does not apply."""

    def __init__(self, content):
        super().__init__()
        self.data = np.frombuffer(content, np.uint8)

    def Pack(self, builder):
        builder.Prep(16, len(self.data) if self.data is not None else 0)
        return super().Pack(builder)


def _table(schema_name, /, **fields):
    table = getattr(getattr(circle, schema_name), f"{schema_name}T")()
    attributes = {attribute.lower(): attribute for attribute in vars(table)}
    for key, value in fields.items():
        setattr(table, attributes[key.replace("_", "")], value)
    return table


def _compressed_level(kept):
    vectors = circle.SparseIndexVector.SparseIndexVector
    return _table(
        "DimensionMetadata",
        format=circle.DimensionType.DimensionType.SPARSE_CSR,
        array_segments_type=vectors.Int32Vector,
        array_segments=_table("Int32Vector", values=np.cumsum([0, *map(len, kept)]).tolist()),
        array_indices_type=vectors.Uint8Vector,
        array_indices=_table("Uint8Vector", values=[index for indices in kept for index in indices]),
    )


def _options_table(kind):
    return table_name(kind) if hasattr(CODES, kind) else None


def _option(key, value):
    if isinstance(value, Subgraph):
        return value.index
    if isinstance(value, str) and (key in ENUMS or key.endswith("type")):
        return getattr(ENUMS.get(key, TYPES), value.upper())
    return list(value) if isinstance(value, tuple) else value
