"""The kernels that only serve products of two activations, at sizes around their tiles."""

import math

import pytest

from mcuplan.codegen import render
from tests.interface.review import findings
from tests.kernels.choosing import kernels_of, take_turns
from tests.kernels.wide_layers import worst_products
from tests.ops.test_dense import add_fully_connected
from tests.ops.weighted_models import Net
from tests.support import assert_matches_reference

HELIUM, THUMB1, IN_C = "Helium matrices", "matrices on Thumb-1 64-bit tiles", "matrices"
SHAPES = [
    (2, 1, 4, ""),
    (3, 9, 1, ""),
    (2, 17, 3, ""),
    (1, 8, 2, "y"),
    (2, 7, 23, ""),
    (2, 7, 23, ""),
    (1, 5, 131, ""),
    (3, 133, 6, "y"),
    (5, 35, 9, "x"),
    (5, 35, 9, "x"),
    (2, 16, 8, "xy"),
]
"""Rows, depth, columns and adjoints. A shape that comes again gets its next candidate."""


def add_products(net):
    """Every third output has a scale so small that most of its values saturate."""
    for index, (rows, depth, columns, adjoints) in enumerate(SHAPES):
        left = net.activations((2, *((depth, rows) if "x" in adjoints else (rows, depth))))
        right = net.activations((2, *((columns, depth) if "y" in adjoints else (depth, columns))))
        output = net.tensor((2, rows, columns), net.type, **net.quantization(math.sqrt(depth) * (index % 3 * 3 + 0.3)))
        net.add("BATCH_MATMUL", [left, right], output, adjoint_lhs="x" in adjoints, adjoint_rhs="y" in adjoints)


@pytest.mark.parametrize(
    ("type", "target", "kernel", "options"),
    [
        ("int8", "cortex-m55", HELIUM, {"reserve_r9": True}),
        ("int8", "cortex-m55", HELIUM, {"against": "litert"}),
        ("int16", "cortex-m55", HELIUM, {"reserve_r9": True, "cc": "clang"}),
        ("float32", "cortex-m55", HELIUM, {}),
        ("float32", "cortex-m55", HELIUM, {"cflags": ["-O1", "-mcpu=cortex-m55+nomve.fp"]}),
        ("int16", "cortex-m0", THUMB1, {"cflags": ["-O1"]}),
        ("int16", "portable", IN_C, {}),
    ],
)
def test_sizes(type, target, kernel, options, monkeypatch):
    take_turns(monkeypatch, lambda layer: layer.kernel_name == kernel)
    add_products(net := Net(type))
    if type == "int8":
        for channels in 3, 10:
            add_fully_connected(net, (2, 21), 21, channels, constant=False)
    plan = assert_matches_reference(net, target=target, **options)
    assert kernels_of(plan) == {kernel, *[IN_C] * (kernel == THUMB1)}  # One row is never packed.
    assert not [finding for text in render(plan).values() for finding in findings(text)]


@pytest.mark.parametrize(
    ("type", "target", "kernel", "options"),
    [
        ("int8", "cortex-m55", HELIUM, {}),
        ("int16", "cortex-m55", HELIUM, {}),
        ("int16", "cortex-m0", THUMB1, {"reserve_r9": True}),
        ("int16", "rv32imc", IN_C, {}),
    ],
)
def test_worst_values(type, target, kernel, options, monkeypatch):
    take_turns(monkeypatch, lambda layer: layer.kernel_name == kernel)
    net, inputs = worst_products(type)
    assert kernel in kernels_of(assert_matches_reference(net, target=target, inputs=inputs, **options))
