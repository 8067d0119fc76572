"""The kernels that save flash, and the search that trades time for it."""

import numpy as np
import pytest

import mcuplan
from mcuplan.backends.dsp.depthwise import DspStrips
from mcuplan.estimates import estimate_cycles, figures_of
from mcuplan.kernels import packing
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
    assert {name.partition(",")[0] for name in kernels_of(plan)} == COMPACT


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


def narrow(bits):
    return {"weights": (-(2 ** (bits - 1)), 2 ** (bits - 1) - 1)}


@pytest.mark.parametrize("target", ["cortex-m0", "cortex-m4", "cortex-m55", "portable"])
def test_every_width_is_unpacked_on_every_core(target, monkeypatch):
    take_turns(monkeypatch, lambda layer: ", from " in layer.kernel_name)
    net = Layers(seed=6)
    for bits in range(2, 8):  # Each layer of a shape gets another size of block, or another kernel.
        net.convolution((1, 3, 5, 24), 32, (3, 3), **narrow(bits))
        net.fully_connected((1, 301), 14, per_channel=bits % 2 == 0, **narrow(bits))
    net.convolution((2, 3, 3, 70), 19, per_channel=False, **INT4)
    net.convolution((1, 2, 4, 9), 30, (3, 3), weights=(-8, -8))
    plan = assert_matches_reference(net, target=target, samples=2, checked=target == "portable")
    widths = [int(layer.kernel_name.split()[-2]) for layer in plan.layers]
    assert sorted(widths) == sorted([*range(2, 8), *range(2, 8), 4, 4])
    assert len({layer.kernel.parameters["blocks"] for layer in plan.layers}) > 2


@pytest.mark.parametrize(
    ("bits", "target"),
    list(enumerate(["cortex-m0", "cortex-m4", "cortex-m55", "rv32imc", "cortex-m3", "cortex-m4"], 2)),
)
def test_a_weight_takes_only_its_own_bits_where_flash_is_asked_for(bits, target):
    net = Layers(seed=bits)
    net.convolution((1, 3, 3, 64), 32, (3, 3), **narrow(bits))
    net.fully_connected((1, 512), 30, **narrow(bits))
    plan = mcuplan.plan(load(net), target=target, optimize="size")
    weights, channels = 32 * 9 * 64 + 30 * 512, 32 + 30
    assert plan.constant_bytes <= weights * bits / 8 + 32 * channels


def test_what_a_header_cannot_count_is_split(monkeypatch):
    for name, most in {"_MOST_WHOLE": 3, "_MOST_RECORDS": 2, "_MOST_NARROW": 32}.items():
        monkeypatch.setattr(packing, name, most)
    take_turns(monkeypatch, lambda layer: layer.is_packed)
    net = Layers(seed=7)
    net.convolution((1, 2, 4, 32), 30, **narrow(3))
    net.convolution((1, 2, 4, 16), 14, (3, 3), **narrow(3))
    assert all(layer.is_packed for layer in assert_matches_reference(net, target="cortex-m4", samples=1).layers)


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


@pytest.mark.parametrize("options", [{}, {"optimize": "ram"}])
def test_narrow_weights_are_packed_by_default_only_where_that_takes_no_more_ram(options):
    eight, four = (mcuplan.plan(load(stack(**each)), target="cortex-m4", **options) for each in ({}, INT4))
    assert four.ram_bytes <= eight.ram_bytes
    assert four.constant_bytes < eight.constant_bytes


def test_narrow_weights_are_packed_by_default_beside_a_larger_tensor():
    plans = []
    for weighting in {}, INT4:
        net = Layers(seed=3)
        x = net.convolution(net.depthwise((1, 48, 48, 16)), 32, (3, 3), (4, 4))
        net.convolution(x, 48, (3, 3), **weighting)
        plans.append(mcuplan.plan(load(net), target="cortex-m4"))
    assert plans[1].ram_bytes <= plans[0].ram_bytes
    assert plans[0].constant_bytes - plans[1].constant_bytes > 0.48 * 48 * 9 * 32


def test_asking_for_flash_costs_little_ram():
    net, x = Layers(seed=3), (1, 25, 5, 64)
    for _ in range(4):
        x = net.convolution(net.depthwise(x), 64, **INT4)
    default = figures_of(mcuplan.plan(load(net), target="cortex-m4"))
    small = mcuplan.plan(load(net), target="cortex-m4", flash_limit=default.flash_at_most - 6000)
    assert any(layer.is_packed for layer in small.layers) and small.ram_bytes <= 1.1 * default.ram_bytes
    frugal = mcuplan.plan(load(net), target="cortex-m4", optimize="ram", flash_limit=default.flash_at_most - 9000)
    assert any(layer.is_packed for layer in frugal.layers) and frugal.ram_bytes <= small.ram_bytes


def test_clustered_weights_become_indices_only_where_flash_is_short_or_ram_is_spare(monkeypatch):
    # Strips gather nothing, so the RAM that they leave would be spare for unpacking.
    monkeypatch.setattr(DspStrips, "takes_filter", False)
    net = Layers(seed=4)
    centres = np.array([-128, -127, -90, -55, -31, -17, -6, -1, 2, 9, 20, 38, 61, 85, 111, 127])
    net.convolution(net.convolution((1, 6, 6, 16), 32, (3, 3), weights=centres), 24, (3, 3), weights=centres)
    fast = mcuplan.plan(load(net), target="cortex-m4")
    small = assert_matches_reference(net, target="cortex-m4", optimize="size")
    assert not any(layer.is_packed for layer in fast.layers)
    assert all(layer.is_packed for layer in small.layers)
    assert small.constant_bytes < 0.56 * fast.constant_bytes


def test_ordinary_weights_get_no_table_that_saves_only_one_bit():
    net = Layers(seed=4)
    net.fully_connected((1, 128), 128, weights=np.linspace(-127, 127, 100).round())
    assert not any(layer.is_packed for layer in mcuplan.plan(load(net), target="cortex-m4", optimize="size").layers)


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
