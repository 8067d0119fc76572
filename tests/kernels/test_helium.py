"""Sizes and values at which the Helium kernels change their code, beyond those that every target is tested at."""

import numpy as np
import pytest

from mcuplan.backends.helium.requantization import largest_nudged_shift
from mcuplan.codegen import render
from tests.interface.review import findings
from tests.kernels.choosing import kernels_of, take_turns
from tests.kernels.helium_layers import FloatLayers, Layers16x8, Uint8Layers, every_int8_kernel, weighted_chain
from tests.kernels.layers import Layers
from tests.ops.test_recurrent import add_lstm, add_svdf
from tests.ops.weighted_models import Net
from tests.support import assert_matches_reference, load

DOT_PRODUCTS, FLOAT_PRODUCTS, DEPTHWISE = "Helium dot products", "Helium float products", "Helium depthwise"
FLOAT_DEPTHWISE, HYBRID = "Helium float depthwise", "Helium hybrid dot products"
UNPACKED = "Helium float dot products"
POOLS = {"Helium pool", "Helium global pool"}
ELEMENTWISE = {"Helium arithmetic", "Helium linear add"}
INTEGERS_ONLY = "-mcpu=cortex-m55+nomve.fp"


def assert_computed_by(kernels, net, **options):
    """All the layers ran on these kernels, each of them ran, and the outputs are right."""
    plan = assert_matches_reference(net, target="cortex-m55", **options)
    assert {name.removeprefix("patches on ") for name in kernels_of(plan)} == set(kernels)
    assert not [finding for text in render(plan).values() for finding in findings(text)]
    return plan


def matrices(net):
    for depth in (
        1,
        4,
        5,
        8,
        12,
        17,
        24,
        127,
        128,
        256,
        257,
        272,
        304,
        401,
    ):  # Each width of the last step, then loops.
        net.convolution((1, 1, 7, depth), net.pick([4, 6]))
    for depth, channels in [(7, 23), (33, 24), (300, 29), (400, 32)]:  # Around the blocks of 8 channels.
        net.fully_connected((1, depth), channels)
    net.convolution((1, 3, 4, 24), 131)


def strips(net):
    net.convolution((1, 3, 3, 56), 4, (3, 3))
    net.convolution((2, 3, 2, 5), 4, (3, 2), padding="VALID")  # One window, which is the whole image.
    net.convolution((1, 3, 5, 57), 5, (3, 3))
    for channels in (1, 2, 3, 4, 8, 15, 17, 128, 129):  # Each way to copy a pixel.
        net.convolution((1, 3, net.pick([5, 6, 23]) if channels < 9 else 4, channels), 4, (2, 3), (1, net.pick([1, 2])))
    net.convolution((1, 3, 150, 1), 4, (3, 3))  # Several strips in a row.
    net.convolution((1, 2, 19, 5), 4, (2, 3), dilation=(1, 2))
    net.convolution((1, 2, 19, 5), 4, (2, 2), (1, 3))  # Windows with gaps between them.
    net.convolution((1, 4, 19, 3), 4, (1, 1), (2, 2))
    net.convolution((1, 4, 19, 70), 4, (1, 2), (2, 2), padding="VALID")  # Windows that need no gathering.


def depthwise(net):
    for channels, stride in [(63, 1), (64, 1), (127, 2), (128, 1), (255, 1), (256, 2)]:  # Offsets reach 127 elements.
        net.depthwise((1, 2, 7 * stride, channels), stride=(1, stride))
    net.depthwise((1, 3, 14, 24), (2, 7))
    net.depthwise((1, 3, 13, 9), dilation=(2, 4))
    for taps, channels in [(4, 23), (5, 31), (6, 40), (7, 16), (13, 32)]:  # Each number of rows in a pass of the loop.
        net.depthwise((1, 14, 1, channels), (taps, 1))
    net.depthwise((1, 8, 7, 8), (7, 1))


def run_time_weights(net):
    for rows, depth, channels, activation in [(1, 3, 4, "NONE"), (5, 16, 8, "RELU"), (3, 133, 9, "RELU6")]:
        operands = [
            net.source((rows, depth)),
            net.source((channels, depth)),
            net.source((channels,)) if rows > 1 else None,
        ]
        net.add("FULLY_CONNECTED", operands, net.tensor((rows, channels)), fused_activation_function=activation)


