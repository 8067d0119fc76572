"""The strips and the tiles of Thumb-1, which requantise in assembly."""

import numpy as np
import pytest

from tests.kernels.choosing import kernels_of, take_turns
from tests.kernels.wide_layers import DEPTHWISE, worst_cases
from tests.ops.weighted_models import Net
from tests.support import assert_matches_reference

STRIPS, TILES = "Thumb-1 strips", "Thumb-1 tiles"


def strips(net):
    """A strip has up to 6 pixels, holds 3 weights at a time, and takes about 12 in each pass over a group."""
    net.convolve(net.activations((1, 3, 17, 3)), (3, 3), 6, kind=DEPTHWISE, activation="RELU")
    net.convolve(net.activations((2, 5, 7, 5)), (2, 5), 5, kind=DEPTHWISE, strides=(2, 2), activation="RELU6")
    net.convolve(net.activations((1, 2, 6, 9)), (2, 3), 2, padding="VALID", activation="RELU_N1_TO_1")
    net.convolve(net.activations((1, 2, 5, 26)), (1, 1), 1)
    # Some windows lie wholly in the padding.
    net.convolve(net.activations((1, 2, 2, 2)), (2, 2), 2, kind=DEPTHWISE, dilations=(4, 4))
    # Pixels lie further apart than a few additions reach, and then so many taps need a narrower strip.
    net.convolve(net.activations((1, 2, 4, 770)), (1, 2), 770, kind=DEPTHWISE, dilations=(1, 2))
    net.convolve(net.activations((1, 2, 78, 20)), (1, 32), 20, kind=DEPTHWISE, strides=(1, 13))
    if net.type != "uint8":
        net.convolve(net.activations((1, 3, 4, 15)), (3, 4), 6, groups=3)
    return net


@pytest.mark.parametrize(
    ("net", "options"),
    [
        (Net("int8"), {}),
        (Net("int8", seed=1), {"against": "litert", "reserve_r9": True, "cflags": ["-O0", "-ffixed-r9"]}),
        (Net("uint8"), {"against": "litert"}),
        (Net("int16"), {}),
    ],
)
def test_strips(net, options, monkeypatch):
    take_turns(monkeypatch, lambda layer: layer.kernel_name == STRIPS)
    assert kernels_of(assert_matches_reference(strips(net), target="cortex-m0", **options)) == {STRIPS}


def test_uint8_weights_and_zero_points_at_their_ends():
    net, inputs = worst_cases("uint8")
    plan = assert_matches_reference(net, against="litert", target="cortex-m0", inputs=inputs)
    assert kernels_of(plan) >= {STRIPS, TILES}


@pytest.mark.parametrize(("bias_type", "bits"), [("int64", 31), ("int32", 29)])
def test_sums_and_factors_on_either_side_of_what_the_assembly_takes(bias_type, bits, monkeypatch):
    """Factors that are powers of two make many halves. Tiles leave to C what the assembly cannot requantise."""
    take_turns(monkeypatch, lambda layer: layer.kernel_name == STRIPS)
    net, largest_bias, small = Net("int16", bias_type=bias_type), 2**bits - 1 - 128 * 32768, 0.9 * 2 ** (15 - bits)
    for bias, factor in (largest_bias, small), (1, 2**-3), (1, 2**-2), (largest_bias + 1, small), (1, 2**-1):
        input = net.input((1, 2, 6, 1), "int16", 1.0)
        weights = net.constant(np.reshape([-128, 127], (2, 1, 1, 1)), "int8", factor)
        operands = [input, weights, net.constant([bias, -bias], bias_type, factor)]
        net.add("CONV_2D", operands, net.like(input, shape=(1, 2, 6, 2)), stride_h=1, stride_w=1, **net.accumulator())
    values = np.int16([-32768, 32767, -1025, 1025, *range(-4, 4)]).reshape(1, 1, 2, 6, 1)
    plan = assert_matches_reference(net, against="litert", target="cortex-m0", inputs=[values] * 5)
    layers = sorted(plan.layers, key=lambda layer: layer.operator.origin)
    assert [layer.kernel_name for layer in layers] == [STRIPS] * 3 + [TILES] * 2


def test_int64_sums_grow_by_parts_that_fit_an_int32():
    """A part has up to 510 inputs of one run. Weights of one sign take the sums far beyond 32 bits."""
    net, inputs = Net("int16"), []
    for taps, depth, channels in ((1, 1), 1020, 5), ((1, 1), 1543, 4), ((2, 2), 509, 2), ((1, 2), 523, 3):
        input = net.input((1, 2, 2, depth), "int16", 1.0)
        inputs.append(np.int16([np.full(input.shape, -32768), net.random.integers(-9999, 32768, input.shape)]))
        values = net.random.integers(-128, 128, (channels, *taps, depth))
        values[0], values[1] = -128, 127
        operands = [input, net.constant(values, "int8", 2**-18), net.constant([7] * channels, "int64", 2**-18)]
        net.add("CONV_2D", operands, net.like(input, shape=(1, 2, 2, channels)), stride_h=1, stride_w=1)
    assert kernels_of(assert_matches_reference(net, target="cortex-m0", inputs=inputs)) == {TILES}
