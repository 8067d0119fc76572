"""The strips of the DSP extension, which read their inputs where they lie, for every integer type and depth."""

import pytest

from tests.kernels.choosing import kernels_of, take_turns
from tests.kernels.test_wide import RESTRICTED
from tests.ops.weighted_models import Net
from tests.support import assert_matches_reference

STRIPS = {"DSP strips", "DSP depthwise strips"}


def overlapping_windows(variant):
    """A pass takes one or two channels of a word of two or four, and a loop takes two or four passes."""
    net = Net(variant)
    for depth, width, taps, channels, options in [
        (1, 13, (3, 3), 5, {"activation": "RELU6"}),
        (2, 7, (2, 4), 1, {"per_channel": False}),
        (3, 9, (3, 3), 2, {"strides": (1, 2)}),
        (4, 3, (1, 5), 3, {"activation": "RELU_N1_TO_1"}),
        (6, 8, (4, 2), 4, {"dilations": (1, 3)}),
        (7, 11, (2, 5), 2, {"activation": "RELU"}),
        (13, 6, (1, 3), 1, {"padding": "VALID"}),
        (19, 17, (3, 3), 3, {}),
    ]:
        net.convolve(net.activations((1, 3, width, depth)), taps, channels, **options)
    net.convolve(net.activations((2, 3, 7, 3)), (3, 3), 12, kind="DEPTHWISE_CONV_2D")
    net.convolve(net.activations((1, 2, 5, 4)), (2, 4), 8, kind="DEPTHWISE_CONV_2D")
    if variant != "uint8":  # No reference has groups of uint8.
        for depth, groups, channels in (4, 3, 6), (5, 4, 4), (6, 2, 6), (16, 2, 2):
            net.convolve(net.activations((1, 3, 6, depth * groups)), (2, 3), channels, groups=groups)
    return net


@pytest.mark.parametrize(
    ("variant", "options"), [("int8", {}), ("uint8", {}), ("int16", {}), ("uint8", RESTRICTED), ("int16", RESTRICTED)]
)
def test_depths_around_the_words_and_the_loop(variant, options, monkeypatch):
    take_turns(monkeypatch, lambda layer: layer.kernel_name in STRIPS)
    plan = assert_matches_reference(overlapping_windows(variant), against="litert", target="cortex-m4", **options)
    assert kernels_of(plan) == STRIPS
