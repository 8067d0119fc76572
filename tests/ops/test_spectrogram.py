import pytest

import mcuplan
from tests.ops.cases import Cases
from tests.support import covers, load


def add_spectrogram(net, x, window, stride, squared):
    shape = x.shape[1], (x.shape[0] - window) // stride + 1, 2 ** (window - 1).bit_length() // 2 + 1
    options = {"window_size": window, "stride": stride, "magnitude_squared": squared}
    return net.add("AudioSpectrogram", [x], net.tensor(shape), **options)


def add_mfcc(net, spectrogram, bands, coefficients, low=20.0, high=4000.0, rate=8000):
    options = {"lower_frequency_limit": low, "upper_frequency_limit": high}
    options |= {"filterbank_channel_count": bands, "dct_coefficient_count": coefficients}
    return net.add("Mfcc", [spectrogram, rate], net.tensor((*spectrogram.shape[:2], coefficients)), **options)


@covers("AudioSpectrogram Mfcc", "float32")
def test_spectrograms_and_their_cepstra():
    net = Cases()
    mono, stereo = net.operand((700, 1), "float32"), net.operand((100, 2), "float32")
    for x, window, stride in (mono, 64, 100), (stereo, 25, 7), (stereo, 100, 1), (stereo, 2, 9):
        add_spectrogram(net, x, window, stride, squared=False)
    add_mfcc(net, add_spectrogram(net, mono, 400, 160, squared=True), 40, 13, 125.7, 7500.9, rate=16000)
    add_mfcc(net, add_spectrogram(net, stereo, 30, 20, squared=True), 24, 24, 0.0)  # Some bands hold no bin.
    net.check("litert")


def test_bands_above_half_the_sample_rate_are_refused():
    net = Cases()
    add_mfcc(net, net.input((1, 2, 33)), 8, 4, high=5000.0)
    with pytest.raises(mcuplan.InvalidModelError, match="half the sample rate"):
        mcuplan.plan(load(net))
