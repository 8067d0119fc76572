"""What the Xtensa platform brings that the others get from libgcc. tests/verify/test_modes.py verifies models on it."""

import subprocess
from pathlib import Path

from mcuplan.installation import FIRMWARE


def test_the_arithmetic_equals_the_hosts(tmp_path):
    source = Path(__file__).with_name("xtensa_arithmetic_check.c")
    subprocess.run(["gcc", "-O1", "-I", FIRMWARE, source, "-o", tmp_path / "check"], check=True)
    done = subprocess.run([tmp_path / "check"], capture_output=True, text=True)
    assert (done.stdout, done.returncode) == ("", 0)
