"""Turns the bytes of an ONNX file into a Model: its inputs and their open sizes, its outputs, and its names."""

import functools
import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import onnx
from google.protobuf.message import DecodeError  # type: ignore[import-untyped]

from mcuplan import limits
from mcuplan.errors import Error, InvalidModelError, UnsupportedModelError, UsageError, naming
from mcuplan.formats.onnx import protos, schemas
from mcuplan.formats.onnx.emitter import Node
from mcuplan.formats.onnx.infinities import with_infinities_kept
from mcuplan.formats.onnx.integers import with_integer_operators
from mcuplan.formats.onnx.loops import without_unread_variables
from mcuplan.formats.onnx.protos import text
from mcuplan.formats.onnx.translation import Shapeless, Translation
from mcuplan.ir.graph import Graph, Model, Shape, Tensor, Untranslated, everywhere

_BATCH = re.compile(r"batch|^(n|b|bs)$", re.IGNORECASE)
_LENGTH = re.compile(r"seq|time|len|frame|step|^[tl]$", re.IGNORECASE)


def read_model(path: Path, content: bytes) -> Model:
    try:
        model = onnx.ModelProto.FromString(content)
    except (DecodeError, UnicodeDecodeError) as error:
        raise InvalidModelError("is not a valid ONNX file: it is damaged, truncated or nested too deeply") from error
    if not model.graph.output or not model.opset_import:
        raise InvalidModelError("is not a valid ONNX file: it has no outputs or no opset, and may be truncated")
    limits.require("the number of nodes", len(model.graph.node) + len(model.graph.initializer), limits.TENSORS)
    limits.require("the number of functions", len(model.functions), limits.SUBGRAPHS)
    schemas.check_opset(model)
    limits.require("the number of inputs and outputs", len(model.graph.input) + len(model.graph.output), limits.TENSORS)
    if files := protos.load_external_data(model, path.parent, limits.FILE_BYTES - len(content)):
        content = model.SerializeToString()
    weights = {each.name for each in model.graph.initializer}  # Old files list these among the inputs too.
    inputs = _Inputs([each for each in model.graph.input if each.name not in weights])

    @functools.cache
    def translate(shapes: tuple[Shape | None, ...]) -> Graph:
        tensors = inputs.sized(shapes)
        if any(tensor.open_lengths and shape is None for tensor, shape in zip(tensors, shapes, strict=True)):
            return _waiting_for_sizes(model, tensors, "an input has an open size: give it with --input-shape")
        try:
            with np.errstate(all="ignore"):
                return _translated(model, dict(zip(inputs.names, tensors, strict=True)))
        except Error as error:
            if not any(tensor.unknown_axes for tensor in tensors):
                raise
            sizes = " and ".join(f"{each.name!r} as {list(each.shape)}" for each in tensors if each.unknown_axes)
            return _waiting_for_sizes(model, tensors, f"{error}; that is with {sizes}, which --input-shape can change")

    return Model(path, "onnx", content, (translate((None,) * len(inputs.names)),), (), files, translate)


class _Inputs:
    """Open sizes of the same name are equal, so one that is given for one input holds for the others too."""

    def __init__(self, declared: Sequence[onnx.ValueInfoProto]) -> None:
        self.names = [each.name for each in declared]
        if len(set(self.names)) < len(declared):
            raise InvalidModelError("two of its inputs have the same name")
        self._types, self._sizes = [], []
        for each in declared:
            with naming(f"input {text(each.name)!r}"):
                if not each.type.HasField("tensor_type") or (sizes := protos.declared_sizes(each)) is None:
                    raise UnsupportedModelError("only a tensor whose number of axes is declared is supported")
                self._types.append(protos.type_name(each.type.tensor_type.elem_type, protos.TYPES))
                self._sizes.append(sizes)
        self._batches = {sizes[axis] for sizes in self._sizes for axis in _own_batch_axes(sizes)} - {""}

    def sized(self, shapes: Sequence[Shape | None]) -> list[Tensor]:
        given: dict[int | str, int] = {}
        for sizes, shape in zip(self._sizes, shapes, strict=True):
            for name, size in zip(sizes, shape or (), strict=False):
                if name and name != "?" and given.setdefault(name, size) != size:
                    raise UsageError(f"--input-shape makes the size {name!r} both {given[name]} and {size}")
        tensors = []
        for i, (type, sizes, shape) in enumerate(zip(self._types, self._sizes, shapes, strict=True)):
            shape = shape or tuple(size if isinstance(size, int) else given.get(size, 1) for size in sizes)
            unknown = tuple(axis for axis, size in enumerate(sizes) if isinstance(size, str))
            batch = tuple(axis for axis in unknown if sizes[axis] in self._batches or axis in _own_batch_axes(sizes))
            shape = protos.checked_shape(shape, type)
            name = text(self.names[i])
            tensors.append(Tensor(name, type, shape, unknown_axes=unknown, batch_axes=batch, origin=(0, i)))
        return tensors


def _own_batch_axes(sizes: Sequence[int | str]) -> list[int]:
    """The open axes named like a batch. Failing that, the first of several, unless it is named like a length."""
    named = [axis for axis, size in enumerate(sizes) if isinstance(size, str) and _BATCH.search(size)]
    starts_open = len(sizes) > 1 and isinstance(sizes[0], str) and not _LENGTH.search(sizes[0])
    return named or [0] * starts_open


def _waiting_for_sizes(model: onnx.ModelProto, inputs: Sequence[Tensor], reason: str) -> Graph:
    """What stands for the graph while its inputs have no usable sizes. `Model.for_shapes` gives the real one."""
    outputs = tuple(Tensor(text(each.name), "float32", (), unknown_rank=True) for each in model.graph.output)
    return Graph(
        tuple(inputs), outputs, (Untranslated(kind="ONNX", inputs=tuple(inputs), outputs=outputs, reason=reason),)
    )


def _translated(model: onnx.ModelProto, inputs: dict[str, Tensor]) -> Graph:
    translation = Translation(model)
    b, names = translation.builder, translation.names
    # An empty input holds nothing to wait for.
    values = {name: each if each.count else b.zeros(each.type, each.shape) for name, each in inputs.items()}
    results = translation.outputs(values)
    outputs: dict[Tensor, None] = {}
    for declared, result in zip(model.graph.output, results, strict=True):
        name = text(declared.name)
        with naming(f"output {name!r}"):
            if isinstance(result, list):
                raise UnsupportedModelError("a sequence is not supported as an output")
            if isinstance(result, Shapeless) and result not in b.writers:
                raise UnsupportedModelError(result.reason)
            if declared.type.tensor_type.elem_type not in (onnx.TensorProto.UNDEFINED, onnx.TensorProto.STRING):
                protos.type_name(declared.type.tensor_type.elem_type, protos.TYPES)
        if result not in b.writers or result in outputs:  # It is an input, a constant or another output as well.
            b.node = Node(outputs=(name,))
            result = b.relabel(result, result.quantization)
        names[result] = name
        outputs[result] = None
    graph = Graph(tuple(inputs.values()), tuple(outputs), tuple(b.operators))
    numbered = enumerate(names.items(), len(inputs))
    graph = graph.substituted({tensor: replace(tensor, name=name, origin=(0, i)) for i, (tensor, name) in numbered})
    for rewrite in without_unread_variables, with_integer_operators, with_infinities_kept:
        graph = everywhere(rewrite, graph)
    limits.require("the number of operators that its nodes become", sum(1 for _ in graph.walk()), limits.OPERATORS)
    return graph
