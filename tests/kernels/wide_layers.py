"""Models of the layers that are not plain int8 convolutions, at sizes around the kernels' tiles and loops."""

import numpy as np

from tests.ops.test_convolution import add_transposed
from tests.ops.test_dense import add_fully_connected, add_product
from tests.ops.test_recurrent import add_lstm, add_svdf
from tests.ops.weighted_models import Net

DEPTHWISE = "DEPTHWISE_CONV_2D"


def filters(variant):
    """Tiles have up to 5 pixels and 8 channels. Loops take 4 to 32 inputs a pass, and inputs come 2 or 4 to a word."""
    net = Net(variant)
    net.convolve(net.activations((1, 3, 7, 33)), (1, 1), 5, activation="RELU")
    net.convolve(net.activations((2, 2, 4, 3)), (1, 1), 2)
    net.convolve(net.activations((1, 5, 5, 1)), (3, 3), 9, strides=(2, 1), activation="RELU6")
    net.convolve(net.activations((1, 4, 6, 18)), (2, 2), 4, dilations=(2, 1))
    net.convolve(net.activations((1, 4, 9, 23)), (2, 3), 3, strides=(1, 2), padding="VALID", per_channel=False)
    net.convolve(net.activations((1, 3, 5, 32)), (3, 3), 7, activation="RELU")
    net.convolve(net.activations((2, 2, 4, 8)), (1, 1), 12, per_channel=False)
    net.convolve(net.activations((1, 5, 6, 8)), (3, 3), 8, kind=DEPTHWISE, activation="RELU")
    net.convolve(net.activations((2, 7, 4, 7)), (5, 2), 7, kind=DEPTHWISE, strides=(2, 2), dilations=(1, 2))
    net.convolve(net.activations((1, 3, 3, 3)), (2, 2), 3, kind=DEPTHWISE, padding="VALID")
    add_fully_connected(net, (1, 71), 71, 9, axis=0)
    add_fully_connected(net, (1, 1), 1, 1)
    return net


def recurrent(variant):
    """A block has up to 8 units of an LSTM, or 32 filters of an SVDF."""
    net = Net(variant)
    add_lstm(net, (1, 3, 67), 17, 2**-11, cell_clip=10.0, asymmetric_quantize_inputs=True)
    add_lstm(net, (2, 2, 5), 8, 2**-13)
    if variant in ("int8", "float32"):
        add_svdf(net, 1, 13, 37, 1, 18, "int16" if variant == "int8" else variant)
        add_svdf(net, 2, 8, 12, 3, 9, variant, state_zero_point=-20)
    return net


def rewritten(variant):
    net = Net(variant)
    add_transposed(net, (3, 4), (6, 8), (3, 4), (2, 2), "SAME")
    add_transposed(net, (3, 3), (6, 5), (2, 3), (2, 2), "SAME")
    add_transposed(net, (1, 7), (1, 21), (1, 5), (1, 3), "SAME")
    if variant != "float32":
        add_transposed(net, (2, 2), (6, 6), (2, 1), (3, 3), "VALID")  # Some outputs meet no tap.
    net.convolve(net.activations((1, 4, 5, 24)), (3, 3), 12, groups=3)
    add_fully_connected(net, (3, 7), 7, 11, constant=False, zero_point=-9 if variant == "int8" else 0)
    for adjoints in (False, False), (True, True):
        add_product(net, (2,), (2,), *adjoints, lambda shape, depth: net.activations(shape))
    return net


def attention(variant):
    """Packing takes 16 inputs a pass. A vector has 16, 8 or 4 of them, and a word 2 or 4."""
    net = Net(variant)
    for batches, rows, depth, columns, is_adjoint in [
        ((2, 2), 7, 16, 8, True),
        ((3, 1), 5, 37, 7, False),
        ((1, 2), 6, 53, 5, True),
        ((1, 1), 9, 6, 3, False),
    ]:
        left = net.activations((batches[0], rows, depth))
        right = net.activations((batches[1], *((columns, depth) if is_adjoint else (depth, columns))))
        output = net.tensor((max(batches), rows, columns), net.type, **net.quantization(16))
        net.add("BATCH_MATMUL", [left, right], output, adjoint_rhs=is_adjoint)
    output = net.tensor((2, 5, 4), net.type, **net.quantization(16))
    net.add("BATCH_MATMUL", [net.activations((2, 9, 5)), net.activations((2, 9, 4))], output, adjoint_lhs=True)
    add_fully_connected(net, (6, 21), 21, 10, constant=False, zero_point=-9 if variant == "int8" else 0)
    return net


