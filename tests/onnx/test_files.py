"""Open sizes, external weights, refusals, limits and names."""

import pickle
import re
import shlex
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import onnx
import pytest

import mcuplan
from mcuplan import limits
from tests.onnx.models import EXPORTED, assert_like_onnxruntime, parsed, saved

TWO_INPUTS = """net (float[batch, time, 2] x, float[3, batch] state) => (float[] y) {
    shape = Shape (x)
    steps = Gather (shape, one)
    count = Cast <to = 1> (steps)
    total = ReduceSum <keepdims = 0> (x, axes)
    mean = Div (total, count)
    y = Add (state, mean)
}"""


def refusal(path, error=mcuplan.UnsupportedModelError, **options):
    with pytest.raises(error) as caught:
        mcuplan.plan(path, **options)
    return str(caught.value)


def test_an_open_length_is_refused_with_the_flag_to_fill_in(tmp_path):
    path = saved(tmp_path, parsed(TWO_INPUTS, one=1, axes=[1, 2]))
    assert re.search(r"--input-shape \S*1,N,2", refusal(path, mcuplan.Error))


@pytest.mark.parametrize("batch", [1, 4])
def test_sizes_of_one_name_follow_each_other(tmp_path, batch):
    path = saved(tmp_path, parsed(TWO_INPUTS, one=1, axes=[1, 2]))
    plan = assert_like_onnxruntime(path, input_shape=[f"x:{batch},5,2"])
    assert [tensor.shape for tensor in plan.graph.inputs] == [(batch, 5, 2), (3, batch)]
    assert "'batch' both" in refusal(path, mcuplan.UsageError, input_shape=[f"x:{batch},5,2", "state:3,2"])


@pytest.mark.parametrize(
    ("sizes", "shape"),
    [
        ("N, 3", (1, 3)),
        ("?, 3", (1, 3)),
        ("4, batch_size", (4, 1)),
        ("seq_len, 3", None),
        ("n, width", None),
        ("samples", None),
    ],
)
def test_only_a_batch_becomes_1(tmp_path, sizes, shape):
    path = saved(tmp_path, parsed(f"net (float[{sizes}] x) => (float[] y) {{ y = Abs (x) }}"))
    if shape:
        assert mcuplan.plan(path).graph.inputs[0].shape == shape
    else:
        assert "--input-shape" in refusal(path, mcuplan.Error)


def test_a_batch_that_cannot_be_1_can_be_given(tmp_path):
    path = saved(tmp_path, parsed("net (float[N, 3] x) => (float[] y) { y = Reshape (x, shape) }", shape=[6]))
    assert "that is with 'x' as [1, 3], which --input-shape can change" in refusal(path)
    assert mcuplan.plan(path, input_shape=["2,3"]).graph.outputs[0].shape == (6,)


def test_unsupported_nodes_are_listed_at_once_with_a_cut(tmp_path):
    text = """net (float[1, 1, 4, 4] x) => (float[] y, float[] z) {
        a = Relu (x)
        found = NonZero (a)
        again = NonZero (a)
        both = Add (found, again)
        y = local.Mystery (both)
        unread = Det (a)
        b = Tanh (a)
        z = MaxPool <kernel_shape = [2, 2], dilations = [2, 2]> (b)
    }"""
    path = saved(tmp_path, parsed(text))
    *lines, advice = (line.strip() for line in refusal(path).splitlines()[1:])
    assert lines == [
        "NonZero (node 1): this operator is not supported",
        "Mystery (node 4): this operator is not supported",
        "MaxPool (node 7): a dilated pool is not supported",
    ]
    cut = shlex.split(advice.removesuffix(" cuts the model before them"))[1::2]
    assert [tensor.name for tensor in mcuplan.plan(path, outputs=cut).graph.outputs] == ["a", "b"]


def test_an_unknown_attribute_is_never_ignored(tmp_path):
    path = saved(tmp_path, parsed("net (float[3] x) => (float[] y) { y = Relu <ceiling = 2.0> (x) }"))
    assert "its attribute 'ceiling' is not supported" in refusal(path)


@pytest.mark.parametrize(("opset", "cause"), [(6, "too old"), (onnx.defs.onnx_opset_version() + 1, "too new")])
def test_opsets_out_of_range(tmp_path, opset, cause):
    message = refusal(saved(tmp_path, parsed("net (float[3] x) => (float[] y) { a = Abs (x)  y = Neg (a) }", opset)))
    assert message.count(cause) == 1


@pytest.fixture
def with_weight_file(tmp_path):
    (folder := tmp_path / "model").mkdir()
    return [Path(shutil.copy(EXPORTED / name, folder)) for name in ("mobile_dynamo.onnx", "mobile_dynamo.onnx.data")]


def test_external_weights_are_part_of_the_model(with_weight_file):
    path, weights = with_weight_file
    before = mcuplan.load(path)
    assert [each.name for each in before.files] == [path.name, weights.name]
    weights.write_bytes(weights.read_bytes()[::-1])
    assert mcuplan.load(path).sha256 != before.sha256
    weights.write_bytes(weights.read_bytes()[:100])
    assert "may be truncated" in refusal(path, mcuplan.InvalidModelError)
    weights.unlink()
    assert f"{weights.name}': is missing" in refusal(path, mcuplan.InvalidModelError)