def pools(net):
    for channels in (8, 15, 31, 130):
        net.pool("MAX_POOL_2D", (1, 3, 13, channels), (3, 3), (1, 1))
    for taps in [(1, 2), (2, 2), (3, 3), (2, 5)]:
        net.pool("AVERAGE_POOL_2D", (1, 4, 12, 9), taps, (1, 1))
    net.pool("AVERAGE_POOL_2D", (1, 16, 19, 8), (16, 16), (1, 1), "VALID")
    for shape in [(2, 1, 4), (6, 3, 140), (3, 2, 24), (2, 2, 8), (32, 64, 16)]:
        net.pool("AVERAGE_POOL_2D", (1, *shape), shape[:2], (1, 1), "VALID")


def elementwise(net):
    for count in (61, 62, 63, 700):
        for kind, scale in [("ADD", 0.07), ("ADD", 0.0001), ("MUL", 0.1)]:  # No line of 32 bits fits the second.
            net.binary(kind, (1, 3, count), (1, 3, count), scale)


def int8_extremes(net):
    for weights in [(-128, -128), (127, 127), (-127, -127), (-128, 127)]:
        for zero_point in (-128, 127):
            x = net.input((1, 4, 6, 12), "int8", 0.04, zero_point)
            net.depthwise(x, weights=weights)
            net.convolution(x, 5, (3, 3), weights=weights)
    for layer in (net.depthwise, lambda x, **case: net.convolution(x, 10, **case)):
        layer((1, 4, 6, 8), gains=[2**-25], biases=[-(2**31) + 2**20, 2**31 - 2**20], ending=("NONE", 0))
        layer((1, 4, 7, 10), weights=(-1, 1), gains=[0.3, 1.0, 2.5], ending=("NONE", -5))
        layer((1, 4, 7, 10), gains=[2**-8, 2**-14, 2**-30.5], ending=("NONE", 3))
        layer((1, 4, 7, 10), gains=[0.9, 2**-9], ending=("NONE", 3))  # Scaled sums beyond 16 bits.


def int16_extremes(net):
    for layer in (net.depthwise, lambda x, **case: net.convolution(x, 10, **case)):
        for weights in [(-128, -128), (127, 127)]:
            layer((1, 4, 6, 12), weights=weights)
        layer((1, 4, 6, 8), gains=[2**-17], biases=[-(2**31) + 2**26, 2**31 - 2**26], activation="NONE")
        layer((1, 4, 7, 10), weights=(-1, 1), gains=[2**-20, 0.3, 0.5, 1.0, 2.5, 100], activation="NONE")
    net.fully_connected((1, 511), 25, weights=(-128, -128), biases=[0], activation="NONE")  # The deepest that fits.


def uint8_extremes(net):
    for weight, zero_point in [(0, 255), (255, 0), (255, 254)]:
        case = {"weights": (weight, weight), "weight_zero_point": zero_point}
        net.depthwise((1, 4, 6, 12), **case)
        net.convolution((1, 4, 6, 12), 5, (3, 3), **case)


def reference_for(net):
    return "litert" if isinstance(net, Uint8Layers) else "tflm"


def extreme_inputs(net):
    """Random samples, and then the lowest value, the highest, and both at random."""
    samples = []
    for x in load(net).graphs[0].inputs:
        ends = np.iinfo(x.type).min, np.iinfo(x.type).max
        noise = net.random.integers(*ends, (2, *x.shape), endpoint=True)
        samples.append(
            np.array([*noise, *(np.full(x.shape, end) for end in ends), net.random.choice(ends, x.shape)], x.type)
        )
    return samples


def halves(net):
    """Sums around a half of a step, of both signs, at the shifts where halves start to need a correction."""
    for shift in (0, 1, largest_nudged_shift(8), largest_nudged_shift(8) + 1, largest_nudged_shift(8) + 3):
        for zero_point, steps in [(-128, [254.5, 200.5, 0.5]), (127, [-254.5, -200.5, -0.5]), (0, [-126.5, 126.5])]:
            gain = 2.0 ** -(shift + 1)
            case = {"weights": (-1, 1), "gains": [gain], "biases": np.array(steps) / gain}
            source = net.input((1, 8, 12, 1), "int8", 2**-4)
            net.convolution(source, 12, ending=("NONE", zero_point), **case)


