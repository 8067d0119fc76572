import numpy as np
import pytest

import mcuplan
from mcuplan.errors import InvalidModelError, UnsupportedModelError
from tests.ops.weighted_models import ACTIVATIONS, Net, cases
from tests.support import assert_matches_reference


def add_random_convolution(net, kind, **settings):
    taps, strides, dilations = ((net.between(1, most), net.between(1, most)) for most in (4, 3, 3))
    padding = net.pick("SAME", "VALID")
    least = [(count - 1) * dilation * (padding == "VALID") + 1 for count, dilation in zip(taps, dilations, strict=True)]
    sizes = [size + net.pick(0, 0, 1, 4, 7) for size in least]
    groups = net.pick(1, 1, 2, 3) if kind == "CONV_2D" and net.variant != "uint8" else 1
    depth = groups * net.between(1, 5)
    channels = groups * net.between(1, 6) if kind == "CONV_2D" else depth * net.between(1, 3)
    input = net.activations((net.pick(1, 1, 2), *sizes, depth))
    settings |= {"strides": strides, "dilations": dilations, "padding": padding, "activation": net.pick(*ACTIVATIONS)}
    net.convolve(input, taps, channels, kind=kind, groups=groups, **settings)


@pytest.mark.parametrize(
    ("variant", "against"),
    cases(
        "CONV_2D DEPTHWISE_CONV_2D",
        ("float32", "tflm"),
        ("int8", "tflm"),
        ("int8", "litert"),
        ("int16", "tflm"),
        ("uint8", "litert"),
        ("hybrid", "litert"),
    ),
)
def test_random_geometries(variant, against):
    net = Net(variant, seed=len(variant + against))
    for kind in ["CONV_2D", "DEPTHWISE_CONV_2D"] * 12:
        # LiteRT reads one scale per channel from hybrid weights, however few there are.
        per_channel = variant == "hybrid" or net.pick(True, True, False)
        constant = variant == "hybrid" or net.pick(True, True, True, False)
        has_bias = against == "litert" or net.pick(True, True, False)
        add_random_convolution(net, kind, per_channel=per_channel, constant=constant, has_bias=has_bias)
    if variant == "hybrid":
        net.convolve(net.activations((2, 6, 5, 4)), (3, 2), 5, strides=(2, 1), per_channel=False)
    assert_matches_reference(net, against=against)


def test_int16_with_int32_sums():
    net = Net("int16", bias_type="int32")
    for has_bias in True, True, False:
        add_random_convolution(net, "CONV_2D", has_bias=has_bias)
    assert_matches_reference(net)


def test_time_series():
    net = Net("int8")
    net.convolve(net.activations((1, 1, 23, 3)), (1, 5), 4, strides=(1, 4))
    net.convolve(net.activations((1, 1, 17, 3)), (3, 3), 6, kind="DEPTHWISE_CONV_2D", dilations=(2, 2))
    net.convolve(net.activations((1, 1, 11, 2)), (1, 3), 2, constant=False)
    net.convolve(net.activations((1, 1, 9, 2)), (3, 3), 2, constant=False)
    assert_matches_reference(net)


def test_time_series_stream_along_their_length():
    net = Net("int8")
    wide = net.convolve(net.activations((1, 1, 200, 1)), (3, 5), 32)
    net.convolve(wide, (1, 3), 1, dilations=(1, 2))
    assert assert_matches_reference(net, optimize="ram").ram_bytes < 200 * 32 / 2


def add_transposed(net, sizes, output_sizes, taps, strides, padding, has_bias=True):
    batch, depth, channels = net.between(1, 2), net.between(1, 5), net.between(1, 6)
    input = net.activations((batch, *sizes, depth))
    weights = net.weights((channels, *taps, depth), 2 * depth, axis=0)
    output = net.result((batch, *output_sizes, channels))
    operands = [list(output.shape), weights, input] + ([net.bias(channels, input, weights)] if has_bias else [])
    options = {"padding": padding, "stride_h": strides[0], "stride_w": strides[1], **net.accumulator()}
    net.add("TRANSPOSE_CONV", operands, output, fused_activation_function=net.pick(*ACTIVATIONS), **options)


