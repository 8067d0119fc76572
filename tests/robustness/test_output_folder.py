"""A write that fails leaves the earlier output whole, and nothing beside it."""

import os
import resource
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import onnx
import pytest
from PIL import Image

import mcuplan
from mcuplan.cli import commands
from mcuplan.cli.options import OUTPUT
from mcuplan.files import one_command, read_bytes, write_files, write_folder
from mcuplan.files.replacing import LEDGER
from tests.interface.programs import DIGITS, ROOT, run_cli
from tests.onnx.models import parsed


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def test_a_disk_that_fills_up(tmp_path):
    mcuplan.compile(DIGITS, tmp_path)
    before = contents(tmp_path)
    room = 2 * len(before["digits.h"])
    assert room < len(before["digits.c"])

    def shrink_the_disk():
        resource.setrlimit(resource.RLIMIT_FSIZE, (room, room))

    done = run_cli("compile", DIGITS, "-o", tmp_path, "--target", "cortex-m4", preexec_fn=shrink_the_disk)
    assert done.returncode == 2
    assert "digits.c: cannot be written: File too large" in done.stderr
    assert contents(tmp_path) == before


def test_ctrl_c_between_two_files(tmp_path, monkeypatch):
    mcuplan.compile(DIGITS, tmp_path)
    before, write = contents(tmp_path), Path.write_bytes

    def interrupted(path, content):
        write(path, content)
        if ".c." in path.name:
            raise KeyboardInterrupt

    monkeypatch.setattr(Path, "write_bytes", interrupted)
    with pytest.raises(KeyboardInterrupt):
        mcuplan.compile(DIGITS, tmp_path, target="cortex-m4")
    assert contents(tmp_path) == before


@pytest.mark.parametrize("command", [("compile", "-o"), ("embed", "-o"), ("plan", "--html"), ("verify", "--keep")])
def test_a_folder_that_cannot_be_written(tmp_path, command):
    """Permissions do not stop root, but a file in the way does."""
    (tmp_path / "file").touch()
    done = run_cli(*command, tmp_path / "file" / "below", DIGITS)
    assert done.returncode == 2
    assert "cannot be written: Not a directory" in done.stderr
    assert contents(tmp_path) == {"file": b""}


def test_parallel_builds_do_not_collide(tmp_path):
    folders = [tmp_path / str(number % 3) for number in range(6)]
    with ThreadPoolExecutor(len(folders)) as pool:
        results = list(pool.map(lambda folder: run_cli("compile", DIGITS, "-o", folder), folders))
    assert [done.returncode for done in results] == [0] * len(folders)
    mcuplan.compile(DIGITS, tmp_path / "alone")
    assert all(contents(folder) == contents(tmp_path / "alone") for folder in folders)


def test_links_and_pipes_are_written_through(tmp_path):
    link, dangling, pipe = tmp_path / "link", tmp_path / "dangling", tmp_path / "pipe"
    (tmp_path / "old").write_text("old")
    link.symlink_to("old")
    dangling.symlink_to("new")
    os.mkfifo(pipe)
    with ThreadPoolExecutor(1) as pool:
        received = pool.submit(pipe.read_text)
        write_files({link: "1", dangling: "2", pipe: "3"})
    assert (link.is_symlink(), dangling.is_symlink(), pipe.is_fifo()) == (True, True, True)
    assert [(tmp_path / "old").read_text(), (tmp_path / "new").read_text(), received.result()] == ["1", "2", "3"]


def test_a_redirected_standard_output_keeps_what_else_is_printed(tmp_path):
    (link := tmp_path / "stdout").symlink_to("/dev/fd/1")
    program = "from pathlib import Path; from mcuplan.files import *;"
    program += f"print(1); write_files({{Path({str(link)!r}): '2'}}); print(3)"
    with (tmp_path / "log").open("w") as log:
        subprocess.run([sys.executable, "-c", program], stdout=log, check=True)
    assert (tmp_path / "log").read_text() == "1\n23\n"


def test_an_output_may_not_be_an_input_or_another_output(tmp_path):
    (model := tmp_path / "model").touch()
    (tmp_path / "soft").symlink_to(model)
    (tmp_path / "hard").hardlink_to(model)
    with one_command():
        read_bytes(model)
        for outputs in (["model"], ["soft"], ["hard"], ["page", "folder/../page"]):
            with pytest.raises(mcuplan.UsageError, match="would overwrite"):
                write_files({tmp_path / name: "text" for name in outputs})
    assert contents(tmp_path) == dict.fromkeys(["model", "soft", "hard"], b"")
    write_files({model: "The next command may replace it."})


@pytest.fixture
def project(tmp_path, monkeypatch):
    """The working folder, with a model whose weights lie in a file of their own, and pictures for it."""
    monkeypatch.chdir(tmp_path)
    model = parsed("net (float[1, 4, 4, 1] x) => (float[] y) { f = Flatten (x)  y = MatMul (f, w) }", w=(16, 2))
    onnx.save(model, "net.onnx", save_as_external_data=True, location="weights", size_threshold=0)
    Path("pictures").mkdir()
    for number, pixels in enumerate(np.random.default_rng(0).integers(0, 256, (24, 4, 4), np.uint8)):
        Image.fromarray(pixels).save(f"pictures/{number}.png")


