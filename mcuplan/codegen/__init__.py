"""Renders a plan as C. The templates see small typed descriptions of the plan, never the plan itself."""

import hashlib
import shlex
from collections.abc import Iterator, Sequence

from mcuplan.codegen import tables
from mcuplan.codegen.calls import Resolver
from mcuplan.codegen.custom import describe_custom
from mcuplan.codegen.definitions import Definitions
from mcuplan.codegen.jinja import environment, own_symbols
from mcuplan.codegen.run import Runs
from mcuplan.codegen.text import c_unsigned
from mcuplan.installation import VERSION
from mcuplan.ir.arguments import Code, c_type
from mcuplan.ir.candidate import Context
from mcuplan.ir.graph import NUMERIC_TYPES
from mcuplan.ir.program import Port
from mcuplan.names import Namespace
from mcuplan.plans import Plan


def render(plan: Plan, known_answer: object = None) -> dict[str, str]:
    """The header and the source, by file name. `known_answer` is the data of the self-test, if there is one."""
    ports = [port for entry in plan.entries for port in entry.inputs]
    ports += [port for entry in plan.entries for port in entry.outputs]
    accessors = (name.lower() for port in ports for name in (port.name, *port.aliases))
    symbols = Namespace([*own_symbols(), *accessors, *(constant.name for constant in plan.constants.values())])
    context = Context(plan.options)
    definitions = Definitions(plan.name, symbols, context)
    resolver = Resolver(plan, definitions, symbols)
    runs = Runs(plan, resolver)
    if any(tensor.dtype.kind in "fc" for tensor in plan.schedule.program.parts):
        definitions.headers.add("math.h")  # For INFINITY and NAN among the constants.
    streams = [port for port in ports if port.is_streamed]
    tensors = tables.tensor_table(plan)
    variables = {
        "prefix": plan.name,
        "PREFIX": plan.name.upper(),
        "version": VERSION,
        "model_file": plan.model.path.name,
        "sha256": plan.model.sha256,
        "front_end": plan.front_end,
        "rate": plan.rate if plan.front_end else None,
        "options": plan.options,
        "flags": [shlex.quote(flag) for flag in plan.options.flags()],
        "target": context.target,
        "manager": plan.options.memory_manager,
        "types": NUMERIC_TYPES,
        "regions": plan.regions,
        "inputs": plan.inputs,
        "outputs": plan.outputs,
        "entries": plan.entries,
        "streams": streams,
        "copy_pushed_row": definitions.define(Code("transfer.copy_bytes"), layer=0).name if streams else None,
        "row_of": {port: row for row, port in enumerate(ports)},
        "signature_of": {port.name: n for n, entry in enumerate(plan.entries) for port in entry.ports},
        "address": plan.address,
        "has_state": plan.state_bytes > 0,
        "stamped": list(_stamped_functions(plan.name, ports)),
        "tenancy": tables.tenancy(plan),
        "runs": runs,
        "row_type": c_unsigned(max(map(max, runs.chained_rows), default=0)),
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
    header, source = (environment().get_template(f"model.{kind}.j2") for kind in "hc")
    # The header names the model's hash and the options, so its text tells apart any two pairs that must not be mixed.
    stamp = hashlib.sha256(header.render(variables, stamp="").encode()).hexdigest()[:8]
    return {
        f"{plan.name}.h": header.render(variables, stamp=stamp),
        f"{plan.name}.c": source.render(variables, stamp=stamp),
    }


def _stamped_functions(prefix: str, ports: Sequence[Port]) -> Iterator[tuple[str, str, str]]:
    """The name, the result and the parameter of each function that goes with the header's sizes and scales."""
    yield f"{prefix}_init", f"{prefix}_status ", f"{prefix}_memory *"
    for port in ports:
        if not port.is_streamed:
            result = f"{'const ' * port.is_output}{c_type(port.tensor.type)} *"
            yield f"{prefix}_{port.name}", result, f"const {prefix}_memory *"
