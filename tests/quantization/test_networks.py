"""Whole networks of each kind, judged in LiteRT against the float model."""

import numpy as np
import pytest

import mcuplan
from tests import support
from tests.quantization.support import (
    ROOT,
    Network,
    decibels,
    normal,
    operators_of,
    quantized,
    ratios,
    run_in,
    types_in,
)

KERAS = ROOT / "tests" / "keras"


def inputs_for(model, count, seed=1):
    return [
        normal(count, *tensor.shape, seed=seed + n) for n, tensor in enumerate(support.load(model).graphs[0].inputs)
    ]


def kinds_in(result):
    return [each.kind for each in operators_of(result)]


def weights_in(result):
    return {each.inputs[1] for each in operators_of(result) if each.kind == "FULLY_CONNECTED"}


@pytest.mark.parametrize("name", ["attention", "squeeze_excite", "unet", "dilated_conv1d"])
def test_converted_networks_run_in_integers(name):
    model = KERAS / f"{name}_float32.tflite"
    result = quantized(model, inputs_for(model, 120))
    assert "float32" not in types_in(result)
    assert min(ratios(model, result, inputs_for(model, 20, seed=7))) > 20


def test_a_keras_loop_stays_a_loop_with_16_bit_state():
    model = KERAS / "looped_lstm_float32.tflite"
    result = quantized(model, inputs_for(model, 80))
    loops = [each for each in operators_of(result) if each.kind == "WHILE"]
    assert [sum(tensor.type == "int16" and len(tensor.shape) == 2 for tensor in loop.outputs) for loop in loops] == [
        2,
        2,
    ]
    assert "float32" not in types_in(result)
    assert {weights.type for weights in weights_in(result)} == {"int8"}
    assert min(ratios(model, result, inputs_for(model, 20, seed=7))) > 28


def test_an_unrolled_layer_keeps_one_copy_of_its_weights():
    net = Network()
    x, weights = net.input((1, 8)), net.constant(net.filters(8, 8))
    for _ in range(4):
        x = net.op("TANH", net.op("FULLY_CONNECTED", x, weights, None))
    result = quantized(net, inputs_for(net, 64))
    assert len(weights_in(result)) == 1
    assert min(ratios(net, result, inputs_for(net, 20, seed=7))) > 25


def fused_lstm(steps):
    net = Network()
    x = net.input((1, steps, 5))
    weights = [net.filters(12, depth) for depth in [5] * 4 + [12] * 4]
    biases, states = [net.values(12, size=0.3) for _ in range(4)], [net.variable((1, 12)) for _ in range(2)]
    operands = [x, *weights, None, None, None, *biases, None, None, *states, None, None, None, None]
    net.op("UNIDIRECTIONAL_SEQUENCE_LSTM", *operands, fused_activation_function="TANH", cell_clip=10.0)
    return net


@pytest.mark.parametrize(("steps", "activations", "least"), [(9, 8, 28), (1, 8, 28), (9, 16, 35)])
def test_a_fused_lstm_stays_fused_unless_it_needs_16_bits(steps, activations, least):
    net = fused_lstm(steps)
    result = quantized(net, inputs_for(net, 120), activations=activations)
    assert ("UNIDIRECTIONAL_SEQUENCE_LSTM" if activations == 8 else "WHILE") in kinds_in(result)
    assert "float32" not in types_in(result)
    for runtime in ["litert", "tflm"] if activations == 8 else ["litert"]:
        assert min(ratios(net, result, inputs_for(net, 20, seed=7), runtime, fresh=steps > 1)) > least


def test_operators_that_only_circle_has_are_spelt_out():
    net = Network("circle")
    x = net.input((6, 1, 4))
    operands = net.filters(15, 4), net.values(15, size=0.2), net.filters(15, 5), net.values(15, size=0.2)
    sequence = net.op("GRU", x, *operands, np.zeros((1, 5), np.float32), return_sequences=True)
    image = net.op("RESHAPE", x, [1, 3, 2, 4])
    net.output(sequence, net.op("RMS_NORM", x, net.values(4), epsilon=1e-3))
    net.output(net.op("INSTANCE_NORM", image, net.values(4), net.values(4), epsilon=1e-3))
    model, unseen = support.load(net), inputs_for(net, 20, seed=7)
    result = quantized(model, inputs_for(model, 120))
    assert "float32" not in types_in(result)
    assert min(map(decibels, mcuplan.run(model, unseen).outputs, run_in("litert", result.content, unseen))) > 22


