"""The tuned kernels for elementwise operators, reductions and softmax."""

import itertools

import numpy as np
import pytest

import mcuplan
from mcuplan.kernels import offers
from tests.kernels import map_layers as layers
from tests.kernels.choosing import kernels_of
from tests.kernels.map_layers import Maps
from tests.support import assert_matches_reference, load

RESTRICTED = {"reserve_r9": True, "aligned_access": True, "cflags": ["-O0", "-ffixed-r9", "-mno-unaligned-access"]}


@pytest.fixture
def check(monkeypatch):
    """Runs a model with only the named kernels, so that a layer which none of them takes is an error."""

    def run(net, names, target, against="tflm", **options):
        every = offers.kernels_for
        monkeypatch.setattr(offers, "kernels_for", lambda *key: (each for each in every(*key) if each.name in names))
        plan = assert_matches_reference(net, against=against, inputs=net.values, target=target, **options)
        assert kernels_of(plan) - {""} == set(names)

    return run


@pytest.mark.parametrize("target", ["cortex-m0", "cortex-m4"])
def test_scalar_maps(check, target):
    net = layers.tables(layers.int16_arithmetic(layers.int8_arithmetic(Maps())))
    net.add("MEAN", [net.operand((5, 6), "int8"), [0, 1]], net.result((), "int8"))
    check(layers.sums(net), ["scalar arithmetic", "scalar table", "scalar reduction"], target, cflags=["-O1"])


@pytest.mark.parametrize(
    ("target", "family"), [("cortex-m0", "scalar"), ("rv32imc", "scalar"), ("cortex-m55", "Helium")]
)
def test_every_int16_value_is_rounded_as_in_the_reference(check, target, family):
    """Each way to multiply is here, with left and right shifts. Powers of two make exact halves common."""
    net, every = Maps(), np.arange(-32768, 32768, dtype=np.int16)
    x, y = net.given(every, scale=2**-12), net.given(net.random.permutation(every), scale=0.93e-4)
    for kind, scale in [("ADD", 2.9e-4), ("SUB", 2**-10), ("MUL", 1e-4), ("SQUARED_DIFFERENCE", 1e-3)]:
        net.add(kind, [x, y], net.like(x, scale=scale))
    for alpha, scale in [(0.1, 1.7e-4), (0.25, 2**-11), (3.0, 2.1e-5)]:
        net.add("LEAKY_RELU", [x], net.like(x, scale=scale), alpha=alpha)
    check(net, [f"{family} arithmetic"], target, optimize="speed")


@pytest.mark.parametrize(
    ("target", "kernel", "options"),
    [
        ("cortex-m0", "scalar elementary", {}),
        ("cortex-m4", "scalar elementary", {}),
        ("cortex-m4", "plain C", {}),
        ("cortex-m55", "Helium elementary", {}),
        ("cortex-m55", "Helium elementary", {"cflags": ["-mcpu=cortex-m55+nomve.fp"]}),
    ],
)
def test_infinities_and_nan(check, target, kernel, options):
    """Arithmetic turns an infinity into the largest float, and a RELU of its own keeps it."""
    net = Maps()
    special = np.float32(
        [0, 1, -1, 1.0000001, -1.0000001, 6.0000005, 3e38, -3e38, np.inf, -np.inf, np.nan, -np.nan, 0.5]
    )
    column, row = net.given(special[:, None]), net.given(special)
    for kind, activation in [
        ("ADD", "NONE"),
        ("MUL", "NONE"),
        ("SUB", "RELU"),
        ("ADD", "RELU6"),
        ("MUL", "RELU_N1_TO_1"),
    ]:
        net.add(kind, [column, row], net.tensor((len(special),) * 2), fused_activation_function=activation)
    for kind in ("RELU", "RELU6"):
        net.add(kind, [row], net.like(row))
    check(net, [kernel], target, **options)


def test_a_tanh_that_is_quantised_later_takes_no_shortcut(check):
    net = Maps()
    y = net.add("TANH", [x := net.given(np.linspace(-4, 4, 41, dtype=np.float32))], net.like(x))
    net.add("QUANTIZE", [y], net.tensor(x.shape, "int8", 2**-7))
    check(net, ["plain C"], "cortex-m4")


def test_scalar_elementary_functions(check):
    net = layers.integer_extremes(layers.float_arithmetic(Maps()), ["int8", "int16"])
    for kind, length in zip(
        itertools.cycle(["MAXIMUM", "MINIMUM", "SQUARED_DIFFERENCE", "PRELU", "ADD"]), range(2, 12)
    ):
        net.add(kind, [net.operand((3, length), "float32"), net.operand((length,), "float32")], net.tensor((3, length)))
    net.unary("LEAKY_RELU", net.draw((7,), "float32"), (), "float32", alpha=0.2)
    check(net, ["scalar elementary"], "cortex-m4", cflags=["-O1"])


@pytest.mark.parametrize(("target", "kernel"), [("cortex-m0", "plain C"), ("cortex-m55", "Helium int16 softmax")])
def test_int16_softmax(check, target, kernel):
    net = Maps()
    for length, scale in zip((1, 3, 4, 7, 8, 9, 17, 300), itertools.cycle([2e-5, 1.7e-4, 1.1e-3, 0.3])):
        values = net.extremes((4, length), "int16")
        values[1] = -32768
        net.unary("SOFTMAX", values, (scale, 0), "int16", 2**-15, beta=1.0)
    check(net, [kernel], target)


def test_softmax_without_a_long_multiplication(check):
    """Among so many shares, some lie too near to a half step for the short product to decide."""
    net = layers.softmaxes(Maps())
    net.unary("SOFTMAX", net.random.integers(-128, 128, (4000, 5), np.int8), (0.004, 0), "int8", 2**-8, -128, beta=1.0)
    check(net, ["plain C"], "cortex-m0")


