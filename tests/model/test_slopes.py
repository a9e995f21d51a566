"""Integrated slopes agree with least squares, whatever the design and however vague their prior."""

import numpy as np
import pandas as pd
import pymc as pm
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import bayesgp as bg
from bayesgp import kernels as k
from bayesgp.data.reading import training_set
from bayesgp.model.priors.slopes import slope_root
from bayesgp.model.reading import read_model
from bayesgp.optimize.objective import Objective
from bayesgp.solvers import exact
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
    return slope_root(data, data.scales().x_scale, ~data.encoder.coded)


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


def trial(unit):
    rng = np.random.default_rng(1)
    X = np.c_[rng.uniform(0, 5, 50), rng.integers(0, 2, 50)]
    return X * [unit, 1], 100 + X @ [2, 3] + rng.normal(size=50)


@pytest.mark.parametrize(("unit", "sd"), [(2e4, 200), (1, 1e6), (2e4, 1e8)])
def test_a_vague_prior_gives_least_squares(unit, sd):
    X, y = trial(unit)
    with pm.Model() as model:
        mean = pm.Normal("a", 0, sd) + X @ pm.Normal("b", 0, sd, shape=2)
        bg.Marginal("y", X, y, kernel=k.SE(1.0, 1e-3), noise=pm.HalfNormal("s", 2), mean=mean)
    fit, (slopes, errors) = quick_fit(model, "ml"), least_squares(X, y)
    assert_reports(fit.summary().loc["b[1]"], slopes[1], errors[1], 0.03)
    effect = bg.effects(fit, 1, slope=True).to_dataframe().iloc[0]
    assert_allclose(effect["mean"], slopes[1], rtol=1e-3)
    assert_allclose(effect["upper"] - effect["lower"], 2 * 1.645 * errors[1], rtol=1e-2)

    Q = np.linalg.qr(np.c_[np.ones(50), X])[0]
    fitted, leverage = Q @ (Q.T @ y), (Q**2).sum(axis=1)
    variance, found = ((y - fitted) ** 2).sum() / 47, fit.predict(X, noise=False)
    assert_allclose(found["mean"], fitted, atol=1e-3)
    assert_allclose(found["sd"], np.sqrt(variance * leverage), rtol=1e-3)
    alone = stats.norm(0, np.sqrt(variance / (1 - leverage))).logpdf((y - fitted) / (1 - leverage))
    assert_allclose(fit.criteria["nlp_loo"], -alone.sum(), rtol=1e-3)


@pytest.mark.parametrize("negative", [False, True])
def test_weight_space_agrees_with_function_space(negative, monkeypatch):
    X, y = trial(1)
    with pm.Model() as model:
        mean = pm.Normal("a", 100, 3) + X @ pm.Normal("b", 0, pm.HalfNormal("tau"), shape=2)
        bg.Marginal("y", X, y, kernel=k.SE(pm.HalfNormal("l"), 0.7), noise=1.0, mean=mean)
    problem = read_model(model)
    kernel, X, residual, variance = problem.process.arguments(problem.prior.theta(problem.prior.initial))
    variance[:2] = -30.0 if negative else 2.0
    new, (rest, features) = X[:5] + 0.3, kernel.parts

    def answers():
        gp = exact.Exact().condition(kernel, X, residual, variance)
        found = [gp.nle(), *gp.leave_one_out(), *gp.nle_gradient()[:3], *gp.gradient("nlp_loo")[:3]]
        found += gp.project(lambda rows: features.design(rows)[0], np.eye(3))
        found += gp.held_out(new, residual[:5], np.ones(5), "nlp").gradient[:3]
        for term in (None, rest, features):
            found += [
                *gp.predict(new, term),
                gp.mean(new, term),
                gp.covariance(new, term),
                gp.gains(new, term),
            ]
        return type(gp), np.concatenate(found, axis=None)

    plain, expected = answers()
    monkeypatch.setattr(exact, "VAGUE", 0.0)
    other, found = answers()
    assert other is not plain
    assert_allclose(found, expected, rtol=1e-7, atol=1e-9)


def test_many_noisy_copies_of_an_input_are_not_over_fitted():
    rng = np.random.default_rng(0)
    x = rng.normal(size=460)
    X, y = x[:, None] + 0.1 * rng.normal(size=(460, 35)), x + rng.normal(size=460)
    found = quick_fit(bg.gp_model(X[:60], y[:60], mean="linear", ard=False)).predict(X[60:])["mean"]
    # The noise's sd is 1, and least squares would err by about 1.6.
    assert np.std(np.asarray(found) - y[60:]) < 1.15
