"""The tuned kernels against the references, on the emulated cores, at sizes around those of their tiles."""

import numpy as np
import pytest

from tests.kernels.choosing import FAMILIES, kernels_of, take_turns
from tests.kernels.layers import Layers
from tests.support import assert_matches_reference, load

INSTRUCTION_SETS = ["cortex-m0", "cortex-m3", "cortex-m4", "cortex-m55", "rv32imc"]


def pointwise(net):
    for index, depth in enumerate([1, 2, 3, 4, 5, 6, 7, 8, 15, 16, 17, 33, 48, 50, 64, 65, 130]):
        net.convolution((1, 1 + index % 3, 1 + index % 7, depth), net.pick([1, 2, 3, 4, 5, 7, 8, 9, 16, 17]))
    net.convolution((2, 3, 3, 8), 6, per_channel=False)
    net.convolution((1, 5, 1, 128), 12)
    net.convolution((1, 1, 2, 4100), 2)  # These two are beyond the offset of a load or store.
    net.convolution((1, 2, 3, 4), 2050, per_channel=False)


def fully_connected(net):
    for index, depth in enumerate([1, 3, 4, 5, 6, 7, 8, 16, 17, 31, 63, 64, 129, 300]):
        net.fully_connected((1, depth), 1 + index, per_channel=index % 3 == 0)
    for rows in (2, 3, 5):
        net.fully_connected((rows, 13 * rows), 4 + rows, per_channel=False)


def convolution(net):
    for depth in (1, 2, 3, 4, 5, 8, 16, 18):
        shape, stride = (1, net.pick([3, 4, 5]), net.pick([4, 5, 6, 7, 9]), depth), net.pick([1, 2])
        net.convolution(shape, net.pick([3, 4, 8, 9]), (3, 3), (stride, stride))
    net.convolution((1, 12, 10, 1), 8, (10, 4), (2, 2))
    net.convolution((1, 6, 9, 3), 5, (2, 5), (1, 3), padding="VALID")
    net.convolution((1, 7, 8, 3), 4, (3, 3), dilation=(2, 3))
    net.convolution((2, 5, 6, 8), 6, (2, 2), dilation=(3, 2))
    net.convolution((1, 5, 7, 16), 8, (1, 1), (2, 2))
    net.convolution((1, 2, 2, 1), 2, (5, 5))
    net.convolution((1, 3, 3, 6), 7, (3, 3), padding="VALID")
    net.convolution((1, 9, 1, 1), 4, (7, 1))
    net.convolution((1, 3, 2, 4), 3, (2, 2), dilation=(7, 5))  # Every tap meets only padding.
    net.convolution((1, 1, 11, 6), 8, (1, 3), (1, 2))


def depthwise(net):
    for index, channels in enumerate([2, 3, 4, 5, 8, 15, 16, 17, 32]):
        stride = 1 + index % 2
        net.depthwise((1, net.pick([2, 3, 5]), [17, 19, 9, 8, 7, 6, 5, 3, 1][index], channels), stride=(stride, stride))
    net.depthwise((2, 4, 26, 4), padding="VALID")
    net.depthwise((1, 6, 16, 8), (5, 5))
    net.depthwise((1, 8, 9, 6), (7, 7), (2, 2))
    net.depthwise((1, 4, 7, 4), (2, 4), (1, 3))
    net.depthwise((1, 3, 20, 5), (1, 18))
    net.depthwise((1, 7, 8, 7), dilation=(2, 3))
    net.depthwise((1, 2, 5, 1100))
    net.depthwise((1, 3, 2, 4), (2, 2), dilation=(7, 5))
    net.depthwise((1, 4, 5, 3), multiplier=2)
    net.depthwise((1, 4, 1, 4), (3, 1), multiplier=3)
    net.depthwise((1, 12, 11, 1), (10, 8), (2, 2), multiplier=8)
    net.depthwise((1, 4, 4, 8), (4, 4), padding="VALID", per_channel=False)
    for taps, channels in [(1, 4), (2, 3), (3, 7), (5, 16), (10, 18)]:
        net.depthwise((1, 11, 1, channels), (taps, 1), padding=net.pick(["SAME", "VALID"]))
    net.depthwise((1, 1, 9, 8), (1, 3))


def pooling(net):
    for kind in ("MAX_POOL_2D", "AVERAGE_POOL_2D"):
        for channels in (1, 3, 4, 7, 16, 17):
            taps, stride = net.pick([(2, 2), (3, 3), (2, 3)]), net.pick([(1, 1), (2, 2)])
            net.pool(kind, (1, 5, 7, channels), taps, stride, net.pick(["SAME", "VALID"]))
        # Both windows of such a row read two columns, one at the left edge and one at the right.
        net.pool(kind, (1, 4, 3, 5), (3, 3), (1, 2), "SAME")
        net.pool(kind, (2, 9, 1, 8), (4, 1), (3, 1))
        net.pool(kind, (1, 18, 19, 4), (17, 17), (1, 1), "VALID")


