"""Small models that the tests of verification share."""

import numpy as np

from tests.builder import Builder


def convolution(net, x, seed, channels=4, name=None, nudge=0):
    values = np.random.default_rng(seed).integers(-60, 61, (channels, 3, 3, x.shape[3]))
    values[1, 1, 1, 0] += nudge
    weights = net.constant(values, "int8", [0.002] * channels)
    bias = net.constant(np.arange(channels), "int32", [0.002 * x.scale] * channels)
    y = net.like(x, shape=(*x.shape[:3], channels), name=name)
    return net.add("CONV_2D", [x, weights, bias], y, stride_w=1, stride_h=1, padding="SAME")


def classifier(format="tflite", nudge=0):
    """Operators 0 and 1 are convolutions, 2 adds their results and 3 is fully connected."""
    net = Builder(format)
    x = net.input((1, 12, 6, 2), "int8", 0.05, -3, name="image")
    first = convolution(net, x, 1, name="first")
    second = convolution(net, first, 2, name="second", nudge=nudge)
    both = net.add("ADD", [first, second], net.like(first, scale=0.07))
    weights = net.constant(np.random.default_rng(3).integers(-5, 6, (40, 288)), "int8", 0.1)
    scores = net.add("FULLY_CONNECTED", [both, weights, None], net.tensor((1, 40), "int8", 0.2, name="scores"))
    net.signature("serve", {"picture": x}, {"classes": scores})
    return net


def doubler(type="int8", scale=0.5):
    net = Builder()
    x = net.input((1, 4), type, scale, name="x")
    net.add("ADD", [x, x], net.like(x, name="y"))
    return net


def lstm(net, x, units=2):
    random = np.random.default_rng(0)
    weights = [np.float32(random.normal(size=(units, depth))) for depth in [x.shape[2]] * 4 + [units] * 4]
    biases, state = [np.zeros(units, np.float32)] * 4, [net.variable((1, units)) for _ in range(2)]
    operands = [x, *weights, None, None, None, *biases, None, None, *state, None, None, None, None]
    y = net.tensor((*x.shape[:2], units))
    return net.add("UNIDIRECTIONAL_SEQUENCE_LSTM", operands, y, fused_activation_function="TANH")


def custom():
    """Operator 1 is to be bound to a function of operators.c."""
    net = Builder()
    x = net.input((8,), "int8", 1.0)
    doubled = net.add("ADD", [x, x], net.like(x, name="doubled"))
    net.add("Mine", [doubled, x], net.like(x))
    return net
