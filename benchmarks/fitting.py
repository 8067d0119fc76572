"""Finds the price of each kind of work from measurements of mixtures."""

import itertools
from collections import Counter
from collections.abc import Sequence

import numpy as np

_SWEEPS = 3000


def least_squares(
    samples: Sequence[tuple[Counter[str], float]], weights: Sequence[float], *, usual: float, pull: float
) -> dict[str, float]:
    """No price is negative. Each is drawn towards the `usual` one, as strongly as `pull` samples would draw it.

    That keeps a rare kind from explaining the noise of the few samples that have it.
    """
    kinds = sorted({kind for counts, _ in samples for kind in +counts})
    counts = np.array([[own[kind] for kind in kinds] for own, _ in samples], float)
    weighted = counts.T * weights
    pulls = pull * np.sum(weighted * counts.T, 1) / np.count_nonzero(counts, 0)
    normal = weighted @ counts + np.diag(pulls)
    wanted = weighted @ [total for _, total in samples] + pulls * usual
    prices = np.zeros(len(kinds))
    for _, kind in itertools.product(range(_SWEEPS), range(len(kinds))):
        prices[kind] = max(0, prices[kind] + (wanted[kind] - normal[kind] @ prices) / normal[kind, kind])
    return dict(zip(kinds, prices.tolist(), strict=True))
