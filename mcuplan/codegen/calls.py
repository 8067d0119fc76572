"""Turns a layer into a C call: binds its arguments to the kernel's parameters, and gives each its value."""

import functools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from mcuplan.codegen.definitions import Definitions
from mcuplan.codegen.prototypes import Parameter, read_prototype
from mcuplan.codegen.tables import buffer_indices
from mcuplan.codegen.text import CExpression, CTerm, c_expression
from mcuplan.errors import InvalidPlanError, naming
from mcuplan.ir.arguments import (
    Argument,
    CallerMemory,
    Constant,
    Field,
    FirstRow,
    IsFirstCall,
    Read,
    RingRows,
    RowCount,
    Scratch,
    Struct,
    TurningRow,
    Window,
    Write,
    c_type,
)
from mcuplan.ir.candidate import Marker
from mcuplan.ir.graph import Array
from mcuplan.ir.program import Delimiter, KernelCall, Layer
from mcuplan.memory.problem import Buffer
from mcuplan.names import Namespace
from mcuplan.plans import Plan, Region, constant_key
from mcuplan.schedule.cursors import row_bytes
from mcuplan.schedule.steps import Step

Value = int | float | Mapping[str, "Value"] | Sequence["Value"]
Count = int | str
"""A number, or the C that computes it, such as the name of a variable."""


@dataclass(frozen=True)
class Indices:
    """Some consecutive rows or images."""

    first: Count
    count: Count


class Extent(NamedTuple):
    """The work of one call."""

    rows: Indices
    images: Indices
    is_first: Count
    """Whether it is the layer's first call."""


@dataclass(frozen=True)
class WrittenCall:
    layer: int
    title: str
    extent: Extent
    function: str | None
    """None for a layer that opens or closes a block. Its one argument, if it has any, points to its condition."""
    arguments: Mapping[str, CExpression]
    """By the parameters' names, and in their order."""
    fallible: bool


class StructDefinition(NamedTuple):
    name: str
    type: str
    fields: Value


