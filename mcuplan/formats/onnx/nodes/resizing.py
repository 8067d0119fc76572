"""Resize and Upsample. TFLite's operators serve where they sample the same places, and gathers elsewhere."""

import functools
import math
from collections.abc import Callable, Sequence

import numpy as np

from mcuplan.formats.onnx.builder import Builder
from mcuplan.formats.onnx.constants import int32, integers, known
from mcuplan.formats.onnx.registry import refuse, translates
from mcuplan.ir.graph import Array, Tensor

_ALIGNMENTS = {"asymmetric": {}, "half_pixel": {"half_pixel_centers": True}, "align_corners": {"align_corners": True}}
"""The ways in which TFLite can place the new pixels, with its options for each."""
_ROUNDINGS: dict[str, Callable[[Array], Array]] = {
    "floor": np.floor,
    "ceil": np.ceil,
    "round_prefer_floor": lambda places: np.ceil(places - 0.5),
    "round_prefer_ceil": lambda places: np.floor(places + 0.5),
}


@translates("Upsample")
def upsample(b: Builder, x: Tensor, scales: Tensor | Sequence[float], *, mode: str = "nearest") -> Tensor:
    scales = scales if isinstance(scales, Tensor) else b.constant(scales, "float32")
    rounding = "floor" if known(scales).min() >= 1 else "ceil"
    return _resized(b, x, *_scaled(x, dict(enumerate(known(scales)))), mode, "asymmetric", rounding)


@translates("Resize", ignores="extrapolation_value")
def resize(
    b: Builder,
    x: Tensor,
    region: Tensor | None = None,
    scales: Tensor | None = None,
    sizes: Tensor | None = None,
    *,
    axes: Sequence[int] = (),
    coordinate_transformation_mode: str = "half_pixel",
    cubic_coeff_a: float = -0.75,
    exclude_outside: int = 0,
    mode: str = "nearest",
    nearest_mode: str = "round_prefer_floor",
) -> Tensor:
    if b.node.opset < 11 and region:  # The scales were the second input then.
        return upsample(b, x, region, mode=mode)
    axes = [axis % len(x.shape) for axis in axes] or range(len(x.shape))
    if sizes and sizes.count:
        lengths = dict(zip(axes, integers(sizes), strict=True))
        factors = {axis: length / x.shape[axis] for axis, length in lengths.items()}
    else:
        lengths, factors = _scaled(x, dict(zip(axes, known(scales) if scales else (), strict=True)))
    alignment = coordinate_transformation_mode
    return _resized(b, x, lengths, factors, mode, alignment, nearest_mode, cubic_coeff_a, bool(exclude_outside))


def _scaled(x: Tensor, factors: dict[int, float]) -> tuple[dict[int, int], dict[int, float]]:
    return {axis: math.floor(np.float32(factor) * x.shape[axis]) for axis, factor in factors.items()}, factors


def _places(alignment: str, old: int, new: int, factor: float) -> Array:
    """Where the new pixels lie among the old ones. It is in float32, since the rounding decides the nearest."""
    index, scale = np.arange(new, dtype=np.float32), np.float32(factor)
    centred = (index + 0.5) / scale - 0.5
    ways = {
        "asymmetric": index / scale,
        "half_pixel": centred,
        "half_pixel_symmetric": centred + old / 2 * (1 - new / (scale * old)),
        "pytorch_half_pixel": centred * (new > 1),
        "tf_half_pixel_for_nn": centred + 0.5,
        "align_corners": index * (old - 1) / max(new - 1, 1),
    }
    refuse(alignment not in ways, f"the coordinate transformation {alignment!r}")
    refuse(alignment == "align_corners" and not math.isclose(old * factor, new, rel_tol=1e-6), _FRACTION)
    return ways[alignment]


_FRACTION = "align_corners with a scale that gives no whole size, on which runtimes differ,"


