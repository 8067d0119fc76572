"""Forms of nodes that ONNX's own tests lack, or have only with weights that arrive at run time."""

import itertools
import math

import numpy as np
import onnx
import pytest

import mcuplan
from tests.onnx.models import assert_like_onnxruntime, kinds, parsed, saved
from tests.quantization.support import decibels, normal, run_in
from tests.support import assert_matches_reference, covers


def many(folder, inputs, nodes, opset=20, tolerance=1e-5, **weights):
    """Checks one model, in which each of these nodes gives an output of its own."""
    outputs = ", ".join(f"float[] y{i}" for i in range(len(nodes)))
    body = "\n".join(f"y{i} = {node}" for i, node in enumerate(nodes))
    model = parsed(f"net ({inputs}) => ({outputs}) {{ {body} }}", opset, **weights)
    return assert_like_onnxruntime(saved(folder, model), tolerance=tolerance)


def test_convolutions(tmp_path):
    nodes = [
        "Conv <pads = [0, 2, 1, 0], strides = [2, 1], dilations = [1, 2]> (x, w, bias)",
        'Conv <auto_pad = "SAME_LOWER", strides = [2, 2], group = 2> (x, grouped)',
        'Conv <auto_pad = "SAME_UPPER", group = 4> (x, depthwise)',
        "Conv <pads = [4, 0], dilations = [2], group = 4> (series, taps)",
        "Conv <pads = [1, 0, 1, 1, 0, 1], strides = [1, 2, 1]> (video, cube)",
    ]
    weights = {"w": (4, 4, 3, 2), "bias": (4,), "grouped": (6, 2, 2, 3), "depthwise": (8, 1, 2, 2), "taps": (4, 1, 3)}
    inputs = "float[2, 4, 5, 6] x, float[1, 4, 7] series, float[1, 2, 3, 4, 3] video"
    plan = many(tmp_path, inputs, nodes, **weights, cube=(3, 2, 2, 2, 3))
    assert (kinds(plan)["DEPTHWISE_CONV_2D"], kinds(plan)["CONV_3D"]) == (2, 1)


def test_transposed_convolutions(tmp_path):
    forms = ["pads = [0, 0, 0, 0]", "pads = [1, 0, 0, 1]", "pads = [2, 1, 1, 0]", 'auto_pad = "SAME_UPPER"']
    nodes = [
        f"ConvTranspose <{form}, strides = {strides}, group = {group}> (x, {weights}, bias)"
        for form, strides, (group, weights) in itertools.product(forms, ([1, 1], [2, 2]), ((1, "w"), (2, "halves")))
    ]
    nodes += [
        "ConvTranspose <strides = [3, 2], output_padding = [2, 1], pads = [1, 0, 1, 0]> (x, w)",
        "ConvTranspose <strides = [2, 1], dilations = [2, 3]> (x, w)",
        "ConvTranspose <strides = [4], pads = [2, 2]> (series, taps)",
        "ConvTranspose <strides = [2], group = 4, output_padding = [1]> (series, taps)",
    ]
    weights = {"w": (4, 2, 3, 2), "halves": (4, 1, 3, 2), "bias": (2,), "taps": (4, 2, 8)}
    many(tmp_path, "float[1, 4, 3, 4] x, float[1, 4, 5] series", nodes, **weights)


def test_pools(tmp_path):
    nodes = [
        f"{pool} kernel_shape = [3, 2], strides = [2, 2], pads = {pads}, ceil_mode = {ceil}> (x)"
        for pool in ("MaxPool <", "AveragePool <", "AveragePool <count_include_pad = 1,")
        for pads, ceil in itertools.product(([0, 0, 0, 0], [1, 1, 1, 1], [0, 0, 1, 1]), (0, 1))
    ]
    many(tmp_path, "float[1, 3, 6, 7] x", nodes)


def test_resizing_takes_one_operator_where_it_can(tmp_path):
    ways = ["asymmetric", "half_pixel", "align_corners", "pytorch_half_pixel"]
    nodes = [f'Resize <mode = "linear", coordinate_transformation_mode = "{way}"> (x, , , sizes)' for way in ways]
    nodes += ['Resize <coordinate_transformation_mode = "asymmetric", nearest_mode = "floor"> (series, , scales)']
    weights = {"sizes": [1, 2, 7, 3], "scales": np.float32([1, 1, 2.5])}
    plan = many(tmp_path, "float[1, 2, 3, 5] x, float[1, 2, 6] series", nodes, **weights)
    assert not kinds(plan)["GATHER"]


