"""Verification must fail when the code is wrong, and say where."""

import functools
import os
import signal
import subprocess
import sys
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import mcuplan
from mcuplan import api
from mcuplan.toolchain import toolchain_for
from tests.support import load
from tests.verify import models

OPERATORS = Path(__file__).with_name("operators.c")
INPUT = np.arange(8, dtype=np.int8)


def run_operator(function, target, **options):
    verification = mcuplan.verify(
        load(models.custom()),
        target=target,
        custom={"Mine": function},
        link=[OPERATORS],
        inputs=[INPUT],
        against=[2 * INPUT],
        **options,
    )
    return verification.targets[0]


@pytest.mark.parametrize("options", [{}, {"optimize": "ram"}, {"against": "litert"}])
def test_a_wrong_weight_is_traced_to_its_operator_and_channel(options):
    wrong = replace(load(models.classifier(nudge=60)), content=models.classifier().build())
    verification = mcuplan.verify(wrong, target="cortex-m3", **options)
    difference = verification.targets[0].difference
    assert not verification
    assert (difference.operator, difference.tensor, difference.element[3]) == ("CONV_2D (operator 1)", "second", 1)
    assert difference.got != difference.expected


def test_an_overlapping_plan_fails_at_the_first_operator_that_it_harms(monkeypatch):
    model = load(models.classifier())
    plan = mcuplan.plan(model, target="cortex-m3", memory_manager="test")
    first, second = (plan.location(operator.output).buffer for operator in plan.graph.operators[:2])
    broken = replace(plan, addresses=plan.addresses | {second: plan.addresses[first]})
    monkeypatch.setattr(api, "make_plan", lambda *_: broken)
    assert mcuplan.verify(model, target="cortex-m3").targets[0].difference.operator == "CONV_2D (operator 1)"


def test_a_fault_of_the_plain_build_alone_is_found():
    hook = "-DNET_CONFIG_HEADER=" + f'"{Path(__file__).with_name("plain_only.h").as_posix()}"'
    for against in ("tflm", "litert"):
        result = mcuplan.verify(load(models.doubler()), target="cortex-m3", cflags=[hook], against=against).targets[0]
        assert (result.difference.operator, result.difference.tensor) == (None, "y")


@pytest.mark.parametrize(
    ("function", "target", "options", "message"),
    [
        ("write_past_the_end", "cortex-m4", {}, "a write past the end of arena"),
        ("write_past_the_end", "cortex-m4", {"import_outputs": [0]}, "a write past the end of output_0"),
        ("write_past_the_end", "portable", {}, "in CUSTOM (operator 1): .*AddressSanitizer"),
        ("read_past_the_end", "portable", {}, "AddressSanitizer"),
        ("change_input", "cortex-m4", {"preserve_inputs": True}, "an input that must be preserved was changed"),
        ("load_unaligned", "cortex-m0", {}, "unaligned access at pc 0x"),
        ("crash", "cortex-m55", {}, "in CUSTOM (operator 1): processor fault: undefined instruction"),
        ("crash", "rv32imc", {}, "in CUSTOM (operator 1): processor fault"),
        ("crash", "portable", {}, "in CUSTOM (operator 1): "),
        ("hang", "cortex-m4", {"timeout": 1}, "did not finish in 1 s"),
        ("give_up", "cortex-m4", {}, "run returned NET_ERROR_ABORTED"),
        ("undefined", "cortex-m4", {}, "the build failed: .*undefined"),
    ],
)
def test_a_misbehaving_guest_is_a_message(function, target, options, message):
    (failure,) = run_operator(function, target, **options).failures
    assert all(part in failure for part in message.split(".*"))


@pytest.mark.parametrize("target", ["cortex-m4", "cortex-m33", "cortex-m55", "rv32imc"])
def test_known_work_shows_in_the_figures(target):
    less, more = (run_operator(function, target) for function in ("copy_input", "spend"))
    assert less.passed and more.passed
    for before, after in [(less, more), (less.operators[1], more.operators[1])]:
        assert 1000 <= after.instructions - before.instructions < 1030
        assert 400 <= after.stack_bytes < before.stack_bytes + 450
    assert 2000 <= more.flash_bytes - less.flash_bytes < 2100
    assert abs(more.operators[0].instructions - less.operators[0].instructions) < 10


@pytest.mark.skipif(sys.platform != "linux", reason="finds the child process in /proc")
@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupted_run_leaves_no_qemu(tmp_path, stop):
    toolchain_for("cortex-m3")
    np.savez(tmp_path / "y.npz", input_0=INPUT, output_0=INPUT)
    flags = ["--target=cortex-m3", "--custom=Mine=hang", f"--link={OPERATORS}", f"--against={tmp_path / 'y.npz'}"]
    command = [sys.executable, "-m", "mcuplan", "verify", models.custom().save(tmp_path), *flags]
    # A job that a shell put in the background inherits an ignored SIGINT.
    restore = functools.partial(signal.signal, signal.SIGINT, signal.SIG_DFL)
    environment = os.environ | {"TMPDIR": str(tmp_path)}
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, env=environment, preexec_fn=restore) as process:
        while process.poll() is None and not any(each.stat().st_size for each in tmp_path.glob("*/output.bin")):
            time.sleep(0.05)
        (qemu,) = Path(f"/proc/{process.pid}/task/{process.pid}/children").read_text().split()
        process.send_signal(stop)
        assert "Traceback" not in process.communicate()[1]
    assert process.returncode != 0
    assert not Path("/proc", qemu).exists()


def test_the_longest_slice_is_held_to_the_limit():
    """The plan cannot know that `spend` takes over 1,000 instructions."""
    within, over = (run_operator(function, "cortex-m4", max_slice=900) for function in ("copy_input", "spend"))
    assert within.passed and within.slice_instructions < within.slice_cycles < 900
    assert over.failures == (
        f"the longest slice takes {over.slice_cycles:,} estimated cycles, and --max-slice allows 900 cycles",
    )


def test_keep_replaces_only_its_own_files(tmp_path):
    assert not run_operator("undefined", "cortex-m4", keep=tmp_path).passed
    assert (tmp_path / "cortex-m4" / "model" / "net.c").exists()
    assert run_operator("copy_input", "cortex-m4", keep=tmp_path, checked=False).passed
    (own := tmp_path / "mine" / "cortex-m4" / "glue.c").parent.mkdir(parents=True)
    own.write_text("int mine;")
    with pytest.raises(mcuplan.UsageError, match=r"glue\.c was not written by mcuplan"):
        run_operator("copy_input", "cortex-m4", keep=tmp_path / "mine", checked=False)
    assert own.read_text() == "int mine;"
