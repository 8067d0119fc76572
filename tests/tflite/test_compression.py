"""Weights in look-up tables, as TFLM's compression tool writes them, and in float16."""

import flatbuffers
import numpy as np
import pytest
from circle_schema import circle

import mcuplan
from mcuplan.formats.tflite.graphs import needs_own_runtime
from tests.ops.cases import Cases
from tests.support import assert_matches_reference, covers, load


def packed(indices, bits):
    text = "".join(f"{index:0{bits}b}" for index in indices.ravel())
    return bytes(int(text[start : start + 8].ljust(8, "0"), 2) for start in range(0, len(text), 8))


def add_decoded(net, shape, type, bits, axis=None, length=None, method=0):
    channels, length = 1 if axis is None else shape[axis], length or 2**bits
    indices, tables = net.random.integers(0, length, shape), net.draw((channels, length), type)
    header = bytes([method, 1, 0, 0, 1, bits, length]).ljust(16, b"\0")
    inputs = [np.frombuffer(each, np.uint8) for each in (packed(indices, bits), header + tables.tobytes())]
    quantization = {} if type == "float32" else {"scale": [0.002] * channels, "axis": axis or 0}
    return net.add("TFLM_DECODE", inputs, net.tensor(shape, type, **quantization))


@covers("TFLM_DECODE", "any")
def test_every_width_with_one_table_or_one_for_each_channel():
    net = Cases()
    x = net.operand((1, 33), "int8")
    for bits in range(1, 8):
        weights = add_decoded(net, (5, 33), "int8", bits, axis=[None, 0][bits % 2], length=min(2**bits, 100))
        net.add("FULLY_CONNECTED", [x, weights, None], net.result((1, 5), "int8"))
    add_decoded(net, (1, 3, 3, 5), "int8", 3, axis=3)
    for type in "float32", "int16", "int32", "int64":
        add_decoded(net, (7, 3), type, 2, length=3)
    assert {each.kind for each in net.check("tflm").graph.operators} == {"FULLY_CONNECTED"}


def test_compressed_weights_stay_small():
    net = Cases()
    weights = add_decoded(net, (24, 256), "int8", 3)
    net.add("FULLY_CONNECTED", [net.operand((1, 256), "int8"), weights, None], net.result((1, 24), "int8", 200))
    assert [layer.is_packed for layer in net.check("tflm").layers] == [True]


def test_float16_weights_stay_small_where_flash_counts():
    net = Cases()
    values = np.float16(net.random.normal(0, 1, (24, 256)) * 10.0 ** net.random.integers(-8, 2, (24, 1)))
    weights = net.add("DEQUANTIZE", [values], net.tensor(values.shape))
    rows = [net.operand((1, 256), "float32"), weights, None]
    # Each output is scaled back to about 1, so that an error in the subnormal rows would show too.
    sums = net.add("FULLY_CONNECTED", rows, net.tensor((1, 24)))
    net.add("DIV", [net.add("ABS", [sums], net.like(sums)), np.float32(abs(values).max(axis=1)) + 1e-9], net.like(sums))
    assert net.check("litert", optimize="size").layers[0].kernel_name.endswith("from float16")


def test_other_methods_are_refused():
    net = Cases()
    add_decoded(net, (4,), "int8", 2, method=1)
    with pytest.raises(mcuplan.UnsupportedModelError, match="Huffman"):
        mcuplan.plan(load(net))


def described_in_metadata(indices, bits, tables):
    net = Cases()
    weights = net.tensor(indices.shape, data=packed(indices, bits))
    net.add("FULLY_CONNECTED", [net.input((1, indices.shape[1])), weights, None], net.tensor((1, len(indices))))

    builder = flatbuffers.Builder()
    builder.StartObject(3)
    builder.PrependInt32Slot(0, weights.index, 0)
    builder.PrependUint32Slot(1, net.constant(tables).table.buffer, 0)
    builder.PrependUint8Slot(2, bits, 0)
    table = builder.EndObject()
    for slot in 0, 1:  # A subgraph holds that table, and the root holds the subgraph.
        builder.StartVector(4, 1, 4)
        builder.PrependUOffsetTRelative(table)
        vector = builder.EndVector()
        builder.StartObject(2)
        builder.PrependUOffsetTRelativeSlot(slot, vector, 0)
        table = builder.EndObject()
    builder.Finish(table)
    entry = circle.Metadata.MetadataT()
    entry.name, entry.buffer = "COMPRESSION_METADATA", net.constant(np.uint8(builder.Output())).table.buffer
    net.model.metadata = [entry]
    return net


def test_tables_that_the_metadata_describes():
    indices, tables, x = np.array([[4, 0, 3], [2, 1, 4]]), np.float32([-2, 0.5, 1, 3, 8]), np.float32([[[1, 10, 100]]])
    net = described_in_metadata(indices, 3, tables)
    assert_matches_reference(net, inputs=[x], against=[x @ tables[indices].T], cflags=["-O0"])
    assert needs_own_runtime(load(net))
    with pytest.raises(mcuplan.InvalidModelError, match="beyond their table"):
        load(described_in_metadata(indices, 3, tables[:4]))
