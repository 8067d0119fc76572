"""Under `--hop`, the samples are the hops of one stream, and each one that finds the window full gives an answer."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from mcuplan.errors import UsageError
from mcuplan.integers import ceil_div
from mcuplan.ir.graph import Array, Tensor
from mcuplan.ir.program import Port
from mcuplan.plans import Plan
from mcuplan.verification.samples import SAMPLES, random_samples


def answers_to(plan: Plan, samples: int) -> int:
    """How many of so many samples give outputs."""
    if plan.waiting_runs and samples <= plan.waiting_runs:
        raise UsageError(f"{samples} hops do not fill the window, which takes {plan.waiting_runs + 1}")
    return samples - plan.waiting_runs


def random_inputs(plan: Plan, answers: int, seed: int) -> list[Array]:
    """Enough samples for so many answers. A stream is cut from random windows of several patterns."""
    ports, count = _fed_ports(plan), answers + plan.waiting_runs
    inputs = random_samples([port.tensor for port in ports], count, seed, plan.graph)
    for position, port in enumerate(ports):
        if port.window:
            size, length = port.window.count, ceil_div(count * port.tensor.count, SAMPLES)
            (windows,) = random_samples([port.window], SAMPLES * ceil_div(length, size), seed, plan.graph)
            stream = windows.reshape(SAMPLES, -1)[:, :length].ravel()
            inputs[position] = stream[: inputs[position].size].reshape(inputs[position].shape)
    return inputs


def whole_inputs(plan: Plan, inputs: list[Array]) -> dict[Tensor, Array]:
    """What the model in the file is given for each answer: whole windows, and the other inputs as they are."""
    whole = {}
    for port, values in zip(_fed_ports(plan), inputs, strict=True):
        if port.window:
            first = (plan.waiting_runs + 1) * port.tensor.count - port.window.count
            windows = sliding_window_view(values.ravel(), port.window.count)[first :: port.tensor.count]
            whole[port.window] = np.array(windows).reshape(-1, *port.window.shape)
        else:
            whole[port.tensor] = values[plan.waiting_runs :]
    return whole


def _fed_ports(plan: Plan) -> list[Port]:
    return [port for entry in plan.entries for port in entry.inputs if port.storage != "state"]