def test_fourier_transforms(tmp_path):
    nodes = [
        f"DFT <inverse = {inverse}> ({signal}, {length})"
        for inverse, signal, length in itertools.product((0, 1), ("real", "complex"), ("eight", "six"))
    ]
    nodes += [
        "DFT <onesided = 1> (real, sixteen)",
        "STFT (real, two, window)",
        "STFT <onesided = 0> (real, two, , six)",
    ]
    lengths = {"two": 2, "six": 6, "eight": 8, "sixteen": 16}
    plan = many(tmp_path, "float[2, 10, 1] real, float[2, 10, 2] complex", nodes, **lengths, window=(4,))
    assert kinds(plan)["RFFT2D"] == 8


def test_einsum(tmp_path):
    equations = {
        "bij,bjk->bik": "x, z",
        "bij,jk": "x, w",
        "...ij,...kj->...ki": "x, x",
        "bij->jb": "x",
        "bij,jk,bjk->b": "x, w, z",
        "bij,k->kib": "x, v",
    }
    nodes = [f'Einsum <equation = "{equation}"> ({operands})' for equation, operands in equations.items()]
    many(tmp_path, "float[2, 3, 4] x, float[2, 4, 5] z", nodes, w=(4, 5), v=(6,))


def test_old_opsets_have_attributes_in_place_of_inputs(tmp_path):
    nodes = [
        "Clip <min = -0.5, max = 0.25> (x)",
        "Slice <starts = [1, -3], ends = [9, -1], axes = [1, 3]> (x)",
        "Pad <pads = [0, 0, 1, -1, 0, 1, 0, 2], value = 2.0> (x)",
        "Softmax (x)",
        "Upsample <scales = [1.0, 1.0, 2.0, 3.0]> (x)",
        "Unsqueeze <axes = [0, 3]> (x)",
        "ReduceMean <axes = [1, 3], keepdims = 0> (x)",
        "BatchNormalization <spatial = 1> (x, w, w, w, variance)",
    ]
    many(tmp_path, "float[1, 2, 3, 4] x", nodes, opset=7, w=(2,), variance=np.float32([1, 3]))


@pytest.mark.parametrize(
    ("node", "gates"),
    [
        ('GRU <hidden_size = 3, direction = "bidirectional"> (x, w, r, bias, , first)', 3),
        ('GRU <hidden_size = 3, direction = "bidirectional", linear_before_reset = 1> (x, w, r, bias)', 3),
        ('LSTM <hidden_size = 3, direction = "bidirectional"> (x, w, r, bias, , first, first, peepholes)', 4),
        ('RNN <hidden_size = 3, direction = "bidirectional", activations = ["HardSigmoid", "Relu"], '
         "activation_alpha = [0.3], activation_beta = [0.4]> (x, w, r)", 1),
    ],
)  # fmt: skip
def test_a_recurrent_layer_keeps_one_copy_of_its_weights(tmp_path, node, gates):
    weights = {"w": (2, 3 * gates, 4), "r": (2, 3 * gates, 3), "bias": (2, 6 * gates), "peepholes": (2, 9)}
    text = f"net (float[9, 2, 4] x, float[2, 2, 3] first) => (float[] all, float[] last) {{ all, last = {node} }}"
    plan = assert_like_onnxruntime(saved(tmp_path, parsed(text, **weights)))
    stored = sum(each.weights.count for each in plan.graph.walk() if each.kind == "FULLY_CONNECTED")
    assert (kinds(plan)["WHILE"], stored) == (2, 2 * 3 * gates * (4 + 3))


@pytest.mark.parametrize(
    ("direction", "step", "stacks"), [("forward", -1, 0), ("forward", 0, 1), ("reverse", 0, 0), ("reverse", -1, 1)]
)
def test_only_the_states_that_are_read_are_kept(tmp_path, direction, step, stacks):
    text = f"""net (float[5, 2, 4] x) => (float[] y) {{
        all = GRU <hidden_size = 3, direction = "{direction}"> (x, w, r)
        moved = Transpose <perm = [2, 1, 0, 3]> (all)
        y = Gather <axis = 2> (moved, step)
    }}"""
    plan = assert_like_onnxruntime(saved(tmp_path, parsed(text, w=(1, 9, 4), r=(1, 9, 3), step=step)))
    assert kinds(plan)["DYNAMIC_UPDATE_SLICE"] == stacks


