"""Targets as data, and the platform under QEMU that holds code to a build's restrictions."""

from dataclasses import replace

import numpy as np
import pytest

from mcuplan.targets import TARGETS, Feature, InstructionSet, Target
from mcuplan.toolchain import toolchain_for
from mcuplan.toolchain.tools import RunError
from tests.builder import Builder
from tests.firmware.every_kernel import MixedNet
from tests.support import assert_matches_reference

NEW_CORES = ["cortex-m0plus", "cortex-m23", "cortex-m33-nodsp", "cortex-m85", "rv32imac", "rv32imafc"]


def test_int8_and_float_run_on_the_cores_that_share_kernels_with_another():
    net = MixedNet("int8")
    for type in ("int8", "float32"):
        net.switch_to(type)
        net.depthwise(net.convolve(net.activations((1, 4, 4, 4)), (3, 3), 8), (3, 3))
        net.softmax(net.dense(net.activations((1, 16)), 4))
    assert_matches_reference(net, target=NEW_CORES, samples=2)


def test_clang_builds_for_risc_v():
    net = MixedNet("int8")
    net.dense(net.activations((1, 16)), 4)
    assert_matches_reference(net, target="rv32imc", cc="clang", samples=1)


@pytest.mark.parametrize(
    ("facts", "message"),
    [
        ({"features": frozenset({"dsp"})}, "'dsp' is not a Feature"),
        ({"instruction_set": "z80"}, "'z80' is not an instruction set"),
        ({"features": frozenset({Feature.DSP})}, "needs Thumb-2"),
    ],
)
def test_an_unknown_fact_is_an_error(facts, message):
    with pytest.raises(ValueError, match=message):
        Target(**{"name": "toy", "instruction_set": InstructionSet.RISCV, "timings": "ibex"} | facts)


@pytest.mark.parametrize(("cc", "cflags"), [(None, []), (None, ["-Ofast"]), ("clang", [])])
def test_plain_c_rounds_each_product_on_a_core_that_could_fuse_it(monkeypatch, cc, cflags):
    """The target is added from outside. Only a fused multiply-add sees that (1 + e) * (1 + e) is not 1 + 2e."""
    plain = replace(
        TARGETS["cortex-m7"],
        name="toy",
        instruction_set=InstructionSet.PORTABLE,
        timings="portable",
        features=frozenset(),
    )
    monkeypatch.setitem(TARGETS, "toy", plain)
    e = np.float32(2**-13)
    net = Builder()
    x = net.input((1, 2))
    y = net.add("FULLY_CONNECTED", [x, [[-1.0, 1 + float(e)]], None], net.tensor((1, 1)))
    net.add("QUANTIZE", [y], net.tensor((1, 1), "int8", 2.0**-30))
    inputs = np.float32([[[1 + 2 * e, 1 + e]]])
    rounded = (1 + e) * (1 + e) - (1 + 2 * e)
    assert rounded == 0
    assert_matches_reference(net, target="toy", cc=cc, cflags=cflags, inputs=inputs, against=np.int8([[[rounded]]]))


def run_on_cortex_m4(folder, body, *cflags):
    toolchain = toolchain_for("cortex-m4", cflags=cflags)
    (folder / "main.c").write_text(f"int main(void) {{ {body} return 0; }}")
    toolchain.execute([folder / "main.c"], folder / "main.elf", 10)


def test_unaligned_access_traps_only_where_the_flags_forbid_it(tmp_path):
    body = '__asm__ volatile("ldr r0, [sp, #-7]" : : : "r0");'
    run_on_cortex_m4(tmp_path, body)
    with pytest.raises(RunError, match="unaligned access"):
        run_on_cortex_m4(tmp_path, body, "-mno-unaligned-access")


def test_an_interrupt_notices_that_r9_was_borrowed(tmp_path):
    wait = "for (volatile int i = 0; i < 1000; i++) {}"
    run_on_cortex_m4(tmp_path, wait, "-ffixed-r9", "-DPLATFORM_INTERRUPTS")
    with pytest.raises(RunError, match="found r9 changed"):
        borrowing = f'__asm__ volatile("add r9, #1"); {wait} __asm__ volatile("sub r9, #1");'
        run_on_cortex_m4(tmp_path, borrowing, "-ffixed-r9", "-DPLATFORM_INTERRUPTS")


@pytest.mark.parametrize("instruction", ["mov r9, r0", "pop {r8, r9}", "ldrd r0, r9, [r1]", "smlal r0, r9, r1, r2"])
def test_a_build_with_r9_reserved_refuses_code_that_changes_it(tmp_path, instruction):
    toolchain, source = toolchain_for("cortex-m4", cflags=["-ffixed-r9"]), tmp_path / "kernel.c"
    source.write_text('void f(void) { __asm__("ldr r0, [r9]\\n add r0, r9\\n str r9, [r0]"); }')
    toolchain.compiler.compile([source], tmp_path / "kernel.o")
    source.write_text(f'void f(void) {{ __asm__("{instruction}"); }}')
    with pytest.raises(RunError, match="breaks -ffixed-r9"):
        toolchain.compiler.compile([source], tmp_path / "kernel.o")
