"""Rounds the weights, layer after layer, so that each layer makes up for the errors of those before it."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from mcuplan.ir.graph import Array, Graph, Operator, Tensor
from mcuplan.ops.arithmetic import Add
from mcuplan.ops.lstm import Lstm
from mcuplan.ops.quantized import CLAMPS, Activation
from mcuplan.ops.weighted import Weighted
from mcuplan.quantization import layers
from mcuplan.quantization.channels import kept_channels
from mcuplan.quantization.precision import Precision
from mcuplan.quantization.progress import Progress
from mcuplan.quantization.regression import Aim, refitted, rounded_in_blocks
from mcuplan.quantization.rounding import Rounded, full_scales, rounded_plainly
from mcuplan.quantization.rules import FLOAT
from mcuplan.quantization.simulation import Examples, Hooks, Simulation

_MOST_PIXELS, _MOST_PATCH_VALUES = 32768, 6_000_000
_PIXELS_PER_USE, _PIXELS_PER_ROUND = 4096, 256


@dataclass
class FittedWeights:
    rounded: dict[Tensor, Rounded] = field(default_factory=dict)
    """The steps and scales for each tensor of weights."""
    real: dict[Tensor, Array] = field(default_factory=dict)
    """The new real values of weights and biases, in the file's layout."""

    def add(self, layer: Operator, weights: Tensor, rounded: Rounded) -> None:
        self.rounded[weights] = rounded
        self.real[weights] = layers.as_weights(layer, rounded.real, weights)


