"""Each way of saving memory happens where it should. The expected sizes are worked out from the shapes."""

import dataclasses
import re

import numpy as np
import pytest

import mcuplan
from mcuplan.ir.arguments import Scratch
from mcuplan.ir.cost import Cost
from mcuplan.ir.program import Choice
from mcuplan.kernels.cutting import with_candidates
from mcuplan.planning import check_layout
from mcuplan.plans import RegionAddress
from mcuplan.schedule import boundary, chains, storage
from mcuplan.schedule.rings import with_ring
from tests.builder import Builder
from tests.kernels.layers import Layers
from tests.ops.weighted_models import Net
from tests.schedule.test_control_flow import handle
from tests.support import assert_matches_reference, load


def scratch_bytes(plan):
    return max((step.scratch.size for step in plan.steps if step.scratch), default=0)


def bottleneck():
    """[1, 40, 8, 4] grows to 32 channels, is filtered twice, and is pooled."""
    net = Layers(0)
    x = net.depthwise(net.depthwise(net.convolution((1, 40, 8, 4), 32)))
    net.pool("AVERAGE_POOL_2D", x, (40, 8), (1, 1), "VALID")
    return net


def ring_bytes(plan):
    return [buffer.size for whole, buffer in plan.schedule.buffers.items() if buffer.size < whole.size]


def test_a_mean_takes_a_narrow_image_row_by_row():
    net = Layers(0)
    x = net.convolution((1, 16, 2, 2), 20)
    net.add("MEAN", [x, [1, 2]], net.like(x, shape=(1, 20)))
    assert ring_bytes(assert_matches_reference(net, target="cortex-m4", optimize="ram")) == [2 * 20]


def test_a_float_layer_on_helium_takes_a_time_series_row_by_row():
    net = Net("float32")
    x = net.add("DEQUANTIZE", [net.input((1, 12, 1, 32), "int8", 0.02, 3)], net.tensor((1, 12, 1, 32)))
    net.convolve(x, (1, 1), 3)
    assert ring_bytes(assert_matches_reference(net, target="cortex-m55", optimize="ram")) == [4 * 32]


@pytest.mark.parametrize("type", ["float32", "int16"])
def test_a_large_window_on_helium_can_do_without_scratch(type):
    """It is the window of micro_speech. The portable kernel needs no scratch, so its RAM is the limit to meet."""
    net = Net(type)
    net.convolve(net.activations((1, 25, 20, 1)), (10, 8), 8, strides=(2, 2))
    limit = mcuplan.plan(load(net), target="portable", optimize="ram").ram_bytes
    plan = assert_matches_reference(net, target="cortex-m55", ram_limit=limit)
    assert not plan.layers[0].scratches


def test_a_copied_slice_of_a_result_that_was_computed_in_place():
    net = Builder()
    x = net.input((50, 4))
    part = net.add("SLICE", [net.add("NEG", [x], net.like(x)), [1, 0], [2, 4]], net.tensor((2, 4)))
    net.add(
        "CONCATENATION", [net.add("TILE", [part, [1, 40]], net.tensor((2, 160))), part], net.tensor((2, 164)), axis=1
    )
    assert "slice" in [layer.label for layer in assert_matches_reference(net, against="litert").layers]


def test_reshapes_splits_and_concatenations_are_views():
    net = Builder()
    a, b = net.input((2, 6)), net.input((4, 6))
    joined = net.add("CONCATENATION", [a, b], net.tensor((6, 6)), axis=0)
    regrouped = net.add("RESHAPE", [joined, [4, 9]], net.tensor((4, 9)))
    net.add("SPLIT", [0, regrouped], [net.tensor((2, 9)), net.tensor((2, 9))], num_splits=2)
    plan = assert_matches_reference(net)
    assert not plan.layers
    assert plan.ram_bytes == 36 * 4


def test_a_small_slice_is_copied_rather_than_keep_its_source_alive():
    net = Builder()
    corner = net.add("SLICE", [net.input((100, 10)), [0, 0], [1, 10]], net.tensor((1, 10)))
    net.add("TILE", [corner, [100, 1]], net.tensor((100, 10)))
    assert assert_matches_reference(net, against="litert").ram_bytes == 1000 * 4 + 10 * 4


def test_elementwise_operators_work_in_place_unless_the_input_is_preserved():
    net = Builder()
    x = net.input((1, 100))
    net.add("NEG", [net.add("ABS", [x], net.like(x))], net.like(x))
    assert assert_matches_reference(net).ram_bytes == 400
    assert assert_matches_reference(net, preserve_inputs=True).ram_bytes == 800


