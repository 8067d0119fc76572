"""From a model and options to a checked Plan."""

from collections.abc import Sequence
from dataclasses import replace

from mcuplan import limits
from mcuplan.errors import UsageError, naming
from mcuplan.ir.graph import Graph, Model, Signature
from mcuplan.memory.pools import read_pools
from mcuplan.memory.problem import Place, Pool
from mcuplan.names import model_name
from mcuplan.options import Options
from mcuplan.passes import simplify
from mcuplan.passes.checked import checked_graphs
from mcuplan.passes.interface import signature_of
from mcuplan.planning.constants import store_constants
from mcuplan.planning.flash import layout_within_flash
from mcuplan.planning.signatures import end_to_end, joined_graph, pools_for, refuse_options_for_one_signature
from mcuplan.planning.slices import warn_of_long_calls
from mcuplan.plans import Layout, Plan
from mcuplan.schedule.audit import audit
from mcuplan.schedule.boundary import Lowering, lower_arrangements


def make_plan(model: Model, options: Options) -> Plan:
    pools = usable_pools(options)
    name = model_name(options.name, model.path.stem)
    refuse_options_for_one_signature(options)
    with naming(model.path):
        graphs = [simplify(graph, options) for graph in checked_graphs(model, options)]
        signatures = [signature_of(model, key) for key in options.signature_keys]
        if options.outputs:
            signatures = [replace(signature, outputs={}) for signature in signatures]
        layout = layout_within_flash(lambda chosen: _lowerings(graphs, signatures, chosen, pools), pools, options)
        limits.require("the RAM that it needs", layout.ram_bytes, limits.ARENA_BYTES)
        check_layout(layout)
        constants, flash, packing = store_constants(layout.schedule.program.layers, pools, options)
    plan = Plan(
        **vars(replace(layout, regions=[*layout.regions, *flash])),
        model=model,
        options=options,
        name=name,
        signatures=signatures,
        graph=joined_graph(graphs),
        constants=constants,
        constant_pools=packing,
    )
    if options.max_slice:
        warn_of_long_calls(plan)
    return plan


def _lowerings(
    graphs: Sequence[Graph], signatures: Sequence[Signature], options: Options, pools: Sequence[Pool]
) -> list[Lowering]:
    """The forms among which the search chooses. The n-th has every signature in its n-th arrangement, or its last."""
    choices = [
        lower_arrangements(graph, signature, options, pools_for(graph, graphs, pools))
        for graph, signature in zip(graphs, signatures, strict=True)
    ]
    return [end_to_end([own[min(n, len(own) - 1)] for own in choices]) for n in range(max(map(len, choices)))]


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
    if options.memory_manager in ("simple", "buddy") and any(pool.kind == "workspace" for pool in pools):
        raise UsageError(f"the {options.memory_manager} memory manager has one heap, so it takes no workspace pools")
    return pools
