"""Trains gestures.tflite, a float model, and writes its samples: `python -m examples.models.train_gestures`.

The data is synthetic. Each sample is 64 readings of an accelerometer that is held at some angle, and then left still,
shaken, moved in a circle or tapped.
"""

from pathlib import Path

import numpy as np

from examples.models.convnet import Convolution, predict, train
from examples.models.train_words import loss_slopes
from tests.builder import Builder

HERE = Path(__file__).parent
STEPS = 64


def gesture(random, label):
    time = np.arange(STEPS)
    phase = 2 * np.pi * (time / random.uniform(10, 24) + random.random())
    tap = np.sin(1.8 * time) * np.exp(-np.abs(time - random.uniform(8, STEPS - 8)) / 3)
    along, across = [(0 * time, 0 * time), (np.sin(phase), 0 * time), (np.sin(phase), np.cos(phase)), (3 * tap, tap)][
        label
    ]
    directions, _ = np.linalg.qr(random.normal(size=(3, 3)))
    motion = random.uniform(0.12, 0.8) * np.stack([along, across], axis=1) @ directions[:2]
    gravity = np.array([0, 0, 1]) + random.normal(0, 0.2, 3)
    return gravity + motion + random.normal(0, 0.12, (STEPS, 3))


def examples(random, count):
    """In steps of 1/64 g, as a sensor would give them."""
    labels = random.integers(0, 4, count)
    readings = np.array([gesture(random, label) for label in labels])
    return (np.rint(64 * readings) / 64).astype(np.float32)[:, :, None], labels


class Average:
    """Over time. Its parameters are empty, so that training can treat it like any layer."""

    weights, bias = np.zeros(0), np.zeros(0)
    slopes = weights, bias

    def forward(self, x):
        self.steps = x.shape[1]
        return x.mean(axis=1, keepdims=True)

    def backward(self, slopes):
        return np.repeat(slopes / self.steps, self.steps, axis=1)


def float_model(layers):
    net = Builder()
    x = net.input((1, STEPS, 1, 3), name="acceleration")
    for layer in layers:
        if isinstance(layer, Average):
            x = net.add("MEAN", [x, [1]], net.tensor((1, 1, 1, x.shape[3])), keep_dims=True)
        else:
            options = {"stride_h": layer.stride, "stride_w": layer.stride, "padding": layer.padding}
            y = net.tensor((1, *layer.output.shape[1:]))
            x = net.add(
                "CONV_2D", [x, layer.weights, layer.bias], y, fused_activation_function=layer.activation, **options
            )
    net.add("SOFTMAX", [x], net.like(x, name="scores"), beta=1.0)
    return net


def main():
    random = np.random.default_rng(0)
    layers = [
        Convolution(random, (24, 5, 1, 3)),
        Convolution(random, (32, 5, 1, 24), stride=2),
        Convolution(random, (48, 5, 1, 32), stride=2),
        Average(),
        Convolution(random, (4, 1, 1, 48), activation="NONE"),
    ]
    train(layers, *examples(random, 8000), loss_slopes, random, steps=2500, batch=32, rate=0.005)
    samples, labels = examples(random, 400)
    print(f"right, on new samples: {np.mean(predict(layers, samples).argmax(axis=-1).ravel() == labels):.1%}")
    float_model(layers).save(HERE / "gestures.tflite")
    np.savez_compressed(HERE / "gestures.npz", acceleration=samples[:, :, 0].astype(np.float16), labels=labels)


if __name__ == "__main__":
    main()
