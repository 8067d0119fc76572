"""Builds a front end from TFLite's builtin operators: frame, window, spectrum, bands, logarithm and cosines."""

import math

import numpy as np

from mcuplan.errors import UsageError
from mcuplan.ir.graph import Array, Graph, Operator, Tensor, constant
from mcuplan.ops.composer import Composer
from mcuplan.ops.fourier import is_power_of_two
from mcuplan.signals.settings import FeatureSettings
from mcuplan.signals.weights import band_weights, cosine_weights, window_weights

_BANDS_PER_LAYER = 8
"""A band takes only a few bins. So each dense layer computes some neighbouring bands from only their bins."""
_LARGEST_FACTOR = 128
_NATURAL_OFFSET, _DECIBEL_FLOOR = 1e-6, 1e-10


def front_end_graph(settings: FeatureSettings) -> Graph:
    samples = Tensor("samples", "int16", (1, settings.step))
    row = Tensor("features", "float32", (1, settings.coefficients or settings.bands))
    net = Composer(Operator(kind="front end", inputs=(samples,), outputs=(row,)))
    frame = net.add("CAST", _frame(net, samples, settings), into=net.tensor((1, settings.window)))
    frame = net.add("MUL", frame, _floats(window_weights(settings)))

    weights = band_weights(settings)
    used = _bins_taken(weights)
    parts = (_fast_spectrum if is_power_of_two(settings.fft) else _spectrum_by_layers)(net, frame, settings.fft)
    spectrum = net.add("ADD", *(net.add("SQUARE", _columns(net, part, used)) for part in parts))
    spectrum = net.add("SQRT", spectrum) if settings.power == 1 else spectrum
    bands = _bands(net, spectrum, weights[:, used])

    is_natural = settings.log == "natural"
    positive = net.add("ADD", bands, _NATURAL_OFFSET) if is_natural else net.add("MAXIMUM", bands, _DECIBEL_FLOOR)
    # Decibels are those of the power, so an amplitude counts twice.
    result, factor = net.add("LOG", positive), 1.0 if is_natural else 20 / settings.power / math.log(10)
    if settings.coefficients:
        result = _dense(net, result, factor * cosine_weights(settings, settings.coefficients))
    elif not is_natural:
        result = net.add("MUL", result, factor)
    return Graph((samples,), (result,), tuple(net.operators)).substituted({result: row})


def _frame(net: Composer, samples: Tensor, settings: FeatureSettings) -> Tensor:
    """The newest frame that is complete. The samples that later frames need as well stay in a variable."""
    kept = settings.incomplete_runs * settings.step - settings.first_sample
    if kept > 0:
        history = Tensor("earlier samples", "int16", (1, kept), variable=True)
        samples = net.add("CONCATENATION", net.add("READ_VARIABLE", history), samples, axis=1)
        net.add_many("ASSIGN_VARIABLE", [history, _columns(net, samples, range(settings.step, samples.count))], [])
    start = max(0, -kept)
    return _columns(net, samples, range(start, start + settings.window))


def _fast_spectrum(net: Composer, frame: Tensor, length: int) -> list[Tensor]:
    """The real and the imaginary parts of the bins."""
    shape = (1, length // 2 + 1)
    bins = net.add("RFFT2D", frame, (1, length), into=net.tensor(shape, "complex64"))
    return [net.add(part, bins, into=net.tensor(shape)) for part in ("REAL", "IMAG")]


def _spectrum_by_layers(net: Composer, frame: Tensor, length: int) -> list[Tensor]:
    """The same for a length that RFFT2D does not take, as one step of Cooley and Tukey's method.

    The samples fill a table row by row. One dense layer transforms its columns. Each result is then turned by its
    twiddle factor, and a second layer transforms the rows. The bins come out column by column.
    """
    rows = next(n for n in range(math.isqrt(length), 0, -1) if length % n == 0)
    columns = length // rows
    if columns > _LARGEST_FACTOR:
        raise UsageError(
            f"--fft {length} is neither a power of 2 nor the product of two numbers up to {_LARGEST_FACTOR}"
        )
    if frame.count < length:
        frame = net.add("CONCATENATION", frame, _floats(np.zeros((1, length - frame.count))), axis=1)
    table = net.add("TRANSPOSE", net.add("RESHAPE", frame, (rows, columns)), (1, 0))
    first, twiddles = _roots(rows, rows, rows), _roots(columns, rows, length)
    real, imaginary = (_dense(net, table, part) for part in (first.real, first.imag))
    turned = [
        net.add("ADD", net.add("MUL", real, _floats(by_real)), net.add("MUL", imaginary, _floats(by_imaginary)))
        for by_real, by_imaginary in ((twiddles.real, -twiddles.imag), (twiddles.imag, twiddles.real))
    ]
    table = net.add("TRANSPOSE", net.add("CONCATENATION", *turned, axis=0), (1, 0))
    second = _roots(columns // 2 + 1, columns, columns)
    halves = np.hstack([second.real, -second.imag]), np.hstack([second.imag, second.real])
    return [net.add("RESHAPE", net.add("TRANSPOSE", _dense(net, table, each), (1, 0)), (1, -1)) for each in halves]


def _roots(rows: int, columns: int, length: int) -> Array:
    return np.asarray(np.exp(-2j * np.pi * np.outer(np.arange(rows), np.arange(columns)) / length))


def _bands(net: Composer, spectrum: Tensor, weights: Array) -> Tensor:
    groups = np.split(weights, range(_BANDS_PER_LAYER, len(weights), _BANDS_PER_LAYER))
    parts = [
        _dense(net, _columns(net, spectrum, bins), each[:, bins]) for each in groups for bins in [_bins_taken(each)]
    ]
    return net.add("CONCATENATION", *parts, axis=1) if parts[1:] else parts[0]


def _bins_taken(weights: Array) -> range:
    """From the first bin that any of these bands takes to the last. It is never empty."""
    taken = np.flatnonzero(weights.any(axis=0))
    return range(taken[0], taken[-1] + 1) if len(taken) else range(1)


def _columns(net: Composer, row: Tensor, chosen: range) -> Tensor:
    return row if len(chosen) == row.count else net.add("SLICE", row, (0, chosen.start), (1, len(chosen)))


def _dense(net: Composer, input: Tensor, weights: Array) -> Tensor:
    return net.add("FULLY_CONNECTED", input, _floats(weights))


def _floats(values: Array) -> Tensor:
    return constant("weights", np.ascontiguousarray(values, np.float32))
