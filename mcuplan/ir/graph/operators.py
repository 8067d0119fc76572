"""Operators, and the graphs that they form. An operator can hold graphs of its own."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, Self, dataclass_transform

import numpy as np

from mcuplan.ir.graph.tensors import Array, Origin, Shape, Tensor


@dataclass_transform(frozen_default=True, eq_default=False, kw_only_default=True, field_specifiers=(field,))
@dataclass(frozen=True, eq=False, kw_only=True)
class Operator:
    """The base of every class in `mcuplan.ops`.

    Every subclass is a frozen dataclass too, and declares its options as fields. The reader fills them from the option
    table's fields of the same (snake case) name, and converts to the annotated type, so an enum field only ever holds
    one of its members.
    """

    kind: str
    """The schema's name, such as "CONV_2D", or that of a custom operator that is built in, such as "SignalRfft"."""
    inputs: tuple[Tensor, ...]
    """The inputs are padded with OMITTED up to `required_inputs + optional_inputs`."""
    outputs: tuple[Tensor, ...]
    intermediates: tuple[Tensor, ...] = ()
    subgraphs: tuple[Graph, ...] = ()
    origin: Origin | None = None
    node: str = ""
    """The ONNX node that it was translated from, as messages name it: "Conv (node 3, 'stem')"."""
    spare_options: Mapping[str, Any] = field(default_factory=dict, repr=False)
    """The options that the file sets and the class has no field for. `ops.spare_options` says which are harmless."""
    keeps_last_bit: bool = False
    """Its floats must be rounded as the reference rounds them. `passes.last_bits` sets this, and says why."""
    keeps_infinity: bool = False
    """Its float arithmetic may give an infinity, where TFLite's gives the largest float. An ONNX node tests for one."""

    required_inputs: ClassVar[int] = 1
    optional_inputs: ClassVar[int | None] = 0
    """None means that any number of inputs may follow the required ones, and that none of them may be omitted."""
    output_count: ClassVar[int | None] = 1
    """None means that it may have any number of outputs."""

    def __init_subclass__(cls) -> None:
        dataclass(frozen=True, eq=False, kw_only=True)(cls)

    @property
    def input(self) -> Tensor:
        return self.inputs[0]

    @property
    def output(self) -> Tensor:
        return self.outputs[0]

    @property
    def variant(self) -> str:
        """The type that it computes in, such as "int8" or "hybrid". It must be among the `types` of its `register`."""
        return self.input.type

    @property
    def is_stateful(self) -> bool:
        """Whether it touches the state, so that it can be neither dropped nor moved past another such operator."""
        nested = (operator for graph in self.subgraphs for operator in graph.operators)
        return any(tensor.variable for tensor in self.inputs) or any(operator.is_stateful for operator in nested)

    @property
    def acts_beyond_outputs(self) -> bool:
        """Whether it may do more than write its outputs, so that it must run even if they are all empty."""
        return not self.outputs or bool(self.subgraphs)

    def walk(self) -> Iterator[Operator]:
        """This operator, and every one in its nested graphs."""
        yield self
        for graph in self.subgraphs:
            yield from graph.walk()

    def with_subgraphs(self, rewrite: Callable[[Graph], Graph]) -> Self:
        return replace(self, subgraphs=tuple(map(rewrite, self.subgraphs))) if self.subgraphs else self

    def output_shapes(self) -> Sequence[Shape]:
        """The shapes that follow from the inputs. It is called only if all of the class's limits hold.

        It may raise InvalidModelError or UnsupportedModelError.
        """
        return [self.input.shape]

    def fold(self) -> Sequence[Array] | None:
        """The outputs' values, if they are known at compile time exactly as the kernel would compute them."""
        return None

    def folded(self) -> dict[Tensor, Tensor]:
        """Each output as a constant. It is empty unless `fold` knows their values."""
        pairs = zip(self.outputs, (not self.is_stateful and self.fold()) or (), strict=False)
        return {each: replace(each, data=np.asarray(value, each.dtype).reshape(each.shape)) for each, value in pairs}

    def substituted(self, replacements: Mapping[Tensor, Tensor]) -> Self:
        return replace(
            self,
            inputs=tuple(replacements.get(tensor, tensor) for tensor in self.inputs),
            outputs=tuple(replacements.get(tensor, tensor) for tensor in self.outputs),
        )

    def __str__(self) -> str:
        if self.node or self.origin is None:
            return self.node or self.kind
        subgraph, index = self.origin
        return f"{self.kind} (operator {index}{f' of subgraph {subgraph}' if subgraph else ''})"


class Untranslated(Operator):
    """Stands for an ONNX node that cannot be compiled. It is an error only if the outputs that are wanted need it."""

    reason: str
    """A whole message. A node that only lacks the shape of an earlier one's output repeats that one's message."""


@dataclass(frozen=True, eq=False)
class Graph:
    inputs: tuple[Tensor, ...]
    outputs: tuple[Tensor, ...]
    operators: tuple[Operator, ...]
    """The operators are listed in an order in which they can run."""

    def walk(self) -> Iterator[Operator]:
        """Every operator, those of nested graphs included."""
        for operator in self.operators:
            yield from operator.walk()

    def readers(self) -> dict[Tensor, list[Operator]]:
        """The operators that read each tensor, in the graph's order. Those of nested graphs are not included."""
        found: dict[Tensor, list[Operator]] = {}
        for operator in self.operators:
            for tensor in dict.fromkeys(operator.inputs):
                found.setdefault(tensor, []).append(operator)
        return found

    def writers(self) -> dict[Tensor, Operator]:
        return {tensor: operator for operator in self.operators for tensor in operator.outputs}

    def with_each(self, change: Callable[[Operator], Operator]) -> Graph:
        """The graph with each of its operators changed. Those of nested graphs stay as they are."""
        return replace(self, operators=tuple(map(change, self.operators)))

    def rewritten(self, replacement: Callable[[Operator], Sequence[Operator] | None]) -> Graph:
        """The graph with each operator replaced by several, and without dead code. One that gets none stays."""
        operators = tuple(new for old in self.operators for new in replacement(old) or [old])
        return replace(self, operators=operators).without_dead_code()

    def without_dead_code(self) -> Graph:
        """The graph without the operators that neither the outputs nor the state depend on."""
        needed = set(self.outputs)
        kept = []
        for operator in reversed(self.operators):
            if operator.is_stateful or not needed.isdisjoint(operator.outputs):
                needed.update(operator.inputs)
                kept.append(operator)
        return replace(self, operators=tuple(reversed(kept)))

    def substituted(self, replacements: Mapping[Tensor, Tensor]) -> Graph:
        return Graph(
            tuple(replacements.get(tensor, tensor) for tensor in self.inputs),
            tuple(replacements.get(tensor, tensor) for tensor in self.outputs),
            tuple(operator.substituted(replacements) for operator in self.operators),
        )


def everywhere(rewrite: Callable[[Graph], Graph], graph: Graph) -> Graph:
    """Apply a pass to the nested graphs, then to the graph itself."""
    return rewrite(graph.with_each(lambda operator: operator.with_subgraphs(lambda inner: everywhere(rewrite, inner))))
