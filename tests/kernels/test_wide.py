"""The kernels for float32, 16x8, uint8 and hybrid layers, the recurrent operators, and rewritten contractions."""

import numpy as np
import pytest

import mcuplan
from mcuplan.backends.dsp.depthwise import DspStrips
from mcuplan.codegen import render
from mcuplan.kernels import depthwise
from tests.interface.review import findings
from tests.kernels.choosing import kernels_of, take_turns
from tests.kernels.wide_layers import (
    attention,
    filters,
    grouped,
    multipliers,
    narrow_groups,
    pools,
    recurrent,
    rewritten,
    series,
    worst_cases,
    worst_hybrid,
    worst_products,
)
from tests.ops.test_dense import add_fully_connected
from tests.ops.test_recurrent import add_lstm
from tests.ops.weighted_models import Net
from tests.support import assert_matches_reference, load

REFERENCES = {"float32": "tflm", "int8": "tflm", "int16": "tflm", "uint8": "litert", "hybrid": "litert"}
ON_INT8 = "DSP tiles on the int8 product"
RESTRICTED = {"reserve_r9": True, "aligned_access": True, "cflags": ["-O0", "-ffixed-r9", "-mno-unaligned-access"]}


@pytest.fixture
def without_strips(monkeypatch):
    """They are quicker for some of these layers, and have tests of their own."""
    monkeypatch.setattr(DspStrips, "takes_filter", False)


def kernels(plan):
    return {layer.kernel_name for layer in plan.layers if layer.multiplies}


def check(net, target="cortex-m4", **options):
    return kernels(assert_matches_reference(net, against=REFERENCES[net.variant], target=target, **options))


@pytest.mark.parametrize(
    ("variant", "options"),
    [
        ("int16", {}),
        ("int16", RESTRICTED | {"optimize": "ram"}),
        ("uint8", {}),
        ("uint8", RESTRICTED | {"optimize": "ram"}),
        ("hybrid", {}),
    ],
)
def test_integer_tiles(variant, options, without_strips):
    others = ON_INT8 if variant == "hybrid" else "DSP depthwise strips"
    assert check(filters(variant), **options) == {"DSP tiles", "scalar depthwise", others}


def test_uint8_tiles_on_the_int8_product(monkeypatch):
    take_turns(monkeypatch, lambda layer: layer.kernel_name == ON_INT8)
    assert ON_INT8 in check(filters("uint8"), **RESTRICTED)


@pytest.mark.parametrize("cflags", [[], ["-O1", "-mfloat-abi=soft"]])
def test_float_tiles(cflags):
    assert check(filters("float32"), cflags=cflags) == {"FPU tiles", "scalar depthwise"}


@pytest.mark.parametrize(
    ("variant", "target", "tiles", "strips"),
    [
        ("int16", "cortex-m3", "C tiles", "scalar depthwise"),
        ("int16", "cortex-m0", "Thumb-1 tiles", "Thumb-1 strips"),
        ("uint8", "cortex-m0", "Thumb-1 tiles", "Thumb-1 strips"),
    ],
)
def test_tiles_of_the_scalar_cores(variant, target, tiles, strips, monkeypatch):
    take_turns(monkeypatch, lambda layer: layer.kernel_name == tiles)
    assert check(filters(variant), target, cflags=["-O1"]) == {tiles, strips}


@pytest.mark.parametrize("type", ["int16", "uint8"])
def test_worst_cases(type):
    net, inputs = worst_cases(type)
    expected = {"DSP tiles", "DSP depthwise strips", "scalar depthwise", *[ON_INT8] * (type == "uint8")}
    assert check(net, inputs=inputs) == expected


def test_worst_cases_on_a_cortex_m0():
    net, inputs = worst_cases("int16")
    assert check(net, "cortex-m0", inputs=inputs, cflags=["-O1"]) >= {"Thumb-1 tiles", "scalar depthwise"}


def test_worst_hybrid_sums(monkeypatch):
    take_turns(monkeypatch, lambda layer: layer.kernel_name == ON_INT8)
    net, inputs = worst_hybrid()
    assert check(net, inputs=inputs) == {ON_INT8}


