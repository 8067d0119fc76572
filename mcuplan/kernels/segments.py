"""Gives a problem shorter rows, for time slices that one row of an image would overrun. It works with any kernel.

Where a row's pixels are independent of each other, the tensors are just viewed as having more rows. Under a window,
each segment of a row gets its inputs copied to scratch, and a kernel computes it as a small image of its own.
"""

import math
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import NamedTuple

from mcuplan.chips.chip import Chip
from mcuplan.ir.arguments import Argument, Code, FirstRow, Read, RingRows, RowCount, Scratch, Window, Write
from mcuplan.ir.candidate import Candidate, Problem
from mcuplan.ir.cost import Cost
from mcuplan.ir.graph import Tensor
from mcuplan.ir.problems import Contraction, Dequantization, ElementwiseMap, Geometry, Pooling, Reduction, VectorMap
from mcuplan.ir.problems.elementwise import Loops
from mcuplan.ir.problems.geometry import Axis
from mcuplan.kernels.common import shape_name
from mcuplan.kernels.inner import Surroundings, Value, candidates_for, inner_call
from mcuplan.kernels.offers import offered


class Segmenter(NamedTuple):
    width: int
    """The pixels, vectors or elements in a row."""
    offer: Callable[[int], Candidate | None]
    """Gives the layer whose rows have only so many of those. The number must divide the width."""


def segmenter(problem: Problem, chip: Chip) -> Segmenter | None:
    """None for a problem whose rows cannot be cut."""
    match problem:
        case ElementwiseMap():
            return _of_map(problem, chip)
        case VectorMap():
            return _of_vectors(problem, chip)
        case Reduction():
            return _of_reduction(problem, chip)
        case Pooling() if problem.is_global:
            return _of_global_pool(problem, chip)
        case Pooling() if problem.is_maximum or not problem.geometry.is_padded:
            return _of_window(problem, problem.low, chip)
        case Contraction() if problem.geometry.is_pointwise and problem.matrices is None:
            return _of_pointwise(problem, chip)
        case Contraction() if problem.is_constant and not problem.is_transposed:
            padding = 0 if problem.input.type == "float32" else problem.input.zero_point
            return None if isinstance(problem.stage, Dequantization) else _of_window(problem, padding, chip)
    return None


