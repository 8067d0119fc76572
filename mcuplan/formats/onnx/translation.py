"""Walks the nodes of an ONNX graph, of its subgraphs and of the functions that they call."""

from collections import ChainMap
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any

import onnx
from onnx import AttributeProto

from mcuplan import limits
from mcuplan.errors import InvalidModelError, UnsupportedModelError, naming
from mcuplan.formats.onnx import nodes, protos, schemas
from mcuplan.formats.onnx.builder import Builder
from mcuplan.formats.onnx.emitter import Node
from mcuplan.formats.onnx.protos import text
from mcuplan.formats.onnx.registry import Subgraph, Translator, Value, refuse
from mcuplan.ir.graph import OMITTED, Tensor, Untranslated

_MISFITS = (ValueError, TypeError, LookupError, ArithmeticError, AttributeError)
"""What a translator raises if, say, its weights lack an axis or its attribute has too few numbers."""


@dataclass(frozen=True, eq=False, kw_only=True)
class Shapeless(Tensor):
    """A value that could not be translated, and of which not even the shape is known."""

    reason: str


@dataclass(frozen=True)
class GraphScope:
    values: ChainMap[str, Value]
    opsets: Mapping[str, int]
    attributes: Mapping[str, AttributeProto] = field(default_factory=dict)
    """Inside a function, these are the attributes of its call."""
    depth: int = 0


