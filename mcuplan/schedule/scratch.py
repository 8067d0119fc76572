"""Packs the scratch of a step's layers into one buffer."""

from collections.abc import Sequence
from typing import NamedTuple

from mcuplan.integers import round_up
from mcuplan.ir.program import Layer


class ScratchLayout(NamedTuple):
    size: int
    carried: int
    """The bytes at its start that last from call to call."""
    alignment: int
    offsets: Sequence[Sequence[int]]
    """For each layer, where each of its Scratch arguments starts in the buffer."""


def lay_out_scratch(layers: Sequence[Layer]) -> ScratchLayout:
    """Calls take turns, so all layers share the same bytes, apart from what one carries from call to call."""
    alignment = max((scratch.alignment for layer in layers for scratch in layer.scratches), default=1)
    offsets = [[0] * len(layer.scratches) for layer in layers]
    base = size = 0  # Carried scratch goes first, end to end. Each layer's other scratch starts after it, at `base`.
    for carried in (True, False):
        for layer, own in zip(layers, offsets, strict=True):
            end = size if carried else base
            for i, scratch in enumerate(layer.scratches):
                if scratch.carried == carried:
                    own[i] = round_up(end, scratch.alignment)
                    end = own[i] + scratch.bytes
            size = max(size, end)
        base = size if carried else base
    return ScratchLayout(size, base, alignment, offsets)
