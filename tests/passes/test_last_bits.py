"""Floats that are rounded to steps equal the reference's to the last bit, so that the steps do too."""

import numpy as np
import pytest

import mcuplan
from tests.kernels.choosing import kernels_of
from tests.ops.weighted_models import Net
from tests.support import assert_matches_reference, load


def dense(net, input, channels, weights=None):
    rows, depth = input.shape
    weights = weights or net.weights((channels, depth), depth)
    return net.add(
        "FULLY_CONNECTED", [input, weights, net.bias(channels, input, weights)], net.result((rows, channels))
    )


def quantize(net, floats):
    return net.add("QUANTIZE", [floats], net.tensor(floats.shape, "int16", 2**-12))


def sums_in_kernels(net):
    image = net.activations((1, 9, 9, 8))
    yield net.convolve(image, (3, 3), 12, activation="RELU")
    yield net.convolve(net.convolve(image, (3, 3), 8, kind="DEPTHWISE_CONV_2D"), (1, 1), 10)
    yield net.convolve(net.activations((1, 9, 9, 1)), (5, 3), 8, strides=(2, 2))
    yield net.pool("AVERAGE_POOL_2D", image, (3, 3), (2, 2), "SAME")
    rows = net.activations((3, 70))
    yield dense(net, rows, 20)
    yield dense(net, rows, 20, net.activations((20, 70)))
    yield net.add("BATCH_MATMUL", [rows, net.weights((70, 8), 70)], net.result((3, 8)))
    operands = [[1, 18, 18, 4], net.weights((4, 3, 3, 8), 20), image]
    yield net.add("TRANSPOSE_CONV", operands, net.result((1, 18, 18, 4)), padding="SAME", stride_h=2, stride_w=2)


def sums_that_rewrites_would_reorder(net):
    def transposed():
        return net.add("TRANSPOSE", [net.activations((1, 5, 14, 6)), [0, 2, 1, 3]], net.result((1, 14, 5, 6)))

    yield dense(net, net.add("RESHAPE", [transposed(), [1, 420]], net.result((1, 420))), 20)
    yield net.add("SUM", [transposed(), [1, 2]], net.result((1, 6)))
    # The first 16 filters are zero, so their channels are constants that pruning would move into the next bias.
    pruned = np.random.default_rng(0).normal(0, 0.3, (32, 12)).astype(np.float32) * (np.arange(32) >= 16)[:, None]
    yield dense(net, dense(net, net.activations((4, 12)), 32, net.constant(pruned)), 20)


@pytest.mark.parametrize("optimize", ["speed", "ram"])
@pytest.mark.parametrize("sums", [sums_in_kernels, sums_that_rewrites_would_reorder])
def test_sums_that_are_quantised_are_exact(sums, optimize):
    net = Net("float32")
    for floats in sums(net):
        net.output(floats, quantize(net, floats))
    assert_matches_reference(net, target=["cortex-m4", "cortex-m55"], optimize=optimize, tolerance=0)


@pytest.mark.parametrize("target", ["cortex-m4", "cortex-m55"])
def test_functions_that_are_quantised_get_the_most_exact_kernels(target):
    net = Net("float32")
    x = net.activations((4, 12))
    for kind, operands, options in ("LOGISTIC", [x], {}), ("TANH", [x], {}), ("SOFTMAX", [x], {"beta": 1.0}):
        quantize(net, net.add(kind, operands, net.like(x), **options))
    quantize(net, net.add("POW", [x, 3.0], net.like(x)))
    layers = [layer for layer in mcuplan.plan(load(net), target=target).layers if layer.operator.kind != "QUANTIZE"]
    general = ["arithmetic.plain", "functions.plain", "functions.plain", "softmax.softmax_float"]
    assert sorted(layer.kernel.macro for layer in layers) == general


def marked_kinds(net):
    return [each.kind for each in mcuplan.plan(load(net)).graph.walk() if each.keeps_last_bit]


@pytest.mark.parametrize(
    ("kind", "type", "expected"),
    [
        ("CAST", "int32", ["FULLY_CONNECTED"]),
        ("FLOOR", "float32", ["FULLY_CONNECTED", "FLOOR"]),
        ("ABS", "float32", []),
    ],
)
def test_only_operators_that_round_to_steps_need_the_last_bit(kind, type, expected):
    net = Net("float32")
    net.add(kind, [dense(net, net.activations((1, 8)), 4)], net.tensor((1, 4), type))
    assert marked_kinds(net) == expected


def test_the_last_bit_is_followed_through_a_variable():
    net = Net("float32")
    handle = net.add("VAR_HANDLE", [], net.tensor((), "resource"), shared_name="kept")
    quantize(net, net.add("READ_VARIABLE", [handle], net.result((1, 4))))
    net.add("ASSIGN_VARIABLE", [handle, dense(net, net.activations((1, 8)), 4)], [])
    assert "FULLY_CONNECTED" in marked_kinds(net)


def test_the_last_bit_is_followed_into_and_out_of_a_branch():
    net = Net("float32")
    branches = [net.subgraph(), net.subgraph()]
    for branch, kind in zip(branches, ["SQUARE", "ROUND"], strict=True):
        branch.add(kind, [branch.input((1, 4))], branch.tensor((1, 4)))
    operands = [net.input((1,), "bool"), dense(net, net.activations((1, 8)), 4)]
    net.add("IF", operands, net.result((1, 4)), then_subgraph_index=branches[0], else_subgraph_index=branches[1])
    assert marked_kinds(net) == ["FULLY_CONNECTED", "IF", "SQUARE", "ROUND"]


def test_floats_after_the_steps_keep_their_fast_kernel_and_the_others_say_why_not():
    net = Net("float32")
    steps = quantize(net, dense(net, net.activations((4, 32)), 16))
    dense(net, net.add("DEQUANTIZE", [steps], net.result(steps.shape)), 16)
    plan = mcuplan.plan(load(net), target="cortex-m55")
    assert {"FPU tiles", "Helium float products"} <= kernels_of(plan)
    assert "not quantised or rounded later on" in dict(plan.layers[0].refusals)["Helium float products"]
