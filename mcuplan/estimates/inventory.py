"""Lists the code that a layout compiles to, as counts of operations: its kernels, and the run that calls them."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from mcuplan.estimates.kernels import count_kernels
from mcuplan.estimates.operations import Operations
from mcuplan.integers import round_up
from mcuplan.ir.arguments import Argument, Code, Constant, Field, Read, Scratch, Struct, Write
from mcuplan.ir.candidate import Context
from mcuplan.ir.program import Layer
from mcuplan.options import Options
from mcuplan.plans import Layout
from mcuplan.schedule.slices import pieces_of
from mcuplan.schedule.steps import Schedule, Step
from mcuplan.targets import TARGETS, InstructionSet


class Inventory(NamedTuple):
    kernels: Sequence[Operations]
    """By layer, the functions and structs that it is the first to need."""
    calls: Sequence[Operations]
    """By layer, its share of the run function."""
    interface: Operations


def take_inventory(layout: Layout, options: Options) -> Inventory:
    layers = layout.schedule.program.layers
    in_registers = 8 if TARGETS[options.target].instruction_set is InstructionSet.RISCV else 4
    folded = _folded_arguments(layers)
    calls = [
        _call(layers[index], folded, in_registers) + _repetition(step, index, options.is_sliced)
        for step in layout.schedule.steps
        for index in step.layers
    ]
    return Inventory(list(_kernels(layout.schedule, options)), calls, _interface(layout, options))


def _kernels(schedule: Schedule, options: Options) -> Iterator[Operations]:
    stored: set[tuple[object, ...]] = set()
    for layer, definitions in zip(schedule.program.layers, count_kernels(schedule, Context(options)), strict=True):
        structs = {(each.type, *_numbers(each)) for each in layer.values if isinstance(each, Struct)} - stored
        stored |= structs
        yield sum(definitions.values(), Operations(bytes=sum(4 * len(numbers) for _, *numbers in structs)))


def _numbers(field: Field) -> Iterator[object]:
    if isinstance(field, Struct | Sequence):
        for each in field.fields.values() if isinstance(field, Struct) else field:
            yield from _numbers(each)
    else:
        yield field


def _folded_arguments(layers: Sequence[Layer]) -> Mapping[object, set[int]]:
    """gcc builds into a C kernel the constant arguments that all its callers agree on. These are their positions."""
    callers = defaultdict(list)
    for layer in layers:
        if isinstance(layer.kernel, Code) and layer.kernel.macro != "assembly.function":
            callers[layer.kernel].append(layer.values)
    return {
        kernel: {
            position
            for position, (first, *others) in enumerate(zip(*lists, strict=False))
            if not _is_in_ram(first) and all(other == first for other in others)
        }
        for kernel, lists in callers.items()
    }


def _is_in_ram(argument: Argument) -> bool:
    return isinstance(argument, Write | Scratch) or (isinstance(argument, Read) and not argument.tensor.is_constant)


def _call(layer: Layer, folded: Mapping[object, set[int]], in_registers: int) -> Operations:
    passed = [each for position, each in enumerate(layer.values) if position not in folded.get(layer.kernel, ())]
    in_ram = sum(map(_is_in_ram, passed))
    in_flash = sum(isinstance(each, Constant | Struct | Read | Write | Scratch) for each in passed) - in_ram
    return Operations(
        {
            "layer": 1,
            "pointer to RAM": in_ram,
            "pointer to flash": in_flash,
            "number": len(passed) - in_ram - in_flash,
            "argument on the stack": max(0, len(passed) - in_registers),
            "loop over images": int(layer.batch > 1),
        }
    )


def _repetition(step: Step, index: int, is_sliced: bool) -> Operations:
    """What it takes to call a layer more than once."""
    calls = sum(call.layer == index for call in step.calls)
    if is_sliced:
        return Operations({"layer in a table": 1, "banded layer in a table": int(calls > 1)})
    if len(step.layers) > 1:
        is_wide = max(call.rows for call in step.calls) > 255
        return Operations(
            {"layer in a chain": 1, "chain": int(index == step.layers.start), "bytes": calls * (2 << is_wide)}
        )
    return Operations({"loop over bands": int(calls > 1)})


def _interface(layout: Layout, options: Options) -> Operations:
    operations = Operations(interface=1)
    if options.is_sliced:
        operations["sliced interface"] = 1
        operations["streamed interface"] = int(options.stream_input)
        operations["bytes"] += _table_bytes(layout, options)
    for tensor in layout.schedule.program.parts:
        if tensor.variable:
            operations["variable"] += 1
            is_uniform = tensor.data is None or len(set(tensor.data.tobytes())) == 1
            operations.update({"memset": 1} if is_uniform else {"memcpy": 1, "bytes": tensor.bytes})
    if options.memory_manager != "static":
        operations[f"{options.memory_manager} manager"] = 1
        operations["managed step"] = len(layout.schedule.steps)
        operations["managed buffer"] = len(layout.addresses)
    return operations


def _table_bytes(layout: Layout, options: Options) -> int:
    """The table of calls of a run that can stop. Each column is as wide as its largest number needs."""
    pieces = [piece for step in pieces_of(layout.schedule, options) for piece in step]
    columns = [[piece.layer for piece in pieces], *([[0]] if options.max_slice else [])]
    for spans in [piece.rows for piece in pieces], [piece.images for piece in pieces]:
        if any(span.start for span in spans):
            columns += [[span.start for span in spans], [len(span) for span in spans]]
    widths = [1 if largest < 2**8 else 2 if largest < 2**16 else 4 for largest in (max(c, default=0) for c in columns)]
    return len(pieces) * round_up(sum(widths), max(widths))
