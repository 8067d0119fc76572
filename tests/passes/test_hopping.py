"""--hop: each run gives what the whole model gives on the window that ends there."""

import re

import numpy as np
import pytest

import mcuplan
from mcuplan.errors import ModelWarning
from mcuplan.passes.hopping.rewriting import for_hops
from tests.builder import Builder
from tests.interface.programs import run_c
from tests.kernels.layers import Layers
from tests.passes.random_series import FloatSeriesBlocks, RandomSeries, SeriesBlocks
from tests.random_graphs import RandomGraph
from tests.support import assert_matches_reference, load

pytestmark = pytest.mark.filterwarnings("ignore:the model's strides")


def multiplies(plan):
    return sum(layer.multiplies for layer in plan.layers)


def keyword_spotter():
    """A flat input, a stride, a dilation, a residual branch and pools, all padded. Then a dense layer."""
    net = Layers(2)
    flat = net.source((1, 61 * 5))
    x = net.convolution(
        net.add("RESHAPE", [flat, [1, 61, 5, 1]], net.like(flat, shape=(1, 61, 5, 1))), 8, (4, 3), (2, 2)
    )
    x = net.binary("ADD", x, net.convolution(net.depthwise(x, dilation=(2, 1)), 8))
    x = net.pool("MAX_POOL_2D", net.pool("AVERAGE_POOL_2D", x, (3, 2), (1, 1)), (2, 2), (2, 2))
    net.output(net.fully_connected(net.add("RESHAPE", [x, [1, 256]], net.like(x, shape=(1, 256))), 6))
    return net


def unpadded_series():
    """Conv1D as converters write it, with time along the width."""
    net = Layers(1)
    series = net.source((1, 40, 4))
    x = net.add("EXPAND_DIMS", [series, 1], net.like(series, shape=(1, 1, 40, 4)))
    for taps in (3, 7, 32):
        x = net.convolution(net.depthwise(x, (1, taps), padding="VALID"), 16)
    return net


@pytest.mark.parametrize(
    "options",
    [
        {"hop": 4, "target": "cortex-m4", "max_slice": 5000, "self_test": True},
        {"hop": 2, "memory_manager": "buddy", "import_inputs": [0]},
        {"hop": 3, "optimize": "ram"},
    ],
    ids=["in step", "half in step", "out of step"],
)
def test_every_window_of_a_stream_matches_the_reference(options):
    assert_matches_reference(keyword_spotter(), checked=True, samples=40, **options)


@pytest.mark.parametrize("seed", range(4))
def test_random_graphs_match_the_reference(seed):
    assert_matches_reference(RandomGraph(seed), hop=1 + seed % 2)


@pytest.mark.parametrize("seed", range(6))
def test_random_models_of_a_signal_match_the_reference(seed):
    assert_matches_reference(RandomSeries(seed), hop=1 + seed % 4, samples=25)


@pytest.mark.parametrize(
    "options",
    [
        {"target": "portable"},
        {"target": "cortex-m4"},
        {"target": "cortex-m55"},
        {"target": "cortex-m55", "optimize": "ram"},
    ],
    ids=str,
)
def test_floats_are_the_whole_models_bit_for_bit(options):
    """A single row of some of these layers would be a dense layer or a global pool, whose kernels add up otherwise."""
    net = FloatSeriesBlocks(0)
    x = net.source((1, 12, 3, 10))
    for taps, stride, padding in ((3, 3), 1, "SAME"), ((1, 1), 1, "SAME"), ((3, 3), 1, "VALID"), ((3, 3), 3, "VALID"):
        net.convolution(x, 1 + 5 * (stride == 1), taps, (stride, 1), padding=padding)
        net.depthwise(x, taps, (stride, 1), padding=padding)
        net.pool("AVERAGE_POOL_2D", x, taps, (stride, 1), padding)
    net.add("SOFTMAX", [x], net.like(x), beta=1.0)
    net.add("TANH", [x], net.like(x))
    net.add("MEAN", [x, [3]], net.tensor((1, 12, 3)))
    model, rows = load(net), net.random.normal(0, 1, (6, 1, 3, 3, 10)).astype(np.float32)
    windows = np.stack([np.hstack(rows[start : start + 4]) for start in range(3)])
    whole, hopping = mcuplan.run(model, windows, target=options["target"]), mcuplan.run(model, rows, hop=3, **options)
    assert [n for n, pair in enumerate(zip(hopping, whole, strict=True)) if not np.array_equal(*pair)] == []


