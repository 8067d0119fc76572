"""Only the back ends know an instruction set, so a new one is one new folder."""

import re
import shutil
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[2]
NAMES = re.compile(
    r"\bInstructionSet\b|\bFeature\b|\.instruction_set\b|target\.features\b|__ARM_|arm-none-eabi"
    r"|(?i:(?<![a-z])(thumb[-12]*|helium|mve|dsp|risc-?v|xtensa)(?![a-z]))"
)
# An empty statement is only a barrier for the compiler.
ASSEMBLY = re.compile(r'\b(__)?asm(__)?( volatile)?\((?!"")')


def lines_outside_the_back_ends(pattern):
    paths = [*(ROOT / "mcuplan").rglob("*.py"), *(ROOT / "templates").rglob("*.j2")]
    names = [path.relative_to(ROOT) for path in paths]
    return [
        f"{name}:{number}: {line.strip()}"
        for name in names
        if name.parts[1] not in ("backends", "targets.py")
        for number, line in enumerate((ROOT / name).read_text("utf-8").splitlines(), 1)
        if pattern.search(line)
    ]


def test_no_other_file_names_an_instruction_set_or_a_feature():
    assert NAMES.search("has_helium") and NAMES.search("Feature.FPU") and not NAMES.search("thumbnail")
    assert lines_outside_the_back_ends(NAMES) == []


def test_no_other_file_has_assembly():
    assert ASSEMBLY.search('__asm__("nop")')
    assert lines_outside_the_back_ends(ASSEMBLY) == []


def test_no_other_module_imports_a_back_end():
    assert lines_outside_the_back_ends(re.compile(r"(from|import) mcuplan\.backends")) == []


TOY = {
    "__init__.py": "",
    "backend.py": """
from mcuplan.targets import Backend, Target, register_backend

@register_backend
class Toy(Backend):
    instruction_set = "toy"

    @classmethod
    def targets(cls):
        return [Target(name="toy-1", instruction_set="toy", timings="portable")]
""",
    "timings.py": "from mcuplan.backends.portable.timings import PIPELINES, prices",
    "kernels.py": """
from dataclasses import replace
from mcuplan.backends.portable import kernels as portable

TABLE = portable.TABLE.extended(sizes=replace(portable.TABLE.sizes, depthwise_pixels=2))
""",
}


def test_a_new_folder_is_a_new_back_end(tmp_path):
    for folder in ("mcuplan", "templates", "firmware"):
        shutil.copytree(ROOT / folder, tmp_path / folder)
    (backend := tmp_path / "mcuplan/backends/toy").mkdir()
    for name, text in TOY.items():
        (backend / name).write_text(text)
    model = ROOT / "examples/models/digits.tflite"
    for arguments in (["compile", "--name", "net", "-o", "gen"], ["verify", "--samples", "1"]):
        command = [sys.executable, "-m", "mcuplan", *arguments, model, "--target", "toy-1"]
        subprocess.run(command, cwd=tmp_path, check=True, capture_output=True)
    assert "net_depthwise_3x3_of_2x" in (tmp_path / "gen/net.c").read_text()