class Resolver:
    """Makes the calls of one model, and collects the kernels, structs and regions that they need."""

    def __init__(self, plan: Plan, definitions: Definitions, symbols: Namespace) -> None:
        self._plan, self._definitions, self._symbols = plan, definitions, symbols
        self._prototype = functools.cache(read_prototype)
        indices = buffer_indices(plan)
        self._borrowed = {buffer: indices[buffer] for buffer in plan.borrowed}
        self._used_regions: set[Region] = set()
        self.structs: dict[str, StructDefinition] = {}

    def take_used_regions(self) -> list[Region]:
        """The regions that calls have pointed into since this was last asked, each of which needs a variable."""
        used, self._used_regions = self._used_regions, set()
        return [region for region in self._plan.regions if region in used]

    def call(self, step: Step, index: int, extent: Extent) -> WrittenCall:
        layer = self._plan.layers[index]
        if isinstance(layer, Marker | Delimiter):
            flag = layer.arguments.get("condition")
            condition = {"condition": self._operand(flag, layer, extent)} if isinstance(flag, Read) else {}
            return WrittenCall(index, self._title(layer), extent, None, condition, fallible=False)
        with naming(layer.operator or layer.label):
            function, arguments = self._bind(layer, step, index, extent)
        return WrittenCall(index, self._title(layer), extent, function, arguments, layer.fallible)

    def _title(self, layer: Layer) -> str:
        """The comment above a layer's call, such as `CONV_2D (operator 3) -> "features" [1, 8, 8, 16]`."""
        if isinstance(layer, Delimiter):
            return "the inputs arrive" if layer.is_start else "the outputs are ready"
        if isinstance(layer, Marker):
            return f"{layer.operator}, {layer.flow.value.replace('_', ' ')}"
        is_reading = self._plan.schedule.program.lowering.streamed_by(layer)
        what = layer.operator or ("reading the input" if is_reading else "a copy")
        results = [f'"{_shortened(write.tensor.name)}" {list(write.tensor.shape)}' for write in layer.writes[-1:]]
        return " -> ".join([str(what), *results])

    def _bind(self, layer: KernelCall, step: Step, index: int, extent: Extent) -> tuple[str, dict[str, CExpression]]:
        definition = self._definitions.define(layer.kernel, index)
        definition.layers.append(index)
        prototype = self._prototype(definition.name, definition.text)
        if prototype.returns_status != layer.fallible:
            raise InvalidPlanError(f"{prototype.name} must return a status if, and only if, its layer is fallible")
        # Two Scratch arguments of one size compare equal but need their own bytes, so each offset is used only once.
        offsets = list(zip(layer.scratches, step.scratch_offsets[index - step.layers.start], strict=True))
        arguments = {}
        for parameter, argument in prototype.bind(layer.arguments):
            if isinstance(argument, Scratch):
                assert step.scratch is not None
                _, offset = offsets.pop([scratch for scratch, _ in offsets].index(argument))
                value, fits = self._in_ram(step.scratch, offset), parameter.takes_pointer(None, is_const=False)
            else:
                value, fits = self._argument(argument, parameter, index, extent)
            if not fits:
                given = _described(argument)
                raise InvalidPlanError(f"{prototype.name}: `{parameter.type} {parameter.name}` cannot take {given}")
            needs_cast = value.is_bytes and not parameter.is_untyped and not parameter.type.endswith("uint8_t *")
            arguments[parameter.name] = replace(value, cast=parameter.type) if needs_cast else value
        return prototype.name, arguments

    def _argument(
        self, argument: Argument, parameter: Parameter, index: int, extent: Extent
    ) -> tuple[CExpression, bool]:
        """Its value, and whether the parameter can take it."""
        layer, prefix = self._plan.layers[index], self._plan.name
        match argument:
            case Read(tensor) | Write(tensor):
                value = self._operand(argument, layer, extent)
                element = None if value.base == "NULL" else c_type(tensor.type)
                return value, parameter.takes_pointer(element, is_const=isinstance(argument, Read))
            case Constant(data=data):
                element = c_type(data.dtype.name) if data.size else None
                return self._in_flash(data), parameter.takes_pointer(element, is_const=True)
            case Struct():
                struct = self._struct(argument, index)
                return CExpression(f"&{prefix}_{struct.name}"), parameter.takes_pointer(struct.type, is_const=True)
            case CallerMemory():
                return CExpression("memory"), parameter.type.endswith(f"{prefix}_memory *")
            case FirstRow():
                return _multiple(extent.rows.first, 1), parameter.takes_number(layer.rows)
            case TurningRow(position):
                address = c_expression(replace(self._operand(Read(position), layer, extent), cast="const int32_t *"))
                return replace(_multiple(extent.rows.first, 1), base=f"*{address}"), parameter.takes_number(2**30)
            case IsFirstCall():
                return _multiple(extent.is_first, 1), parameter.takes_number(1)
            case RowCount(times):
                return _multiple(extent.rows.count, times), parameter.takes_number(layer.rows * times)
        assert not isinstance(argument, Scratch)
        number = self._ring_rows(argument, layer) if isinstance(argument, RingRows) else argument
        return CExpression(constant=number), parameter.takes_number(number)

    def _operand(self, operand: Read | Write, layer: Layer, extent: Extent) -> CExpression:
        """The pointer to the call's first row of a tensor, such as `arena + 64 + (row % 3) * 48` in a ring of 3."""
        tensor = operand.tensor
        row_step = row_bytes(operand, layer) if operand.access == "rows" and extent.rows.first != 0 else 0
        image_step = tensor.bytes // layer.batch if operand.access != "whole" and layer.batch > 1 else 0
        image = str(extent.images.first) if extent.images.count == 1 else "image"
        if tensor.is_constant:
            start, ring_rows = self._in_flash(tensor.value), 0
            # Flash is a typed array, so its pointers count elements, not bytes. A complex number is two floats.
            unit = tensor.value.real.itemsize
        else:
            buffer, offset = self._plan.location(tensor)
            offset += operand.offset * tensor.dtype.itemsize if isinstance(operand, Write) else 0
            start, unit = self._in_ram(buffer, offset), 1
            ring_rows = buffer.size // row_step if row_step and buffer.size < tensor.bytes else 0
        terms = CTerm(str(extent.rows.first), row_step // unit, ring_rows), CTerm(image, image_step // unit)
        return replace(start, terms=terms)

    def _in_ram(self, buffer: Buffer, offset: int) -> CExpression:
        if buffer in self._borrowed:
            return CExpression(f"memory->buffers[{self._borrowed[buffer]}]", offset, is_bytes=True)
        region, start = self._plan.addresses[buffer]
        self._used_regions.add(region)
        return CExpression(region.variable, start + offset, is_bytes=True)

    def _in_flash(self, data: Array) -> CExpression:
        stored = self._plan.constants.get(constant_key(data))
        if stored is None:
            return CExpression("NULL")
        if stored.address is None:
            return CExpression(f"{self._plan.name}_{stored.name}")
        self._used_regions.add(stored.address.region)
        return CExpression(f"{stored.address.region.variable}->{stored.name}")

    def _struct(self, struct: Struct, index: int) -> StructDefinition:
        layer = self._plan.layers[index]
        type, fields = self._definitions.define(struct.type, index).name, self._value(struct, layer)
        if (key := f"{type} {fields}") not in self.structs:
            name = self._symbols.claim(f"{layer.label}_{index}_{struct.type.macro.rpartition('.')[2]}")
            self.structs[key] = StructDefinition(name, type, fields)
        return self.structs[key]

    def _value(self, field: Field, layer: Layer) -> Value:
        if isinstance(field, Struct):
            return {name: self._value(each, layer) for name, each in field.fields.items()}
        if isinstance(field, Sequence):
            return [self._value(each, layer) for each in field]
        return self._ring_rows(field, layer) if isinstance(field, RingRows) else field

    def _ring_rows(self, ring: RingRows, layer: Layer) -> int:
        for read in layer.values:
            if isinstance(read, Read) and read.tensor is ring.tensor and isinstance(read.access, Window):
                held = ring.tensor.bytes if ring.tensor.is_constant else self._plan.location(ring.tensor).buffer.size
                return read.access.rows if held >= ring.tensor.bytes else held // row_bytes(read, layer)
        return max(1, ring.tensor.count)  # It is not read through a window, so no row may wrap.


def _multiple(count: Count, times: int) -> CExpression:
    return CExpression(terms=[CTerm(count, times)]) if isinstance(count, str) else CExpression(constant=count * times)


def _shortened(name: str) -> str:
    return name if len(name) <= 48 else f"{name[:45]}..."


def _described(argument: Argument) -> str:
    if isinstance(argument, Read | Write):
        return f"a {type(argument).__name__} of {argument.tensor.type}"
    if isinstance(argument, Constant):
        return f"a Constant of {argument.data.dtype.name}"
    return f"a Struct of {argument.type.macro}" if isinstance(argument, Struct) else repr(argument)
