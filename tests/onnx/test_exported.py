"""Files as PyTorch, tf2onnx, onnxruntime's quantiser, scikit-learn, XGBoost and LightGBM write them."""

import numpy as np
import pytest

import mcuplan
from mcuplan.formats.tflite.writer import write_tflite
from mcuplan.ops.weighted import Weighted
from tests.onnx.models import EXPORTED, assert_like_onnxruntime, both_outputs, expected_outputs, kinds, random_inputs
from tests.support import assert_matches_reference, covers


def in_litert(plan, inputs):
    """The outputs of the graph, written as a .tflite file."""
    litert = pytest.importorskip("ai_edge_litert.interpreter")
    content, resolver = write_tflite([plan.graph]).content, litert.OpResolverType.BUILTIN_REF
    interpreter, results = litert.Interpreter(model_content=content, experimental_op_resolver_type=resolver), []
    interpreter.allocate_tensors()
    for sample in zip(*inputs, strict=True):
        for edge, value in zip(interpreter.get_input_details(), sample, strict=True):
            interpreter.set_tensor(edge["index"], value)
        interpreter.invoke()
        results.append([interpreter.get_tensor(edge["index"]) for edge in interpreter.get_output_details()])
    return [np.stack(each) for each in zip(*results, strict=True)]


@pytest.mark.parametrize(
    ("name", "counts"),
    [
        ("mobile_dynamo", {"TRANSPOSE": 1, "SILU": 1, "RELU": 0, "RELU6": 0}),
        ("mobile_script", {"TRANSPOSE": 1, "SILU": 1, "RELU": 0, "RELU6": 0}),
        ("unet_dynamo", {"TRANSPOSE": 3, "TRANSPOSE_CONV": 1, "GATHER": 0}),  # At both edges, and the PixelShuffle.
        ("unet_script", {"TRANSPOSE": 3, "TRANSPOSE_CONV": 1, "GATHER": 0}),
        ("recurrent_dynamo", {"WHILE": 5}),  # This exporter unrolls the RNN itself.
        ("recurrent_script", {"WHILE": 6, "FULLY_CONNECTED": 12, "DYNAMIC_UPDATE_SLICE": 5}),
        ("attention_dynamo", {"LAYER_NORM": 2, "GELU": 1}),
        ("attention_script", {"LAYER_NORM": 2, "GELU": 1, "ERF": 0}),
        ("image_tf2onnx", {"TRANSPOSE": 0, "SILU": 1}),
        ("sequence_tf2onnx", {"TRANSPOSE": 0, "WHILE": 3, "FULLY_CONNECTED": 6, "DYNAMIC_UPDATE_SLICE": 1}),
        ("audio_dynamo", {"RFFT2D": 1}),
    ],
)
def test_a_float_network(name, counts):
    path = EXPORTED / f"{name}.onnx"
    plan = assert_like_onnxruntime(path)
    assert {kind: kinds(plan)[kind] for kind in counts} == counts
    inputs = random_inputs(plan)
    for ours, theirs in zip(in_litert(plan, inputs), expected_outputs(path, inputs), strict=True):
        np.testing.assert_allclose(ours.reshape(theirs.shape), theirs, atol=1e-5)


@pytest.mark.parametrize("name", ["mobile_qdq_int8", "mobile_qdq_uint8", "mobile_qoperator_uint8"])
def test_a_quantised_network_is_float_only_at_its_edges(name):
    plan = assert_like_onnxruntime(path := EXPORTED / f"{name}.onnx", tolerance=2.01 / 255)
    floats = [each.kind for each in plan.graph.walk() if each.output.type == "float32" and each.kind != "RESHAPE"]
    assert floats == ["DEQUANTIZE"]
    assert sum(isinstance(each, Weighted) for each in plan.graph.walk()) == 6
    inputs = random_inputs(plan)
    np.testing.assert_allclose(in_litert(plan, inputs)[0], expected_outputs(path, inputs)[0], atol=2.01 / 255)


def features(count=300, missing=0.1):
    random = np.random.default_rng(2)
    values = random.normal(size=(count, 1, 5)).astype(np.float32)
    values[::3, :, 0] = random.integers(0, 5, (len(values[::3]), 1))
    return [np.where(random.random(values.shape) < missing, np.nan, values)]


@pytest.mark.parametrize(
    "name",
    "forest boosting extra_trees logistic xgboost_binary xgboost_classes lightgbm_binary lightgbm_classes "
    "lightgbm_categories".split(),
)
def test_a_model_of_features_with_missing_values(name):
    assert_like_onnxruntime(EXPORTED / f"{name}.onnx", features(), tolerance=1e-6)


@pytest.mark.parametrize("name", ["linear_svm", "ridge", "perceptrons"])
def test_a_model_of_features(name):
    assert_like_onnxruntime(EXPORTED / f"{name}.onnx", features(missing=0))


def test_a_label_that_is_a_string_becomes_its_index():
    _, (index, scores), (label, expected) = both_outputs(EXPORTED / "binary_tree.onnx", features())
    assert (np.array(["no", "yes"])[index] == label).all()
    np.testing.assert_array_equal(scores, expected)


@covers("TREE_ENSEMBLE", "float32")
def test_trees_on_cores_with_and_without_an_fpu():
    path, inputs = EXPORTED / "xgboost_classes.onnx", features(20)
    expected = {f"output_{i}": each for i, each in enumerate(expected_outputs(path, inputs))}
    assert_matches_reference(path, inputs=inputs[0], against=expected, target=["cortex-m0", "cortex-m4"])


def test_a_time_slice_can_end_between_two_trees():
    path, options = EXPORTED / "extra_trees.onnx", {"target": "cortex-m4", "input_shape": ["40,5"]}
    whole = max(layer.cost.cycles(layer.rows) for layer in mcuplan.plan(path, **options).layers)
    assert mcuplan.verify(path, **options, max_slice=int(whole / 2))
