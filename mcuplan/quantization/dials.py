"""What the search can turn down, what each notch loses, and a rough idea of what it saves.

A setting is one notch for each dial, where 0 is the best. The rough costs only put the notches in order: whether a
setting fits is decided by its real plan.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from mcuplan.ir.graph import OMITTED, Array, Tensor
from mcuplan.ops.convolution import DepthwiseConv2D
from mcuplan.quantization import layers
from mcuplan.quantization.calibration import Calibration, Recipe
from mcuplan.quantization.channels import RankedBundle, ranked_bundles
from mcuplan.quantization.fitting import rounded_for_float_inputs
from mcuplan.quantization.progress import Progress
from mcuplan.quantization.simulation import Effects

Setting = tuple[int, ...]
RESOURCES = "flash", "time", "ram"

_FEWEST_WEIGHTS = 256
"""Packing fewer saves less flash than unpacking them takes."""
_PROBED_BITS = 3
_LOSS_PER_BIT = 3.6
"""Each bit fewer multiplies the loss by this. It would be 4, if the scales did not adapt."""
_MOST_NOTCHES = 16
_BYTES_PER_CHANNEL = 14
_MULTIPLIES_PER_OUTPUT, _DEPTHWISE_SLOWNESS = 10, 2.5
"""Scaling and storing an output costs about as much as 10 multiplies, and depthwise layers reuse nothing they load."""


@dataclass(frozen=True)
class Dial:
    subject: Tensor | RankedBundle
    values: Sequence[int]
    """At each notch, the bits of those weights or the channels that are left of that bundle."""
    losses: Sequence[float]


class Dials:
    def __init__(self, calibration: Calibration, best: Recipe, progress: Progress) -> None:
        self._best = best
        self.dials = [*_bit_dials(calibration, best, progress), *_channel_dials(calibration, best, progress)]
        # A table with a row for each operator. Tensors and weights that have no dial get the index -1.
        index: dict[Tensor, int] = {}
        for n, dial in enumerate(self.dials):
            index |= dict.fromkeys(
                dial.subject.tensors if isinstance(dial.subject, RankedBundle) else [dial.subject], n
            )
        rows, stored = [], set()
        for operator in calibration.graph.walk():
            if not (operator.outputs and operator.inputs):
                continue
            output, depth, mixed, weights = operator.output, 0.0, None, list(layers.weights_of(operator))
            if layers.has_filters(operator):
                is_depthwise = isinstance(operator, DepthwiseConv2D)
                depth = operator.weights.count / output.shape[-1] * (_DEPTHWISE_SLOWNESS if is_depthwise else 1)
                mixed = None if is_depthwise else operator.input
            input = max(operator.inputs, key=lambda tensor: tensor.count * (not tensor.is_constant))
            for each in weights or [OMITTED]:
                is_new = each is not OMITTED and each not in stored
                stored.add(each)
                dials = [index.get(tensor, -1) if tensor else -1 for tensor in (input, mixed, output, each)]
                size = each.count * best.bits[each] / 8 if is_new else 0
                rows.append(
                    [*dials, input.count, output.count, depth, size, bool(weights) * (output.shape or (1,))[-1]]
                )
        self._table = np.array(rows, float).T

    def loss(self, setting: Setting) -> float:
        return sum(dial.losses[notch] for dial, notch in zip(self.dials, setting, strict=True))

    def recipe(self, setting: Setting) -> Recipe:
        chosen = [(dial.subject, dial.values[notch]) for dial, notch in zip(self.dials, setting, strict=True)]
        bits = {subject: value for subject, value in chosen if isinstance(subject, Tensor)}
        kept = {subject: value for subject, value in chosen if isinstance(subject, RankedBundle)}
        return Recipe({**self._best.bits, **bits}, kept, self._best.multiple)

    def path(self, start: Setting, resources: Sequence[str], frozen: int | None = None) -> Iterator[Setting]:
        """The start, and then a notch at a time, always the one that saves most for what it loses."""
        setting, top = list(start), (0,) * len(start)
        weights = np.array([name in resources for name in RESOURCES]) / self._costs(self._shares(top)).clip(1)
        while True:
            yield tuple(setting)
            shares, worths = self._shares(setting), {}
            cost = self._costs(shares) @ weights
            for n, (dial, notch) in enumerate(zip(self.dials, setting, strict=True)):
                if n != frozen and notch + 1 < len(dial.values):
                    lower = shares.copy()
                    lower[n] = dial.values[notch + 1] / dial.values[0]
                    if (saving := cost - self._costs(lower) @ weights) > 0:
                        worths[n] = saving / (dial.losses[notch + 1] - dial.losses[notch] + 1e-12)
            if not worths:
                return
            setting[max(worths, key=worths.__getitem__)] += 1

    def _shares(self, setting: Sequence[int]) -> Array:
        """What is left of each dial's first value, and a last 1 for all that has no dial."""
        return np.array([*(dial.values[n] / dial.values[0] for dial, n in zip(self.dials, setting, strict=True)), 1])

    def _costs(self, shares: Array) -> Array:
        """In the order of RESOURCES."""
        of_input, of_depth, of_output, of_bits = shares[self._table[:4].astype(int)]
        inputs, outputs, depth, weight_bytes, channels = self._table[4:]
        flash = (weight_bytes * of_depth * of_bits + _BYTES_PER_CHANNEL * channels) @ of_output
        time = (outputs * of_output) @ (depth * of_depth + _MULTIPLIES_PER_OUTPUT)
        # RAM is decided by the most crowded layers. A high norm is like the maximum, but also feels the runners-up.
        return np.array([flash, time, np.linalg.norm(inputs * of_input + outputs * of_output, 6)])


def _bit_dials(calibration: Calibration, best: Recipe, progress: Progress) -> Iterator[Dial]:
    fixed = calibration.recipe(_PROBED_BITS).bits
    probed: Mapping[Tensor, int] = {
        weights: bits for weights, bits in fixed.items() if bits < 8 and weights.count >= _FEWEST_WEIGHTS
    }
    precision = calibration.draft(best).precision
    rounded = rounded_for_float_inputs(calibration.graph, calibration.examples, precision, probed).real
    for n, (weights, values) in enumerate(rounded.items(), start=1):
        progress(f"weighing the bits of layer {n} of {len(rounded)}")
        loss = calibration.yardstick.loss(Effects(constants={weights: values}))
        notches = range(best.bits[weights], 1, -1)
        yield Dial(weights, notches, [loss * _LOSS_PER_BIT ** (_PROBED_BITS - bits) for bits in notches])


def _channel_dials(calibration: Calibration, best: Recipe, progress: Progress) -> Iterator[Dial]:
    bundles = ranked_bundles(calibration.graph, calibration.examples, best.multiple)
    for n, bundle in enumerate(bundles, start=1):
        progress(f"weighing the channels of layer {n} of {len(bundles)}")
        step = best.multiple * -(-bundle.channels // (best.multiple * _MOST_NOTCHES))
        notches = [bundle.channels, *range((bundle.channels - 1) // step * step, 0, -step)]
        errors = bundle.errors[bundle.channels - np.array(notches)]
        # One run tells how much the readers' error matters. It is made where a search is likely to end.
        probed = max(len(notches) // 4, min(int(np.searchsorted(errors, 1e-2)), len(notches) - 1), 1)
        loss = calibration.yardstick.loss(Effects(constants=bundle.constants_for(notches[probed])))
        yield Dial(bundle, notches, (errors * loss / max(errors[probed], 1e-12)).tolist())
