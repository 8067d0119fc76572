"""Runs one recipe of docs/converting.md on a small model, and keeps its files in manual/.

python from_manual.py PyTorch|Keras|scikit-learn
"""

import os
import re
import sys
from pathlib import Path

import numpy as np

FOLDER = Path(__file__).with_name("manual")
PAGE = Path(__file__).parents[3] / "docs/converting.md"


def block(framework, language):
    return re.search(rf"## From {framework}\n.*?```{language}\n(.*?)```", PAGE.read_text("utf-8"), re.DOTALL)[1]


def samples(framework):
    shape = {"PyTorch": (3, 16), "Keras": (16, 3), "scikit-learn": (4,)}[framework]
    return np.random.default_rng(0).normal(size=(200, *shape)).astype(np.float32)


def model_of(framework):
    if framework == "PyTorch":
        import torch
        from torch import nn

        torch.manual_seed(0)
        return nn.Sequential(nn.Conv1d(3, 8, 5, 2), nn.BatchNorm1d(8), nn.ReLU(), nn.Flatten(), nn.Linear(48, 8))
    if framework == "Keras":
        import keras

        keras.utils.set_random_seed(0)
        layers = keras.layers
        return keras.Sequential([keras.Input((16, 3)), layers.Conv1D(4, 5, 2), layers.GRU(4), layers.Dense(3)])
    from sklearn import ensemble, pipeline, preprocessing

    forest, features = ensemble.RandomForestClassifier(3, max_depth=3, random_state=0), samples(framework)
    return pipeline.make_pipeline(preprocessing.StandardScaler(), forest).fit(features, features.argmax(1))


if __name__ == "__main__":
    (framework,) = sys.argv[1:]
    recipe = block(framework, "py")
    (folder := FOLDER / framework).mkdir(parents=True, exist_ok=True)
    np.save(folder / "samples.npy", samples(framework))
    os.chdir(folder)
    exec(recipe, {"model": model_of(framework)})
    Path("samples.npy").unlink()
    Path("recipe.txt").write_text(recipe, "utf-8")
    if framework == "PyTorch":
        import onnx

        proto = onnx.load("model.onnx", load_external_data=False)
        for node in proto.graph.node:  # These hold stack traces, with the paths of the machine.
            node.ClearField("metadata_props")
        Path("model.onnx").write_bytes(proto.SerializeToString())
