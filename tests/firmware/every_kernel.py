"""Two small models with a layer for every kernel and every type, so that two builds try them all."""

from mcuplan.chips.chip import Chip
from mcuplan.kernels.kernel import kernel_types
from mcuplan.targets import TARGETS
from tests.kernels.map_layers import one_of_each
from tests.ops.test_convolution import add_transposed
from tests.ops.test_dense import add_product
from tests.ops.test_recurrent import add_lstm, add_svdf
from tests.ops.weighted_models import Net


def kernel_names():
    return sorted({kind.name for target in TARGETS.values() for kind, _ in kernel_types(Chip(target))})


class MixedNet(Net):
    def switch_to(self, variant):
        self.variant, self.type = variant, "float32" if variant == "hybrid" else variant
        self.bias_type = {"float32": "float32", "int16": "int64"}.get(self.type, "int32")

    def dense(self, input, units):
        weights = self.weights((units, input.shape[1]), input.shape[1])
        operands = [input, weights, self.bias(units, input, weights)]
        return self.add("FULLY_CONNECTED", operands, self.result((input.shape[0], units)), **self.accumulator())

    def depthwise(self, input, taps, **options):
        return self.convolve(input, taps, input.shape[3], kind="DEPTHWISE_CONV_2D", **options)

    def softmax(self, input):
        scale, zero_point = {"int8": (1 / 256, -128), "int16": (1 / 32768, 0)}.get(self.type, (None, 0))
        return self.add("SOFTMAX", [input], self.like(input, scale=scale, zero_point=zero_point), beta=1.0)


def tflm_kernels():
    net = MixedNet("int8")
    for type in ("int8", "int16", "float32"):
        net.switch_to(type)
        x = net.convolve(net.activations((1, 6, 6, 3)), (3, 3), 16, activation="RELU")
        y = net.convolve(net.depthwise(x, (3, 3)), (1, 1), 16)
        total = net.add("ADD", [x, y], net.result(x.shape))
        net.add("MUL", [x, y], net.result(x.shape))
        net.pool("MAX_POOL_2D", total, (2, 2), (2, 2))
        net.pool("AVERAGE_POOL_2D", total, (3, 3), (3, 3))
        net.dense(net.activations((1, 32)), 10)
        net.softmax(net.activations((2, 9)))

    net.pool("AVERAGE_POOL_2D", net.activations((1, 4, 4, 16)), (4, 4), padding="VALID")
    net.add("ARG_MAX", [net.activations((9, 7)), 1], net.tensor((9,), "int32"), output_type="int32")

    # Rounding to a step shows even the last bit of a float.
    x = net.add("MUL", [net.activations((64,)), 0.3], net.result((64,)))
    net.add("QUANTIZE", [net.add("ADD", [x, 0.1], net.like(x))], net.tensor((64,), "int8", 0.01))

    # Weights that are an input cannot be packed, and the sums of a deep 16x8 layer need 64 bits.
    net.add("FULLY_CONNECTED", [net.activations((1, 16)), net.activations((8, 16)), None], net.result((1, 8)))
    net.switch_to("int16")
    net.dense(net.activations((1, 1200)), 2)
    net.add("BATCH_MATMUL", [net.activations((1, 12, 17)), net.activations((1, 17, 8))], net.result((1, 12, 8)))
    net.convolve(net.activations((1, 3, 8, 4)), (3, 3), 1)

    # Odd sizes put words at unaligned addresses, in the kernels and in the calls of memcpy.
    net.switch_to("int8")
    odd = net.activations((1, 5, 5, 6))
    net.convolve(net.depthwise(odd, (3, 3), strides=(2, 2)), (1, 1), 5)
    net.convolve(odd, (3, 3), 7, padding="VALID")
    net.dense(net.activations((3, 10)), 5)
    net.add(
        "CONCATENATION",
        [odd, net.input((1, 5, 5, 7), "int8", odd.scale, odd.zero_point)],
        net.like(odd, shape=(1, 5, 5, 13)),
        axis=3,
    )
    net.add("MEAN", [odd, [1, 2]], net.like(odd, shape=(1, 6)))

    # A multiplier above 1 takes the kernels' other way to requantise.
    loud = net.input((1, 4, 4, 4), "int8", 1.0)
    weights = net.constant(net.random.integers(-1, 2, (4, 1, 1, 4)), "int8", [1.0] * 4)
    bias = net.constant([0] * 4, "int32", [1.0] * 4)
    net.add("CONV_2D", [loud, weights, bias], net.like(loud, scale=0.8), stride_h=1, stride_w=1)

    # Shapes and scales that have kernels of their own.
    deep = net.activations((1, 4, 4, 16))
    net.pool("AVERAGE_POOL_2D", deep, (4, 4))
    net.depthwise(net.activations((1, 9, 1, 16)), (5, 1))
    net.convolve(net.activations((1, 3, 3, 8)), (1, 3), 4, groups=2)
    net.depthwise(net.activations((1, 30, 1, 3)), (5, 1))
    net.add("BATCH_MATMUL", [net.activations((2, 12, 17)), net.activations((2, 17, 6))], net.result((2, 12, 6)))
    add_transposed(net, (3, 3), (6, 5), (2, 3), (2, 2), "SAME")
    add_product(net, (2,), (2,), False, False, lambda shape, depth: net.activations(shape))
    net.add("ADD", [net.activations((50,)), net.activations((50,))], net.tensor((50,), "int8", 0.0001))

    nibbles = net.constant(net.random.integers(-8, 8, (48, 64)), "int8", 0.03)
    net.add("FULLY_CONNECTED", [net.activations((1, 64)), nibbles, None], net.result((1, 48)))

    # Enough layers read these weights to make them share one copy.
    shared = net.weights((32, 66), 66)
    for _ in range(9):
        net.add("FULLY_CONNECTED", [net.activations((1, 66)), shared, None], net.result((1, 32)))

    add_lstm(net, (1, 2, 8), 8, 2**-11)
    add_svdf(net, 1, 12, 8, 1, 4, "int16")
    one_of_each(net)
    wide = net.input((3, 19), "int16", 1.7e-4)
    net.add(
        "SOFTMAX", [net.add("LEAKY_RELU", [wide], net.like(wide), alpha=0.1)], net.like(wide, scale=2**-15), beta=1.0
    )
    return net


def litert_kernels():
    """The types that TFLM does not run."""
    net = MixedNet("uint8")
    x = net.convolve(net.activations((1, 6, 6, 3)), (3, 3), 8, per_channel=False)
    net.depthwise(x, (3, 3), per_channel=False)
    net.dense(net.activations((1, 32)), 10)
    net.switch_to("hybrid")
    net.convolve(net.activations((1, 4, 4, 8)), (3, 3), 8)
    net.dense(net.activations((1, 32)), 10)
    return net