def test_only_new_rows_are_computed_and_only_needed_ones_kept():
    plan = assert_matches_reference(unpadded_series(), hop=1)
    assert multiplies(plan) == (3 * 4 + 7 * 16 + 32 * 16) + (4 + 16 + 16) * 16
    # Each filter has a ring with its position, and a counter tells when the window is full.
    assert plan.state_bytes == 3 * 4 + 7 * 16 + 32 * 16 + 4 * 4


@pytest.mark.parametrize("target", ["portable", "cortex-m0", "cortex-m4", "cortex-m55", "rv32imc"])
def test_filters_and_pools_read_their_rings_where_they_lie(target):
    net = Layers(5)
    x = net.convolution((1, 90, 3, 4), 8, (5, 3), (2, 1), padding="VALID")
    x = net.binary("MUL", *(net.depthwise(x, (3, 1), dilation=(4, 1), padding="VALID") for _ in range(2)))
    x = net.pool("MAX_POOL_2D", x, (7, 1), (1, 1), "VALID")
    x = net.convolution(x, 8, (9, 1), padding="VALID")
    net.add("REDUCE_MAX", [x, [1, 2]], net.like(x, shape=(1, 8)))
    plan = assert_matches_reference(net, hop=2, samples=40, target=target)
    copies = [layer for layer in plan.layers if layer.kernel.macro.startswith(("state.", "transfer.")) and layer.reads]
    assert [layer.reads[0].tensor.bytes for layer in copies] == [2 * 3 * 4, 8, 8, 8, 8]


@pytest.mark.parametrize(("max_slice", "keeper"), [(20000, "state.write_ring"), (1500, "state.move_rows")])
def test_rings_give_way_to_slices_that_are_shorter_than_a_row(max_slice, keeper):
    net = Layers(6)
    net.convolution((1, 30, 1, 16), 24, (9, 1), padding="VALID")
    plan = assert_matches_reference(net, hop=1, target="cortex-m4", max_slice=max_slice, samples=12)
    assert plan.layers[0].kernel.macro == keeper


def test_a_causal_network_that_is_asked_for_its_last_row_computes_only_that():
    net = SeriesBlocks(0)
    x = net.convolution((1, 64, 1, 3), 8)
    for _ in range(3):
        x = net.causal(x)
    net.output(net.cropped(x, 63, 1))
    assert 64 * multiplies(assert_matches_reference(net, hop=1)) <= multiplies(mcuplan.plan(load(net)))


def test_frames_of_sound_and_their_spectra_move_too():
    net, frames = Builder(), np.arange(30)[:, None] * 8 + np.arange(16)
    x = net.add("GATHER", [net.input((1, 248)), frames.astype(np.int32)], net.tensor((1, 30, 16)), axis=1)
    x = net.add("RESHAPE", [x, [1, 30, 1, 16]], net.tensor((1, 30, 1, 16)))
    x = net.add("RFFT2D", [x, [1, 16]], net.tensor((1, 30, 1, 9), "complex64"))
    net.add("COMPLEX_ABS", [x], net.tensor(x.shape))
    plan = assert_matches_reference(net, against="litert", hop=16)
    assert [layer.writes[-1].tensor.count for layer in plan.layers if layer.label == "rfft2d"] == [2 * 9]


def test_a_mean_over_the_window_is_a_running_total():
    net = Layers(4)
    x = net.convolution((1, 90, 2, 3), 5, (3, 2))
    net.pool("AVERAGE_POOL_2D", x, (90, 2), (1, 1), "VALID")
    net.add("MEAN", [x, [1, 2]], net.like(x, shape=(1, 5), scale=x.scale / 2))
    y = net.depthwise(x, padding="VALID", taps=(2, 2))
    net.add("SUM", [y, [1, 2, 3]], net.like(y, shape=(1,), scale=y.scale * 400))
    plan = assert_matches_reference(net, hop=3, samples=80, max_slice=2000)
    assert sum(layer.kernel.macro == "state.running_total" for layer in plan.layers) == 3


