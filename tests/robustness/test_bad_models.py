"""Each way in which a model can be bad has a message of its own, and each harmless oddity is accepted."""

import io
import math
import re
import zipfile

import numpy as np
import pytest
from circle_schema import circle

import mcuplan
from mcuplan import limits
from tests.builder import Builder
from tests.support import assert_matches_reference


class Dense(Builder):
    """x -> FULLY_CONNECTED -> y -> RELU -> z"""

    def __init__(self):
        super().__init__()
        self.x = self.input((1, 4), "int8", 0.1, name="x")
        self.weights = self.constant(np.arange(-6, 6).reshape(3, 4), "int8", 0.05, name="weights")
        self.bias = self.constant([5, -70, 9], "int32", 0.005, name="bias")
        self.y = self.add("FULLY_CONNECTED", [self.x, self.weights, self.bias], self.like(self.x, shape=(1, 3)))
        self.z = self.add("RELU", [self.y], self.like(self.y, name="z"))
        self.output(self.z)
        self.dense, self.relu = self.table.operators

    def changed(self, path, value):
        *steps, field = path.split(".")
        table = self
        for step in steps:
            table = getattr(table, step)
        setattr(table, field, value)
        return self

    @property
    def stored_weights(self):
        return self.model.buffers[self.weights.table.buffer]


def assert_refused(folder, content, cause):
    path = folder / "bad.tflite"
    path.write_bytes(content.build() if isinstance(content, Builder) else content)
    with pytest.raises(mcuplan.Error, match=f"(?s)^{re.escape(str(path))}: .*{cause}") as caught:
        mcuplan.compile(path, folder / "gen")
    assert caught.value.exit_status == 2
    assert not (folder / "gen").exists()