def elementwise(net):
    for kind in ("ADD", "MUL"):
        for count in (1, 3, 4, 5, 15, 16, 17, 700):
            net.binary(kind, (1, 3, count), (1, 3, count), net.random.uniform(0.03, 0.2))
        net.binary(kind, (1, 5, 7, 9), (1, 1, 1, 9))
        net.binary(kind, (2, 8, 3, 8), net.constant(net.random.integers(-128, 128, (3, 8)), "int8", 0.2, 5))
        net.binary(kind, (2, 8, 3), (1, 8, 1))
        net.add(kind, [net.source((16,)), y := net.source((1, 20, 16))], net.like(y, scale=0.1))
        net.binary(kind, x := net.source((1, 500)), x)
        net.binary(kind, (1, 500), (1, 500), 0.001)


def extremes(net):
    """Sums, biases and scales at which a kernel's short cuts stop being exact."""
    cases = [
        {"weights": (-128, -120)},
        {"weights": (-2, 2), "gains": [0.5, 0.25, 0.125, 1 / 64], "ending": ("NONE", 0)},
        {"weights": (-1, 1), "gains": [0.3, 0.7, 1.0, 2.5], "ending": ("RELU", -128)},
        {"weights": (-1, 1), "gains": [0.3, 0.7, 1.0, 2.5], "ending": ("NONE", -5)},
        {"gains": [2**-15.3, 2**-16.5, 2**-18.2, 2**-22.5, 2**-30.5, 2**-34], "ending": ("NONE", 100)},
        {"gains": [1.5 * 2**-17, 1.5 * 2**-24, 2**-25], "biases": [2**23, 2**30, -(2**30)], "ending": ("NONE", 1)},
        {"gains": [2**-9, 2**-26.5], "biases": [2**30, -(2**30), 50], "ending": ("RELU", -128)},
    ]
    for case in cases:
        net.convolution((1, 8, 6, 16), 6, **case)
        net.depthwise((1, 8, 6, 6), **case)
    for case in cases[:4]:
        net.fully_connected((1, 24), 32, **case)
        net.depthwise((1, 15, 1, 8), (3, 1), **case)  # A longer series would run in blocks of steps.
    net.fully_connected((1, 2001), 7, weights=(100, 127), gains=[2**-18])
    net.convolution((1, 2, 3, 1200), 4, weights=(-127, -100), gains=[2**-18])


def worst_cases(net):
    """With inputs that are all -128 or all 127, these sums are the largest that their layers can have."""
    for weight, zero_point in [(-128, 127), (-128, -128), (127, 127), (127, -128), (-127, 127)]:
        case = {"weights": (weight, weight), "biases": [0, 77, -5000]}

        def x(*shape, zero_point=zero_point):
            return net.input(shape, "int8", 0.04, zero_point)

        for depth in (16, 256, 260):  # A sum of 256 such products just fits the 24 bits of paired weights.
            gains = [100 / (255 * 128 * depth)]
            net.convolution(x(1, 1, 5, depth), 4, gains=gains, ending=("NONE", 3), **case)
            net.fully_connected(x(1, depth), 6, gains=gains, ending=("RELU", -128), **case)
        net.convolution(x(1, 3, 4, 3), 3, (3, 3), gains=[2**-13], ending=("NONE", -9), **case)
        net.depthwise(x(1, 3, 4, 8), gains=[2**-11.5], ending=("NONE", 0), **case)
        net.depthwise(x(1, 6, 1, 8), (5, 1), gains=[2**-10.7], ending=("RELU", -128), **case)


def slow_flash(net):
    """Each shape as often as the DSP kernels have candidates for it under wait states."""
    for _ in range(8):
        net.convolution((1, 4, 5, 32), 32)
        net.convolution((1, 3, 7, 5), 14, (3, 3), per_channel=False)
    for _ in range(7):
        net.convolution((1, 2, 4, 72), 64, (2, 2))
    for depth, channels in [(5, 7), (62, 13), (128, 12), (131, 6)] * 4:
        net.fully_connected((1, depth), channels, per_channel=depth > 100)
    for _ in range(2):
        net.depthwise((1, 5, 7, 24))
    for _ in range(4):
        net.depthwise((1, 9, 1, 24), (3, 1))


def network(net):
    """One layer for each kind of kernel, in a chain that can be streamed."""
    x = net.convolution((1, 29, 21, 3), 8, (3, 3), (2, 2))
    x = net.convolution(net.depthwise(x), 16)
    x = net.binary("ADD", x, net.convolution(x, 16, (3, 3)))
    x = net.binary("MUL", x, net.depthwise(x, (5, 5)), 0.1)
    x = net.convolution(net.pool("MAX_POOL_2D", x, (3, 3), (1, 2)), 19)
    x = net.pool("AVERAGE_POOL_2D", net.depthwise(x, stride=(2, 2)), (2, 3), (1, 3))
    net.convolution(net.depthwise(x, (3, 1)), 32)
    net.fully_connected((1, 70), 9, per_channel=False)
    net.convolution((1, 6, 2, 3), 4, (3, 4))  # Wider than its input.


