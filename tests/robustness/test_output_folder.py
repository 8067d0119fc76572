"""A write that fails leaves the earlier output whole, and nothing beside it."""

import os
import resource
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import mcuplan
from mcuplan.files import refuse_overwriting, write_files, write_folder
from mcuplan.files.replacing import LEDGER
from tests.interface.programs import DIGITS, run_cli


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
    for outputs in (["model"], ["soft"], ["hard"], ["page", "folder/../page"]):
        with pytest.raises(mcuplan.UsageError, match="would overwrite"):
            refuse_overwriting([tmp_path / name for name in outputs], [model, None])
    refuse_overwriting([tmp_path / "page", None], [model])


@pytest.mark.parametrize("command", [("plan", "--html"), ("plan", "--tracealloc"), ("verify", "--junit")])
def test_a_report_does_not_overwrite_the_model(tmp_path, command):
    (model := tmp_path / "m.tflite").write_bytes(DIGITS.read_bytes())
    done = run_cli(*command, model, model)
    assert (done.returncode, "would overwrite" in done.stderr) == (2, True)
    assert model.read_bytes() == DIGITS.read_bytes()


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
