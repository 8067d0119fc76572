"""Short copies and resizes on the cores that have neither unaligned words nor a fast long multiplication."""

import numpy as np
import pytest

from tests.kernels.map_layers import Maps
from tests.support import assert_matches_reference


@pytest.mark.parametrize("target", ["cortex-m0", "rv32imc"])
def test_short_runs_at_aligned_and_odd_addresses(target):
    net = Maps()
    odd = net.given(net.draw((1, 2, 3, 1), "int8"), scale=0.1)
    for run in 2, 3, 7, 8, 12, 32:
        x = net.given(net.draw((1, 2, 3, run), "int8"), scale=0.1)
        joined = net.add("CONCATENATION", [x, odd, x], net.like(x, shape=(1, 2, 3, 2 * run + 1)), axis=3)
        net.add("SLICE", [joined, [0, 0, 0, 1], [1, 2, 3, run]], net.like(x))
        net.add("MIRROR_PAD", [x, [[0, 0], [1, 1], [2, 1], [0, 0]]], net.like(x, shape=(1, 4, 6, run)), mode=0)
        net.add("PAD", [x, [[0, 0], [0, 0], [0, 1], [0, 2]]], net.like(x, shape=(1, 2, 4, run + 2)))
        net.add("RESIZE_NEAREST_NEIGHBOR", [x, [5, 17]], net.like(x, shape=(1, 5, 17, run)))
    assert_matches_reference(net, target=target)


@pytest.mark.parametrize("target", ["cortex-m0", "cortex-m4"])
def test_int16_interpolation_of_extremes_and_halves(target):
    net = Maps()
    small = np.random.default_rng(0).integers(-2, 3, (1, 4, 5, 3)).astype(np.int16)
    for values in net.extremes(small.shape, "int16", 3), small:
        x = net.given(values, scale=0.1)
        for size in (8, 10), (7, 13):
            net.add("RESIZE_BILINEAR", [x, np.int32(size)], net.like(x, shape=(1, *size, 3)), half_pixel_centers=True)
    assert_matches_reference(net, target=target, against="litert")