def test_branches_and_loops(tmp_path):
    text = """net (float[4, 3] x, bool flag) => (float[] chosen, float[] sum, float[] sums, float[] counted,
                                                float[] grown, float[] scanned) {
        doubled = Add (x, x)
        chosen = If (flag) <
            then_branch = yes () => (float[] a) { a = Mul (doubled, w) },
            else_branch = no () => (float[] b) { b = Identity (x) }>
        sum, sums = Loop (four, , w) <body = step (int64 i, bool on, float[3] s) => (bool on2, float[3] t, float[3] u) {
            on2 = Identity (on)
            row = Gather (doubled, i)
            t = Add (s, row)
            u = Neg (t)
        }>
        unused, counted = Loop (, yes, zero, x) <body = own (int64 i, bool on, int64 n, float[4, 3] s) =>
                                                            (bool on2, int64 m, float[4, 3] t) {
            m = Add (n, one)
            on2 = Less (m, four)
            t = Tanh (s)
        }>
        grown = Loop (four, yes, x) <body = wider (int64 i, bool on, float[] s) => (bool on2, float[] t) {
            on2 = Identity (on)
            t = Concat <axis = 1> (s, doubled)
        }>
        final, scanned = Scan (w, x) <num_scan_inputs = 1, scan_input_directions = [1], scan_output_axes = [1],
            body = each (float[3] s, float[3] row) => (float[3] t, float[3] u) { t = Max (s, row)  u = Sub (t, row) }>
    }"""
    model = parsed(text, w=(3,), zero=0, one=1, four=4, yes=True)
    inputs = [np.random.default_rng(0).normal(size=(2, 4, 3)).astype(np.float32), np.array([True, False])]
    plan = assert_like_onnxruntime(saved(tmp_path, model), inputs)
    assert (kinds(plan)["IF"], kinds(plan)["WHILE"]) == (1, 3)  # Only the loop whose tensor grows is unrolled.


def test_local_functions_with_attributes(tmp_path):
    text = """net (float[2, 3] x) => (float[] y, float[] z) { y = local.Twice <slope = 0.3> (x)  z = local.Leak (x) }
        <domain: "local", opset_import: ["" : 20]>
        Leak <slope: float = 0.7> (a) => (b) { b = LeakyRelu <alpha: float = @slope> (a) }
        <domain: "local", opset_import: ["" : 20, "local" : 1]>
        Twice <slope> (a) => (b) { c = local.Leak <slope: float = @slope> (a)  b = local.Leak (c) }"""
    assert_like_onnxruntime(saved(tmp_path, parsed(text)))


def test_float16_is_computed_as_float32(tmp_path):
    text = "net (float16[1, 8] x) => (float16[] y) { z = MatMul (x, w)  y = Tanh (z) }"
    weights = np.random.default_rng(0).normal(size=(8, 3)).astype(np.float16)
    plan = assert_like_onnxruntime(saved(tmp_path, parsed(text, w=weights)), tolerance=2e-3)
    assert [tensor.type for tensor in (*plan.graph.inputs, *plan.graph.outputs)] == ["float32"] * 2


def test_outputs_that_are_inputs_constants_or_each_other(tmp_path):
    text = """net (float[3] x) => (float[] same, float[] fixed, float[] y, float[] again) {
        same = Identity (x)  fixed = Neg (w)  y = Abs (x)  again = Identity (y) }"""
    plan = assert_like_onnxruntime(saved(tmp_path, parsed(text, w=(2,))))
    assert [tensor.name for tensor in plan.graph.outputs] == ["same", "fixed", "y", "again"]


def test_a_large_uniform_constant_takes_no_flash(tmp_path):
    text = "net (float[1, 100] x) => (float[] y) { zeros = ConstantOfShape (shape)  y = Concat <axis = 0> (zeros, x) }"
    plan = assert_like_onnxruntime(saved(tmp_path, parsed(text, shape=[50, 100])))
    assert max(tensor.count for each in plan.graph.walk() for tensor in each.inputs if tensor.is_constant) < 10


