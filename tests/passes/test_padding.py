import numpy as np
import pytest

from tests.ops.weighted_models import Net
from tests.support import assert_matches_reference

AROUND = [[0, 0], [1, 2], [3, 1], [0, 0]]


def pad(net, input, widths, value=None):
    output = net.like(input, shape=np.add(input.shape, np.sum(widths, axis=1)))
    if value is None:
        return net.add("PAD", [input, widths], output)
    fill = net.constant([value], input.type, scale=input.scale, zero_point=input.zero_point)
    return net.add("PADV2", [input, widths, fill], output)


def pads_in(plan):
    return sum(operator.kind.startswith("PAD") for operator in plan.graph.operators)


@pytest.mark.parametrize(("variant", "against"), [("int8", "tflm"), ("float32", "tflm"), ("hybrid", "litert")])
def test_neutral_padding_is_absorbed(variant, against):
    net = Net(variant)
    image = net.activations((2, 6, 5, 3))
    shared = pad(net, image, AROUND)
    net.convolve(shared, (3, 3), 4, strides=(2, 2), padding="VALID")
    net.convolve(shared, (2, 3), 6, kind="DEPTHWISE_CONV_2D", strides=(1, 2), dilations=(2, 1))
    net.convolve(shared, (1, 1), 5)  # Some windows lie wholly in the padding.
    net.convolve(pad(net, image, AROUND, image.zero_point), (3, 3), 2)
    net.pool("MAX_POOL_2D", pad(net, image, AROUND, -128 if variant == "int8" else -np.inf), (2, 3), activation="RELU6")
    causal = pad(net, net.activations((1, 9, 4)), [[0, 0], [4, 0], [0, 0]])
    series = net.add("EXPAND_DIMS", [causal, 1], net.like(causal, shape=(1, 1, 13, 4)))
    net.convolve(series, (1, 3), 3, dilations=(1, 2), padding="VALID")
    # Each family of kernels has code of its own for windows that lie wholly in the padding.
    targets = ["portable", "cortex-m3", "cortex-m4", "cortex-m55"] if variant == "int8" else "portable"
    assert pads_in(assert_matches_reference(net, against=against, target=targets)) == 0


def test_padding_that_counts_is_kept():
    net = Net("int8")
    image = net.activations((1, 4, 4, 2))
    net.pool("AVERAGE_POOL_2D", pad(net, image, AROUND), (3, 3))
    net.pool("MAX_POOL_2D", pad(net, image, AROUND), (3, 3))
    net.convolve(pad(net, image, AROUND, image.zero_point + 1), (3, 3), 2)
    net.convolve(pad(net, image, [[0, 0], [1, 1], [1, 1], [1, 0]]), (3, 3), 2)
    padded = pad(net, image, AROUND)
    net.convolve(net.add("RESHAPE", [padded, [1, 8, 7, 2]], net.like(padded, shape=(1, 8, 7, 2))), (3, 3), 2)
    assert pads_in(assert_matches_reference(net)) == 5
