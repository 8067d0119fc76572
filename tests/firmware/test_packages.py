"""Each package, with those of its ecosystem's tools that a package manager provides."""

import re
import sys
import tarfile
import zipfile
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest

from mcuplan.errors import ModelWarning, UsageError
from mcuplan.shipping.packages import package
from mcuplan.toolchain import toolchain_for
from mcuplan.toolchain.tools import Tool, Wheel, run
from tests.builder import Builder
from tests.firmware.reference import litert_outputs
from tests.interface.programs import DIGITS, WARNINGS

# The smallest Arduino platform: its one board is the host, and its serial port is standard output.
HOST_PLATFORM = {
    "boards.txt": "host.name=Host\nhost.build.core=host\nhost.build.board=HOST\n",
    "platform.txt": """name=Host
version=1.0.0
recipe.c.o.pattern=gcc -c -Wall -Werror {includes} "{source_file}" -o "{object_file}"
recipe.cpp.o.pattern=g++ -c -Wall -Werror {includes} "{source_file}" -o "{object_file}"
recipe.preproc.macros=g++ -w -x c++ -E -CC {includes} "{source_file}" -o "{preprocessed_file_path}"
recipe.ar.pattern=ar rcs "{archive_file_path}" "{object_file}"
recipe.c.combine.pattern=g++ {object_files} "{build.path}/{archive_file}" -o "{build.path}/sketch.elf"
""",
    "cores/host/Arduino.h": """#include <stdio.h>
static struct {
    void begin(long) {}
    operator bool() { return true; }
    void print(const char *text) { printf("%s", text); }
    void print(int number) { printf("%d", number); }
    void println(int number) { printf("%d\\n", number); }
} Serial;
""",
    "cores/host/main.cpp": "void setup();\nint main() { setup(); }\n",
}


@pytest.fixture(scope="module")
def answer():
    (scores,) = litert_outputs(DIGITS, np.zeros((1, 8, 8, 1), np.int8))
    return f"digits: status 0, largest output at {scores.argmax()}\n"


def run_example(folder, entry):
    (folder / "start.c").write_text(f"void {entry}(void);\nint main(void) {{ {entry}(); }}\n")
    includes = [f"-I{header.parent}" for header in folder.rglob("*.h")]
    run(["gcc", "-std=c99", *WARNINGS, *includes, *folder.rglob("*.c"), "-lm", "-o", folder / "program"])
    return run([folder / "program"])


def test_arduinos_builder_finds_the_library_and_builds_its_example(tmp_path, answer):
    builder = Tool("arduino-builder", "install it (Debian: arduino-builder)").require()
    library = tmp_path / "libraries" / "digits"
    package(DIGITS, library, format="arduino", self_test=True, rounding="litert")
    for name, text in HOST_PLATFORM.items():
        path = tmp_path / "hardware" / "test" / "host" / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
    (tmp_path / "build").mkdir()
    folders = ["-hardware", "/usr/share/arduino-builder", "-hardware", "hardware", "-tools", "/usr/bin"]
    folders += ["-libraries", tmp_path / "libraries", "-build-path", tmp_path / "build"]
    printed = run([builder, *folders, "-fqbn", "test:host:host", library / "examples/RunOnce/RunOnce.ino"], tmp_path)
    assert "warning" not in printed.lower()
    assert run([tmp_path / "build" / "sketch.elf"]) == answer


def test_espressifs_component_manager_packs_the_component(tmp_path, answer):
    Wheel("idf-component-manager", "pip install idf-component-manager").require()
    package(DIGITS, tmp_path / "digits", format="esp-idf", package_version="2.3.4", rounding="litert")
    run([Path(sys.executable).with_name("compote"), "component", "pack", "--name", "digits"], tmp_path / "digits")
    with tarfile.open(tmp_path / "digits" / "dist" / "digits_2.3.4.tgz") as archive:
        for member in filter(tarfile.TarInfo.isfile, archive):
            path = tmp_path / "unpacked" / member.name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(archive.extractfile(member).read())
    assert run_example(tmp_path / "unpacked", "app_main") == answer


def test_a_cmsis_pack_holds_what_its_description_lists(tmp_path):
    package(DIGITS, tmp_path / "pack", format="cmsis-pack", target="cortex-m0plus", vendor="Acme")
    with zipfile.ZipFile(tmp_path / "pack" / "Acme.digits.1.0.0.pack") as archive:
        archive.extractall(tmp_path)
        description = ElementTree.parse(tmp_path / "Acme.digits.pdsc")
        listed = [file.get("name") for file in description.iter("file")]
        assert sorted(archive.namelist()) == sorted([*listed, "Acme.digits.pdsc"])
    assert description.find(".//require").get("Dcore") == "Cortex-M0+"
    compiler = toolchain_for("cortex-m0plus").compiler
    for source in (name for name in listed if name.endswith(".c")):
        compiler.compile(["-I", tmp_path / "Include", tmp_path / source], tmp_path / "object.o")