class Translation:
    def __init__(self, model: onnx.ModelProto) -> None:
        self.builder = Builder()
        self.names: dict[Tensor, str] = {}
        """The first name that the outermost graph gives to each computed tensor."""
        self._model = model
        self._functions = {(each.domain, each.name, each.overload): each for each in model.functions}
        self._declared = {each.name: each for each in (*model.graph.value_info, *model.graph.output)}
        self._reasons: dict[tuple[str, str], str] = {}
        self._node_count = 0

    def outputs(self, inputs: Mapping[str, Tensor]) -> list[Value]:
        scope = GraphScope(ChainMap(), schemas.opsets_of(self._model.opset_import))
        return self._graph(self._model.graph, inputs, scope)

    def _graph(self, graph: onnx.GraphProto, inputs: Mapping[str, Value], outer: GraphScope) -> list[Value]:
        refuse(graph.sparse_initializer, "a sparse initializer")
        self._count(len(graph.initializer))
        weights = {each.name: self._initializer(each) for each in graph.initializer}
        scope = replace(outer, values=outer.values.new_child({**weights, **inputs}))
        return self._nodes(graph.node, [each.name for each in graph.output], scope)

    def _initializer(self, tensor: onnx.TensorProto) -> Tensor:
        name = text(tensor.name)
        try:
            return protos.constant_of(tensor)
        except UnsupportedModelError as error:
            return Shapeless(name, "float32", (), reason=f"the constant {name!r}: {error}")

    def _count(self, more: int) -> None:
        self._node_count += more
        limits.require("the number of nodes and constants, counting each call", self._node_count, limits.TENSORS)

    def _nodes(self, nodes: Sequence[onnx.NodeProto], results: Sequence[str], scope: GraphScope) -> list[Value]:
        limits.require("the nesting of subgraphs and functions", scope.depth, limits.NESTING)
        self._count(len(nodes) + 1)
        for index, node in enumerate(nodes):
            with self._translating(node, index, scope) as label, naming(label):
                inputs = [_look_up(name, scope) if name else None for name in node.input]
                outputs = self._outputs(node, inputs, scope)
                for name, value in zip(node.output, outputs, strict=False):
                    if name in scope.values.maps[0] and name:
                        raise InvalidModelError(f"{text(name)!r} is written twice")
                    scope.values[name] = value
                    if name and not scope.depth and isinstance(value, Tensor) and value in self.builder.writers:
                        self.names.setdefault(value, text(name))
        return [_look_up(name, scope) if name else OMITTED for name in results]

    @contextmanager
    def _translating(self, node: onnx.NodeProto, index: int, scope: GraphScope) -> Iterator[str]:
        """Tells the builder of the node. One inside a subgraph or a function counts as part of the outermost one."""
        outer, op_type = self.builder.node, text(node.op_type)
        shown = op_type if op_type.isidentifier() else repr(op_type)
        label = f"{shown} (node {index}{f', {text(node.name)!r}' if node.name else ''})"
        self.builder.node = Node(
            op_type,
            scope.opsets.get(schemas.domain_of(node), 0),
            tuple(map(text, node.output)),
            f"{outer.label}: {label}" if scope.depth else label,
            outer.origin if scope.depth else (0, index),
        )
        try:
            yield label
        finally:
            self.builder.node = outer

    def _outputs(self, node: onnx.NodeProto, inputs: Sequence[Value | None], scope: GraphScope) -> Sequence[Value]:
        """A node that is refused leaves a marker and the walk goes on, so that all refusals can be listed at once."""
        b = self.builder
        values = [*inputs, *(scope.values.get(name) for name in _read_in_subgraphs(node))]
        tensors = [each for value in values if value for each in (value if isinstance(value, list) else [value])]
        try:
            attributes = dict(_resolved(node.attribute, scope))
            if function := self._functions.get((node.domain, node.op_type, node.overload)):
                return self._call(function, inputs, attributes, scope)
            schema = schemas.schema_of(node, b.node.opset)
            translator = nodes.TRANSLATORS.get((schemas.domain_of(node), node.op_type))
            refuse(not translator and not schemas.has_body(schema), "this operator")
            if lost := next((each for each in tensors if isinstance(each, Shapeless)), None):
                return self._untranslated(node, tensors, lost.reason, scope)
            schemas.check_attributes(schema, attributes)
            if translator:
                return self._translated(translator, inputs, schemas.without_defaults(schema, attributes), scope)
            assert schema
            body = schemas.body_of(schema, b.node.opset, node, attributes, inputs)
            return self._call(body, inputs, schemas.defaults_of(schema) | attributes, scope)
        except UnsupportedModelError as error:
            if self._node_count > limits.TENSORS or b.reserved_bytes > limits.ARENA_BYTES:
                raise  # Walking on could take for ever.
            reason = self._reasons.setdefault((b.node.op_type, str(error)), f"{b.node.label}: {error}")
            return self._untranslated(node, tensors, reason, scope)

    def _translated(
        self,
        translator: Translator,
        inputs: Sequence[Value | None],
        attributes: Mapping[str, AttributeProto],
        scope: GraphScope,
    ) -> Sequence[Value]:
        b, wanted = self.builder, self.builder.node.outputs
        options = {name: self._attribute(each, scope) for name, each in attributes.items()}
        options = {name: value for name, value in options.items() if name not in translator.ignores}
        for name in options:
            refuse(not translator.takes(name), f"its attribute {name!r}")
        operands = list(inputs if translator.keeps_scales else map(self._plain, inputs))
        while operands and operands[-1] is None:
            operands.pop()
        try:
            result = translator.function(b, *operands, **options)
        except _MISFITS as error:
            shapes = ", ".join(f"{x.type} {list(x.shape)}" for x in operands if isinstance(x, Tensor)) or "none"
            raise InvalidModelError(
                f"its attributes and inputs do not fit together; the inputs are {shapes}"
            ) from error
        results = result if isinstance(result, tuple) else (result,)
        refuse(any(wanted[len(results) :]), f"its output {len(results)}")
        return results

    def _plain(self, value: Value | None) -> Value | None:
        """The same integers without their quantisation."""
        if isinstance(value, Tensor) and value.quantization:
            return self.builder.relabel(value, None)
        return value

    def _attribute(self, attribute: AttributeProto, scope: GraphScope) -> Any:
        if attribute.type != AttributeProto.GRAPH:
            return protos.plain_attribute(attribute)

        def subgraph(arguments: Sequence[Value]) -> list[Value]:
            inputs = {each.name: value for each, value in zip(attribute.g.input, arguments, strict=True)}
            start = len(self.builder.operators)
            self.builder.reserve("uint8", [attribute.ByteSize()])  # Its constants are read anew each time.
            results = self._graph(attribute.g, inputs, replace(scope, depth=scope.depth + 1))
            reasons = [each.reason for each in self.builder.operators[start:] if isinstance(each, Untranslated)]
            if reasons := reasons + [each.reason for each in results if isinstance(each, Shapeless)]:
                own = f"{self.builder.node.label}: "
                raise UnsupportedModelError("; ".join(each.removeprefix(own) for each in dict.fromkeys(reasons)))
            return results

        copies = {n.output[0]: n.input[0] for n in attribute.g.node if n.op_type == "Identity" and n.input and n.output}
        positions = {each.name: i for i, each in enumerate(attribute.g.input)}
        return Subgraph(subgraph, [positions.get(copies.get(each.name, each.name)) for each in attribute.g.output])

    def _call(
        self,
        function: onnx.FunctionProto,
        inputs: Sequence[Value | None],
        attributes: Mapping[str, AttributeProto],
        caller: GraphScope,
    ) -> list[Value]:
        self.builder.reserve("uint8", [function.ByteSize()])  # Its constants are read anew for each call.
        values: dict[str, Any] = dict.fromkeys(function.input) | dict(zip(function.input, inputs, strict=False))
        defaults = {text(each.name): each for each in function.attribute_proto}
        opsets = {**caller.opsets, **schemas.opsets_of(function.opset_import)}
        scope = GraphScope(ChainMap(values), opsets, {**defaults, **attributes}, caller.depth + 1)
        if len(wanted := self.builder.node.outputs) > len(function.output):
            raise InvalidModelError(f"it has {len(wanted)} outputs, and its function only {len(function.output)}")
        results = [own if name else "" for name, own in zip(wanted, function.output, strict=False)]
        return self._nodes(function.node, results, scope)

    def _untranslated(
        self, node: onnx.NodeProto, inputs: Sequence[Tensor], reason: str, scope: GraphScope
    ) -> list[Value]:
        """Where the file declares an output's shape, the nodes that read it can still be checked."""
        b, outputs = self.builder, []
        for name in node.output:
            declared = None if scope.depth else self._declared.get(name)
            sizes = protos.declared_sizes(declared) if declared else None
            type = declared and protos.TYPES.get(declared.type.tensor_type.elem_type)
            if type and sizes is not None and (shape := [size for size in sizes if isinstance(size, int)]) == sizes:
                outputs.append(b.tensor(type, shape))
            else:
                outputs.append(Shapeless(b.name, "float32", (), reason=reason))
        b.refuse(inputs, outputs, reason)
        return list(outputs)


def _look_up(name: str, scope: GraphScope) -> Value:
    if name not in scope.values:
        raise InvalidModelError(f"nothing writes {text(name)!r} before it is read")
    return scope.values[name]


def _read_in_subgraphs(node: onnx.NodeProto) -> Iterator[str]:
    for graph in (attribute.g for attribute in node.attribute if attribute.HasField("g")):
        yield from (each.name for each in graph.output)
        for inner in graph.node:
            yield from filter(None, inner.input)
            yield from _read_in_subgraphs(inner)


def _resolved(attributes: Sequence[AttributeProto], scope: GraphScope) -> Iterator[tuple[str, AttributeProto]]:
    """Inside a function, an attribute may refer to one of the call. If the call lacks it, the node does too."""
    for attribute in attributes:
        found = scope.attributes.get(attribute.ref_attr_name) if attribute.ref_attr_name else attribute
        if found is not None:
            refuse(found is not attribute and found.HasField("g"), "a graph as a function's attribute")
            yield text(attribute.name), found
