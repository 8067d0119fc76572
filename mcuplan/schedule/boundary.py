"""Lowers an entry point, with the layers at its edge, and lays several entry points end to end."""

import functools
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from mcuplan.chips.chip import Chip
from mcuplan.ir.arguments import CallerMemory, Code, FirstRow, Read, RowCount, Write
from mcuplan.ir.candidate import Candidate, Context, Copy
from mcuplan.ir.cost import Cost
from mcuplan.ir.graph import Graph, Operator, Tensor
from mcuplan.ir.program import Choice, Delimiter, EntryPoint, Layer, Offer, Port
from mcuplan.kernels.cutting import with_candidates
from mcuplan.ops.lowering import lower_graph
from mcuplan.ops.movement import calling_work
from mcuplan.options import Options
from mcuplan.schedule.arrangements import arrangements, arrangements_for_chains


@dataclass(frozen=True, eq=False)
class Lowering:
    """One or more entry points as one list of layers and copies."""

    items: Sequence[Offer | Copy]
    entries: Sequence[EntryPoint]
    pins: Mapping[Tensor, str]
    """The pool that the user chose for a tensor."""
    chip: Chip
    kept_copies: frozenset[Copy] = frozenset()
    """The copies that must not become views."""
    is_for_chains: bool = False
    """Whether its order of operators is only worth trying where layers may form chains."""

    @functools.cached_property
    def ports(self) -> Mapping[Tensor, Port]:
        return {port.tensor: port for entry in self.entries for port in entry.ports}

    @functools.cached_property
    def streamed(self) -> frozenset[Tensor]:
        return frozenset(tensor for tensor, port in self.ports.items() if port.is_streamed)

    @property
    def before_run(self) -> Sequence[Tensor]:
        """What holds a value before the first layer. Several entry points leave that to their delimiters."""
        return self.entries[0].before_run if len(self.entries) == 1 else ()

    @property
    def after_run(self) -> Sequence[Tensor]:
        """What must hold a value after the last layer, likewise."""
        return self.entries[0].after_run if len(self.entries) == 1 else ()

    def streamed_by(self, layer: Layer) -> Tensor | None:
        """The streamed input whose rows this layer takes from the caller, if it is such a layer."""
        return next((write.tensor for write in layer.writes if write.tensor in self.streamed), None)


def lower_entry(
    graph: Graph, entry: EntryPoint, pins: Mapping[Tensor, str], context: Context, *, shares_state: bool
) -> list[Lowering]:
    """The entry point in each form among which the search chooses. An operator that several have is lowered once."""
    inputs = {tensor: port.tensor for tensor, port in zip(graph.inputs, entry.inputs, strict=True)}
    options = context.options

    @functools.cache
    def lowered(operator: Operator) -> list[Offer | Copy]:
        alone = Graph((), (), (operator.substituted(inputs),))
        return list(with_candidates(lower_graph(alone, context), context.chip))

    reading = [Choice([_reading(entry.stream.tensor, context.chip)])] if entry.stream else []
    # Most of these copies become views.
    outputs = [port.tensor for port in entry.outputs]
    ending = list(map(Copy, graph.substituted(inputs).outputs, outputs))
    ending += [Copy(outputs[port.fed_from], port.tensor) for port in entry.inputs if port.fed_from is not None]
    forms = arrangements(graph, options, shares_state=shares_state)
    return [
        Lowering(
            [*reading, *(item for operator in form.operators for item in lowered(operator)), *ending],
            [entry],
            pins,
            context.chip,
            is_for_chains=form not in forms,
        )
        for form in (*forms, *arrangements_for_chains(forms, options))
    ]


def _reading(input: Tensor, chip: Chip) -> Candidate:
    """The layer that asks the caller for the rows of a streamed input."""
    to, row_bytes = Write(input, "rows"), input.bytes // input.rows
    # A pushed row is copied from the FIFO. The caller's own function is unknown, but it too must fill the row.
    work = calling_work("memcpy", input.bytes, row_bytes) + Counter(instruction=45 * input.rows)
    if chip.longest_call is not None and chip.target.backend.block_copy:
        # The prices are those of the back end's own copy. The caller has only the C library's, which may go by bytes.
        work.update(dict.fromkeys(("load", "store", "loop"), input.bytes))
    return Candidate(
        Code("transfer.read_rows"),
        {
            "memory": CallerMemory(),
            "to": to,
            "first": FirstRow(),
            "rows": RowCount(),
            "row_bytes": row_bytes,
        },
        rows=input.rows,
        ordered=True,
        fallible=True,
        cost=Cost(per_call=10, work=work, code_bytes=60).on(chip, input.rows),
    )


def without_stream(lowering: Lowering, options: Options) -> Lowering:
    """The same entry point, with its streamed input written whole before the run like any other."""
    (entry,), (_, *items) = lowering.entries, lowering.items
    port, *others = entry.inputs
    port = replace(
        port, storage="pool" if port.tensor in lowering.pins else "arena", is_preserved=options.preserve_inputs
    )
    return replace(lowering, items=items, entries=[replace(entry, inputs=[port, *others])])


def end_to_end(lowerings: Sequence[Lowering]) -> Lowering:
    """Joins entry points, so that they are planned like one model on one arena and one state.

    Nothing in the arena is alive from one to the next, so the arena is as large as the largest of them needs.
    """
    items: list[Offer | Copy] = []
    for each in lowerings:
        start = Delimiter(True, {str(i): Write(tensor) for i, tensor in enumerate(each.before_run)})
        end = Delimiter(False, {str(i): Read(tensor) for i, tensor in enumerate(each.after_run)})
        items += [start, *each.items, end]
    kept_copies = frozenset(copy for each in lowerings for copy in each.kept_copies)
    entries = [entry for each in lowerings for entry in each.entries]
    return replace(lowerings[0], items=items, entries=entries, kept_copies=kept_copies)