def running_total(net, x, state):
    """The state grows to many times the input, which only a sequence shows."""
    return net.op("ADD", net.op("MUL", state, 0.98), net.dense(x, 4, 4))


def test_variables_calibrate_on_a_sequence():
    net = Network()
    x, first = net.input((1, 4)), net.subgraph()
    first.add(
        "ASSIGN_VARIABLE",
        [first.add("VAR_HANDLE", [], first.tensor((), "resource"), shared_name="s"), np.ones((1, 4), np.float32)],
        [],
    )
    net.add("CALL_ONCE", [], [], init_subgraph_index=first)
    handle = net.op("VAR_HANDLE", type="resource", shared_name="s")
    total = running_total(net, x, net.add("READ_VARIABLE", [handle], net.tensor((1, 4))))
    net.add("ASSIGN_VARIABLE", [handle, total], [])
    net.output(net.dense(total, 4, 200))
    result = quantized(net, inputs_for(net, 600))
    assert [each.output.type for each in operators_of(result) if each.kind == "READ_VARIABLE"] == ["int16"]
    assert min(ratios(net, result, inputs_for(net, 150, seed=7))) > 30


def test_state_that_is_fed_back_has_one_grid_at_both_ends():
    net = Network()
    total = running_total(net, net.input((1, 4)), net.input((1, 4), name="state"))
    net.output(net.dense(total, 4, 200), total)
    with pytest.raises(mcuplan.UsageError, match=r"'state' is constant.*--feedback"):
        quantized(net, [normal(64, 1, 4), np.zeros((64, 1, 4), np.float32)])
    result = quantized(net, [normal(600, 1, 4)], feedback=["1:1"])
    states = [np.zeros((1, 1, 4))] * 2
    for x in normal(60, 1, 1, 4, seed=7):
        (exact, states[0]), (actual, states[1]) = (
            run_in("litert", content, [x, state])
            for content, state in zip((net.build(), result.content), states, strict=True)
        )
    assert decibels(exact, actual) > 30
    graph = support.load(result.content).graphs[0]
    assert (graph.inputs[1].type, graph.inputs[1].quantization) == ("int16", graph.outputs[1].quantization)


def test_only_a_tensor_that_8_bits_would_ruin_gets_16():
    net = Network()
    sizes = np.array([300, 1, 1, 1, 1, 1], np.float32)
    hidden = net.op("FULLY_CONNECTED", net.input((1, 6)), net.filters(16, 6) / np.sqrt(sizes), None)
    scaled = net.op("TANH", hidden)
    net.dense(net.dense(scaled, 16, 16, fused_activation_function="RELU"), 16, 200)
    result = quantized(net, [normal(200, 1, 6) * sizes / 17])
    assert [each.input.type for each in operators_of(result) if each.kind == "FULLY_CONNECTED"] == [
        "int16",
        "int8",
        "int8",
    ]


@pytest.mark.parametrize("form", ["scaled values", "scaled gain", "plain root"])
def test_a_normalisation_is_right_for_quiet_rows_and_loud_ones(form):
    net = Network()
    x = net.input((1, 4, 16))
    squares = net.op("MUL", x, x) if form != "plain root" else net.op("MUL", x, net.op("MUL", x, np.float32(2)))
    power = net.op("MEAN", squares, np.int32([2]), keep_dims=True)
    root = net.op("RSQRT", net.op("ADD", power, np.float32(1e-5)))
    net.op("MUL", x, net.op("MUL", root, net.values(16)) if form == "scaled gain" else root)
    loudness = np.float32([1, 0.3, 0.1, 0.03 if form == "plain root" else 0.01])[:, None]
    result = quantized(net, [normal(100, 1, 4, 16) * loudness], activations=16)
    assert "float32" not in types_in(result)
    for runtime in ("litert", "tflm"):
        assert min(ratios(net, result, [normal(20, 1, 4, 16, seed=7) * loudness], runtime)) > 30


@pytest.mark.parametrize("hiding", ["ADD", "SELECT_V2"])
def test_a_mask_does_not_swallow_the_scores(hiding):
    net, is_seen = Network(), np.tri(6, dtype=bool)
    x = net.input((1, 6, 8))
    scores = net.op("BATCH_MATMUL", net.dense(x, 8, 3), net.dense(x, 8, 3), adjoint_rhs=True)
    if hiding == "ADD":
        scores = net.op("ADD", scores, np.where(is_seen, 0, -1e9).astype(np.float32))
    else:
        scores = net.op("SELECT_V2", is_seen, scores, np.float32(-np.inf))
    net.op("BATCH_MATMUL", net.op("SOFTMAX", scores, beta=1.0), x)
    result = quantized(net, inputs_for(net, 100))
    assert "float32" not in types_in(result)
    assert min(ratios(net, result, inputs_for(net, 20, seed=7))) > 23


