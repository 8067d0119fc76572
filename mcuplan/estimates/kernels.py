"""Renders the kernels that layers call, and counts their operations."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import Any

from mcuplan.codegen.definitions import Definition, Definitions
from mcuplan.estimates.operations import Counted, OperationCounter, Operations
from mcuplan.integers import round_up
from mcuplan.ir.arguments import Argument, Code, FirstRow, RowCount, Struct
from mcuplan.ir.candidate import Context
from mcuplan.ir.program import KernelCall
from mcuplan.names import Namespace
from mcuplan.schedule.slices import slicings
from mcuplan.schedule.steps import Schedule

PREFIX = "net"


class _CountedDefinitions(Definitions):
    def __init__(self, context: Context, arguments: Mapping[object, Mapping[str, int]]) -> None:
        super().__init__(PREFIX, Namespace(), context)
        self._counter = OperationCounter(PREFIX)
        self._arguments = arguments
        self._counted: dict[str, Counted | None] = {}

    def define(self, code: Code, layer: int) -> Definition:
        definition = super().define(code, layer)
        if (name := definition.name) not in self._counted:
            if code.macro == "assembly.function":
                function: Any = code.parameters["function"]
                self._counted[name] = Counted(Operations(bytes=round_up(function.bytes, 4)), set())
            else:
                self._counted[name] = self._counter.count(name, definition.text, self._arguments.get(code, {}))
        return definition

    def link(self, name: str) -> Iterator[tuple[str, Operations]]:
        """The definition and all that it can reach, but for those that were linked before."""
        if counted := self._counted.get(name):
            self._counted[name] = None
            yield name, counted.operations
            for other in counted.mentioned:
                yield from self.link(other)


def count_kernels(schedule: Schedule, context: Context) -> Iterator[Mapping[str, Operations]]:
    """For each layer, the definitions that it is the first to need, by their names in C."""
    definitions = _CountedDefinitions(context, _constant_arguments(schedule, context))
    for index, layer in enumerate(schedule.program.layers):
        for struct in (each for each in layer.values if isinstance(each, Struct)):
            definitions.define(struct.type, index)
        kernel = definitions.define(layer.kernel, index) if isinstance(layer, KernelCall) else None
        yield dict(definitions.link(kernel.name)) if kernel else {}


def _constant_arguments(schedule: Schedule, context: Context) -> Mapping[object, Mapping[str, int]]:
    """By kernel, the numbers that all its calls agree on. gcc builds those into it, and drops what they rule out."""
    layers = schedule.program.layers
    given: dict[object, dict[str, set[int | None]]] = defaultdict(lambda: defaultdict(set))
    cuts = slicings(schedule, context.options)
    calls: dict[int, list[int]] = defaultdict(list)
    for call in (call for step in schedule.steps for call in step.calls):
        calls[call.layer].append(call.rows)
    for index, rows in calls.items():
        if isinstance(layer := layers[index], KernelCall):
            most = cuts[index].rows
            lengths = {length for count in rows for length in (min(count, most), count % most or most)}
            # A wrapper, such as the one that keeps weights in RAM, hands its numbers on to its inner kernel.
            inner = layer.kernel.parameters.get("inner", layer.kernel)
            for name, argument in layer.arguments.items():
                for each in layer.kernel, inner:
                    given[each][name].add(_number(argument, lengths, cuts[index].bands))
    return {
        kernel: {name: number for name, (number, *others) in own.items() if number is not None and not others}
        for kernel, own in given.items()
    }


def _number(argument: Argument, lengths: set[int], bands: int) -> int | None:
    """The argument's value, if it is the same for each of so many bands, which have these numbers of rows."""
    if isinstance(argument, RowCount) and len(lengths) == 1:
        return min(lengths) * argument.times
    if isinstance(argument, FirstRow) and bands == 1:
        return 0
    return argument if isinstance(argument, int) else None
