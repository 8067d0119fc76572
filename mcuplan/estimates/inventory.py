"""Lists the code that a layout compiles to, as counts of operations: its kernels, and the run that calls them."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from mcuplan.estimates.kernels import count_kernels
from mcuplan.estimates.operations import Operations
from mcuplan.ir.arguments import Argument, Constant, Field, Read, Scratch, Struct, Write
from mcuplan.ir.candidate import Context
from mcuplan.ir.program import KernelCall, Layer
from mcuplan.options import Options
from mcuplan.plans import Layout
from mcuplan.schedule.slices import Slicing, slicings
from mcuplan.schedule.steps import Schedule, Step
from mcuplan.targets import TARGETS


class Inventory(NamedTuple):
    kernels: Sequence[Operations]
    """The functions and structs that each layer is the first to need."""
    calls: Sequence[Operations]
    """Each layer's share of the run function."""
    interface: Operations


def take_inventory(layout: Layout, options: Options) -> Inventory:
    layers = layout.schedule.program.layers
    in_registers = TARGETS[options.target].backend.argument_registers
    folded, cuts = _folded_arguments(layers), slicings(layout.schedule, options)
    calls = [
        _call(layers[index], folded, in_registers)
        + _repetition(step, index)
        + _pauses(step, index, cuts[index], options)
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
        if isinstance(layer, KernelCall) and layer.kernel.macro != "assembly.function":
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
    built_in = folded.get(layer.kernel, ()) if isinstance(layer, KernelCall) else ()
    passed = [each for position, each in enumerate(layer.values) if position not in built_in]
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


def _repetition(step: Step, index: int) -> Operations:
    """What it takes to call a layer more than once."""
    calls = sum(call.layer == index for call in step.calls)
    if len(step.layers) > 1:
        is_wide = max(call.rows for call in step.calls) > 255
        return Operations(
            {"layer in a chain": 1, "chain": int(index == step.layers.start), "bytes": calls * (2 << is_wide)}
        )
    return Operations({"loop over bands": int(calls > 1)})


def _pauses(step: Step, index: int, cut: Slicing, options: Options) -> Operations:
    """What it takes to end a slice after any piece of a layer."""
    is_cut = cut.pieces > sum(call.layer == index for call in step.calls)
    return Operations({"resume point": 1, "loop over pieces": int(is_cut)} if options.max_slice else {})


def _interface(layout: Layout, options: Options) -> Operations:
    operations = Operations(interface=1)
    if options.is_sliced:
        operations["sliced interface"] = 1
        operations["streamed interface"] = int(options.stream_input)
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
