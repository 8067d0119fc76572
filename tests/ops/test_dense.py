import math

import numpy as np
import pytest

from tests.ops.weighted_models import ACTIVATIONS, Net, cases
from tests.support import assert_matches_reference


def add_fully_connected(net, input_shape, depth, channels, *, keeps_axes=False, has_bias=True, **weight_settings):
    input = net.activations(input_shape)
    weights = net.weights((channels, depth), depth, **weight_settings)
    entries = input_shape[:-1] if keeps_axes else (math.prod(input_shape) // depth,)
    net.add(
        "FULLY_CONNECTED",
        [input, weights, net.bias(channels, input, weights) if has_bias else None],
        net.result((*entries, channels)),
        keep_num_dims=keeps_axes,
        asymmetric_quantize_inputs=net.pick(True, False),
        fused_activation_function=net.pick("NONE", *ACTIVATIONS),
        **net.accumulator(),
    )


@pytest.mark.parametrize(
    ("variant", "against", "bias_type"),
    cases(
        "FULLY_CONNECTED",
        ("float32", "tflm", None),
        ("int8", "tflm", None),
        ("int8", "litert", None),
        ("int16", "tflm", "int64"),
        ("int16", "tflm", "int32"),
        ("int16", "litert", "int64"),
        ("uint8", "litert", None),
        ("hybrid", "litert", None),
    ),
)
def test_fully_connected(variant, against, bias_type):
    net = Net(variant, bias_type=bias_type)
    for axis in None, 0:
        add_fully_connected(net, (1, 70), 70, 33, axis=axis)
        add_fully_connected(net, (9, 13), 13, 40, axis=axis, has_bias=False)
        add_fully_connected(net, (2, 3, 4, 2), 8, 3, axis=axis)
        add_fully_connected(net, (2, 5, 6), 6, 5, axis=axis, keeps_axes=True)
        add_fully_connected(net, (3, 1), 1, 2, axis=axis)
    if variant != "hybrid":
        add_fully_connected(net, (7, 10), 10, 6, constant=False, zero_point=-9 if variant == "int8" else 0)
    assert_matches_reference(net, against=against)


@pytest.mark.parametrize("depth", [516, 517])
def test_int16_sums_on_either_side_of_32_bits(depth):
    net = Net("int16")
    input = net.input((2, depth), "int16", 1.0)
    weights = net.constant(np.outer([127, -127], np.ones(depth)), "int8", 1.0)
    net.add("FULLY_CONNECTED", [input, weights, net.constant([5, -5], "int64", 1.0)], net.tensor((2, 2), "int16", 1e5))
    assert_matches_reference(net, inputs=[np.int16([[-32768], [32767]]).repeat(depth, axis=1)])


@pytest.mark.parametrize("against", ["tflm", "litert"])
def test_exact_halves_round_as_each_reference_does(against):
    net = Net("int8")
    input = net.input((256, 1), "int8", scale=1.0)
    for scale in 0.5, 0.125, 0.375, 0.1, 3.0:
        weights = net.constant([[1], [-3], [5]], "int8", scale=scale)
        net.add("FULLY_CONNECTED", [input, weights, None], net.tensor((256, 3), "int8", scale=1.0))
    every_value = np.arange(-128, 128, dtype=np.int8).reshape(256, 1)
    assert_matches_reference(net, against=against, inputs=[every_value])


def add_product(net, left_batch, right_batch, adjoint_lhs, adjoint_rhs, right):
    rows, depth, columns = net.between(1, 6), net.between(2, 9), net.between(2, 7)
    left = net.activations((*left_batch, *((depth, rows) if adjoint_lhs else (rows, depth))))
    shape = *right_batch, *((columns, depth) if adjoint_rhs else (depth, columns))
    output = net.result((*np.broadcast_shapes(left_batch, right_batch), rows, columns))
    options = {
        "adjoint_lhs": adjoint_lhs,
        "adjoint_rhs": adjoint_rhs,
        "asymmetric_quantize_inputs": net.pick(True, False),
    }
    net.add("BATCH_MATMUL", [left, right(shape, depth)], output, **options)


@pytest.mark.parametrize(
    ("variant", "against"),
    cases("BATCH_MATMUL", ("float32", "tflm"), ("int8", "tflm"), ("int8", "litert"), ("int16", "tflm")),
)
def test_products_of_activations(variant, against):
    net = Net(variant)
    for batches in ((), ()), ((3,), (3,)), ((2, 1), (3,)), ((), (2,)), ((2, 1, 3), (1, 2, 1)):
        for adjoints in np.ndindex(2, 2):
            add_product(net, *batches, *map(bool, adjoints), lambda shape, depth: net.activations(shape))
    assert_matches_reference(net, against=against)


@pytest.mark.parametrize(
    ("variant", "against"),
    cases("BATCH_MATMUL", ("float32", "tflm"), ("int8", "tflm"), ("int16", "litert"), ("hybrid", "litert")),
)
def test_products_with_weights(variant, against):
    net = Net(variant)
    for adjoint_rhs in False, True:
        # With two batch axes, LiteRT's hybrid kernel scales rows by the factors of other rows.
        add_product(net, (6,) if variant == "hybrid" else (2, 3), (), False, adjoint_rhs, net.weights)
        add_product(net, (), (1,), False, adjoint_rhs, net.weights)
        if variant != "hybrid":
            add_product(net, (2,), (2,), True, adjoint_rhs, net.weights)
    assert_matches_reference(net, against=against)


@pytest.mark.parametrize(("variant", "against"), [("hybrid", "litert"), ("int8", "tflm"), ("float32", "tflm")])
def test_a_batch_of_constant_matrices_runs_as_dense_layers(variant, against):
    net = Net(variant)
    for left, right, adjoints in [
        ((3, 1, 17), (3, 17, 16), (False, False)),
        ((2, 1, 16, 3), (2, 18, 16), (True, True)),
        ((2, 16), (2, 16, 19), (False, False)),
    ]:
        rows, columns = left[-1 if adjoints[0] else -2], right[-2 if adjoints[1] else -1]
        output = net.result((*np.broadcast_shapes(left[:-2], right[:-2]), rows, columns))
        options = {"adjoint_lhs": adjoints[0], "adjoint_rhs": adjoints[1], "asymmetric_quantize_inputs": rows == 1}
        net.add("BATCH_MATMUL", [net.activations(left), net.weights(right, 16)], output, **options)
    plan = assert_matches_reference(net, against=against, target="cortex-m4")
    assert sum(layer.multiplies > 0 for layer in plan.layers) == 3 + 4 + 2
