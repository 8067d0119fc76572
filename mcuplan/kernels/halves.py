"""Stores float weights in 16 bits where that loses nothing, as in a model that was converted with float16 weights.

They are widened into scratch for any kernel, a block of channels at a time.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from mcuplan.chips.chip import Chip
from mcuplan.ir.arguments import Code, Constant
from mcuplan.ir.candidate import Candidate
from mcuplan.ir.graph import Array
from mcuplan.ir.problems import Contraction
from mcuplan.kernels.caching import Loader, Offers, blocked_candidates, loading_weights, weight_words
from mcuplan.kernels.common import padded

_FEWEST_WEIGHTS = 256
"""Fewer would not repay the code around the kernel."""


def halved_candidates(problem: Contraction, chip: Chip, offers: Offers) -> Iterator[Candidate]:
    """`offers` gives the kernels' own candidates for a block of channels."""
    weights = problem.weights
    if not (weights.dtype == np.float32 and weights.size >= _FEWEST_WEIGHTS and _fits(weights)):
        return
    for blocks in blocked_candidates(problem, chip, offers):
        streams = [padded(weight_words(layer).view("<f4"), 2) for layer in blocks]
        if not all(map(_fits, streams)):  # A kernel may keep its biases among the weights.
            continue
        words = len(streams[0]) // 2
        cycles = words * chip.prices.of(load=1, store=2, step=14, loop=1) + chip.flash_waits(4 * words)
        loader = Loader(Code("halves.widen", words=words), cycles, 120)
        stored = Constant("weights", np.concatenate(streams).astype("<f2").view("<i4"))
        channels = problem.geometry.output_channels // len(blocks)
        layer = loading_weights(blocks, channels, stored, words, 8 * words, loader)
        yield replace(layer, kernel_name=f"{layer.kernel_name}, from float16", is_packed=True)


def _fits(values: Array) -> bool:
    with np.errstate(all="ignore"):
        return bool(np.isfinite(values).all() and (values.astype(np.float16) == values).all())
