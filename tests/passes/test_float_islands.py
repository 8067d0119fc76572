import numpy as np

import mcuplan
from tests.builder import Builder
from tests.schedule.test_control_flow import handle
from tests.support import assert_matches_reference, load

WINDOW = {"shape": (1, 5, 4), "type": "int8", "scale": 0.07, "zero_point": -9}


def streaming(has_another_reader=False):
    """The newest row has another scale than the window, and the history does not start at zero."""
    net = Builder()
    setup, first = net.subgraph(), np.linspace(-3, 3, 16, dtype=np.float32).reshape(1, 4, 4)
    setup.add("ASSIGN_VARIABLE", [handle(setup, "history"), first], [])
    net.add("CALL_ONCE", [], [], init_subgraph_index=setup)
    variable = handle(net, "history")
    newest = net.add("DEQUANTIZE", [net.input((1, 1, 4), "int8", 0.05, 3)], net.tensor((1, 1, 4)))
    history = net.add("READ_VARIABLE", [variable], net.tensor(first.shape))
    window = net.add("CONCATENATION", [history, newest], net.tensor((1, 5, 4)), axis=1)
    net.add("ASSIGN_VARIABLE", [variable, net.add("SLICE", [window, [0, 1, 0], [1, 4, 4]], net.like(history))], [])
    net.add("QUANTIZE", [window], net.tensor(**WINDOW))
    if has_another_reader:
        net.add("QUANTIZE", [window], net.tensor(**WINDOW | {"scale": 0.01}))
    return net


def state_types(plan):
    return {tensor.type for operator in plan.graph.operators for tensor in operator.inputs if tensor.variable}


def test_a_history_that_is_only_ever_quantised_is_stored_so():
    plan = assert_matches_reference(streaming(), checked=True, cflags=["-O0"])
    assert state_types(plan) == {"int8"}
    assert not any(tensor.type == "float32" for tensor in plan.graph.writers())


def test_a_history_that_is_read_at_two_scales_stays_float():
    assert state_types(mcuplan.plan(load(streaming(has_another_reader=True)))) == {"float32"}


def test_a_concatenation_between_dequantize_and_quantize_moves_bytes():
    net = Builder()
    parts = [net.add("DEQUANTIZE", [net.input((1, 2, 4), "int8", scale)], net.tensor((1, 2, 4))) for scale in (0.07, 1)]
    joined = net.add("CONCATENATION", [*parts, np.float32([[[-1, 0.5, 2, 99]]])], net.tensor((1, 5, 4)), axis=1)
    net.add("QUANTIZE", [joined], net.tensor(**WINDOW))
    plan = assert_matches_reference(net, cflags=["-O0"])
    assert not any(tensor.type == "float32" for tensor in plan.graph.writers())
