"""The constants of a front end: its window, its triangular bands and its cosine transform."""

import numpy as np

from mcuplan.ir.graph import Array
from mcuplan.signals.settings import FeatureSettings

_FULL_SCALE = 32768
_KNEE_HERTZ, _KNEE_MELS = 1000, 15
_MELS_PER_LOGARITHM = 27 / np.log(6.4)
"""Slaney's scale is linear up to its knee. Above that, 27 mels make a factor of 6.4."""


def window_weights(settings: FeatureSettings) -> Array:
    """A periodic Hann window, which also brings the samples into the range from -1 to 1."""
    # tf.signal's window of an odd length is symmetric, even where a periodic one is asked for.
    period = settings.window - (settings.like == "tensorflow" and settings.window % 2)
    return np.asarray((0.5 - 0.5 * np.cos(2 * np.pi * np.arange(settings.window) / period)) / _FULL_SCALE)


def band_weights(settings: FeatureSettings) -> Array:
    """Element [band, bin] is the share of that bin which the band takes."""
    to_mels, to_hertz = (_slaney_mels, _slaney_hertz) if settings.like == "librosa" else (_htk_mels, _htk_hertz)
    count = settings.fft // 2 + 1
    # Only librosa knows that the last bin of an odd transform lies below half the rate.
    highest = {"librosa": (count - 1) * settings.rate / settings.fft, "torchaudio": settings.rate // 2}
    bins = np.linspace(0, highest.get(settings.like, settings.rate / 2), count)
    low, high = to_mels(np.array([settings.low, settings.high]))
    edges = np.linspace(low, high, settings.bands + 2)[:, None]
    # The sides of tf.signal's triangles are straight in mels, and those of the others in hertz.
    bins, edges = (to_mels(bins), edges) if settings.like == "tensorflow" else (bins, to_hertz(edges))
    start, peak, stop = edges[:-2], edges[1:-1], edges[2:]
    triangles = np.minimum((bins - start) / (peak - start), (stop - bins) / (stop - peak)).clip(0)
    return np.asarray(triangles * 2 / (stop - start) if settings.like == "librosa" else triangles)


def cosine_weights(settings: FeatureSettings, coefficients: int) -> Array:
    """Element [coefficient, band] of a DCT-II. It is orthonormal, but for tf.signal's first coefficient."""
    angles = np.pi * np.outer(np.arange(coefficients), np.arange(settings.bands) + 0.5) / settings.bands
    weights = np.cos(angles) * np.sqrt(2 / settings.bands)
    weights[0] /= 1 if settings.like == "tensorflow" else np.sqrt(2)
    return np.asarray(weights)


def _htk_mels(hertz: Array) -> Array:
    """Up to a constant factor, which changes no band."""
    return np.asarray(np.log1p(hertz / 700))


def _htk_hertz(mels: Array) -> Array:
    return np.asarray(700 * np.expm1(mels))


def _slaney_mels(hertz: Array) -> Array:
    knees = hertz / _KNEE_HERTZ
    return np.asarray(_KNEE_MELS * knees.clip(max=1) + _MELS_PER_LOGARITHM * np.log(knees.clip(min=1)))


def _slaney_hertz(mels: Array) -> Array:
    above = np.exp((mels - _KNEE_MELS).clip(min=0) / _MELS_PER_LOGARITHM)
    return np.asarray(_KNEE_HERTZ * (mels / _KNEE_MELS).clip(max=1) * above)
