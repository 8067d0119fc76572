"""Sizes that the file leaves open are given by the user. Only a batch is assumed."""

import warnings

import numpy as np
import pytest

import mcuplan
from tests.builder import Builder
from tests.support import assert_matches_reference, load


def series(padding="SAME", inputs=1):
    """A convolution over time, and the largest value of each channel."""
    net = Builder()
    weights = net.constant(np.arange(-30, 30).reshape(3, 5, 1, 4), "int8", 0.02)
    for n in range(inputs):
        x = net.input((1, 1, 1, 4), "int8", 0.1, name=f"audio_{n}:0", shape_signature=(-1, -1, 1, 4))
        y = net.tensor((1, 1, 1, 3), "int8", 0.5, shape_signature=(-1, -1, 1, 3))
        net.add(
            "CONV_2D", [x, weights, net.constant([1, 2, 3], "int32", 0.002)], y, stride_h=1, stride_w=1, padding=padding
        )
        net.add("REDUCE_MAX", [y, [1, 2]], net.like(y, shape=(1, 3), shape_signature=(-1, 3)))
    net.signature("main", {"last": x}, {})
    return net


@pytest.mark.filterwarnings("error")
def test_given_sizes_compute_as_the_reference_does():
    plan = assert_matches_reference(series("VALID"), against="litert", input_shape=["2,20,1,4"], checked=True)
    assert (plan.graph.inputs[0].shape, plan.outputs[0].shape) == ((2, 20, 1, 4), (2, 3))


def test_inputs_go_by_position_name_or_signature_name():
    net = series(inputs=3)
    plan = mcuplan.plan(load(net), input_shape=["0:1x6x1x4", "audio_1:0:[1, 7, 1, 4]", "last:1,8,1,4"])
    assert [tensor.shape[1] for tensor in plan.graph.inputs] == [6, 7, 8]


def test_an_open_batch_needs_no_warning():
    net = Builder()
    x = net.input((1, 4), shape_signature=(-1, 4))
    net.add("NEG", [x], net.like(x, shape_signature=(-1, 4)))
    with warnings.catch_warnings(action="error"):
        assert mcuplan.plan(load(net)).outputs[0].shape == (1, 4)


@pytest.mark.parametrize(
    ("inputs", "shapes", "message"),
    [
        (1, [], r"'audio_0:0' is \[\?, \?, 1, 4\] in the file.* add --input-shape 1,N,1,4, with a size for each N"),
        (3, ["1:1,9,1,4"], "add --input-shape 0:1,N,1,4 --input-shape 2:1,N,1,4,"),
        (1, ["1,4,1,4"], r"would be empty.* --input-shape made input 'audio_0:0' \[1, 4, 1, 4\]"),
        (1, ["1,9,1,5"], r"is \[\?, \?, 1, 4\] in the file, and only a \? can be chosen"),
        (1, ["9,1,4"], "only a"),
        (1, ["1,0,1,4"], "at least 1"),
        (1, ["1,-1,1,4"], "write the size of every axis"),
        (1, ["1,999999999,1,4"], "above mcuplan's limit"),
        (1, ["video:1,9,1,4"], "no input 'video'; the inputs are 0 .'audio_0:0'"),
        (1, ["1,9,1,4", "1,8,1,4"], "already been given another shape"),
        (2, ["1,9,1,4"], "start it with the position or name"),
    ],
)
def test_sizes_that_cannot_work_are_refused(inputs, shapes, message):
    with pytest.raises(mcuplan.Error, match=message):
        mcuplan.plan(load(series("VALID", inputs)), input_shape=shapes)
