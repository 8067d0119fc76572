"""Spells out fused recurrent layers in operators that have an integer form."""

from collections.abc import Callable, Sequence

import numpy as np

from mcuplan.ir.graph import OMITTED, Graph, Tensor, constant
from mcuplan.ops.composer import Composer
from mcuplan.ops.gru import Gru
from mcuplan.ops.lstm import Lstm
from mcuplan.ops.svdf import Svdf
from mcuplan.passes.rewriting import integer_operand


def gru_loop(gru: Gru, new: Composer) -> None:
    sequence, input_weights, input_bias, hidden_weights, hidden_bias, first = gru.inputs

    def step(body: Composer, item: Tensor, hidden: Tensor) -> list[Tensor]:
        of_input = body.split(body.add("FULLY_CONNECTED", item, input_weights, input_bias), 3)
        of_hidden = body.split(body.add("FULLY_CONNECTED", hidden, hidden_weights, hidden_bias), 3)
        update, reset = (body.add("LOGISTIC", body.add("ADD", of_input[n], of_hidden[n])) for n in (0, 1))
        candidate = body.add("TANH", body.add("ADD", of_input[2], body.add("MUL", reset, of_hidden[2])))
        return [body.add("ADD", candidate, body.add("MUL", update, body.add("SUB", hidden, candidate)))]

    results = _scan(new, sequence, [new.add("RESHAPE", first, (1, gru.units))], step, keeps_all=gru.return_sequences)
    new.add("RESHAPE", results[-1], gru.output.shape, into=gru.output)


def lstm_loop(lstm: Lstm, new: Composer) -> None:
    of_input, of_hidden, bias = (
        constant(gates[0].name, np.concatenate([gate.value for gate in gates]))
        for gates in (lstm.weights[:4], lstm.weights[4:], lstm.biases)
    )

    def step(body: Composer, item: Tensor, hidden: Tensor, cell: Tensor) -> list[Tensor]:
        products = body.add("FULLY_CONNECTED", item, of_input, bias), body.add("FULLY_CONNECTED", hidden, of_hidden)
        gates = zip(
            ("LOGISTIC", "LOGISTIC", "TANH", "LOGISTIC"), body.split(body.add("ADD", *products), 4), strict=True
        )
        enter, forget, candidate, show = (body.add(kind, gate) for kind, gate in gates)
        cell = body.add("ADD", body.add("MUL", forget, cell), body.add("MUL", enter, candidate))
        if lstm.cell_clip > 0:
            cell = body.add("MAXIMUM", body.add("MINIMUM", cell, lstm.cell_clip), -lstm.cell_clip)
        return [body.add("MUL", show, body.add("TANH", cell)), cell]

    variables = lstm.hidden, lstm.cell
    first = [new.add("RESHAPE", new.add("READ_VARIABLE", each), (lstm.batch, lstm.units)) for each in variables]
    order = (0, 1, 2) if lstm.time_major else (1, 0, 2)
    *last, outputs = _scan(new, new.add("TRANSPOSE", lstm.input, order), first, step, keeps_all=True)
    for variable, value in zip(variables, last, strict=True):
        new.add_many("ASSIGN_VARIABLE", [variable, new.add("RESHAPE", value, variable.shape)], [])
    new.add("TRANSPOSE", outputs, order, into=lstm.output)


def svdf_parts(svdf: Svdf, new: Composer) -> None:
    x, feature, time, bias, state = svdf.inputs
    batch, (filters, memory) = x.shape[0], time.shape
    history = new.add("RESHAPE", new.add("READ_VARIABLE", state), (batch, filters, memory))
    newest = new.add("RESHAPE", new.add("FULLY_CONNECTED", x, feature), (batch, filters, 1))
    older = [new.add("SLICE", history, (0, 0, 1), (batch, filters, memory - 1))] if memory > 1 else []
    history = new.add("CONCATENATION", *older, newest, axis=2) if older else newest
    new.add_many("ASSIGN_VARIABLE", [state, new.add("RESHAPE", history, state.shape)], [])
    by_unit = new.add("RESHAPE", new.add("MUL", history, time), (*svdf.output.shape, svdf.rank * memory))
    sums, activation = new.add("SUM", by_unit, (2,)), svdf.fused_activation_function
    new.add("ADD", sums, 0.0 if bias is OMITTED else bias, into=svdf.output, fused_activation_function=activation)


def _scan(
    new: Composer, sequence: Tensor, first: Sequence[Tensor], step: Callable[..., Sequence[Tensor]], *, keeps_all: bool
) -> Sequence[Tensor]:
    """A loop over the first axis of the sequence.

    `step(composer, item, *states)` gives the next states. The results are the last states and, with `keeps_all`,
    also every value that the first state took.
    """
    start = [integer_operand(0), sequence, *first]
    if keeps_all:
        start.append(new.add("FILL", (sequence.shape[0], *first[0].shape), 0.0))
    tested, given, results = ([new.tensor(each.shape, each.type) for each in start] for _ in range(3))
    condition, body = Composer(new.replaced), Composer(new.replaced)
    goes_on = condition.add("LESS", tested[0], sequence.shape[0], into=new.tensor((), "bool"))
    states = list(step(body, body.add("GATHER", given[1], given[0]), *given[2 : 2 + len(first)]))
    if keeps_all:
        place = body.add("PACK", given[0], *[0] * len(first[0].shape))
        item = body.add("RESHAPE", states[0], (1, *first[0].shape))
        states.append(body.add("DYNAMIC_UPDATE_SLICE", given[-1], item, place))
    following = body.add("ADD", given[0], 1), given[1], *states
    subgraphs = (
        Graph(tuple(tested), (goes_on,), tuple(condition.operators)),
        Graph(tuple(given), following, tuple(body.operators)),
    )
    return new.add_many("WHILE", start, results, subgraphs=subgraphs)[2:]