def grouped(variant):
    """Groups of 1 channel are depthwise, those of 2 bytes are joined, and the others take turns."""
    net = Net(variant)
    net.convolve(net.activations((1, 4, 6, 6)), (3, 3), 12, groups=6)
    net.convolve(net.activations((1, 4, 7, 24)), (3, 3), 24, groups=12, strides=(1, 2))
    net.convolve(net.activations((2, 3, 5, 50)), (1, 1), 30, groups=10)
    net.convolve(net.activations((1, 9, 1, 63)), (3, 1), 18, groups=9, dilations=(2, 1))
    net.convolve(net.activations((1, 5, 7, 3)), (3, 3), 6, kind=DEPTHWISE)
    return net


def narrow_groups(variant):
    """A row of the filter has each remainder of four weights, and meets padding on both sides."""
    net = Net(variant)
    net.convolve(net.activations((1, 4, 9, 6)), (3, 3), 3, groups=3, activation="RELU")
    net.convolve(net.activations((2, 5, 8, 15)), (4, 3), 10, groups=5, strides=(1, 2))
    net.convolve(net.activations((1, 3, 7, 8)), (1, 2), 6, groups=2, dilations=(1, 3))
    net.convolve(net.activations((1, 3, 1, 21)), (2, 1), 7, groups=7)
    return net


def series(variant):
    """A block has 8, 12 or 16 steps, and the last may be shorter."""
    net = Net(variant)
    net.convolve(net.activations((1, 1, 37, 3)), (1, 7), 5, activation="RELU")
    net.convolve(net.activations((2, 49, 1, 1)), (4, 1), 6, strides=(2, 1))
    net.convolve(net.activations((1, 30, 1, 19)), (3, 1), 19, kind=DEPTHWISE, dilations=(3, 1), padding="VALID")
    net.convolve(net.activations((1, 43, 1, 16)), (3, 1), 16, kind=DEPTHWISE)  # Only the inner blocks are not copied.
    net.convolve(net.activations((1, 43, 1, 2)), (3, 1), 16)
    net.convolve(net.activations((1, 17, 1, 6)), (5, 1), 18, kind=DEPTHWISE)
    net.convolve(net.activations((1, 18, 1, 12)), (3, 1), 6, groups=3)
    return net


def multipliers(variant):
    """With a last vector of channels that overlaps the one before, and with too few channels for one."""
    net = Net(variant)
    net.convolve(net.activations((1, 3, 7, 11)), (3, 3), 33, kind=DEPTHWISE, activation="RELU")
    net.convolve(net.activations((1, 5, 1, 32)), (3, 1), 64, kind=DEPTHWISE)
    net.convolve(net.activations((2, 4, 9, 5)), (2, 3), 20, kind=DEPTHWISE, strides=(1, 2))
    return net


def pools(type):
    """Returns the model and its inputs, which are at their ends. The largest mean has 180 values."""
    net, inputs = Net(type), []
    ends = [-3e38, 3e38] if type == "float32" else [np.iinfo(type).min, np.iinfo(type).max]
    for kind in "MAX_POOL_2D", "AVERAGE_POOL_2D":
        for shape, taps, activation in [
            ((1, 5, 7, 19), (3, 3), "NONE"),
            ((1, 4, 6, 8), (2, 2), "RELU_N1_TO_1"),
            ((1, 13, 16, 9), (12, 15), "NONE"),
            ((1, 12, 15, 7), (12, 15), "RELU_N1_TO_1"),
        ]:
            net.pool(kind, net.activations(shape), taps, (1, 2), "SAME" if taps < (9, 9) else "VALID", activation)
            mixed = net.random.uniform(*(np.divide(ends, 1e38) if type == "float32" else ends), shape)
            inputs.append(np.array([np.full(shape, ends[0]), np.full(shape, ends[1]), mixed]).astype(type))
    return net, inputs


