"""A float graph with all that the samples tell about it, from which integer graphs can be made."""

from collections.abc import Callable, Iterator, Mapping, Sequence, Set
from dataclasses import dataclass, field
from typing import NamedTuple, Self

from mcuplan.ir.graph import Graph, Tensor
from mcuplan.ir.grids import Span
from mcuplan.ops.convolution import DepthwiseConv2D
from mcuplan.quantization.balancing import with_even_channels
from mcuplan.quantization.channels import RankedBundle, with_fewer_channels
from mcuplan.quantization.fitting import FittedWeights, fitted_weights, plain_weights
from mcuplan.quantization.integer_graph import integer_graph
from mcuplan.quantization.layers import weight_uses
from mcuplan.quantization.precision import Precision, families_of
from mcuplan.quantization.preparation import prepared, with_gentle_masks
from mcuplan.quantization.progress import Progress
from mcuplan.quantization.roots import with_staged_roots
from mcuplan.quantization.rules import activations_of, integer_widths
from mcuplan.quantization.simulation import Examples
from mcuplan.quantization.spans import measure_spans
from mcuplan.quantization.widths import needed_widths
from mcuplan.quantization.yardstick import Yardstick


@dataclass(frozen=True)
class Recipe:
    """All that can be traded for accuracy."""

    bits: Mapping[Tensor, int]
    """The number of bits for each tensor of weights."""
    kept: Mapping[RankedBundle, int] = field(default_factory=dict)
    """How many channels stay."""
    multiple: int = 1
    """The target's kernels like channels in multiples of this."""


class Draft(NamedTuple):
    """A float graph, with all that turns it into an integer one."""

    graph: Graph
    precision: Precision
    bits: Mapping[Tensor, int]
    weights: FittedWeights

    def in_integers(self) -> Graph:
        return integer_graph(self.graph, self.precision, self.weights)


@dataclass(frozen=True)
class Calibration:
    graph: Graph
    examples: Examples
    feedback: Sequence[tuple[int, int]]
    spans: Mapping[Tensor, Span]
    widths: Mapping[Tensor, int]
    """The least that each float tensor needs."""
    yardstick: Yardstick

    @classmethod
    def of(
        cls,
        graph: Graph,
        examples_for: Callable[[Graph], Examples],
        feedback: Sequence[tuple[int, int]],
        activations: int,
        wide_kinds: Set[str] = frozenset(),
    ) -> Self:
        """`activations` is the least width. `wide_kinds` are for the second try, as in `expanded`."""
        ready = prepared(graph, {}, wide_kinds)
        if any(operator.kind in {"DIV", *wide_kinds} for operator in ready.walk()):
            ready = prepared(ready, measure_spans(ready, examples_for(ready)), wide_kinds)
        examples = examples_for(ready)
        ready = with_even_channels(with_staged_roots(with_gentle_masks(ready, examples), examples), examples)
        yardstick = Yardstick(ready, examples)
        # A classifier is sure of its extreme samples, and loses more by coarser steps than by clipping those.
        spans = measure_spans(ready, examples, has_tails=not yardstick.sees_only_scores)
        by_family = needed_widths(ready, families_of(ready, spans, feedback), yardstick, feedback, activations)
        widths = {tensor: bits for family, bits in by_family.items() for tensor in family.tensors}
        only_narrow = (each for each in ready.walk() if list(integer_widths(each)) == [8])
        held_back = {
            each.kind for each in only_narrow for t in activations_of(each) if widths[t] > 8 and not t.variable
        }
        if not held_back <= wide_kinds:
            return cls.of(graph, examples_for, feedback, activations, held_back | wide_kinds)
        return cls(ready, examples, feedback, spans, widths, yardstick)

    def recipe(self, bits: int) -> Recipe:
        """Depthwise filters stay in 8 bits. They are few, and too short for their weights to make up for each other."""
        depthwise = {each.weights for each in self.graph.walk() if isinstance(each, DepthwiseConv2D)}
        return Recipe({weights: 8 if weights in depthwise else bits for weights in weight_uses(self.graph)})

    def draft(self, recipe: Recipe, fitting: Progress | None = None) -> Draft:
        """Without `fitting`, the weights are only rounded, which is enough for a plan."""
        graph = with_fewer_channels(self.graph, recipe.kept, recipe.multiple)
        original = dict(_counterparts(graph, self.graph))
        spans = {tensor: self.spans[source] for tensor, source in original.items() if source in self.spans}
        families = families_of(graph, spans, self.feedback)
        precision = Precision(graph, {each: self.widths[original[each.tensors[0]]] for each in families})
        bits = {weights: recipe.bits[original[weights]] for weights in weight_uses(graph)}
        if fitting:
            return Draft(
                graph, precision, bits, fitted_weights(self.graph, graph, self.examples, precision, bits, fitting)
            )
        return Draft(graph, precision, bits, plain_weights(graph, precision, bits))


def _counterparts(graph: Graph, whole: Graph) -> Iterator[tuple[Tensor, Tensor]]:
    """Each tensor of a graph that has lost channels, with the tensor that it was."""
    yield from zip((*graph.inputs, *graph.outputs), (*whole.inputs, *whole.outputs), strict=True)
    for operator, original in zip(graph.operators, whole.operators, strict=True):
        yield from zip(operator.inputs, original.inputs, strict=False)
        yield from zip(operator.outputs, original.outputs, strict=True)
        for inner in zip(operator.subgraphs, original.subgraphs, strict=True):
            yield from _counterparts(*inner)
