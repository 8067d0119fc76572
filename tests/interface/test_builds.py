"""The CMake functions, the examples and the installed package, with the real build tools."""

import json
import os
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

import numpy as np
import pytest

from mcuplan.toolchain import toolchain_for
from tests.interface.programs import DIGITS, ROOT

PYTHON = f"-DMCUPLAN_PYTHON={sys.executable}"


def run(*command, status=0, **keywords):
    done = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, check=False, **keywords)
    assert (done.returncode != 0) == (status != 0), done.stdout
    return done.stdout


def copy_of_the_checkout(folder):
    for name in run("git", "ls-files", "-z", "--cached", "--others", "--exclude-standard", cwd=ROOT).split("\0"):
        if (ROOT / name).is_file() and not name.startswith("tests/"):
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, folder / name)
    return folder


def user_project(folder, uses, options=""):
    folder.mkdir()
    shutil.copy(DIGITS, folder / "my digits.tflite")
    (folder / "main.c").write_text('#include "my_digits.h"\nint main(void) { return !my_digits_init(0); }\n')
    (folder / "CMakeLists.txt").write_text(f"""
        cmake_minimum_required(VERSION 3.19)
        project(user C)
        enable_testing()
        {uses}
        mcuplan_add_model(model MODEL "my digits.tflite" OPTIONS {options})
        mcuplan_add_verify_test(verified LIBRARY model)
        add_executable(program main.c)
        target_link_libraries(program PRIVATE model)
    """)
    return folder


def test_the_firmware_and_the_examples_run_under_qemu(tmp_path):
    toolchain_for("cortex-m4")
    run("cmake", "-S", ROOT, "-B", tmp_path, "-GNinja", PYTHON)
    run("cmake", "--build", tmp_path)
    assert "0 tests failed out of 7" in run("ctest", "--test-dir", tmp_path, "--output-on-failure")


def test_the_makefile_example_reads_every_digit(tmp_path):
    toolchain_for("cortex-m4")
    output = run(
        "make", "-C", ROOT / "examples" / "make", "run", f"BUILD={tmp_path}", f"MCUPLAN={sys.executable} -m mcuplan"
    )
    assert "".join(f"  is {digit}  " for digit in range(10)) in output


@pytest.mark.parametrize(
    ("generator", "uses"),
    [
        ("Unix Makefiles", 'add_subdirectory("../mcu plan" mcuplan)'),
        (
            "Ninja",
            'include(FetchContent)\nFetchContent_Declare(mcuplan SOURCE_DIR "${CMAKE_SOURCE_DIR}/../mcu plan")\n'
            "FetchContent_MakeAvailable(mcuplan)",
        ),
    ],
    ids=["make", "ninja"],
)
def test_a_model_is_generated_again_only_when_something_changed(tmp_path, generator, uses):
    checkout = copy_of_the_checkout(tmp_path / "mcu plan")
    project = user_project(tmp_path / "my project", uses, '--pools "my pools.toml" --ram-limit 8K')
    pools = project / "my pools.toml"
    pools.write_text('[pools.ram]\nkind = "workspace"\n')
    run("cmake", "-B", "the build", "-G", generator, PYTHON, cwd=project)

    def generates():
        return "Compiling the model" in run("cmake", "--build", "the build", cwd=project)

    assert generates()
    run(project / "the build" / "program")
    for changed in (project / "my digits.tflite", pools, checkout / "templates" / "model.c.j2"):
        changed.touch()
        assert generates()
        assert not generates()

    listing = project / "CMakeLists.txt"
    listing.write_text(listing.read_text().replace("8K", "100"))
    assert "does not fit in 100 bytes" in run("cmake", "--build", "the build", cwd=project, status=1)


def test_an_onnx_model_is_quantised_and_compiled_for_a_chip(tmp_path):
    for name in ("mobile_dynamo.onnx", "mobile_dynamo.onnx.data"):
        shutil.copy(ROOT / "tests/onnx/exported" / name, tmp_path)
    np.save(tmp_path / "samples.npy", np.random.default_rng(0).random((24, 3, 12, 12), np.float32))
    (tmp_path / "CMakeLists.txt").write_text("""
        cmake_minimum_required(VERSION 3.19)
        project(user C)
        find_package(mcuplan REQUIRED)
        mcuplan_quantize(net.tflite MODEL mobile_dynamo.onnx INPUTS samples.npy CHIP nrf52840 OPTIONS --min-agreement 0)
        mcuplan_add_model(model MODEL "${CMAKE_BINARY_DIR}/net.tflite" CHIP nrf52840)
    """)
    board = f"-DCMAKE_TOOLCHAIN_FILE={ROOT / 'examples/board/cortex-m4.cmake'}"
    run("cmake", "-Bbuild", "-GNinja", board, f"-Dmcuplan_DIR={ROOT / 'cmake'}", PYTHON, cwd=tmp_path)
    run("ninja", "-Cbuild", cwd=tmp_path)
    report = json.loads((tmp_path / "build/mcuplan_models/model/net.json").read_text())
    assert (report["target"], report["inputs"][0]["type"]) == ("cortex-m4", "int8")
    inputs = run("ninja", "-Cbuild", "-t", "query", "net.tflite", cwd=tmp_path)
    assert "mobile_dynamo.onnx.data" in inputs
    assert "samples.npy" in inputs


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_the_installed_package_works_outside_the_checkout(tmp_path, source):
    checkout = copy_of_the_checkout(tmp_path / "checkout")
    pip = [sys.executable, "-m", "pip", "--quiet"]
    if source == "wheel":
        run(*pip, "wheel", "--no-deps", "--no-build-isolation", "-w", tmp_path, checkout)
        (package,) = tmp_path.glob("*.whl")
    else:
        git = ["git", "-C", checkout, "-c", "user.name=test", "-c", "user.email=test@example.invalid"]
        for words in (["init"], ["add", "."], ["commit", "-m", "Test"]):
            run(*git, *words)
        package = f"git+{checkout.as_uri()}"
    run(sys.executable, "-m", "venv", "--without-pip", tmp_path / "venv")
    # A path borrows this environment's dependencies, but not the hook of its editable mcuplan.
    (site,) = (tmp_path / "venv").glob("lib/*/site-packages")
    (site / "dependencies.pth").write_text(sysconfig.get_path("purelib"))
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    python, program = (tmp_path / "venv" / "bin" / name for name in ("python", "mcuplan"))
    install = ["install", "--no-deps", "--no-build-isolation", "--ignore-installed", package]
    run(python, *pip[1:], *install, env=environment, cwd=tmp_path)
    shutil.rmtree(checkout)

    run(program, "compile", DIGITS, "-o", "gen", env=environment | {"PATH": ""}, cwd=tmp_path)
    folder = run(program, "cmake-dir", env=environment, cwd=tmp_path).strip()
    assert Path(folder).is_relative_to(site)
    project = user_project(tmp_path / "project", "find_package(mcuplan REQUIRED)")
    for command in (["cmake", "-Bbuild", f"-Dmcuplan_DIR={folder}"], ["cmake", "--build", "build"]):
        run(*command, env=environment, cwd=project)
    assert "0 tests failed out of 1" in run("ctest", "--test-dir", "build", "-V", env=environment, cwd=project)
