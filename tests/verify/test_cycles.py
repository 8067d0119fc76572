"""Estimated cycles, for loops whose cost follows from Arm's manuals."""

import os

import pytest

import mcuplan
from mcuplan.toolchain import runners
from mcuplan.toolchain.tools import Tool
from tests.support import load
from tests.verify import models
from tests.verify.test_faults import run_operator


def extra_cycles(function, target, **options):
    """Beyond those of an operator that only copies: in the whole run, and in that operator."""
    less, more = (run_operator(each, target, **options) for each in ("copy_input", function))
    assert less.passed and more.passed
    return more.cycles - less.cycles, more.operators[1].cycles - less.operators[1].cycles


@pytest.mark.parametrize(("target", "per_pass"), [("cortex-m0", 2 + 2 + 1 + 2), ("cortex-m4", 2 + 1 + 1 + 2)])
def test_loads_and_taken_branches_take_their_cycles(target, per_pass):
    assert extra_cycles("walk_flash", target) == pytest.approx([1000 * per_pass] * 2, abs=30)


def test_each_line_of_flash_waits_once():
    """The loop reads 1,000 lines of data, and its code is in the cache after the first pass."""
    assert extra_cycles("walk_flash", "cortex-m4", flash_wait_states=5) == pytest.approx([1000 * (6 + 5)] * 2, abs=80)


def test_the_host_counts_no_cycles():
    with pytest.raises(mcuplan.UsageError, match="--max-cycles needs a --target that runs under QEMU"):
        mcuplan.verify(load(models.doubler()), max_cycles=1)


def test_a_qemu_of_an_unknown_version_gets_no_plugin(monkeypatch, tmp_path):
    real = Tool("qemu-system-arm", "").require()
    script = f'#!/bin/sh\n[ "$1" != --version ] || exec echo QEMU emulator version 42.0.0\nexec {real} "$@"\n'
    (tmp_path / "qemu-system-arm").write_text(script)
    (tmp_path / "qemu-system-arm").chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}{os.pathsep}{os.environ['PATH']}")
    result = run_operator("copy_input", "cortex-m4", checked=False)
    assert result.passed and result.instructions and result.cycles is None
    assert "mcuplan knows QEMU 6 to 10, and" in result.notes[0] and "is version 42" in result.notes[0]


def test_a_host_that_cannot_trace_says_so_and_passes_no_budget(monkeypatch, tmp_path):
    (tmp_path / "cc").write_text("#!/bin/sh\necho no shared libraries here\nexit 1\n")
    (tmp_path / "cc").chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}{os.pathsep}{os.environ['PATH']}")
    runners._plugin.cache_clear()
    (result,) = mcuplan.verify(load(models.doubler()), target="cortex-m4", checked=False, max_cycles=10**9).targets
    assert result.instructions and result.cycles is None
    assert "cannot build QEMU's plugin (no shared libraries here), so there are only instructions" in result.notes[0]
    assert result.failures == ("--max-cycles cannot be checked, since no cycles were counted; --max-instructions can",)
