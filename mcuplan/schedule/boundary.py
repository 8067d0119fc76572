"""The edge of a model: how its inputs arrive, how its outputs leave, and where the user wants each to live."""

import functools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from mcuplan.errors import UnsupportedModelError, UsageError, naming
from mcuplan.ir.arguments import Code, FirstRow, Memory, RowCount, Write
from mcuplan.ir.candidate import Context, Copy, Cost, Flow
from mcuplan.ir.graph import Graph, Operator, Signature, Tensor
from mcuplan.ir.program import Layer
from mcuplan.kernels.offers import with_candidates
from mcuplan.memory.problem import Pool
from mcuplan.ops.lowering import lower_graph
from mcuplan.options import Options
from mcuplan.passes.derived import in_file
from mcuplan.passes.interface import find_tensor
from mcuplan.schedule.arrangements import arrangements, arrangements_for_chains


@dataclass(frozen=True, eq=False)
class Lowering:
    """A whole model as one list of layers and copies."""

    items: Sequence[Layer | Copy]
    inputs: tuple[Tensor, ...]
    outputs: tuple[Tensor, ...]
    """New tensors that the graph's outputs are copied to, since the graph may list one twice, or list an input or a
    constant. Most of those copies become views."""
    imported: frozenset[Tensor]
    """The inputs and outputs that lie in the caller's own buffers."""
    preserved: frozenset[Tensor]
    """The inputs that must be intact after a run."""
    pins: Mapping[Tensor, str]
    """The pool that the user chose for a tensor."""
    streamed: Tensor | None
    """The input that is read row by row during the run."""
    is_for_chains: bool = False
    """Whether its order of operators is only worth trying where layers may form chains."""

    @property
    def results(self) -> set[Tensor]:
        """What the caller reads after a run: the outputs, or with several signatures those of each."""
        ends = (item for item in self.items if isinstance(item, Layer) and item.kernel is Flow.LEAVE)
        return {*self.outputs, *(read.tensor for end in ends for read in end.reads)}

    @property
    def has_partial_copies(self) -> bool:
        return any(isinstance(item, Copy) and item.source.bytes != item.target.bytes for item in self.items)


def lower_arrangements(graph: Graph, signature: Signature, options: Options, pools: Sequence[Pool]) -> list[Lowering]:
    """The model in each form among which the search chooses. An operator that several have is lowered only once."""
    feedback = [_feedback(pair, graph, signature) for pair in options.feedback]
    if len({to for _, to in feedback}) < len(feedback):
        raise UsageError("--feedback names one input twice")
    fed_back = {graph.inputs[to]: replace(graph.inputs[to], variable=True) for _, to in feedback}
    context = Context(options)

    @functools.cache
    def lowered(operator: Operator) -> list[Layer | Copy]:
        alone = Graph((), (), (operator.substituted(fed_back),))
        return list(with_candidates(lower_graph(alone, context), context.chip))

    edge = _edge(graph.substituted(fed_back), feedback, options, pools)
    reading = [_reading(edge.streamed)] if edge.streamed else []
    forms = arrangements(graph, options)
    return [
        replace(
            edge,
            items=[*reading, *(item for operator in form.operators for item in lowered(operator)), *edge.items],
            is_for_chains=form not in forms,
        )
        for form in (*forms, *arrangements_for_chains(forms, options))
    ]


