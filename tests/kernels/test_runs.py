"""Short copies and resizes, which cores without unaligned words or with vectors do in their own ways."""

import itertools

import numpy as np
import pytest

from tests.kernels.choosing import kernels_of, take_turns
from tests.kernels.map_layers import Maps
from tests.support import assert_matches_reference


@pytest.mark.parametrize("target", ["cortex-m0", "cortex-m55", "rv32imc"])
def test_short_runs_at_aligned_and_odd_addresses(target):
    net = Maps()
    odd = net.given(net.draw((1, 2, 3, 1), "int8"), scale=0.1)
    for run in 2, 3, 7, 8, 12, 32, 42, 64:
        x = net.given(net.draw((1, 2, 3, run), "int8"), scale=0.1)
        joined = net.add("CONCATENATION", [x, odd, x], net.like(x, shape=(1, 2, 3, 2 * run + 1)), axis=3)
        net.add("SLICE", [joined, [0, 0, 0, 1], [1, 2, 3, run]], net.like(x))
        net.add("MIRROR_PAD", [x, [[0, 0], [1, 1], [2, 1], [0, 0]]], net.like(x, shape=(1, 4, 6, run)), mode=0)
        net.add("PAD", [x, [[0, 0], [0, 0], [0, 1], [0, 2]]], net.like(x, shape=(1, 2, 4, run + 2)))
        net.add("PAD", [x, [[0, 0], [0, 0], [0, 0], [run, 4]]], net.like(x, shape=(1, 2, 3, 2 * run + 4)))
        net.add("CONCATENATION", [x, x], net.like(x, shape=(1, 2, 3, 2 * run)), axis=3)
        net.add("RESIZE_NEAREST_NEIGHBOR", [x, [5, 17]], net.like(x, shape=(1, 5, 17, run)))
    assert_matches_reference(net, target=target)


def test_transposes_at_lengths_around_the_unrolled_loop():
    net = Maps()
    for type, length in itertools.product(("int8", "int16", "float32"), (2, 3, 4, 5, 7, 8, 10)):
        x = net.operand((2, length, 3), type)
        net.add("TRANSPOSE", [x, [0, 2, 1]], net.like(x, shape=(2, 3, length)))
    assert_matches_reference(net)


@pytest.mark.parametrize(
    ("target", "kernel", "options"),
    [
        ("cortex-m0", "plain C", {}),
        ("cortex-m4", "plain C", {}),
        ("cortex-m55", "Helium interpolation", {"reserve_r9": True}),
        ("cortex-m55", "Helium interpolation", {"cflags": ["-O1", "-mcpu=cortex-m55+nomve.fp"]}),
    ],
)
def test_interpolation_of_extremes_and_halves(target, kernel, options, monkeypatch):
    take_turns(monkeypatch)
    net, random = Maps(), np.random.default_rng(0)
    for type, depth in itertools.product(("int8", "int16", "float32"), (3, 4, 9)):
        small = random.integers(-2, 3, (1, 4, 5, depth)).astype(type)
        for values in net.draw(small.shape, type) if type == "float32" else net.extremes(small.shape, type, 3), small:
            x = net.given(values, scale=None if type == "float32" else 0.1)
            for size in (8, 10), (7, 13):
                output = net.like(x, shape=(1, *size, depth))
                net.add("RESIZE_BILINEAR", [x, np.int32(size)], output, half_pixel_centers=True)
    assert kernels_of(assert_matches_reference(net, target=target, against="litert", **options)) == {kernel}
