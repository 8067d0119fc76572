"""Makes an entry point of each signature, and gives each of its ports the storage that the options ask for.

An option that names a port or a tensor applies to every signature that has it. It is an error only if none has.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from mcuplan.errors import UnsupportedModelError, UsageError, naming
from mcuplan.ir.graph import Graph, Signature, Tensor
from mcuplan.ir.program import EntryPoint, MovingWindow, Port, PortStorage
from mcuplan.memory.problem import Pool
from mcuplan.names import Namespace, identifier
from mcuplan.options import Options
from mcuplan.passes.derived import in_file
from mcuplan.passes.interface import find_tensor, positions_by_name, tensors_called
from mcuplan.planning.conflicts import only_storage

_Feedback = dict[int, int]
"""For each input that is fed back, the output that it receives. Both go by their positions."""


def make_entries(
    graphs: Sequence[Graph],
    signatures: Sequence[Signature],
    windows: Mapping[Tensor, MovingWindow],
    options: Options,
    pools: Sequence[Pool],
) -> tuple[list[EntryPoint], Mapping[Tensor, str]]:
    """The entry points, and the pool of each tensor that is pinned to one. `windows` are by the inputs that hop."""
    # Outputs get tensors of their own, since a graph may list one twice, or list an input or a constant.
    outputs = [[replace(tensor, data=None, variable=False) for tensor in graph.outputs] for graph in graphs]
    inputs = [graph.inputs for graph in graphs]
    pins = _pins(pools, graphs, outputs)
    wishes: dict[PortStorage, Sequence[Tensor]] = {
        "imported": [*_at(inputs, options.import_inputs, "input"), *_at(outputs, options.import_outputs, "output")],
        "stream": _streamed(inputs) if options.stream_input else [],
    }
    words, names = Namespace(), Namespace()

    def ports(
        stem: str, side: str, tensors: Sequence[Tensor], labels: Mapping[str, int], feedback: _Feedback
    ) -> Iterator[Port]:
        aliases = [(names.claim(stem + _alias(side, label, at)), at) for label, at in labels.items()]
        for position, tensor in enumerate(tensors):
            wanted = {storage for storage, chosen in wishes.items() if tensor in chosen}
            if position in feedback or tensor.variable:
                wanted.add("state")
            storage = only_storage(tensor, wanted, pins.get(tensor), is_hopping=tensor in windows)
            is_kept = storage == "imported" or (options.preserve_inputs and storage != "stream")
            yield Port(
                f"{stem}{side}put_{position}",
                replace(tensor, variable=True) if position in feedback else tensor,
                is_output=side == "out",
                storage=storage,
                aliases=[alias for alias, at in aliases if at == position],
                is_preserved=side == "in" and is_kept,
                fed_from=feedback.get(position),
                window=windows.get(tensor),
            )

    def entry(graph: Graph, signature: Signature, results: Sequence[Tensor], feedback: _Feedback) -> EntryPoint:
        word = words.claim(identifier(signature.key, "signature")) if len(graphs) > 1 else ""
        stem = f"{word}_" if word else ""
        own_inputs = list(ports(stem, "in", graph.inputs, signature.inputs, feedback))
        return EntryPoint(signature, word, own_inputs, list(ports(stem, "out", results, signature.outputs, {})))

    return list(map(entry, graphs, signatures, outputs, _feedback(options.feedback, graphs, signatures))), pins


def _alias(side: str, label: str, position: int) -> str:
    """An accessor's other name, such as "in_image". If the label has no ASCII letter or digit, it is like "in_0"."""
    alias = identifier(f"{side}_{label}", side)
    return f"{side}_{position}" if alias == side else alias


def _at(by_signature: Sequence[Sequence[Tensor]], positions: Sequence[int], side: str) -> list[Tensor]:
    most = max(map(len, by_signature))
    for position in positions:
        if not 0 <= position < most:
            raise UsageError(f"there is no {side} {position}: the model has {most}")
    return [tensors[position] for tensors in by_signature for position in positions if position < len(tensors)]


def _streamed(inputs: Sequence[Sequence[Tensor]]) -> list[Tensor]:
    firsts = _at(inputs, [0], "input")
    if with_rows := [tensor for tensor in firsts if tensor.rows > 1 and tensor.count]:
        return with_rows
    raise UnsupportedModelError(f"input {firsts[0].name!r} cannot be streamed: it has no axis longer than 1")


def _feedback(pairs: Sequence[str], graphs: Sequence[Graph], signatures: Sequence[Signature]) -> list[_Feedback]:
    found: list[_Feedback] = [{} for _ in graphs]
    for pair in pairs:
        named = [
            (own, graph, *ends)
            for own, graph, signature in zip(found, graphs, signatures, strict=True)
            if (ends := feedback_ends(pair, graph, signature))
        ]
        if not named:
            raise UsageError(f"--feedback {pair!r} must be OUT:IN, each the position or name of an output and an input")
        fitting = [(own, to, source) for own, g, source, to in named if _are_alike(g.outputs[source], g.inputs[to])]
        if not fitting:
            _, graph, source, to = named[0]
            both = f"{graph.outputs[source].name!r} and {graph.inputs[to].name!r}"
            raise UsageError(f"--feedback {pair!r}: {both} differ in type, size or quantisation")
        for own, to, source in fitting:
            if to in own:
                raise UsageError("--feedback names one input twice")
            own[to] = source
    return found


def feedback_ends(pair: str, graph: Graph, signature: Signature) -> tuple[int, int] | None:
    """The positions that "OUT:IN" names, if it does. Tensor names may hold colons, so every cut is tried."""
    sources = positions_by_name(graph.outputs, signature.outputs)
    targets = positions_by_name(graph.inputs, signature.inputs)
    cuts = [(pair[:at], pair[at + 1 :]) for at, letter in enumerate(pair) if letter == ":"]
    found = [(sources[source], targets[to]) for source, to in cuts if source in sources and to in targets]
    return found[0] if len(found) == 1 else None


def _are_alike(one: Tensor, other: Tensor) -> bool:
    return (one.type, one.count, one.quantization) == (other.type, other.count, other.quantization)


def _pins(pools: Sequence[Pool], graphs: Sequence[Graph], outputs: Sequence[Sequence[Tensor]]) -> dict[Tensor, str]:
    pins: dict[Tensor, str] = {}
    for pool in (pool for pool in pools if pool.kind == "workspace"):
        with naming(f"pool {pool.name!r}"):
            named = [tensor for name in pool.tensors for tensor in _called(name, graphs)]
            inputs = _at([graph.inputs for graph in graphs], pool.inputs, "input")
            for tensor in (*named, *inputs, *_at(outputs, pool.outputs, "output")):
                if pins.setdefault(tensor, pool.name) != pool.name:
                    raise UsageError(f"{tensor.name!r} is already pinned to {pins[tensor]!r}")
    return pins


def _called(name: str, graphs: Sequence[Graph]) -> list[Tensor]:
    """The tensor of this name in each graph that has one."""

    def tensors(graph: Graph) -> list[Tensor]:
        # An edge that was converted has the name of the tensor that it replaces, and that name now means the edge.
        replaced = {in_file(edge) for edge in (*graph.inputs, *graph.outputs) if in_file(edge) is not edge}
        written = (tensor for operator in graph.walk() for tensor in operator.outputs)
        return [tensor for tensor in (*graph.inputs, *written) if tensor not in replaced]

    lists = list(map(tensors, graphs))
    return [find_tensor(name, each) for each in [each for each in lists if tensors_called(name, each)] or lists]
