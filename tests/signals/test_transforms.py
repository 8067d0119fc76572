"""The forms of the float transform that only some cores get: with one exponent for a frame, and with vectors."""

import numpy as np
import pytest

import mcuplan
from tests.builder import Builder
from tests.ops.signal_models import Streams
from tests.support import load


@pytest.mark.parametrize("target", ["cortex-m0", "rv32imc", "cortex-m55"])
def test_frames_of_every_loudness_are_as_exact_as_floats(target):
    net, lengths = Builder(), [2, 8, 64, 512, 2048]
    frame = net.input((1, 501))
    for length in lengths:
        net.output(net.add("RFFT2D", [frame, [1, length]], net.tensor((1, length // 2 + 1), "complex64")))
    noise, highest = np.random.default_rng(0).uniform(-1, 1, 501), np.nextafter(np.float32(2), 0)
    loudest = [highest * np.resize(signs, 501) for signs in ([1], [1, -1], [1, 1, -1, -1])]
    frames = np.array([noise, 1e30 * noise, 1e-25 * noise, 0 * noise, *loudest, noise * np.nan], np.float32)
    for length, bins in zip(lengths, mcuplan.run(load(net), frames, target=target), strict=True):
        expected = np.fft.rfft(frames[:-1].astype(np.float64), length)
        assert (abs(bins[:-1, 0] - expected) <= 2e-6 * abs(expected).max(axis=1, keepdims=True)).all()
        assert np.isnan(bins[-1]).all()


def test_tflms_float_transforms_with_vectors():
    net = Streams(runs=4)
    for length in (4, 32, 64):
        net.rfft(net.stream((length,), "float32"), length)
        net.irfft(net.stream((length + 2,), "float32"))
    net.check(target="cortex-m55", checked=False)
