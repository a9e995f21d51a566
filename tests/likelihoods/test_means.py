"""Means under an exponential link: exact where data inform them, and never ruled by an unknown tail."""

from functools import cache

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import bayesgp as bg
from bayesgp.fits.predictive import Part, Predictive
from bayesgp.likelihoods import Binomial, NegativeBinomial, Poisson
from bayesgp.likelihoods.gaussian import Gaussian
from bayesgp.likelihoods.transformed import BoxCox, Log
from tests.helpers import quick_fit

Y = np.array([1.0, 100.0])
EXPONENTIAL = {
    "log": Log(Gaussian(0.2)).trained_on(Y),
    "box-cox": BoxCox(Gaussian(0.2), 0.01, 2.0).trained_on(Y),
    "poisson": Poisson().trained_on(Y).noiseless(),
    "exposure": NegativeBinomial(2.0, "n").trained_on(Y, 9 * Y).given(np.array([500.0])).noiseless(),
}


def mixture(likelihood, weights, mean, sd):
    mean, sd = np.broadcast_arrays(np.atleast_2d(mean).astype(float), sd)
    return Predictive([Part.of(np.c_[weights], mean, sd**2.0, [likelihood] * len(mean))])


@pytest.mark.parametrize("name", EXPONENTIAL)
def test_a_mean_is_inside_its_interval_however_small_large_or_uncertain_y_is(name):
    mean, sd = (grid.ravel() for grid in np.meshgrid([-60, -15, 0, 4, 12], [0.01, 1, 3, 6, 12, 40]))
    found = mixture(EXPONENTIAL[name], [1.0], mean, sd)
    center, spread = found.moments()
    assert ((found.quantile(0.01) <= center) & (center <= found.quantile(0.99))).all()
    assert (center <= 3.001 * np.maximum(found.quantile(0.5), 500 if name == "exposure" else 100)).all()
    assert np.isfinite(spread).all()


@pytest.mark.parametrize("name", EXPONENTIAL)
@pytest.mark.parametrize(("mean", "sd"), [(2, 20), (60, 1)])
def test_a_rare_wild_draw_or_member_hardly_moves_the_mean(name, mean, sd):
    usual = mixture(EXPONENTIAL[name], [1.0], 2, 0.1)
    both = mixture(EXPONENTIAL[name], [0.998, 0.002], [[2], [mean]], np.c_[[0.1, sd]])
    assert_allclose(both.moments()[0], usual.moments()[0], rtol=0.01)


def test_a_wild_member_hardly_moves_a_stack_with_a_normal_one():
    members = [mixture(Gaussian(1.0), [1.0], 20, 1), mixture(EXPONENTIAL["log"], [1.0], 3, 25)]
    assert Predictive.mixed(members, [0.99, 0.01]).moments()[0] == pytest.approx(20, abs=0.5)


@pytest.mark.parametrize(("mean", "sd"), [(2, 0.3), (-30, 1.4), (15, 1.4), (0, 2)])
def test_ordinary_moments_are_exact_also_far_beyond_the_training_values(mean, sd):
    law = stats.lognorm(np.hypot(sd, 0.2), scale=np.exp(mean))
    assert_allclose(mixture(EXPONENTIAL["log"], [1.0], mean, sd).moments(), [[law.mean()], [law.std()]])


def test_far_from_skewed_inputs_a_log_transform_predicts_on_the_scale_of_y():
    rng = np.random.default_rng(3)
    X = rng.lognormal(0, 1.3, (240, 2))
    y = X[:, 0] ** 2 * X[:, 1] * rng.lognormal(0, 0.2, 240)
    fit = quick_fit(bg.gp_model(X[:40], y[:40], transform="log"), "laplace", draws=100)
    found = fit.predict(X[40:], prob=0.99)
    assert (found["mean"] < found["upper"]).all()
    assert fit.score(X[40:], y[40:])["mse"] == pytest.approx(np.mean((y[40:] - found["mean"].values) ** 2))
    assert fit.score(X[40:], y[40:])["mse"] < 2 * np.mean(y[40:] ** 2)


