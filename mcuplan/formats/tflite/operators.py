"""Reads one operator into the class that is registered for it."""

import dataclasses
import functools
import typing
from collections.abc import Callable, Container, Sequence
from enum import Enum
from typing import Any

from flatbuffers import number_types

from mcuplan import limits
from mcuplan.errors import InvalidModelError, UnsupportedModelError
from mcuplan.formats.tflite.schema import Schema, fields_of, has_unknown_fields, scalar_in_slot
from mcuplan.formats.tflite.tables import checked_index, numbers, text
from mcuplan.ir.graph import OMITTED, Graph, Operator, Origin, Tensor
from mcuplan.ops.custom import Custom
from mcuplan.ops.registry import OPERATORS

_MOST_OPERANDS = 10_000
_BUILTIN_CODE_SLOT = 3
SUBGRAPH_OPTION = "subgraphindex"
"""How the name of an option ends if it refers to a subgraph, as `then_subgraph_index` does."""
_CIRCLE_SPELLINGS = {"adjx": "adjointlhs", "adjy": "adjointrhs"}
"""The classes' fields go by Circle's names for the two options that the schemas call differently."""


def kind_of(code: Any, schema: Schema) -> str:
    """The operator's name in the schema. Its code is stored twice: in an old byte and in a newer 32-bit word."""
    # We read the word ourselves. BuiltinCode() returns the byte for small codes, which would hide a contradiction.
    byte, word = code.DeprecatedBuiltinCode(), scalar_in_slot(code, _BUILTIN_CODE_SLOT, number_types.Int32Flags)
    # Old files set only the byte, and 127 means that the code does not fit in it. LiteRT takes the larger of the two,
    # but that would be wrong for Circle's own operators, whose codes are negative.
    number = word if byte in (0, 127) else byte
    if word and (word - number) % 256:
        raise InvalidModelError(f"an operator has two different codes, {byte} and {word}")
    return schema.name_in("BuiltinOperator", number) or f"builtin operator {number}"


def read_operator(
    table: Any, code: Any, tensors: Sequence[Tensor], subgraph: Callable[[int], Graph], origin: Origin, schema: Schema
) -> Operator:
    def operands(field: str) -> tuple[Tensor, ...]:
        return tuple(
            OMITTED if index == -1 and field == "Inputs" else tensors[checked_index(index, len(tensors), "tensor")]
            for index in numbers(table, field, _MOST_OPERANDS)
        )

    kind = kind_of(code, schema)
    common: dict[str, Any] = {"kind": kind, "outputs": operands("Outputs"), "origin": origin}
    inputs = operands("Inputs")
    if kind == "CUSTOM":
        return Custom(**common, inputs=inputs, name=text(code.CustomCode()), settings=_custom_options(table))
    if kind not in OPERATORS:
        return Operator(**common, inputs=inputs)

    cls: Any = OPERATORS[kind].cls
    inputs = padded_inputs(cls, inputs, common["outputs"])
    stored = schema.member("BuiltinOptions", table.BuiltinOptionsType(), table.BuiltinOptions())
    options = {_CIRCLE_SPELLINGS.get(key, key): value for key, value in fields_of(stored).items()} if stored else {}
    fields = option_fields(cls)
    if options and fields and not options.keys() & fields.keys():
        raise InvalidModelError(f"its options are {type(stored).__name__}, not those of {kind}")
    operator: Operator = cls(
        **common,
        inputs=inputs,
        intermediates=operands("Intermediates"),
        subgraphs=tuple(subgraph(index) for name, index in options.items() if name.endswith(SUBGRAPH_OPTION)),
        spare_options=_spare(options, fields, stored),
        **{name: _converted(name, options[key], to) for key, (name, to) in fields.items() if key in options},
    )
    return operator


def padded_inputs(cls: type[Operator], inputs: Sequence[Tensor], outputs: Sequence[Tensor]) -> tuple[Tensor, ...]:
    """Check the number of operands, and put OMITTED in the place of optional inputs that are missing."""
    least = cls.required_inputs
    most = len(inputs) if cls.optional_inputs is None else least + cls.optional_inputs
    if len(inputs) < least or any(tensor is not OMITTED for tensor in inputs[most:]):
        raise InvalidModelError(
            f"it has {len(inputs)} inputs, and takes {f'{least} to {most}' if most > least else least}"
        )
    if OMITTED in (inputs if cls.optional_inputs is None else inputs[:least]):
        raise InvalidModelError(f"its input {inputs.index(OMITTED)} is omitted, but is not optional")
    if cls.output_count not in (None, len(outputs)):
        raise InvalidModelError(f"it has {len(outputs)} outputs, and takes {cls.output_count}")
    return (*inputs, *[OMITTED] * (most - len(inputs)))


def _custom_options(table: Any) -> bytes:
    """A custom operator's raw options. Files that keep their weights behind the flatbuffer may keep these there too."""
    start, size, content = table.LargeCustomOptionsOffset(), table.LargeCustomOptionsSize(), table._tab.Bytes
    if start <= 1:
        return bytes(numbers(table, "CustomOptions", limits.FILE_BYTES))
    if start + size > len(content):
        raise InvalidModelError("its options lie beyond the end of the file, which may be truncated")
    return bytes(content[start : start + size])


def _spare(options: dict[str, Any], fields: Container[str], stored: Any) -> dict[str, Any]:
    """The options that the file sets to something other than zero or empty, and that the class has no field for."""
    spare = {key: value for key, value in options.items() if key not in fields and not key.endswith(SUBGRAPH_OPTION)}
    if stored and has_unknown_fields(stored):
        spare["from a newer version of the format"] = True
    return {key: value for key, value in spare.items() if (len(value) if hasattr(value, "__len__") else value)}


@functools.cache
def option_fields(cls: type) -> dict[str, tuple[str, Any]]:
    """The options that a class declares, keyed like `fields_of`: {"stridew": ("stride_w", int), ...}."""
    inherited = {field.name for field in dataclasses.fields(Operator)}
    hints = typing.get_type_hints(cls)
    own = [field.name for field in dataclasses.fields(cls) if field.name not in inherited]
    return {name.replace("_", ""): (name, hints[name]) for name in own}


def _converted(name: str, value: Any, to: Any) -> Any:
    if isinstance(value, bytes):
        return text(value)
    if hasattr(value, "__len__"):
        limits.require(f"the length of its {name}", len(value), _MOST_OPERANDS)
        return tuple(int(item) for item in value)
    if isinstance(to, type) and issubclass(to, Enum) and value not in [member.value for member in to]:
        raise UnsupportedModelError(f"its {name} has the unknown value {value}")
    return to(value) if isinstance(to, type) else value
