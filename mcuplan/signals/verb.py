"""`mcuplan.features`."""

import warnings
from pathlib import Path
from typing import Unpack

import numpy as np

from mcuplan.embedding.metadata import with_metadata
from mcuplan.errors import ModelWarning
from mcuplan.files import write_files
from mcuplan.formats.tflite.sampling import METADATA_NAME, Sampling
from mcuplan.formats.tflite.writer import write_tflite
from mcuplan.signals.graph import front_end_graph
from mcuplan.signals.settings import FeatureKeywords, FeatureSettings
from mcuplan.signals.weights import band_weights


def features(output: Path | str, **options: Unpack[FeatureKeywords]) -> FeatureSettings:
    """Write a front end that turns 16-bit samples into one row of log-mel bands or MFCCs. Returns its full settings."""
    settings = FeatureSettings.of(options)
    if empty := np.count_nonzero(~band_weights(settings).any(axis=1)):
        message = f"{empty} of the {settings.bands} bands lie between two bins, and so never change"
        warnings.warn(f"{message}: fewer --bands or a longer --fft would avoid that", ModelWarning, stacklevel=2)
    content = write_tflite([front_end_graph(settings)]).content
    sampling = Sampling(settings.rate, settings.incomplete_runs)
    write_files({Path(output): with_metadata(content, METADATA_NAME, sampling)})
    return settings
