"""A bound counts with the probability beyond it, under every likelihood, and never as a value."""

from functools import cache

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, special, stats

import bayesgp as bg
from bayesgp.likelihoods.censored import censor
from bayesgp.model.reading import read_model
from bayesgp.optimize.objective import Objective
from tests.helpers import quick_fit
from tests.likelihoods.cases import CASES
from tests.likelihoods.test_contract import MEAN, VARIANCE, on_grid

QUIET = {"progressbar": False, "cores": 1}
LAWS = {
    "gaussian": lambda f: stats.norm(f, 0.4),
    "log": lambda f: stats.lognorm(0.4, scale=np.exp(f)),
    "student-t": lambda f: stats.t(4, f, 0.5),
    "gamma": lambda f: stats.gamma(3.0, scale=np.exp(f) / 3),
    "beta": lambda f: stats.beta(15 * special.expit(f), 15 * special.expit(-f)),
    "poisson": lambda f: stats.poisson(np.exp(f)),
    "negative-binomial": lambda f: stats.nbinom(2.5, 2.5 / (2.5 + np.exp(f))),
    "binomial": lambda f: stats.binom(12, special.expit(f)),
}


@pytest.mark.parametrize("name", LAWS)
@pytest.mark.parametrize("side", [-1.0, 1.0])
def test_a_bound_has_the_probability_beyond_it(name, side):
    likelihood, y = CASES[name].likelihood, np.array(CASES[name].y, dtype=float)
    mean, variance = np.array([3.0, -0.6, -2.0]), np.array([0.01, 9.0, 0.3])

    def beyond(y, f):
        f, thin = f[::40], f
        found = LAWS[name](f).cdf(y) if side < 0 else LAWS[name](f).sf(y - likelihood.discrete)
        return np.interp(thin, f, np.log(found + 1e-300))

    expected = [on_grid(beyond, *row, reach=20) for row in zip(y, mean, variance, strict=True)]
    assert_allclose(
        censor(likelihood, np.full(3, side)).log_predictive(y, mean, variance), expected, atol=3e-4
    )


@pytest.mark.parametrize("name", [name for name in CASES if not CASES[name].likelihood.classifies])
def test_densities_and_levels_agree(name):
    likelihood, y = CASES[name].likelihood, np.array(CASES[name].y, dtype=float)
    seen = censor(likelihood, np.array([1.0, -1.0, 0.0]))
    found, (below, upto) = seen.log_predictive(y, MEAN, VARIANCE), seen.levels(y, MEAN, VARIANCE)
    assert_allclose(np.exp(found[:2]), (upto - below)[:2], atol=1e-4)
    assert found[2] == pytest.approx(likelihood.log_predictive(y, MEAN, VARIANCE)[2])


def survival(rows, seed=0):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame({"x": rng.uniform(0, 5, rows)})
    time, end = np.exp(np.sin(X["x"]) + 0.4 * rng.normal(size=rows)), np.exp(rng.normal(0.2, 0.7, rows))
    return X, np.minimum(time, end), time > end, time


@pytest.mark.parametrize(
    "options",
    [
        {"transform": "box-cox", "noise": "varying"},
        {"noise": np.linspace(0.2, 0.5, 25)},
        {"likelihood": "student-t"},
        {"likelihood": "hurdle"},
    ],
)
@pytest.mark.parametrize("criterion", ["nle", "nlp_loo"])
def test_gradients_match_differences(options, criterion):
    X, y, alive, _ = survival(25)
    sides = np.where(alive, np.where(X.index % 3, "right", "left"), "none")
    y = y * (alive | (X.index % 4 > 0)) if options.get("likelihood") == "hurdle" else y
    problem = read_model(bg.gp_model(X, y, censored=sides, **options))
    rng = np.random.default_rng(1)
    u = problem.prior.initial + 0.3 * rng.normal(size=len(problem.prior.initial))
    step = 1e-3 * rng.normal(size=len(u))
    theta, ahead, behind = (problem.prior.theta(u + side * step) for side in (0, 1, -1))
    process = problem.process
    slope = process.pull_back(process.condition(theta).gradient(criterion), theta) @ (ahead - behind)
    change = process.condition(ahead).value(criterion) - process.condition(behind).value(criterion)
    assert slope == pytest.approx(change, rel=3e-3)