def test_branches_are_quantised_and_an_operator_without_an_integer_form_stays_in_float():
    net = Network()
    x, branches = net.input((1, 8)), [net.subgraph(), net.subgraph()]
    for branch, kind in zip(branches, ("TANH", "LOGISTIC"), strict=True):
        branch.add(kind, [branch.input((1, 8))], branch.tensor((1, 8)))
    chosen = net.op("GREATER", net.input((1,), "int32"), 0, type="bool")
    y = net.op("IF", chosen, net.dense(x, 8, 8), then_subgraph_index=branches[0], else_subgraph_index=branches[1])
    largest = net.add("TOPK_V2", [net.dense(net.op("SIN", y), 8, 200), 150], [net.tensor(()), net.tensor((), "int32")])[
        0
    ]
    net.output(net.dense(largest, 150, 200))
    inputs = [normal(100, 1, 8), np.arange(100, dtype=np.int32)[:, None] % 2]
    result = quantized(net, inputs)
    in_float = {each.kind for each in operators_of(result) if each.output.type == "float32"}
    assert in_float == {"DEQUANTIZE", "SIN", "TOPK_V2"}
    assert min(ratios(net, result, [normal(20, 1, 8, seed=7), inputs[1][:20]])) > 25


def test_weak_channels_are_not_lost_in_front_of_a_depthwise_layer():
    net, gains = Network(), np.geomspace(1, 100, 8, dtype=np.float32)
    window = {"stride_h": 1, "stride_w": 1}
    x = net.op(
        "CONV_2D", net.input((1, 6, 6, 4)), net.filters(8, 1, 1, 4) * gains[:, None, None, None], 0 * gains, **window
    )
    net.op("DEPTHWISE_CONV_2D", x, net.values(1, 3, 3, 8) / gains, 0 * gains, depth_multiplier=1, **window)
    result = quantized(net, inputs_for(net, 64))
    assert types_in(result) == {"int8"}
    assert min(ratios(net, result, inputs_for(net, 20, seed=7))) > 27


def test_an_input_that_lies_on_8_bit_steps_keeps_them():
    net = Network()
    net.dense(net.input((1, 30)), 30, 200)
    result = quantized(net, [np.random.default_rng(0).integers(-90, 60, (64, 30)) * np.float32(0.3)])
    assert result.plan.inputs[0].scale == pytest.approx(0.3)


def test_scores_that_8_bits_would_tie_get_16():
    net = Network()
    net.dense(net.input((1, 30)), 30, 4)
    usual = normal(200, 30)
    with_extremes = usual * np.where(np.arange(200) % 20, 1, 8)[:, None].astype(np.float32)
    assert [quantized(net, [x]).plan.outputs[0].type for x in (usual, with_extremes)] == ["int8", "int16"]


def test_a_dead_or_tiny_tensor_gets_a_grid_that_the_runtimes_accept():
    net = Network()
    x = net.input((1, 3, 6))
    tiny, dead = net.op("MUL", x, 1e-9), net.op("SUB", x, x)
    scores = net.op("SOFTMAX", net.op("ADD", tiny, np.zeros(6, np.float32)), beta=1.0)
    net.op(
        "ADD",
        net.op("ADD", net.op("MUL", scores, x), dead),
        net.op("FULLY_CONNECTED", dead, net.filters(6, 6), None, keep_num_dims=True),
    )
    result = quantized(net, inputs_for(net, 64))
    for runtime in "litert", "tflm":
        assert min(ratios(net, result, inputs_for(net, 20, seed=7), runtime)) > 25


def test_hybrid_weights_a_memory_filter_and_weights_that_vary_are_spelt_out():
    net = Network()
    x = net.input((1, 6))
    stored = net.constant(net.random.integers(-127, 128, (6, 6)), "int8", 0.004)
    operands = net.filters(8, 6), net.filters(8, 3), net.values(4), net.variable((1, 24))
    filtered = net.op("SVDF", net.op("FULLY_CONNECTED", x, stored, None), *operands, rank=2)
    net.op("FULLY_CONNECTED", filtered, net.input((200, 4)), net.values(200), fused_activation_function="RELU")
    result = quantized(net, inputs_for(net, 200))
    assert "float32" not in types_in(result)
    assert min(ratios(net, result, inputs_for(net, 30, seed=7))) > 25