def _resized(
    b: Builder,
    x: Tensor,
    lengths: dict[int, int],
    factors: dict[int, float],
    mode: str,
    alignment: str,
    rounding: str,
    cubic: float = -0.75,
    excludes_outside: bool = False,
) -> Tensor:
    refuse(mode not in ("nearest", "linear", "cubic"), f"the mode {mode!r}")
    refuse(mode != "nearest" and x.type != "float32", "interpolating integers")
    b.reserve("int64", [16 * sum(lengths.values())])
    places = {
        axis: _places(alignment, x.shape[axis], length, factors[axis])
        for axis, length in lengths.items()
        if factors[axis] != 1
    }
    if mode == "nearest":
        places = {axis: _ROUNDINGS[rounding](each).clip(0, x.shape[axis] - 1) for axis, each in places.items()}
    if mode != "cubic" and (y := _by_one_operator(b, x, places, mode == "nearest")):
        return y
    for axis, each in places.items():
        if mode == "nearest":
            x = b.gather(x, int32(each), axis)
        else:
            x = _interpolated(b, x, axis, each, cubic if mode == "cubic" else None, excludes_outside)
    return x


def _by_one_operator(b: Builder, x: Tensor, places: dict[int, Array], is_nearest: bool) -> Tensor | None:
    def fits(alignment: str, axis: int) -> bool:
        old, new = x.shape[axis], len(places[axis])
        centres = (np.arange(new, dtype=np.float32) + 0.5 * (alignment == "half_pixel")) * np.float32(old / new)
        if alignment == "align_corners":
            centres = np.arange(new, dtype=np.float32) * np.float32((old - 1) / max(new - 1, 1))
        shift = 0.5 * (alignment == "align_corners") if is_nearest else -0.5 * (alignment == "half_pixel")
        own = np.floor(centres + shift) if is_nearest else centres + shift
        return np.allclose(own.clip(0, old - 1), places[axis].clip(0, old - 1), rtol=1e-6, atol=1e-6)

    shape = [len(places[axis]) if axis in places else size for axis, size in enumerate(x.shape)]
    channels = next((axis for axis in (1, len(shape) - 1) if axis not in places), None)
    if not places or 0 in places or 0 in shape or channels is None or len(shape) not in (3, 4):
        return None
    for alignment, options in _ALIGNMENTS.items():
        if all(fits(alignment, axis) for axis in places):
            last, depth = b.move_axis(x, channels, -1), shape.pop(channels)
            image = b.reshape(last, (shape[0], -1, *last.shape[-2:]))
            sizes = [1, *shape[1:]][-2:]
            kind = "RESIZE_NEAREST_NEIGHBOR" if is_nearest else "RESIZE_BILINEAR"
            y = b.move(kind, image, [int32(sizes)], (shape[0], *sizes, depth), **options)
            return b.move_axis(b.reshape(y, (*shape, depth)), -1, channels)
    return None


def _interpolated(
    b: Builder, x: Tensor, axis: int, places: Array, cubic: float | None, excludes_outside: bool
) -> Tensor:
    """A weighted sum of the two nearest pixels along one axis, or of four with Keys's cubic of this coefficient."""
    sources = np.floor(places) + np.array([0, 1] if cubic is None else [-1, 0, 1, 2])[:, None]
    d = np.abs(sources - places)
    if cubic is None:
        weights = 1 - d
    else:
        weights = np.where(d <= 1, ((cubic + 2) * d - (cubic + 3)) * d * d + 1, cubic * (((d - 5) * d + 8) * d - 4))
    inside = sources.clip(0, x.shape[axis] - 1)
    if excludes_outside:
        weights = weights * (inside == sources) / (weights * (inside == sources)).sum(0)
    along = (-1, *[1] * (len(x.shape) - axis - 1))
    terms = [
        b.apply("MUL", b.gather(x, int32(i), axis), w.reshape(along)) for i, w in zip(inside, weights, strict=True)
    ]
    return functools.reduce(functools.partial(b.apply, "ADD"), terms)
