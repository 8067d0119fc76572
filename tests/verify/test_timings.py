"""Expected cycles are the examples and tables of the cores' manuals, LLVM's models, and jnk0le's measurements."""

import pytest

from mcuplan.backends.arm import timings as arm
from mcuplan.backends.riscv import timings as riscv


def cycles_of(core, code, start=0):
    """An instruction is 16 bits long if it ends in ".n"."""
    family = arm if core in arm.PIPELINES else riscv
    pipeline, total = family.PIPELINES[core](), 0
    for line in code.split(";"):
        mnemonic, _, operands = line.strip().partition(" ")
        effects = family.disassembly.read_instruction(
            mnemonic.removesuffix(".n"), operands, 2 if ".n" in mnemonic else 4
        )
        total += pipeline.issue(effects) + pipeline.stalls_at(start, effects)
        start += effects.bytes
    return total


@pytest.mark.parametrize(
    ("core", "code", "cycles"),
    [
        ("cortex-m0plus", "ldr r0, [r1]; ldr r1, [r2]; muls r0, r1", 5),
        ("cortex-m0plus", "push {r4-r7, lr}; ldmia r1!, {r2, r3}", 9),
        ("cortex-m3", "ldr r0, [r1]; ldr r1, [r2]", 3),
        ("cortex-m3", "ldr r0, [r1, r2]; str r0, [r3, #20]", 3),
        ("cortex-m3", "ldr r0, [r1, r2]; str r1, [r3, r2]", 3),
        ("cortex-m3", "ldr r0, [r1, r5]; ldr r1, [r2]; ldr r2, [r3, #4]", 4),
        ("cortex-m3", "ldr r12, [r1]; ldr r1, [r12]", 4),
        ("cortex-m3", "mla r0, r1, r2, r0; ldrd r0, r1, [r2]", 5),
        ("cortex-m4", "smlad r0, r1, r2, r0; smlal r0, r1, r2, r3; ldm r4!, {r2, r3}", 5),
        ("cortex-m4", "vmul.f32 s0, s1, s2; vadd.f32 s3, s3, s4", 2),
        ("cortex-m4", "vmul.f32 s0, s1, s2; vadd.f32 s3, s3, s0", 3),
        ("cortex-m4", "vpush {d8-d9}; vdiv.f32 s0, s1, s2", 19),
        ("cortex-m55", "vldrw.u32 q0, [r0]; vadd.i32 q1, q0, q0; vmul.i32 q2, q1, q1; vstrw.32 q2, [r1]", 4),
        ("cortex-m55", "vldrw.u32 q0, [r0]; vldrb.8 q1, [r1], #16; vadd.i8 q1, q0, q1; vstrw.32 q1, [r1]", 5),
        ("cortex-m55", "vmladava.s8 r0, q0, q1; vmladava.s8 r2, q0, q2; letp lr, 1b", 3),
        ("cortex-m55", "ldrd r0, r1, [r2], #8; vfma.f32 q0, q1, r3; ldrd r4, r5, [r6]; vfma.f32 q2, q1, r0", 4),
        ("cortex-m55", "ldr r0, [r1]; adds r0, #1", 3),
        ("cortex-m3", "ldr r0, [r1], #4; ldr r2, [r3], #4", 4),
        ("cortex-m4", "ldr r0, [r1], #4; ldr r2, [r3], #4", 3),
        ("cortex-m4", "ldr r0, [r1], #4; ldr r2, [r1], #4", 4),
        ("cortex-m4", "cmp.n r0, #1; it.n eq; moveq.n r0, #0", 2),
        ("cortex-m33", "ldr r0, [r1]; ldr r2, [r3]; add r4, r2, r0", 4),
        ("cortex-m33", "smlad r0, r1, r2, r0; smlad r0, r3, r4, r0; ldm r6!, {r0-r3}", 6),
        ("cortex-m33", "subs.n r7, #1; bne.n 1b", 1),
        ("cortex-m7", "add r0, r1, r2; add r3, r4, r5; ldr r6, [r7]; smlad r8, r9, r10, r8", 2),
        ("cortex-m7", "add r0, r1, r2; eor r3, r0, r5", 2),
        ("cortex-m7", "smlad r0, r1, r2, r0; smlad r0, r3, r4, r0; str r5, [r6]", 3),
        ("cortex-m7", "sxtb16 r0, r1; sxtb16 r2, r3; ldm r4, {r5-r8}", 4),
        ("cortex-m7", "vmul.f32 s0, s1, s2; vadd.f32 s3, s3, s0", 4),
        ("cortex-m85", "str r0, [r1]; str r2, [r3]; vadd.i32 q0, q1, q2; add r4, r4, #1", 2),
        ("cv32e40p", "lb x5,0(x6); mul x7,x5,x8; mulh x9,x7,x8", 8),
        ("ibex", "lb x5,0(x6); mul x7,x5,x8; mulh x9,x7,x8; sb x9,0(x6)", 11),
        ("hazard3", "lb x5,0(x6); mul x7,x5,x8; mulh x9,x7,x8", 4),
    ],
)
def test_sequences_take_the_documented_cycles(core, code, cycles):
    assert cycles_of(core, code) == cycles


@pytest.mark.parametrize(
    ("code", "stalls"),
    [("ldr r0, [r1]" + "; smlad r2, r3, r4, r2" * 4, 1), ("; ".join(["vmul.f32 s0, s1, s2"] * 6), 2)],
)
def test_the_m4_stalls_on_long_instructions_at_odd_halfwords(code, stalls):
    assert cycles_of("cortex-m4", code, start=2) - cycles_of("cortex-m4", code, start=0) == stalls