def _edge(graph: Graph, feedback: Sequence[tuple[int, int]], options: Options, pools: Sequence[Pool]) -> Lowering:
    """A lowering without the operators. Its items are the copies that end a run."""
    outputs = tuple(replace(tensor, data=None, variable=False) for tensor in graph.outputs)
    copies = [*map(Copy, graph.outputs, outputs), *(Copy(outputs[source], graph.inputs[to]) for source, to in feedback)]

    imported_inputs = _at(graph.inputs, options.import_inputs, "input")
    imported = frozenset([*imported_inputs, *_at(outputs, options.import_outputs, "output")])
    preserved = frozenset(graph.inputs if options.preserve_inputs else imported_inputs)
    pins = _pins(pools, graph, outputs)
    for tensor in (*imported, *pins):
        if tensor.variable or (tensor in imported and tensor in pins):
            home = "the state" if tensor.variable else "the caller's own buffer"
            raise UsageError(f"{tensor.name!r} lives in {home}, so it cannot be placed anywhere else")

    streamed = None
    if options.stream_input:
        streamed = _at(graph.inputs, [0], "input")[0]
        if streamed.variable or streamed in preserved:
            raise UsageError("a streamed input is never whole, so it cannot be preserved, imported or fed back")
        if streamed.rows == 1 or not streamed.count:
            raise UnsupportedModelError(f"input {streamed.name!r} cannot be streamed: it has no axis longer than 1")
    return Lowering(copies, graph.inputs, outputs, imported, preserved, pins, streamed)


def _reading(input: Tensor) -> Layer:
    """The layer that asks the caller for the rows of a streamed input."""
    return Layer(
        Code("transfer.read_rows"),
        {"memory": Memory(), "to": Write(input, "rows"), "first": FirstRow(), "rows": RowCount()},
        rows=input.rows,
        ordered=True,
        fallible=True,
        cost=Cost(per_call=10, per_row=15, code_bytes=60),  # This leaves out the caller's own function.
    )


def _at(tensors: Sequence[Tensor], positions: Sequence[int], side: str) -> list[Tensor]:
    for position in positions:
        if not 0 <= position < len(tensors):
            raise UsageError(f"there is no {side} {position}: the model has {len(tensors)}")
    return [tensors[position] for position in positions]


def _feedback(pair: str, graph: Graph, signature: Signature) -> tuple[int, int]:
    """The positions that "OUT:IN" names. Tensor names may hold colons themselves, so every cut is tried."""

    def names(tensors: Sequence[Tensor], aliases: Mapping[str, int]) -> dict[str, int]:
        return {t.name: i for i, t in enumerate(tensors)} | dict(aliases) | {str(i): i for i in range(len(tensors))}

    sources, targets = names(graph.outputs, signature.outputs), names(graph.inputs, signature.inputs)
    cuts = [(pair[:at], pair[at + 1 :]) for at, letter in enumerate(pair) if letter == ":"]
    found = [(sources[source], targets[to]) for source, to in cuts if source in sources and to in targets]
    if len(found) != 1:
        raise UsageError(f"--feedback {pair!r} must be OUT:IN, each the position or the name of an output and an input")
    source, to = graph.outputs[found[0][0]], graph.inputs[found[0][1]]
    if (source.type, source.count, source.quantization) != (to.type, to.count, to.quantization):
        raise UsageError(f"--feedback {pair!r}: {source.name!r} and {to.name!r} differ in type, size or quantisation")
    return found[0]


def _pins(pools: Sequence[Pool], graph: Graph, outputs: Sequence[Tensor]) -> dict[Tensor, str]:
    tensors = [*graph.inputs, *(tensor for operator in graph.walk() for tensor in operator.outputs)]
    # An edge that was converted has the name of the tensor that it replaces, and that name now means the edge.
    replaced = {in_file(edge) for edge in (*graph.inputs, *graph.outputs) if in_file(edge) is not edge}
    tensors = [tensor for tensor in tensors if tensor not in replaced]
    pins: dict[Tensor, str] = {}
    for pool in pools:
        if pool.kind == "workspace":
            with naming(f"pool {pool.name!r}"):
                named = [find_tensor(name, tensors) for name in pool.tensors]
                for tensor in (*named, *_at(graph.inputs, pool.inputs, "input"), *_at(outputs, pool.outputs, "output")):
                    if pins.setdefault(tensor, pool.name) != pool.name:
                        raise UsageError(f"{tensor.name!r} is already pinned to {pins[tensor]!r}")
    return pins
