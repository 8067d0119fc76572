"""keras/convert_open_batch.py wrote the models, and what Keras computes for them."""

from pathlib import Path

import numpy as np
import pytest

import mcuplan
from tests.builder import Builder
from tests.support import assert_matches_reference, load

MODELS = sorted((Path(__file__).parents[1] / "keras" / "open_batch").glob("*.tflite"))


@pytest.mark.parametrize("model", MODELS, ids=lambda path: path.stem)
def test_a_recurrent_model_with_an_open_batch_matches_keras(model):
    stored = np.load(model.with_suffix(".npz"))
    options = {"inputs": [stored["inputs"]], "against": [stored["outputs"]], "input_shape": ["1,5,3"]}
    assert_matches_reference(model, cflags=["-O0"], **options)


def test_a_larger_batch():
    stored = np.load(MODELS[0].with_suffix(".npz"))
    inputs, outputs = (stored[side].swapaxes(0, 1) for side in ("inputs", "outputs"))
    assert_matches_reference(MODELS[0], inputs=[inputs], against=[outputs], input_shape=["3,5,3"], cflags=["-O0"])


def test_a_list_is_made_from_a_tensor_changed_and_read():
    net = Builder()
    x, index = net.input((3, 2)), net.input((), "int32")
    items = net.add("FlexTensorListFromTensor", [x, [2]], net.tensor((), "variant"))
    item = net.add("FlexTensorListGetItem", [items, index, [2]], net.tensor((2,)))
    changed = net.add("FlexTensorListSetItem", [items, 0, item], net.like(items))
    net.add("FlexTensorListStack", [changed, [2]], net.like(x))
    net.add("FlexTensorListLength", [changed], net.like(index))
    values = np.arange(6, dtype=np.float32).reshape(1, 3, 2)
    expected = [values[:, [2, 1, 2]], np.int32([3])]
    assert_matches_reference(net, inputs=[values, np.int32([2])], against=expected, cflags=["-O0"])


def test_a_list_of_unknown_items_is_refused():
    net = Builder()
    items = net.add("FlexTensorListReserve", [-1, 3], net.tensor((), "variant"))
    net.add("FlexTensorListStack", [items, -1], net.tensor((3, 2)))
    with pytest.raises(mcuplan.UnsupportedModelError, match="without saying what shape its items have"):
        mcuplan.plan(load(net))
