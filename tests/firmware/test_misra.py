"""docs/misra.md lists exactly the rules that cppcheck's MISRA addon reports, however often it reports each."""

import re

import mcuplan
from mcuplan.toolchain.tools import Tool, run
from tests.firmware.every_kernel import tflm_kernels
from tests.interface.programs import ROOT


def test_the_list_of_deviations_is_true(tmp_path):
    cppcheck = Tool("cppcheck", "install it (Debian: cppcheck)").require()
    page = (ROOT / "docs" / "misra.md").read_text(encoding="utf-8")
    listed = {rule for cell in re.findall(r"^\| ([\d., ]+) \|", page, re.M) for rule in cell.split(", ")}
    arguments = re.search(r"^cppcheck (.*)", page, re.M)[1].split()

    mcuplan.compile(tflm_kernels().save(tmp_path), tmp_path / "gen", name="net", effort="low")
    report = run([cppcheck, "--quiet", "--template={id} {file}:{line}", *arguments], tmp_path)
    places = dict(re.findall(r"^misra-c2012-(\S+) (\S+)", report, re.M))
    assert {rule: place for rule, place in places.items() if rule not in listed} == {}, "fix these, or add a row"
    assert listed - places.keys() == set(), "these are no longer reported: remove them from the page"
