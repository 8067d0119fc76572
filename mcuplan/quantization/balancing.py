"""Evens out the channels that go into a depthwise layer, since one grid has to serve them all.

Folded batch normalisation often leaves some channels a hundred times weaker than others. The layer before can amplify
them and the depthwise layer can undo that, at no cost, because both have a scale for each filter.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from mcuplan.ir.graph import OMITTED, Array, Graph, Operator, Tensor
from mcuplan.ops.padding import Pad
from mcuplan.ops.quantized import Activation
from mcuplan.ops.weighted import Weighted
from mcuplan.passes.channel_bounds import filters_each_channel
from mcuplan.passes.rewriting import private_tensors
from mcuplan.quantization.layers import has_filters, weight_uses
from mcuplan.quantization.simulation import Examples, Hooks, Simulation

_EVENING = 2 / 3
"""Each gain is this power of the one that would make all peaks equal, since a rarely active channel needs headroom."""
_GREATEST_RATIO = 500


def with_even_channels(graph: Graph, examples: Examples) -> Graph:
    pairs = {writer.output: (writer, reader) for writer, reader in _neighbours(graph)}
    values: dict[Tensor, Array] = {}

    def scale(tensor: Tensor, factors: Array, axis: int) -> None:
        along_axis = factors.reshape(-1, *(1,) * (len(tensor.shape) - 1 - axis))
        values[tensor] = (values.get(tensor, tensor.value) * along_axis).astype(np.float32)

    def watch(_: Operator | None, tensor: Tensor, outputs: Array) -> None:
        if tensor in pairs:
            writer, reader = pairs[tensor]
            peaks = np.abs(outputs).reshape(-1, tensor.shape[-1]).max(0)
            gains = np.where(peaks > 0, peaks.max() / peaks.clip(1e-30), 1).clip(max=_GREATEST_RATIO) ** _EVENING
            scale(writer.weights, gains, writer.channel_axis)
            scale(writer.bias, gains, 0)
            scale(reader.weights, 1 / gains, len(reader.weights.shape) - 1)

    if pairs:
        Simulation(graph, examples, Hooks(watch=watch)).finish()
    return graph.substituted({tensor: replace(tensor, data=each) for tensor, each in values.items()})


def _neighbours(graph: Graph) -> Iterator[tuple[Weighted, Weighted]]:
    """Each layer whose output goes only to a depthwise one, through nothing that a channel's scale would upset."""
    writers, private, uses = graph.writers(), private_tensors(graph), weight_uses(graph)
    for reader in graph.operators:
        if not (filters_each_channel(reader) and reader.input in private):
            continue
        writer = writers.get(reader.input)
        if isinstance(writer, Pad) and writer.inputs[2] is OMITTED and not any(writer.amounts[-1]):
            writer = writers.get(writer.input)
        if writer and has_filters(writer) and writer.output in private:
            is_linear = writer.fused_activation_function in (Activation.NONE, Activation.RELU)
            if is_linear and uses[writer.weights] == uses[reader.weights] == 1:
                yield writer, reader
