"""What users are told of a run that yields: work that overruns a slice, and the work around streamed rows."""

import itertools
import math
import warnings
from typing import NamedTuple

from mcuplan.errors import ModelWarning
from mcuplan.plans import Plan
from mcuplan.schedule.slices import pieces_of


def warn_of_long_calls(plan: Plan) -> None:
    limit = plan.options.slice_cycles or math.inf
    longest: dict[str, float] = {}
    for piece in itertools.chain.from_iterable(pieces_of(plan.schedule, plan.options)):
        if piece.cycles > limit:
            name = str(plan.layers[piece.layer].operator or f"the transfer in layer {piece.layer}")
            longest[name] = max(piece.cycles, longest.get(name, 0))
    if longest:
        lines = [f"{name} runs for about {cycles:,.0f} cycles at a stretch" for name, cycles in longest.items()]
        heading = f"some work cannot be cut into slices of {limit:,} cycles:"
        warnings.warn("\n  ".join([heading, *lines]), ModelWarning, stacklevel=2)


class RowWork(NamedTuple):
    """The estimated cycles that a run with a streamed input spends around its rows."""

    most_between_rows: int
    mean_between_rows: int
    after_last_row: int
    """With every branch taken, and every loop run once."""


def work_around_rows(plan: Plan) -> RowWork | None:
    if not plan.streamed:
        return None
    stretches = [0.0]
    for piece in itertools.chain.from_iterable(pieces_of(plan.schedule, plan.options)):
        if piece.layer == 0:  # That is the layer which reads the input.
            stretches.append(0)
        stretches[-1] += piece.cycles
    *between, after = stretches
    return RowWork(round(max(between)), round(sum(between) / (plan.streamed.rows - 1)), round(after))
