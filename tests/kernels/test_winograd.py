"""Winograd's convolution gives the references' results, and is chosen only where the limits leave room for it."""

import pytest

import mcuplan
from mcuplan.estimates import estimate_cycles, estimate_flash
from mcuplan.options import Options
from mcuplan.report.answer import answer
from tests.firmware.every_kernel import MixedNet
from tests.kernels.choosing import kernels_of, take_turns
from tests.kernels.layers import Layers
from tests.kernels.winograd_layers import AMPLE, chain, extreme_inputs, paying, shapes
from tests.support import assert_matches_reference, load

FORCED = {"optimize": "size"}
"""With this every kernel makes its offers, and no plan is compared with the default one."""


@pytest.fixture
def winograd(monkeypatch):
    take_turns(monkeypatch, lambda layer: layer.is_expanded)


def built(family):
    family(net := Layers(seed=3))
    return net


def expanded(plan):
    return [layer.kernel_name == "Winograd" for layer in plan.layers if layer.multiplies]


@pytest.mark.parametrize(
    "options",
    [
        {"target": "cortex-m4"},
        {"target": "cortex-m4", "flash_wait_states": 5, "reserve_r9": True, "aligned_access": True},
        {"target": "cortex-m3"},
        {"target": "rv32imc", "flash_wait_states": 5, "against": "litert"},
    ],
    ids=["DSP", "DSP in slices of the depth", "Thumb-2", "C"],
)
def test_sizes_around_the_tiles(options, winograd):
    plan = assert_matches_reference(built(shapes), **FORCED, **options)
    assert kernels_of(plan) == {"Winograd"}
    facts = [layer.kernel.parameters for layer in plan.layers]
    assert {each["x"].is_minimal for each in facts} == {False, True}
    assert any(each["block"].slices > 1 for each in facts) == ("flash_wait_states" in options)


def test_it_computes_any_range_of_rows_from_a_ring(winograd, monkeypatch):
    """Without a grain the scheduler asks for single rows, so that every tile lacks its second one."""
    monkeypatch.setattr("mcuplan.kernels.winograd.driver.WinogradTiles.grain", property(lambda _: 1))
    monkeypatch.setattr("mcuplan.kernels.winograd.driver.WinogradKernel.may_spend_flash", True)
    plan = assert_matches_reference(built(chain), target="portable", checked=True, optimize="ram", stream_input=True)
    assert all(expanded(plan)) and any(len(step.layers) > 1 for step in plan.steps)


def test_uint8(winograd):
    net = MixedNet("uint8")
    net.convolve(net.activations((1, 5, 6, 8)), (3, 3), 5, per_channel=False)
    plan = assert_matches_reference(net, target=["cortex-m4", "rv32imc"], against="litert", **FORCED)
    assert kernels_of(plan) == {"Winograd"}


def worst_case(depth):
    net = Layers(seed=0)
    for weight, zero_point in (-128, 127), (127, -128):
        x = net.input((1, 4, 4, depth), "int8", 0.04, zero_point)
        gains = [100 / (255 * 128 * 9 * depth)]
        net.convolution(x, 2, (3, 3), weights=(weight, weight), biases=[0, -5000], gains=gains, ending=("NONE", 3))
    return load(net)


def test_the_largest_sums_that_it_takes(winograd):
    """Four times 9 x 1,820 x 128 x 255 is just below 2^31."""
    model = worst_case(1820)
    inputs = [extreme_inputs(x.shape) for x in model.graphs[0].inputs]
    assert all(expanded(assert_matches_reference(model, target="rv32imc", inputs=inputs, **FORCED)))


def test_it_refuses_sums_that_could_overflow(winograd):
    plan = mcuplan.plan(worst_case(1840), target="rv32imc", **FORCED)
    assert not any(expanded(plan))
    assert all(("Winograd", "No input can take four times a sum beyond 32 bits.") in x.refusals for x in plan.layers)


@pytest.mark.parametrize("target", ["cortex-m3", "cortex-m4", "rv32imc"])
def test_only_a_budget_of_flash_is_spent(target):
    model = load(paying())
    assert not any(expanded(mcuplan.plan(model, target=target, ram_limit="1M")))
    assert not any(expanded(mcuplan.plan(model, target=target, optimize="size", **AMPLE)))
    assert all(expanded(mcuplan.plan(model, target=target, **AMPLE)))


@pytest.mark.parametrize("target", ["cortex-m0", "cortex-m55"])
def test_it_is_not_taken_where_it_is_slower(target):
    assert not any(expanded(mcuplan.plan(load(paying()), target=target, **AMPLE)))


def test_it_is_taken_layer_by_layer():
    model = load(paying())
    full = mcuplan.plan(model, target="cortex-m4", **AMPLE)
    limit = estimate_flash(full, full.options).at_most - 5000
    plan = mcuplan.plan(model, target="cortex-m4", **AMPLE | {"flash_limit": limit})
    assert sorted(expanded(plan)) == [False, True] and estimate_flash(plan, plan.options).at_most <= limit


def test_the_least_ram_stays_within_reach():
    model = load(paying())
    least = mcuplan.plan(model, target="cortex-m4", optimize="ram").ram_bytes
    assert mcuplan.plan(model, target="cortex-m4", **AMPLE | {"ram_limit": least}).ram_bytes <= least


def test_a_constant_pool_is_not_overfilled(tmp_path):
    pools = tmp_path / "pools.toml"
    pools.write_text('[pools.weights]\nkind = "constant"\nsize_hint_bytes = 13000\n')
    assert not any(expanded(mcuplan.plan(load(paying()), target="cortex-m4", pools=pools, **AMPLE)))


def test_a_time_limit_spends_only_the_flash_that_it_needs():
    model = load(paying())
    plans = [mcuplan.plan(model, target="cortex-m4", **limits) for limits in ({}, AMPLE)]
    slow, fast = (estimate_cycles(plan, plan.options).total for plan in plans)
    plan = mcuplan.plan(model, target="cortex-m4", clock="1MHz", time_limit=f"{(9 * slow + fast) // 10}us")
    assert sorted(expanded(plan)) == [False, True]


def test_plan_lists_it_with_limits_that_give_it():
    model = load(paying())
    trades = answer(model, Options(target="cortex-m4"), for_chart=False).report["trade_offs"]
    ((_, ram, _, flash),) = (each["options"].split() for each in trades if "--flash-limit" in each["options"])
    assert all(expanded(mcuplan.plan(model, target="cortex-m4", ram_limit=ram, flash_limit=flash)))
