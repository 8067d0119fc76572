"""The search against a time limit, a chip's sizes and slow memories."""

import re

import pytest

import mcuplan
from mcuplan.estimates import estimate_flash, figures_of
from mcuplan.schedule.slices import slicings
from tests.kernels.layers import Layers
from tests.support import assert_matches_reference, load

AT_100_MHZ = {"target": "cortex-m4", "clock": "100M", "flash_wait_states": 5}


@pytest.fixture(scope="module")
def model():
    """Its tensors take 19 KB whole and far less streamed, and its weights 17 KB."""
    net = Layers(3)
    x = net.convolution(net.convolution((1, 32, 32, 3), 16, (3, 3)), 24, (3, 3), (2, 2))
    net.convolution(x, 64, (3, 3), (2, 2))
    return load(net)


def chip(folder, ram="64K", flash="256K", more=""):
    sizes = f'[ram]\nsize = "{ram}"\n[flash]\nsize = "{flash}"\n'
    (folder / "tiny.toml").write_text(f'target = "cortex-m4"\nclock = "100M"\n{sizes}{more}')
    return folder / "tiny.toml"


def pools(folder, text):
    (folder / "pools.toml").write_text(text)
    return folder / "pools.toml"


def test_the_least_time_that_is_named_fits(model):
    with pytest.raises(mcuplan.DoesNotFitError, match="does not run in 1ms") as refusal:
        mcuplan.plan(model, time_limit="1ms", **AT_100_MHZ)
    least = re.search(r"--time-limit (\S+)ms", str(refusal.value))[1]
    assert figures_of(mcuplan.plan(model, time_limit=f"{least}ms", **AT_100_MHZ)).seconds <= float(least) / 1000
    with pytest.raises(mcuplan.UsageError, match="--time-limit needs a --chip or a --target"):
        mcuplan.plan(model, time_limit="1ms", clock="100M")


@pytest.mark.parametrize(("optimize", "saved"), [("ram", "ram_bytes"), ("size", "flash_bytes")])
def test_a_time_limit_costs_only_part_of_what_was_saved(model, optimize, saved):
    small = figures_of(mcuplan.plan(model, optimize=optimize, **AT_100_MHZ))
    fast = figures_of(mcuplan.plan(model, ram_limit="1M", **AT_100_MHZ))
    limit = round((small.seconds + fast.seconds) / 2 * 1e6)
    between = figures_of(mcuplan.plan(model, optimize=optimize, time_limit=f"{limit}us", **AT_100_MHZ))
    assert between.seconds <= limit / 1e6 < small.seconds
    assert getattr(small, saved) < getattr(between, saved) < getattr(fast, saved)


def test_a_roomy_chip_changes_nothing_and_a_tight_one_holds_the_stack_too(model, tmp_path):
    default = figures_of(mcuplan.plan(model, target="cortex-m4"))
    assert mcuplan.plan(model, chip=chip(tmp_path)).ram_bytes == default.ram_bytes
    tight = mcuplan.plan(model, chip=chip(tmp_path, default.ram_bytes, default.flash_at_most - 1000))
    code = estimate_flash(tight, tight.options)
    assert tight.ram_bytes + code.stack <= default.ram_bytes and code.at_most <= default.flash_at_most - 1000
    assert not tight.options.stream_input


@pytest.mark.parametrize(
    ("sizes", "message"),
    [
        ({"ram": "2K"}, r"the 2,048 bytes of RAM of tiny: it needs [\d,]+, and [\d,]+ for its stack"),
        ({"flash": "8K"}, r"the 8,192 bytes of flash of tiny: it may need [\d,]+"),
    ],
)
def test_a_chip_that_is_too_small_is_named(model, sizes, message, tmp_path):
    with pytest.raises(mcuplan.DoesNotFitError, match=message):
        mcuplan.plan(model, chip=chip(tmp_path, **sizes))


def test_the_plan_streams_to_stay_out_of_slow_ram(model, tmp_path):
    fast = mcuplan.plan(model, target="cortex-m4", optimize="ram").ram_bytes + 500
    text = f"[pools.fast]\nsize_hint_bytes = {fast}\nread_bandwidth_bytes_per_cycle = 4\n"
    text += "[pools.slow]\nread_bandwidth_bytes_per_cycle = 0.5\n"
    plan = mcuplan.plan(model, target="cortex-m4", pools=pools(tmp_path, text))
    assert mcuplan.plan(model, target="cortex-m4").ram_bytes > fast
    assert plan.solution.sizes["slow"] == 0


def test_a_flash_limit_does_not_count_external_flash(model, tmp_path):
    options = {"target": "cortex-m4", "flash_limit": "12K"}
    external = '[pools.qspi]\nkind = "constant"\nsection = ".qspi"\n'
    assert mcuplan.plan(model, pools=pools(tmp_path, external), **options).constant_bytes > 12 * 1024
    with pytest.raises(mcuplan.DoesNotFitError, match="bytes of flash"):
        mcuplan.plan(model, pools=pools(tmp_path, external.replace('.qspi"', '.rodata.net"')), **options)


@pytest.mark.parametrize("target", ["cortex-m0", "cortex-m55"])
def test_weights_in_serial_flash_are_copied_a_block_at_a_time(model, target, tmp_path):
    serial = pools(tmp_path, '[pools.qspi]\nkind = "constant"\nread_bandwidth_bytes_per_cycle = 0.05\n')
    usual = mcuplan.plan(model, target=target)
    limit = usual.ram_bytes + 6000
    plan = assert_matches_reference(model, target=target, pools=serial, ram_limit=limit, samples=2)
    assert all("cache" in layer.arguments for layer in plan.layers) and plan.ram_bytes <= limit
    # Every weight must be read once, at 20 cycles. Reading them for every tile would take many times that.
    least = 19 * plan.constant_bytes
    assert 0.5 * least < figures_of(plan).cycles - figures_of(usual).cycles < 5 * least


def test_slices_are_shorter_in_slow_ram(model, tmp_path):
    slow = pools(tmp_path, "[pools.sdram]\nread_bandwidth_bytes_per_cycle = 0.1\n")
    plans = [mcuplan.plan(model, target="cortex-m4", max_slice=400_000, pools=each) for each in (None, slow)]
    for plan in plans:
        pieces = sum(slicing.pieces for slicing in slicings(plan.schedule, plan.options))
        assert figures_of(plan).cycles / pieces < 400_000
    assert figures_of(plans[1]).cycles > 2 * figures_of(plans[0]).cycles
