"""The first cases of the two long runs, `make fuzz` and `make differential`."""

import pytest

from tests.robustness.differential import compare
from tests.robustness.fuzz import fuzz


@pytest.mark.parametrize("first", [0, 200])
def test_fuzzing(first):
    assert set(map(fuzz, range(first, first + 200))) == {"refused", "compiled", "ran clean"}


# The later ones have slices of single runs, short runs under clang, and a padded pool that gcc -O3 inlines.
@pytest.mark.parametrize("number", [*range(12), 1433, 1729, 1935])
def test_differential(number):
    assert compare(number) == "matched"
