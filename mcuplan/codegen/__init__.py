"""Renders a plan as C. The templates see small typed descriptions of the plan, never the plan itself."""

import shlex

from mcuplan.codegen import tables
from mcuplan.codegen.calls import Resolver
from mcuplan.codegen.custom import describe_custom
from mcuplan.codegen.definitions import Definitions
from mcuplan.codegen.interface import describe_entries
from mcuplan.codegen.jinja import environment, own_symbols
from mcuplan.codegen.run import describe_run
from mcuplan.codegen.sliced_run import describe_sliced_run
from mcuplan.installation import VERSION
from mcuplan.ir.candidate import Context
from mcuplan.ir.graph import NUMERIC_TYPES
from mcuplan.names import Namespace
from mcuplan.plans import Plan


def render(plan: Plan, known_answer: object = None) -> dict[str, str]:
    """The header and the source, by file name. `known_answer` is the data of the self-test, if there is one."""
    symbols = Namespace([*own_symbols(), *(constant.name for constant in plan.constants.values())])
    entries = describe_entries(plan, symbols)
    context = Context(plan.options)
    definitions = Definitions(plan.name, symbols, context)
    resolver = Resolver(plan, definitions, symbols)
    sliced = describe_sliced_run(plan, resolver) if plan.options.is_sliced else None
    runs = [] if sliced else [describe_run(plan, entry.layers, resolver) for entry in entries]
    if any(tensor.dtype.kind in "fc" for tensor in plan.schedule.program.parts):
        definitions.headers.add("math.h")  # For INFINITY and NAN among the constants.
    tensors = tables.tensor_table(plan)
    variables = {
        "prefix": plan.name,
        "PREFIX": plan.name.upper(),
        "version": VERSION,
        "model_file": plan.model.path.name,
        "sha256": plan.model.sha256,
        "options": plan.options,
        "flags": [shlex.quote(flag) for flag in plan.options.flags()],
        "target": context.target,
        "manager": plan.options.memory_manager,
        "types": NUMERIC_TYPES,
        "regions": plan.regions,
        "inputs": plan.inputs,
        "outputs": plan.outputs,
        "streamed": plan.streamed,
        "entries": entries,
        "runs": runs,
        "sliced": sliced,
        "step_count": len(plan.steps),
        "layer_count": len(plan.layers),
        "definitions": definitions,
        "structs": list(resolver.structs.values()),
        "custom": describe_custom(plan, definitions),
        "constants": [constant for constant in plan.constants.values() if not constant.address],
        "images": {region: tables.pool_image(plan, region) for region in plan.regions if region.kind == "constant"},
        "tensors": tensors,
        "highest_rank": max(1, *(len(row.tensor.shape) for row in tensors)),
        "buffers": plan.addresses,
        "events": tables.events(plan),
        "overlaps": tables.overlaps(plan),
        "heap": tables.heap(plan),
        "first_values": list(tables.first_values(plan)),
        "known_answer": known_answer,
    }
    return {f"{plan.name}.{kind}": environment().get_template(f"model.{kind}.j2").render(variables) for kind in "hc"}
