"""Removes the channels that a pruned network no longer needs: those that nothing reads, and those that are constant.

Convolutions and dense layers *mix* channels, so they can lose any of their input or output channels. Depthwise
layers, pools and adds work on each channel alone, so the tensors on both sides of them form a *bundle* and lose the
same channels. A bundle keeps the channels that one of the mixing layers behind it needs.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from mcuplan.ir.graph import OMITTED, Array, Graph, Operator, Tensor, constant
from mcuplan.ops.padding import Bordering
from mcuplan.ops.pooling import PoolOperator
from mcuplan.ops.reduction import StoredValueReduction
from mcuplan.ops.reshape import Reshaping
from mcuplan.ops.resize import Resize
from mcuplan.ops.weighted import Weighted
from mcuplan.passes.channel_bounds import (
    Bounds,
    bound_channels,
    centred_weights,
    channels_of,
    filters_each_channel,
    mixes_channels,
    reads_padding,
)
from mcuplan.passes.derived import narrowed
from mcuplan.passes.rewriting import connected, is_plain_elementwise, reshape, with_values


@dataclass(eq=False)
class _Bundle:
    kept: Array
    """One flag for each channel. In a tensor that was flattened from an image, the flags repeat."""
    writers: list[Weighted] = field(default_factory=list)
    readers: list[tuple[Tensor, Array]] = field(default_factory=list)
    """For each mixing layer that reads it: the layer's output, and flags [output channel, channel that it needs]."""

    def flags(self, tensor: Tensor) -> Array:
        return np.resize(self.kept, channels_of(tensor))


def prune_channels(graph: Graph, multiple: int) -> Graph:
    """Leaves each bundle a multiple of that many channels, or all that it had."""
    bounds = bound_channels(graph)
    bundles = _bundles(graph, bounds)
    # Rounding up keeps more channels, which may need more of the layers before them. So it starts from the least.
    _keep_what_is_needed(bundles, 1)
    _keep_what_is_needed(bundles, multiple)
    flags = {tensor: bundle.flags(tensor) for tensor, bundle in bundles.items() if not bundle.kept.all()}
    pruned = {tensor: narrowed(tensor, np.flatnonzero(kept).tolist()) for tensor, kept in flags.items()}

    def cut(operator: Operator) -> Operator:
        is_whole = flags.keys().isdisjoint((*operator.inputs, *operator.outputs))
        return operator if is_whole else _with_fewer_channels(operator, flags, bounds).substituted(pruned)

    return graph.with_each(cut)


def _linked(operator: Operator) -> Sequence[Tensor]:
    """The operands that must lose the same channels, if it works on each channel alone."""
    if is_plain_elementwise(operator):
        alike = [t for t in operator.inputs if not t.is_constant and channels_of(t) == channels_of(operator.output)]
        return [*alike, operator.output]
    match operator:
        case Bordering():
            is_per_channel = bool(operator.amounts) and not any(operator.amounts[-1])
        case StoredValueReduction():
            is_per_channel = len(operator.input.shape) - 1 not in operator.axes
        case _:
            is_per_channel = isinstance(operator, PoolOperator | Resize | Reshaping) or filters_each_channel(operator)
    return [operator.input, operator.output] if is_per_channel else []


def channel_bundles(graph: Graph) -> list[tuple[list[Tensor], bool]]:
    """The tensors of each bundle, and whether something needs one of them unchanged."""
    links: list[Sequence[Tensor]] = []
    fixed = {*graph.inputs, *graph.outputs}
    for operator in graph.operators:
        own = [[operator.input], [operator.output]] if mixes_channels(operator) else [list(_linked(operator))]
        links += own
        fixed |= {*operator.inputs, *operator.outputs}.difference(*own)
    return [
        (tensors, any(t in fixed or t.data is not None or t.variable or not t.count for t in tensors))
        for tensors in connected(links)
    ]


def _bundles(graph: Graph, bounds: Mapping[Tensor, Bounds]) -> dict[Tensor, _Bundle]:
    """Each tensor's bundle. It keeps no channel at first, or all if something needs one of its tensors unchanged."""
    bundles: dict[Tensor, _Bundle] = {}
    for tensors, is_fixed in channel_bundles(graph):
        bundles |= dict.fromkeys(tensors, _Bundle(np.full(math.gcd(*map(channels_of, tensors)) or 1, is_fixed)))
    for mixer in filter(mixes_channels, graph.operators):
        bundles[mixer.output].writers.append(mixer)
        if not (bundle := bundles[mixer.input]).kept.all():
            needs = centred_weights(mixer).any(axis=1) & ~_foldable(mixer, bounds)
            by_repeat = needs.reshape(len(needs), -1, len(bundle.kept))
            bundle.readers.append((mixer.output, np.asarray(by_repeat.any(axis=1))))
    return bundles


