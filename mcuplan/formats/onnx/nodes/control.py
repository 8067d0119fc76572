"""If, Loop and Scan."""

import contextlib
import functools
from collections.abc import Sequence

from mcuplan.errors import UnsupportedModelError
from mcuplan.formats.onnx.builder import Builder
from mcuplan.formats.onnx.constants import integer, single_value
from mcuplan.formats.onnx.loops import Results, choose, repeat
from mcuplan.formats.onnx.registry import Subgraph, Value, refuse, translates
from mcuplan.ir.graph import Tensor

_ENDLESS = 2**31
"""A loop that only its condition ends gives no count, or one of at least this."""


def _tensors(values: Sequence[Value]) -> list[Tensor]:
    tensors = [value for value in values if isinstance(value, Tensor)]
    refuse(len(tensors) < len(values), "a sequence that changes at run time")
    return tensors


@translates("If")
def branch(b: Builder, condition: Tensor, *, then_branch: Subgraph, else_branch: Subgraph) -> tuple[Value, ...]:
    if condition.is_constant:
        return tuple(then_branch.translate([]) if condition.value.item() else else_branch.translate([]))
    return tuple(
        choose(b, condition, lambda: _tensors(then_branch.translate([])), lambda: _tensors(else_branch.translate([])))
    )


@translates("Loop")
def loop(
    b: Builder, most: Tensor | None = None, condition: Tensor | None = None, *state: Value, body: Subgraph
) -> tuple[Value, ...]:
    """It stays a loop if its body can be translated without knowing the step. Otherwise it is unrolled."""
    limit = integer(most) if most else _ENDLESS
    # tf2onnx hands the weights round as variables. The body must see that they are constants.
    changing = [i for i in range(len(state)) if body.sources[i + 1] != i + 2]

    def with_the_others(changed: Sequence[Tensor]) -> list[Value]:
        own = dict(zip(changing, changed, strict=True))
        return [own.get(i, value) for i, value in enumerate(state)]

    def step(must_go_on: bool, counter: Tensor, before: list[Tensor]) -> Results:
        goes_on, *results = body.translate([b.cast(counter, "int64"), b.constant(True), *with_the_others(before)])
        refuse(must_go_on and single_value(_tensors([goes_on])[0]) != 1, "a condition that changes")
        return _tensors([results[i] for i in changing]), _tensors(results[len(state) :])

    def as_a_loop(count: int, must_go_on: bool) -> tuple[Value, ...] | None:
        with contextlib.suppress(UnsupportedModelError):
            first = _tensors([state[i] for i in changing])
            final, stacks = repeat(b, count, first, functools.partial(step, must_go_on))
            return (*with_the_others(final), *stacks)
        return None

    if limit < _ENDLESS and _holds(condition) and (results := as_a_loop(limit, condition is not None)):
        return results
    # Going through the steps one by one also finds the count of a loop that tests a counter of its own.
    count, now, items = 0, list(state), []
    while count < limit and _holds(condition):
        goes_on, *values = body.translate([b.constant(count, "int64"), b.constant(True), *now])
        count, now, condition = count + 1, values[: len(state)], condition and _tensors([goes_on])[0]
        items.append(_tensors(values[len(state) :]))
    return as_a_loop(count, False) or (*now, *(b.stack(each, 0) for each in zip(*items, strict=True)))


def _holds(condition: Tensor | None) -> bool:
    refuse(condition and not condition.is_constant, "a loop whose number of steps is known only at run time")
    return condition is None or bool(condition.value.item())


@translates("Scan")
def scan(
    b: Builder,
    *operands: Tensor,
    body: Subgraph,
    num_scan_inputs: int,
    scan_input_axes: Sequence[int] = (),
    scan_input_directions: Sequence[int] = (),
    scan_output_axes: Sequence[int] = (),
    scan_output_directions: Sequence[int] = (),
) -> tuple[Tensor, ...]:
    refuse(b.node.opset < 9, "its form of opset 8")
    state, sequences = operands[:-num_scan_inputs], operands[-num_scan_inputs:]
    axes = scan_input_axes or [0] * num_scan_inputs
    (count,) = {sequence.shape[axis] for sequence, axis in zip(sequences, axes, strict=True)}

    def step(counter: Tensor, before: list[Tensor]) -> Results:
        places = counter, b.apply("SUB", count - 1, counter)
        parts = zip(sequences, scan_input_directions or [0] * num_scan_inputs, axes, strict=True)
        results = _tensors(
            body.translate([*before, *(b.gather(x, places[backwards], axis) for x, backwards, axis in parts)])
        )
        return results[: len(state)], results[len(state) :]

    final, stacks = repeat(b, count, state, step)
    usual = [0] * len(stacks)
    for stack, backwards, axis in zip(stacks, scan_output_directions or usual, scan_output_axes or usual, strict=True):
        final.append(b.move_axis(b.slice(stack, {0: range(count)[:: -1 if backwards else 1]}), 0, axis))
    return tuple(final)