@pytest.mark.parametrize("way", ["relative", "absolute", "link"])
def test_external_weights_come_only_from_the_models_folder(with_weight_file, way):
    path, weights = with_weight_file
    outside = weights.rename(path.parents[1] / "outside.data")
    weights.symlink_to(outside)
    model = onnx.load(path, load_external_data=False)
    for entry in (entry for tensor in model.graph.initializer for entry in tensor.external_data):
        if entry.key == "location":
            entry.value = {"relative": "../outside.data", "absolute": str(outside), "link": weights.name}[way]
    path.write_bytes(model.SerializeToString())
    assert "outside the model's folder" in refusal(path, mcuplan.InvalidModelError)


def functions(count, calls):
    """Each function calls the next so many times."""
    header = '<domain: "local", opset_import: ["" : 20, "local" : 1]>'
    text = "net (float[3] x) => (float[] y) { y = local.F0 (x) }"
    for i in range(count):
        body = " ".join(f"v{k + 1} = local.F{i + 1} (v{k})" for k in range(calls))
        text += f"\n{header} F{i} (v0) => (v{calls}) {{ {body} }}"
    return f"{text}\n{header} F{count} (a) => (b) {{ b = Neg (a) }}"


ENDLESS = """net (float[3] x) => (float[] y) { y = Loop (, , x) <body = step (int64 i, bool on, float[3] s) =>
    (bool on2, float[3] t) { on2 = Identity (on)  t = Neg (s) }> }"""
HUGE = "net (float[1] x) => (float[] y) { a = ConstantOfShape (huge)  y = Add (a, x) }"
MANY_HUGE = "net (float[1] x) => (float[] y) {{ a0 = ConstantOfShape (large) {} y = Add (a9, x) }}".format(
    " ".join(f"a{i + 1} = Neg (a{i})" for i in range(9))
)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (functions(20, 1), "the nesting of subgraphs and functions"),
        (functions(1, 1).replace("Neg", "local.F0"), "the nesting of subgraphs and functions"),
        (functions(12, 10), "the number of nodes"),
        (ENDLESS, "the number of nodes"),
        (HUGE, "the size in bytes"),
        (MANY_HUGE, "bytes to compute at compile time"),
        ("net (float[1, 1, 1, 1, 1, 1, 1, 1, 1] x) => (float[] y) { y = Abs (x) }", "the rank"),
    ],
    ids=["deep", "recursive", "wide", "endless", "huge", "many huge", "rank"],
)
def test_limits(tmp_path, monkeypatch, text, cause):
    monkeypatch.setattr(limits, "TENSORS", 1000)
    monkeypatch.setattr(limits, "ARENA_BYTES", 10**6)
    assert cause in refusal(saved(tmp_path, parsed(text, huge=[2**20, 2**20], large=[10**5])))


def test_names_stay_text(tmp_path):
    hostile = '*/ #error "{{ 1 / 0 }}"\n\\ <script>??/ \x1b[2J NOT_UTF8'
    model = parsed("net (float[3] x) => (float[] y) { a = Abs (x)  y = Tanh (a) }")
    first, second = model.graph.node
    model.graph.input[0].name = first.input[0] = f"x{hostile}"
    model.graph.output[0].name = second.output[0] = f"y{hostile}"
    first.output[0] = second.input[0] = first.name = hostile
    (path := tmp_path / "net.onnx").write_bytes(model.SerializeToString().replace(b"NOT_UTF8", b"\xff\xfe" * 4))
    assert mcuplan.run(path, [[-1.0, 0.0, 2.0]])[0].ravel().tolist() == pytest.approx([0.7615942, 0, 0.9640276])
    first.op_type = hostile
    assert refusal(saved(tmp_path, model)).isprintable()


@pytest.mark.parametrize(
    ("name", "line"),
    [
        ("model.pt", "torch.onnx.export(model.eval()"),
        ("model.pt2", "torch.export.load("),
        ("model.keras", "from_keras_model("),
        ("model.h5", "from_keras_model("),
        ("model.pkl", "skl2onnx.to_onnx("),
        ("pickle.onnx", "skl2onnx.to_onnx("),
    ],
)
def test_a_training_framework_s_file_gets_the_line_that_exports_it(tmp_path, name, line):
    class Marker:
        def __reduce__(self):
            return Path.touch, (tmp_path / "unpickled",)

    (path := tmp_path / name).write_bytes(content := pickle.dumps(Marker()))
    if path.suffix in (".pt", ".pt2", ".keras"):
        with zipfile.ZipFile(path, "w") as archive:
            archive.writestr("model/data.pkl", content)
    assert line in refusal(path, mcuplan.InvalidModelError)
    assert not (tmp_path / "unpickled").exists()


def test_a_tflite_file_does_not_import_onnx():
    model = Path(__file__).parents[2] / "examples/models/digits.tflite"
    code = "import sys, mcuplan; mcuplan.plan(sys.argv[1]); assert 'onnx' not in sys.modules"
    subprocess.run([sys.executable, "-c", code, model], check=True)
