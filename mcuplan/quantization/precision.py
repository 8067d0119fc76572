"""Gives each tensor a grid, and each operator a width: 8 bits, 16 bits or float."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from mcuplan.ir.graph import Graph, Operator, Tensor
from mcuplan.ir.grids import Grid, Span
from mcuplan.ops.control import ControlFlow
from mcuplan.ops.lstm import Lstm
from mcuplan.passes.rewriting import connected
from mcuplan.quantization import rules
from mcuplan.quantization.rules import FLOAT
from mcuplan.quantization.spans import graphs_in


@dataclass(eq=False)
class Family:
    """Tensors that share a grid, because values pass between them unchanged."""

    tensors: Sequence[Tensor]
    span: Span | None
    """The span of all its values. It is None if the samples missed some tensors, as in a branch that none took."""
    writers: list[Operator] = field(default_factory=list)
    """The operators that compute its values. Those that only pass them on count neither here nor as readers."""
    readers: list[Operator] = field(default_factory=list)

    @property
    def is_constant(self) -> bool:
        return all(tensor.is_constant for tensor in self.tensors)

    def grid(self, bits: int) -> Grid | None:
        if bits == FLOAT or self.span is None:
            return None
        fixed = {rules.FIXED_GRIDS.get(writer.kind, {}).get(bits) for writer in self.writers}
        if len(fixed) == 1 and (grid := fixed.pop()):
            is_alone = len(self.tensors) == 1
            if is_alone or (grid.span.low <= self.span.low and self.span.high <= grid.span.high + grid.scale):
                return grid
        return Grid.covering(self.span, bits, is_measured=not self.is_constant)


def families_of(graph: Graph, spans: Mapping[Tensor, Span], feedback: Sequence[tuple[int, int]]) -> list[Family]:
    """`feedback` pairs the position of an output with that of the input that it becomes."""
    operators = list(graph.walk())
    links: list[Sequence[Tensor]] = [[t] for inner in graphs_in(graph) for t in (*inner.inputs, *inner.outputs)]
    links += [[tensor] for operator in operators for tensor in rules.activations_of(operator)]
    links += [link for operator in operators for link in rules.sharing_grids(operator)]
    links += [(graph.outputs[source], graph.inputs[target]) for source, target in feedback]
    families = [Family(each, _span_of(each, spans)) for each in connected(links) if each[0].type == "float32"]
    family_of = {tensor: family for family in families for tensor in family.tensors}
    for operator in operators:
        if not (rules.keeps_grid(operator) and rules.integer_widths(operator)):
            for tensor in rules.activations_of(operator):
                family = family_of[tensor]
                (family.writers if tensor in operator.outputs else family.readers).append(operator)
    return families


def _span_of(tensors: Sequence[Tensor], spans: Mapping[Tensor, Span]) -> Span | None:
    computed = [tensor for tensor in tensors if not tensor.is_constant and (tensor in spans or not tensor.variable)]
    if not all(tensor in spans for tensor in computed):
        return None
    given = [tensor for tensor in tensors if tensor.data is not None]
    single = [Span.of(tensor.value) for tensor in given if tensor.count == 1 and computed]
    found = [spans[tensor] for tensor in computed] + [Span.of(t.value) for t in given if t.count > 1 or not computed]
    if not found:
        return None
    # A single constant, such as a threshold, may lie far outside the values. It is enough that it stays outside.
    span = Span.around(found)
    margin = span.width / 16
    return Span.around([span, *single]).within(span.low - margin, span.high + margin)


class Precision:
    """An operator computes in the greatest width that one of its tensors needs. The others are converted for it."""

    def __init__(self, graph: Graph, needed: Mapping[Family, int]) -> None:
        self._family_of = {tensor: family for family in needed for tensor in family.tensors}
        self._widths = {family: bits if family.span else FLOAT for family, bits in needed.items()}
        self._of_operator = {operator: self._width_for(operator) for operator in graph.walk()}
        # Values that only pass between wider operators need not be narrowed on the way. The edges stay as narrow as
        # they were asked for, unless they would be converted only to become floats again.
        edges = {self._family_of.get(tensor) for tensor in (*graph.inputs, *graph.outputs)}
        for family in needed:
            around = min((self._of_operator[each] for each in (*family.writers, *family.readers)), default=0)
            if around == FLOAT or family not in edges:
                self._widths[family] = max(self._widths[family], around)
        self._of_operator |= {each: self._width_for(each) for each in graph.walk() if rules.keeps_grid(each)}
        self._grids: dict[tuple[Operator | None, Tensor], Grid | None] = {}

    def width(self, operator: Operator) -> int:
        return self._of_operator[operator]

    def grid(self, operator: Operator | None, tensor: Tensor) -> Grid | None:
        """The grid on which the operator reads or writes the tensor. It serves as `Hooks.grid`."""
        if (operator, tensor) not in self._grids:
            self._grids[operator, tensor] = self._grid(operator, tensor)
        return self._grids[operator, tensor]

    def _grid(self, operator: Operator | None, tensor: Tensor) -> Grid | None:
        if not (family := self._family_of.get(tensor)):
            return None
        if operator is None or isinstance(operator, ControlFlow):
            return family.grid(self._widths[family])
        if (bits := self.width(operator)) == FLOAT or family.span is None:
            return None
        if tensor in operator.outputs and operator.kind in rules.FIXED_GRIDS:
            return rules.FIXED_GRIDS[operator.kind][bits]
        if isinstance(operator, Lstm) and tensor is operator.cell:
            # LiteRT takes only the powers of two that make a cell span from 1 to 64 on each side.
            exponent = math.ceil(math.log2(Grid.covering(family.span, 16).scale))
            return Grid("int16", 2.0 ** min(max(exponent, -15), -9))
        return family.grid(8 if operator.kind == "PRELU" and tensor is operator.inputs[1] else bits)

    def _width_for(self, operator: Operator) -> int:
        needed = max((self._widths[self._family_of[t]] for t in rules.activations_of(operator)), default=8)
        possible = rules.integer_widths(operator)
        if needed == FLOAT or not possible:
            return FLOAT
        return next((bits for bits in possible if bits >= needed), possible[-1])
