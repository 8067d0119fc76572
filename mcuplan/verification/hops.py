"""Under `--hop` or `--front-end`, the samples are the runs of a stream, and only some of them give an answer."""

from collections.abc import Sequence

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from mcuplan.errors import UsageError
from mcuplan.formats.samples import Samples
from mcuplan.integers import ceil_div
from mcuplan.ir.graph import Array, Tensor
from mcuplan.ir.program import Port
from mcuplan.plans import Plan
from mcuplan.verification.samples import SAMPLES, random_samples


def answers_to(plan: Plan, samples: int) -> int:
    """How many of a stream's samples give outputs."""
    if plan.answers.first and samples <= plan.answers.first:
        unit = "runs" if plan.front_end else "hops"
        raise UsageError(f"{samples} {unit} do not fill the window, which takes {plan.answers.first + 1}")
    return plan.answers.among(samples)


def answers_by_stream(plan: Plan, samples: Samples) -> list[int]:
    return [answers_to(plan, count) for count in samples.streams or [samples.count]]


def random_inputs(plan: Plan, answers: int, seed: int) -> list[Array]:
    """Enough samples for so many answers. A stream of rows is cut from random windows of several patterns."""
    ports, count = fed_ports(plan), plan.answers.runs_for(answers)
    inputs = random_samples([port.tensor for port in ports], count, seed, plan.graph)
    for position, port in enumerate(ports):
        if port.window and not plan.front_end:
            window, length = port.window.tensor, ceil_div(count * port.tensor.count, SAMPLES)
            (windows,) = random_samples([window], SAMPLES * ceil_div(length, window.count), seed, plan.graph)
            stream = windows.reshape(SAMPLES, -1)[:, :length].ravel()
            inputs[position] = stream[: inputs[position].size].reshape(inputs[position].shape)
    return inputs


def whole_inputs(plan: Plan, inputs: Sequence[Array]) -> dict[Tensor, Array]:
    """What the model in the file is given for each answer: whole windows, and the other inputs as they are.

    Behind a front end, a window's `inputs` must be its converted output in each run.
    """
    first, period = plan.answers
    return {
        (port.window or port).tensor: np.array(
            windows_of(plan, port.window.tensor, values, first) if port.window else values[first::period]
        )
        for port, values in zip(fed_ports(plan), inputs, strict=True)
    }


def windows_of(plan: Plan, window: Tensor, rows: Array, first: int) -> Array:
    """A view of the window at each answer, given the rows of each run and the run of the first answer."""
    size, period = rows[0].size, plan.front_end.cadence.period if plan.front_end else 1
    windows = sliding_window_view(rows[first % period :: period].ravel(), window.count)
    start = (first // period + 1) * size - window.count
    return np.asarray(windows[start :: plan.answers.period // period * size].reshape(-1, *window.shape))


def fed_ports(plan: Plan) -> list[Port]:
    return [port for entry in plan.entries for port in entry.inputs if port.storage != "state"]