def _of_map(problem: ElementwiseMap, chip: Chip) -> Segmenter:
    """The outermost loop is cut finer. Operands that are broadcast along it are read whole in any case."""
    extents, (outer, *inner) = Loops.of(problem.shapes, problem.output.shape)

    def offer(length: int) -> Candidate | None:
        shape = (outer // length, length, *inner)
        shapes = [tuple(n if moves == "n" else 1 for n, moves in zip(shape, e[0] + e, strict=True)) for e in extents]
        output = replace(problem.output, shape=shape)
        return _on_originals(offered(replace(problem, shapes=shapes, output=output), chip), {output: problem.output})

    return Segmenter(outer // problem.output.rows, offer)


def _of_vectors(problem: VectorMap, chip: Chip) -> Segmenter:
    def offer(length: int) -> Candidate | None:
        shape = (problem.vectors // length, length, problem.depth)
        input, output = replace(problem.input, shape=shape), replace(problem.output, shape=shape)
        layer = offered(replace(problem, input=input, output=output), chip)
        return _on_originals(layer, {input: problem.input, output: problem.output})

    return Segmenter(problem.vectors // math.gcd(problem.vectors, problem.input.rows), offer)


def _of_reduction(problem: Reduction, chip: Chip) -> Segmenter:
    roles, (outer, *inner) = problem.loops

    def offer(length: int) -> Candidate | None:
        sizes = list(zip((outer // length, length, *inner), roles[0] + roles, strict=True))
        input = replace(problem.input, shape=tuple(size for size, _ in sizes))
        output = replace(problem.output, shape=tuple(size for size, role in sizes if role == "k"))
        axes = tuple(axis for axis, (_, role) in enumerate(sizes) if role == "r")
        layer = offered(replace(problem, input=input, output=output, axes=axes), chip)
        return _on_originals(layer, {input: problem.input, output: problem.output})

    return Segmenter(outer // problem.input.rows, offer)


def _on_originals(layer: Candidate | None, originals: Mapping[Tensor, Tensor]) -> Candidate | None:
    """Puts tensors in the place of their reshaped views. Rows are equal parts of the bytes, whatever the shape."""

    def original(argument: Argument) -> Argument:
        if isinstance(argument, Read | Write | RingRows) and argument.tensor in originals:
            return replace(argument, tensor=originals[argument.tensor])
        return argument

    if layer is None:
        return None
    first, *others = (
        replace(each, arguments={name: original(argument) for name, argument in each.arguments.items()})
        for each in (layer, *layer.alternatives)
    )
    return replace(first, alternatives=others)


def _of_pointwise(problem: Contraction, chip: Chip) -> Segmenter:
    geometry = problem.geometry

    def offer(length: int) -> Candidate | None:
        rows = geometry.y.output * geometry.x.output // length
        return offered(replace(problem, geometry=replace(geometry, y=Axis(rows, rows), x=Axis(length, length))), chip)

    return Segmenter(geometry.x.output, offer)


def _of_global_pool(problem: Pooling, chip: Chip) -> Segmenter:
    geometry = problem.geometry

    def offer(length: int) -> Candidate | None:
        rows = geometry.y.input * geometry.x.input // length
        y, x = Axis(rows, 1, taps=rows), Axis(length, 1, taps=length)
        return offered(replace(problem, geometry=replace(geometry, y=y, x=x)), chip)

    return Segmenter(geometry.x.input, offer)


def _of_window(problem: Contraction | Pooling, padding: float, chip: Chip) -> Segmenter:
    """`padding` is a value that changes no result, where it stands for a pixel outside the image."""
    geometry = problem.geometry

    def offer(length: int) -> Candidate | None:
        small = _geometry_of_segment(geometry, length)
        pitch = problem.output.count // geometry.pixels
        patch = replace(problem.input, shape=(1, small.y.input, small.x.input, small.input_channels), data=None)
        part = replace(
            problem, input=patch, output=replace(problem.output, shape=(1, 1, length, pitch)), geometry=small
        )
        part = replace(part, first_channel=0) if isinstance(part, Contraction) else part
        layers = [_around(each, problem, part, padding, chip) for each in candidates_for(part, chip) if each.rows == 1]
        return replace(layers[0], alternatives=layers[1:]) if layers else None

    return Segmenter(geometry.x.output, offer)


def _geometry_of_segment(geometry: Geometry, length: int) -> Geometry:
    y, x = geometry.y, geometry.x
    across = replace(x, input=(length - 1) * x.stride + x.extent, output=length, padding=0)
    return replace(geometry, batch=1, y=Axis(y.taps, 1, y.taps), x=across)


def _around(
    inner: Candidate, problem: Contraction | Pooling, part: Contraction | Pooling, padding: float, chip: Chip
) -> Candidate:
    """The layer that gathers each segment's patch of the input, and then calls `inner`, which computes `part`."""
    geometry, patch, length = problem.geometry, part.input, part.geometry.x.output
    segments, window = geometry.x.output // length, geometry.window()
    tensors = {patch: Value("patch"), part.output: Value("output")}
    call, handed_on = inner_call([inner], "inner", Surroundings(tensors, ring_rows=geometry.y.taps))
    code = Code(
        "segments.in_segments",
        name=f"segments_of_{shape_name(geometry)}",
        types=(patch.type, part.output.type),
        geometry=geometry,
        length=length,
        output_step=part.output.count,
        padding=padding,
        has_scratch=bool(inner.scratches),
        segment=call,
    )
    arguments: dict[str, Argument] = {
        "ring": Read(problem.input, Window(window.rows, window.first.repeat(segments), window.stop.repeat(segments))),
        "output": problem.write,
        "first_row": FirstRow(),
        "rows": RowCount(),
        "ring_rows": RingRows(problem.input),
        "patch": Scratch(patch.bytes),
        **({"scratch": inner.scratches[0]} if inner.scratches else {}),
    }
    # A word is copied at a time. The same is allowed for the padding, which is set an element at a time.
    words = max(patch.bytes / 4, patch.count * geometry.is_padded / part.geometry.x.input)
    gathering = chip.prices.of(load=words, store=words, loop=words, division=geometry.y.taps, step=40 * geometry.y.taps)
    return replace(
        inner,
        kernel=code,
        arguments=arguments | handed_on,
        rows=geometry.y.output * segments,
        grain=1,
        batch=geometry.batch,
        in_place=False,
        multiplies=problem.multiplies if isinstance(problem, Contraction) else 0,
        cost=Cost(
            per_call=geometry.batch * 30,
            per_row=geometry.batch * (gathering + inner.cost.cycles(1)),
            code_bytes=250 + inner.cost.code_bytes,
        ),
        kernel_name=f"segments on {inner.kernel_name}",
        alternatives=(),
    )