def test_branches_are_finished_one_at_a_time():
    net = Builder()
    x = net.input((1, 10))
    wide = [net.add("TILE", [x, [1, 100]], net.tensor((1, 1000))) for _ in range(4)]
    for tensor in wide:
        net.add("SUM", [tensor, [1]], net.tensor((1,)))
    assert assert_matches_reference(net, against="litert").ram_bytes < 2 * 4000


def test_an_unrolled_loop_computes_each_input_product_only_when_it_is_needed(tmp_path):
    net = Builder()
    products = [net.add("TILE", [net.input((1, 1)), [1, 100]], net.tensor((1, 100))) for _ in range(80)]
    total = products.pop()
    for product in reversed(products):
        total = net.add("ADD", [product, net.add("NEG", [total], net.like(total))], net.like(total))
    assert mcuplan.plan(net.save(tmp_path), effort="low").ram_bytes <= 80 * 4 + 3 * 400


def test_an_output_overlaps_its_input_in_both_directions():
    plan = assert_matches_reference(bottleneck())
    row = 8 * 32
    assert plan.ram_bytes <= (40 + 2) * row + scratch_bytes(plan) + 4 * 32
    assert {step.calls[0].first_row == 0 for step in plan.steps if step.overlap} == {True, False}


def test_chains_run_through_rings_and_a_streamed_input_is_never_whole():
    rings, input_row = (3 + 3 + 1) * 8 * 32, 8 * 4
    plan = assert_matches_reference(bottleneck(), optimize="ram")
    assert plan.ram_bytes <= 40 * input_row + rings + 32 + scratch_bytes(plan)
    plan = assert_matches_reference(bottleneck(), optimize="ram", stream_input=True)
    assert plan.ram_bytes <= input_row + rings + 32 + scratch_bytes(plan)


def test_the_worked_example_of_the_manual(tmp_path):
    net = Builder()
    x = net.add("TILE", [net.input((1, 6, 1, 1)), [1, 1, 4, 50]], net.tensor((1, 6, 4, 50)))
    weights, options = np.ones((1, 3, 3, 50), np.float32), {"stride_h": 1, "stride_w": 1, "depth_multiplier": 1}
    y = net.add("DEPTHWISE_CONV_2D", [x, weights], net.like(x), padding="SAME", **options)
    net.add("SUM", [y, [2, 3]], net.tensor((1, 6)))
    plan = mcuplan.plan(net.save(tmp_path), optimize="ram")
    assert "".join("ABC"[call.layer] for call in plan.steps[0].calls) == "A" + "ABC" * 5 + "BC"
    assert [plan.location(layer.writes[0].tensor).buffer.size for layer in plan.layers[:2]] == [3 * 800, 800]


def separable_blocks(count):
    net = Layers(0)
    x = net.convolution((1, 30, 8, 4), 32)
    for _ in range(count):
        x = net.convolution(net.depthwise(x), 32)
    net.depthwise(net.pool("AVERAGE_POOL_2D", net.depthwise(x), (30, 8), (1, 1), "VALID"))
    return net


def test_rows_that_only_pass_through_a_round_share_one_ring():
    plan = assert_matches_reference(separable_blocks(3), optimize="ram", stream_input=True, checked=True)
    row = 8 * 32
    # Each of the four depthwise layers reads three rows. The rows that they write would take four more unshared.
    assert plan.ram_bytes < (4 * 3 + 2) * row + scratch_bytes(plan)


def test_a_detector_runs_its_heads_before_it_goes_on():
    net = Layers(0)
    maps = [net.convolution((1, 16, 16, 2), 32)]
    for _ in range(3):
        maps.append(net.pool("MAX_POOL_2D", net.depthwise(maps[-1]), (2, 2), (2, 2)))
    for each in reversed(maps):
        net.convolution(net.depthwise(each), 1)
    assert assert_matches_reference(net, optimize="ram").ram_bytes < 16 * 16 * 32


def test_a_time_series_streams_along_its_length():
    net = Layers(0)
    flat = net.source((1, 600, 2))
    series = net.add("EXPAND_DIMS", [flat, 1], net.like(flat, shape=(1, 1, 600, 2)))
    net.convolution(net.convolution(series, 32, (1, 5)), 2, (1, 3), (1, 2))
    assert assert_matches_reference(net, optimize="ram").ram_bytes < 600 * 32 // 4


def test_an_input_that_is_needed_whole_cannot_be_streamed(tmp_path):
    net = Layers(0)
    net.fully_connected((1, 64), 4)
    with pytest.raises(mcuplan.UnsupportedModelError, match=r"cannot be streamed.*FULLY_CONNECTED"):
        mcuplan.plan(net.save(tmp_path), stream_input=True)


