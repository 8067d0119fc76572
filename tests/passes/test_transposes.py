import numpy as np
import pytest

import mcuplan
from mcuplan.passes.shuffles import Shuffle
from tests.ops.weighted_models import Net
from tests.support import assert_matches_reference, load

TO_LAST, TO_FIRST = [0, 2, 3, 1], [0, 3, 1, 2]


class ChannelsFirst(Net):
    """Networks as converters from PyTorch and ONNX leave them, with a transpose on each side of each convolution."""

    def check(self, **options):
        """Unoptimised, since that builds several times faster under the sanitizers."""
        return assert_matches_reference(self, cflags=["-O0"], **options)

    def transpose(self, x, axes):
        return self.add("TRANSPOSE", [x, list(axes)], self.like(x, shape=[x.shape[axis] for axis in axes]))

    def reshape(self, x, shape):
        return self.add("RESHAPE", [x, list(shape)], self.like(x, shape=shape))

    def convolution(self, x, channels):
        return self.transpose(self.convolve(self.transpose(x, TO_LAST), (3, 3), channels), TO_FIRST)

    def dense(self, x, depth):
        flat = self.reshape(x, (int(np.prod(x.shape)) // depth, depth))
        weights = self.weights((3, depth), depth)
        return self.add("FULLY_CONNECTED", [flat, weights, None], self.result((flat.shape[0], 3)))

    def order_free_step(self, x):
        shape, axis = list(x.shape), self.between(1, 3)
        match self.pick("bias", "residual", "pad", "join", "centre", "unary", "slice", "stride", "split", "flat"):
            case "bias":
                bias = self.weights(self.pick((shape[1], 1, 1), (shape[3],), shape[1:]), 4)
                return self.add(self.pick("ADD", "MUL"), [x, bias], self.result(shape))
            case "residual":
                return self.add("ADD", [self.convolution(x, shape[1]), x], self.result(shape))
            case "pad":
                shape[axis] += 3
                amounts = [[1, 2] if each == axis else [0, 0] for each in range(4)]
                return self.add("PAD", [x, amounts], self.like(x, shape=shape))
            case "join":
                shape[axis] *= 2
                return self.add("CONCATENATION", [x, x], self.like(x, shape=shape), axis=axis - 4)
            case "slice" if shape[axis] > 2:
                shape[axis] -= 1
                return self.add("SLICE", [x, np.eye(4, dtype=np.int32)[axis], shape], self.like(x, shape=shape))
            case "stride":
                steps = [self.pick(-1, 2, -2) if each == axis else 1 for each in range(4)]
                shape[axis] = len(range(shape[axis])[:: steps[axis]])
                y = self.like(x, shape=shape)
                return self.add("STRIDED_SLICE", [x, [0] * 4, [0] * 4, steps], y, begin_mask=15, end_mask=15)
            case "split" if shape[axis] > 1:
                sizes = [1, shape[axis] - 1]
                parts = [self.like(x, shape=[*shape[:axis], size, *shape[axis + 1 :]]) for size in sizes]
                self.add("SPLIT_V", [x, sizes, axis], parts, num_splits=2)
                return self.add("CONCATENATION", parts[::-1], self.like(x), axis=axis)
            case "flat":
                flat = self.reshape(x, (1, shape[1], shape[2] * shape[3]))
                return self.reshape(self.add("MUL", [flat, flat], self.result(flat.shape)), shape)
            case "centre":
                shape[axis] = 1
                mean = self.add("MEAN", [x, [axis]], self.like(x, shape=shape), keep_dims=True)
                return self.add("SUB", [x, mean], self.result(x.shape))
        return self.add("LEAKY_RELU", [x], self.like(x), alpha=0.2)


def transposes_in(plan):
    return sum(layer.label == "transpose" for layer in plan.layers)


@pytest.mark.parametrize("variant", ["int8", "float32"])
def test_transposes_cancel_through_operators_that_work_in_any_order(variant):
    net = ChannelsFirst(variant, seed=len(variant))
    image = net.transpose(net.convolve(net.activations((1, 4, 5, 2)), (1, 1), 3), TO_FIRST)
    for ending in range(9):
        x = net.convolution(image, 3)
        for _ in range(5):
            x = net.order_free_step(x)
        if ending % 3 == 0:
            net.transpose(x, TO_LAST)
        elif ending % 3 == 1:
            net.dense(x, int(np.prod(x.shape)))
        else:
            net.add("MEAN", [x, [2, 3]], net.like(x, shape=x.shape[:2]))
    assert transposes_in(net.check(checked=variant == "int8")) == 0


def test_random_transposes_keep_their_results():
    net = ChannelsFirst("int8", seed=3)
    source = net.activations((2, 3, 4, 3))
    for _ in range(25):
        x = source
        for _ in range(net.between(2, 3)):
            x = net.transpose(x, net.random.permutation(4).tolist())
            x = net.pick(x, x, net.reshape(x, x.shape[::-1]))
            x = net.pick(x, net.add("LEAKY_RELU", [x], net.like(x), alpha=0.2))
        match net.pick("dense", "sum", "output"):
            case "dense":
                x = net.dense(x, int(np.prod(x.shape[net.between(0, 3) :])))
            case "sum":
                axis = net.between(0, 3)
                x = net.add("SUM", [x, [axis]], net.result(np.delete(x.shape, axis)))
        net.output(x)
    assert_matches_reference(net)


def test_a_pair_cancels_across_axes_of_length_one():
    net = ChannelsFirst("float32")
    turned = net.transpose(net.activations((1, 1, 9, 4)), [0, 1, 3, 2])
    net.transpose(net.reshape(turned, (4, 9)), [1, 0])
    assert not assert_matches_reference(net).layers


def test_a_pinned_tensor_between_two_transposes_stays(tmp_path):
    net = ChannelsFirst("int8")
    between = net.convolution(net.activations((1, 2, 4, 4)), 3)
    net.convolution(net.add("LEAKY_RELU", [between], net.like(between), alpha=0.2), 2)
    (tmp_path / "pools.toml").write_text(f'[pools.a]\nkind = "workspace"\ntensors = ["{between.name}"]\n')
    plan = mcuplan.plan(load(net), pools=tmp_path / "pools.toml")
    assert [tensor.shape for tensor in plan.schedule.program.lowering.pins] == [between.shape]


def test_shuffles_compose_as_numpy_transposes_do():
    random, composed = np.random.default_rng(0), 0
    shapes = [(2, 3, 4, 6), (6, 1, 24), (4, 4, 9), (12, 2, 1, 6), (144,), (2, 2, 2, 18)]
    for _ in range(500):
        values, both = np.arange(144), Shuffle()
        for shape in (shapes[index] for index in random.integers(len(shapes), size=3)):
            axes = random.permutation(len(shape)).tolist()
            values = values.reshape(shape).transpose(axes).ravel()
            both = None if both is None else both.then(Shuffle.of(shape, axes))
        if both is not None:
            assert np.array_equal(both.view.take(np.arange(144)) if both else np.arange(144), values)
            assert not both.then(both.undone)
            composed += 1
    assert composed > 150


@pytest.mark.parametrize("variant", ["int8", "float32"])
def test_a_time_series_is_transposed_only_on_its_way_in(variant):
    net = ChannelsFirst(variant)
    x = net.activations((1, 3, 20))
    for _ in range(3):
        series = net.transpose(x, [0, 2, 1])
        y = net.convolve(net.reshape(series, (1, 1, *series.shape[1:])), (1, 3), 4)
        x = net.transpose(net.reshape(y, (1, 20, 4)), [0, 2, 1])
        for kind in ("MUL", "ADD"):
            x = net.add(kind, [x, net.weights((4, 1), 1)], net.result(x.shape))
        padded = net.add("MIRROR_PAD", [x, [[0, 0], [0, 0], [2, 0]]], net.like(x, shape=(1, 4, 22)), mode="REFLECT")
        x = net.add("SLICE", [padded, [0, 0, 0], [1, 4, 20]], net.like(x))
    last = net.like(x, shape=(1, 4))
    net.add("STRIDED_SLICE", [x, [0, 0, -1], [0, 0, 0], [1, 1, 1]], last, begin_mask=3, end_mask=3, shrink_axis_mask=4)
    net.add("ARG_MAX", [x, 1], net.tensor((1, 20), "int32"), output_type="int32")
    net.add("GATHER", [x, 7], net.like(last), axis=2)
    assert transposes_in(net.check(against="litert", checked=True)) == 1


def test_a_dense_layer_writes_its_image_channels_last():
    net = ChannelsFirst("int8")
    x, weights = net.activations((1, 5)), net.weights((24, 5), 5, axis=0)
    y = net.add("FULLY_CONNECTED", [x, weights, net.bias(24, x, weights)], net.result((1, 24)))
    net.convolve(net.transpose(net.reshape(y, (1, 4, 2, 3)), TO_LAST), (3, 3), 2)
    assert transposes_in(net.check(checked=True)) == 0