def model(*families):
    net = Layers(seed=5)
    for family in families:
        family(net)
    return net


# By family: the scalar kernels, the DSP ones and the Helium ones that its layers must reach.
KERNELS = {
    pointwise: ("convolution, dense", "convolution", "dot products"),
    fully_connected: ("convolution, dense", "convolution, dense", "dot products"),
    convolution: ("convolution", "convolution", "dot products"),
    depthwise: ("depthwise", "depthwise strips, depthwise pixels", "depthwise"),
    pooling: ("pooling", "pooling", "pool"),
    elementwise: ("add, multiply", "add, multiply", "arithmetic"),
    extremes: ("convolution, dense, depthwise", "convolution, dense, depthwise strips", "dot products, depthwise"),
    worst_cases: ("convolution, dense, depthwise", "convolution, dense, depthwise strips", "dot products, depthwise"),
    network: ("convolution, depthwise, add, pooling", "convolution, depthwise strips, add", "dot products, depthwise"),
}


def assert_ran(plan, family):
    prefix = FAMILIES[plan.options.target]
    names = KERNELS[family][["scalar", "DSP", "Helium"].index(prefix)].split(", ")
    assert {f"{prefix} {name}" for name in names} <= kernels_of(plan)
    assert family is elementwise or "plain C" not in kernels_of(plan)


@pytest.mark.parametrize("target", INSTRUCTION_SETS)
@pytest.mark.parametrize("family", [pointwise, fully_connected, convolution, depthwise, pooling, elementwise, extremes])
def test_sizes_around_the_tiles(family, target):
    assert_ran(assert_matches_reference(model(family), target=target), family)


@pytest.mark.parametrize("target", INSTRUCTION_SETS)
def test_worst_case_values(target):
    loaded = load(model(worst_cases))
    inputs = [np.stack([np.full(x.shape, value, np.int8) for value in (-128, 127)]) for x in loaded.graphs[0].inputs]
    assert_ran(assert_matches_reference(loaded, target=target, inputs=inputs), worst_cases)


@pytest.mark.parametrize("target", [*INSTRUCTION_SETS, "cortex-m7", "cortex-m33"])
def test_streamed_through_rings(target):
    assert_ran(assert_matches_reference(model(network), target=target, optimize="ram"), network)


@pytest.mark.parametrize("target", INSTRUCTION_SETS)
def test_litert_rounding(target):
    plan = assert_matches_reference(model(fully_connected, network), against="litert", target=target)
    assert {name.split()[0] for name in kernels_of(plan)} >= {FAMILIES[target]}


@pytest.mark.parametrize("target", ["cortex-m0", "cortex-m3", "cortex-m4"])
def test_without_r9_and_unaligned_access(target):
    flags = {"reserve_r9": True, "aligned_access": True, "cflags": ["-ffixed-r9", "-mno-unaligned-access"]}
    plan = assert_matches_reference(model(fully_connected, convolution, depthwise, extremes), target=target, **flags)
    assert_ran(plan, convolution)


@pytest.mark.parametrize("options", [{}, {"reserve_r9": True}])
def test_every_candidate_for_slow_flash(options, monkeypatch):
    take_turns(monkeypatch)
    plan = assert_matches_reference(model(slow_flash), target="cortex-m4", flash_wait_states=5, **options)
    codes = [layer.kernel for layer in plan.layers]
    assert {code.parameters["blocks"] for code in codes if "blocks" in code.parameters} >= {1, 2, 4}
    assert {code.parameters["tiling"].group for code in codes if "tiling" in code.parameters} == {1, 2, 3, 4, 6}
    assert any(code.name.startswith("depthwise") and code.name.endswith("from_ram") for code in codes)


def test_weights_stay_in_ram_while_bands_run_backwards():
    net = Layers(seed=1)
    x = net.convolution((1, 40, 16, 8), 8, (3, 3))
    net.convolution(net.convolution(x, 8, (3, 3)), 8, (3, 3))
    plan = assert_matches_reference(net, target="cortex-m4", flash_wait_states=20)
    assert all(layer.kernel.name.endswith("from_ram") for layer in plan.layers)
    assert {step.calls[0].first_row > 0 for step in plan.steps if len(step.calls) > 1} == {False, True}


def test_a_pool_of_one_tap_leaves_no_unused_helper_for_clang_to_warn_of():
    net = Layers(seed=0)
    net.pool("MAX_POOL_2D", (1, 6, 6, 8), (1, 1), (2, 2))
    plan = assert_matches_reference(net, target="cortex-m4", cc="clang", checked=False)
    assert [layer.kernel_name for layer in plan.layers] == ["DSP pooling"]
