"""Writes the files of this folder that come from tf2onnx. Their weights are random.

pip install tensorflow-cpu tf2onnx; python from_keras.py
"""

from pathlib import Path

import keras
import tensorflow as tf
import tf2onnx
from keras import layers

SEEDED = {"bias_initializer": "random_normal"}  # Keras's zero biases would vanish in conversion.


def image():
    x = keras.Input((9, 9, 3))
    y = layers.ReLU(6)(layers.BatchNormalization(beta_initializer="random_normal")(layers.Conv2D(4, 3, 2, "same")(x)))
    y = layers.Add()([y, layers.SeparableConv2D(4, 3, padding="same", activation="swish", **SEEDED)(y)])
    y = layers.UpSampling2D()(layers.AveragePooling2D(2, padding="same")(y))
    y = layers.LayerNormalization()(layers.Conv2DTranspose(4, 3, 2, "same", activation="elu", **SEEDED)(y))
    return keras.Model(x, layers.Dense(3, activation="softmax", **SEEDED)(layers.GlobalAveragePooling2D()(y)))


def sequence():
    x = keras.Input((6, 3))
    y = layers.LSTM(4, return_sequences=True, **SEEDED)(layers.Conv1D(4, 3, padding="causal", **SEEDED)(x))
    return keras.Model(x, layers.Bidirectional(layers.GRU(2, **SEEDED))(y))


for build in image, sequence:
    keras.utils.set_random_seed(0)
    model = build()
    signature = [tf.TensorSpec(model.input_shape, name="x")]
    proto, _ = tf2onnx.convert.from_function(tf.function(model), signature, opset=15)
    Path(__file__).with_name(f"{build.__name__}_tf2onnx.onnx").write_bytes(proto.SerializeToString())
