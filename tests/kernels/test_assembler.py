"""What the assembler counts and hands out, against the GNU assembler and the calling convention."""

import re
import subprocess

import pytest

import mcuplan
from mcuplan.backends.arm.assembler import Assembler, Function, after
from mcuplan.backends.arm.assembler.encoding import is_immediate
from mcuplan.chips.chip import Chip
from mcuplan.ir.arguments import Code
from mcuplan.targets import ARCHITECTURES, TARGETS
from mcuplan.toolchain.tools import cross_tool
from tests.kernels.test_tiles import extremes, model, network
from tests.support import load

M4 = Chip(TARGETS["cortex-m4"])


def functions_in(value):
    if isinstance(value, Function):
        yield value
    elif isinstance(value, Code | tuple):
        for each in value.parameters.values() if isinstance(value, Code) else value:
            yield from functions_in(each)
    elif hasattr(value, "code"):
        yield from functions_in(value.code)


def assembled_sizes(functions, target, folder):
    lines = [".syntax unified", ".thumb"]
    for index, function in enumerate(functions):
        instructions = (" ".join(line) for line in function.lines if not isinstance(line, str))
        lines += [".balign 4", f"f{index}:", *instructions, f".size f{index}, . - f{index}"]
    (folder / "all.s").write_text("\n".join(lines) + "\n")
    gcc = cross_tool(ARCHITECTURES["arm"], "gcc").require()
    subprocess.run([gcc, *TARGETS[target].flags.split(), "-c", "all.s"], cwd=folder, check=True)
    symbols = subprocess.check_output([gcc.replace("gcc", "nm"), "-S", "all.o"], cwd=folder, text=True)
    return {int(index): int(size, 16) for size, index in re.findall(r"(\w+) t f(\d+)", symbols)}


@pytest.mark.parametrize("target", ["cortex-m0", "cortex-m3", "cortex-m4", "cortex-m55"])
def test_bytes_agree_with_the_gnu_assembler(target, tmp_path):
    plan = mcuplan.plan(load(model(network, extremes)), target=target)
    functions = list(dict.fromkeys(each for layer in plan.layers for each in functions_in(layer.kernel)))
    sizes = assembled_sizes(functions, target, tmp_path)
    assert len(functions) > 5
    for index, function in enumerate(functions):
        assert function.bytes == sizes[index], function.name


def test_the_frame_keeps_what_was_taken_and_finds_parameters_on_the_stack():
    asm = Assembler(M4)
    *_, fifth = (asm.parameter(f"int32_t p{index}") for index in range(5))
    other = asm.take_one("a value")
    asm.take(5, "vectors", "q")
    (slot,) = asm.keep(fifth)
    asm.keep(other)
    asm.op("ldr", other, slot)
    assert [" ".join(line) for line in asm.finish("f", "").lines] == [
        "push {r4, r5, lr}",
        "vpush {d8, d9}",
        "ldr r4, [sp, #28]",
        "push {r4}",
        "push {r5}",
        "ldr r5, [sp, #4]",
        "add sp, #8",
        "vpop {d8, d9}",
        "pop {r4, r5, pc}",
    ]


def test_a_reserved_r9_is_never_handed_out():
    free, reserved = Assembler(M4), Assembler(Chip(M4.target, reserves_r9=True))
    assert "r9" in map(str, free.take(14, "all"))
    assert "r9" not in map(str, reserved.take(13, "all"))
    assert (free.finish("f", "").requirements, reserved.finish("f", "").requirements) == ({"r9"}, set())
    with pytest.raises(AssertionError, match="no 1 registers are left for one more"):
        reserved.take_one("one more")


def test_a_loop_counts_its_cycles_for_every_pass():
    asm = Assembler(M4)
    pointer, end, value = asm.parameter("const int8_t *bytes"), asm.parameter("const int8_t *end"), asm.take_one("one")
    with asm.loop(100) as loop:
        asm.op("ldrsb", value, after(pointer, 1))
        asm.op("cmp", pointer, end)
        asm.repeat(loop, "ne")
    assert loop.cycles == 2 + 1 + 2  # From the Cortex-M4's manual: a load, a comparison and a taken branch.
    assert 500 < asm.finish("f", "").cycles < 520


def test_immediates_are_those_that_the_gnu_assembler_takes(tmp_path):
    values = [0, 255, 256, 257, 0x1FE, 0x1FF, 0xFF000000, 0x80000001, 0x00AB00AB, 0xAB00AB00, 0xABABABAB, 0x7F807F80]
    (tmp_path / "all.s").write_text(".syntax unified\n" + "".join(f"eor r0, r0, #{value}\n" for value in values))
    command = [cross_tool(ARCHITECTURES["arm"], "gcc").require(), "-mcpu=cortex-m4", "-c", "all.s"]
    errors = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True).stderr
    assert [is_immediate(value) for value in values] == [
        f"all.s:{line + 2}:" not in errors for line in range(len(values))
    ]
