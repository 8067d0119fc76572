"""Lays several signatures end to end, so that they are planned like one model on one arena and one state.

Each is enclosed by an ENTER layer that writes its inputs and a LEAVE layer that reads its outputs. Nothing in the arena
is alive from one signature to the next, so the arena is as large as the largest of them needs.
"""

from collections.abc import Sequence
from dataclasses import replace

from mcuplan.errors import UsageError
from mcuplan.ir.arguments import Read, Write
from mcuplan.ir.candidate import Flow
from mcuplan.ir.graph import Graph, Tensor
from mcuplan.ir.program import Layer
from mcuplan.memory.problem import Pool
from mcuplan.options import Options
from mcuplan.schedule.boundary import Lowering


def refuse_options_for_one_signature(options: Options) -> None:
    if len(options.signature_keys) > 1:
        for name in ("feedback", "stream_input", "import_inputs", "import_outputs", "self_test"):
            if getattr(options, name):
                raise UsageError(f"--{name.replace('_', '-')} works with one --signature at a time")


def pools_for(graph: Graph, graphs: Sequence[Graph], pools: Sequence[Pool]) -> list[Pool]:
    """The pools as one of the signatures sees them: without pins on tensors that only the other `graphs` have."""
    elsewhere = set[str]().union(*map(_tensor_names, graphs)) - _tensor_names(graph)
    return [replace(pool, tensors=tuple(name for name in pool.tensors if name not in elsewhere)) for pool in pools]


def _tensor_names(graph: Graph) -> set[str]:
    return {tensor.name for tensor in (*graph.inputs, *(t for operator in graph.walk() for t in operator.outputs))}


def end_to_end(lowerings: Sequence[Lowering]) -> Lowering:
    if len(lowerings) == 1:
        return lowerings[0]
    return replace(
        lowerings[0],
        items=[item for each in lowerings for item in (_enter(each), *each.items, _leave(each))],
        inputs=(),
        outputs=(),
        preserved=frozenset(tensor for each in lowerings for tensor in each.preserved),
        pins={tensor: pool for each in lowerings for tensor, pool in each.pins.items()},
    )


def _enter(lowering: Lowering) -> Layer:
    return Layer(Flow.ENTER, {f"input_{i}": Write(tensor) for i, tensor in enumerate(lowering.inputs)})


def _leave(lowering: Lowering) -> Layer:
    return Layer(Flow.LEAVE, {f"output_{i}": Read(tensor) for i, tensor in enumerate(lowering.outputs)})


def edge_tensors(lowering: Lowering) -> list[Tensor]:
    """The inputs and the outputs of all its signatures."""
    markers = [item for item in lowering.items if isinstance(item, Layer) and item.kernel in (Flow.ENTER, Flow.LEAVE)]
    return [*lowering.inputs, *lowering.outputs, *(operand.tensor for each in markers for operand in each.operands)]


def joined_graph(graphs: Sequence[Graph]) -> Graph:
    return Graph(
        tuple(tensor for graph in graphs for tensor in graph.inputs),
        tuple(tensor for graph in graphs for tensor in graph.outputs),
        tuple(operator for graph in graphs for operator in graph.operators),
    )