def archive(member):
    with zipfile.ZipFile(content := io.BytesIO(), "w") as file:
        file.writestr(member, "{}")
    return content.getvalue()


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "is empty"),
        (b"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 1\n", "Git LFS pointer"),
        (b"\x08\x09\x12\x07pytorch\x1a\x032.1", "ONNX"),
        (b"\x89HDF\r\n\x1a\n" + bytes(40), "Keras file"),
        (archive("metadata.json"), "Keras file"),
        (archive("net.tflite"), "zip archive"),
        (b"unsigned char model[] = {\r\n  0x1c, 0x00, 0x00, 0x00, 0x54, 0x46, 0x4c, 0x33};", "truncated"),
        (b"hello, world", "neither TFL3 nor CIR0"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_file_of_another_kind(tmp_path, content, cause):
    assert_refused(tmp_path, content, cause)


def test_a_file_cut_anywhere(tmp_path):
    content = Dense().build()
    for length in range(8, len(content.rstrip(b"\0")), 7):
        assert_refused(tmp_path, content[:length], "truncated")


@pytest.mark.parametrize(
    ("field", "value", "cause"),
    [
        ("dense.inputs", [0, 99, 2], "tensor index 99 is out of range"),
        ("dense.opcodeIndex", 7, "operator code index 7 is out of range"),
        ("table.outputs", [-2], "output tensor index -2 is out of range"),
        ("weights.table.buffer", 50, "'weights'.* buffer index 50 is out of range"),
        ("stored_weights.data", np.zeros(11, np.uint8), "'weights'.* has 11 bytes, but int8 .3, 4. takes 12"),
        ("x.table.shape", [-1, 4], "'x'.* negative size"),
        ("x.table.shape", [2**31 - 1] * 4, "'x'.* size in bytes is .* above mcuplan's limit"),
        ("z.table.shape", [1, 4], "'z' is declared as .1, 4., but its inputs give .1, 3."),
        ("dense.inputs", [4, 1, 2], "reads tensor 'z' before RELU .* cycle"),
        ("table.inputs", [], "reads tensor 'x', which has no data and is never written"),
        ("dense.outputs", [4], "'z' is written twice"),
        ("x.table.quantization.scale", [-0.1], "'x'.* finite and not negative"),
        ("weights.table.quantization.scale", [math.nan], "'weights'.* scale is nan"),
        ("y.table.quantization.scale", [0.0], "the output's scale is not 0"),
        ("x.table.quantization.zeroPoint", [128], "zero point 128 lies outside int8"),
        ("weights.table.sparsity", circle.SparsityParameters.SparsityParametersT(), "sparse, but its shape"),
        ("weights.table.compressionType", 1, "external weights"),
        ("x.table.shape", [1] * limits.RANK + [4], "above mcuplan's limit of 8"),
        ("model.subgraphs", [], "no subgraph"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_damaged_field(tmp_path, field, value, cause):
    assert_refused(tmp_path, Dense().changed(field, value), cause)


def test_two_codes_for_one_operator(tmp_path):
    net = Dense()
    net.model.operatorCodes[1].builtinCode += 2
    assert_refused(tmp_path, net, "two different codes, 19 and 21")


def test_damage_in_a_field_that_only_verification_reads(tmp_path):
    content = bytearray(Dense().changed("model.description", "a model").build())
    root = circle.Model.Model.GetRootAs(content, 0)._tab
    content[root.Pos + root.Offset(10) + 3] = 0x70
    (path := tmp_path / "bad.tflite").write_bytes(content)
    with pytest.raises(mcuplan.InvalidModelError, match=r"bad\.tflite: is truncated or damaged"):
        mcuplan.verify(path)


def test_compressed_weights(tmp_path):
    entry = circle.Metadata.MetadataT()
    entry.name = "COMPRESSION_METADATA"
    assert_refused(tmp_path, Dense().changed("model.metadata", [entry]), "compressed weights")


def test_a_handle_used_as_a_value(tmp_path):
    net = Builder()
    handle = net.add("VAR_HANDLE", [], net.tensor((2,)), shared_name="total")
    net.add("ADD", [net.input((2,)), handle], net.tensor((2,)))
    assert_refused(tmp_path, net, "'t0' is the handle of a variable")


def test_a_small_file_that_asks_for_huge_tables(tmp_path):
    net = Builder()
    net.add("RESIZE_BILINEAR", [net.input((1, 2, 2, 1)), [1, 2**24]], net.tensor((1, 1, 2**24, 1)))
    assert_refused(tmp_path, net, "new height and width are below")


def nested_branches(depth, last=None):
    """Both branches of each IF are the next subgraph; those of the last are `last`, or do nothing."""
    net = Builder()
    graphs = [net, *(net.subgraph() for _ in range(depth))]
    flags = [graph.input((), "bool") for graph in graphs]
    for graph, flag, inner in zip(graphs, flags, [*graphs[1:], last], strict=True):
        branches = {"then_subgraph_index": inner, "else_subgraph_index": inner}
        graph.output(flag if inner is None else graph.add("IF", [flag, flag], graph.like(flag), **branches))
    return net


def test_subgraphs_that_recur_nest_too_deeply_or_multiply(tmp_path):
    assert_refused(tmp_path, nested_branches(2, last=1), "subgraph 1 is recursive")
    assert_refused(tmp_path, nested_branches(limits.NESTING + 2), "nesting of subgraphs")
    assert_refused(tmp_path, nested_branches(limits.NESTING - 1), "counting each use of a subgraph")


@pytest.mark.parametrize(("field", "limit"), [("tensors", limits.TENSORS), ("operators", limits.OPERATORS)])
def test_too_many(tmp_path, field, limit):
    net = Builder()
    net.input((1,))
    empty = getattr(getattr(circle, kind := field[:-1].title()), f"{kind}T")()
    empty.inputs = empty.outputs = ()
    setattr(net.table, field, [empty] * (limit + 1))
    assert_refused(tmp_path, net, f"number of {field} is {limit + 1:,}, above")


def test_a_file_that_is_too_large(tmp_path):
    with (path := tmp_path / "large.tflite").open("wb") as file:
        file.truncate(limits.FILE_BYTES + 1)
    with pytest.raises(mcuplan.UnsupportedModelError, match="the file's size is 134,217,729, above"):
        mcuplan.load(path)


def test_an_arena_that_is_too_large(tmp_path):
    net = Builder()
    for _ in range(5):
        x = net.input((limits.TENSOR_BYTES // 4,))
        net.add("NEG", [x], net.like(x))
    assert_refused(tmp_path, net, "above mcuplan's limit of 1,073,741,824")


def unnamed(net):
    for tensor in net.table.tensors:
        tensor.name = None


def named_alike(net):
    for tensor in net.table.tensors:
        tensor.name = "same"


def old_operator_codes(net):
    for code in net.model.operatorCodes:
        code.builtinCode = 0


def subnormal_scale_on_zeros(net):
    net.stored_weights.data = np.zeros(12, np.uint8)
    net.model.buffers[net.bias.table.buffer].data = np.zeros(12, np.uint8)
    net.weights.table.quantization.scale, net.bias.table.quantization.scale = [1e-42], [0.0]
    net.add("ADD", [net.x, net.x], y := net.like(net.x))
    net.output(y)


def unused_input(net):
    net.input((2, 2))


def omitted_bias(net):
    net.dense.inputs[2] = -1


def scalar_and_empty(net):
    for x in (net.input(()), net.input((0, 3))):
        net.output(net.add("NEG", [x], net.like(x)))


@pytest.mark.parametrize(
    "oddity",
    [unnamed, named_alike, old_operator_codes, subnormal_scale_on_zeros, unused_input, omitted_bias, scalar_and_empty],
)
def test_an_ordinary_oddity(oddity):
    oddity(net := Dense())
    assert_matches_reference(net, against="litert")


def test_empty_operands_beside_the_state():
    net = Builder()
    net.add("BATCH_MATMUL", [net.input((0, 2)), net.variable((2, 2))], net.tensor((0, 2)))
    net.add("CONCATENATION", [net.input((3,)), net.variable((0,))], net.tensor((3,)))
    values = [np.zeros((0, 2), np.float32), np.float32([1, 2, 3])]
    assert_matches_reference(net, inputs=values, against=values)


def test_weights_after_the_flatbuffer_and_trailing_metadata():
    inputs = [np.random.default_rng(0).integers(-128, 128, (8, 1, 4), np.int8)]
    net = Dense()
    weights, net.stored_weights.data = net.stored_weights.data.tobytes(), None
    net.stored_weights.offset, net.stored_weights.size = 4096, len(weights)
    moved = net.build().ljust(4096, b"\0") + weights + archive("labels.txt")
    ordinary, odd = (assert_matches_reference(model, inputs=inputs) for model in (Dense(), moved))
    assert ordinary.graph.operators[0].weights.value.tolist() == odd.graph.operators[0].weights.value.tolist()
