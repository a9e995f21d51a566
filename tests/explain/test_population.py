"""With `Group`, an effect is that of the population from which the levels are a sample."""

import numpy as np
import pandas as pd
import pymc as pm
import pytest
from numpy.testing import assert_allclose

import bayesgp as bg
from bayesgp import kernels as k
from bayesgp.likelihoods.gaussian import Gaussian
from bayesgp.likelihoods.transformed import Log
from tests.helpers import quick_fit

rng = np.random.default_rng(0)
SUBJECT, WEEK = np.repeat(np.arange(8), 4), np.tile(np.arange(4.0), 8)
X = pd.DataFrame({"week": WEEK, "treated": SUBJECT % 2, "site": SUBJECT // 2, "subject": SUBJECT})
Y = np.sin(WEEK) + SUBJECT % 2 + rng.normal(0, 0.7, 8)[SUBJECT] + rng.normal(0, 0.2, 32)
ONE_SD = 0.6826894921

# Each kernel takes columns by position, so that it can be evaluated on an array too.
SHARED = k.SE([2.0, 1.5], 1.0, columns=[0, 1])
SITE, OFFSET = k.Group(0.4, columns=2), k.Group(0.7, columns=3)
CURVE = k.Group(0.3, columns=3) * k.SE(1.5, 1.0, columns=0)
KERNEL = SHARED + SITE + OFFSET + CURVE


def fixed(y=Y, **options):
    with pm.Model() as model:
        bg.Marginal("y", X, y, kernel=KERNEL, **options)
    return quick_fit(model)


def average_of(kernel, *settings):
    """Return the posterior mean and sd of a term's average over the rows, or of the difference of two."""
    new = np.vstack([X.assign(**each) for each in settings])
    weights = np.repeat([1, -1][: len(settings)], 32) / 32
    cross = weights @ kernel(new, X)
    gain = np.linalg.solve(KERNEL(X) + 0.04 * np.eye(32), cross)
    return gain @ Y, np.sqrt(weights @ kernel(new) @ weights - gain @ cross)


def mean_and_sd(effect):
    return effect["mean"].values.ravel()[-1], (effect["upper"] - effect["mean"]).values.ravel()[-1]


def test_the_band_is_that_of_the_terms_that_all_levels_share():
    fit = fixed(noise=0.2)
    found = bg.effects(fit, "week", grid=[1.5], prob=ONE_SD)
    assert_allclose(mean_and_sd(found), average_of(SHARED, {"week": 1.5}), rtol=1e-6)
    found = bg.effects(fit, "treated", slope=True, prob=ONE_SD)
    assert_allclose(mean_and_sd(found), average_of(SHARED, {"treated": 1}, {"treated": 0}), rtol=1e-6)
    found = bg.effects(fit, "week", by="site", grid={"week": [1.5], "site": [3]}, prob=ONE_SD)
    assert_allclose(mean_and_sd(found), average_of(SHARED + SITE, {"week": 1.5, "site": 3}), rtol=1e-6)


def test_an_estimated_level_has_the_error_of_a_mean_of_offsets():
    """With nothing shared but the constant, the textbook answer is √((τ² + σ²/4) / 8)."""
    kernel = k.SE(1.0, 1e-6, columns="week") + k.Group(0.7, columns="subject")
    fit = quick_fit(bg.gp_model(X[["week", "subject"]], Y, kernel=kernel, noise=0.2))
    found = bg.effects(fit, "week", grid=[1.0], prob=ONE_SD)
    assert_allclose(mean_and_sd(found), [Y.mean(), np.sqrt((0.49 + 0.01) / 8)], rtol=1e-3)


@pytest.mark.parametrize(
    ("y", "options", "noise"),
    [
        (np.exp(Y), {"likelihood": Log(Gaussian(0.2))}, 0.04),
        (rng.poisson(9 * np.exp(Y)), {"likelihood": "poisson"}, 0),
    ],
    ids=["log", "poisson"],
)
def test_under_a_log_link_the_levels_are_averaged_in_the_units_of_y(y, options, noise):
    fit, new = fixed(y, **options), X.assign(week=1.5, site=-1, subject=-1)
    found = bg.effects(fit, "week", grid=[1.5])
    assert found["mean"].item() == pytest.approx(float(fit.predict(new)["mean"].mean()), rel=1e-6)
    shared = fit.sample_functions(new, draws=8000, seed=0, term="se").values
    curves = np.exp(shared + (0.4**2 + 0.7**2 + 0.3**2 + noise) / 2).mean(axis=1)
    assert_allclose([found["lower"].item(), found["upper"].item()], np.quantile(curves, [0.05, 0.95]), 0.04)


def test_a_stack_pools_the_levels_of_each_member_that_has_them():
    fits = {"groups": fixed(noise=0.2), "none": quick_fit(bg.gp_model(X[["week"]], Y))}
    stack = bg.stack(fits, {"groups": 3, "none": 1})
    expected = stack.predict(X.assign(week=1.5, site=-1, subject=-1))["mean"].mean()
    assert bg.effects(stack, "week", grid=[1.5])["mean"].item() == pytest.approx(float(expected))
