import numpy as np
import pytest

import mcuplan
from tests.passes.test_transposes import TO_FIRST, TO_LAST, ChannelsFirst
from tests.support import load


class Normalised(ChannelsFirst):
    def step(self, kind, x, *others, **options):
        return self.add(kind, [x, *others], self.like(x), **options)

    def values(self, *shape):
        return (self.random.uniform(0.5, 2, shape) * self.random.choice([-1, 1], shape)).astype(np.float32)

    def batch_norm(self, x, axis):
        shape = x.shape[axis], *[1] * (len(x.shape) - 1 - axis)
        if self.pick(True, False):
            return self.step("ADD", self.step("MUL", x, self.values(*shape)), self.values(*shape))
        return self.step("DIV", self.add("SUB", [self.values(*shape), x], self.like(x)), self.values(*shape))


def kinds_in(plan):
    return [operator.kind for operator in plan.graph.operators if operator.kind != "RESHAPE"]


def test_a_batch_normalisation_and_its_activation_go_into_the_layer_before():
    net = Normalised("float32")
    image = net.activations((1, 5, 4, 4))
    operands = [[1, 10, 8, 3], net.weights((3, 3, 3, 4), 8), image]
    layers = [
        net.convolve(image, (3, 3), 6, groups=2),
        net.convolve(image, (3, 3), 8, kind="DEPTHWISE_CONV_2D"),
        net.add("TRANSPOSE_CONV", operands, net.result((1, 10, 8, 3)), stride_h=2, stride_w=2),
    ]
    for y, activation in zip(layers, ["RELU", "RELU6", "RELU_N1_TO_1"], strict=True):
        net.transpose(net.step(activation, net.batch_norm(net.transpose(y, TO_FIRST), 1)), TO_LAST)
    net.step("RELU", net.batch_norm(net.reshape(net.dense(image, 20), (2, 2, 3)), 2))
    plan = net.check(against="litert", checked=True)
    assert kinds_in(plan) == ["CONV_2D", "DEPTHWISE_CONV_2D", "TRANSPOSE_CONV", "FULLY_CONNECTED"]


def test_one_behind_an_activation_goes_into_the_next_layer_unless_that_pads():
    net = Normalised("float32")
    x = net.convolve(net.activations((1, 9, 9, 2)), (3, 3), 4, activation="RELU")
    for kind, groups in ("CONV_2D", 1), ("CONV_2D", 2), ("DEPTHWISE_CONV_2D", 1):
        x = net.convolve(net.batch_norm(x, 3), (3, 3), 8, kind=kind, groups=groups, padding="VALID", activation="RELU")
    net.dense(net.batch_norm(net.transpose(x, TO_FIRST), 1), 72)
    assert not {"MUL", "ADD", "SUB", "DIV", "TRANSPOSE"} & set(kinds_in(net.check(checked=True)))

    net = Normalised("float32")
    x = net.convolve(net.activations((1, 4, 4, 2)), (1, 1), 4, activation="RELU")
    net.convolve(net.step("ADD", x, net.values(4)), (3, 3), 2)
    assert kinds_in(net.check()) == ["CONV_2D", "ADD", "CONV_2D"]


def test_one_that_no_layer_can_take_runs_in_one_pass():
    net = Normalised("float32")
    for shape in (1, 9, 6), (2, 3, 2, 5), (1, 1, 6):
        x = net.step("MUL", net.activations(shape), net.values(shape[-1]))
        net.step("RELU6", net.step("ADD", x, net.values(shape[-1])))
    assert kinds_in(net.check(checked=True)) == ["DEPTHWISE_CONV_2D", "DEPTHWISE_CONV_2D", "MUL", "ADD"]


def test_what_must_stay_stays():
    net = Normalised("float32")
    image = net.activations((1, 4, 4, 4))
    net.step("MUL", net.convolve(image, (1, 1), 4), net.values(4, 1))  # It scales the columns, not the channels.
    shared = net.convolve(image, (1, 1), 4)
    net.step("MUL", shared, net.values(4))
    net.step("NEG", shared)
    scaled = net.step("MUL", net.convolve(image, (1, 1), 4), net.values(4))
    net.add("QUANTIZE", [scaled], net.tensor(scaled.shape, "int8", 0.05))
    net.dense(net.step("SUB", image, 1000 * net.values(4)), 4)  # The raw input's mean would cancel in the bias.
    kinds = kinds_in(net.check())
    assert (kinds.count("MUL"), kinds.count("SUB")) == (3, 1)


@pytest.mark.parametrize(("variant", "against"), [("int8", "tflm"), ("int16", "tflm"), ("uint8", "litert")])
def test_an_integer_activation_is_fused_if_it_does_not_rescale(variant, against):
    net = Normalised(variant)
    image = net.activations((1, 4, 4, 3))
    x = net.step("RELU6", net.transpose(net.convolve(image, (3, 3), 3, activation="RELU"), TO_FIRST))
    x = net.step("RELU", net.add("SUB", [net.transpose(x, TO_LAST), image], net.result(image.shape)))
    net.step("RELU", net.pool("MAX_POOL_2D", image, (2, 2)))
    net.add("RELU", [net.convolve(x, (1, 1), 3)], net.result(image.shape))
    assert (
        kinds_in(
            net.check(
                against=against,
            )
        ).count("RELU")
        == 1
    )


def test_the_test_manager_keeps_every_operator():
    net = Normalised("float32")
    net.step("RELU", net.convolve(net.activations((1, 4, 4, 3)), (1, 1), 3))
    assert kinds_in(mcuplan.plan(load(net), memory_manager="test")) == ["CONV_2D", "RELU"]