def test_a_zephyr_module_names_only_files_that_it_has(tmp_path):
    package(DIGITS, tmp_path, format="zephyr", target="cortex-m4")
    for path in re.findall(r"(?:cmake:|kconfig:|-) (\S+)", (tmp_path / "zephyr" / "module.yml").read_text()):
        assert (tmp_path / path).exists()
    paths = re.findall(r"\((\.\./[^)]+)\)", (tmp_path / "zephyr" / "CMakeLists.txt").read_text())
    assert [(tmp_path / "zephyr" / path).exists() for path in paths] == [True, True]


@pytest.mark.parametrize(
    "options",
    [
        {"stream_input": True, "import_outputs": [0], "max_slice": 50_000},
        {"memory_manager": "simple", "import_inputs": [0]},
        {"pools": '[pools.fast]\nkind = "workspace"\n[pools.rom]\nkind = "constant"\n'},
    ],
)
def test_the_example_sets_up_whatever_the_options_ask_for(tmp_path, answer, options):
    if "pools" in options:
        (tmp_path / "pools.toml").write_text(options["pools"])
        options = {"pools": tmp_path / "pools.toml"}
    package(DIGITS, tmp_path, format="cmsis-pack", rounding="litert", **options)
    assert run_example(tmp_path, "digits_example") == answer


def test_the_example_runs_the_first_of_several_signatures(tmp_path):
    net = Builder()
    for graph, key, addend in [(net, "first", [0.0, 2.0, 1.0]), (net.subgraph(), "second", [3.0, 0.0, 0.0])]:
        x = graph.input((3,))
        graph.signature(key, {"x": x}, {"y": graph.add("ADD", [x, addend], graph.like(x))})
    package(net.save(tmp_path), tmp_path / "net", format="esp-idf", signature=["first", "second"])
    assert run_example(tmp_path / "net", "app_main") == "net: status 0, largest output at 1\n"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"format": "esp-idf", "target": "cortex-m4"}, "has no chip with the core of cortex-m4"),
        ({"format": "cmsis-pack", "vendor": "<Acme>"}, "--vendor is one word"),
        ({"format": "zephyr", "package_version": "1.0"}, "three numbers"),
        ({"format": "zephyr"}, "README.md was not written by mcuplan"),
    ],
)
def test_a_refusal_leaves_the_folder_as_it_was(tmp_path, options, message):
    (tmp_path / "README.md").write_text("My notes")
    with pytest.raises(UsageError, match=message):
        package(DIGITS, tmp_path, **options)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["My notes"]


def files_in(folder):
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_edits_to_the_example_outlast_a_new_model(tmp_path):
    package(DIGITS, tmp_path, format="zephyr", name="net")
    edited = [tmp_path / "samples/run_once" / name for name in ("prj.conf", "src/main.c")] + [
        tmp_path / "zephyr/Kconfig"
    ]
    for path in edited:
        path.write_text(path.read_text() + "\n# mine\n")
    with pytest.warns(ModelWarning, match="were edited, and stay as they are"):
        package(DIGITS.with_name("redraw.tflite"), tmp_path, format="zephyr", name="net")
    assert all(path.read_text().endswith("# mine\n") for path in edited)
    assert "redraw.tflite" in (tmp_path / "src/net.c").read_text()


def test_a_new_name_leaves_what_a_new_folder_would_hold(tmp_path):
    package(DIGITS, tmp_path / "used", format="arduino", name="old")
    (tmp_path / "used/src/mine.c").write_text("int mine;")
    for folder in ("used", "new"):
        package(DIGITS, tmp_path / folder, format="arduino", name="young")
    assert files_in(tmp_path / "used") == files_in(tmp_path / "new") | {"src/mine.c": b"int mine;"}


@pytest.mark.parametrize(("file", "fate"), [("library.properties", "changes"), ("src/old.c", "removes")])
def test_an_edited_file_that_would_be_lost_stops_the_package(tmp_path, file, fate):
    package(DIGITS, tmp_path, format="arduino", name="old")
    (tmp_path / file).write_text((tmp_path / file).read_text() + "\n# mine\n")
    before = files_in(tmp_path)
    with pytest.raises(UsageError, match=f"{file} was edited, and this command {fate} it"):
        package(DIGITS, tmp_path, format="arduino", name="young")
    assert files_in(tmp_path) == before


def test_windows_line_endings_are_no_edit(tmp_path):
    package(DIGITS, tmp_path, format="arduino")
    for name, content in files_in(tmp_path).items():
        (tmp_path / name).write_bytes(content.replace(b"\n", b"\r\n"))
    package(DIGITS, tmp_path, format="arduino", package_version="2.0.0")
    properties = dict(re.findall(r"^(\w+)=(.*)$", (tmp_path / "library.properties").read_text(), re.M))
    assert properties["version"] == "2.0.0"
    assert all(properties.values())  # Arduino's linter refuses an empty field.