@cache
def fitted():
    X, y, alive, _ = survival(200)
    return quick_fit(bg.gp_model(X, y, censored=alive, transform="log"), starts=1)


def test_it_predicts_the_times_and_not_the_bounds():
    X, y, alive, time = survival(600, seed=1)
    assert 0.86 < fitted().score(X, time, censored=False)["coverage"] < 0.95
    found = fitted().score(X, y, censored=alive)
    law = stats.lognorm(0.4, scale=np.exp(np.sin(X["x"])))
    assert found["nlpd"] == pytest.approx(-np.where(alive, law.logsf(y), law.logpdf(y)).mean(), abs=0.05)
    assert np.isnan(found["mse"])
    assert 0.86 < found["coverage"] < 0.95
    with pytest.raises(ValueError, match="censored=False"):
        fitted().score(X, y)


def test_a_line_is_the_tobit_model():
    rng = np.random.default_rng(2)
    x = rng.normal(size=300)
    y = np.maximum(0.3 + 2 * x + rng.normal(size=300), 0.0)

    def loss(p):
        law = stats.norm(p[0] + p[1] * x, np.exp(p[2]))
        return -np.where(y > 0, law.logpdf(y), law.logcdf(0)).sum()

    level, slope, log_noise = optimize.minimize(loss, np.zeros(3)).x
    model = bg.gp_model(x, y, kernel=bg.kernels.Polynomial(degree=1), censored=np.where(y > 0, "", "left"))
    fit = quick_fit(model, starts=1)
    assert_allclose(fit.predict([0.0, 1.0])["mean"], [level, level + slope], atol=0.02)
    assert fit.posterior["noise"].item() == pytest.approx(np.exp(log_noise), rel=0.02)


def test_left_out_bounds_have_no_residual_and_a_pit_beyond_them():
    _, y, alive, _ = survival(200)
    found = bg.loo_predict(fitted(), folds=2, **QUIET)
    assert (np.isnan(found["residual"].values) == alive).all()
    assert (found["pit"].values[alive & (y > found["median"].values)] > 0.5).all()
    assert stats.kstest(found["pit"], "uniform").pvalue > 0.05
    assert np.isnan(fitted().criteria["mse_loo"])


def test_a_file_keeps_the_mask(tmp_path):
    X, y, alive, _ = survival(200)
    fitted().save(tmp_path / "fit.nc")
    assert_allclose(bg.load(tmp_path / "fit.nc").predict(X[:3])["mean"], fitted().predict(X[:3])["mean"])
    with pytest.raises(ValueError, match="censored rows"):
        bg.load(tmp_path / "fit.nc", model=bg.gp_model(X, y, censored=~alive, transform="log"))


def test_the_mask_follows_its_rows():
    X, y, alive, _ = survival(20)
    mask = alive.astype("boolean").mask(X.index == 5)
    with pytest.raises(ValueError, match=r"censored is missing in rows 5.*dropna"):
        bg.gp_model(X, y, censored=mask)
    data = read_model(bg.gp_model(X, y.mask(X.index == 2), censored=mask, dropna=True)).process.data
    assert (data.censored == alive.drop([2, 5])).all()
    with pytest.raises(ValueError, match="index"):
        bg.gp_model(X, y, censored=alive[::-1])
    plain = read_model(bg.gp_model(X, y, censored=np.zeros(20, bool)))
    assert Objective(plain, penalized=True).compiled is not None


@pytest.mark.parametrize(
    ("censored", "options", "message"),
    [
        ([1, 2] * 5, {}, "status == 0"),
        (["up"] * 10, {}, "'up'"),
        ("left", {}, "each row"),
        ([True] * 10, {}, "Every row"),
        ([True] * 9, {}, "9"),
        ([True, False] * 5, {"likelihood": "ordinal"}, "holds classes"),
    ],
)
def test_a_bad_mask_is_refused(censored, options, message):
    with pytest.raises(ValueError, match=message):
        bg.gp_model(np.arange(10.0), np.arange(10) % 3, censored=censored, **options)
