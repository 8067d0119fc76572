"""Finds the first element in which a run differs from what was expected."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass

import numpy as np

from mcuplan.ir.graph import Array, Operator, Tensor
from mcuplan.verification.margins import rows_of
from mcuplan.verification.result import Difference

Margins = Callable[[Tensor, Array], Array | float]
"""How far each element of a tensor may be off, given the rows that are expected."""


@dataclass(frozen=True)
class Observed:
    """A tensor's values with a first axis of samples, and the operator that had just computed them."""

    tensor: Tensor
    values: Array
    operator: Operator | None = None


def first_difference(
    observations: Iterable[Observed],
    expected: Mapping[Tensor, Array],
    margins: Margins,
    is_exact_at_infinity: bool = True,
) -> Difference | None:
    """Unless it `is_exact_at_infinity`, the largest float passes for an infinity of the same sign."""
    found = []
    for seen in observations:
        tensor = seen.tensor
        got, wanted = rows_of(tensor, seen.values), rows_of(tensor, expected[tensor])
        wrong = got != wanted
        if wrong.any() and np.any(margin := margins(tensor, wanted)):
            wrong &= ~np.isclose(got.astype(np.float64), wanted, rtol=0, atol=margin)
        if got.dtype.kind == "f":
            wrong &= ~(np.isnan(got) & np.isnan(wanted))
            if not is_exact_at_infinity:
                wrong &= np.nan_to_num(wanted, nan=np.nan) != got
        if wrong.any():
            sample, index = divmod(int(wrong.argmax()), got.shape[1])
            shape = (*tensor.shape, 2) if tensor.dtype.kind == "c" else tensor.shape
            element = tuple(map(int, np.unravel_index(index, shape)))
            values = got[sample, index].item(), wanted[sample, index].item()
            operator = str(seen.operator) if seen.operator else None
            found.append(Difference(operator, tensor.name, sample, element, *values, int(wrong[sample].sum())))
    return min(found, key=lambda difference: difference.sample, default=None)
