import pytest
from circle_schema import circle

import mcuplan
from tests.builder import Builder
from tests.support import assert_matches_reference, load


def add_composite(graph, x, decomposition, count=1):
    outputs = graph.add("STABLEHLO_COMPOSITE", [x], [graph.like(x) for _ in range(count)])
    operator, options = graph.table.operators[-1], circle.StableHLOCompositeOptions.StableHLOCompositeOptionsT()
    options.name, options.decompositionSubgraphIndex, options.compositeAttributes = "test", decomposition.index, [0]
    operator.builtinOptions2Type = circle.BuiltinOptions2.BuiltinOptions2.StableHLOCompositeOptions
    operator.builtinOptions2 = options
    return outputs


def normalisation(net, shape):
    graph = net.subgraph()
    x, single = graph.input(shape), (*shape[:-1], 1)
    mean = graph.add("MEAN", [graph.add("MUL", [x, x], graph.like(x)), [-1]], graph.tensor(single), keep_dims=True)
    root = graph.add("RSQRT", [graph.add("ADD", [mean, 1e-6], graph.like(mean))], graph.like(mean))
    graph.add("MUL", [x, root], graph.like(x))
    return graph


def test_composites_that_nest_and_share_a_decomposition():
    net = Builder()
    x = net.input((3, 8))
    inner, outer = normalisation(net, x.shape), net.subgraph()
    (first,) = add_composite(outer, outer.input(x.shape), inner)
    outer.output(first, outer.add("ADD", [first, 2.0], outer.like(x)))
    _, shifted = add_composite(net, x, outer, count=2)
    add_composite(net, shifted, inner)
    plan = assert_matches_reference(net, against="litert")
    assert [each.kind for each in plan.graph.operators] == ["LAYER_NORM", "ADD", "LAYER_NORM"]


def test_composites_that_multiply_beyond_the_limit_are_refused():
    net = Builder()
    inner = normalisation(net, (2,))
    for graph in [*(net.subgraph() for _ in range(9)), net]:
        x = graph.input((2,))
        for _ in range(10):
            (x,) = add_composite(graph, x, inner)
        inner = graph
    with pytest.raises(mcuplan.UnsupportedModelError, match="the number of operators"):
        load(net)


def test_a_decomposition_with_other_operands_is_refused():
    net = Builder()
    add_composite(net, net.input((2,), "int32"), normalisation(net, (2,)))
    with pytest.raises(mcuplan.InvalidModelError, match="do not match those of its decomposition"):
        load(net)
