"""ONNX's quantisers use the weight -128, which TFLite's avoid. The DSP kernels must be as quick with it, and exact."""

import numpy as np
import pytest

import mcuplan
from tests.onnx.models import parsed, saved


@pytest.mark.parametrize("zero_point", [-128, 9])
def test_the_weight_minus_128(tmp_path, zero_point):
    text = """net (int8[1, 32, 5, 6] x) => (int8[] y) { y = QLinearConv (x, sx, zx, w, sw, zw, sy, zy, bias) }"""
    random = np.random.default_rng(0)
    weights = random.integers(-127, 128, (7, 32, 3, 3), np.int8)
    weights[np.arange(7), np.arange(7)] = [[0, 0, 0], [0, -128, 0], [0, 0, 0]]
    constants = {"sx": np.float32(0.5), "zx": np.int8(3), "sw": np.float32(2**-10), "zw": np.int8(0)}
    constants |= {"sy": np.float32(0.5), "zy": np.int8(zero_point), "bias": random.integers(-999, 999, 7, np.int32)}
    usual = mcuplan.plan(saved(tmp_path, parsed(text, w=weights.clip(-127), **constants)), target="cortex-m4")
    # With these scales, one sum in 1,024 lies exactly between two steps, where its sign decides the rounding.
    verification = mcuplan.verify(
        saved(tmp_path, parsed(text, w=weights, **constants)), target="cortex-m4", samples=300
    )
    assert verification, verification.targets[0].failures

    def cycles(plan):
        return max(layer.cost.cycles(layer.rows) for layer in plan.layers)

    assert cycles(verification.targets[0].plan) < 1.02 * cycles(usual)
