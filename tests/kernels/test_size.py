"""The kernels that save flash, and the search that trades time for it."""

import numpy as np
import pytest

import mcuplan
from mcuplan.estimates import estimate_cycles
from tests.kernels.choosing import kernels_of, take_turns
from tests.kernels.layers import Layers
from tests.kernels.test_tiles import convolution, depthwise, extremes, fully_connected, model, network, worst_cases
from tests.support import assert_matches_reference, load

COMPACT = {"compact convolution", "compact depthwise"}
INT4 = {"weights": (-8, 7)}


@pytest.mark.parametrize("target", ["portable", "cortex-m0", "cortex-m4"])
def test_compact_kernels_at_every_size(target, monkeypatch):
    take_turns(monkeypatch, lambda layer: layer.kernel_name in COMPACT)
    net = model(fully_connected, convolution, depthwise, extremes)
    plan = assert_matches_reference(net, target=target, optimize="size")
    assert sum(layer.kernel_name in COMPACT for layer in plan.layers) > 60


def test_compact_kernels_at_worst_case_values(monkeypatch):
    take_turns(monkeypatch, lambda layer: layer.kernel_name in COMPACT)
    loaded = load(model(worst_cases))
    inputs = [np.stack([np.full(x.shape, value, np.int8) for value in (-128, 127)]) for x in loaded.graphs[0].inputs]
    plan = assert_matches_reference(loaded, target="cortex-m4", inputs=inputs, optimize="size")
    assert {name.removesuffix(", from 4 bits") for name in kernels_of(plan)} == COMPACT


@pytest.mark.parametrize(("target", "units"), [("cortex-m0", 36), ("cortex-m4", 36), ("cortex-m4", 37)])
def test_a_dense_layer_after_an_image_needs_no_scratch(target, units):
    net = Layers(seed=5)
    image = net.convolution((1, 15, 15, 3), 16, (3, 3))
    flat = net.add("RESHAPE", [image, [1, 15 * 15 * 16]], net.like(image, shape=(1, 15 * 15 * 16)))
    net.fully_connected(flat, units)
    plan = assert_matches_reference(net, target=target, optimize="size")
    assert kernels_of(plan) == {"compact convolution"}
    assert not plan.layers[-1].scratches


def test_compact_kernels_stream_and_round_as_litert_without_r9_or_unaligned_access():
    flags = {"reserve_r9": True, "aligned_access": True}
    options = {"target": "cortex-m4", "optimize": "size", **flags}
    default = mcuplan.plan(load(model(network)), **options)
    options["cflags"] = ["-ffixed-r9", "-mno-unaligned-access"]
    plan = assert_matches_reference(model(network), against="litert", ram_limit=default.ram_bytes - 1000, **options)
    assert kernels_of(plan) >= COMPACT
    assert any(len(step.layers) > 1 for step in plan.steps)


def four_bit_layers(net):
    for _ in range(4):  # Once for each number of blocks.
        net.convolution((1, 4, 5, 16), 32, (3, 3), **INT4)
    net.convolution((1, 3, 3, 70), 19, per_channel=False, **INT4)
    net.convolution((1, 2, 4, 9), 30, (3, 3), weights=(-8, -8))


@pytest.mark.parametrize("target", ["cortex-m0", "cortex-m4", "cortex-m55", "portable"])
def test_four_bit_weights_are_unpacked_for_every_family(target, monkeypatch):
    take_turns(monkeypatch, lambda layer: layer.is_packed)
    plan = assert_matches_reference(model(four_bit_layers), target=target)
    assert all(layer.kernel_name.endswith(", from 4 bits") for layer in plan.layers)
    assert {layer.kernel.parameters["blocks"] for layer in plan.layers} >= {1, 2, 4}


