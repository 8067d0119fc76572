"""ONNX models are held to onnxruntime node by node, and quantised ones to their lowered graph as well."""

from dataclasses import replace

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper

import mcuplan
from tests.interface.programs import ROOT

SHAPE = (1, 2, 6, 5)


def saved(folder, nodes, constants, type=TensorProto.FLOAT, output_type=None, shape=SHAPE):
    graph = helper.make_graph(
        nodes,
        "net",
        [helper.make_tensor_value_info("x", type, shape)],
        [helper.make_value_info(nodes[-1].output[0], output_type or helper.make_tensor_type_proto(type, None))],
        [numpy_helper.from_array(np.asarray(values), name) for name, values in constants.items()],
    )
    opsets = [helper.make_opsetid("", 17), helper.make_opsetid("ai.onnx.ml", 3)]
    onnx.save(helper.make_model(graph, opset_imports=opsets, ir_version=8), folder / "net.onnx")
    return mcuplan.load(folder / "net.onnx")


def weights(seed, nudge=0):
    values = np.random.default_rng(seed).integers(-60, 61, (2, 2, 3, 3)).astype(np.int8)
    values[1, 1, 1, 1] += nudge
    return values


def convolutions(folder, nudge=0, dtype=np.float32):
    nodes, constants, x = [], {}, "x"
    for seed, name in enumerate(["first", "second", "third"]):
        constants[f"{name} weights"] = (weights(seed, nudge * (name == "second")) / 200).astype(dtype)
        nodes.append(helper.make_node("Conv", [x, f"{name} weights"], [x := f"{name} sums"], name, pads=[1] * 4))
    return saved(folder, nodes, constants, helper.np_dtype_to_tensor_dtype(np.dtype(dtype)))


def quantized(folder, nudge=0, layers=3, ends_float=False):
    """Convolutions in QDQ form, with uint8 between them."""
    nodes, constants = [], {"scale": np.float32(0.02), "zero": np.uint8(120), "weight scale": np.float32(0.005)}

    def requantized(name):
        nodes.append(helper.make_node("QuantizeLinear", [name, "scale", "zero"], [f"{name} stored"]))
        nodes.append(helper.make_node("DequantizeLinear", [f"{name} stored", "scale", "zero"], [f"{name} real"]))
        return f"{name} real"

    x = requantized("x")
    for seed, name in enumerate(["first", "second", "third"][:layers]):
        constants[f"{name} steps"] = weights(seed, nudge * (name == "second"))
        nodes.append(helper.make_node("DequantizeLinear", [f"{name} steps", "weight scale"], [f"{name} weights"]))
        nodes.append(helper.make_node("Conv", [x, f"{name} weights"], [f"{name} sums"], name, pads=[1] * 4))
        x = requantized(f"{name} sums")
    return saved(folder, nodes[:-2] if ends_float else nodes, constants)


def verify(model, **options):
    return mcuplan.verify(model, target="cortex-m4", cycles=False, **options).targets[0]


@pytest.mark.parametrize("dtype", [np.float32, np.float16])
def test_a_float_model_matches_onnxruntime(tmp_path, dtype):
    result = verify(convolutions(tmp_path, dtype=dtype), self_test=True)
    assert (result.failures, result.references) == ((), ("onnxruntime",))


def test_a_quantised_model_matches_its_lowered_graph_exactly_and_onnxruntime_within_a_step(tmp_path):
    result = verify(quantized(tmp_path), self_test=True)
    assert (result.failures, result.references) == ((), ("tflm-lowered", "onnxruntime"))
    assert "one step from onnxruntime" in result.notes[0]


@pytest.mark.parametrize("make", [convolutions, quantized])
def test_a_misread_weight_is_traced_to_its_node(tmp_path, make):
    wrong = replace(make(tmp_path, nudge=40), content=make(tmp_path).content)
    difference = verify(wrong).difference
    assert difference.operator.startswith("Conv (node") and "'second'" in difference.operator


def test_one_wrong_step_is_found_by_the_lowered_graph(tmp_path, monkeypatch):
    """The C has a weight that is one step off, which stays within what onnxruntime allows."""
    right, wrong = quantized(tmp_path), quantized(tmp_path, nudge=1)
    files = mcuplan.api.sources(mcuplan.plan(wrong, target="cortex-m4"))
    monkeypatch.setattr("mcuplan.verification.verifying.sources", lambda plan: files)
    assert verify(right, against="onnxruntime").passed
    assert "'second'" in verify(right).difference.operator


@pytest.mark.parametrize("name", ["attention_script", "attention_dynamo", "audio_dynamo"])
def test_infinite_masks_and_sums_that_cancel_inside_a_node_pass(name):
    assert not verify(ROOT / "tests" / "onnx" / "exported" / f"{name}.onnx").failures


@pytest.mark.parametrize("nudge", [0, 1])
def test_a_result_that_the_file_leaves_in_float_is_allowed_a_step_of_int16(tmp_path, nudge):
    wrong = replace(
        quantized(tmp_path, nudge, layers=2, ends_float=True), content=quantized(tmp_path, 0, 2, True).content
    )
    assert verify(wrong).passed == (nudge == 0)


def test_named_classes_and_a_zipmap_become_numbers(tmp_path):
    classes = {"classlabels_strings": ["cat", "ant", "bee"], "domain": "ai.onnx.ml"}
    layer = {"coefficients": [1.0, -2.0, 0.5, 0.25, -1.0, 3.0], "intercepts": [0.0, 0.1, 0.2]}
    nodes = [
        helper.make_node("LinearClassifier", ["x"], ["label", "scores"], **classes, **layer),
        helper.make_node("ZipMap", ["scores"], ["by name"], **classes),
    ]
    by_name = helper.make_map_type_proto(TensorProto.STRING, helper.make_tensor_type_proto(TensorProto.FLOAT, []))
    model = saved(tmp_path, nodes, {}, output_type=helper.make_sequence_type_proto(by_name), shape=(1, 2))
    result = verify(model, inputs=[[[1.0, 1.0]]])
    assert result.passed and result.outputs[0].ravel().tolist() == pytest.approx([-1, 0.85, 2.2])
