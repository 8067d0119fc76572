"""mcuplan features: the generated C gives what the three libraries give."""

from pathlib import Path

import numpy as np
import pytest

import mcuplan
from tests.signals.library_features import CASES, SPEECH, sound


@pytest.mark.parametrize(("library", "index"), [(name, i) for name, cases in CASES.items() for i in range(len(cases))])
def test_the_rows_are_the_librarys(library, index, tmp_path):
    settings = mcuplan.features(tmp_path / "front.tflite", like=library, **CASES[library][index])
    expected = np.load(Path(__file__).with_name(f"{library}.npz"))[f"arr_{index}"]
    # A centred frame reaches past the end of the clip, where the libraries take zeros.
    runs = settings.incomplete_runs + len(expected)
    blocks = np.pad(sound(), (0, 4096))[: runs * settings.step].reshape(runs, -1)
    (rows,) = mcuplan.run(tmp_path / "front.tflite", blocks)
    np.testing.assert_allclose(rows[settings.incomplete_runs :, 0], expected, atol=0.01)


@pytest.mark.parametrize("like", ["tensorflow", "torchaudio"])
def test_it_is_an_ordinary_model_that_litert_runs(like, tmp_path):
    mcuplan.features(tmp_path / "front.tflite", like=like, window=100, step=60, bands=12, coefficients=5)
    result = mcuplan.verify(tmp_path / "front.tflite", against="litert", samples=6)
    assert result and result.targets[0].references == ("litert",)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"top_db": 80}, "loudest band of the whole clip"),
        ({"normalize": "peak"}, "peak or the mean of the whole clip"),
        ({"step": None}, "needs --window and --step"),
        ({"window": 600}, "--window is 600, .* to 512, the length of --fft"),
        ({"high": 9000}, "half the rate, which is 8000"),
        ({"coefficients": 41}, "to 40, the number of --bands"),
        ({"fft": 509}, "neither a power of 2 nor"),
    ],
)
def test_impossible_settings_are_refused_with_the_reason(options, message, tmp_path):
    with pytest.raises(mcuplan.UsageError, match=message):
        mcuplan.features(tmp_path / "front.tflite", **SPEECH | options)
    assert not list(tmp_path.iterdir())
