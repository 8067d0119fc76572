"""The manual's commands run, its C compiles, its links lead somewhere and its generated parts are current."""

import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import mcuplan
from mcuplan.chips.datasheet import read_datasheet
from mcuplan.memory.pools import read_pools
from mcuplan.ops.custom_spec import read_custom_specs
from tests.interface.programs import DIGITS, ROOT, WARNINGS, run_cli

PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/*.md"))]


def examples(page):
    """Blocks marked `console`, `cmake`, `py` or `text` need more than this project, and are not run here."""
    return re.findall(r"^```(sh|c|python|toml|csv)\n(.*?)^```", page.read_text(encoding="utf-8"), re.M | re.S)


# The architecture's example is an excerpt of mcuplan itself.
@pytest.mark.parametrize("page", [p for p in PAGES if examples(p) and p.stem != "architecture"], ids=lambda p: p.stem)
def test_the_examples_work(page, tmp_path, monkeypatch):
    shutil.copytree(DIGITS.parent, tmp_path / "examples/models")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PYTHONPATH", str(ROOT))
    mcuplan.compile(DIGITS, "gen", name="net")
    for language, text in examples(page):
        (file := Path(f"example.{language}")).write_text(text, encoding="utf-8")
        if language == "sh":
            for program, *arguments in map(shlex.split, text.splitlines()):
                assert program == "mcuplan"
                assert (done := run_cli(*arguments)).returncode == 0, done.stderr
        elif language == "toml":
            readers = {"[operators.": read_custom_specs, "[flash]": read_datasheet, "[pools.": read_pools}
            assert next(read for key, read in readers.items() if key in text)(file)
        elif language == "c":
            subprocess.run(["gcc", "-std=c99", *WARNINGS, "-Igen", "-c", file], check=True)
        elif language == "python":
            subprocess.run([sys.executable, file], check=True)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8")):
        target = (page.parent / path if path else page).read_text(encoding="utf-8")
        headings = [re.sub(r"[^\w -]", "", line).lower().replace(" ", "-") for line in re.findall("# (.*)", target)]
        assert not anchor or anchor in headings


def test_the_generated_parts_are_current(tmp_path):
    """`make docs` writes them."""
    assert run_cli("operators", "--markdown").stdout == (ROOT / "docs/operator-table.md").read_text(encoding="utf-8")
    run_cli("plan", DIGITS, "--target", "cortex-m4", "--svg", tmp_path / "map.svg")
    assert (tmp_path / "map.svg").read_bytes() == (ROOT / "docs/map.svg").read_bytes()


@pytest.mark.parametrize("command", ["compile", "plan", "verify"])
def test_every_option_is_in_the_manual(command):
    manual = "".join((ROOT / "docs" / name).read_text(encoding="utf-8") for name in ("command-line.md", "verify.md"))
    options = set(re.findall(r"--[a-z-]+", run_cli(command, "--help").stdout)) - {"--help", "--output", "--checked"}
    assert options <= set(re.findall(r"--[a-z-]+", manual))
