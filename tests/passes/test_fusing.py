import numpy as np
import pytest

from mcuplan.formats.tflite.writer import write_tflite
from mcuplan.options import Options
from mcuplan.passes import prepare
from mcuplan.verification.child import run_reference
from tests.ops.cases import Cases
from tests.support import assert_matches_reference, load


class Spelt(Cases):
    def op(self, kind, *inputs, **options):
        shape = np.broadcast_shapes(*(np.shape(each) for each in inputs))
        return self.add(kind, inputs, self.tensor(shape), **options)

    def mean(self, x):
        return self.add("MEAN", [x, [-1]], self.tensor((*x.shape[:-1], 1)), keep_dims=True)

    def check_also_as_written(self, against):
        """Holds the C against the original file, and the written file of the fused graph against that file too."""
        graph = self.check(against, checked=True).graph
        files = self.build(), write_tflite([graph]).content
        original, written = (
            run_reference(against, each, [self.values], len(graph.outputs), 1 << 20, 60) for each in files
        )
        for expected, found in zip(original[0], written[0], strict=True):
            np.testing.assert_allclose(found, expected, rtol=1e-5, atol=1e-5)
        return [operator.kind for operator in graph.operators]


def test_activations_are_recognised_however_they_are_spelt():
    net = Spelt()
    op, x = net.op, net.operand((3, 50), "float32")
    inner = op("MUL", op("ADD", x, op("MUL", op("POW", x, 3.0), 0.044715)), 0.7978845608)
    op("MUL", op("MUL", x, 0.5), op("ADD", op("TANH", inner), 1.0))
    inner = op("MUL", op("MUL", x, 0.7978845608), op("ADD", op("MUL", op("SQUARE", x), 0.044715), 1.0))
    op("MUL", x, op("LOGISTIC", op("ADD", inner, inner)))
    op("MUL", op("LOGISTIC", x), x)
    op("DIV", x, op("ADD", op("EXP", op("NEG", x)), 1.0))
    op("MUL", op("MUL", x, op("ADD", x, 3.0, fused_activation_function="RELU6")), 1 / 6)
    op("MUL", op("LOGISTIC", op("MUL", x, 1.001)), x)
    op("MINIMUM", op("MUL", x, op("LOGISTIC", x)), 5000.0)
    fused = ["GELU", "GELU", "SILU", "SILU", "HARD_SWISH", "MUL", "LOGISTIC", "MUL", "SILU", "MINIMUM"]
    assert net.check_also_as_written(against="litert") == fused


def test_silu_and_the_approximate_gelu_run_on_the_tuned_kernels():
    net = Spelt()
    x = net.given(np.float32([*np.linspace(-12, 12, 97), -100, 100, -1e-20, 1e-20]))
    net.op("MUL", x, net.op("LOGISTIC", x))
    net.op("GELU", x, approximate=True)
    for target in "cortex-m4", "cortex-m55":
        plan = assert_matches_reference(net, against="litert", inputs=net.values, target=target, tolerance=1e-6)
        assert [layer.kernel_name.endswith("float sigmoid") for layer in plan.layers] == [True, True]


def test_layer_normalisations_are_recognised_however_they_are_spelt():
    net = Spelt()
    op, x = net.op, net.operand((2, 3, 10), "float32")
    gamma, beta = (net.constant(net.draw((10,), "float32")) for _ in range(2))

    centred = op("SUB", x, net.mean(x))
    spread = op("SQRT", op("ADD", net.mean(op("POW", centred, 2.0)), 1e-5))
    op("ADD", op("MUL", op("DIV", centred, spread), gamma), beta, fused_activation_function="RELU")

    mean = net.mean(x)
    gain = op("MUL", op("RSQRT", op("ADD", net.mean(op("SQUARED_DIFFERENCE", x, mean)), 0.5)), gamma)
    op("ADD", op("MUL", x, gain), op("SUB", beta, op("MUL", mean, gain)))

    op("MUL", x, op("RSQRT", op("ADD", net.mean(op("MUL", x, x)), 1e-6)))

    # Here epsilon is added to the deviation, and not to the variance.
    op("DIV", x, op("ADD", op("SQRT", net.mean(op("SQUARE", x))), 0.01))
    others = ["SQUARE", "MEAN", "SQRT", "ADD", "DIV"]
    assert net.check_also_as_written(against="litert") == ["LAYER_NORM", "RELU", "LAYER_NORM", "LAYER_NORM", *others]


@pytest.mark.parametrize("against", ["tflm", "litert"])
def test_functions_of_one_8_bit_tensor_become_one_table(against):
    net = Spelt()
    x = net.operand((256,), "int8")
    for kind in ("ELU", "SIN", "NEG"):
        real = net.op("MUL", net.op(kind, net.op("DEQUANTIZE", x)), 1.5)
        net.add("QUANTIZE", [real], net.result(x.shape, "int8"))
    gate = net.add("LOGISTIC", [x], net.tensor(x.shape, "int8", 1 / 256, -128))
    net.add("MUL", [x, gate], net.result(x.shape, "int8"))
    for span in 0.5, 1, 2:
        size = net.add("ABS", [x], net.like(x))
        divisor = net.add("ADD", [size, net.constant(127, "int8", 1 / 255, -128)], net.result(x.shape, "int8"))
        net.add("DIV", [x, divisor], net.result(x.shape, "int8", span))
    assert net.check_also_as_written(against=against) == ["TABLE"] * 7


def test_floats_that_are_rounded_to_steps_keep_their_operators():
    net = Spelt()
    x = net.operand((20,), "float32")
    net.add("QUANTIZE", [net.op("MUL", x, net.op("LOGISTIC", x))], net.result(x.shape, "int8"))
    assert [each.kind for each in prepare(load(net), Options()).operators] == ["LOGISTIC", "MUL", "QUANTIZE"]
