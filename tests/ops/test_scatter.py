import numpy as np
import pytest

import mcuplan
from tests.ops.cases import Cases
from tests.support import covers, load

TYPES = "float32 int8 uint8 int32 int64 bool"


def add_scatter(net, type, index_shape, shape, constant=False):
    *picks, depth = index_shape
    values = net.random.integers(0, shape[:depth], index_shape).astype(np.int32)
    indices = net.constant(values) if constant else net.given(values)
    updates = net.operand((*picks, *shape[depth:]), type)
    return net.add("SCATTER_ND", [indices, updates, list(shape)], net.like(updates, shape=shape))


@covers("SCATTER_ND", TYPES)
def test_updates_at_the_same_index_add_up():
    net = Cases()
    for type in TYPES.split():
        add_scatter(net, type, (9, 1), (4, 3))
    add_scatter(net, "float32", (2, 3, 2), (3, 2, 5), constant=True)
    add_scatter(net, "float32", (4, 3), (2, 2, 3))
    net.add("SCATTER_ND", [[[1], [3], [1]], [5, 6, 7], [5]], net.tensor((5,), "int32"))  # It is folded.
    net.check("litert")


def test_a_constant_index_out_of_range_is_refused():
    net = Cases()
    net.add("SCATTER_ND", [[[0, 3]], net.input((1,)), [2, 3]], net.tensor((2, 3)))
    with pytest.raises(mcuplan.InvalidModelError, match="No constant index is out of range"):
        mcuplan.plan(load(net))


def test_an_index_out_of_range_stops_the_run():
    net = Cases()
    net.add("SCATTER_ND", [net.input((1, 2), "int32"), [1.0], [2, 3]], net.tensor((2, 3)))
    with pytest.raises(mcuplan.Error, match=r"INDEX|index"):
        mcuplan.run(load(net), [np.int32([[[0, 3]]])])
