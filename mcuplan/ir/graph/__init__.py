"""A model as the compiler sees it: tensors, operators and graphs, all immutable and compared by identity."""

from mcuplan.ir.graph.models import Model, Signature
from mcuplan.ir.graph.operators import Graph, Operator, Untranslated, everywhere
from mcuplan.ir.graph.tensors import NUMERIC_TYPES, OMITTED, Array, Origin, Quantization, Shape, Tensor, constant

__all__ = [
    "NUMERIC_TYPES",
    "OMITTED",
    "Array",
    "Graph",
    "Model",
    "Operator",
    "Origin",
    "Quantization",
    "Shape",
    "Signature",
    "Tensor",
    "Untranslated",
    "constant",
    "everywhere",
]
