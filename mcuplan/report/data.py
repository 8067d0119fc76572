"""The JSON report. The text, SVG and HTML reports are all drawn from it."""

import warnings
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict

from mcuplan.chips.chip import Chip
from mcuplan.errors import ModelWarning
from mcuplan.estimates import estimate_cycles, has_timing_model
from mcuplan.estimates.cycles import longest_run
from mcuplan.estimates.loops import rounds_of
from mcuplan.installation import VERSION
from mcuplan.ir.candidate import PLAIN_C, Flow, Marker
from mcuplan.ir.graph import NUMERIC_TYPES, Graph, Tensor
from mcuplan.ir.program import Delimiter, EntryPoint, KernelCall, Layer
from mcuplan.memory.bounds import live_bytes
from mcuplan.memory.problem import Buffer, Overlap, Problem, Solution
from mcuplan.memory.traffic import Estimate, estimate
from mcuplan.ops.custom import Custom
from mcuplan.options import Options
from mcuplan.passes.checked import checked_graphs
from mcuplan.passes.interface import declared_graphs, signature_of
from mcuplan.planning.constants import data_of
from mcuplan.planning.slices import work_around_rows
from mcuplan.plans import Plan, Region
from mcuplan.report.fit import Report, flash_of, limits_of, standing
from mcuplan.report.load import signal_load
from mcuplan.schedule.storage import Storage

SCHEMA_VERSION = 1


def describe(plan: Plan, asked: Options | None = None) -> Report:
    """`asked` has the limits to hold the plan against, if those are not its own."""
    chip = limits_of(plan, asked or plan.options)
    index = {buffer: i for i, buffer in enumerate(plan.addresses)}
    storages = {buffer: storage for storage, buffer in plan.schedule.buffers.items()}
    transient = [*plan.problem.buffers, *plan.borrowed]
    live = live_bytes(Problem(transient, plan.problem.overlaps))
    peak = live.index(max(live)) if live else 0
    estimates = estimate(plan.problem, plan.solution) if plan.options.pools else {}
    if plan.constant_pools:
        estimates |= estimate(*plan.constant_pools)
    flash = flash_of(plan)
    cycles = estimate_cycles(plan, plan.options) if has_timing_model(plan.options) else None
    row_work = work_around_rows(plan) if cycles else None
    return {
        "schema_version": SCHEMA_VERSION,
        "mcuplan_version": VERSION,
        "name": plan.name,
        "model": plan.model.path.name,
        "sha256": plan.model.sha256,
        "target": plan.options.target,
        "chip": _chip(plan.options.processor),
        "options": plan.options.flags(),
        **chip,
        **standing(plan, cycles, chip),
        "estimated_stack_bytes": flash.stack,
        "estimated_ram_wait_cycles": cycles.waiting_for_ram if cycles else None,
        "arena_bytes": plan.arena_bytes,
        "state_bytes": plan.state_bytes,
        "constant_bytes": plan.constant_bytes,
        "flash": {part: getattr(flash, part) for part in ("constants", "kernels", "run", "libraries")},
        "not_in_estimates": list(dict.fromkeys(_not_in_estimates(plan))),
        "whole_tensor_bound": _whole_tensor_bound(plan),
        **_quality(plan.solution),
        "peak": {
            "step": peak,
            "live_bytes": max(live, default=0),
            "buffers": [index[buffer] for buffer in transient if buffer.lower <= peak < buffer.upper],
        },
        "pools": [_pool(region, estimates.get(region.name)) for region in plan.regions],
        "inputs": [_tensor(tensor) for tensor in plan.inputs],
        "outputs": [_tensor(tensor) for tensor in plan.outputs],
        "signatures": [_signature(plan, point, cycles.by_layer if cycles else None) for point in plan.entries],
        "row_work": row_work._asdict() if row_work else None,
        "signal": signal_load(plan, cycles.by_layer if cycles else None),
        "buffers": [_buffer(plan, buffer, storages.get(buffer)) for buffer in plan.addresses],
        "steps": [
            {
                "layers": list(step.layers),
                "calls": len(step.calls),
                "live_bytes": live[i] if i < len(live) else 0,
                "overlap": _overlap(step.overlap, index),
            }
            for i, step in enumerate(plan.steps)
        ],
        "layers": [
            {
                **_layer(plan, plan.layers[layer], i),
                "estimated_cycles": cycles.by_layer[layer] if cycles else None,
                "estimated_flash_bytes": flash.by_layer[layer],
            }
            for i, step in enumerate(plan.steps)
            for layer in step.layers
        ],
    }


def describe_packing(problem: Problem, solution: Solution) -> Report:
    """The report on bare buffers."""
    total = sum(solution.sizes.values())
    return {
        "schema_version": SCHEMA_VERSION,
        "mcuplan_version": VERSION,
        "ram_bytes": total,
        "arena_bytes": total,
        **_quality(solution),
        "buffers": [{"name": b.name, "bytes": b.size, **asdict(solution.places[b])} for b in problem.buffers],
    }


