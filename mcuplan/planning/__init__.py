"""From a model and options to a checked Plan."""

import functools
from collections.abc import Mapping, Sequence
from dataclasses import replace

from mcuplan import limits
from mcuplan.chips.chip import Chip
from mcuplan.errors import UsageError, naming
from mcuplan.ir.candidate import Context
from mcuplan.ir.graph import Graph, Model, Signature, Tensor
from mcuplan.ir.program import MovingWindow
from mcuplan.memory.pools import read_pools
from mcuplan.memory.problem import Place, Pool
from mcuplan.names import model_name
from mcuplan.options import Options
from mcuplan.passes import simplify
from mcuplan.passes.checked import checked_graphs, sized
from mcuplan.passes.interface import declared_graphs, signature_of, warn_of_other_signatures
from mcuplan.planning.ceilings import within_memories
from mcuplan.planning.conflicts import refuse_conflicts
from mcuplan.planning.constants import store_constants
from mcuplan.planning.fitting import layout_within_limits
from mcuplan.planning.front_end import layout_behind, read_front_end, with_time_first
from mcuplan.planning.hops import layout_for_hops
from mcuplan.planning.ports import make_entries
from mcuplan.plans import Layout, Plan
from mcuplan.schedule.audit import audit
from mcuplan.schedule.boundary import Lowering, lower_entry


def make_plan(model: Model, options: Options, pools: Sequence[Pool] | None = None) -> Plan:
    """`pools` take the place of those in the options' file, as when a group has used up some of their room."""
    model = sized(model, options)
    pools = usable_pools(options) if pools is None else pools
    refuse_conflicts(options, pools)
    name = model_name(options.name, model.path.stem)
    if not options.signature:
        warn_of_other_signatures(model)
    front = read_front_end(options) if options.front_end else None
    with naming(model.path):
        checked = checked_graphs(model, options)
        graphs = [simplify(with_time_first(each, front, options) if front else each, options) for each in checked]
        lay_out = functools.partial(_lay_out, _signatures(model, options), pools)
        if front:
            layout = layout_behind(front, graphs, options, lay_out)
        elif options.hop:
            layout = layout_for_hops(graphs, options.hop, options, lay_out)
        else:
            layout = lay_out(graphs, {}, options)
        limits.require("the RAM that it needs", layout.ram_bytes, limits.ARENA_BYTES)
        check_layout(layout)
        constants, flash, packing = store_constants(layout.schedule.program.layers, pools, options)
    return Plan(
        **vars(replace(layout, regions=[*layout.regions, *flash])),
        model=model,
        options=options,
        name=name,
        graph=_joined(graphs),
        constants=constants,
        constant_pools=packing,
        front_end=front,
    )


def _lay_out(
    signatures: Sequence[Signature],
    pools: Sequence[Pool],
    graphs: Sequence[Graph],
    windows: Mapping[Tensor, MovingWindow],
    options: Options,
) -> Layout:
    entries, pins = make_entries(graphs, signatures, windows, options, pools)

    def lowerings(chosen: Options, chip: Chip) -> list[Lowering]:
        context = Context(chosen, chip)
        return [
            form
            for graph, entry in zip(graphs, entries, strict=True)
            for form in lower_entry(graph, entry, pins, context, shares_state=_shares_state(graph, graphs))
        ]

    return layout_within_limits(lowerings, pools, options)


def _signatures(model: Model, options: Options) -> list[Signature]:
    """A signature that `--outputs` cuts loses the names of its outputs, since their positions no longer hold."""
    signatures = [signature_of(model, key) for key in options.signature_keys]
    return [
        signature if graph is model.graphs[signature.subgraph] else replace(signature, outputs={})
        for signature, graph in zip(signatures, declared_graphs(model, signatures, options.outputs), strict=True)
    ]


def _shares_state(graph: Graph, graphs: Sequence[Graph]) -> bool:
    def variables(graph: Graph) -> set[Tensor]:
        return {tensor for operator in graph.walk() for tensor in operator.inputs if tensor.variable}

    return any(variables(graph) & variables(other) for other in graphs if other is not graph)


def _joined(graphs: Sequence[Graph]) -> Graph:
    return Graph(
        tuple(tensor for graph in graphs for tensor in graph.inputs),
        tuple(tensor for graph in graphs for tensor in graph.outputs),
        tuple(operator for graph in graphs for operator in graph.operators),
    )


def check_layout(layout: Layout) -> None:
    """Raise InvalidPlanError unless every call finds its operands intact."""
    places = {
        buffer: Place(f"{region.kind} {region.name}", offset)
        for buffer, (region, offset) in layout.addresses.items()
        if region.kind in ("workspace", "heap")
    }
    audit(layout.schedule, places)


def usable_pools(options: Options) -> Sequence[Pool]:
    listed = read_pools(options.pools) if options.pools else ()
    pools = [pool for pool in listed if pool.targets is None or options.target in pool.targets]
    for kind in {pool.kind for pool in listed} - {pool.kind for pool in pools}:
        raise UsageError(f"{options.pools}: no {kind} pool lists the target {options.target}")
    return within_memories(pools, options)