def is_packing(layer):
    return layer.kernel_name.startswith("matrices on")


@pytest.mark.parametrize(
    ("type", "target", "expected"),
    [
        ("int8", "cortex-m4", "matrices"),
        ("int16", "cortex-m4", "matrices"),
        ("int8", "cortex-m4", "matrices on DSP tiles"),
        ("int16", "cortex-m4", "matrices on DSP tiles"),
        ("int8", "cortex-m55", "matrices on Helium dot products"),
    ],
)
def test_worst_matrix_products(type, target, expected, monkeypatch):
    take_turns(monkeypatch, lambda layer: layer.kernel_name == expected)
    net, inputs = worst_products(type)
    assert expected in check(net, target, inputs=inputs)


@pytest.mark.parametrize(
    ("variant", "target", "options", "expected"),
    [
        ("int8", "cortex-m4", RESTRICTED, "DSP tiles"),
        ("int16", "cortex-m4", {}, "DSP tiles"),
        ("int8", "cortex-m55", {"max_slice": 8000}, "Helium dot products"),
        ("float32", "cortex-m55", {}, "Helium float products"),
        ("int8", "cortex-m0", {"cflags": ["-O1"]}, "Thumb-1 tiles"),
        ("int8", "portable", {}, "C tiles"),
        ("float32", "portable", {}, "C tiles"),
    ],
)
def test_computed_weights_are_packed_for_the_microkernels(variant, target, options, expected, monkeypatch):
    take_turns(monkeypatch, is_packing)
    assert check(attention(variant), target, **options) == {f"matrices on {expected}"}


def test_a_computed_dense_layer_on_helium_saturates_sums_that_its_bias_makes_larger(monkeypatch):
    """The largest product is negative here, and yet only the positive sums pass 16 bits once they are scaled."""
    take_turns(monkeypatch, is_packing)
    net, inputs = Net("int8"), [np.full((1, 4, 4), 127, np.int8)] * 2
    operands = [
        net.input((4, 4), "int8", 1.0, -128),
        net.input((4, 4), "int8", 1.0),
        net.constant([40000] * 4, "int32", 1.0),
    ]
    net.add("FULLY_CONNECTED", operands, net.tensor((4, 4), "int8", 4.5))
    assert check(net, "cortex-m55", inputs=inputs) == {"matrices on Helium dot products"}


def test_a_computed_16x8_dense_layer_on_helium_gets_its_biases(monkeypatch):
    take_turns(monkeypatch, is_packing)
    net = Net("int16")
    add_fully_connected(net, (6, 21), 21, 10, constant=False)
    assert check(net, "cortex-m55") == {"matrices on Helium dot products"}


def test_attention_keeps_its_least_ram():
    """Packing takes scratch, so a plan that is short of RAM must still be able to read the matrix where it lies."""
    net = Net("int8")
    net.add("BATCH_MATMUL", [net.activations((16, 64)), net.activations((64, 64))], net.result((16, 64)))
    least = 2 * 16 * 64 + 64 * 64
    assert kernels(mcuplan.plan(load(net), target="cortex-m4", optimize="speed")) == {"matrices on DSP tiles"}
    assert kernels(mcuplan.plan(load(net), target="cortex-m4", ram_limit=least)) == {"matrices"}


@pytest.mark.parametrize(
    ("variant", "expected"),
    [
        ("int8", {"LSTM on DSP tiles", "SVDF on DSP tiles"}),
        ("int16", {"LSTM on DSP tiles"}),
        ("hybrid", {"LSTM on DSP tiles"}),
        ("float32", {"LSTM on FPU tiles", "SVDF on FPU tiles"}),
    ],
)
def test_recurrent_products_go_to_the_tiles(variant, expected):
    assert check(recurrent(variant)) == expected


