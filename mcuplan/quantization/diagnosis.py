"""Shows where in a network the accuracy goes."""

from collections.abc import Iterator
from dataclasses import dataclass

from mcuplan.ir.graph import Graph, Operator, Tensor
from mcuplan.ops.movement import Movement
from mcuplan.quantization.calibration import Draft
from mcuplan.quantization.channels import kept_channels
from mcuplan.quantization.layers import has_filters, weights_of
from mcuplan.quantization.rules import activations_of
from mcuplan.quantization.simulation import Examples, Hooks, Simulation, can_simulate
from mcuplan.quantization.spans import SATURATING
from mcuplan.quantization.yardstick import noise_share


@dataclass(frozen=True)
class LayerError:
    operator: str
    activation_bits: int
    weight_bits: int | None
    channels: tuple[int, int] | None
    """How many are left of how many, if it has filters."""
    noise: float
    """The noise at its output, which comes from itself and from all layers before it."""
    added_noise: float


def layer_errors(whole: Graph, draft: Draft, examples: Examples) -> Iterator[LayerError]:
    """Simulates both graphs side by side. A loop counts as one layer."""
    exact = Simulation(whole, examples)
    actual = Simulation(draft.graph, examples, Hooks(draft.precision.grid, draft.weights.real))
    readers = draft.graph.readers()
    noise: dict[Tensor, float] = {}
    for operator, original in zip(draft.graph.operators, whole.operators, strict=True):
        exact.step(original)
        actual.step(operator)
        pairs = [pair for pair in zip(operator.outputs, original.outputs, strict=True) if pair[0].type == "float32"]
        for tensor, source in pairs:
            wanted, grid = exact.read(source)[..., kept_channels(tensor, source)], draft.precision.grid(None, tensor)
            if grid and [each.kind in ("SOFTMAX", *SATURATING) for each in readers.get(tensor, ())] == [True]:
                wanted = wanted.clip(*grid.span)  # It was clipped on purpose, since its reader cannot tell.
            noise[tensor] = noise_share(wanted, actual.read(tensor))
        if pairs and can_simulate(operator) and not isinstance(operator, Movement):
            here, before = (max(noise.get(t, 0) for t in side) for side in (operator.outputs, operator.inputs))
            rounded = (w for each in operator.walk() for w in weights_of(each) if w in draft.weights.rounded)
            bits = min((draft.bits[weights] for weights in rounded), default=None)
            channels = (operator.output.shape[-1], original.output.shape[-1]) if has_filters(operator) else None
            width = max(draft.precision.width(each) for each in operator.walk() if activations_of(each))
            yield LayerError(str(operator), width, bits, channels, here, max(here - before, 0))


def float_operators(graph: Graph) -> list[Operator]:
    """The operators of an integer graph that still compute in float."""
    in_float = (each for each in graph.walk() if any(tensor.type == "float32" for tensor in each.outputs))
    return [
        each for each in in_float if not (each.subgraphs or isinstance(each, Movement) or each.kind == "DEQUANTIZE")
    ]