def _some_pixels(layer: Weighted, values: Array, most: int = _MOST_PIXELS) -> Array:
    """A fixed choice among the layer's output pixels, few enough that their patches fit in memory."""
    count, channels = layers.pixel_count(layer, values), layer.output.shape[-1]
    patch_size = layer.weights.count // channels * layers.group_count(layer)
    most = min(most, _MOST_PATCH_VALUES // max(patch_size, channels) + 1)
    return np.arange(count) if count <= most else np.sort(np.random.default_rng(0).choice(count, most, replace=False))


def plain_weights(graph: Graph, precision: Precision, bits: Mapping[Tensor, int]) -> FittedWeights:
    """Each weight at its nearest step. That is quick, and plans just as the fitted weights do."""
    fitted = FittedWeights()
    for weights, readers in _readers_of_weights(graph, precision).items():
        filters, scales = _filters_and_scales(weights, readers, precision, bits[weights])
        fitted.add(readers[0], weights, rounded_plainly(filters, scales, bits[weights]))
    return fitted


def fitted_weights(
    whole: Graph,
    graph: Graph,
    examples: Examples,
    precision: Precision,
    bits: Mapping[Tensor, int],
    progress: Progress,
) -> FittedWeights:
    """`graph` has the operators of `whole`, perhaps with fewer channels, and is fitted to give the same results."""
    readers = _readers_of_weights(graph, precision)
    # A layer that runs many times feeds on its own errors, so that there are no inputs to refit it to beforehand.
    single = {layer.weights for layer in graph.operators if layers.has_filters(layer)}
    single &= {weights for weights, each in readers.items() if len(each) == 1}
    fitted = rounded_for_float_inputs(graph, examples, precision, {w: bits[w] for w in readers if w not in single})

    exact, actual = Simulation(whole, examples), Simulation(graph, examples, Hooks(precision.grid, fitted.real))
    counterparts, sums = dict(zip(graph.operators, whole.operators, strict=True)), _sums_by_term(graph)
    for layer, original in counterparts.items():
        if layers.has_filters(layer) and layers.has_filters(original) and layer.weights in single:
            progress(f"fitting layer {len(fitted.rounded) + 1} of {len(readers)}")
            total = sums.get(layer.output)
            aim = _aim((layer, original), (total, counterparts[total]) if total else None, actual, exact)
            filters, bias = layers.as_filters(layer, layer.weights.value), _by_group(layer, layer.bias.value[None])
            rounded, bias = refitted(filters, bias, aim, bits[layer.weights], _least_scales(layer, precision))
            fitted.add(layer, layer.weights, rounded)
            fitted.real[layer.bias] = bias.ravel()
        exact.step(original)
        actual.step(layer)
    return fitted


def _aim(
    pair: tuple[Weighted, Weighted], totals: tuple[Add, Operator] | None, actual: Simulation, exact: Simulation
) -> Aim:
    """Each pair is an operator and its original. `totals` add the layer's output to a shortcut."""
    layer, original = pair
    pixels = _some_pixels(original, exact.read(original.input))
    wanted = _sums_of(original, exact.read(original.input), pixels)[:, kept_channels(layer.output, original.output)]
    floor = np.full_like(wanted, CLAMPS[layer.fused_activation_function][0])
    if totals:
        total, side = totals[0], 1 - totals[0].inputs.index(layer.output)
        shortcut, exact_shortcut = (each.inputs[side] for each in totals)
        if shortcut in actual:  # It is known by now, so the layer can make up for its error too.
            values = _at(actual.read(shortcut, total), pixels)
            wanted += _at(exact.read(exact_shortcut), pixels)[:, kept_channels(shortcut, exact_shortcut)] - values
            floor = CLAMPS[total.fused_activation_function][0] - values
    patches = layers.patches_at(layer, actual.read(layer.input, layer), pixels)
    return Aim(patches, _by_group(layer, wanted), _by_group(layer, floor))


def _sums_of(layer: Weighted, values: Array, pixels: Array) -> Array:
    """The layer's sums before its activation, as [pixel, channel]."""
    by_group = layers.patches_at(layer, values, pixels) @ layers.as_filters(layer, layer.weights.value).mT
    return np.asarray(by_group.transpose(1, 0, 2).reshape(len(pixels), -1) + layer.bias.value)


def _at(values: Array, pixels: Array) -> Array:
    return np.asarray(values.reshape(-1, values.shape[-1]).take(pixels, axis=0, mode="wrap"))


def _by_group(layer: Operator, by_pixel: Array) -> Array:
    return np.ascontiguousarray(by_pixel.reshape(len(by_pixel), layers.group_count(layer), -1).transpose(1, 0, 2))


def _sums_by_term(graph: Graph) -> dict[Tensor, Add]:
    """The additions of two like tensors, by each term that a layer writes for that addition alone."""
    readers = graph.readers()
    return {
        layer.output: total
        for layer in graph.operators
        if layers.has_filters(layer) and layer.fused_activation_function is Activation.NONE
        for total in readers.get(layer.output, ())
        if isinstance(total, Add) and total.kind == "ADD" and len(readers[layer.output]) == 1
        if len(set(total.inputs)) == 2
        and len({t.shape for t in total.inputs}) == 1
        and layer.output not in graph.outputs
    }


def _readers_of_weights(graph: Graph, precision: Precision) -> dict[Tensor, list[Operator]]:
    readers = defaultdict(list)
    for operator in graph.walk():
        for weights in layers.weights_of(operator) if precision.width(operator) != FLOAT else ():
            readers[weights].append(operator)
    return readers


def _least_scales(layer: Operator, precision: Precision) -> Array:
    """The smallest scales that the weights may have. Below these, the bias would not fit its integer type."""
    if not (isinstance(layer, Weighted) and (grid := precision.grid(layer, layer.input))):
        return np.zeros(())
    by_group = np.abs(layer.bias.value).reshape(layers.group_count(layer), -1, 1)
    return np.asarray(by_group / grid.scale / 2.0 ** (21 + grid.bits))


def _filters_and_scales(
    weights: Tensor, readers: list[Operator], precision: Precision, bits: int
) -> tuple[Array, Array]:
    filters = layers.as_filters(readers[0], weights.value)
    least = np.max([_least_scales(layer, precision) for layer in readers], axis=0)
    return filters, full_scales(filters, bits, least, shared=isinstance(readers[0], Lstm))


def rounded_for_float_inputs(
    graph: Graph, examples: Examples, precision: Precision, bits: Mapping[Tensor, int]
) -> FittedWeights:
    """Rounds the weights that `bits` names, each for the inputs of all its uses together, and refits nothing."""
    readers = {weights: each for weights, each in _readers_of_weights(graph, precision).items() if weights in bits}
    meeting = defaultdict(list)
    for weights, its_readers in readers.items():
        for layer in its_readers:
            is_recurrent = isinstance(layer, Lstm) and weights in layer.weights[4:]
            meeting[layer.hidden if isinstance(layer, Lstm) and is_recurrent else layer.input].append((layer, weights))
    seen: dict[Tensor, list[Array]] = defaultdict(list)
    most = defaultdict(lambda: _PIXELS_PER_ROUND, dict.fromkeys(graph.operators, _PIXELS_PER_USE))

    def watch(writer: Operator | None, tensor: Tensor, values: Array) -> None:
        for layer, weights in meeting.get(tensor, ()):
            if sum(each.size for each in seen[weights]) > _MOST_PATCH_VALUES // 8:
                continue
            if isinstance(layer, Weighted):
                seen[weights].append(layers.patches_at(layer, values, _some_pixels(layer, values, most[layer])))
            else:
                seen[weights].append(values.reshape(1, -1, weights.shape[1])[:, :_MOST_PIXELS])

    if readers:
        Simulation(graph, examples, Hooks(watch=watch)).finish()
    fitted = FittedWeights()
    for weights, its_readers in readers.items():
        filters, scales = _filters_and_scales(weights, its_readers, precision, bits[weights])
        if seen[weights]:
            patches, is_lstm = np.concatenate(seen.pop(weights), axis=1), isinstance(its_readers[0], Lstm)
            rounded = rounded_in_blocks(filters, patches, scales, bits[weights], shared=is_lstm)
        else:
            rounded = rounded_plainly(filters, scales, bits[weights])
        fitted.add(its_readers[0], weights, rounded)
    return fitted
