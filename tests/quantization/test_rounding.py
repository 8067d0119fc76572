"""The parts that choose weights, each against plain least squares or a search of all choices."""

import itertools

import numpy as np
import pytest

from mcuplan.ir.grids import Grid, Span
from mcuplan.quantization.regression import Aim, refitted, rounded_in_blocks
from mcuplan.quantization.rounding import full_scales, rounded_plainly
from tests.quantization.support import normal


def correlated(pixels, depth):
    return normal(1, pixels, 6) @ normal(6, depth, seed=2) + 0.3 * normal(1, pixels, depth, seed=3)


def error(patches, filters, rounded):
    return np.square(patches @ (filters - rounded.real).mT).mean()


@pytest.mark.parametrize(("bits", "depth"), [(2, 40), (4, 40), (8, 40), (3, 1100)])
def test_later_weights_make_up_for_the_rounding_of_earlier_ones(bits, depth):
    patches, filters = correlated(3000, depth), normal(1, 8, depth, seed=4)
    scales = full_scales(filters, bits)
    rounded = rounded_in_blocks(filters, patches[:, :2000], scales, bits)
    unseen = patches[:, 2000:]
    assert error(unseen, filters, rounded) < error(unseen, filters, rounded_plainly(filters, scales, bits)) / 4
    assert max(-(2 ** (bits - 1)), -127) <= rounded.steps.min() <= rounded.steps.max() < 2 ** (bits - 1)


def test_it_comes_close_to_the_best_of_all_roundings():
    patches, filters = correlated(2000, 6), normal(1, 30, 6, seed=4)
    rounded = rounded_in_blocks(filters, patches, full_scales(filters, 2), 2)
    choices = np.array(list(itertools.product(range(-2, 2), repeat=6)))
    misses = filters[0][:, None] - choices * rounded.scales[0][:, None]
    least = np.einsum("cni,ij,cnj->cn", misses, np.cov(patches[0].T), misses).min(axis=1).mean()
    assert error(patches, filters, rounded) < 1.5 * least


def test_a_refit_undoes_a_gain_and_an_offset_in_its_inputs():
    exact, filters, bias = normal(1, 4000, 10), normal(1, 5, 10, seed=2), normal(1, 1, 5, seed=3)
    sums, seen = exact @ filters.mT + bias, 0.8 * exact + 0.5
    rounded, new_bias = refitted(filters, bias, Aim(seen, sums), 8, np.zeros(()))
    assert np.abs(seen @ rounded.real.mT + new_bias - sums).max() < 0.02 * np.abs(sums).max()


@pytest.mark.parametrize("bits", [8, 16])
@pytest.mark.parametrize("span", [Span(0, 6), Span(-0.3, 11), Span(-5, 0), Span(0, 0)])
def test_a_grid_holds_its_span_and_zero(span, bits):
    grid, values = Grid.covering(span, bits), np.array([*span, 0], np.float32)
    assert grid.snapped(values)[2] == 0
    assert np.abs((grid.stored(values).astype(int) - grid.zero_point) * grid.scale - values).max() <= 0.501 * grid.scale