@pytest.mark.parametrize(("depth", "weights"), [(511, [-127, 127]), (520, [127, -127]), (8, [-128, -1, 127])])
def test_lstm_sums_on_either_side_of_what_paired_weights_allow(depth, weights):
    net = Net("int8")
    net.weights = lambda shape, _: net.constant(np.resize(weights, shape[::-1]).T, "int8", 0.02 / depth)
    net.quantization = lambda reach: {"scale": reach / 128, "zero_point": 0}
    net.bias = lambda units, input, gate: net.constant(np.zeros(units), "int32", input.scale * gate.scale)
    add_lstm(net, (1, 2, depth), 12, 2**-11)
    extremes = np.int8([[[[-128], [127]]]]).repeat(depth, axis=3)
    assert check(net, inputs=[extremes]) == {"LSTM on DSP tiles"}


@pytest.mark.parametrize("variant", ["int8", "hybrid"])
def test_a_long_lstm_step_is_cut_by_units(variant):
    net = Net(variant)
    add_lstm(net, (2, 2, 40), 30, 2**-11)
    plan = assert_matches_reference(net, against=REFERENCES[variant], target="cortex-m4", max_slice=15000)
    (layer,) = (layer for layer in plan.layers if layer.multiplies)
    assert layer.rows > 4 and layer.cost.cycles(1) < 15000


@pytest.mark.parametrize(
    ("variant", "options"), [("int8", {}), ("int8", {"optimize": "ram"}), ("int16", {}), ("float32", {})]
)
def test_rewritten_contractions(variant, options, without_strips):
    expected = {"phases", "matrices", "groups"}
    names = check(rewritten(variant), **options)
    assert {name.partition(" on ")[0] for name in names} == expected and not any("plain" in name for name in names)


@pytest.mark.parametrize(
    ("variant", "target", "options"),
    [
        ("int8", "cortex-m4", {}),
        ("int8", "cortex-m55", {}),
        ("int8", "portable", {"optimize": "ram"}),
        ("int16", "rv32imc", {}),
        ("float32", "cortex-m4", {}),
    ],
)
def test_groups_and_depth_multipliers_never_fall_to_plain_c(variant, target, options, monkeypatch, without_strips):
    monkeypatch.setattr(depthwise, "DEEPEST_GROUP", 1)  # Otherwise the narrow groups would not take turns.
    plan = assert_matches_reference(grouped(variant), against="litert", target=target, **options)
    assert not any("plain" in name for name in kernels(plan))
    assert sum(layer.kernel.macro == "rewritten.by_groups" for layer in plan.layers) >= 3


@pytest.mark.parametrize(
    ("variant", "target", "options", "expected"),
    [
        ("int8", "cortex-m4", RESTRICTED, "DSP depthwise strips"),
        *((variant, "portable", {}, "scalar depthwise") for variant in ("int8", "int16", "float32")),
    ],
)
def test_narrow_groups_are_taps_of_a_depthwise_filter(variant, target, options, expected, monkeypatch):
    take_turns(monkeypatch, lambda layer: layer.kernel_name == expected)
    plan = assert_matches_reference(narrow_groups(variant), against="litert", target=target, **options)
    assert kernels(plan) == {expected}


@pytest.mark.parametrize(
    ("variant", "target", "options"),
    [
        ("int8", "cortex-m4", {}),
        ("int8", "cortex-m55", {"max_slice": 9000}),
        ("int16", "portable", {}),
        ("uint8", "cortex-m0", {"cflags": ["-O1"]}),
        ("float32", "cortex-m55", {}),
    ],
)
def test_a_narrow_series_runs_in_blocks_of_steps(variant, target, options, monkeypatch):
    take_turns(monkeypatch, lambda layer: layer.kernel_name.endswith("blocks of steps"))
    assert all(name.endswith("on blocks of steps") for name in check(series(variant), target, **options))


@pytest.mark.parametrize(
    ("variant", "options"),
    [("int8", RESTRICTED), ("int16", {}), ("float32", {}), ("float32", {"cflags": ["-mcpu=cortex-m55+nomve.fp"]})],
)
def test_depth_multipliers_on_helium(variant, options):
    on_groups = {"Helium depthwise", "groups on Helium dot products"}
    expected = {"Helium float depthwise"} if variant == "float32" else on_groups
    assert check(multipliers(variant), "cortex-m55", optimize="speed", **options) == expected


