"""What the tuned kernels of every instruction set share."""

from collections.abc import Mapping, Sequence

import numpy as np

from mcuplan.integers import ceil_div, round_up
from mcuplan.ir.arguments import Constant, Read, RingRows, Struct, Write
from mcuplan.ir.candidate import Candidate
from mcuplan.ir.graph import Array, Tensor
from mcuplan.ir.problems import Geometry


def padded(array: Array, *multiples: int) -> Array:
    """The array with zeros appended, so that the size of each leading axis is a multiple of the given tile size."""
    widths = [(0, -size % multiple) for size, multiple in zip(array.shape, multiples, strict=False)]
    return np.pad(array, widths + [(0, 0)] * (array.ndim - len(widths)))


def records(*parts: Array) -> Array:
    """Words [record, word] in the order they are read. Parts are [record, ...]: int8 is packed, all else wraps."""
    flat = [np.ascontiguousarray(part).reshape(len(part), -1) for part in parts]
    return np.hstack([part.view("<i4") if part.dtype == np.int8 else part.astype(np.int32) for part in flat])


def joined_blocks(blocks: Sequence[Candidate], name: str) -> tuple[Constant, int]:
    """The constant of this name in each block, one after the other, and the elements from one to the next.

    Where all are the same there is just one, and the step is 0.
    """
    first, *others = parts = [part for block in blocks if isinstance(part := block.arguments[name], Constant)]
    if all(np.array_equal(first.data, other.data) for other in others):
        return first, 0
    # Each part starts at a whole word, as a constant of its own would.
    step = round_up(max(part.bytes for part in parts), 4) // first.data.itemsize
    data = np.concatenate([np.pad(part.data.ravel(), (0, step - part.data.size)) for part in parts])
    return Constant(first.name, data), step


def largest_divisor(count: int, limit: int) -> int:
    """The largest divisor of `count` up to `limit`, and at least 1."""
    return next((size for size in range(min(count, limit), 1, -1) if count % size == 0), 1)


def grain(geometry: Geometry, pixels: int) -> int:
    """The fewest output rows that hold this many pixels."""
    return min(ceil_div(pixels, geometry.x.output), geometry.y.output)


def elementwise_grain(output: Tensor) -> int:
    """The fewest rows that hold so many elements that the cost of a call hardly counts."""
    return min(ceil_div(32 * output.rows, output.count), output.rows)


def shape_name(geometry: Geometry) -> str:
    """A layer's window, stride and output in a C name, as in "3x3_s2_24x24x16"."""
    y, x = geometry.y, geometry.x
    stride = (
        "" if y.stride == x.stride == 1 else f"_s{y.stride}" if y.stride == x.stride else f"_s{y.stride}x{x.stride}"
    )
    return f"{y.taps}x{x.taps}{stride}_{y.output}x{x.output}x{geometry.output_channels}"


def call_outline(layer: Candidate) -> object:
    """All that a call depends on but the values in its constants. Layers that agree in this can share one loop.

    Constants other than the weights may also differ in length, since `joined_blocks` pads them to the longest.
    """

    def outline(argument: object, name: str = "") -> object:
        match argument:
            case Mapping():
                return tuple((name, outline(each, name)) for name, each in argument.items())
            case Struct():
                return argument.type, outline(argument.fields)
            case list() | tuple():
                return tuple(map(outline, argument))
            case Constant():
                return argument.bytes if name == "weights" else None
            case Read() | Write() | RingRows():
                return argument.tensor
        return argument

    return layer.kernel, outline(layer.arguments)
