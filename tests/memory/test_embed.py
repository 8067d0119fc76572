import re
import struct

import numpy as np
import pytest
from circle_schema import circle
from click.testing import CliRunner

from mcuplan import embed
from mcuplan.cli import commands
from mcuplan.errors import InvalidModelError, UnsupportedModelError
from mcuplan.formats import load
from mcuplan.verification.server import run_litert
from tests.builder import Builder
from tests.tflite.test_composites import add_composite, normalisation

TFLM, ONE = b"OfflineMemoryAllocation", b"ONE_execution_plan_table"


def tables(content, name):
    model = circle.Model.ModelT.InitFromPackedBuf(content)
    return [model.buffers[entry.buffer].data.view("<i4").tolist() for entry in model.metadata if entry.name == name]


@pytest.fixture
def on_tflm(capfd):
    """Gives the size of the arena's head, and the outputs."""
    runtime = pytest.importorskip("tflite_micro").runtime

    def run(content, inputs, outputs=1):
        interpreter = runtime.Interpreter.from_bytes(content, arena_size=1 << 20)
        for index, array in enumerate(inputs):
            interpreter.set_input(array, index)
        interpreter.invoke()
        interpreter.print_allocations()
        head = int(re.findall(r"allocation head (\d+)", "".join(capfd.readouterr()))[-1])
        return head, [interpreter.get_output(index).tolist() for index in range(outputs)]

    return run


def dense_chain(widths):
    net = Builder()
    chance = np.random.default_rng(0)
    x = net.input((1, widths[0]))
    for width in widths[1:]:
        weights = chance.normal(size=(width, x.shape[1])).astype(np.float32)
        x = net.add("FULLY_CONNECTED", [x, weights, None], net.tensor((1, width)))
    return net, [chance.normal(size=(1, widths[0])).astype(np.float32)]


def test_tflm_needs_less_memory_for_the_same_outputs(tmp_path, on_tflm):
    net, inputs = dense_chain([96, 64, 64, 128])
    head, outputs = on_tflm(net.build(), inputs)
    assert head == 4 * (128 + 64 + 64)
    assert on_tflm(embed(net.save(tmp_path)), inputs) == (4 * (128 + 64), outputs)


def test_command(tmp_path):
    path, output = dense_chain([96, 64, 64, 128])[0].save(tmp_path), tmp_path / "planned.tflite"
    result = CliRunner().invoke(commands, ["embed", str(path), "-o", str(output)])
    assert result.stdout == f"{output}: the planned tensors take 768 bytes (optimal)\n"
    assert output.read_bytes() == embed(path)


def test_visual_wake_words(shared, on_tflm):
    path = shared / "models/mlperf_vww_int8.tflite"
    inputs = [np.random.default_rng(0).integers(-128, 128, (1, 96, 96, 3), np.int8)]
    head, outputs = on_tflm(path.read_bytes(), inputs)
    assert (head, on_tflm(embed(path), inputs)) == (73728, (55296, outputs))


def test_tensors_that_wait_for_a_loop_survive_it(tmp_path, on_tflm):
    net = Builder()
    condition, body = net.subgraph(), net.subgraph()
    counter, _ = condition.input((1,)), condition.input((64,))
    condition.add("LESS", [counter, [3.0]], condition.tensor((1,), "bool"))
    counter, value = body.input((1,)), body.input((64,))
    doubled = body.add("ADD", [value, value], body.like(value))
    body.output(body.add("ADD", [counter, [1.0]], body.like(counter)), body.add("NEG", [doubled], body.like(value)))
    counter, x = net.input((1,)), net.input((64,))
    waiting = net.add("MUL", [x, x], net.like(x))
    results = [net.like(counter), net.like(x)]
    net.add("WHILE", [counter, x], results, cond_subgraph_index=condition, body_subgraph_index=body)
    net.output(net.add("ADD", [results[1], waiting], net.like(x)))

    content = embed(net.save(tmp_path))
    [[_, subgraphs, count, *offsets]] = tables(content, TFLM)
    assert (subgraphs, count, offsets.count(-1)) == (3, 6 + 4 + 6, 2)
    values = np.arange(64, dtype=np.float32)
    assert on_tflm(content, [np.zeros(1, np.float32), values])[1] == [(values * values - 8 * values).tolist()]


def test_what_tflm_sizes_or_keeps_itself_is_left_to_it(tmp_path):
    net = Builder()
    x = net.add("SECRET", [net.input((8,)), net.variable((8,))], net.tensor((8,)))
    net.add("GATHER", [x, [0, 1, 2]], net.tensor((1,), shape_signature=[-1]))
    [[_, _, _, *offsets]] = tables(embed(net.save(tmp_path)), TFLM)
    assert [offset >= 0 for offset in offsets] == [True, False, True, False, False]


