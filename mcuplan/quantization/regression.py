"""Finds the rounded filters that best turn a layer's real inputs into the outputs that it should give."""

from dataclasses import dataclass

import numpy as np

from mcuplan.ir.graph import Array
from mcuplan.quantization.rounding import Rounded, full_scales, polished, rounded_on, rounded_with_care

_LONGEST_BLOCK = 1024
"""Deeper filters are fitted a block at a time, since the work grows with the cube of the depth."""
_REFITS, _POLISHES = 6, 3
"""Each new fit frees other sums that the activation cuts off, so fitting is repeated."""


@dataclass(frozen=True)
class Aim:
    """What a layer should give for some patches. All arrays but the patches are [group, pixel, channel]."""

    patches: Array
    sums: Array
    """The sums include the bias, and come before the activation."""
    floor: Array | float = -np.inf
    """The activation makes all sums below this alike."""

    def given(self, actual: Array) -> Array:
        """The sums to fit to. Where one is cut off by the activation, any other that is cut off too will do."""
        return np.where(self.sums > self.floor, self.sums, np.minimum(actual, self.floor))


def _damping(hessian: Array, pixels: int) -> Array:
    """What to add to the diagonal, so that a filter changes little in directions that the patches hardly show.

    The fewer pixels there are for each weight, the less they are trusted.
    """
    diagonal = np.einsum("gii->gi", hessian)
    typical = diagonal.mean(-1, keepdims=True)
    share = 0.02 + 0.3 * hessian.shape[-1] / pixels
    return np.asarray(share * (diagonal + typical) / 2 + 1e-6 * typical.max() + 1e-30)


def damped_hessian(patches: Array) -> tuple[Array, Array]:
    """The damped Hessian of the patches, and the damping that is in it."""
    hessian = (patches.mT @ patches).astype(np.float64)
    added = _damping(hessian, patches.shape[1])
    np.einsum("gii->gi", hessian)[:] += added
    return hessian, added


def _blocks(depth: int) -> list[slice]:
    count = -(-depth // _LONGEST_BLOCK)
    return [slice(depth * n // count, depth * (n + 1) // count) for n in range(count)]


def rounded_in_blocks(filters: Array, patches: Array, scales: Array, bits: int, *, shared: bool = False) -> Rounded:
    """Rounds with no refit. The first block chooses the scales."""
    first, *others = _blocks(filters.shape[-1])
    hessian, _ = damped_hessian(patches[..., first])
    steps, scales = rounded_with_care(filters[..., first], hessian, scales, bits, shared=shared)
    later = [rounded_on(filters[..., each], damped_hessian(patches[..., each])[0], scales, bits) for each in others]
    return Rounded(np.concatenate([steps, *later], axis=-1), scales)


def refitted(filters: Array, bias: Array, aim: Aim, bits: int, least_scales: Array) -> tuple[Rounded, Array]:
    """The rounded filters and their bias, which is [group, 1, channel]. The given ones are the starting point."""
    mean = aim.patches.mean(1, keepdims=True, dtype=np.float64).astype(np.float32)
    patches = aim.patches - mean
    actual = aim.patches @ filters.mT + bias

    def best_sums(filters: Array, sums: Array) -> Array:
        """What these filters give with the bias that suits them best."""
        return np.asarray(patches @ filters.mT.astype(np.float32) + sums.mean(1, keepdims=True))

    if len(_blocks(filters.shape[-1])) > 1:
        rounded = rounded_in_blocks(filters, patches, full_scales(filters, bits, least_scales), bits)
    else:
        hessian, added = damped_hessian(patches)
        inverse = np.linalg.inv(hessian)

        def solved(sums: Array) -> Array:
            centred = sums - sums.mean(1, keepdims=True)
            return np.asarray((centred.mT @ patches + filters * added[:, None]) @ inverse)

        for _ in range(_REFITS):
            ideal = solved(sums := aim.given(actual))
            actual = best_sums(ideal, sums)
        rounded = rounded_with_care(ideal, hessian, full_scales(ideal, bits, least_scales), bits)
        for _ in range(_POLISHES if bits < 8 else 0):
            sums = aim.given(best_sums(rounded.real, sums))
            rounded = polished(rounded, solved(sums), hessian, bits)
        actual = best_sums(rounded.real, sums)
    return rounded, aim.given(actual).mean(1, keepdims=True) - mean @ rounded.real.mT