@pytest.mark.parametrize(
    ("variant", "against", "bias_type"),
    cases(
        "TRANSPOSE_CONV",
        ("float32", "tflm", None),
        ("int8", "tflm", None),
        ("int16", "tflm", "int64"),
        ("int16", "litert", "int32"),
        ("uint8", "litert", None),
        ("hybrid", "litert", None),
    ),
)
def test_transposed(variant, against, bias_type):
    net = Net(variant, bias_type=bias_type)
    add_transposed(net, (4, 3), (8, 6), (3, 3), (2, 2), "SAME")
    add_transposed(net, (4, 3), (11, 5), (5, 4), (3, 2), "SAME", has_bias=False)
    add_transposed(net, (3, 4), (9, 6), (5, 3), (2, 1), "VALID")
    add_transposed(net, (3, 3), (9, 9), (2, 1), (3, 3), "VALID")  # Some outputs meet no tap.
    add_transposed(net, (1, 7), (1, 28), (3, 6), (1, 4), "SAME")
    add_transposed(net, (1, 1), (4, 3), (4, 3), (1, 1), "VALID")
    assert_matches_reference(net, against=against)


def test_hybrid_transposed_on_the_tuned_kernels():
    net = Net("hybrid", seed=1)
    add_transposed(net, (4, 3), (8, 6), (3, 3), (2, 2), "SAME")
    add_transposed(net, (1, 7), (1, 28), (1, 6), (1, 4), "SAME")
    assert_matches_reference(net, against="litert", target=["cortex-m4", "cortex-m55"])


def test_transposed_with_an_int16_bias():
    net = Net("int16")
    input, weights = net.activations((1, 3, 4, 2)), net.weights((5, 3, 2, 2), 4, axis=0)
    bias = net.constant([32767, -32768, 0, 12345, -1], "int16", scale=np.float32(input.scale) * weights.scale)
    output = net.result((1, 6, 8, 5))
    net.add("TRANSPOSE_CONV", [list(output.shape), weights, input, bias], output, stride_h=2, stride_w=2)
    assert_matches_reference(net)


def test_a_hybrid_layer_lets_go_of_its_float_input():
    net = Net("hybrid")
    net.convolve(net.activations((1, 20, 10, 16)), (1, 1), 16, per_channel=False)
    one_tensor = 20 * 10 * 16 * 4
    assert assert_matches_reference(net, against="litert", optimize="ram").ram_bytes < 1.3 * one_tensor


def test_a_fixed_output_whose_shape_operand_is_an_input():
    net = Net("int8")
    add_transposed(net, (4, 3), (8, 6), (3, 3), (2, 2), "SAME")
    net.table.operators[0].inputs[0] = net.input((4,), "int32").index
    assert_matches_reference(net)


def test_scales_by_channel_that_name_another_axis():
    net = Net("int8")
    net.convolve(net.activations((1, 4, 4, 3)), (3, 3), 3)
    net.table.tensors[net.table.operators[0].inputs[1]].quantization.quantizedDimension = 2
    assert_matches_reference(net)


def test_int4_weights():
    net = Net("int8")
    input = net.activations((1, 5, 4, 3))
    packed = net.random.integers(0, 256, 41, np.uint8).tobytes()
    weights = net.tensor((3, 3, 3, 3), "int4", scale=[0.04, 0.05, 0.06], data=packed)
    net.add("CONV_2D", [input, weights, net.bias(3, input, weights)], net.result(input.shape), stride_h=1, stride_w=1)
    assert_matches_reference(net)


@pytest.mark.parametrize(
    ("changes", "error", "reason"),
    [
        ({"stride_w": 0}, InvalidModelError, "strides"),
        ({"dilation_h_factor": 2**30}, UnsupportedModelError, "dilated window"),
        ({"fused_activation_function": "TANH"}, UnsupportedModelError, "fused activation"),
        ({"filter": (2, 3, 3, 3)}, InvalidModelError, "filter's depth"),
        ({"filter": (2, 3, 4)}, InvalidModelError, "height and a width"),
        ({"scales": [0.1] * 3}, InvalidModelError, "scale"),
        ({"scales": 1e12}, UnsupportedModelError, "output scale"),
        ({"bias": np.zeros(3, np.int32)}, InvalidModelError, "one value per output channel"),
        ({"bias": np.zeros(2, np.float32)}, UnsupportedModelError, "takes int8 or int4 weights"),
    ],
)
def test_refusals(tmp_path, changes, error, reason):
    options = {"stride_h": 1, "stride_w": 1, "filter": (2, 3, 3, 4), "scales": 0.1, "bias": None} | changes
    net = Net("int8")
    weights = net.constant(np.ones(options.pop("filter")), "int8", scale=options.pop("scales"))
    operands = [net.activations((1, 4, 4, 4)), weights, options.pop("bias")]
    net.add("CONV_2D", operands, net.result((1, 4, 4, 2)), **options)
    with pytest.raises(error, match=reason):
        mcuplan.plan(net.save(tmp_path))
