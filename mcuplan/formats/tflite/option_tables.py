"""Stores an operator's options. They come from the same fields of its class that the reader fills."""

from collections.abc import Sequence
from enum import Enum
from typing import Any

from circle_schema import circle
from flatbuffers import flexbuffers

from mcuplan.formats.tflite.operators import SUBGRAPH_OPTION, option_fields
from mcuplan.ir.graph import Operator
from mcuplan.ops.spare_options import IMPLIED

_TABLES = circle.BuiltinOptions.BuiltinOptions
_BY_UPPER_CASE = {name.upper(): name for name in vars(_TABLES)}
_REDUCERS = ["MEAN", "SUM", "REDUCE_PROD", "REDUCE_MAX", "REDUCE_MIN", "REDUCE_ANY", "REDUCE_ALL"]
_NAMED_OTHERWISE = {
    **dict.fromkeys(["AVERAGE_POOL_2D", "MAX_POOL_2D", "L2_POOL_2D"], "Pool2DOptions"),
    **dict.fromkeys(_REDUCERS, "ReducerOptions"),
    **dict.fromkeys(["MAXIMUM", "MINIMUM"], "MaximumMinimumOptions"),
    "L2_NORMALIZATION": "L2NormOptions",
    "UNIDIRECTIONAL_SEQUENCE_RNN": "SequenceRNNOptions",
}


def table_name(kind: str) -> str | None:
    """The schema's table for the options of a builtin operator, if it has one."""
    return _NAMED_OTHERWISE.get(kind) or _BY_UPPER_CASE.get(f"{kind.replace('_', '')}OPTIONS")


def builtin_options(operator: Operator, subgraphs: Sequence[int]) -> tuple[int, Any]:
    """The tag and the table of the options' union. `subgraphs` are the file's indices of the operator's graphs."""
    if not (name := table_name(operator.kind)):
        return _TABLES.NONE, None
    table = getattr(getattr(circle, name), f"{name}T")()
    declared, indices = _declared(operator), iter(subgraphs)
    for attribute in vars(table):
        key = attribute.lower()
        if key in declared:
            setattr(table, attribute, _plain(getattr(operator, declared[key])))
        elif key.endswith(SUBGRAPH_OPTION):
            setattr(table, attribute, next(indices))
        elif implied := IMPLIED.get((operator.kind, key)):
            setattr(table, attribute, implied(operator))
        elif key in operator.spare_options:
            setattr(table, attribute, operator.spare_options[key])
    return getattr(_TABLES, name), table


def custom_options(operator: Operator) -> bytes:
    """The FlexBuffer map of a custom operator that is built in."""
    own = {name: _plain(getattr(operator, name)) for name in _declared(operator).values()}
    return bytes(flexbuffers.Dumps({**operator.spare_options, **own}))


def _declared(operator: Operator) -> dict[str, str]:
    """The names of its class's fields, by their spelling in lower case without underscores."""
    cls: type = type(operator)
    return {key: name for key, (name, _) in option_fields(cls).items()}


def _plain(value: Any) -> Any:
    return value.value if isinstance(value, Enum) else list(value) if isinstance(value, tuple) else value