def test_float_softmax_in_pairs(check):
    net = Maps()
    for length in (1, 2, 3, 4, 9):
        values = net.draw((5, length), "float32")
        values[1, 0], values[2, -1], values[3, length // 2] = -1e9, 60, -np.inf if length > 1 else 0
        net.unary("SOFTMAX", values, (), "float32", beta=0.9)
    check(net, ["plain C"], "cortex-m4")


@pytest.mark.parametrize("options", [{}, RESTRICTED | {"optimize": "ram"}])
def test_dsp_broadcasts(check, options):
    check(layers.int8_arithmetic(Maps(), ["ADD", "SUB", "MUL"]), ["DSP add", "DSP multiply"], "cortex-m4", **options)


@pytest.mark.parametrize("options", [{}, RESTRICTED | {"optimize": "ram"}])
def test_helium_maps(check, options):
    net = layers.sigmoids(layers.tables(layers.int16_arithmetic(layers.int8_arithmetic(Maps()))))
    check(net, ["Helium arithmetic", "Helium table", "Helium sigmoid"], "cortex-m55", **options)


@pytest.mark.parametrize("options", [{}, RESTRICTED | {"optimize": "ram"}])
def test_helium_sums_softmax_and_copies(check, options):
    check(
        layers.copies(layers.softmaxes(layers.sums(Maps()))), ["Helium sum", "Helium softmax"], "cortex-m55", **options
    )


def test_helium_finds_the_largest_and_the_smallest(check):
    check(layers.largest_and_smallest(Maps()), ["Helium sum"], "cortex-m55", against="litert")


@pytest.mark.parametrize("options", [RESTRICTED | {"optimize": "ram"}, {"cflags": ["-mcpu=cortex-m55+nomve.fp"]}])
def test_helium_floats(check, options):
    net = layers.float_vectors(layers.float_sigmoids(layers.float_arithmetic(layers.conversions(Maps()))))
    names = ["conversion", "elementary", "float sigmoid", "float softmax", "float pool"]
    check(net, [f"Helium {name}" for name in names], "cortex-m55", **options)


@pytest.mark.parametrize(
    "options", [{"cc": "clang"}, RESTRICTED | {"optimize": "ram"}, {"cflags": ["-mcpu=cortex-m55+nomve.fp"]}]
)
def test_helium_elementary_functions_and_float_reductions(check, options):
    net = layers.float_reductions(layers.integer_extremes(layers.elementary_floats(Maps()), ["int8", "int16"]))
    check(net, ["Helium elementary", "Helium hard swish", "Helium float reduction"], "cortex-m55", **options)


def test_the_place_of_the_largest_float_is_not_taken_for_its_value():
    net = Maps()
    net.add("ARG_MAX", [net.operand((5, 21), "float32"), [1]], net.tensor((5,), "int32"))
    assert_matches_reference(net, inputs=net.values, target="cortex-m55")


@pytest.mark.parametrize(("kernel", "target"), [("Helium linear add", "cortex-m55"), ("scalar add", "cortex-m3")])
def test_subtraction_as_a_sum(check, kernel, target):
    net = Maps()
    for scales in [(0.0314159, 0.0123457, 0.0432971), (0.0123457, 0.0314159, 0.0432971)]:
        net.binary("SUB", "int8", [(2, 259), (259,)], scales, (-128, 127, 5))
    check(net, [kernel], target)


def test_uint8_on_helium(check):
    net = Maps()
    for kind, scale in [("ADD", 0.0432971), ("SUB", 0.0432971), ("MUL", 0.11)]:
        net.binary(kind, "uint8", layers.BROADCASTS[1], (0.0314159, 0.0123457, scale), (255, 0, 130))
    net.add("SUM", [net.operand((3, 19), "uint8"), [1]], net.result((3,), "uint8", 80))
    layers.integer_extremes(net, ["uint8"])
    check(net, ["Helium arithmetic", "Helium sum", "Helium elementary"], "cortex-m55", against="litert")


@pytest.mark.parametrize("target", ["cortex-m0", "cortex-m4", "cortex-m55"])
def test_no_broadcast_falls_to_plain_c(target):
    net = Maps()
    for kind in ("ADD", "SUB", "MUL", "SQUARED_DIFFERENCE"):
        for shape in [(), (16,), (12, 1)]:
            net.binary(kind, "int8", [(12, 16), shape], (0.0314159, 0.0123457, 0.1))
    assert "plain C" not in kernels_of(mcuplan.plan(load(net), target=target))


@pytest.mark.parametrize(("target", "family"), [("cortex-m4", "scalar"), ("cortex-m55", "Helium")])
def test_float_sigmoids_keep_their_relative_precision(target, family):
    """The usual tolerance has an absolute part, which would hide a loss of precision near 0."""
    sizes = np.concatenate([np.geomspace(1e-30, 80, 2000), np.linspace(0, 20, 3000), [1e30, np.inf, np.nan]])
    x = np.append(sizes, -sizes).astype(np.float32)
    net = Maps()
    for kind in ("LOGISTIC", "TANH"):
        net.unary(kind, x, (), "float32")
    model = load(net)
    assert kernels_of(mcuplan.plan(model, target=target)) == {f"{family} float sigmoid"}
    logistic, tanh = mcuplan.run(model, [x[None], x[None]], target=target).outputs
    with np.errstate(over="ignore"):
        np.testing.assert_allclose(logistic[0], 1 / (1 + np.exp(-x.astype(float))), rtol=4e-7)
    np.testing.assert_allclose(tanh[0], np.tanh(x.astype(float)), rtol=4e-7)