@pytest.mark.parametrize("likelihood", [Gaussian(0.3), EXPONENTIAL["log"], Poisson()])
def test_the_median_halves_a_mixture(likelihood):
    found = mixture(likelihood, [0.3, 0.7], [[0.0], [3.0]], 0.5)
    assert_allclose(found.quantile(0.5), np.median(found.draw(20_000, np.random.default_rng(0))), rtol=0.02)


def test_box_cox_puts_nothing_below_zero_in_a_stack():
    members = [mixture(BoxCox(Gaussian(0.2), 1.0, 0.0), [1.0], -1, 1), mixture(Gaussian(1.0), [1.0], 0, 3)]
    assert Predictive.mixed(members, [1 - 1e-6, 1e-6]).quantile(0.05) == pytest.approx(0, abs=1e-9)


# Eight rows: few enough for importance sampling from the prior, which knows nothing of EP.
x, COUNTS = np.arange(8.0), np.array([0, 0, 0, 0, 0, 0, 0, 3])
NEW = np.array([1.0, 3.0, 1.5, 4.5])
COUNTED = {
    "poisson": (Poisson("n"), lambda y, rate: stats.poisson.logpmf(y, 50 * rate), np.exp),
    "negative-binomial": (
        NegativeBinomial(5.0, "n"),
        lambda y, rate: stats.nbinom.logpmf(y, 5, 5 / (5 + 50 * rate)),
        np.exp,
    ),
    "binomial": (Binomial("n"), lambda y, share: stats.binom.logpmf(y, 50, share), stats.logistic.cdf),
}


@cache
def zeros(name):
    """Return a fit, and draws of the rate at `x` and `NEW` with each row's log likelihood."""
    likelihood, log_density, inverse = COUNTED[name]
    options = {"kernel": bg.kernels.SE(3.0), "likelihood": likelihood, "mean": -9.0}
    fit = quick_fit(bg.gp_model(pd.DataFrame({"x": x, "n": 50}), COUNTS, **options), starts=1)
    K = fit.summary().loc["amplitude", "value"] ** 2 * np.exp(
        -(np.subtract.outer(*[np.r_[x, NEW]] * 2) ** 2) / 18
    )
    rate = inverse(np.random.default_rng(0).multivariate_normal(np.full(12, -9.0), K, 200_000, method="eigh"))
    return fit, 50 * rate, log_density(COUNTS, rate[:, :8])


@pytest.mark.parametrize("name", COUNTED)
@pytest.mark.parametrize("noise", [True, False])
def test_at_and_between_zeros_the_mean_is_that_of_the_exact_posterior(name, noise):
    fit, expected, log_density = zeros(name)
    exact = np.average(expected[:, 8:], axis=0, weights=np.exp(log_density.sum(axis=1)))
    found = fit.predict(pd.DataFrame({"x": NEW, "n": 50}), noise=noise)
    assert_allclose(found["mean"], exact, rtol=0.25)


def test_a_left_out_zero_has_the_mean_of_the_exact_posterior():
    fit, expected, log_density = zeros("poisson")
    weights = np.exp(log_density.clip(-700) @ (1 - np.eye(8)))
    exact = np.average(expected[:, :8], axis=0, weights=weights)
    assert_allclose(fit.left_out().moments()[0][1:6], exact[1:6], rtol=0.3)


def test_the_sparse_solver_corrects_as_the_exact_one_does():
    options = {"kernel": bg.kernels.SE(3.0), "likelihood": Poisson("n"), "mean": -9.0}
    model = bg.gp_model(pd.DataFrame({"x": x, "n": 50}), COUNTS, solver=bg.solvers.Sparse(7), **options)
    new = pd.DataFrame({"x": NEW, "n": 50})
    found, exact = (fit.predict(new)["mean"] for fit in (quick_fit(model, starts=1), zeros("poisson")[0]))
    assert_allclose(found, exact, rtol=0.05)


def test_effects_have_the_mean_of_predict_among_zeros():
    fit, X = zeros("poisson")[0], pd.DataFrame({"x": NEW[:2], "n": 50})
    assert_allclose(bg.effects(fit, "x", grid=NEW[:2])["mean"], fit.predict(X)["mean"], rtol=1e-6)
