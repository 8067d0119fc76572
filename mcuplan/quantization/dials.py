"""What the search can turn down, what each notch loses, and a rough idea of what it saves.

A setting is one notch for each dial, where 0 is the best. The rough costs only put the notches in order: whether a
setting fits is decided by its real plan.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from mcuplan.ir.graph import OMITTED, Array, Graph, Tensor
from mcuplan.ops.convolution import DepthwiseConv2D
from mcuplan.quantization import layers
from mcuplan.quantization.calibration import Calibration, Recipe
from mcuplan.quantization.channels import RankedBundle, ranked_bundles
from mcuplan.quantization.fitting import rounded_for_float_inputs
from mcuplan.quantization.progress import Progress
from mcuplan.quantization.simulation import Hooks

Setting = tuple[int, ...]
RESOURCES = "flash", "time", "ram"

_FEWEST_WEIGHTS = 256
"""Packing fewer weights than this saves less flash than unpacking them takes."""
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

    @property
    def tensors(self) -> Sequence[Tensor]:
        return self.subject.tensors if isinstance(self.subject, RankedBundle) else [self.subject]


class Dials:
    def __init__(self, calibration: Calibration, best: Recipe, progress: Progress) -> None:
        self._best = best
        self.all = [*_bit_dials(calibration, best, progress), *_channel_dials(calibration, best, progress)]
        self._table = np.array(list(_cost_rows(calibration.graph, self.all, best)), float).T

    def loss(self, setting: Setting) -> float:
        return sum(dial.losses[notch] for dial, notch in zip(self.all, setting, strict=True))

    def recipe(self, setting: Setting) -> Recipe:
        chosen = [(dial.subject, dial.values[notch]) for dial, notch in zip(self.all, setting, strict=True)]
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
            for n, (dial, notch) in enumerate(zip(self.all, setting, strict=True)):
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
        return np.array([*(dial.values[n] / dial.values[0] for dial, n in zip(self.all, setting, strict=True)), 1])

    def _costs(self, shares: Array) -> Array:
        """The rough cost in each of RESOURCES, in their order."""
        of_input, of_depth, of_output, of_bits = shares[self._table[:4].astype(int)]
        inputs, outputs, depth, weight_bytes, channels = self._table[4:]
        flash = (weight_bytes * of_depth * of_bits + _BYTES_PER_CHANNEL * channels) @ of_output
        time = (outputs * of_output) @ (depth * of_depth + _MULTIPLIES_PER_OUTPUT)
        # RAM is decided by the most crowded layers. A high norm is like the maximum, but also feels the runners-up.
        return np.array([flash, time, np.linalg.norm(inputs * of_input + outputs * of_output, 6)])


def _cost_rows(graph: Graph, dials: Sequence[Dial], best: Recipe) -> Iterator[list[float]]:
    """For each operator: the dials of its input, its filters' depth, its output and its weights, or -1 for none; and
    then its inputs, its outputs, the multiplies for one output, the bytes of its weights, and its filters."""
    dial_of = {tensor: n for n, dial in enumerate(dials) for tensor in dial.tensors}
    stored = {OMITTED}
    for operator in (each for each in graph.walk() if each.inputs and each.outputs):
        input = max(operator.inputs, key=lambda tensor: tensor.count * (not tensor.is_constant))
        output, mixed, depth, filters = operator.output, OMITTED, 0.0, 0
        if layers.has_filters(operator):
            filters = output.shape[-1]
            is_depthwise = isinstance(operator, DepthwiseConv2D)
            depth = operator.weights.count / filters * (_DEPTHWISE_SLOWNESS if is_depthwise else 1)
            mixed = OMITTED if is_depthwise else input
        for weights in layers.weights_of(operator) or [OMITTED]:
            size = 0 if weights in stored else weights.count * best.bits[weights] / 8
            stored.add(weights)
            its_dials = (dial_of.get(tensor, -1) for tensor in (input, mixed, output, weights))
            yield [*its_dials, input.count, output.count, depth, size, filters]


def _bit_dials(calibration: Calibration, best: Recipe, progress: Progress) -> Iterator[Dial]:
    fixed = calibration.recipe(_PROBED_BITS).bits
    probed: Mapping[Tensor, int] = {
        weights: bits for weights, bits in fixed.items() if bits < 8 and weights.count >= _FEWEST_WEIGHTS
    }
    precision = calibration.draft(best).precision
    rounded = rounded_for_float_inputs(calibration.graph, calibration.examples, precision, probed).real
    for n, (weights, values) in enumerate(rounded.items(), start=1):
        progress(f"weighing the bits of layer {n} of {len(rounded)}")
        loss = calibration.yardstick.loss(Hooks(constants={weights: values}))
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
        loss = calibration.yardstick.loss(Hooks(constants=bundle.constants_for(notches[probed])))
        yield Dial(bundle, notches, (errors * loss / max(errors[probed], 1e-12)).tolist())