def worst_cases(type):
    """Returns the model and its inputs. Weights, inputs and zero points are at their ends, and factors far apart."""
    net, info, inputs = Net(type), np.iinfo(type), []
    ends = (0, 255) if type == "uint8" else (-128, 127)

    def layer(kind, shape, weight_shape, weights, factor, zero_point, weight_zero_point=0):
        axis = 3 if kind == DEPTHWISE else 0
        zero_point *= type != "int16"
        input = net.input(shape, type, 1.0, zero_point)
        ends_in_turn = net.random.choice([info.min, info.max], shape)
        inputs.append(np.array([np.full(shape, info.min), np.full(shape, info.max), ends_in_turn], type))
        by_channel = np.resize(weights, weight_shape[axis]).reshape([-1 if i == axis else 1 for i in range(4)])
        values = np.broadcast_to(by_channel, weight_shape)
        filter = net.constant(values, "uint8" if type == "uint8" else "int8", factor, weight_zero_point)
        bias = net.constant(np.resize([-1000, 0, 77], weight_shape[axis]), net.bias_type, factor)
        output = net.tensor((*shape[:3], weight_shape[axis]), type, 1.0, zero_point)
        net.add(
            kind, [input, filter, bias], output, stride_h=1, stride_w=1, **({"depth_multiplier": 1} if axis else {})
        )

    # 511 and 512 weights of -128 lie on either side of what an int32 holds of int16 inputs.
    for depth, factor, end in (511, 2**-17, 0), (512, 2**-16.5, 1), (8, 0.49, 1), (2, 0.5, 0), (3, 7.3, 1):
        zero_points = (int(info.min), int(info.max))[end], ends[1 - end] * (type == "uint8")
        layer("CONV_2D", (1, 1, 4, depth), (20, 1, 1, depth), [*ends, *ends[::-1]], factor, *zero_points)
        if depth < 8 or end:
            layer(DEPTHWISE, (1, 3, 3, 4), (1, 3, 3, 4), ends, factor / 4, *zero_points)
    return net, inputs


def worst_products(type):
    """BATCH_MATMUL of inputs at their ends. In int16, one product fits an int32 and two do not."""
    net, info, inputs = Net(type), np.iinfo(type), []
    for depth, zero_points in (1, (info.min, info.max)), (2, (info.max, info.min)), (67, (info.max, info.max)):
        operands = []
        for shape, zero_point in zip([(2, depth), (depth, 5)], zero_points, strict=True):
            operands.append(net.input(shape, type, 1.0, zero_point * (type == "int8")))
            ends = [np.full(shape, info.min), np.full(shape, info.max), net.random.choice([info.min, info.max], shape)]
            inputs.append(np.array(ends, type))
        net.add("BATCH_MATMUL", operands, net.tensor((2, 5), type, 4.1 * depth * info.max))
    return net, inputs


def worst_hybrid():
    """With weights of 127, the sums of 516 inputs still fit the 24 bits that paired weights leave them."""
    net, inputs = Net("hybrid"), []
    for depth, weights in (516, [127, -127, -127, 127]), (520, [127, -127, -127, 127]), (8, [-1, -128]):
        for scales in 0.001, np.linspace(0.001, 0.002, 20):  # Scales by channel give the input a zero point.
            input = net.input((1, 1, 3, depth), "float32")
            ends = [np.full(input.shape, -1), np.ones(input.shape), net.random.choice([-1, 1], input.shape)]
            inputs.append(np.float32(ends))
            filter = net.constant(np.resize(weights, (depth, 1, 1, 20)).T, "int8", scales)
            operands = [input, filter, net.constant(np.ones(20), "float32")]
            net.add("CONV_2D", operands, net.tensor((1, 1, 3, 20)), stride_h=1, stride_w=1)
    return net, inputs
