"""The scalar kernels' sums of several products in half a word, and how their convolutions gather windows."""

import numpy as np
import pytest

from tests.kernels.choosing import take_turns
from tests.kernels.layers import Layers
from tests.support import assert_matches_reference, load

BELL = np.random.default_rng(0).normal(0, 38, 999).round().clip(-128, 127)
"""Weights as training leaves them."""


def has_list(layer):
    return "excess" in layer.arguments


def test_no_input_overflows_a_round(monkeypatch):
    """With weights of one sign, inputs that are all -128 or all 127 take every round to its extreme."""
    take_turns(monkeypatch, has_list)
    net = Layers(seed=3)
    # Many rounds of 4, 8 and 16 of these are just below the limit, and some just above.
    for low, high in (50, 70), (-70, -50), (22, 39), (-19, -12):
        case = {
            "weights": (low, high),
            "biases": [0, 77],
            "gains": [2 / (128 * abs(low + high))],
            "ending": ("NONE", 3),
        }
        net.convolution(net.input((1, 1, 5, 64), "int8", 0.04, 0), 4, **case)
        net.fully_connected(net.input((1, 64), "int8", 0.04, 0), 4, **case)
    model = load(net)
    inputs = [np.stack([np.full(x.shape, value, np.int8) for value in (-128, 127)]) for x in model.graphs[0].inputs]
    assert all(map(has_list, assert_matches_reference(model, target="rv32imc", inputs=inputs).layers))


def test_excess_weights_in_every_shape_of_tile(monkeypatch):
    take_turns(monkeypatch, has_list)
    net = Layers(seed=4)
    net.convolution((1, 3, 6, 8), 16, (3, 3), weights=BELL)
    net.convolution((1, 2, 5, 66), 17, weights=BELL, ending=("NONE", -7))
    net.convolution((1, 5, 1, 70), 17, weights=BELL)
    net.convolution((1, 1, 4, 1300), 3, weights=BELL)  # It is cut into slices.
    net.fully_connected((1, 1500), 4, weights=[127] + [9] * 299)  # Many distances in its list are beyond a byte.
    net.fully_connected((1, 75), 31, weights=BELL)
    assert all(map(has_list, assert_matches_reference(net, target="rv32imc").layers))


def test_blocks_whose_lists_differ_in_length_share_one_function(monkeypatch):
    take_turns(monkeypatch, lambda layer: layer.is_packed and has_list(layer) and layer.kernel.parameters["blocks"] > 1)
    net = Layers(seed=5)
    net.convolution((1, 2, 4, 64), 32, weights=[-90, -60, -30, -10, 0, 10, 30, 60, 90])
    (layer,) = assert_matches_reference(net, target="rv32imc").layers
    assert layer.is_packed
    assert has_list(layer)


@pytest.mark.parametrize("target", ["portable", "rv32imc"])
def test_windows_in_pieces_and_tiles_across_rows(target, monkeypatch):
    take_turns(monkeypatch, lambda layer: layer.kernel_name in ("scalar convolution", "scalar depthwise"))
    net = Layers(seed=6)
    net.convolution((1, 2, 23, 1), 2, (1, 31), (1, 2))  # The two spans overlap.
    net.convolution((1, 1, 9, 5), 2, (1, 11), dilation=(1, 2))
    for _ in range(2):
        net.convolution((1, 2, 4, 101), 2, (2, 3))
        net.convolution((2, 3, 7, 11), 11)
        net.depthwise((1, 14, 1, 3), (5, 1), (2, 1))
        net.depthwise((1, 15, 1, 2), (4, 1), dilation=(2, 1), padding="VALID")
    layers = assert_matches_reference(net, target=target).layers
    assert {layer.kernel.macro for layer in layers} == {"strips.by_strips", "tiles.pointwise"}
