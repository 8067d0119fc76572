"""From a compiler's flags to the target and the options, directly and through CMake."""

import json
import sys

import pytest

from mcuplan.targets import TARGETS
from mcuplan.toolchain import toolchain_for
from mcuplan.toolchain.compiler_flags import detect
from tests.interface.programs import DIGITS, ROOT
from tests.interface.test_builds import run

ARM, RISCV, CLANG = "arm-none-eabi-gcc -mthumb", "riscv64-unknown-elf-gcc", "clang --target=arm-none-eabi"


@pytest.mark.parametrize("name", [name for name, target in TARGETS.items() if target.board and name != "cortex-m85"])
def test_each_target_is_found_from_its_own_flags(name):
    gcc = toolchain_for(name).compiler.binutil("gcc")
    assert detect([gcc, *TARGETS[name].flags.split()]) == (name, [])


@pytest.mark.parametrize(
    ("command", "target", "options"),
    [
        ("cc", "portable", ""),
        ("cc -fPIC", "portable", ""),
        (f"{ARM} -mcpu=cortex-r5", "portable", ""),
        (f"{RISCV} -march=rv32emc -mabi=ilp32e", "portable", ""),
        (f"{RISCV} -march=rv32imafdc -mabi=ilp32d", "rv32imafc", ""),
        (f"{ARM} -march=armv7e-m", "cortex-m4", ""),
        (f"{ARM} -mcpu=cortex-m35p", "cortex-m33", ""),
        (f"{ARM} -mcpu=cortex-m55", "cortex-m33", ""),  # Soft float switches Helium off.
        (f"{ARM} -mcpu=cortex-m0 -ffixed-r9", "cortex-m0", "--reserve-r9"),
        (f"{ARM} -mcpu=cortex-m3 -msingle-pic-base", "cortex-m3", "--reserve-r9"),
        (f"{ARM} -mcpu=cortex-m7 -fPIE -mno-unaligned-access", "cortex-m7", "--reserve-r9 --aligned-access"),
        (f"{CLANG} -mcpu=cortex-m4 -frwpi", "cortex-m4", "--reserve-r9"),
        (f"{CLANG} -mcpu=cortex-m4 -mno-unaligned-access", "cortex-m4", "--aligned-access"),
    ],
)
def test_the_flags_give_the_target_and_the_options(command, target, options):
    toolchain_for("rv32imc" if command.startswith(RISCV) else "cortex-m4", "clang" if "clang" in command else None)
    assert detect(command.split()) == (target, options.split())


def test_cmake_sees_flags_wherever_they_are_set(tmp_path):
    toolchain_for("cortex-m4")
    (tmp_path / "CMakeLists.txt").write_text(f"""
        cmake_minimum_required(VERSION 3.19)
        project(user C ASM)
        enable_testing()
        find_package(mcuplan REQUIRED)
        add_library(board INTERFACE)
        target_compile_options(board INTERFACE $<$<COMPILE_LANGUAGE:C>:-mno-unaligned-access> "SHELL:-include stdint.h")
        mcuplan_add_model(linked MODEL "{DIGITS}" TARGET auto)
        target_link_libraries(linked PRIVATE board)
        mcuplan_add_verify_test(verified LIBRARY linked OPTIONS --no-checked --samples 1 --json)
        mcuplan_add_model(movable MODEL "{DIGITS}" TARGET cortex-m3)
        set_target_properties(movable PROPERTIES POSITION_INDEPENDENT_CODE ON)
        set(CMAKE_C_FLAGS "-mthumb -mcpu=cortex-m33+nodsp")
    """)
    toolchain = ROOT / "examples" / "board" / "cortex-m4.cmake"
    settings = [f"-DCMAKE_TOOLCHAIN_FILE={toolchain}", f"-Dmcuplan_DIR={ROOT / 'cmake'}"]
    run("cmake", "-Bbuild", "-GNinja", f"-DMCUPLAN_PYTHON={sys.executable}", *settings, cwd=tmp_path)
    run("cmake", "--build", "build", cwd=tmp_path)

    def options_of(library):
        header = (tmp_path / "build" / "mcuplan_models" / library / "digits.h").read_text()
        return set(header.partition("Options:")[2].splitlines()[0].split()) - {"--name=digits"}

    assert options_of("linked") == {"--target=cortex-m33-nodsp", "--aligned-access"}
    assert options_of("movable") == {"--target=cortex-m3", "--reserve-r9"}
    assert json.dumps("cortex-m33-nodsp") in run("ctest", "--test-dir", "build", "-V", cwd=tmp_path)
