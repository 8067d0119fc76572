"""What `mcuplan plan` says about fitting a chip."""

import json
import re
import shlex

import pytest
from click.testing import CliRunner

import mcuplan
from mcuplan.cli import commands
from mcuplan.files.units import parse_clock
from mcuplan.report.data import describe
from tests.builder import Builder
from tests.interface.programs import DIGITS
from tests.kernels.layers import Layers
from tests.ops.weighted_models import Net
from tests.support import load

M4 = ("--target", "cortex-m4")


def plan(*arguments):
    return CliRunner().invoke(commands, ["plan", *map(str, arguments)], env={"COLUMNS": "80"})


def test_one_screen_says_that_it_fits():
    flags = [*M4, "--clock", "8M", "--flash-wait-states", 4, "--ram-limit", "64K", "--flash-limit", "256K"]
    screen, report = plan(DIGITS, *flags).output, json.loads(plan(DIGITS, *flags, "--json").output)
    assert "It fits." in screen.splitlines()[0]
    assert len(screen.splitlines()) <= 24
    assert report["estimated_seconds"] == report["estimated_cycles"] / 8e6
    assert float(re.search(r"about (\S+) ms", screen)[1]) == pytest.approx(report["estimated_cycles"] / 8e3, rel=0.01)
    assert f"about {report['estimated_flash_bytes']:,} bytes" in screen
    assert report["estimated_flash_bytes"] == sum(report["flash"].values())
    for key in "estimated_flash_bytes", "estimated_cycles":
        index, layer = max(enumerate(report["layers"]), key=lambda pair, key=key: pair[1][key])
        assert f"Most: #{index} {layer['kind']} {layer[key] / report[key]:.0%}" in screen


def test_what_is_said_to_fit_does(tmp_path):
    net = Layers(0)
    net.convolution((1, 40, 8, 8), 2, (3, 3), (2, 2))
    model, page = net.save(tmp_path), tmp_path / "plan.html"
    done = plan(model, *M4, "--ram-limit", "2K", "--html", page, "--svg", tmp_path / "map.svg")
    assert isinstance(done.exception, mcuplan.DoesNotFitError)
    flags = re.search(r"It would with (.*), in about [\d,]+ cycles", done.output)[1]
    assert "--stream-input" in flags
    assert "It does not fit." in page.read_text(encoding="utf-8")
    assert not (tmp_path / "map.svg").exists()
    again = plan(model, *M4, "--ram-limit", "2K", *flags.split()).output
    assert "It fits." in again
    assert "The most work between two rows is" in again


def test_the_least_flash_that_is_named_fits():
    least = re.search(r"The least flash is ([\d,]+) bytes", plan(DIGITS, *M4, "--flash-limit", "1K").output)[1]
    assert "It fits." in plan(DIGITS, *M4, "--flash-limit", least.replace(",", "")).output


def test_a_core_without_a_timing_model_gets_no_time(tmp_path):
    flags = ["--target", "portable", "--clock", "480M"]
    screen = plan(DIGITS, *flags, "--html", tmp_path / "plan.html").output
    assert "not estimated: portable may run on any core" in screen
    assert not re.search(r"\d (ms|cycles)", screen + (tmp_path / "plan.html").read_text(encoding="utf-8"))
    report = json.loads(plan(DIGITS, *flags, "--json").output)
    assert {report["estimated_cycles"], *(layer["estimated_cycles"] for layer in report["layers"])} == {None}


def test_a_fallback_names_its_reason(tmp_path):
    net = Layers(0)
    net.pool("MAX_POOL_2D", (1, 2, 50, 4), (1, 40), (1, 1))
    net.convolution((1, 4, 4, 8), 8)
    report = json.loads(plan(model := net.save(tmp_path), *M4, "--json").output)
    kernels = {layer["kind"]: layer["kernel"] for layer in report["layers"]}
    assert kernels["MAX_POOL_2D"] == "plain C" != kernels["CONV_2D"]
    assert re.search(r"MAX_POOL_2D fell back to plain C.\n.* needs: The window", plan(model, *M4).output)
    assert kernels["CONV_2D"] in plan(model, *M4, "--layers").output


@pytest.mark.parametrize(
    "flags",
    [["--target", "cortex-m0"], ["--chip", "rp2040"], [*M4, "--flash-limit", "1K"], ["--chip", "stm32f411"]],
    ids=["no FPU", "chip without FPU", "flash limit", "chip's RAM"],
)
def test_a_float_model_that_is_slow_or_too_large_gets_the_command_that_quantises(flags, tmp_path):
    net = Net("float32")
    net.convolve(net.activations((1, 200, 200, 2) if "stm32f411" in flags else (1, 4, 4, 2)), (3, 3), 4)
    model = net.save(tmp_path / "my model.tflite")
    assert "Quantise" not in plan(model, *M4).output
    done = plan(model, *flags)
    (command,) = re.findall("mcuplan quantize .*", f"{done.output}\n{done.exception}")
    expected = ["mcuplan", "quantize", str(model), "--inputs", "samples.npy", "-o", "my model_int8.tflite", *flags]
    assert shlex.split(command) == expected


def test_advice_speaks_of_what_is_short():
    with pytest.raises(mcuplan.DoesNotFitError, match="bytes of flash") as refusal:
        mcuplan.plan(DIGITS, target="cortex-m4", ram_limit="64K", flash_limit="1K")
    assert "--optimize ram" not in str(refusal.value) and "mcuplan quantize" in str(refusal.value)
    assert "--optimize ram" not in str(plan(DIGITS, *M4, "--ram-limit", "64K", "--flash-limit", "1K").exception)
    with pytest.raises(mcuplan.DoesNotFitError, match=r"bytes of RAM.*\n  with --optimize ram it takes"):
        mcuplan.plan(DIGITS, target="cortex-m4", ram_limit=100, flash_limit="64K")


def test_a_float_edge_gets_the_option_that_drops_it(tmp_path):
    net = Layers(0)
    net.convolution(net.add("QUANTIZE", [net.input((1, 8, 8, 4))], net.tensor((1, 8, 8, 4), "int8", 0.1)), 4)
    assert plan(net.save(tmp_path), *M4).output.count("--input-type int8") == 2


def test_a_constant_pool_is_not_mistaken_for_all_of_flash(tmp_path):
    size = mcuplan.plan(DIGITS, target="cortex-m4").constant_bytes + 256
    (tmp_path / "pools.toml").write_text(f'[pools.rom]\nkind = "constant"\nsize_hint_bytes = {size}\n')
    screen = plan(DIGITS, *M4, "--pools", tmp_path / "pools.toml").output
    assert "--flash-limit counts both" in screen


def test_the_whole_tensor_bound_has_the_given_sizes():
    net = Builder()
    x = net.input((1, 1, 4), shape_signature=(1, -1, 4))
    net.add("NEG", [x], net.tensor((1, 1, 4), shape_signature=(1, -1, 4)))
    assert describe(mcuplan.plan(load(net), input_shape=["1,100,4"]))["whole_tensor_bound"] == 2 * 100 * 4 * 4


def test_clocks():
    assert {parse_clock(each) for each in ("80M", "80 MHz", "80000k", "0.08G", "80e6", 80_000_000, 80e6)} == {
        80_000_000
    }
    for wrong in "80", "0M", "-1M", "80MB", "":
        with pytest.raises(mcuplan.UsageError, match="write it like 120M"):
            parse_clock(wrong)
