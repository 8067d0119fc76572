"""Makes a custom operator an instance of the class that is built in for its name.

This happens only once the user's options are known, since a function of theirs takes precedence and may read the
operator's options in any way it likes.
"""

import dataclasses
from typing import Any

from mcuplan.errors import naming
from mcuplan.formats.tflite.operators import option_fields, padded_inputs
from mcuplan.ir.graph import Operator
from mcuplan.ops.custom import Custom
from mcuplan.ops.flexbuffer import decoded_options, other_options
from mcuplan.ops.registry import OPERATORS


def built_in(custom: Custom) -> Operator | None:
    definition = OPERATORS.get(custom.name)
    if not (definition and definition.is_custom):
        return None
    cls: Any = definition.cls
    common: dict[str, Any] = {"kind": custom.name, "outputs": custom.outputs, "origin": custom.origin}
    with naming(Operator(inputs=(), **common)):
        types = dict(option_fields(cls).values())
        required = [
            field.name
            for field in dataclasses.fields(cls)
            if field.name in types and field.default is dataclasses.MISSING
        ]
        options = decoded_options(custom.settings, types, required)
        options["spare_options"] = other_options(custom.settings, types)
        operator: Operator = cls(inputs=padded_inputs(cls, custom.inputs, custom.outputs), **common, **options)
        return operator
