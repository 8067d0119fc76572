"""Every option of every built-in operator is honoured, provably without effect, or refused."""

import inspect
import re
import sys

import numpy as np
import pytest
import tflite
from circle_schema import circle

import mcuplan
import mcuplan.passes.variables
from mcuplan.formats.tflite.operators import option_fields
from mcuplan.ops.registry import OPERATORS
from mcuplan.ops.spare_options import WITHOUT_EFFECT
from tests.builder import Builder, _options_table
from tests.support import assert_matches_reference, load

BUILTIN = [kind for kind, definition in OPERATORS.items() if not definition.is_custom]


def in_the_schemas(kind):
    """The names of an operator's options in either schema, in lower case and without underscores."""
    if not (table := _options_table(kind)):
        return set()
    names = {name.lower() for name in vars(getattr(getattr(circle, table), f"{table}T")())}
    setters = (name for name in dir(tflite) if name.startswith(f"{table}Add"))
    return names | {name.removeprefix(f"{table}Add").lower() for name in setters} - {"adjx", "adjy"}


def test_every_option_is_accounted_for():
    spare = {
        (kind, name)
        for kind in BUILTIN
        for name in in_the_schemas(kind) - option_fields(OPERATORS[kind].cls).keys()
        if not name.endswith("subgraphindex")
    }
    assert spare == set(WITHOUT_EFFECT)


def test_no_operator_has_its_options_in_the_second_union():
    second = {name.upper() for name in vars(tflite.BuiltinOptions2)}
    assert not [kind for kind in BUILTIN if f"{kind.replace('_', '')}OPTIONS" in second]


def test_every_declared_option_is_read():
    unread = []
    for kind in BUILTIN:
        cls = OPERATORS[kind].cls
        modules = {sys.modules[base.__module__] for base in cls.__mro__[:-1]} | {mcuplan.passes.variables}
        source = "".join(map(inspect.getsource, modules))
        names = [name for key, (name, _) in option_fields(cls).items() if key in in_the_schemas(kind)]
        unread += [(kind, name) for name in names if not re.search(rf"\b(self|operator)\.{name}\b", source)]
    assert not unread


@pytest.mark.parametrize(
    ("kind", "operands", "shape", "type", "options"),
    [
        ("ARG_MAX", [0], (), "int32", {"output_type": "int64"}),
        ("SHAPE", [], (1,), "int64", {"out_type": "int32"}),
        ("PACK", [], (1, 4), "float32", {"values_count": 2}),
    ],
)
def test_an_option_that_contradicts_the_operands_is_refused(kind, operands, shape, type, options):
    net = Builder()
    net.add(kind, [net.input((4,)), *operands], net.tensor(shape, type), **options)
    with pytest.raises(mcuplan.UnsupportedModelError, match=r"its option \w+ is \d, which is not supported"):
        mcuplan.plan(load(net))


def test_an_option_from_a_newer_schema_is_refused():
    class NewerOptions:
        def Pack(self, builder):
            builder.StartObject(9)
            builder.PrependInt32Slot(8, 1, 0)
            return builder.EndObject()

    net = Builder()
    net.add("FULLY_CONNECTED", [net.input((1, 2)), [[1.0, 2.0]], None], net.tensor((1, 1)))
    net.table.operators[0].builtinOptions = NewerOptions()
    with pytest.raises(mcuplan.UnsupportedModelError, match="option from a newer version of the format"):
        mcuplan.plan(load(net))


@pytest.mark.parametrize("against", ["litert", "tflm"])
def test_int16_sums_with_scales_that_are_powers_of_two(against):
    net = Builder()
    for kind in ("ADD", "SUB"):
        for scales in [(2**-12, 2**-13), (2**-15, 2**-12), (2**-12, 2**-12), (2**-12, 0.0001)]:
            a, b = (net.input((200,), "int16", scale) for scale in scales)
            for flag, activation in [(True, "NONE"), (True, "RELU6"), (False, "NONE")]:
                y = net.like(a, scale=2**-12)
                net.add(kind, [a, b], y, pot_scale_int16=flag, fused_activation_function=activation)
    a, b = net.input((9, 20), "int16", 2**-12), net.constant(np.arange(-10, 10), "int16", 2**-13)
    net.add("SUB", [a, b], net.like(a), pot_scale_int16=True)
    assert_matches_reference(net, against=against)