@pytest.mark.parametrize(
    ("layers", "families", "kernels"),
    [
        (Layers, [matrices, strips, halves], [DOT_PRODUCTS]),
        (Layers, [depthwise, pools, elementwise], [DEPTHWISE, *POOLS, *ELEMENTWISE]),
        (Layers16x8, [matrices, strips, depthwise], [DOT_PRODUCTS, DEPTHWISE]),
        (Uint8Layers, [matrices, weighted_chain, depthwise], [DOT_PRODUCTS, DEPTHWISE]),
        (FloatLayers, [matrices, strips, depthwise, run_time_weights], [FLOAT_PRODUCTS, FLOAT_DEPTHWISE, UNPACKED]),
    ],
    ids=["int8 products", "int8 by channel", "16x8", "uint8", "float32"],
)
def test_sizes_at_which_the_code_changes(layers, families, kernels):
    net = layers(seed=55)
    for family in families:
        family(net)
    assert_computed_by(kernels, net, against=reference_for(net))


@pytest.mark.parametrize(
    ("layers", "family"), [(Layers, int8_extremes), (Layers16x8, int16_extremes), (Uint8Layers, uint8_extremes)]
)
def test_worst_case_values(layers, family):
    family(net := layers(seed=55))
    assert_computed_by(
        [DOT_PRODUCTS, DEPTHWISE], net, against=reference_for(net), inputs=extreme_inputs(net), reserve_r9=True
    )


@pytest.mark.parametrize(
    ("layers", "options"),
    [(Layers, {"cc": "clang"}), (Layers16x8, {"reserve_r9": True}), (Uint8Layers, {"optimize": "ram"})],
)
def test_pools_of_fewer_channels_than_lanes(layers, options):
    net = layers(seed=55)
    for kind in ("MAX_POOL_2D", "AVERAGE_POOL_2D"):
        for channels, taps, stride in [(1, (1, 4), 2), (2, (5, 2), 1), (3, (2, 2), 2), (5, (3, 3), 1), (7, (3, 3), 2)]:
            net.pool(kind, net.source((1, 6, 15, channels)), taps, (stride, stride))
    assert_computed_by(["Helium pool"], net, against=reference_for(net), inputs=extreme_inputs(net), **options)


@pytest.mark.parametrize("options", [{}, {"cc": "clang", "reserve_r9": True}, {"cflags": [INTEGERS_ONLY]}])
def test_float_depthwise_layers_of_fewer_channels_than_lanes(options):
    net = FloatLayers(seed=55)
    for channels, activation in [(2, "NONE"), (3, "RELU6")]:
        net.depthwise((1, 4, 11, channels), activation=activation)
        net.depthwise((1, 5, 9, channels), stride=(2, 2), multiplier=3, activation=activation)
        net.depthwise((1, 9, 1, channels), (5, 1), activation=activation)
    assert_computed_by([FLOAT_DEPTHWISE], net, **options)


@pytest.mark.parametrize("options", [{}, {"cc": "clang", "reserve_r9": True}, {"cflags": [INTEGERS_ONLY]}])
def test_float_pools_without_padding(options):
    net = FloatLayers(seed=55)
    cases = [(1, 15, (1, 4), 4), (3, 15, (2, 2), 2), (7, 10, (3, 3), 1), (130, 9, (5, 2), 2), (8, 1, (2, 1), 2)]
    for kind in ("MAX_POOL_2D", "AVERAGE_POOL_2D"):
        for channels, width, taps, stride in cases:
            net.pool(kind, (1, 7, width, channels), taps, (stride, stride), "VALID")
    plan = assert_computed_by(["Helium float pool"], net, optimize="speed", **options)
    assert all(f"{reduction}_row_2x2" in "".join(render(plan).values()) for reduction in ("maximum", "mean"))


def test_sums_beyond_32_bits():
    net = Layers16x8(seed=55)
    net.fully_connected((1, 512), 4, weights=(-128, -128), gains=[2**-15], biases=[0], activation="NONE")
    net.fully_connected((2, 2001), 7, activation="NONE")
    net.convolution((1, 2, 5, 130), 5, (3, 3), weights=(100, 127), gains=[2**-12], biases=[-(2**32), 2**20, 2**33])
    assert_computed_by(["Helium 64-bit dot products"], net, inputs=extreme_inputs(net), reserve_r9=True, cc="clang")


def test_without_r9_or_unaligned_access_and_with_short_loops():
    every_int8_kernel(net := Layers(seed=55))
    options = {"reserve_r9": True, "aligned_access": True, "flash_wait_states": 5, "optimize": "ram"}
    cflags = ["-ffixed-r9", "-mno-unaligned-access", "-fstack-protector-all"]
    assert_computed_by([DOT_PRODUCTS, DEPTHWISE, *POOLS, *ELEMENTWISE], net, cflags=cflags, **options)


