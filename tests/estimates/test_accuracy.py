"""Estimates against what gcc links and QEMU traces."""

import contextlib
import random

import pytest

import mcuplan
from mcuplan.ir.program import KernelCall
from mcuplan.ops.custom import Custom
from mcuplan.report.data import describe
from tests.builder import Builder
from tests.interface.programs import DIGITS
from tests.ops.weighted_models import Net
from tests.robustness.originals import original
from tests.schedule.test_control_flow import branch, counting_loop
from tests.support import load


def in_floats():
    net = Net("float32")
    x = net.pool("AVERAGE_POOL_2D", net.convolve(net.activations((1, 8, 8, 3)), (3, 3), 6), (2, 2), (2, 2))
    x = net.add("TRANSPOSE", [x, [0, 3, 1, 2]], net.like(x, shape=[x.shape[axis] for axis in (0, 3, 1, 2)]))
    net.add("SOFTMAX", [x], net.like(x), beta=1.0)
    return net


@pytest.mark.parametrize(
    ("model", "options", "tolerance"),
    [
        (DIGITS, {"target": "cortex-m4", "flash_wait_states": 4, "optimize": "ram"}, 0.15),
        (DIGITS, {"target": "cortex-m55", "max_slice": 20_000}, 0.15),
        (in_floats(), {"target": "cortex-m0"}, 0.35),  # The time of software floats depends on their values.
    ],
)
def test_flash_and_cycles_are_close_to_the_measured_ones(model, options, tolerance):
    (result,) = mcuplan.verify(load(model), samples=1, **options).targets
    report = describe(result.plan)
    assert report["estimated_flash_bytes"] == pytest.approx(result.flash_bytes, abs=2048)
    assert result.flash_bytes <= report["flash_bytes_at_most"]
    assert report["estimated_cycles"] == pytest.approx(result.cycles, rel=tolerance)


@pytest.mark.filterwarnings("ignore::mcuplan.ModelWarning")
def test_every_layer_has_a_cost():
    layers = []
    for seed in range(60):
        with contextlib.suppress(mcuplan.UnsupportedModelError, mcuplan.InvalidModelError):
            layers += mcuplan.plan(load(original(random.Random(seed))), target="cortex-m3", effort="low").layers
    working = [each for each in layers if isinstance(each, KernelCall) and not isinstance(each.operator, Custom)]
    assert len({layer.kernel.macro for layer in working}) > 20
    assert {layer.kernel.macro for layer in working if layer.cost.cycles(layer.rows) <= 0} == set()


def looping(times):
    net = Builder()

    def step(body, counter, x):
        return [branch(net, body, x, *[lambda graph, x: graph.add("TANH", [x], graph.like(x))] * 2)]

    net.output(*counting_loop(net, net, times, [net.input((64,))], step))
    return describe(mcuplan.plan(load(net), target="cortex-m4"))


def test_a_counted_loop_counts_every_round_and_one_branch():
    once, often = looping(1), looping(30)
    tanh = [[each["estimated_cycles"] for each in r["layers"] if each["kind"] == "TANH"] for r in (once, often)]
    assert tanh[1] == pytest.approx([30 * cycles for cycles in tanh[0]], rel=0.01)
    assert tanh[1][0] < often["estimated_cycles"] < sum(tanh[1])
    assert often["not_in_estimates"] == []


def test_a_loop_that_depends_on_the_data_is_named():
    net = Builder()
    condition, body = net.subgraph(), net.subgraph()
    condition.output(condition.add("LESS", [condition.input(()), 100.0], condition.tensor((), "bool")))
    body.output(body.add("ADD", [body.input(()), 3.0], body.tensor(())))
    net.add("WHILE", [net.input(())], [net.tensor(())], cond_subgraph_index=condition, body_subgraph_index=body)
    (note,) = describe(mcuplan.plan(load(net), target="cortex-m4"))["not_in_estimates"]
    assert "more than one round of" in note
    assert "WHILE" in note
