"""Replaces a STABLEHLO_COMPOSITE with its decomposition: a subgraph that computes the same from ordinary operators."""

from dataclasses import replace
from typing import Any

from mcuplan.errors import InvalidModelError
from mcuplan.formats.tflite.schema import Schema
from mcuplan.ir.graph import OMITTED, Graph, Operator
from mcuplan.ops.reshape import Reshape

COMPOSITE = "STABLEHLO_COMPOSITE"


def decomposition_index(table: Any, schema: Schema) -> int:
    options = schema.member("BuiltinOptions2", table.BuiltinOptions2Type(), table.BuiltinOptions2())
    if not hasattr(options, "DecompositionSubgraphIndex"):
        raise InvalidModelError("it does not name the subgraph that decomposes it")
    return int(options.DecompositionSubgraphIndex())


def inlined(composite: Operator, decomposition: Graph) -> list[Operator]:
    """Each use of a decomposition gets inner tensors of its own. Messages name its operators after the composite."""
    outer, inner = (composite.inputs, composite.outputs), (decomposition.inputs, decomposition.outputs)
    if [[tensor.type for tensor in side] for side in outer] != [[tensor.type for tensor in side] for side in inner]:
        raise InvalidModelError("its operands do not match those of its decomposition")
    written = decomposition.writers()
    tensors = {tensor: replace(tensor, origin=None) for tensor in written}
    tensors |= zip(decomposition.inputs, composite.inputs, strict=True)
    results = list(zip(decomposition.outputs, composite.outputs, strict=True))
    tensors |= {result: output for result, output in results if result in written}
    copies = [  # These results are inputs or constants, or are given twice.
        Reshape(kind="RESHAPE", inputs=(tensors.get(result, result), OMITTED), outputs=(output,))
        for result, output in results
        if tensors.get(result) is not output
    ]
    operators = *decomposition.substituted(tensors).operators, *copies
    return [replace(operator, origin=composite.origin) for operator in operators]