def test_a_larger_ram_limit_never_costs_more_calls(tmp_path):
    path = bottleneck().save(tmp_path)
    with pytest.raises(mcuplan.DoesNotFitError) as refusal:
        mcuplan.plan(path, ram_limit=100)
    least = int(re.search(r"--ram-limit (\d+)", str(refusal.value))[1])
    with pytest.raises(mcuplan.DoesNotFitError):
        mcuplan.plan(path, ram_limit=least - 1)

    limits = range(least, mcuplan.plan(path).ram_bytes + 1000, 1000)
    plans = [mcuplan.plan(path, ram_limit=limit) for limit in limits]
    calls = [sum(len(step.calls) for step in plan.steps) for plan in plans]
    assert all(plan.ram_bytes <= limit for plan, limit in zip(plans, limits, strict=True))
    assert calls == sorted(calls, reverse=True)
    assert calls[0] > calls[-1]


def test_the_last_few_bytes_are_not_bought_with_a_slow_kernel(tmp_path, monkeypatch):
    def with_slow_rival(*arguments):
        for offer in with_candidates(*arguments):
            if isinstance(offer, Choice):
                arguments = {**offer.fastest.arguments, "scratch": Scratch(8)}
                fast = dataclasses.replace(offer.fastest, arguments=arguments, cost=Cost(once=1e6))
                offer = Choice([fast, dataclasses.replace(offer.fastest, cost=Cost(once=2e6))])
            yield offer

    net = Builder()
    net.add("NEG", [net.input((100,))], net.tensor((100,)))
    monkeypatch.setattr(boundary, "with_candidates", with_slow_rival)
    assert mcuplan.plan(net.save(tmp_path), optimize="ram").ram_bytes == 408
    assert mcuplan.plan(net.save(tmp_path), optimize="ram", ram_limit=407).ram_bytes == 400


@pytest.mark.parametrize("optimize", ["speed", "ram"])
def test_the_audit_catches_a_buffer_on_top_of_another(tmp_path, optimize):
    plan = mcuplan.plan(bottleneck().save(tmp_path), optimize=optimize)
    source, target = (plan.location(operand.tensor).buffer for operand in plan.layers[1].operands)
    moved = {**plan.addresses, target: RegionAddress(*plan.addresses[source])}
    with pytest.raises(mcuplan.InvalidPlanError, match=f"at step .*{source.name}.*overwritten by.*{target.name}"):
        check_layout(dataclasses.replace(plan, addresses=moved))


def test_the_audit_catches_a_ring_that_is_too_small(tmp_path):
    plan = mcuplan.plan(bottleneck().save(tmp_path), optimize="ram")
    ring = plan.location(plan.layers[1].reads[0].tensor).buffer
    object.__setattr__(ring, "size", ring.size - 8 * 32)
    with pytest.raises(mcuplan.InvalidPlanError):
        check_layout(plan)


def test_the_audit_catches_tensors_that_cannot_take_turns_in_a_ring(tmp_path, monkeypatch):
    monkeypatch.setattr(chains, "with_ring", lambda *given, **_: with_ring(*given, is_empty_between_rounds=True))
    with pytest.raises(mcuplan.InvalidPlanError, match="is read but overwritten"):
        mcuplan.plan(separable_blocks(3).save(tmp_path), optimize="ram")


def test_the_audit_catches_work_in_place_on_a_tensor_that_is_still_needed(tmp_path, monkeypatch):
    net = Builder()
    x = net.input((1, 100))
    net.add("ADD", [net.add("ABS", [x], net.like(x)), x], net.like(x))
    monkeypatch.setattr(storage._Storages, "_can_overwrite", lambda *_: True)
    with pytest.raises(mcuplan.InvalidPlanError, match=f"{x.name}' is read but overwritten"):
        mcuplan.plan(net.save(tmp_path))


def test_the_audit_catches_a_view_of_state_that_has_changed(tmp_path, monkeypatch):
    net = Builder()
    variable, x = handle(net, "last"), net.input((1, 4))
    old = net.add("READ_VARIABLE", [variable], net.like(x))
    net.add("ASSIGN_VARIABLE", [variable, x], [])
    net.add("SUB", [x, old], net.like(x))
    mcuplan.plan(net.save(tmp_path))
    monkeypatch.setattr(storage._Storages, "_as_view", lambda self, copy, *_: self._nest(copy.target, copy.source, 0))
    with pytest.raises(mcuplan.InvalidPlanError, match="is read after 'last' has changed"):
        mcuplan.plan(net.save(tmp_path))