@pytest.mark.parametrize(
    ("type", "target", "expected"),
    [
        *((type, "cortex-m55", {"Helium pool", "Helium global pool"}) for type in ("uint8", "int16")),
        *((type, "portable", {"scalar pooling", "plain C"}) for type in ("uint8", "int16", "float32")),
    ],
)
def test_pools_of_the_other_types(type, target, expected):
    net, inputs = pools(type)
    plan = assert_matches_reference(net, against="litert", target=target, inputs=inputs)
    assert kernels_of(plan) == expected


def test_a_transposed_convolution_streams():
    net = Net("int8")
    wide = net.convolve(net.activations((1, 24, 4, 1)), (1, 1), 16)
    weights, output = net.weights((8, 4, 3, 16), 32, axis=0), net.result((1, 48, 8, 8))
    operands = [list(output.shape), weights, wide, net.bias(8, wide, weights)]
    net.convolve(net.add("TRANSPOSE_CONV", operands, output, stride_h=2, stride_w=2), (1, 1), 1, strides=(2, 2))
    plan = assert_matches_reference(net, target="cortex-m4", optimize="ram")
    assert any(name.startswith("phases on DSP") for name in kernels(plan)) and plan.ram_bytes < 24 * 4 * 16


@pytest.mark.parametrize(("variant", "target"), [("int8", "cortex-m4"), ("int16", "portable")])
def test_the_phases_and_blocks_of_a_series_cross_the_ends_of_rings(variant, target, monkeypatch):
    """With two taps both phases are pointwise, and with three one is."""
    take_turns(monkeypatch)
    net = Net(variant)
    x = net.convolve(net.activations((1, 101, 1, 1)), (3, 1), 9)
    for taps, stride, channels in (2, 2, 8), (3, 2, 9), (5, 3, 4):
        weights = net.weights((channels, taps, 1, x.shape[3]), 16, axis=0)
        output = net.result((1, stride * x.shape[1], 1, channels))
        operands = [list(output.shape), weights, x, net.bias(channels, x, weights)]
        x = net.add("TRANSPOSE_CONV", operands, output, stride_h=stride, stride_w=1, **net.accumulator())
    net.convolve(x, (7, 1), 1, strides=(5, 1))
    plan = assert_matches_reference(net, target=target, optimize="ram")
    phases = [layer for layer in plan.layers if layer.kernel_name.startswith("phases")]
    assert [layer.grain > 1 for layer in phases] == [True] * 3 and plan.ram_bytes < 404 * 9
    assert plan.layers[-1].kernel_name.endswith("blocks of steps")


@pytest.mark.parametrize("variant", ["int8", "float32"])
def test_recurrent_layers_need_no_scratch(variant):
    plan = mcuplan.plan(load(recurrent(variant)), target="cortex-m4")
    assert not any(layer.scratches for layer in plan.layers)


@pytest.mark.parametrize(("target", "against"), [("cortex-m4", "tflm"), ("cortex-m55", "litert")])
def test_layers_with_other_scales_share_their_weights(target, against):
    net = Net("int8")
    for shape, axis in ((131, 90), None), ((64, 150), 0):
        weights = net.weights(shape, shape[1], axis)
        for rows, has_bias, gain in (1, False, 1), (3, True, 1), (1, True, 2000):
            input, output = net.activations((rows, shape[1])), net.result((rows, shape[0]))
            output = net.like(output, scale=output.scale / gain)
            bias = net.bias(shape[0], input, weights) if has_bias else None
            net.add("FULLY_CONNECTED", [input, weights, bias], output)
    plan = assert_matches_reference(net, target=target, against=against)
    assert all(name.startswith("shared weights on") and "plain" not in name for name in kernels(plan))
    assert sum(each.data.nbytes for each in plan.constants.values()) < 1.5 * (131 * 90 + 64 * 150)


@pytest.mark.parametrize("target", ["cortex-m4", "rv32imc"])
def test_their_c_passes_review(target):
    for net in filters("hybrid"), recurrent("int8"), rewritten("float32"), attention("int8"), series("int8"):
        for text in render(mcuplan.plan(load(net), target=target)).values():
            assert list(findings(text)) == []
