"""Finds the models of benchmarks/models.toml in a folder, and downloads those that are missing."""

import tempfile
import tomllib
import urllib.request
from pathlib import Path

import mcuplan
from mcuplan.ir.graph import Model

MODELS = tomllib.loads(Path(__file__).with_name("models.toml").read_text("utf-8"))
GITHUB = "https://raw.githubusercontent.com"


def model_path(name: str, folder: Path, server: str = GITHUB) -> Path:
    """FOLDER/NAME.tflite, once its checksum is right."""
    source, path = MODELS[name], folder / f"{name}.tflite"
    url = f"{server}/{source['repository']}/{source['commit']}/{source['path']}"
    model = mcuplan.load(path) if path.exists() else _download(url, path)
    if model.sha256 != source["sha256"]:
        raise SystemExit(f"{path if path.exists() else url} is not the model that was measured: its checksum differs")
    if not path.exists():
        folder.mkdir(parents=True, exist_ok=True)
        path.write_bytes(model.content)
    return path


def _download(url: str, path: Path) -> Model:
    with tempfile.TemporaryDirectory() as scratch:
        try:
            return mcuplan.load(urllib.request.urlretrieve(url, Path(scratch, Path(url).name))[0])
        except OSError as error:
            raise SystemExit(f"{url} cannot be downloaded ({error}): save that model as {path}") from None