@pytest.mark.parametrize(("layers", "kernel"), [(Layers16x8, DOT_PRODUCTS), (FloatLayers, FLOAT_PRODUCTS)])
def test_layers_that_are_cut_by_channels(layers, kernel):
    weighted_chain(net := layers(seed=55))
    plan = assert_computed_by([kernel], net, max_slice=2500, reserve_r9=True, cc="clang", cflags=["-Wpedantic"])
    assert any(write.offset for layer in plan.layers for write in layer.writes)


def test_a_nan_stays_through_the_activation():
    net = FloatLayers(seed=55)
    x = net.source((1, 1, 4, 8))
    net.convolution(x, 4, activation="RELU6")
    net.depthwise(x, (1, 1), activation="RELU_N1_TO_1")
    sample = np.full(x.shape, 30, np.float32)
    sample[0, 0, 1, 2] = np.nan
    assert_computed_by([FLOAT_PRODUCTS, FLOAT_DEPTHWISE], net, inputs=[sample])


def test_float_layers_on_helium_for_integers_only():
    net = FloatLayers(seed=55)
    net.depthwise(net.convolution(weighted_chain(net), 10), stride=(1, 2))
    net.depthwise((1, 5, 1, 8), (3, 1))
    run_time_weights(net)
    assert_computed_by([FLOAT_PRODUCTS, FLOAT_DEPTHWISE, UNPACKED], net, cflags=[INTEGERS_ONLY])


@pytest.mark.parametrize(
    ("layers", "cflags"),
    [(Layers, []), (Layers16x8, []), (Uint8Layers, []), (FloatLayers, []), (FloatLayers, [INTEGERS_ONLY])],
)
def test_every_candidate_of_a_convolution(layers, cflags, monkeypatch):
    take_turns(monkeypatch)
    net = layers(seed=55)
    for shape, channels in [((1, 2, 13, 3), 16), ((1, 2, 5, 65), 6), ((1, 3, 2, 5), 8)]:
        for _ in range(3):
            net.convolution(shape, channels, (3, 3))
    kernel = FLOAT_PRODUCTS if layers is FloatLayers else DOT_PRODUCTS
    plan = assert_computed_by([kernel], net, against=reference_for(net), cflags=cflags)
    assert all(layer.scratches for layer in plan.layers) == (layers is Layers)


@pytest.mark.parametrize("cflags", [[], [INTEGERS_ONLY]])
def test_hybrid_layers(cflags, monkeypatch):
    take_turns(monkeypatch)
    net = Net("hybrid")
    for per_channel in (False, True):  # LiteRT quantises the input symmetrically for the first, and else not.
        net.convolve(net.activations((2, 5, 7, 3)), (3, 3), 6, per_channel=per_channel)
        net.convolve(net.activations((2, 5, 7, 3)), (3, 3), 6, per_channel=per_channel)
        net.convolve(net.activations((1, 3, 3, 20)), (1, 1), 9, per_channel=per_channel)
    add_lstm(net, (1, 3, 17), 9, None, asymmetric_quantize_inputs=True)
    plan = assert_matches_reference(net, target="cortex-m55", against="litert", cflags=cflags)
    assert {layer.kernel_name for layer in plan.layers if layer.multiplies} == {HYBRID, f"LSTM on {HYBRID}"}


@pytest.mark.parametrize("type", ["int8", "int16"])
def test_lstm(type):
    net = Net(type)
    for units, cell_scale, clip in [(8, 2**-11, 10.0), (5, 2**-12, 0.75), (19, 2**-15, 0.0), (4, 2**-8, 0.0)]:
        add_lstm(net, (1, 9, 4 + units), units, cell_scale, cell_clip=clip)
    assert_computed_by([f"Helium LSTM on {DOT_PRODUCTS}"], net, inputs=extreme_inputs(net), reserve_r9=True)


def test_svdf():
    net = Net("int8")
    for history, zero_point in [("int16", 0), ("int8", -20)]:
        for units, rank, memory in [(70, 1, 4), (5, 2, 8), (6, 3, 3), (3, 1, 144), (9, 1, 1)]:
            add_svdf(net, 1 + rank % 2, 12, units, rank, memory, history, state_zero_point=zero_point)
    assert_computed_by([f"Helium SVDF on {DOT_PRODUCTS}"], net, inputs=extreme_inputs(net))
