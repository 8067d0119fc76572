"""What the ONNX standard says of an operator: its attributes, and for some the function that defines it."""

import functools
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import onnx
from onnx import AttributeProto

from mcuplan.errors import InvalidModelError, UnsupportedModelError
from mcuplan.formats.onnx.protos import text
from mcuplan.formats.onnx.registry import Value
from mcuplan.ir.graph import Tensor

OLDEST_OPSET = 7
_UNCHANGED = ("Identity", "Not")
"""Converters give a model the oldest opset that has its operators, and these are the same in all."""
OpSchema = Any
"""`onnx.defs.OpSchema`, whose type stubs lack much of it."""
Attributes = Mapping[str, AttributeProto]


def domain_of(message: onnx.NodeProto | onnx.OperatorSetIdProto) -> str:
    return "" if message.domain == "ai.onnx" else text(message.domain)


def opsets_of(imports: Iterable[onnx.OperatorSetIdProto]) -> dict[str, int]:
    return {domain_of(each): each.version for each in imports}


def check_opset(model: onnx.ModelProto) -> None:
    """A model of trees may name an old opset, or none, since it has no standard operator."""
    opset, newest = opsets_of(model.opset_import).get("", 0), onnx.defs.onnx_opset_version()
    if opset < OLDEST_OPSET and any(
        not domain_of(node) and node.op_type not in _UNCHANGED for node in model.graph.node
    ):
        raise UnsupportedModelError(f"opset {opset} is too old: export with opset {OLDEST_OPSET} or a later one")
    if opset > newest:
        raise UnsupportedModelError(f"opset {opset} is too new: export with opset {newest}, or upgrade `onnx`")


def schema_of(node: onnx.NodeProto, opset: int) -> OpSchema | None:
    """The standard's definition of the node's operator, or None if the standard lacks it."""
    return _schema(text(node.op_type), opset, domain_of(node)) if 0 < opset < 2**31 else None


@functools.lru_cache(1024)
def _schema(op_type: str, opset: int, domain: str) -> OpSchema | None:
    return onnx.defs.get_schema(op_type, opset, domain) if onnx.defs.has(op_type, opset, domain) else None


def check_attributes(schema: OpSchema | None, attributes: Attributes) -> None:
    declared = schema.attributes if schema and attributes else {}
    for name, attribute in attributes.items():
        if name in declared and attribute.type != int(declared[name].type):
            raise InvalidModelError(f"its attribute {name!r} must be of the kind {declared[name].type.name}")


def defaults_of(schema: OpSchema | None) -> dict[str, AttributeProto]:
    declared = schema.attributes if schema else {}
    return {name: each.default_value for name, each in declared.items() if each.default_value.type}


def without_defaults(schema: OpSchema | None, attributes: Attributes) -> Attributes:
    """A translator need not know of an attribute that a later opset adds, as long as it has its default value."""
    defaults, value = defaults_of(schema if attributes else None), onnx.helper.get_attribute_value
    return {
        name: each for name, each in attributes.items() if name not in defaults or value(each) != value(defaults[name])
    }


def has_body(schema: OpSchema | None) -> bool:
    return bool(schema and (schema.has_function or schema.has_context_dependent_function))


def body_of(
    schema: OpSchema, opset: int, node: onnx.NodeProto, attributes: Attributes, inputs: Sequence[Value | None]
) -> onnx.FunctionProto:
    """The function that defines an operator by simpler ones. It may depend on the attributes and the inputs' types."""
    call = onnx.NodeProto(op_type=node.op_type, domain=schema.domain)
    call.input.extend(f"input {i}" if value is not None else "" for i, value in enumerate(inputs))
    call.output.extend(f"output {i}" if name else "" for i, name in enumerate(node.output))
    for name, attribute in attributes.items():
        call.attribute.append(attribute)
        call.attribute[-1].name = name
    context = onnx.checker.C.CheckerContext()
    context.ir_version = onnx.IR_VERSION
    context.opset_imports = {"": onnx.defs.onnx_opset_version(), schema.domain: opset}
    try:
        onnx.checker.check_node(call, context)
        if versions := [each for each in schema.context_dependent_function_opset_versions if each <= opset]:
            types = [_type_of(value).SerializeToString() for value in inputs]
            body = schema.get_context_dependent_function_with_opset_version(
                max(versions), call.SerializeToString(), types
            )
        else:
            versions = [each for each in schema.function_opset_versions if each <= opset]
            body = schema.get_function_with_opset_version(max(versions or schema.function_opset_versions))
    except (onnx.checker.ValidationError, onnx.shape_inference.InferenceError, ValueError, RuntimeError) as error:
        raise InvalidModelError(f"it breaks the standard: {str(error).partition(chr(10))[0]!r}") from error
    if not body:
        raise UnsupportedModelError("this form of the operator is not supported")
    function = onnx.FunctionProto()
    function.ParseFromString(body)
    return function


def _type_of(value: Value | None) -> onnx.TypeProto:
    if not isinstance(value, Tensor):
        return onnx.TypeProto()
    return onnx.helper.make_tensor_type_proto(onnx.helper.np_dtype_to_tensor_dtype(np.dtype(value.type)), value.shape)
