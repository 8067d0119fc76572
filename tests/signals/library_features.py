"""Stores what tf.signal, librosa and torchaudio make of one sound: `python library_features.py LIBRARY`.

Run it where that library is installed. The files beside it are from TensorFlow 2.22, librosa 0.11 and torchaudio 2.11.
"""

import sys
from pathlib import Path

import numpy as np

SPEECH = {"rate": 16000, "window": 480, "step": 320, "fft": 512, "bands": 40, "low": 20, "high": 4000}
CASES = {
    "tensorflow": [
        SPEECH | {"coefficients": 10},
        {"rate": 8000, "window": 201, "step": 256, "power": 2},
        {"window": 400, "step": 160, "fft": 405, "low": 0, "high": 8000},
    ],
    "librosa": [
        {"coefficients": 20},
        SPEECH | {"center": False, "power": 1},
    ],
    "torchaudio": [
        {"bands": 64},
        SPEECH | {"center": False, "log": "natural", "coefficients": 13},
    ],
}
"""The options of `mcuplan.features`. The libraries get only these too, so their own defaults are tested as well."""


def sound():
    """A loud rising tone over a hiss, and then the hiss alone."""
    time = np.arange(5120)
    hiss = (time.astype(np.uint32) ** 2 * 2654435761 >> 24).astype(int) - 128
    return (hiss + 20000 * (time < 3000) * np.sin(time**2 / 4000)).astype(np.int16)


def renamed(case, **names):
    return {theirs: case[ours] for ours, theirs in names.items() if ours in case}


def tensorflow(samples, case):
    import tensorflow as tf

    spectra = tf.abs(tf.signal.stft(samples, case["window"], case["step"], case.get("fft"))) ** case.get("power", 1)
    edges = renamed(case, bands="num_mel_bins", low="lower_edge_hertz", high="upper_edge_hertz")
    weights = tf.signal.linear_to_mel_weight_matrix(
        num_spectrogram_bins=spectra.shape[1], sample_rate=case.get("rate", 16000), **edges
    )
    bands = tf.math.log(spectra @ weights + 1e-6)
    if "coefficients" in case:
        return tf.signal.mfccs_from_log_mel_spectrograms(bands)[:, : case["coefficients"]]
    return bands


FRAMES = {"window": "win_length", "step": "hop_length", "fft": "n_fft", "center": "center"}
BANDS = {"bands": "n_mels", "power": "power"}


def librosa(samples, case):
    import librosa

    settings = renamed(case, rate="sr", low="fmin", high="fmax", **FRAMES, **BANDS)
    bands = librosa.feature.melspectrogram(y=samples, **settings)
    bands = (librosa.amplitude_to_db if case.get("power") == 1 else librosa.power_to_db)(bands, top_db=None)
    return (librosa.feature.mfcc(S=bands, n_mfcc=case["coefficients"]) if "coefficients" in case else bands).T


def torchaudio(samples, case):
    import torch
    from torchaudio import transforms

    settings, samples = renamed(case, low="f_min", high="f_max", **FRAMES, **BANDS), torch.from_numpy(samples)
    if "coefficients" in case:
        return transforms.MFCC(case["rate"], case["coefficients"], log_mels=True, melkwargs=settings)(samples).T
    return transforms.AmplitudeToDB()(transforms.MelSpectrogram(**settings, pad_mode="constant")(samples)).T


if __name__ == "__main__":
    compute = {each.__name__: each for each in (tensorflow, librosa, torchaudio)}[library := sys.argv[1]]
    rows = [np.asarray(compute(sound() / np.float32(32768), case), np.float32) for case in CASES[library]]
    np.savez_compressed(Path(__file__).with_name(f"{library}.npz"), *rows)
