"""mcuplan verify and mcuplan doctor, as a CI job meets them."""

import json
import os
from xml.etree import ElementTree

import numpy as np
import pytest

import mcuplan
from mcuplan.toolchain.tools import Wheel, needed_tools
from tests.builder import Builder
from tests.interface.programs import run_cli
from tests.support import load
from tests.verify import models


@pytest.fixture
def command():
    def run(*words, **environment):
        for tool in needed_tools():
            if not isinstance(tool, Wheel):
                tool.require()
        return run_cli(*words, env=os.environ | environment)

    return run


def test_a_budget_fails_only_the_target_that_exceeds_it(command, tmp_path):
    flags = ["--target=portable", "--target=cortex-m4", "--max-instructions=1000", "--max-ram=64K", "--no-checked"]
    done = command("verify", models.classifier().save(tmp_path), *flags, "--json", "--junit", tmp_path / "junit.xml")
    report = json.loads(done.stdout)
    assert done.returncode == 1
    assert (report["schema_version"], report["passed"]) == (1, False)
    assert report["ram_bytes"] == max(target["ram_bytes"] for target in report["targets"])
    assert [target["passed"] for target in report["targets"]] == [True, False]
    assert "cortex-m4: running the plain build\n" in done.stderr and "\x1b" not in done.stderr
    cases = ElementTree.parse(tmp_path / "junit.xml").findall("testsuite/testcase")
    assert [case.find("failure") is None for case in cases] == [True, False]
    assert f"{report['instructions']:,} instructions exceed --max-instructions 1,000" in cases[1].find("failure").text


def test_a_pass_shows_its_figures_in_text_and_on_the_page(command, tmp_path):
    np.savez(tmp_path / "y.npz", input_0=np.int8([1, 2, 3, 4]), output_0=np.int8([2, 4, 6, 8]))
    flags = ["--target=cortex-m3", f"--against={tmp_path / 'y.npz'}", f"--html={tmp_path / 'page.html'}"]
    done = command("verify", models.doubler().save(tmp_path), *flags, "--cflags=-Os -DUNUSED")
    assert done.returncode == 0, done.stderr
    assert done.stdout.endswith("net.tflite matches y.npz on 1 sample.\n")
    instructions = next(line for line in done.stdout.splitlines() if " ADD " in line).split()[-2]
    assert f">{instructions}<" in (tmp_path / "page.html").read_text()


def test_missing_programs_exit_3_and_say_what_to_install(command, tmp_path):
    done = command("verify", models.doubler().save(tmp_path), "--target=cortex-m4", PATH=str(tmp_path))
    assert (done.returncode, "was not found: install" in done.stderr) == (3, True)
    done = command("doctor", PATH=str(tmp_path))
    assert (done.returncode, "qemu-system-misc" in done.stdout) == (3, True)


def test_every_budget_can_fail():
    limits = {f"max_{name}": 1 for name in ("ram", "flash", "stack", "instructions", "cycles")}
    (result,) = mcuplan.verify(load(models.doubler()), target="cortex-m3", checked=False, **limits).targets
    assert [failure.split()[-4] for failure in result.failures] == [f"--{name.replace('_', '-')}" for name in limits]
    with pytest.raises(mcuplan.UsageError, match="--max-flash needs a --target that runs under QEMU"):
        mcuplan.verify(load(models.doubler()), max_flash="1M")


def test_a_plan_that_does_not_fit_is_a_failed_test_case():
    verification = mcuplan.verify(load(models.classifier()), ram_limit=10)
    assert ElementTree.fromstring(verification.to_junit()).find("testsuite").get("failures") == "1"


def test_odd_names_and_numbers_leave_the_reports_well_formed(tmp_path):
    net = Builder()
    x = net.input((1,))
    net.add("NEG", [x], net.like(x, name="</failure>\x00\x1b[2J"))
    verification = mcuplan.verify(net.save(tmp_path / "a&b\x07.tflite"), inputs=[[1.0]], against=[[np.nan]])
    assert "</failure>" in ElementTree.fromstring(verification.to_junit()).find(".//failure").text
    assert '"expected": "nan"' in json.dumps(verification.to_json(), allow_nan=False)
