"""A model file: its graphs, and the signatures by which they are called."""

from __future__ import annotations

import hashlib
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal

from mcuplan.ir.graph.operators import Graph
from mcuplan.ir.graph.tensors import Shape, Tensor


@dataclass(frozen=True)
class Signature:
    """An entry point. `inputs` and `outputs` map its names to positions among the subgraph's inputs and outputs."""

    key: str
    subgraph: int
    inputs: Mapping[str, int]
    outputs: Mapping[str, int]


@dataclass(frozen=True, eq=False)
class Model:
    """A model file, read and found well-formed."""

    path: Path
    format: Literal["tflite", "circle", "onnx"]
    content: bytes = field(repr=False)
    """The whole model. An ONNX model's external weights are inside."""
    graphs: tuple[Graph, ...] = field(repr=False)
    signatures: tuple[Signature, ...]
    weight_files: tuple[Path, ...] = ()
    """The other files that were read with it."""
    translate: Callable[[tuple[Shape | None, ...]], Graph] | None = field(default=None, repr=False)
    """Gives an ONNX model's graph for a shape of each input, or None where no shape is chosen. It caches its graphs."""

    def for_shapes(self, shapes: Mapping[Tensor, Shape]) -> Model:
        """The model to compile when some inputs have these shapes.

        Only ONNX needs this, since the operators that a node becomes depend on its shapes. The new inputs still have
        their `unknown_axes`.
        """
        if self.translate is None:
            return self
        return replace(self, graphs=(self.translate(tuple(map(shapes.get, self.graphs[0].inputs))),))

    @property
    def files(self) -> tuple[Path, ...]:
        return self.path, *self.weight_files

    @property
    def sha256(self) -> str:
        return hashlib.sha256(self.content).hexdigest()
