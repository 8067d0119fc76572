"""The tuned kernels for reductions and positions, and the edges of the pools' arithmetic."""

import itertools

import numpy as np
import pytest

from tests.kernels import map_layers as layers
from tests.kernels.choosing import kernels_of, take_turns
from tests.kernels.map_layers import Maps
from tests.ops.weighted_models import Net
from tests.support import assert_matches_reference

WITHOUT_FLOAT_VECTORS = {"cflags": ["-mcpu=cortex-m55+nomve.fp"]}
UNUSUAL = np.float32([np.nan, np.inf, -np.inf, -0.0])


@pytest.fixture
def check(monkeypatch):
    def run(net, inputs, names, target, against="litert", **options):
        take_turns(monkeypatch)
        plan = assert_matches_reference(net, against=against, inputs=inputs, target=target, **options)
        assert kernels_of(plan) - {""} == set(names)

    return run


def test_scalar_extremes_and_floats(check):
    net = layers.float_reductions(layers.largest_and_smallest(Maps()))
    check(net, net.values, ["scalar reduction"], "cortex-m4")


@pytest.mark.parametrize(
    ("against", "types", "index", "options"),
    [
        ("tflm", ["int8", "float32"], "int32", {"reserve_r9": True, "optimize": "ram"}),
        ("tflm", ["float32"], "int32", WITHOUT_FLOAT_VECTORS),
        ("litert", ["uint8", "int32"], "int64", {"cc": "clang"}),
    ],
)
def test_helium_positions(check, against, types, index, options):
    """With ties, with lanes that are left over, and with a NaN in the first place and in others."""
    net, shapes = Maps(), [(2, 2), (3, 5, 21), (9, 3), (4, 2, 7), (7, 300)]
    for kind, type, shape in itertools.product(["ARG_MAX", "ARG_MIN"], types, shapes):
        ends = UNUSUAL if type == "float32" else [np.iinfo(type).min, np.iinfo(type).max]
        x = net.given(net.random.choice(np.array([*ends, *range(9)], type), shape), **net.quantization(type, 8))
        net.add(kind, [x, np.int32([-1])], net.tensor(shape[:-1], index), output_type=index)
    check(net, net.values, ["Helium position"], "cortex-m55", against, **options)


@pytest.mark.parametrize(
    ("kernel", "target", "options"),
    [
        ("scalar pooling", "portable", {}),
        ("Helium float global pool", "cortex-m55", {"optimize": "ram"}),
        ("Helium float global pool", "cortex-m55", WITHOUT_FLOAT_VECTORS),
    ],
)
def test_float_pools_clamp_infinities_and_pass_over_nan(check, kernel, target, options):
    net, inputs = Net("float32"), []
    for kind, (channels, activation) in itertools.product(
        ["MAX_POOL_2D", "AVERAGE_POOL_2D"], [(3, "NONE"), (16, "RELU6"), (21, "NONE")]
    ):
        shape = (1, 2, 3 if "global" in kernel else 4, channels)
        net.pool(kind, net.activations(shape), (2, 3), (1, 1), "VALID", activation)
        values = net.random.uniform(-9, 7, (5, *shape)).astype(np.float32)
        values[:4, 0, 0, 0], values[:4, 0, :, :, 1] = UNUSUAL[:, None], UNUSUAL[:, None, None]
        inputs.append(values)
    check(net, inputs, [kernel], target, against="tflm", **options)


@pytest.mark.parametrize("type", ["int8", "uint8", "int16"])
def test_scalar_means_round_as_a_division_does(check, type):
    """The windows are the largest that is unrolled, the largest that takes a reciprocal, and one that divides."""
    net, inputs, limits, shape = Net(type), [], np.iinfo(type), (1, 12, 17, 2)
    for taps in (3, 6), (8, 16), (10, 13):
        net.pool("AVERAGE_POOL_2D", net.activations(shape), taps, (1, 8), "SAME")
        spans = (limits.min, limits.min + 1), (limits.max - 1, limits.max), (limits.min, limits.max)
        inputs.append(np.array([net.random.integers(*span, shape, endpoint=True) for span in spans], type))
    check(net, inputs, ["scalar pooling"], "portable")
