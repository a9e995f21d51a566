"""Integrated slopes agree with least squares, whatever the design and however vague their prior."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import bayesgp as bg
from bayesgp.data.reading import training_set
from bayesgp.model.priors.slopes import slope_root
from bayesgp.model.reading import read_model
from bayesgp.optimize.objective import Objective
from tests.helpers import quick_fit


def least_squares(X, y):
    """Return the slopes and their standard errors."""
    inverse = np.linalg.pinv(design := np.c_[np.ones(len(y)), X])
    slopes = inverse @ y
    variance = ((y - design @ slopes) ** 2).sum() / (len(y) - design.shape[1])
    return slopes[1:], np.sqrt(variance * (inverse**2).sum(axis=1))[1:]


def assert_reports(row, slope, error, tolerance):
    ends = slope + 1.645 * error * np.array([-1, 1])
    assert_allclose(row[["5%", "95%"]].astype(float), ends, atol=tolerance * error)


@pytest.mark.parametrize("gap", [0.1, 0.001])
def test_slopes_of_correlated_inputs(gap):
    a, e, z = np.random.default_rng(1).normal(size=(3, 100))
    X, y = pd.DataFrame({"before": a, "after": a + gap * e}), gap * (5 * e + z)
    model = bg.gp_model(X, y, mean="linear")
    slopes, errors = least_squares(X, y)
    assert_reports(quick_fit(model).summary().loc["slope[after]"], slopes[1], errors[1], 1.0)
    assert Objective(read_model(model)).compiled


def root_of(X):
    data = training_set(X, np.arange(len(X), dtype=float))
    return slope_root(data, data.scales().x_scale)


def test_chance_and_exact_collinearity_hardly_widen_the_prior():
    Z = np.random.default_rng(0).normal(size=(60, 80))
    table = pd.DataFrame({"x": Z[:, 0], "c": list("abc") * 20})
    for X in (Z, Z[:, :20], np.c_[Z[:, :2], Z[:, :2].sum(axis=1)], table):
        root = root_of(X)
        assert_allclose(root, np.eye(len(root)), atol=0.05)


def test_the_prior_reaches_the_effect_of_a_rare_category():
    X = pd.DataFrame({"c": ["a", "b"] * 49 + ["rare"] * 2})
    effect = 1 / (X["c"] == "rare").std()
    assert effect / 2 < np.linalg.norm(root_of(X)[2]) < effect
