"""The generated C is right, or its build stops with a message that says what to do."""

import re
import subprocess

import pytest

import mcuplan
from mcuplan.targets import TARGETS
from mcuplan.toolchain.tools import Tool
from tests.builder import Builder
from tests.interface.programs import DIGITS

ARM, RISCV = "arm-none-eabi-gcc -mthumb", "riscv64-unknown-elf-gcc --specs=picolibc.specs"
CLANG = "clang --target=arm-none-eabi -idirafter /usr/include/newlib"
M4 = TARGETS["cortex-m4"].flags


def first_error(folder, command):
    """The text of the first #error that the preprocessor meets in net.c, or None."""
    program, *flags = command.split()
    compiler = Tool(program, "install it").require()
    done = subprocess.run([compiler, *flags, "-E", "net.c"], cwd=folder, capture_output=True, text=True, check=False)
    error = re.search(r'error: (?:#error )?"(.*)"', done.stderr)
    assert bool(error) == bool(done.returncode), done.stderr
    return error and error[1]


def compiled(folder, model=DIGITS, **options):
    mcuplan.compile(model, folder, name="net", **options)
    return folder


@pytest.fixture
def floats(tmp_path):
    net = Builder()
    x = net.input((4,))
    net.add("FLOOR_DIV", [x, 3.0], net.like(x))
    return net.save(tmp_path)


@pytest.mark.parametrize(
    ("target", "command", "suggested"),
    [
        ("cortex-m33", f"{ARM} -mcpu=cortex-m33+nodsp", "cortex-m33-nodsp"),
        ("cortex-m55", f"{ARM} -mcpu=cortex-m55", "cortex-m33"),  # Soft float switches Helium off.
        ("cortex-m23", f"{ARM} -mcpu=cortex-m0plus", "cortex-m0"),
        ("cortex-m3", f"{ARM} -mcpu=cortex-m23", "cortex-m23"),
        ("cortex-m0plus", f"{ARM} -mcpu=cortex-m7", "cortex-m4"),
        ("rv32imafc", f"{RISCV} -march=rv32imac -mabi=ilp32", "rv32imac"),
        ("rv32imc", f"{RISCV} -march=rv32emac -mabi=ilp32e", "portable"),
        ("cortex-m4", f"{ARM} -mcpu=cortex-m4 -mbig-endian", "portable"),
        ("cortex-m4", "cc", "portable"),
    ],
)
def test_the_message_names_a_target_that_builds(tmp_path, floats, target, command, suggested):
    assert first_error(compiled(tmp_path, floats, target=target), command).endswith(f"--target {suggested}.")
    assert first_error(compiled(tmp_path, floats, target=suggested), command) is None


@pytest.mark.parametrize(
    ("target", "command", "option"),
    [
        ("cortex-m0", f"{ARM} -mcpu=cortex-m0 -fPIC", "reserve_r9"),
        ("cortex-m4", f"{CLANG} {M4} -frwpi -DNET_R9_IS_FREE", "reserve_r9"),
        ("cortex-m4", f"{ARM} {M4} -mno-unaligned-access", "aligned_access"),
    ],
)
def test_the_message_names_an_option_that_builds(tmp_path, target, command, option):
    assert f"run mcuplan with --{option.replace('_', '-')}" in first_error(compiled(tmp_path, target=target), command)
    assert first_error(compiled(tmp_path, target=target, **{option: True}), command) is None


def test_builds_that_leave_the_kernels_what_they_need_go_ahead(tmp_path):
    compiled(tmp_path, target="cortex-m4")
    assert first_error(tmp_path, f"{ARM} {M4} -fPIC -DNET_R9_IS_FREE") is None
    assert first_error(tmp_path, f"{CLANG} {M4}") is None


def test_verify_notices_a_reserved_r9_that_no_macro_shows():
    (result,) = mcuplan.verify(DIGITS, target="cortex-m3", cflags=["-ffixed-r9"], checked=False, samples=1).targets
    assert "is --reserve-r9 missing?" in result.failures[0]


def test_small_processors_are_refused(tmp_path, floats):
    assert "needs an int of 32 bits" in first_error(compiled(tmp_path), "avr-gcc -mmcu=atmega2560")
    short_double = "cc -U__DBL_MANT_DIG__ -D__DBL_MANT_DIG__=24"
    assert first_error(tmp_path, short_double) is None
    assert "only if double has 64 bits" in first_error(compiled(tmp_path, floats), short_double)


def test_clang_cannot_undo_fast_math_so_it_stops(tmp_path, floats):
    assert first_error(compiled(tmp_path), "clang -ffast-math") is None
    assert "add -fno-fast-math" in first_error(compiled(tmp_path, floats), "clang -ffast-math")
    assert first_error(tmp_path, "clang -ffast-math -DNET_ALLOW_FAST_MATH") is None
    assert first_error(tmp_path, "gcc -ffast-math") is None
