"""RNN, GRU and LSTM. Each direction is one WHILE, whose body has a dense layer for the input and one for the state."""

import functools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from mcuplan.formats.onnx.builder import Builder
from mcuplan.formats.onnx.constants import int32, integers
from mcuplan.formats.onnx.loops import Results, repeat
from mcuplan.formats.onnx.nodes import activations as functions
from mcuplan.formats.onnx.registry import refuse, translates
from mcuplan.ir.graph import Tensor

Function = Callable[[Tensor], Tensor]

_USUAL_ACTIVATIONS = {"RNN": ["Tanh"], "GRU": ["Sigmoid", "Tanh"], "LSTM": ["Sigmoid", "Tanh", "Tanh"]}
_DIRECTIONS = {"forward": [False], "reverse": [True], "bidirectional": [False, True]}
"""Whether each of a layer's directions runs backwards."""


@dataclass(frozen=True)
class Cell:
    """One direction of a layer. Its methods compute one step, from an input of [batch, depth] and the states."""

    b: Builder
    input_weights: Tensor
    state_weights: Tensor
    input_bias: Tensor
    state_bias: Tensor
    peepholes: Tensor | None
    activations: Sequence[Function]
    resets_after: bool

    @property
    def units(self) -> int:
        return self.state_weights.shape[1]

    def gates(self, x: Tensor, hidden: Tensor) -> Tensor:
        b = self.b
        of_input = b.dense(x, self.input_weights, b.apply("ADD", self.input_bias, self.state_bias))
        return b.apply("ADD", of_input, b.dense(hidden, self.state_weights))

    def rnn(self, x: Tensor, hidden: Tensor) -> list[Tensor]:
        return [self.activations[0](self.gates(x, hidden))]

    def gru(self, x: Tensor, hidden: Tensor) -> list[Tensor]:
        """The weights' rows are those of the update gate, the reset gate and the new state."""
        b, (gate, squash), parts = self.b, self.activations, [2 * self.units, self.units]
        x_gates, x_new = b.split(b.dense(x, self.input_weights, self.input_bias), parts, 1)
        if self.resets_after:
            h_gates, h_new = b.split(b.dense(hidden, self.state_weights, self.state_bias), parts, 1)
            update, reset = b.split(gate(b.apply("ADD", x_gates, h_gates)), [self.units] * 2, 1)
            h_new = b.apply("MUL", reset, h_new)
        else:
            weights, biases = b.split(self.state_weights, parts, 0), b.split(self.state_bias, parts, 0)
            h_gates = b.dense(hidden, weights[0], biases[0])
            update, reset = b.split(gate(b.apply("ADD", x_gates, h_gates)), [self.units] * 2, 1)
            h_new = b.dense(b.apply("MUL", reset, hidden), weights[1], biases[1])
        new = squash(b.apply("ADD", x_new, h_new))
        return [b.apply("ADD", new, b.apply("MUL", update, b.apply("SUB", hidden, new)))]

    def lstm(self, x: Tensor, hidden: Tensor, cell: Tensor) -> list[Tensor]:
        """The weights' rows are those of the input, output and forget gates, and of the new cell state."""
        b, (gate, squash, squash_cell), units = self.b, self.activations, self.units
        gates, new = b.split(self.gates(x, hidden), [3 * units, units], 1)
        takes, shows, keeps = b.split(gates if self.peepholes else gate(gates), [units] * 3, 1)

        def peeping(total: Tensor, position: int, state: Tensor) -> Tensor:
            if not self.peepholes:
                return total
            weights = b.slice(self.peepholes, {0: range(position * units, (position + 1) * units)})
            return gate(b.apply("ADD", total, b.apply("MUL", state, weights)))

        kept = b.apply("MUL", peeping(keeps, 2, cell), cell)
        taken = b.apply("MUL", peeping(takes, 0, cell), squash(new))
        cell = b.apply("ADD", kept, taken)
        return [b.apply("MUL", peeping(shows, 1, cell), squash_cell(cell)), cell]


@translates("RNN GRU LSTM", ignores="hidden_size")
def recurrent_layer(
    b: Builder,
    x: Tensor,
    input_weights: Tensor,
    state_weights: Tensor,
    biases: Tensor | None = None,
    lengths: Tensor | None = None,
    first_hidden: Tensor | None = None,
    first_cell: Tensor | None = None,
    peepholes: Tensor | None = None,
    *,
    activations: Sequence[str] = (),
    activation_alpha: Sequence[float] = (),
    activation_beta: Sequence[float] = (),
    direction: str = "forward",
    layout: int = 0,
    linear_before_reset: int = 0,
) -> tuple[Tensor, ...]:
    """The outputs are every hidden state, the last hidden state, and for an LSTM the last cell state."""
    op_type, directions, time_axis = b.node.op_type, _DIRECTIONS[direction], 1 if layout else 0
    steps, batch, (_, rows, units) = x.shape[time_axis], x.shape[1 - time_axis], state_weights.shape
    refuse(lengths and set(integers(lengths)) != {steps}, "a sequence that is shorter than the input")
    names, usual = list(activations), _USUAL_ACTIVATIONS[op_type]
    chosen = list(_functions(b, names or usual * len(directions), activation_alpha, activation_beta))
    firsts = [first_hidden, first_cell][: 2 if op_type == "LSTM" else 1]

    def step(cell: Cell, counter: Tensor, state: list[Tensor]) -> Results:
        state = getattr(cell, op_type.lower())(b.gather(x, counter, time_axis), *state)
        return state, state[:1]

    sequences, finals = [], []
    for i, backwards in enumerate(directions):
        own = functools.partial(b.gather, indices=int32(i), axis=0)
        halves = b.split(own(biases) if biases else b.constant([0] * 2 * rows, "float32"), [rows, rows], 0)
        weights = own(input_weights), own(state_weights), halves[0], halves[1], own(peepholes) if peepholes else None
        cell = Cell(b, *weights, chosen[i * len(usual) :][: len(usual)], bool(linear_before_reset))
        state = [own(first, axis=time_axis) if first else b.zeros(x.type, (batch, units)) for first in firsts]
        final, (sequence,) = repeat(b, steps, state, functools.partial(step, cell), backwards)
        sequences.append(sequence)
        finals.append(final)
    every_state = b.transpose(b.stack(sequences, 1), (2, 0, 1, 3) if layout else range(4))
    return every_state, *(b.stack(states, time_axis) for states in zip(*finals, strict=True))


def _functions(b: Builder, names: Sequence[str], alphas: Sequence[float], betas: Sequence[float]) -> Iterator[Function]:
    """Each function that has parameters takes the next ones from the lists."""
    alpha, beta = iter(alphas), iter(betas)
    for name in names:
        match name.lower():
            case "sigmoid":
                yield functools.partial(b.apply, "LOGISTIC")
            case "tanh" | "relu":
                yield functools.partial(b.apply, name.upper())
            case "leakyrelu":
                yield functools.partial(functions.leaky_relu, b, alpha=next(alpha, 0.01))
            case "hardsigmoid":
                yield functools.partial(functions.hard_sigmoid, b, alpha=next(alpha, 0.2), beta=next(beta, 0.5))
            case _:
                refuse(True, f"the activation {name!r}")
