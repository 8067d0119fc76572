"""Rewrites an ONNX model so that onnxruntime computes chosen values, each from values that it is handed."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from mcuplan.ir.graph import Array

_CLASS_LISTS = {"TreeEnsembleClassifier": "classlabels_int64s"}
"""The attribute that lists a classifier's classes as integers, where it is not classlabels_ints."""
_PLAIN_TYPES = {TensorProto.FLOAT16: TensorProto.FLOAT, TensorProto.STRING: TensorProto.INT64}
_FIRST_WITH_OWN_INITIALIZERS = 4


class OnnxProbe:
    """Holds the model as the generated C computes it: in float32 and not float16, and with classes as numbers."""

    def __init__(self, content: bytes) -> None:
        self._model = model = onnx.load_from_string(content)
        model.ir_version = max(model.ir_version, _FIRST_WITH_OWN_INITIALIZERS)
        _make_plain(model.graph)
        for function in model.functions:
            del function.value_info[:]
            _make_nodes_plain(function.node)
        self.input_types = {
            each.name: helper.tensor_dtype_to_np_dtype(each.type.tensor_type.elem_type) for each in model.graph.input
        }

    def cut(self, given: Mapping[str, Array], wanted: Sequence[str], factors: Mapping[str, Array]) -> bytes:
        """A model whose inputs are `given`, in that order, and whose outputs are `wanted`.

        Every node that reads a `given` value reads that input, and not what onnxruntime computed for it, so a
        difference cannot spread from one node to the next. A value that has `factors` is multiplied by them first.
        """
        model = onnx.ModelProto()
        model.CopyFrom(self._model)
        graph = model.graph
        fed = {name: name if name in self.input_types else f"{name} as given" for name in given}
        _rename_reads(graph.node, fed | {name: f"{name} disturbed" for name in factors})
        for name, values in factors.items():
            graph.initializer.append(numpy_helper.from_array(values.astype(np.float32), f"{name} factors"))
            graph.node.append(helper.make_node("Mul", [fed.get(name, name), f"{name} factors"], [f"{name} disturbed"]))
        _replace(graph.node, _needed(graph.node, wanted))
        _replace(graph.input, [_described(fed[name], values) for name, values in given.items()])
        _replace(graph.output, [onnx.ValueInfoProto(name=name) for name in wanted])
        return bytes(model.SerializeToString())


def _described(name: str, values: Array) -> onnx.ValueInfoProto:
    return helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(values.dtype), values.shape)


def _make_plain(graph: onnx.GraphProto) -> None:
    del graph.value_info[:]
    for value in (*graph.input, *graph.output):
        if (kind := value.type.tensor_type.elem_type) in _PLAIN_TYPES:
            value.type.tensor_type.elem_type = _PLAIN_TYPES[kind]
    for tensor in graph.initializer:
        _widen(tensor)
    _make_nodes_plain(graph.node)


def _make_nodes_plain(nodes: Iterable[onnx.NodeProto]) -> None:
    for node in nodes:
        if node.op_type == "ZipMap":
            node.op_type, node.domain = "Identity", ""
            del node.attribute[:]
        for attribute in node.attribute:
            if attribute.name == "classlabels_strings":
                name = _CLASS_LISTS.get(node.op_type, "classlabels_ints")
                attribute.CopyFrom(helper.make_attribute(name, range(len(attribute.strings))))
            elif attribute.name in ("to", "dtype", "output_dtype") and attribute.i in _PLAIN_TYPES:
                attribute.i = _PLAIN_TYPES[attribute.i]
            elif attribute.HasField("t"):
                _widen(attribute.t)
            elif attribute.HasField("g"):
                _make_plain(attribute.g)


def _widen(tensor: TensorProto) -> None:
    if tensor.data_type == TensorProto.FLOAT16:
        tensor.CopyFrom(numpy_helper.from_array(numpy_helper.to_array(tensor).astype(np.float32), tensor.name))


def _within(node: onnx.NodeProto) -> Iterator[onnx.NodeProto]:
    """The node, and those of its branches and bodies, which may read any value of the graphs around them."""
    yield node
    for attribute in node.attribute:
        for inner in attribute.g.node:
            yield from _within(inner)


def _rename_reads(nodes: Iterable[onnx.NodeProto], names: Mapping[str, str]) -> None:
    for node in (each for outer in nodes for each in _within(outer)):
        node.input[:] = [names.get(name, name) for name in node.input]


def _needed(nodes: Sequence[onnx.NodeProto], wanted: Collection[str]) -> list[onnx.NodeProto]:
    """Drops what `--outputs` cut away, since that is often a node that no runtime has. onnxruntime sorts the rest."""
    writers = {name: index for index, node in enumerate(nodes) for name in node.output if name}
    kept: set[int] = set()
    names = list(wanted)
    while names:
        if (index := writers.get(names.pop())) is not None and index not in kept:
            kept.add(index)
            names += [name for node in _within(nodes[index]) for name in node.input]
    return [nodes[index] for index in sorted(kept)]


def _replace(field: Any, items: Sequence[Any]) -> None:
    count = len(field)
    field.extend(items)
    del field[:count]
