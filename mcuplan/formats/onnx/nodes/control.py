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
        return tuple(then_branch([]) if condition.value.item() else else_branch([]))
    return tuple(choose(b, condition, lambda: _tensors(then_branch([])), lambda: _tensors(else_branch([]))))


@translates("Loop")
def loop(
    b: Builder, most: Tensor | None = None, condition: Tensor | None = None, *state: Value, body: Subgraph
) -> tuple[Value, ...]:
    """It stays a loop if its body can be translated without knowing the step. Otherwise it is unrolled."""
    limit = integer(most) if most else _ENDLESS

    def step(must_go_on: bool, counter: Tensor, before: list[Tensor]) -> Results:
        goes_on, *results = _tensors(body([b.cast(counter, "int64"), b.constant(True), *before]))
        refuse(must_go_on and single_value(goes_on) != 1, "a condition that changes")
        return results[: len(state)], results[len(state) :]

    def as_a_loop(count: int, must_go_on: bool) -> tuple[Value, ...] | None:
        with contextlib.suppress(UnsupportedModelError):
            final, stacks = repeat(b, count, _tensors(state), functools.partial(step, must_go_on))
            return (*final, *stacks)
        return None

    if limit < _ENDLESS and _holds(condition) and (results := as_a_loop(limit, condition is not None)):
        return results
    # Going through the steps one by one also finds the count of a loop that tests a counter of its own.
    count, now, items = 0, list(state), []
    while count < limit and _holds(condition):
        goes_on, *values = body([b.constant(count, "int64"), b.constant(True), *now])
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
        results = _tensors(body([*before, *(b.gather(x, places[backwards], axis) for x, backwards, axis in parts)]))
        return results[: len(state)], results[len(state) :]

    final, stacks = repeat(b, count, state, step)
    usual = [0] * len(stacks)
    for stack, backwards, axis in zip(stacks, scan_output_directions or usual, scan_output_axes or usual, strict=True):
        final.append(b.move_axis(b.slice(stack, {0: range(count)[:: -1 if backwards else 1]}), 0, axis))
    return tuple(final)
