"""The commands of docs/converting.md work on the files that its Python wrote."""

import shlex
import shutil

import numpy as np
import pytest

from tests.interface.programs import run_cli
from tests.onnx.exported.from_manual import FOLDER, block, samples


@pytest.mark.parametrize("framework", ["PyTorch", "Keras", "scikit-learn"])
def test_a_recipe(framework, tmp_path, monkeypatch):
    shutil.copytree(FOLDER / framework, tmp_path, dirs_exist_ok=True)
    assert (tmp_path / "recipe.txt").read_text("utf-8") == block(framework, "py"), "run from_manual.py again"
    monkeypatch.chdir(tmp_path)
    np.save("samples.npy", samples(framework))
    for line in block(framework, "console").splitlines():
        assert (done := run_cli(*shlex.split(line.removeprefix("$ mcuplan ")))).returncode == 0, (
            done.stdout + done.stderr
        )
    assert len(list(tmp_path.glob("gen/*.c"))) == 1
