import json
import os
import xml.etree.ElementTree as ElementTree
from typing import get_type_hints

import pytest

import mcuplan
from mcuplan import files
from mcuplan.cli.compile import compile_command
from mcuplan.options import Keywords, Options
from tests.builder import Builder
from tests.interface.programs import run_cli
from tests.kernels.layers import Layers


@pytest.fixture
def model(tmp_path):
    net = Layers(0)
    net.depthwise(net.convolution((1, 12, 8, 4), 16))
    return net.save(tmp_path)


def contents(folder):
    return {path.name: (path.read_bytes(), path.stat().st_mtime_ns) for path in folder.iterdir()}


def test_compile_is_reproducible_and_rewrites_nothing(model, tmp_path):
    first, second = tmp_path / "a", tmp_path / "b c" / "d"
    done = run_cli("compile", model, "-o", first, "--optimize", "ram", env=os.environ | {"PYTHONHASHSEED": "1"})
    assert (done.returncode, done.stderr) == (0, "")
    before = contents(first)
    assert sorted(before) == ["net.c", "net.h", "net.json"]
    assert f"{json.loads(before['net.json'][0])['ram_bytes']:,} bytes of RAM" in done.stdout
    for folder in (first, second):
        mcuplan.compile(model, folder, optimize="ram")
    assert contents(first) == before
    assert [(second / name).read_bytes() for name in before] == [text for text, _ in before.values()]


def test_a_failure_has_its_exit_status_and_leaves_the_output_alone(model, tmp_path):
    output = tmp_path / "gen"
    mcuplan.compile(model, output)
    before = contents(output)
    (tmp_path / "cut.tflite").write_bytes(model.read_bytes()[:200])
    for status, words, arguments in [
        (1, "The least that would fit", [model, "--ram-limit", "100"]),
        (2, "cut.tflite: ", [tmp_path / "cut.tflite", "--name", "net"]),
        (2, "missing.tflite: cannot be read", [tmp_path / "missing.tflite"]),
        (2, "cortex-m4", [model, "--target", "z80"]),
    ]:
        done = run_cli("compile", *arguments, "-o", output)
        assert (done.returncode, done.stdout) == (status, "")
        assert words in done.stderr
        assert "Traceback" not in done.stderr
    assert contents(output) == before


def test_a_file_of_the_users_is_never_overwritten(model, tmp_path):
    (tmp_path / "net.c").write_text("int mine;")
    with pytest.raises(mcuplan.UsageError, match=r"net\.c was not written by mcuplan"):
        mcuplan.compile(model, tmp_path)
    assert (tmp_path / "net.c").read_text() == "int mine;"
    assert not (tmp_path / "net.h").exists()


def test_files_change_together_or_not_at_all(tmp_path):
    (tmp_path / "first").write_text("old")
    with pytest.raises(mcuplan.UsageError, match="second: cannot be written"):
        files.write_files({tmp_path / "first": "new", tmp_path / "first" / "second": "new"})
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"first": "old"}


def test_plan_shows_the_peak_and_what_to_change(model, tmp_path):
    done = run_cli("plan", model, "--compare", "--svg", tmp_path / "map.svg", "--tracealloc", tmp_path / "t.json")
    for words in ("Lower bound", "optimal", "The peak is at step", "3,072 bytes", "--optimize ram", "hill-climb"):
        assert words in done.stdout
    trace = json.loads((tmp_path / "t.json").read_text())["segments"][0]["allocations"]
    assert len(ElementTree.parse(tmp_path / "map.svg").findall(".//{*}polygon")) == len(trace)


def test_the_json_report_adds_up(model):
    report = json.loads(run_cli("plan", model, "--json").stdout)
    assert report["schema_version"] == 1
    assert report["whole_tensor_bound"] == 2 * 12 * 8 * 16
    assert report["ram_bytes"] == sum(pool["bytes"] for pool in report["pools"])
    assert report["ram_bytes"] == max(buffer["offset"] + buffer["bytes"] for buffer in report["buffers"])
    assert [layer["multiplies"] for layer in report["layers"]] == [12 * 8 * 16 * 4, 12 * 8 * 16 * 9]


def test_plan_packs_bare_buffers(tmp_path):
    (tmp_path / "in.csv").write_text("id,lower,upper,size\na,0,2,8\nb,1,3,4\nc,2,4,8\n")
    done = run_cli("plan", tmp_path / "in.csv", "-o", tmp_path / "out.csv")
    assert "Arena 12 bytes" in done.stdout
    assert (tmp_path / "out.csv").read_text().startswith("id,lower,upper,size,offset\na,0,2,8,")
    assert run_cli("plan", tmp_path / "in.csv", "--ram-limit", "11").returncode == 1


def test_all_unsupported_operators_are_listed_with_advice(tmp_path):
    net = Builder()
    x = net.add("ABS", [net.input((4,))], net.tensor((4,), name="scores"))
    for kind in ("WHERE", "ethos-u", "edgetpu-custom-op", "FlexErf", "Mine"):
        net.add(kind, [x], net.like(x))
    with pytest.raises(mcuplan.UnsupportedModelError) as refusal:
        mcuplan.plan(net.save(tmp_path))
    for words in ("WHERE", "before Vela", "edgetpu_compiler", "SELECT_TF_OPS", "Mine", "--outputs 'scores'"):
        assert words in str(refusal.value)
    assert [tensor.name for tensor in mcuplan.plan(net.save(tmp_path), outputs=["scores"]).outputs] == ["scores"]


def test_the_python_keywords_the_options_and_the_flags_are_the_same():
    assert get_type_hints(Keywords) == get_type_hints(Options)
    flags = {parameter.name for parameter in compile_command.params if parameter.expose_value} - {"model", "output"}
    assert flags == get_type_hints(Options).keys() - {"pixel_range"}  # Only the commands that read samples have that.
