"""A signal within tight clusters of rows lies far below their spread, and is no noise."""

import numpy as np
import pandas as pd
import pymc as pm
import pytest
from scipy import stats

import bayesgp as bg
from bayesgp.model.reading import read_model
from bayesgp.model.tracing.prior_draws import draw_prior
from tests.helpers import base_data, quick_fit


def bursts(span=1e6, trend=5.0, cycle=1.0):
    """Four bursts of 20 rows, each 8 long. Calling the cycle noise costs an error of 0.7."""
    rng = np.random.default_rng(1)
    t = np.repeat([0, 0.3, 0.55, 1], 20) * span + rng.uniform(0, 8, 80)
    X = pd.DataFrame({"t": t, "other": rng.normal(size=80)})
    return X, cycle * np.cos(1.5 * t) + trend * (t / span) ** 2 + rng.normal(0, 0.1, 80)


def error(X, y, method="map", options=None, **model):
    new = np.arange(len(y)) % 4 == 0
    fit = quick_fit(bg.gp_model(X[~new], y[~new], **model), method, **options or {})
    return fit.score(X[new], y[new])["mse"] ** 0.5


@pytest.mark.parametrize("span", [400, 1e8])
@pytest.mark.parametrize("trend", [0, 5])
@pytest.mark.parametrize("starts", [1, 4])
def test_a_cycle_within_bursts_is_found(span, trend, starts):
    X, y = bursts(span, trend)
    assert error(X[["t"]], y, options={"starts": starts}) < 0.25


@pytest.mark.parametrize("method", ["map", "laplace", "nuts"])
def test_on_dates_beside_another_input(method):
    X, y = bursts()
    X["t"] = pd.Timestamp("2021") + pd.to_timedelta(X["t"], "min")
    assert error(X, y + 0.4 * X["other"], method, {} if method == "map" else {"draws": 200}) < 0.25


@pytest.mark.parametrize("prior", ["weak", "sparse", "ridge", "pc"])
def test_under_every_prior(prior):
    X, y = bursts()
    assert error(X[["t"]], y, prior=prior) < 0.25


def test_a_period_is_as_free_as_a_lengthscale():
    X, y = bursts(span=3000, trend=0)
    fit = quick_fit(bg.gp_model(X[["t"]], y, kernel=bg.kernels.Periodic()))
    assert fit.summary()["value"]["period[t]"] == pytest.approx(2 * np.pi / 1.5, rel=0.02)


def test_classes_that_alternate_within_bursts():
    X, y = bursts(trend=0)
    fit = quick_fit(bg.gp_model(X[["t"]], y > 0, likelihood="bernoulli"))
    assert fit.score(X[["t"]], y > 0)["nlpd"] < 0.3


def test_a_trend_alone_is_still_followed_between_the_bursts():
    X, y = bursts(cycle=0)
    between = pd.DataFrame({"t": [0.15e6, 0.42e6, 0.8e6]})
    found = quick_fit(bg.gp_model(X[["t"]], y)).predict(between)["mean"].values
    assert found == pytest.approx(5 * (between["t"].values / 1e6) ** 2, abs=0.3)


def test_the_density_and_draws_are_those_of_the_stated_mixture():
    X, y = bursts()
    model = bg.gp_model(X[["t"]], y, noise=0.1, override={"amplitude": 1.0})
    depth = np.log(X["t"].std(ddof=0) * np.sqrt(12) / 80 / np.median(np.diff(np.sort(X["t"]))))
    parts = stats.norm([0.8, 0.8 - depth], [1, np.hypot(1, depth / 2)])
    prior = read_model(model).prior
    for u in (-30.0, -11.0, -2.0, 1.0, 9.0):
        assert prior.log_density(np.array([u]))[0] == pytest.approx(np.log(parts.pdf(u).mean()))
    draws = draw_prior(model, prior, 3000, np.random.default_rng(0))
    assert stats.kstest(parts.cdf(draws).mean(axis=1), "uniform").pvalue > 0.01


def test_in_a_users_own_model():
    X, y = bursts()
    with pm.Model() as model:
        prior = bg.priors.Shrinkage()
        kernel = bg.kernels.Matern(prior.lengthscale("ls", X), prior.amplitude("eta", y))
        bg.Marginal("y", X, y, kernel=kernel, noise=prior.noise("sigma", y), mean=y.mean())
    assert quick_fit(model).summary()["value"]["sigma"] == pytest.approx(0.1, rel=0.3)


def test_even_skewed_and_rounded_inputs_keep_the_usual_prior():
    rng = np.random.default_rng(0)
    X = np.c_[base_data(100)[0], rng.lognormal(size=100), rng.poisson(3, 100), rng.uniform(size=100) < 0.1]
    assert not read_model(bg.gp_model(X, X[:, 0])).process.data.clustering().any()
