"""Rows where there are no data are marked, and ordinary new rows are not."""

import numpy as np
import pytest

from bayesgp.fits.extrapolation import Region

RNG = np.random.default_rng


@pytest.mark.parametrize("width", [2, 8])
def test_a_broken_correlation_is_outside_in_any_units(width):
    X = RNG(0).uniform(size=(80, width))
    X[:, 1] = X[:, 0] + 0.02 * RNG(1).normal(size=80)
    new = np.full((2, width), 0.5)
    new[:, :2] = [0.2, 0.2], [0.2, 0.8]
    units = np.logspace(-6, 6, width)
    assert list(Region(1e3 + X * units).excludes(1e3 + new * units)) == [False, True]


def test_the_middle_of_a_ring_and_a_gap_in_one_input_are_outside():
    angle = RNG(0).uniform(0, 2 * np.pi, 100)
    ring = np.c_[np.cos(angle), np.sin(angle)] + 0.03 * RNG(1).normal(size=(100, 2))
    assert list(Region(ring).excludes(np.array([[0.0, 0.0], [0.7, 0.7]]))) == [True, False]
    gapped = np.c_[np.r_[np.linspace(0, 3, 30), np.linspace(7, 10, 30)]]
    assert list(Region(gapped).excludes(np.c_[[5.0, 3.2, 11.0, 13.0]])) == [True, False, False, True]


def test_values_between_repeated_levels_are_inside():
    assert not Region(np.c_[np.repeat([0.0, 1.0, 2.0], 20)]).excludes(np.c_[[0.5, 1.7]]).any()


@pytest.mark.parametrize(("rows", "width"), [(60, 1), (60, 3), (200, 30), (3000, 2)])
@pytest.mark.parametrize("law", ["uniform", "normal"])
def test_ordinary_new_rows_are_inside(rows, width, law):
    X = getattr(RNG(0), law)(size=(rows + 1000, width))
    assert Region(X[:rows]).excludes(X[rows:]).mean() < 0.03