def test_a_composite_is_one_step_whose_input_and_output_share_no_bytes(tmp_path):
    net = Builder()
    x = net.input((2, 8))
    add_composite(net, x, normalisation(net, x.shape))
    (table,) = tables(embed(net.save(tmp_path)), b"OfflineMemoryAllocation")
    assert sorted(table[3:5]) == [0, 64]


def test_a_variable_in_a_later_subgraph_is_refused(tmp_path):
    net, _ = dense_chain([4, 4])
    net.subgraph().variable((4,))
    with pytest.raises(UnsupportedModelError, match=r"net\.tflite: it has a variable tensor outside"):
        embed(net.save(tmp_path))


def test_the_plan_that_an_npu_depends_on_is_not_replaced(tmp_path):
    net = Builder()
    net.add("ethos-u", [net.input((4,))], net.tensor((4,)))
    with pytest.raises(UnsupportedModelError, match="Vela has already planned it"):
        embed(net.save(tmp_path))


def test_weights_after_the_flatbuffer_move_with_it(tmp_path):
    net, inputs = dense_chain([8, 4])
    expected = run_litert(net.build(), [inputs])
    buffer = net.model.buffers[1]
    weights, buffer.data = buffer.data.tobytes(), None
    buffer.offset, buffer.size = 4096, len(weights)
    path = tmp_path / "trailing.tflite"
    path.write_bytes(net.build().ljust(4096, b"\0") + weights)
    content = embed(path)
    assert content.endswith(weights) and (len(content) - len(weights)) % 16 == 0
    np.testing.assert_array_equal(run_litert(content, [inputs]), expected)


def test_only_an_earlier_plan_is_replaced(tmp_path):
    net, _ = dense_chain([8, 4, 4, 4])
    note = circle.Metadata.MetadataT()
    note.name, note.buffer = "note", 1
    net.model.metadata, net.model.description = [note], "kept"
    path = net.save(tmp_path)
    path.write_bytes(embed(path))
    content = embed(load(path), planner="bump")
    assert tables(content, TFLM) == [[1, 1, 7, 0, 32, -1, 48, -1, 64, -1]]
    assert tables(content, b"note") == [net.model.buffers[1].data.view("<i4").tolist()]
    assert circle.Model.Model.GetRootAs(content).Description() == b"kept"


def test_damage_that_only_embedding_meets(tmp_path):
    net, _ = dense_chain([4, 4])
    net.model.buffers.append(circle.Buffer.BufferT())
    content = bytearray(net.build())
    root = circle.Model.Model.GetRootAs(content)._tab
    struct.pack_into("<I", content, root.Vector(root.Offset(12)) + 8, 1 << 30)
    (tmp_path / "net.tflite").write_bytes(content)
    with pytest.raises(InvalidModelError, match="damaged"):
        embed(tmp_path / "net.tflite")


def test_circle_table_of_input_relu_and_sink(tmp_path):
    net = Builder("circle")
    net.add("RELU", [net.input((4,))], net.tensor((4,)))
    content = embed(net.save(tmp_path), planner="bump")
    assert content[4:8] == b"CIR0"
    assert tables(content, ONE) == [[3, 0, 2, 0, 0, 1, 2, 1, 16, 2, 2, 2, 16]]


def test_circle_nodes_are_numbered_as_luci_walks_them(tmp_path):
    net = Builder("circle")
    left, right = net.add("SPLIT", [1, net.input((1, 32))], [net.tensor((1, 16)), net.tensor((1, 16))], num_splits=2)
    dense = net.add("FULLY_CONNECTED", [left, np.ones((8, 16), np.float32), None], net.tensor((1, 8)))
    net.output(dense, net.add("RESHAPE", [right], net.tensor((16,)), new_shape=(16,)))
    # Each node's size, first step and last step, in the order of the walk.
    nodes = {
        "axis": (4, 0, 11),
        "input": (128, 0, 11),
        "split": None,
        "right": (64, 2, 5),
        "shape": (4, 0, 11),
        "reshape": (64, 5, 11),
        "second sink": None,
        "left": (64, 2, 10),
        "weights": (512, 0, 11),
        "no bias": None,
        "dense": (32, 10, 11),
        "first sink": None,
    }
    [[count, *words]] = tables(embed(net.save(tmp_path)), ONE)
    assert (count, words[0::4], words[1::4], words[2::4]) == (12, list(range(12)), [2] * 12, list(range(12)))
    offsets = dict(zip(nodes, words[3::4], strict=True))
    assert (offsets["first sink"], offsets["second sink"]) == (offsets["dense"], offsets["reshape"])
    for step in range(12):
        live = {name: node[0] for name, node in nodes.items() if node and node[1] <= step <= node[2]}
        used = [offsets[name] + byte for name, size in live.items() for byte in range(size)]
        assert len(used) == len(set(used)), step
