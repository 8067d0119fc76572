"""Gives a problem shorter rows, for time slices that one row of an image would overrun. It works with any kernel.

Where a row's pixels are independent of each other, the tensors are just viewed as having more rows. Segments under
a window are the work of patches.py.
"""

import math
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import NamedTuple

from mcuplan.chips.chip import Chip
from mcuplan.ir.arguments import Argument, Read, RingRows, Write
from mcuplan.ir.candidate import Candidate, KernelProblem
from mcuplan.ir.graph import Tensor
from mcuplan.ir.problems import Contraction, Dequantization, ElementwiseMap, Pooling, Reduction, VectorMap
from mcuplan.ir.problems.elementwise import Loops
from mcuplan.ir.problems.geometry import Axis
from mcuplan.ir.program import Choice
from mcuplan.kernels.offers import offered
from mcuplan.kernels.patches import in_patches


class Segmenter(NamedTuple):
    width: int
    """The pixels, vectors or elements in a row."""
    offer: Callable[[int], Choice | None]
    """Gives the layer with only so many of those in a row, if it can. The number must divide the width."""


def segmenter(problem: KernelProblem, chip: Chip) -> Segmenter | None:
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
            return _of_window(problem, chip)
        case Contraction() if problem.geometry.is_pointwise and problem.matrices is None:
            return _of_pointwise(problem, chip)
        case Contraction() if problem.is_constant and not problem.is_transposed:
            return None if isinstance(problem.stage, Dequantization) else _of_window(problem, chip)
    return None


def _of_map(problem: ElementwiseMap, chip: Chip) -> Segmenter:
    """The outermost loop is cut finer. Operands that are broadcast along it are read whole in any case."""
    formula = problem.formula
    tensors = list(dict.fromkeys([problem.output, *(tensor for form in formula.arithmetic for tensor in form.inputs)]))
    extents, (outer, *inner) = Loops.of([*(each.shape for each in tensors), *problem.shapes], problem.output.shape)

    def offer(length: int) -> Choice | None:
        sizes = (outer // length, length, *inner)
        shapes = [tuple(n if moves == "n" else 1 for n, moves in zip(sizes, e[0] + e, strict=True)) for e in extents]
        views = {tensor: replace(tensor, shape=shape) for tensor, shape in zip(tensors, shapes, strict=False)}
        forms = [replace(form, inputs=tuple(views[each] for each in form.inputs)) for form in formula.arithmetic]
        finer = replace(
            problem, formula=replace(formula, arithmetic=forms), shapes=shapes[len(tensors) :], output=views[tensors[0]]
        )
        return _on_originals(offered(finer, chip), {view: tensor for tensor, view in views.items()})

    return Segmenter(outer // problem.output.rows, offer)


def _of_vectors(problem: VectorMap, chip: Chip) -> Segmenter:
    def offer(length: int) -> Choice | None:
        shape = (problem.vectors // length, length, problem.depth)
        input, output = replace(problem.input, shape=shape), replace(problem.output, shape=shape)
        choice = offered(replace(problem, input=input, output=output), chip)
        return _on_originals(choice, {input: problem.input, output: problem.output})

    return Segmenter(problem.vectors // math.gcd(problem.vectors, problem.input.rows), offer)


def _of_reduction(problem: Reduction, chip: Chip) -> Segmenter:
    roles, (outer, *inner) = problem.loops

    def offer(length: int) -> Choice | None:
        sizes = list(zip((outer // length, length, *inner), roles[0] + roles, strict=True))
        input = replace(problem.input, shape=tuple(size for size, _ in sizes))
        output = replace(problem.output, shape=tuple(size for size, role in sizes if role == "k"))
        axes = tuple(axis for axis, (_, role) in enumerate(sizes) if role == "r")
        choice = offered(replace(problem, input=input, output=output, axes=axes), chip)
        return _on_originals(choice, {input: problem.input, output: problem.output})

    return Segmenter(outer // problem.input.rows, offer)


def _on_originals(choice: Choice | None, originals: Mapping[Tensor, Tensor]) -> Choice | None:
    """Puts tensors in the place of their reshaped views. Rows are equal parts of the bytes, whatever the shape."""

    def original(argument: Argument) -> Argument:
        if isinstance(argument, Read | Write | RingRows) and argument.tensor in originals:
            return replace(argument, tensor=originals[argument.tensor])
        return argument

    def on_originals(candidate: Candidate) -> Candidate:
        return replace(candidate, arguments={name: original(each) for name, each in candidate.arguments.items()})

    return choice and replace(choice, candidates=list(map(on_originals, choice.candidates)))


def _of_pointwise(problem: Contraction, chip: Chip) -> Segmenter:
    geometry = problem.geometry

    def offer(length: int) -> Choice | None:
        rows = geometry.y.output * geometry.x.output // length
        return offered(replace(problem, geometry=replace(geometry, y=Axis(rows, rows), x=Axis(length, length))), chip)

    return Segmenter(geometry.x.output, offer)


def _of_global_pool(problem: Pooling, chip: Chip) -> Segmenter:
    geometry = problem.geometry

    def offer(length: int) -> Choice | None:
        rows = geometry.y.input * geometry.x.input // length
        y, x = Axis(rows, 1, taps=rows), Axis(length, 1, taps=length)
        return offered(replace(problem, geometry=replace(geometry, y=y, x=x)), chip)

    return Segmenter(geometry.x.input, offer)


def _of_window(problem: Contraction | Pooling, chip: Chip) -> Segmenter:
    """Where channels are independent, a segment can also be some channels of one pixel."""
    geometry = problem.geometry
    is_channelwise = isinstance(problem, Pooling) or (
        problem.is_depthwise and problem.groups == geometry.output_channels
    )
    parts = geometry.output_channels if is_channelwise else 1

    def offer(length: int) -> Choice | None:
        if length % parts == 0:
            return in_patches(problem, chip, pixels=length // parts, blocks=1)
        return in_patches(problem, chip, pixels=1, blocks=parts // length) if parts % length == 0 else None

    return Segmenter(geometry.x.output * parts, offer)