def assert_survives(victim, *arguments):
    before = Path(victim).read_bytes()
    with pytest.raises(mcuplan.UsageError, match="would overwrite"):
        commands(list(map(str, arguments)), standalone_mode=False)
    assert Path(victim).read_bytes() == before


NEEDED = {
    "plan": [],
    "quantize": ["--inputs", "pictures", "-o", "out.tflite", "--min-agreement", "0"],
    "verify": ["--samples", "1", "--no-checked"],
    "run": ["--inputs", "pictures"],
    "image": ["--target", "cortex-m4", "--address", "0x10000"],
}
NAMED_OUTPUTS = [
    (name, option.opts[-1])
    for name, command in commands.commands.items()
    for option in command.params
    # features reads no file. embed takes no ONNX model, and plan writes a CSV only for a CSV.
    if option.type is OUTPUT and option.metavar not in ("DIR", "PLAN.csv") and name not in ("features", "embed")
]


@pytest.mark.parametrize(("command", "flag"), NAMED_OUTPUTS)
def test_no_command_replaces_the_weights_that_its_model_names(project, command, flag):
    assert_survives("weights", command, "net.onnx", *NEEDED[command], flag, "weights")


def test_no_other_input_is_replaced(project):
    assert_survives("net.onnx", "plan", "net.onnx", "--html", "net.onnx")
    assert_survives("pictures/3.png", "run", "net.onnx", "--inputs", "pictures", "-o", "pictures/3.png")
    shutil.copy(ROOT / "mcuplan" / "chips" / "built_in" / "rp2040.toml", "chip.toml")
    assert_survives("chip.toml", "plan", "net.onnx", "--chip", "chip.toml", "--svg", "chip.toml")
    Path("buffers.csv").write_text("id,lower,upper,size\na,0,1,4\n")
    assert_survives("buffers.csv", "plan", "buffers.csv", "-o", "buffers.csv")
    # The model does not fit, so the stored outputs would never be read.
    Path("y.npz").write_text("outputs")
    assert_survives("y.npz", "verify", "net.onnx", "--ram-limit", 1, "--against", "y.npz", "--junit", "y.npz")


def test_outputs_are_stored_in_the_form_that_the_name_says(project):
    for name in "y.npy", "y.npz":
        commands(["run", "net.onnx", "--inputs", "pictures", "-o", name], standalone_mode=False)
    with np.load("y.npz") as arrays:
        assert np.array_equal(np.load("y.npy"), arrays["output_0"])


def test_a_verb_protects_a_model_that_was_loaded_before(project):
    with pytest.raises(mcuplan.UsageError, match="would overwrite"):
        mcuplan.quantize(mcuplan.load("net.onnx"), "pictures", "weights")


def test_embed_may_replace_its_model_but_not_a_c_array(tmp_path):
    (model := tmp_path / "m.tflite").write_bytes(DIGITS.read_bytes())
    commands(["embed", str(model), "-o", str(model)], standalone_mode=False)
    assert model.read_bytes() == mcuplan.embed(DIGITS)
    (source := tmp_path / "m.cc").write_text(f"unsigned char m[] = {{{str(list(DIGITS.read_bytes()))[1:-1]}}};")
    assert_survives(source, "embed", source, "-o", source)


@pytest.mark.parametrize("stems", [("数字", "слова"), ("a-b", "a b")])
def test_two_models_whose_files_give_one_name(tmp_path, stems):
    first, second = (tmp_path / f"{stem}.tflite" for stem in stems)
    for model in first, second:
        model.write_bytes(DIGITS.read_bytes())
    name = mcuplan.compile(first, tmp_path / "gen").name
    before = contents(tmp_path / "gen")
    with pytest.raises(mcuplan.UsageError, match=f"which is the C of {first.name}: give it a --name"):
        mcuplan.compile(second, tmp_path / "gen")
    mcuplan.compile(first, tmp_path / "gen")
    assert contents(tmp_path / "gen") == before
    mcuplan.compile(second, tmp_path / "gen", name=name)
    assert contents(tmp_path / "gen") != before


@pytest.mark.parametrize("command", [("plan", DIGITS), ("plan", DIGITS, "--json"), ("operators",), ("--help",)])
def test_a_standard_output_that_is_full(command):
    with Path("/dev/full").open("w") as full:
        done = subprocess.run(
            [sys.executable, "-m", "mcuplan", *command], stdout=full, stderr=subprocess.PIPE, text=True
        )
    assert (done.returncode, done.stderr) == (2, "mcuplan: the output cannot be written: No space left on device\n")


def test_a_ledger_removes_nothing_outside_its_folder(tmp_path):
    write_folder(tmp_path / "package", {"a": "text"})
    (tmp_path / "a").write_text("text")
    ledger = tmp_path / "package" / LEDGER
    ledger.write_text(ledger.read_text().replace('"a"', '"../a"'))
    write_folder(tmp_path / "package", {"b": "text"})
    assert (tmp_path / "a").exists()
