"""Drops the channels that the others can best stand in for.

A bundle is the tensors that must lose the same channels. Each layer that reads one is given a least-squares estimate
of the lost channels from those that remain.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from mcuplan.ir.graph import Array, Graph, Operator, Tensor, constant
from mcuplan.ops.weighted import Weighted
from mcuplan.passes.channel_bounds import mixes_channels
from mcuplan.passes.derived import Derived
from mcuplan.passes.pruning import channel_bundles, prune_channels
from mcuplan.quantization.layers import weight_uses, weights_of
from mcuplan.quantization.regression import damped_hessian
from mcuplan.quantization.simulation import Examples, Hooks, Simulation

_MOST_CHANNELS = 2048


@dataclass(frozen=True)
class ChannelReader:
    layer: Weighted
    mean: Array
    covariance: Array
    """The mean and the covariance are those of the bundle's channels, as this layer reads them."""

    @property
    def rows(self) -> Array:
        """The weights as [output channel and tap, channel of the bundle]."""
        return self.layer.weights.value.reshape(-1, len(self.mean)).astype(np.float64)

    def constants_without(self, lost: Array) -> dict[Tensor, Array]:
        """Weights that are zero for the lost channels, and a bias, with which the outputs change least."""
        rows, kept = self.rows, np.setdiff1d(np.arange(len(self.mean)), lost)
        estimate = np.linalg.solve(self.covariance[np.ix_(kept, kept)], self.covariance[np.ix_(kept, lost)])
        rows[:, kept] += rows[:, lost] @ estimate.T
        rows[:, lost] = 0
        weights, bias = self.layer.weights, self.layer.bias
        shift = ((self.rows - rows) @ self.mean).reshape(bias.count, -1).sum(1)
        return {weights: rows.reshape(weights.shape).astype(np.float32), bias: (bias.value + shift).astype(np.float32)}


@dataclass(frozen=True, eq=False)
class RankedBundle:
    tensors: Sequence[Tensor]
    readers: Sequence[ChannelReader]
    order: Array
    """The channels, from the least useful."""
    errors: Array
    """Element n is the readers' relative error once n channels are gone."""

    @property
    def channels(self) -> int:
        return len(self.order)

    def constants_for(self, kept: int) -> dict[Tensor, Array]:
        lost = self.order[: self.channels - kept]
        return {tensor: each for reader in self.readers for tensor, each in reader.constants_without(lost).items()}


def ranked_bundles(graph: Graph, examples: Examples, multiple: int) -> list[RankedBundle]:
    """The bundles that could lose a `multiple` of channels and keep another."""
    free = list(_free_bundles(graph, multiple))
    wanted = {layer.input: channels for _, channels, layers in free for layer in layers}
    moments: dict[Tensor, tuple[Array, Array]] = {}

    def watch(writer: Operator | None, tensor: Tensor, values: Array) -> None:
        if tensor in wanted:
            pixels = values.reshape(-1, wanted[tensor])
            mean = pixels.mean(0, dtype=np.float64)
            moments[tensor] = mean, damped_hessian((pixels - mean.astype(np.float32))[None])[0][0]

    Simulation(graph, examples, Hooks(watch=watch)).finish()
    readers = ([ChannelReader(layer, *moments[layer.input]) for layer in layers] for _, _, layers in free)
    return [RankedBundle(each[0], its, *_ranked(its)) for each, its in zip(free, readers, strict=True)]


def _free_bundles(graph: Graph, multiple: int) -> Iterator[tuple[Sequence[Tensor], int, list[Weighted]]]:
    """The bundles that could lose channels, each with its number of channels and the layers that mix them."""
    uses = weight_uses(graph)
    for tensors, is_fixed in channel_bundles(graph):
        if is_fixed:
            continue
        members, channels = set(tensors), int(np.gcd.reduce([(t.shape or (1,))[-1] for t in tensors]))
        touching = [each for each in graph.operators if not members.isdisjoint((*each.inputs, *each.outputs))]
        layers = [each for each in touching if mixes_channels(each) and each.input in members]
        shares_weights = any(uses[weights] > 1 for each in touching for weights in weights_of(each))
        is_float = all(tensor.type == "float32" for tensor in tensors)
        if layers and is_float and not shares_weights and multiple < channels <= _MOST_CHANNELS:
            yield tensors, channels, layers


def _ranked(readers: Sequence[ChannelReader]) -> tuple[Array, Array]:
    """Takes away the cheapest channel again and again, as the Optimal Brain Surgeon does with single weights."""
    grams = [rows.T @ rows for reader in readers for rows in [reader.rows]]
    grams = [gram / max(np.vdot(gram, each.covariance), 1e-300) for gram, each in zip(grams, readers, strict=True)]
    inverses = [np.linalg.inv(reader.covariance) for reader in readers]
    left, order, errors = np.arange(len(grams[0])), [], [0.0]
    while len(left):
        costs = sum(np.diag(gram) / np.diag(inverse) for gram, inverse in zip(grams, inverses, strict=True))
        worst = int(np.argmin(costs))
        order.append(left[worst])
        errors.append(errors[-1] + max(float(np.min(costs)), 0))
        others = np.arange(len(left)) != worst
        for n, (gram, inverse) in enumerate(zip(grams, inverses, strict=True)):
            # Each row of weights loses `share` times its weight for that channel.
            share = inverse[worst, others] / inverse[worst, worst]
            moved = np.outer(share, gram[worst, others] - gram[worst, worst] * share / 2)
            grams[n] = gram[others][:, others] - moved - moved.T
            inverses[n] = inverse[others][:, others] - np.outer(share, inverse[worst, others])
        left = left[others]
    return np.array(order), np.array(errors)


def with_fewer_channels(graph: Graph, kept: Mapping[RankedBundle, int], multiple: int) -> Graph:
    """The result has the same operators in the same order."""
    changed = {t: v for bundle, n in kept.items() if n < bundle.channels for t, v in bundle.constants_for(n).items()}
    if not changed:
        return graph
    return prune_channels(graph.substituted({t: constant(t.name, each) for t, each in changed.items()}), multiple)


def kept_channels(tensor: Tensor, original: Tensor) -> list[int] | slice:
    """An index for the last axis of the original's values."""
    return list(tensor.channels or ()) if isinstance(tensor, Derived) and tensor is not original else slice(None)
