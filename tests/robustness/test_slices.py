"""The first cases of the two long runs, `make fuzz` and `make differential`."""

import pytest

from tests.robustness.differential import compare
from tests.robustness.fuzz import fuzz


@pytest.mark.parametrize("first", [0, 200])
def test_fuzzing(first):
    assert set(map(fuzz, range(first, first + 200))) == {"refused", "compiled", "ran clean"}


SLICES_THAT_ARE_HARD_TO_PRICE = [1433, 1729, 2411, 2595, 3050]
CODE_THAT_GCC_MAY_WARN_OF = [1935, 2370]


@pytest.mark.parametrize("number", [*range(12), *SLICES_THAT_ARE_HARD_TO_PRICE, *CODE_THAT_GCC_MAY_WARN_OF])
def test_differential(number):
    assert compare(number) == "matched"
