"""The user's own inputs and outputs, as people save them."""

from dataclasses import replace

import numpy as np
import pytest

import mcuplan
from mcuplan.verification.case import Case
from mcuplan.verification.settings import Settings
from tests.builder import Builder
from tests.passes.test_edges import SCALE, ZERO_POINT, torch_model
from tests.support import load
from tests.verify import models

ROW = np.array([1, 2, 3, 4], np.int8)


def case_of(net, **settings):
    return Case.of(mcuplan.plan(load(net)), Settings(**settings))


@pytest.mark.parametrize(("shape", "samples"), [((4,), 1), ((1, 4), 1), ((3, 4), 3), ((3, 1, 4), 3)])
def test_with_or_without_the_batch_axis(tmp_path, shape, samples):
    np.save(tmp_path / "x.npy", np.broadcast_to(ROW, shape))
    (values,) = case_of(models.doubler(), inputs=tmp_path / "x.npy").inputs
    assert values.tolist() == [[[1, 2, 3, 4]]] * samples


@pytest.mark.parametrize(
    "names", [("input_0", "input_1"), ("left", "right"), ("input_1", "input_2"), ("arr_0", "arr_1")]
)
def test_arrays_are_found_by_name_in_any_order(tmp_path, names):
    net = Builder()
    a, b = net.input((4,), name="input_1"), net.input((4,), name="input_2")
    net.signature("serve", {"right": b, "left": a}, {"y": net.add("SUB", [a, b], net.like(a))})
    np.savez(tmp_path / "x.npz", **{names[1]: np.full(4, 2.0), names[0]: np.full(4, 1.0)})
    assert [values[0, 0] for values in case_of(net, inputs=tmp_path / "x.npz").inputs] == [1, 2]


def test_floats_are_quantised_with_a_note():
    case = case_of(models.doubler(), inputs=[[0.25, -0.25, 1.2, np.inf]])
    assert case.inputs[0].tolist() == [[[1, -1, 2, 127]]]
    assert case.notes == ["input_0 was quantised to int8: scale 0.5, zero point 0"]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"inputs": [np.zeros((2, 5), np.int8)]}, r"input_0 has shape \[2, 5\]; expected \[1, 4\]"),
        ({"inputs": [np.zeros((0, 4), np.int8)]}, r"has shape \[0, 4\]"),
        ({"inputs": [ROW.astype(np.uint8)]}, "input_0 has type uint8, so its numbers could be real values or stored"),
        ({"inputs": [[0, 1, 1, 0]]}, r"has type int64, .* x.astype\(np.float32\).* x.astype\(np.int8\)"),
        ({"inputs": [np.array([[1], [1, 2]], object)]}, "holds Python objects"),
        ({"inputs": [[[1], [1, 2]]]}, "differ in length"),
        ({"inputs": [[np.nan] * 4]}, "holds NaN"),
        ({"inputs": {"a": ROW, "b": ROW}}, "expected arrays named input_0"),
        ({"inputs": "absent.npz"}, "absent.npz: cannot be read"),
        ({"inputs": __file__}, "is not a .npy, .npz or .csv file"),
        ({"against": "tflite"}, "takes tflm, litert, onnxruntime or a file"),
        ({"against": [ROW]}, "stored outputs need their inputs"),
        ({"against": {"input_0": ROW}, "inputs": [ROW]}, "expected arrays named output_0"),
        ({"against": [[ROW, ROW]], "inputs": [ROW]}, "inputs for 1 samples, but outputs for 2"),
        ({"samples": 0}, "above 0"),
        ({"tolerance": float("nan")}, "tolerance"),
    ],
)
def test_a_mistake_says_what_was_expected(settings, message):
    with pytest.raises(mcuplan.UsageError, match=message):
        case_of(models.doubler(), **settings)


def test_axes_of_length_one_may_be_left_out():
    net = Builder()
    x = net.input((1, 8, 8, 1))
    net.add("NEG", [x], net.like(x))
    images = np.arange(3 * 64, dtype=np.float32).reshape(3, 8, 8)
    for given in ([images], list(images)):
        (values,) = case_of(net, inputs=given).inputs
        assert np.array_equal(values, images[:, None, :, :, None])


@pytest.mark.parametrize("type", ["int32", "int16", "float32"])
def test_seeded_indices_cover_their_valid_range(type):
    net = Builder()
    tokens, points = net.input((1, 90), type), net.input((50, 2), "int32")
    table = np.zeros((40, 3), np.float32)
    flat = net.add("RESHAPE", [tokens, [90]], net.like(tokens, shape=(90,)))
    net.add("GATHER", [table, net.add("CAST", [flat], net.like(flat, type="int32"))], net.tensor((90, 3)))
    net.add("GATHER_ND", [table, points], net.tensor((50,)))
    tokens, points = case_of(net).inputs
    assert [np.unique(each).tolist() for each in (tokens, points[..., 0], points[..., 1])] == [
        list(range(limit)) for limit in (40, 40, 3)
    ]


def test_other_integers_vary_unless_an_index_is_computed_from_them():
    net = Builder()
    free, scaled = net.input((64,), "int32"), net.input((64,), "int32")
    net.add("ADD", [free, free], net.like(free))
    net.add("GATHER", [np.zeros(9, np.float32), net.add("MUL", [scaled, [8]], net.like(scaled))], net.tensor((64,)))
    free, scaled = case_of(net).inputs
    assert len(np.unique(free)) > 50
    assert np.unique(scaled).tolist() == [0, 1]


def test_the_last_row_of_an_embedding_is_verified_and_self_tested():
    def embedding(last):
        net = Builder()
        net.add("GATHER", [np.float32([*range(499), last]), net.input((100,), "int32")], net.tensor((100,)))
        return net

    assert mcuplan.verify(load(embedding(1)), target="cortex-m4", self_test=True, checked=False)
    wrong = replace(load(embedding(2)), content=embedding(1).build())
    assert not mcuplan.verify(wrong, target="cortex-m4", checked=False)


def test_floats_span_the_range_that_they_are_quantised_to():
    net = Builder()
    net.add("QUANTIZE", [net.input((2000,))], net.tensor((2000,), "int8", 1.0, -128))
    (pixels,) = case_of(net).inputs
    assert (pixels.min(), pixels.max()) == pytest.approx((-1, 256), abs=1)


def test_arrays_in_the_form_of_the_file_are_converted():
    plan = mcuplan.plan(load(torch_model(transposes_floats=False)), input_type="int8", channels_last=True)
    steps = np.random.default_rng(0).integers(-128, 128, (2, 1, 20, 6, 3)).astype(np.int8)
    floats = ((steps.astype(np.float32) - ZERO_POINT) * SCALE).transpose(0, 1, 4, 2, 3)
    case = Case.of(plan, Settings(inputs=[floats]))
    assert np.array_equal(case.inputs[0], steps)
    assert case.notes == ["input_0 was converted from the model file's form to int8 [1, 20, 6, 3]"]
