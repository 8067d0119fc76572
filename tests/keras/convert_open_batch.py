"""Converts recurrent Keras 3 models with their default open batch, which needs TensorFlow's TensorList operators.

No runtime for microcontrollers runs the files, so Keras's own outputs are stored beside them.

pip install tensorflow-cpu
python tests/keras/convert_open_batch.py
"""

from pathlib import Path

import keras
import numpy as np
import tensorflow as tf
from keras import layers

FOLDER = Path(__file__).with_name("open_batch")
SEEDED = {"bias_initializer": "random_normal"}  # Keras's zero biases would vanish in conversion.
STEPS = 5


def stacked():
    x = keras.Input((STEPS, 3))
    y = layers.LSTM(4, return_sequences=True, **SEEDED)(x)
    y = layers.SimpleRNN(3, return_sequences=True, go_backwards=True, **SEEDED)(y)
    return keras.Model(x, layers.Dense(2, **SEEDED)(layers.GRU(3, **SEEDED)(y)))


def bidirectional_of_any_length():
    x = keras.Input((None, 3))
    return keras.Model(x, layers.Bidirectional(layers.GRU(2, return_sequences=True, **SEEDED))(x))


def masked():
    x = keras.Input((STEPS, 3))
    return keras.Model(x, layers.LSTM(2, return_sequences=True, **SEEDED)(layers.Masking()(x)))


if __name__ == "__main__":
    FOLDER.mkdir(exist_ok=True)
    for build in stacked, bidirectional_of_any_length, masked:
        keras.backend.clear_session()
        keras.utils.set_random_seed(0)
        model = build()
        converter = tf.lite.TFLiteConverter.from_keras_model(model)
        converter.target_spec.supported_ops = [tf.lite.OpsSet.TFLITE_BUILTINS, tf.lite.OpsSet.SELECT_TF_OPS]
        converter._experimental_lower_tensor_list_ops = False  # This is what the converter's own error advises.
        (FOLDER / f"{build.__name__}.tflite").write_bytes(converter.convert())
        inputs = np.random.default_rng(0).normal(0, 1, (3, STEPS, 3)).astype(np.float32)
        inputs[1, 3:] = 0  # These steps are masked.
        np.savez(FOLDER / f"{build.__name__}.npz", inputs=inputs[:, None], outputs=np.array(model(inputs))[:, None])
