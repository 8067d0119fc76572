"""QDQ files become integer operators, whose results are within a step of onnxruntime's."""

import numpy as np
import pytest

import mcuplan
from tests.onnx.models import assert_like_onnxruntime, kinds, parsed, saved

RANDOM = np.random.default_rng(0)
CONSTANTS = {
    "sx": np.float32(0.03),
    "zx": np.int8(-7),
    "ux": np.uint8(121),
    "sy": np.float32(0.05),
    "zy": np.int8(10),
    "uy": np.uint8(100),
    "sw": np.float32(0.004),
    "scales": np.float32([0.004, 0.002, 0.003, 0.001]),
    "signed": RANDOM.integers(-127, 128, (4, 4, 2, 2), np.int8),
    "unsigned": RANDOM.integers(0, 256, (4, 4, 2, 2), np.uint8),
    "uw": np.uint8(90),
    "points": np.uint8([90, 128, 3, 200]),
    "matrix": RANDOM.integers(-128, 128, (6, 4), np.int8),
    "trained": (4, 4, 1, 1),
    "bias": (4,),
    "gain": np.float32([1.5, -0.7, 0, 0.2]),
    "spread": np.float32([1, 2, 0.5, 3]),
    "low": np.float32(-0.7),
    "high": np.float32(1.2),
}
PER_CHANNEL = "w = DequantizeLinear <axis = 0> (signed, scales)"
PADDED = "kernel_shape = [3, 3], pads = [1, 2, 1, 1]"


def between(nodes, signed=True):
    """The nodes lead from the dequantised `a` to `b`, which is then quantised."""
    zx, zy = ("zx", "zy") if signed else ("ux", "uy")
    text = f"""net ({"int8" if signed else "uint8"}[1, 4, 6, 6] x) => ({"int8" if signed else "uint8"}[] y) {{
        a = DequantizeLinear (x, sx, {zx})
        {nodes}
        y = QuantizeLinear (b, sy, {zy})
    }}"""
    return parsed(text, 21, **CONSTANTS)


@pytest.mark.parametrize(
    ("nodes", "signed"),
    [
        (f"{PER_CHANNEL}  c = Conv <pads = [2, 0, 0, 1]> (a, w, bias)  b = Clip (c, low, high)", True),
        (
            f"{PER_CHANNEL}  c = Conv (a, w)  d = Relu (c)  b = MaxPool <{PADDED}> (d)",
            False,
        ),
        (f"{PER_CHANNEL}  c = Conv (a, w)  d = BatchNormalization (c, gain, bias, bias, spread)  b = Relu (d)", True),
        ("w = DequantizeLinear (unsigned, sw, uw)  b = Conv (a, w, bias)", False),
        ("w = DequantizeLinear <axis = 1> (signed, scales)  b = ConvTranspose <strides = [2, 2]> (a, w, bias)", True),
        ("q = QuantizeLinear (trained, sw, zx)  w = DequantizeLinear (q, sw, zx)  b = Conv (a, w)", True),
        ("w = DequantizeLinear <axis = 1> (matrix, scales)  c = MatMul (a, w)  b = Add (c, bias)", True),
        ("t = Transpose <perm = [0, 1, 3, 2]> (a)  b = MatMul (a, t)", False),
        (f"b = AveragePool <{PADDED}> (a)", True),
        (f"b = AveragePool <{PADDED}, count_include_pad = 1> (a)", False),
        ("b = AveragePool <kernel_shape = [6, 6]> (a)", True),
        ("b = Softmax <axis = 1> (a)", False),
        ("r = Relu (a)  b = Concat <axis = 1> (a, r)", False),
        ("s = Sigmoid (a)  b = Mul (a, s)", True),
    ],
)
def test_no_float_is_left(tmp_path, nodes, signed):
    plan = assert_like_onnxruntime(saved(tmp_path, between(nodes, signed)), tolerance=1)
    assert "float32" not in {tensor.type for tensor in plan.graph.writers()}
    (x,), (y,) = plan.graph.inputs, plan.graph.outputs
    assert (x.scale, x.zero_point, y.scale, y.zero_point) == pytest.approx(
        (0.03, -7 if signed else 121, 0.05, 10 if signed else 100)
    )


def test_a_layer_whose_result_stays_float_still_multiplies_integers(tmp_path):
    """PyTorch's and TensorRT's quantisers put no QuantizeLinear before a residual sum or after the last layer."""
    text = f"""net (float[1, 4, 6, 6] x) => (float[] y) {{
        q = QuantizeLinear (x, sx, zx)  a = DequantizeLinear (q, sx, zx)  {PER_CHANNEL}  y = Conv (a, w, bias) }}"""
    plan = assert_like_onnxruntime(saved(tmp_path, parsed(text, **CONSTANTS)), tolerance=5e-4)
    assert [each.variant for each in plan.graph.walk() if each.kind == "CONV_2D"] == ["int16"]


def test_weights_alone_are_dequantised_at_compile_time(tmp_path):
    text = f"net (float[1, 4, 3, 3] x) => (float[] y) {{ {PER_CHANNEL}  y = Conv (x, w) }}"
    assert not kinds(assert_like_onnxruntime(saved(tmp_path, parsed(text, **CONSTANTS))))["DEQUANTIZE"]


def test_weights_without_an_integer_form_are_refused(tmp_path):
    model = between("w = DequantizeLinear <axis = 0> (unsigned, scales, points)  b = Conv (a, w)")
    with pytest.raises(mcuplan.UnsupportedModelError, match=r"Conv \(node 2\): .*symmetric"):
        mcuplan.plan(saved(tmp_path, model))


def test_onnxruntimes_own_operators(tmp_path):
    text = """net (uint8[1, 6] x) => (uint8[] leaked, uint8[] joined, uint8[] product) {
        leaked = com.microsoft.QLinearLeakyRelu <alpha = 0.2> (x, sx, ux, sy, uy)
        joined = com.microsoft.QLinearConcat <axis = 1> (sy, uy, x, sx, ux, x, sy, uy)
        product = com.microsoft.QGemm (x, sx, ux, matrix, sw, zero, , sy, uy)
    }"""
    plan = assert_like_onnxruntime(saved(tmp_path, parsed(text, **CONSTANTS, zero=np.int8(0))), tolerance=1)
    assert "float32" not in {tensor.type for tensor in plan.graph.writers()}
