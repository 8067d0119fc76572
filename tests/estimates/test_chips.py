"""Naming a chip, and the time that its memories cost."""

import json

import pytest

import mcuplan
from mcuplan.chips.datasheet import built_in_names, read_datasheet
from mcuplan.codegen import render
from mcuplan.estimates import figures_of
from mcuplan.options import Options
from mcuplan.report.data import describe
from tests.interface.programs import DIGITS, run_cli
from tests.ops.weighted_models import Net
from tests.support import load

OWN = 'target = "cortex-m4"\nclock = "100 MHz"\n[flash]\nsize = "1M"\n{flash}\n[ram]\nsize = "64K"\n{ram}\n'


def own_chip(folder, flash="", ram=""):
    (path := folder / "board.toml").write_text(OWN.format(flash=flash, ram=ram))
    return path


def dense():
    """It reads its 16,384 weights once, and 256 bytes of input."""
    net = Net("int8")
    x, weights = net.activations((1, 256)), net.weights((64, 256), 256)
    net.add("FULLY_CONNECTED", [x, weights, net.bias(64, x, weights)], net.result((1, 64)))
    return load(net)


def test_every_built_in_chip_has_sources_and_prices():
    names = built_in_names()
    assert len(names) >= 25
    for name in names:
        assert read_datasheet(name).sources, name
        assert Options(chip=name).processor.prices.load > 0


def test_the_list_and_a_model_on_one_chip():
    listed = {chip["name"]: chip for chip in json.loads(run_cli("chips", "--json").stdout)}
    assert (listed["nrf52840"]["target"], listed["nrf52840"]["ram"]["size"]) == ("cortex-m4", 256 * 1024)
    (fit,) = json.loads(run_cli("chips", DIGITS, "--chip", "nRF52840", "--json").stdout)
    assert fit["fits"] and fit["estimated_seconds"] == fit["estimated_cycles"] / 64e6
    assert "are assumed: flash line bytes" in run_cli("plan", DIGITS, "--chip", "nrf52840").stdout


def test_other_options_override_the_chip():
    options = Options(chip="ibex", clock="10M", flash_wait_states=3)
    assert (options.target, options.hertz, options.processor.flash.wait_states) == ("rv32imc", 10**7, 3)
    assert (options.processor.core, Options(chip="ibex", target="cortex-m4").processor.core) == ("ibex", "cortex-m4")


def test_a_chip_leaves_the_interface_alone():
    def declarations(**options):
        header = render(mcuplan.plan(DIGITS, name="net", **options))["net.h"]
        return [line for line in header.splitlines() if line.endswith(";") and "_stamp_" not in line]

    assert declarations(chip="stm32h743") == declarations(target="cortex-m7")


def test_each_line_of_slow_flash_is_waited_for(tmp_path):
    fast = figures_of(mcuplan.plan(dense(), chip=own_chip(tmp_path))).cycles
    qspi = 'wait_states = 56\nline_bytes = 8\ncode_cache_bytes = "16K"\ndata_cache_bytes = "16K"'
    slow = figures_of(mcuplan.plan(dense(), chip=own_chip(tmp_path, flash=qspi))).cycles
    assert slow - fast == pytest.approx(16_384 / 8 * 56, rel=0.1)


def test_slow_ram_is_in_the_time(tmp_path):
    (pools := tmp_path / "pools.toml").write_text("[pools.sdram]\nread_bandwidth_bytes_per_cycle = 0.5\n")
    fast, slow = (describe(mcuplan.plan(dense(), target="cortex-m4", pools=each)) for each in (None, pools))
    assert slow["estimated_ram_wait_cycles"] > 256 * (2 - 1 / 4)
    assert slow["estimated_cycles"] == pytest.approx(
        fast["estimated_cycles"] + slow["estimated_ram_wait_cycles"], abs=2
    )


def test_loops_are_sized_for_the_code_cache(tmp_path):
    """Kernels that were unrolled for 1 KiB would miss a cache of half that on every pass."""
    net = Net("int8")
    net.convolve(net.activations((1, 6, 6, 64)), (1, 1), 64)

    def traced(cache):
        flash = f"wait_states = 5\nline_bytes = 8\ncode_cache_bytes = {cache}\ndata_cache_bytes = 256\nprefetch = true"
        (result,) = mcuplan.verify(load(net), chip=own_chip(tmp_path, flash), samples=1, checked=False).targets
        return result.cycles

    assert traced(512) < 1.2 * traced(1024)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("cortex-m4", "cortex-m5", "unknown target 'cortex-m5'"),
        ("clock", 'core = "ibex"\nclock', "unknown core 'ibex'"),
        ("100 MHz", "100", "not a processor's clock"),
        ('size = "64K"', "sise = 1", "ram: .*sise"),
        ('size = "64K"', "size = 0", "ram: a memory has at least one byte"),
        ('size = "1M"', 'size = "1M"\nwait_states = -1', "flash.wait_states"),
        ("clock", 'assumed = ["flash.speed"]\nclock', "'flash.speed' is no key"),
    ],
)
def test_a_wrong_file_is_refused_with_its_key(old, new, message, tmp_path):
    path = own_chip(tmp_path)
    path.write_text(path.read_text().replace(old, new))
    with pytest.raises(mcuplan.UsageError, match=f"board.toml: .*{message}"):
        Options(chip=path)


def test_a_misspelt_name_gets_a_suggestion():
    with pytest.raises(mcuplan.UsageError, match="did you mean nrf52840"):
        Options(chip="nrf5284")