@pytest.mark.parametrize("options", [{}, {"reserve_r9": True}])
def test_dense_layers_keep_four_bits_in_flash_and_need_no_scratch(options, monkeypatch):
    take_turns(monkeypatch, lambda layer: layer.kernel_name == "DSP dense int4")
    net = Layers(seed=2)
    shapes = [(8, 130), (9, 129), (15, 71), (16, 64), (24, 45), (33, 33), (250, 6), (1100, 3)]
    for index, (depth, channels) in enumerate(shapes):
        net.fully_connected((1, depth), channels, per_channel=index % 2 == 0, **INT4)
    for weight in (-8, 7):
        net.fully_connected((1, 2000), 5, weights=(weight, weight), gains=[2**-14], biases=[0, 1000])
    loaded, random = load(net), np.random.default_rng(0)
    ranges = [(-128, -128), (127, 127), (-128, 127), (-128, 127)]
    inputs = [
        np.stack([random.integers(low, high, x.shape, np.int8, endpoint=True) for low, high in ranges])
        for x in loaded.graphs[0].inputs
    ]
    plan = assert_matches_reference(loaded, target="cortex-m4", inputs=inputs, **options)
    assert kernels_of(plan) == {"DSP dense int4"}


def test_blocks_that_differ_in_more_than_their_constants_do_not_share_a_call():
    """The first 16 channels have one scale, which the compact kernel's struct would claim for the others too."""
    net = Layers(seed=1)
    gains = [0.004] * 16 + list(0.002 * (1 + np.arange(16) / 5))
    net.convolution((1, 4, 4, 16), 32, (3, 3), gains=gains, ending=("NONE", 0), **INT4)
    assert_matches_reference(net, target="cortex-m4", optimize="size", ram_limit=3000)


def stack(**weighting):
    net = Layers(seed=3)
    x = (1, 12, 12, 16)
    for channels in (24, 32, 40, 48):
        x = net.convolution(x, channels, (3, 3), **weighting)
    net.fully_connected((1, 100), 40, **weighting)
    return net


def test_four_bit_weights_stay_packed_unless_the_ram_limit_needs_them_wide():
    eight, four = (mcuplan.plan(load(stack(**each)), target="cortex-m4") for each in ({}, INT4))
    assert all(layer.is_packed for layer in four.layers) and "DSP dense int4" in kernels_of(four)
    # Each weight saves half a byte, and the packed form's headers and tables give back at most a word for each filter.
    filters = [layer.operator.inputs[1] for layer in eight.layers]
    assert eight.constant_bytes - four.constant_bytes >= sum(each.count // 2 - 4 * each.shape[0] for each in filters)
    least = mcuplan.plan(load(stack()), target="cortex-m4", optimize="ram").ram_bytes
    assert mcuplan.plan(load(stack(**INT4)), target="cortex-m4", ram_limit=least).ram_bytes <= least


def test_clustered_weights_become_indices_only_where_flash_is_short():
    net = Layers(seed=4)
    centres = np.array([-128, -127, -90, -55, -31, -17, -6, -1, 2, 9, 20, 38, 61, 85, 111, 127])
    net.convolution(net.convolution((1, 6, 6, 16), 32, (3, 3), weights=centres), 24, (3, 3), weights=centres)
    fast = mcuplan.plan(load(net), target="cortex-m4")
    small = assert_matches_reference(net, target="cortex-m4", optimize="size")
    assert not any(layer.is_packed for layer in fast.layers)
    assert all(layer.is_packed for layer in small.layers)
    assert small.constant_bytes < 0.56 * fast.constant_bytes


def test_a_flash_limit_buys_speed_with_what_it_leaves():
    loaded = load(stack())
    with pytest.raises(mcuplan.DoesNotFitError, match=r"bytes of flash.*--flash-limit (\d+)") as refusal:
        mcuplan.plan(loaded, target="cortex-m4", flash_limit="16K")
    least = int(str(refusal.value).split("--flash-limit ")[1].split()[0])
    limits = [least, least + 3000, least + 20_000]
    results = [
        mcuplan.verify(loaded, target="cortex-m4", flash_limit=limit, checked=False, cycles=False, samples=1).targets[0]
        for limit in limits
    ]
    assert all(result.passed and result.flash_bytes <= limit for result, limit in zip(results, limits, strict=True))
    assert results[0].instructions > results[1].instructions > results[2].instructions
    default = mcuplan.plan(loaded, target="cortex-m4")
    assert estimate_cycles(results[2].plan, default.options) == estimate_cycles(default, default.options)
