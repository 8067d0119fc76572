"""Puts a front end before a model: its rows are converted, collected into a hop, and handed to input 0."""

import math
from collections.abc import Iterator
from dataclasses import replace

from mcuplan.errors import UnsupportedModelError
from mcuplan.integers import ceil_div
from mcuplan.ir.graph import Graph, Operator, Tensor
from mcuplan.ir.program import Cadence
from mcuplan.ops.conversion import Cast, Dequantize, Quantize
from mcuplan.ops.scalings import QUANTIZED, has_one_scale
from mcuplan.ops.streams import Framer, Stacker
from mcuplan.passes.hopping.keeping import AwaitWindow, KeepRows, counter, kept_rows
from mcuplan.passes.rewriting import reshape
from mcuplan.passes.strides import HeldOutput


def cadence_of(front: Graph, incomplete_runs: int) -> Cadence:
    """The runs in which the front end's output is whole and new. TFLM's operators show that by their options."""
    parts = [Cadence(incomplete_runs)]
    for operator in front.walk():
        match operator:
            case Framer():
                parts.append(Cadence(ceil_div(operator.incomplete_frames * operator.frame_step, operator.length)))
            case Stacker():
                parts.append(Cadence(operator.stacker_right_context, operator.stacker_step))
            case HeldOutput() if operator.output is front.outputs[0]:
                parts.append(Cadence(operator.period - 1, operator.period))
    start, period = max(part.first for part in parts), math.lcm(*(part.period for part in parts))
    for run in range(start, start + period):
        if all((run - part.first) % part.period == 0 for part in parts):
            return Cadence(run, period)
    raise UnsupportedModelError("its operators never have a new result in the same run")


def joined(front: Graph, cadence: Cadence, main: Graph, window: Tensor) -> Graph:
    """`main` takes the newest rows of the `window`, or all of them. A run ends early until it has those."""
    source, newest = front.outputs[0], main.inputs[0]
    operators = [_of_front_end(each) for each in replace(front, outputs=(source,)).without_dead_code().operators]
    if cadence != Cadence():
        operators.append(AwaitWindow(kind="AWAIT_FRAME", inputs=(counter("frames"),), outputs=(), cadence=cadence))
    rows = Tensor(f"{source.name} converted", newest.type, source.shape, newest.quantization)
    operators += map(_of_front_end, _conversion(source, rows))
    if (per_hop := newest.count // rows.count) == 1:
        operators.append(reshape(rows, newest))
    else:
        # The first hop is cut short, so that a hop ends just as the window becomes full.
        hops = Cadence((window.count // rows.count - 1) % per_hop, per_hop)
        kept = kept_rows(rows, newest.count)
        operators += [
            KeepRows(kind="KEEP_ROWS", inputs=(kept, rows), outputs=(newest,), shift_bytes=rows.bytes),
            AwaitWindow(kind="AWAIT_HOP", inputs=(counter("rows"),), outputs=(), cadence=hops),
        ]
    return Graph((*front.inputs, *main.inputs[1:]), main.outputs, (*operators, *main.operators))


def holds_stored_values(source: Tensor, target: Tensor) -> bool:
    """Whether no conversion is needed. Integers without a scale, as TFLM's front ends give, are on the model's grid."""
    return source.type == target.type and (not source.scale or source.quantization == target.quantization)


def _conversion(source: Tensor, target: Tensor) -> Iterator[Operator]:
    """It keeps the real values."""
    if holds_stored_values(source, target):
        yield reshape(source, target)
        return
    is_known = source.type == "float32" or (source.type in QUANTIZED if source.scale else source.type != "uint64")
    is_affine = target.type in QUANTIZED and target.scale > 0 and has_one_scale(target)
    if not (is_known and source.dtype.kind != "c" and (is_affine or target.type == "float32")):
        raise UnsupportedModelError(f"the front end's {source.type} cannot become the {target.type} of input 0")
    real = Tensor(f"{source.name} as floats", "float32", source.shape) if is_affine else target
    if source.type == "float32":
        real = source
    elif source.scale:
        yield Dequantize(kind="DEQUANTIZE", inputs=(source,), outputs=(real,))
    else:
        yield Cast(kind="CAST", inputs=(source,), outputs=(real,))
    if is_affine:
        yield Quantize(kind="QUANTIZE", inputs=(real,), outputs=(target,))


def _of_front_end(operator: Operator) -> Operator:
    """Renames it, since its index would be taken for that of an operator of the model."""
    nested = operator.with_subgraphs(lambda graph: replace(graph, operators=tuple(map(_of_front_end, graph.operators))))
    return replace(nested, origin=None, node=f"{operator} of the front end")