def _chip(chip: Chip) -> Report | None:
    if not (sheet := chip.datasheet):
        return None
    sizes = {"ram_bytes": int(sheet.ram.size), "flash_bytes": int(sheet.flash.size)}
    return {"name": sheet.name, "core": chip.core, **sizes, "assumed": list(sheet.assumed)}


def _quality(solution: Solution) -> Report:
    return {
        "lower_bound": solution.lower_bound,
        "gap_bytes": sum(solution.sizes.values()) - solution.lower_bound,
        "planner": solution.planner,
        "planner_note": solution.note,
    }


def _pool(region: Region, cost: Estimate | None) -> Report:
    return {
        "name": region.name,
        "member": region.member,
        "kind": region.kind,
        "bytes": region.size,
        "limit_bytes": region.pool.size_hint_bytes if region.pool else None,
        "alignment": region.alignment,
        "is_internal": region.is_internal,
        "estimate": asdict(cost) if cost and region.pool else None,
    }


def _tensor(tensor: Tensor) -> Report:
    quantization = {"scale": tensor.scale, "zero_point": tensor.zero_point} if tensor.quantization else {}
    return {"name": tensor.name, "type": tensor.type, "shape": list(tensor.shape), "bytes": tensor.bytes} | quantization


def _buffer(plan: Plan, buffer: Buffer, storage: Storage | None) -> Report:
    region, offset = plan.addresses[buffer]
    tensors = {tensor.origin or tensor: tensor for tensor in storage.tensors} if storage else {}
    return {
        "name": buffer.name,
        "kind": "scratch" if storage is None else "ring" if buffer.size < storage.size else "tensor",
        "pool": region.member,
        "offset": offset,
        "bytes": buffer.size,
        "first_step": buffer.lower,
        "last_step": buffer.upper - 1,
        "tensors": [_tensor(tensor) | {"offset": plan.location(tensor).offset} for tensor in tensors.values()],
    }


def _overlap(overlap: Overlap | None, index: Mapping[Buffer, int]) -> Report | None:
    return {"drained": index[overlap.drained], "filled": index[overlap.filled]} if overlap else None


def _not_in_estimates(plan: Plan) -> Iterator[str]:
    for layer in plan.layers:
        is_loop = isinstance(layer, Marker) and layer.flow is Flow.LOOP
        if is_loop and layer.operator and rounds_of(layer.operator) is None:
            yield f"more than one round of {layer.operator}"
        elif isinstance(layer.operator, Custom):
            yield f"your function for {layer.operator.name}"


def _signature(plan: Plan, point: EntryPoint, cycles: Sequence[int] | None) -> Report:
    own = slice(point.layers.start, point.layers.stop)
    return {
        "key": point.signature.key,
        "inputs": [_tensor(port.tensor) for port in point.inputs],
        "outputs": [_tensor(port.tensor) for port in point.outputs],
        "layers": list(point.layers),
        "estimated_cycles": None if cycles is None else longest_run(plan.layers[own], cycles[own]),
    }


def _layer(plan: Plan, layer: Layer, step: int) -> Report:
    call = layer if isinstance(layer, KernelCall) else None
    return {
        "kind": _kind(plan, layer),
        "operator": layer.operator and layer.operator.origin,
        "step": step,
        "output": _tensor(layer.writes[-1].tensor) if layer.writes else None,
        "constant_bytes": sum(data.nbytes for _, data in data_of(layer)),
        "multiplies": layer.multiplies,
        "kernel": call and (call.kernel_name or PLAIN_C),
        "refusals": [refusal._asdict() for refusal in call.refusals] if call else [],
    }


def _kind(plan: Plan, layer: Layer) -> str:
    if isinstance(layer, Delimiter):
        return "ENTER" if layer.is_start else "LEAVE"
    if not layer.operator:
        return "READ_INPUT" if plan.schedule.program.lowering.streamed_by(layer) else "COPY"
    return f"{layer.operator.kind} ({layer.flow.value})" if isinstance(layer, Marker) else layer.operator.kind


def _whole_tensor_bound(plan: Plan) -> int:
    """The peak of the file's own tensors in the file's own order, which an interpreter cannot go below."""
    if plan.options.input_shape:
        # The file's shapes are then only placeholders. Planning has already given these warnings.
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", ModelWarning)
            return max(map(_peak_in_order, checked_graphs(plan.model, plan.options)))
    signatures = [signature_of(plan.model, key) for key in plan.options.signature_keys]
    graphs = declared_graphs(plan.model, signatures, plan.options.outputs)
    return max(_peak_in_order(graph.without_dead_code()) for graph in graphs)


def _peak_in_order(graph: Graph) -> int:
    born = dict.fromkeys(graph.inputs, 0) | {t: i for i, op in enumerate(graph.operators) for t in op.outputs}
    last = born | {t: i for i, op in enumerate(graph.operators) for t in op.inputs}
    last |= dict.fromkeys(graph.outputs, len(graph.operators))
    buffers = [Buffer(t.name, t.bytes, born[t], last[t] + 1) for t in born if t.type in NUMERIC_TYPES]
    return max(live_bytes(Problem(buffers)), default=0)
