"""Gives sizes to the axes of inputs that the file leaves open: those of `--input-shape`, or 1 for a batch."""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace

from mcuplan import limits
from mcuplan.errors import InvalidModelError, UnsupportedModelError, UsageError, naming
from mcuplan.ir.graph import Graph, Model, Shape, Signature, Tensor
from mcuplan.passes.interface import positions_by_name

_SIZES = re.compile(r"[\[(]?\s*([0-9]{1,10}(?:\s*[,x]\s*[0-9]{1,10})*)[\s,]*[\])]?")


def given_shapes(model: Model, signatures: Sequence[Signature], texts: Sequence[str]) -> dict[Tensor, Shape]:
    """The inputs that texts such as "1,100,4" or "audio:1,100,4" name, in any of these signatures."""
    shapes: dict[Tensor, Shape] = {}
    for text in texts:
        with naming(f"--input-shape {text!r}"):
            name, _, sizes = text.rpartition(":")
            if not (match := _SIZES.fullmatch(sizes.strip())):
                raise UsageError("write the size of every axis, such as 1,100,4 or NAME:1,100,4")
            shape = tuple(map(int, re.split("[,x]", match[1])))
            for tensor in _named_inputs(model, signatures, name):
                _check(tensor, shape)
                if shapes.setdefault(tensor, shape) != shape:
                    raise UsageError(f"input {tensor.name!r} has already been given another shape")
    return shapes


def with_input_shapes(graph: Graph, shapes: Mapping[Tensor, Shape]) -> Graph:
    sized = {t: replace(t, shape=shapes[t], unknown_axes=()) for t in graph.inputs if t in shapes}
    return graph.substituted(sized) if sized else graph


@contextmanager
def blaming_open_sizes(declared: Graph, shapes: Mapping[Tensor, Shape]) -> Iterator[None]:
    """Adds the sizes that the user gave to the message of an invalid model, since they may be the cause."""
    try:
        yield
    except InvalidModelError as error:
        error.args = ("; ".join([str(error), *_choices(declared, shapes)]),)
        raise


def check_open_sizes(declared: Graph, inferred: Graph, shapes: Mapping[Tensor, Shape]) -> None:
    """Refuse sizes so small that a tensor comes out empty, as a window longer than its input makes it."""
    if not (choices := _choices(declared, shapes)):
        return
    is_open = {tensor.origin for op in declared.walk() for tensor in op.outputs if tensor.unknown_axes}
    for operator in inferred.walk():
        for tensor in operator.outputs:
            if not tensor.count and tensor.origin in is_open:
                problem = f"{operator}: its output {tensor.name!r} would be empty, with shape {list(tensor.shape)}"
                raise UnsupportedModelError("; ".join([problem, *choices]))


def refuse_open_lengths(declared: Graph, shapes: Mapping[Tensor, Shape]) -> None:
    """Only a batch has an obvious size. A guess at any other axis would compile another model than the user means."""
    if unsized := [tensor for tensor in declared.inputs if tensor not in shapes and tensor.open_lengths]:
        inputs = " and ".join(f"input {tensor.name!r} is {_pattern(tensor)}" for tensor in unsized)
        flags = " ".join(_flag_to_fill_in(declared, tensor) for tensor in unsized)
        raise UsageError(f"{inputs} in the file, and C needs fixed sizes: add {flags}, with a size for each N")


def _named_inputs(model: Model, signatures: Sequence[Signature], name: str) -> list[Tensor]:
    found, known = [], []
    for signature in signatures:
        inputs = model.graphs[signature.subgraph].inputs
        known += [f"{i} ({tensor.name!r}, {_pattern(tensor)})" for i, tensor in enumerate(inputs)]
        if name:
            positions = positions_by_name(inputs, signature.inputs)
            found += [inputs[positions[name]]] if name in positions else []
            continue
        # Without a name, it is for the input with an open length, or else for the one with an open batch.
        candidates = [t for t in inputs if t.open_lengths] or [t for t in inputs if t.unknown_axes]
        if len(candidates) > 1:
            raise UsageError(f"start it with the position or name of an input and a colon: {', '.join(known)}")
        found += candidates or (inputs if len(inputs) == len(signatures) == 1 else [])
    if not found:
        problem = f"there is no input {name!r}" if name else "no input has an open size"
        raise UsageError(f"{problem}; the inputs are {', '.join(known) or 'none'}")
    return found


def _check(tensor: Tensor, shape: Shape) -> None:
    fixed = [axis for axis in range(len(tensor.shape)) if axis not in tensor.unknown_axes]
    if len(shape) != len(tensor.shape) or any(shape[axis] != tensor.shape[axis] for axis in fixed):
        raise UsageError(f"input {tensor.name!r} is {_pattern(tensor)} in the file, and only a ? can be chosen")
    if any(shape[axis] < 1 for axis in range(len(shape)) if axis not in fixed):
        raise UsageError("a size must be at least 1")
    size = replace(tensor, shape=shape).bytes if tensor.is_numeric else 0
    limits.require(f"the size in bytes of {tensor.name!r}", size, limits.TENSOR_BYTES)


def _pattern(tensor: Tensor) -> str:
    return f"[{', '.join('?' if axis in tensor.unknown_axes else str(n) for axis, n in enumerate(tensor.shape))}]"


def _flag_to_fill_in(graph: Graph, tensor: Tensor) -> str:
    sizes = ",".join("N" if axis in tensor.open_lengths else str(size) for axis, size in enumerate(tensor.shape))
    position = f"{graph.inputs.index(tensor)}:" if len(graph.inputs) > 1 else ""
    return f"--input-shape {position}{sizes}"


def _choices(graph: Graph, shapes: Mapping[Tensor, Shape]) -> list[str]:
    """A sentence for each input whose sizes the user chose, other than a batch of 1."""
    return [
        f"--input-shape made input {tensor.name!r} {list(shapes[tensor])}"
        for tensor in graph.inputs
        if tensor in shapes and (tensor.open_lengths or shapes[tensor] != tensor.shape)
    ]