def test_trees_decide_exactly_at_their_thresholds(tmp_path):
    """Each tree is one comparison, and has an output of its own."""
    limits = np.float32([0.0, -0.0, 0.1, -3.5, np.inf, 1e-45])
    trees = list(itertools.product(["LEQ", "LT", "GTE", "GT", "EQ", "NEQ"], limits.tolist(), [0, 1]))
    count, numbers = len(trees), list(range(len(trees)))
    node = onnx.helper.make_node(
        "TreeEnsembleRegressor",
        ["x"],
        ["y"],
        domain="ai.onnx.ml",
        n_targets=count,
        nodes_treeids=np.repeat(numbers, 3).tolist(),
        nodes_nodeids=[0, 1, 2] * count,
        nodes_featureids=[0] * 3 * count,
        nodes_modes=[each for mode, _, _ in trees for each in (f"BRANCH_{mode}", "LEAF", "LEAF")],
        nodes_values=[each for _, limit, _ in trees for each in (limit, 0.0, 0.0)],
        nodes_missing_value_tracks_true=[each for _, _, missing in trees for each in (missing, 0, 0)],
        nodes_truenodeids=[1, 0, 0] * count,
        nodes_falsenodeids=[2, 0, 0] * count,
        target_treeids=numbers,
        target_nodeids=[1] * count,
        target_ids=numbers,
        target_weights=[1.0] * count,
    )
    model = parsed("net (float[1, 1] x) => (float[] y) { y = Identity (x) }")
    model.graph.node[0].CopyFrom(node)
    with np.errstate(all="ignore"):
        values = [
            limits,
            np.nextafter(limits, np.inf),
            np.nextafter(limits, -np.inf),
            np.float32([np.nan, -np.nan, -np.inf]),
        ]
    assert_like_onnxruntime(saved(tmp_path, model), [np.concatenate(values).reshape(-1, 1, 1)], tolerance=0)


def test_a_tree_that_is_one_leaf(tmp_path):
    text = """net (float[2, 1] x) => (float[] y) { y = ai.onnx.ml.TreeEnsembleRegressor <n_targets = 1,
        nodes_treeids = [0], nodes_nodeids = [0], nodes_featureids = [0], nodes_modes = ["LEAF"], nodes_values = [0.0],
        nodes_truenodeids = [0], nodes_falsenodeids = [0], target_treeids = [0], target_nodeids = [0], target_ids = [0],
        target_weights = [2.5], base_values = [1.0]> (x) }"""
    assert_like_onnxruntime(saved(tmp_path, parsed(text)))
    cyclic = text.replace("LEAF", "BRANCH_LEQ")
    with pytest.raises(mcuplan.InvalidModelError, match="a tree has a cycle"):
        mcuplan.load(saved(tmp_path, parsed(cyclic)))


def test_sequences_and_features(tmp_path):
    text = """net (float[2, 3] x) => (float[] joined, float[] last, int64 count, float[] column,
                                    float[] features, float[] value) {
        empty = SequenceEmpty ()
        one = SequenceInsert (empty, x)
        count = SequenceLength (one)
        negated = Neg (x)
        two = SequenceConstruct (x, negated)
        joined = ConcatFromSequence <axis = 1, new_axis = 1> (two)
        last = SequenceAt (two, back)
        columns = SplitToSequence <axis = 1, keepdims = 0> (x)
        column = SequenceAt (columns, back)
        whole = Round (x)
        hot = ai.onnx.ml.OneHotEncoder <cats_int64s = [1, -1, 0]> (whole)
        flat = Flatten (hot)
        features = ai.onnx.ml.FeatureVectorizer <inputdimensions = [4, 8]> (x, flat)
        value = ai.onnx.ml.SVMRegressor <coefficients = [0.5, -1.0, 2.0], rho = [0.25], n_supports = 0,
                                         kernel_type = "LINEAR", kernel_params = [0.0, 0.0, 0.0]> (x)
    }"""
    assert_like_onnxruntime(saved(tmp_path, parsed(text, back=-1)))


@covers("ERF", "float32")
def test_an_error_function_outside_a_gelu_compiles_and_quantises(tmp_path):
    path = saved(tmp_path, parsed("net (float[1, 8] x) => (float[] y) { s = Add(x, x) y = Erf(s) }"))
    assert_matches_reference(path, against="onnxruntime", rounding="tflm")
    samples = normal(64, 1, 8)
    (found,) = run_in("litert", mcuplan.quantize(path, samples).content, [samples])
    assert decibels(np.vectorize(math.erf)(2 * samples), found) > 25


@pytest.mark.parametrize("node", ["Conv <size = 1> (x, w)", "MaxPool <kernel_shape = [2], size = 1> (x)"])
def test_a_node_with_a_window_refuses_an_unknown_attribute(tmp_path, node):
    path = saved(tmp_path, parsed(f"net (float[1, 2, 8] x) => (float[] y) {{ y = {node} }}", w=(3, 2, 2)))
    with pytest.raises(mcuplan.UnsupportedModelError, match="its attribute 'size' is not supported"):
        mcuplan.plan(path)
