"""Rounds filters to a few bits so that the layer's outputs, and not its weights, change least.

For a filter w that is rounded to q, the squared error of the outputs is (w - q) H (w - q), where H sums the outer
products of the patches. Filters are [group, channel, depth], and H is [group, depth, depth].
"""

from typing import NamedTuple

import numpy as np

from mcuplan.ir.graph import Array

_SCALES_TRIED = {2: (0.25, 0.9), 3: (0.4, 1.0), 4: (0.55, 1.05), 5: (0.7, 1.05), 6: (0.8, 1.05), 7: (0.9, 1.0)}
"""The least and the greatest share of the scale that would just hold a filter. With few bits, clipping pays."""
_TRIES = 8
_SWEEPS = 2


class Rounded(NamedTuple):
    steps: Array
    """The weights in steps of their scale: whole numbers, held as floats."""
    scales: Array
    """The scale of each filter, as [group, channel, 1]."""

    @property
    def real(self) -> Array:
        return np.asarray(self.steps * self.scales, np.float32)


def step_limits(bits: int) -> tuple[int, int]:
    """The format leaves out -128, so that kernels may negate weights."""
    return max(-(2 ** (bits - 1)), -127), 2 ** (bits - 1) - 1


def full_scales(filters: Array, bits: int, least: Array | float = 0.0, *, shared: bool = False) -> Array:
    """The scales that clip nothing. With `shared`, all channels get the same one."""
    low, high = step_limits(bits)
    scales = np.maximum(filters.max(-1, keepdims=True) / high, filters.min(-1, keepdims=True) / low)
    # A filter of zeros could have any scale, and one like the others' keeps every multiplier in the usual range.
    scales = np.maximum(np.where(scales > 0, scales, scales.max() or 1.0), np.maximum(least, scales.max() * 2**-20))
    return np.asarray(np.full_like(scales, scales.max()) if shared else scales)


def rounded_plainly(filters: Array, scales: Array, bits: int) -> Rounded:
    return Rounded(np.rint(filters / scales).clip(*step_limits(bits)), scales)


def rounded_with_care(filters: Array, hessian: Array, scales: Array, bits: int, *, shared: bool = False) -> Rounded:
    """Tries several shares of the full `scales`, and keeps for each channel the one that loses least."""
    shares = np.linspace(*_SCALES_TRIED[bits], _TRIES) if bits in _SCALES_TRIED else np.ones(1)
    groups, channels, _ = filters.shape
    tried = (scales[:, None] * shares[:, None, None]).reshape(groups, -1, 1)
    steps, losses = _compensated(np.tile(filters, (1, len(shares), 1)) / tried, hessian, bits)
    losses = (losses * tried[..., 0] ** 2).reshape(groups, len(shares), channels)
    best = (losses.sum(-1, keepdims=True) if shared else losses).argmin(1)[:, None, :, None]
    steps, scales = (
        np.take_along_axis(each.reshape(groups, len(shares), channels, -1), best, 1)[:, 0] for each in (steps, tried)
    )
    return Rounded(steps, scales)


def rounded_on(filters: Array, hessian: Array, scales: Array, bits: int) -> Array:
    """The steps for scales that are already settled."""
    return _compensated(filters / scales, hessian, bits)[0]


def _compensated(wanted: Array, hessian: Array, bits: int) -> tuple[Array, Array]:
    """Rounds one weight after the other, and lets those still to come make up for the errors so far.

    With H = L L', the loss is the sum over j of (L[j:, j] . error[j:])^2. Going from the last weight to the first, each
    term is left with one unknown, which is rounded to make that term least. This is Babai's nearest plane, which GPTQ
    also computes. The weights with the strongest inputs go first, since most others can then make up for them.
    """
    order = np.argsort(np.einsum("gii->i", hessian), kind="stable")
    lower = np.linalg.cholesky(hessian[:, order][:, :, order])
    diagonal = np.einsum("gii->gi", lower)
    feedback = np.ascontiguousarray((lower / diagonal[:, None]).mT, np.float32)
    columns = np.ascontiguousarray(wanted[..., order].mT, np.float32)
    steps, errors, losses = np.empty_like(columns), np.zeros_like(columns), np.zeros(wanted.shape[:2])
    for j in reversed(range(len(order))):
        aim = columns[:, j] + (feedback[:, j, None, j + 1 :] @ errors[:, j + 1 :])[:, 0]
        steps[:, j] = np.rint(aim).clip(*step_limits(bits))
        errors[:, j] = columns[:, j] - steps[:, j]
        losses += ((aim - steps[:, j]) * diagonal[:, j, None]) ** 2
    return steps.mT[..., np.argsort(order)], losses


def polished(rounded: Rounded, filters: Array, hessian: Array, bits: int) -> Rounded:
    """Moves single weights to other steps for as long as that helps, and fits each scale to its steps."""
    steps, scales = np.array(rounded.steps.mT, np.float64, order="C"), rounded.scales.mT
    pull, diagonal = hessian @ filters.mT, np.einsum("gii->gi", hessian)
    for _ in range(_SWEEPS):
        aims = pull / scales
        for j in range(steps.shape[1]):
            slope = aims[:, j] - (hessian[:, j, None] @ steps)[:, 0]
            steps[:, j] = np.rint(steps[:, j] + slope / diagonal[:, j, None]).clip(*step_limits(bits))
        along, length = (steps * pull).sum(1, keepdims=True), (steps * (hessian @ steps)).sum(1, keepdims=True)
        scales = np.where(along > 0, along / length.clip(1e-300), scales).clip(scales / 1.25, scales * 1.25)
    return Rounded(steps.mT, scales.mT)