def _foldable(mixer: Weighted, bounds: Mapping[Tensor, Bounds]) -> Array:
    """The input channels that add the same to every sum of a filter, so that the bias can stand in for them."""
    if mixer.input not in bounds:
        return np.full(channels_of(mixer.input), False)
    known = bounds[mixer.input]
    # Padding counts as zero, so any other constant adds less at the border than in the middle. In the bias it would
    # also change the order of a float sum.
    needs_zero = reads_padding(mixer) or mixer.keeps_last_bit
    return np.asarray(known.is_constant & ((known.low == _zero(mixer)) | (not needs_zero)))


def _zero(mixer: Weighted) -> int:
    return mixer.input.zero_point if mixer.is_quantized else 0


def _keep_what_is_needed(bundles: Mapping[Tensor, _Bundle], multiple: int) -> None:
    """Works backwards from the outputs, and again until nothing changes, since residual blocks lead in circles."""
    has_changed = True
    while has_changed:
        has_changed = False
        for bundle in reversed(dict.fromkeys(bundles.values())):
            before = bundle.kept.sum()
            for output, needs in bundle.readers:
                bundle.kept |= needs[bundles[output].flags(output)].any(axis=0)
            if multiple > 1:
                _round_up(bundle, multiple)
            has_changed |= bool(bundle.kept.sum() > before)


def _round_up(bundle: _Bundle, multiple: int) -> None:
    """Keeps more channels, up to a multiple. It picks the sparsest filters, which need least of the layers before."""
    count, spare = int(bundle.kept.sum()), np.flatnonzero(~bundle.kept)
    if len(spare) and (missing := -count % multiple if count else multiple):
        costs = np.zeros(len(bundle.kept))
        for writer in bundle.writers:
            costs += np.count_nonzero(centred_weights(writer), axis=(1, 2)).reshape(-1, len(costs)).sum(axis=0)
        bundle.kept[spare[np.argsort(costs[spare], kind="stable")[:missing]]] = True


def _with_fewer_channels(
    operator: Operator, flags: Mapping[Tensor, Array], bounds: Mapping[Tensor, Bounds]
) -> Operator:
    """The operator with its constants cut down to the channels that are kept."""
    kept = flags.get(operator.output, np.full(channels_of(operator.output), True))
    if isinstance(operator, Weighted):
        weights, bias = _cut(operator.weights, operator.channel_axis, kept, scales=True), operator.bias
        if mixes_channels(operator) and operator.input in flags:
            weights = _cut(weights, -1, flags[operator.input])
            bias = _folded_bias(operator, ~flags[operator.input] & _foldable(operator, bounds), bounds)
        bias = bias if bias is OMITTED else constant(bias.name, bias.value.ravel()[kept])
        return replace(operator, inputs=(operator.input, weights, bias))
    if isinstance(operator, Reshaping):
        return reshape(operator.input, operator.output, operator)
    if is_plain_elementwise(operator):
        inputs = (_cut(t, -1, kept) if t.is_constant and channels_of(t) > 1 else t for t in operator.inputs)
        return replace(operator, inputs=tuple(inputs))
    return operator


def _cut(tensor: Tensor, axis: int, kept: Array, *, scales: bool = False) -> Tensor:
    quantization = tensor.quantization
    if scales and quantization and len(quantization.scales) > 1:
        zero_points = np.resize(quantization.zero_points, len(kept))[kept]
        own = np.array(quantization.scales)[kept]
        quantization = replace(quantization, scales=tuple(own.tolist()), zero_points=tuple(zero_points.tolist()))
    return with_values(tensor, tensor.value.compress(kept, axis), quantization)


def _folded_bias(mixer: Weighted, folded: Array, bounds: Mapping[Tensor, Bounds]) -> Tensor:
    """The bias, plus what the `folded` input channels added to each sum."""
    if not folded.any():
        return mixer.bias
    added = centred_weights(mixer).sum(axis=1)[:, folded] @ (bounds[mixer.input].low[folded] - _zero(mixer))
    if not added.any():
        return mixer.bias
    added = added.astype(np.int64) if mixer.is_quantized else added
    total = added if mixer.bias is OMITTED else added + mixer.bias.value.ravel()
    return constant(f"bias of {mixer.output.name}", total.astype(mixer.sum_type))