def test_a_limit_on_ram_trades_kept_rows_for_time():
    model = load(keyword_spotter())
    fast, small = mcuplan.plan(model, hop=4), mcuplan.plan(model, hop=4, optimize="ram")
    between = mcuplan.plan(model, hop=4, ram_limit=fast.state_bytes)
    assert small.ram_bytes <= between.ram_bytes <= fast.state_bytes
    assert 2 * multiplies(fast) < multiplies(mcuplan.plan(model)) and multiplies(fast) <= multiplies(between)
    with pytest.raises(mcuplan.DoesNotFitError, match=f"would fit is --ram-limit {small.ram_bytes}"):
        mcuplan.plan(model, hop=4, ram_limit=100)


@pytest.mark.parametrize("share", [0.5, 1])
def test_heads_that_are_computed_again_need_no_rings(share, monkeypatch):
    kept = mcuplan.plan(load(keyword_spotter()), hop=4)
    monkeypatch.setattr("mcuplan.planning.hops.for_hops", lambda motions, _, **rest: for_hops(motions, share, **rest))
    plan = assert_matches_reference(keyword_spotter(), hop=4, samples=30)
    assert plan.state_bytes < kept.state_bytes and multiplies(plan) > multiplies(kept)


def test_hops_that_would_save_more_are_named_and_impossible_ones_refused():
    model = load(keyword_spotter())
    with pytest.warns(ModelWarning, match="do not divide --hop 6, so --hop 4 or --hop 8 would save more"):
        mcuplan.plan(model, hop=6)
    assert mcuplan.plan(model, hop=61).state_bytes == 0
    with pytest.raises(mcuplan.UsageError, match="--hop 62 is more than the window, since input 0 has 61 rows"):
        mcuplan.plan(model, hop=62)


def test_an_input_whose_rows_may_be_channels_is_pointed_out():
    net = Layers(0)
    x = net.source((1, 3, 20, 1))
    net.convolution(net.add("TRANSPOSE", [x, [0, 2, 3, 1]], net.like(x, shape=(1, 20, 1, 3))), 4, (3, 1))
    with pytest.warns(ModelWarning, match=r"the 3 rows of \[1, 3, 20, 1\].* add --channels-last"):
        mcuplan.plan(load(net), hop=1)
    with pytest.raises(mcuplan.UsageError, match=r"has 3 rows: if those .* add --channels-last"):
        mcuplan.plan(load(net), hop=4)
    assert mcuplan.plan(load(net), hop=1, channels_last=True).inputs[0].shape == (1, 1, 1, 3)


def test_a_run_waits_until_the_window_is_full_and_init_empties_it(tmp_path):
    """The model adds the window's sum to a total that is fed back, which a run that waits must leave alone."""
    net = Builder()
    window, total = net.input((5, 1)), net.input((1,))
    net.add("ADD", [net.add("SUM", [window, [0]], net.like(total)), total], net.like(total))
    mcuplan.compile(net.save(tmp_path), tmp_path, hop=2, feedback=["0:1"])
    assert re.search("NET_INPUT_0_BYTES 8\n.*NET_INPUT_0_WINDOW_BYTES 20 ", (tmp_path / "net.h").read_text(), re.S)
    run_c(tmp_path, """
    #include "net.h"
    NET_ALIGNED static uint8_t arena[NET_ARENA_BYTES], state[NET_STATE_BYTES];
    static net_memory memory = {.arena = arena, .state = state};
    static net_status hop(float first) {
        memcpy(net_input_0(&memory), (float[]){first, first + 1}, NET_INPUT_0_BYTES);
        return net_run(&memory);
    }
    int main(void) {
        for (int stream = 0; stream < 2; stream++) {
            assert(net_init(&memory) == NET_OK && hop(1) == NET_WAITING && hop(3) == NET_WAITING);
            assert(hop(5) == NET_OK && *net_output_0(&memory) == 2 + 3 + 4 + 5 + 6);
            assert(hop(7) == NET_OK && *net_output_0(&memory) == 20 + 4 + 5 + 6 + 7 + 8);
        }
    }""")  # fmt: skip


def test_run_gives_the_outputs_of_the_hops_that_fill_a_window():
    net = Builder()
    net.add("SUM", [net.input((3, 1)), [0]], net.tensor((1,)))
    (sums,) = mcuplan.run(load(net), [np.arange(5, dtype=np.float32).reshape(5, 1, 1)], hop=1)
    assert sums.ravel().tolist() == [3, 6, 9]
