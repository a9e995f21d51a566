"""Posteriors of several ridges or modes, against sums over a grid."""

import numpy as np
import pandas as pd
import pymc as pm
import pytest
from scipy import stats
from scipy.special import softmax

import bayesgp as bg
from bayesgp._parallel.run import Run
from bayesgp.methods.nuts import direct, mixture
from bayesgp.model.reading import read_model
from bayesgp.optimize.mode import find_mode
from tests.helpers import base_data, quick_fit

USED = "Route: a mixture"


def log_evidence(K, y):
    return -0.5 * (np.linalg.solve(K, y) @ y + np.linalg.slogdet(K)[1])


def test_substitutes_are_inputs_that_others_determine_and_that_have_their_own_lengthscale():
    X, y = base_data(30)
    X = pd.DataFrame(X[:, :2], columns=["a", "b"]).assign(site=["x", "y", "z"] * 10)
    summed = X.assign(total=X["a"] + X["b"])
    models = bg.gp_model(X, y), bg.gp_model(summed, y, ard=False), bg.gp_model(summed, y)
    assert [mixture.has_substitutes(read_model(model)) for model in models] == [False, False, True]


def test_two_inputs_that_stand_in_for_each_other_get_their_shares():
    rng = np.random.default_rng(0)
    x = rng.uniform(size=80)
    y = np.sin(12 * x) + 0.1 * rng.normal(size=80)
    with pm.Model() as model:
        kernel = bg.kernels.SE(pm.LogNormal("ls", [0.5, 2.0], 2.0, shape=2), 1.0)
        bg.Marginal("y", np.c_[x, 1 - x], y, kernel=kernel, noise=0.1)
    fit = quick_fit(model, "nuts")

    # The evidence depends only on the one lengthscale that the two amount to.
    joint = np.linspace(-3.5, -0.5, 61)
    K = np.exp(-0.5 * ((x[:, None] - x) / np.exp(joint)[:, None, None]) ** 2) + 0.01 * np.eye(80)
    a, b = np.meshgrid(*[np.linspace(-4, 12, 801)] * 2)
    log_density = np.interp(-np.logaddexp(-2 * a, -2 * b) / 2, joint, log_evidence(K, y))
    weights = softmax(log_density + stats.norm(0.5, 2).logpdf(a) + stats.norm(2, 2).logpdf(b))
    first, second = np.log(fit.idata.posterior["ls"].values.reshape(-1, 2).T)
    assert USED in repr(fit) and fit.summary()["ess_bulk"].min() > 2000
    assert np.mean(first > second) == pytest.approx(weights[a > b].sum(), abs=0.025)
    assert second.mean() == pytest.approx((weights * b).sum(), abs=0.15)


def two_modes(X, y):
    """The data tell only the square of `a`, and the prior favors one sign."""
    with pm.Model() as model:
        kernel = bg.kernels.SE(0.3, 1.0)
        bg.Marginal("y", X, y + 9, kernel=kernel, noise=0.3, mean=pm.Normal("a", 0.7, 3, initval=0.0) ** 2)
    return model


def test_chains_that_stay_in_separate_modes_give_way_to_it(monkeypatch):
    monkeypatch.setattr(direct, "MORE_DRAWS", 100)
    (X, y), a = base_data(12), np.linspace(-5, 5, 1001)
    fit = quick_fit(two_modes(X, y), "nuts")
    K = np.exp(-0.5 * (((X[:, None] - X) / 0.3) ** 2).sum(axis=2)) + 0.09 * np.eye(12)
    weights = softmax([log_evidence(K, y + 9 - s * s) for s in a] + stats.norm(0.7, 3).logpdf(a))
    assert USED in repr(fit)
    assert np.mean(fit.idata.posterior["a"].values > 0) == pytest.approx(weights[a > 0].sum(), abs=0.025)


def test_a_mixture_that_misses_what_the_chains_saw_is_refused(monkeypatch):
    learn = mixture._learn
    monkeypatch.setattr(
        mixture, "_learn", lambda log, *rest: learn(lambda z: log(z) - 1e3 * (z[:, 0] < 0), *rest)
    )
    mode = find_mode(read_model(two_modes(*base_data(12))), 1, Run(0))
    seen = np.random.default_rng(0).normal([[[3.0]], [[-3.0]]], 0.1, (2, 50, 1))
    assert mixture.sample_mixture(mode, Run(0), direct.Settings(2, 50, None, None), seen) is None
