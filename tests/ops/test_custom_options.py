"""A class that is registered for a custom operator's name gets that operator's FlexBuffer options."""

import random

import pytest
from flatbuffers import flexbuffers

import mcuplan
from mcuplan.errors import Error
from mcuplan.ir.graph import OMITTED, Operator
from mcuplan.ops.registry import OPERATORS, Registration
from mcuplan.passes.support import bind_custom_operators
from tests.builder import Builder
from tests.support import load


class Toy(Operator):
    length: int
    t: int | None = None
    gain: float = 1.0
    prefill: bool = False
    taps: tuple[int, ...] = ()

    optional_inputs = 1


@pytest.fixture(autouse=True)
def toy_is_built_in(monkeypatch):
    monkeypatch.setitem(OPERATORS, "Toy", Registration(Toy, ("uint64",), is_custom=True))


def toy(**options):
    net = Builder()
    net.add("Toy", [net.input((4,), "uint64")], net.tensor((4,), "complex64"), **options)
    return net


def bound(net, **functions):
    return bind_custom_operators(load(net).graphs[0], functions).operators[0]


def test_options_fill_the_fields():
    operator = bound(toy(length=8.0, T=7, gain=2, prefill=1, taps=[1, 2], unknown="x"))
    assert (operator.kind, operator.length, operator.t, operator.gain) == ("Toy", 8, 7, 2.0)
    assert (operator.prefill, operator.taps, operator.inputs[1]) == (True, (1, 2), OMITTED)
    assert (operator.input.bytes, operator.output.bytes) == (32, 32)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "lack length"),
        ({"length": "8"}, "length is '8', and must be a whole number"),
        ({"length": 1.5}, "length is 1.5"),
        ({"length": 2**31}, "of 32 bits"),
        ({"length": 1, "gain": float("nan")}, "gain is nan"),
        ({"length": 1, "taps": 3}, "must be a list"),
        ({"length": {"a": 1}}, "plain values"),
        ({"custom_options": b"\x01\x02\x03\x04"}, "not a FlexBuffer map"),
    ],
)
def test_bad_options_are_refused(options, message):
    with pytest.raises(Error, match=rf"Toy \(operator 0\): .*{message}"):
        bound(toy(**options))


def test_damaged_options_never_crash():
    whole, generator, refused = flexbuffers.Dumps({"length": 300, "gain": 0.1, "taps": [1, 2]}), random.Random(0), 0
    for _ in range(300):
        damaged = bytearray(whole)
        damaged[generator.randrange(len(whole))] = generator.randrange(256)
        try:
            bound(toy(custom_options=damaged))
        except Error:
            refused += 1
    assert refused


def test_a_function_overrides_the_class_and_gets_any_bytes():
    plan = mcuplan.plan(load(toy(custom_options=b"raw")), custom={"Toy": "mine"})
    assert [(operator.function, operator.settings) for operator in plan.graph.operators] == [("mine", b"raw")]
